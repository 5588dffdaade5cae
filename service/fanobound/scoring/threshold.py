"""Cross-fitted isotonic regression of the outcome on a forecast, and its best alert threshold."""

from dataclasses import replace

import numpy as np

from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.alignment.forecasts import Forecast
from fanobound.alignment.pairs import Pairs
from fanobound.limits.block_losses import BlockLossEstimator
from fanobound.limits.resampling import Resampler
from fanobound.losses import CostWeightedError, tabulate_binary_losses
from fanobound.predictive import Bernoulli
from fanobound.scoring.binning import select_quantiles, sum_over_chunks
from fanobound.scoring.ordering import fit_isotonic

_CUT_COUNT = 100
"""The number of thresholds tried among the events' forecasts, and again among all forecasts."""
_QUANTILE_ROW_COUNT = 100_000


class IsotonicCalibration:
    """The event frequency as an increasing function of `ranking`, held out block by block."""

    def __init__(
        self,
        ranking: np.ndarray,
        event: np.ndarray,
        block: np.ndarray,
        bootstrap: BlockLossEstimator,
    ) -> None:
        self._cuts, self._loss = _choose_cuts(ranking, event), bootstrap.loss
        shape = (len(bootstrap.counts), len(self._cuts) + 1, 2)

        def count_cells(ranking: np.ndarray, event: np.ndarray, block: np.ndarray) -> np.ndarray:
            cells = self._find_cells(ranking, block) * 2 + event
            return np.bincount(cells, minlength=np.prod(shape))

        self._counts = sum_over_chunks(count_cells, ranking, event, block).reshape(shape)
        # A block's neighbours are held out with it, since an episode may continue into them.
        is_train = np.abs(np.arange(shape[0])[:, None] - np.arange(shape[0])) > 1
        train_counts = np.tensordot(np.vstack([np.ones(shape[0]), is_train]), self._counts, axes=1)
        self._actions = self._loss.compute_bayes_action(Bernoulli(fit_isotonic(train_counts)))

    @property
    def threshold(self) -> float:
        """The best alert threshold for all pairs. Infinite for never or always alerting."""
        return float(np.r_[-np.inf, self._cuts, np.inf][np.count_nonzero(self._actions[0] < 0.5)])

    @property
    def block_losses(self) -> np.ndarray:
        """The loss in each block of the Bayes actions that the other blocks suggest."""
        losses = self._counts * tabulate_binary_losses(self._loss, self._actions[1:])
        return losses.sum(axis=(1, 2)).round(6)

    def predict_actions(self, ranking: np.ndarray, block: np.ndarray) -> np.ndarray:
        """Return each pair's held-out Bayes action."""
        return self._actions[1:].take(self._find_cells(ranking, block))

    def _find_cells(self, ranking: np.ndarray, block: np.ndarray) -> np.ndarray:
        return block.astype(np.intp) * (len(self._cuts) + 1) + np.searchsorted(self._cuts, ranking)


def assign_score_thresholds(pairs: Pairs, costs: CostWeightedError) -> Pairs:
    """Return `pairs` with cross-fitted alerts for each score that has no `alert_above`."""

    def assign_threshold(forecast: Forecast) -> Forecast:
        if forecast.model.kind != "score" or forecast.alert_above is not None:
            return forecast
        rows = pairs.select_rows(pairs.is_paired & forecast.has_forecast)
        evaluation, ranking = EvaluationSet([pairs], [rows]), rows.take_values(forecast.values)
        bootstrap = BlockLossEstimator(
            evaluation.blocks.counts, costs, Resampler(len(evaluation.blocks))
        )
        calibration = IsotonicCalibration(
            ranking, evaluation.is_event, evaluation.block_indices, bootstrap
        )
        alert = np.zeros_like(forecast.alert)
        alert[rows.mask] = calibration.predict_actions(ranking, evaluation.block_indices)
        threshold = calibration.threshold if np.isfinite(calibration.threshold) else None
        return replace(forecast, alert=alert, alert_above=threshold)

    has_scores = any(forecast.model.kind == "score" for forecast in pairs.forecasts)
    if not has_scores or not len(pairs.scored.event_rows):
        return pairs
    return replace(pairs, forecasts=list(map(assign_threshold, pairs.forecasts)))


def _choose_cuts(ranking: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Return thresholds between the forecasts' quantiles, each with as few digits as it needs."""
    samples = (x[:: 1 + len(x) // _QUANTILE_ROW_COUNT] for x in (ranking[event], ranking))
    points = np.unique([select_quantiles(np.sort(sample), _CUT_COUNT) for sample in samples])
    middles, digits = points[:-1] / 2 + points[1:] / 2, -np.floor(np.log10(np.diff(points) * 0.99))
    return np.unique([round(float(m), int(d)) for m, d in zip(middles, digits, strict=True)])
