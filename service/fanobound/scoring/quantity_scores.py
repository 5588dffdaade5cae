"""The verification scores of a forecast of a quantity, from sums over blocks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fanobound.limits.resampling import Resampler, divide_or_nan
from fanobound.predictive import Ensemble, PredictiveDistribution, Quantiles, compute_quantiles
from fanobound.quantity_losses import PinballLoss, compute_crps
from fanobound.spec.scores import ReliabilityBin, Scorecard


@dataclass(frozen=True)
class QuantityScorer:
    """Scores forecasts of `outcome`. Each array has one entry per pair."""

    outcome: np.ndarray
    naive_scale: np.ndarray
    """The mean absolute one-step change of the pair's series; NaN if it never changes."""
    block: np.ndarray
    resampler: Resampler

    def score_forecast(
        self, forecast: PredictiveDistribution
    ) -> tuple[Scorecard, dict[str, np.ndarray]]:
        """Return the scorecard of `forecast`, and the bootstrap draws of each score."""
        outcome, median = self.outcome, forecast.quantile(0.5)
        is_ensemble = isinstance(forecast, Ensemble) and forecast.members.shape[1] > 1
        distances = np.abs(median - outcome)
        errors = (forecast.mean() if is_ensemble else median) - outcome
        has_scale = ~np.isnan(self.naive_scale)
        scaled = self._resample_mean(np.where(has_scale, distances / self.naive_scale, 0))
        draws = {
            "mae": (mae := self._resample_mean(distances)),
            "rmse": np.sqrt(self._resample_mean(errors**2)),
            "bias": self._resample_mean(errors),
            "wape": divide_or_nan(mae, self._resample_mean(np.abs(outcome))),
            "mase": divide_or_nan(scaled, self._resample_mean(has_scale)),
        }
        reliability = []
        if is_ensemble or isinstance(forecast, Quantiles):
            loss = (
                PinballLoss(tuple(forecast.levels))
                if isinstance(forecast, Quantiles)
                else PinballLoss()
            )
            quantiles = compute_quantiles(forecast, loss.levels)
            draws["pinball"] = self._resample_mean(loss.compute_losses(quantiles, outcome))
            # Bracher et al. (2021), equation 4.
            draws["wis"] = 2 * draws["pinball"]
            by_level = dict(zip(np.round(loss.levels, 9).tolist(), quantiles.T, strict=True))
            for level, lower in by_level.items():
                if level < 0.5 and (upper := by_level.get(round(1 - level, 9))) is not None:
                    is_covered = (lower <= outcome) & (outcome <= upper)
                    draws[f"coverage_{100 - 200 * level:.4g}"] = self._resample_mean(is_covered)
                # A tie, as with counts, is below and above its quantile in equal parts.
                below = self._resample_mean((np.sign(lower - outcome) + 1) / 2)
                observed = self.resampler.estimate_interval(below)
                reliability.append(
                    ReliabilityBin(forecast=level, pairs=len(outcome), observed=observed)
                )
        if isinstance(forecast, Ensemble) and is_ensemble:
            draws["crps"], draws["fair_crps"] = map(
                self._resample_mean, compute_crps(forecast, outcome)
            )
        scores = {name: self.resampler.estimate_interval(score) for name, score in draws.items()}
        return Scorecard(scores=scores, reliability=reliability), draws

    def _resample_mean(self, values: np.ndarray) -> np.ndarray:
        sums = np.bincount(self.block, values, self.resampler.blocks)
        return self.resampler.resample_totals(sums) / self._pair_count_draws

    @cached_property
    def _pair_count_draws(self) -> np.ndarray:
        counts = np.bincount(self.block, minlength=self.resampler.blocks)
        return self.resampler.resample_totals(counts)
