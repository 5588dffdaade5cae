"""The measurements that are particular to forecasts of a quantity."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fanobound.estimators.blending import cross_fit_correction
from fanobound.limits.block_losses import BlockBootstrap
from fanobound.limits.quantity_estimate import QuantityLimitEstimate
from fanobound.limits.resampling import Resampler
from fanobound.predictive import Ensemble, PredictiveDistribution, Quantiles
from fanobound.quantity_losses import PinballLoss
from fanobound.scoring.quantity_scores import QuantityScorer
from fanobound.scoring.quantity_table import ChallengerForecasts, QuantityTable
from fanobound.scoring.scorer import Scores
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import Blend, Reference, Trace
from fanobound.timeline.positions import format_positions
from fanobound.verdicts.evidence import HorizonContext, HorizonEvidence, ModelEvidence, Repair
from fanobound.verdicts.validity_checks import check_pair_count

_MAX_TRACE_LENGTH = 336
"""Two weeks of hours."""
_MIN_BLEND_WEIGHT = 0.05
_MIN_BLEND_GAIN = 0.01
"""The fraction of the best model's error that a blend must remove to be reported."""


class QuantityEvidence(HorizonEvidence):
    """The evidence on a continuous target in one evaluation set."""

    def __init__(
        self,
        spec: AuditSpec,
        table: QuantityTable,
        context: HorizonContext,
        *,
        is_stacked: bool = True,
    ) -> None:
        """A backtest sets `is_stacked` to false, since stacking is fitted to later rows too."""
        super().__init__(spec, evaluation := table.evaluation, context)
        self.table, self.sample_size = table, len(evaluation)
        resampler = Resampler(len(evaluation.blocks), spec.confidence, spec.seed)
        self.scorer = QuantityScorer(
            table.outcome, table.naive_scale, evaluation.block_indices, resampler
        )
        self.naive_actions = {name: self._choose_best(x) for name, x in table.references.items()}
        self._naive_losses = {name: table.sum_losses(x) for name, x in self.naive_actions.items()}
        self.reference = min(self._naive_losses, key=lambda name: self._naive_losses[name].sum())
        self.reference_losses = self._naive_losses[self.reference]
        self.bootstrap = BlockBootstrap(
            evaluation.blocks.pair_counts, self.reference_losses, resampler
        )
        self.sample_doubt = check_pair_count(evaluation, self.reference, self.reference_losses)
        observed, *full_state = table.challengers
        self.challenger_action = self._stack_challenger(observed, is_stacked)
        self.challenger_losses = table.sum_losses(self.challenger_action)
        self.estimate = self._estimate_limit(observed, self.challenger_losses)
        self.full_state_estimate = next(
            (
                self._estimate_limit(x, table.sum_losses(self._stack_challenger(x)))
                for x in full_state
            ),
            None,
        )

    @cached_property
    def baselines(self) -> dict[Reference, Scores]:
        loss, scores = self.table.loss, {}
        for name, action in self.naive_actions.items():
            is_pinball = isinstance(loss, PinballLoss)
            forecast = Quantiles(np.array(loss.levels), action) if is_pinball else Ensemble(action)
            scores[name] = Scores(self._naive_losses[name], self.scorer.score_forecast(forecast)[0])
        return scores

    @cached_property
    def models(self) -> list["QuantityModelEvidence"]:
        return [QuantityModelEvidence(self, index) for index in range(len(self.table.members))]

    @cached_property
    def model_actions(self) -> list[np.ndarray]:
        distributions = map(self.table.get_distribution, range(len(self.table.members)))
        return list(map(self.table.loss.compute_bayes_action, distributions))

    def correct_action(
        self, action: np.ndarray, terms: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the result of `cross_fit_correction` on this evaluation set."""
        table, block = self.table, self.evaluation.block_indices
        return cross_fit_correction(table.loss, action, terms, table.outcome, table.weight, block)

    def collect_result_fields(self) -> dict[str, Any]:
        if self.evaluation.group_rows:
            return {}
        return {"blend": self.blend, "trace": self._build_trace()}

    def _choose_best(self, actions: Sequence[np.ndarray]) -> np.ndarray:
        return min(actions, key=lambda action: self.table.sum_losses(action).sum())

    def _stack_challenger(
        self, forecasts: ChallengerForecasts, is_stacked: bool = True
    ) -> np.ndarray:
        """Return the best of the challenger's actions, the reference's and a blend of them.

        Without named inputs the models' forecasts are the inputs, so they are candidates too.
        """
        action, others = forecasts.action, [self.naive_actions[self.reference]]
        if not self.spec.has_inputs:
            models = zip(self.model_actions, self.context.model_doubts, strict=True)
            others += [model_action for model_action, doubt in models if not doubt]
        if is_stacked:
            others.append(self.correct_action(action, [other - action for other in others])[0])
        return self._choose_best([action, *others])

    def _estimate_limit(
        self, forecasts: ChallengerForecasts, block_losses: np.ndarray
    ) -> QuantityLimitEstimate:
        table = self.table
        total = table.sum_losses(forecasts.action).sum()
        ratio = table.sum_by_block(forecasts.subsample_losses).sum() / total if total else 1.0
        entropy = np.log(table.weight) / table.loss.power - forecasts.log_density
        entropies = np.bincount(self.evaluation.block_indices, entropy, len(block_losses))
        return QuantityLimitEstimate(
            table.loss, self.bootstrap, block_losses, ratio, entropies, self.spec.tolerance
        )

    @cached_property
    def blend(self) -> Blend | None:
        """A convex blend of the models, if it surely beats the best of them."""
        models = [model for model in self.models if not model.doubt]
        models.sort(key=lambda model: model.scores.block_losses.sum())
        while len(models) > 1:
            best, *others = (self.model_actions[model.index] for model in models)
            action, weights = self.correct_action(best, [other - best for other in others])
            weights = np.append(1 - weights.sum(), weights)
            if weights.min() >= _MIN_BLEND_WEIGHT:
                lowest = min(
                    (m.scores.block_losses for m in self.models if not m.doubt), key=np.sum
                )
                losses = self.table.sum_losses(action)
                gain = self.bootstrap.estimate_ratio(lowest - losses, lowest)
                if (gain.low or 0) <= 0 or (gain.value or 0) < _MIN_BLEND_GAIN:
                    return None
                error = self.bootstrap.estimate_error(self.bootstrap.resample_mean(losses))
                names = (model.model.name for model in models)
                return Blend(weights=dict(zip(names, weights, strict=True)), error=error, gain=gain)
            models.pop(int(weights.argmin()))
        return None

    def _build_trace(self) -> Trace:
        """Return the newest pairs of the series that has the most, each at its shortest lead."""
        table, timeline = self.table, self.evaluation.timeline
        rows = np.concatenate([subset.rows for subset in self.evaluation.subsets])
        series = timeline.get_series(rows)
        index = np.flatnonzero(series == (chosen := int(np.bincount(series).argmax())))
        index = index[np.unique(rows[index], return_index=True)[1]][-_MAX_TRACE_LENGTH:]
        challenger, middle = self.challenger_action[index], self.challenger_action.shape[1] // 2
        return Trace(
            series=timeline.series_names[chosen] if timeline.series_names else None,
            times=format_positions(timeline.grid, timeline.ticks[rows[index]].astype(float)),
            outcomes=table.outcome[index].tolist(),
            challenger=challenger[:, middle].tolist(),
            models={
                m.model.name: m.distribution.quantile(0.5)[index].tolist() for m in self.models
            },
        )


class QuantityModelEvidence(ModelEvidence):
    """The evidence on one model of a continuous target."""

    horizon: QuantityEvidence

    def __init__(self, horizon: QuantityEvidence, index: int) -> None:
        table = horizon.table
        self.distribution: PredictiveDistribution = table.get_distribution(index)
        card, self._score_draws = horizon.scorer.score_forecast(self.distribution)
        losses = table.sum_by_block(table.loss.score_distribution(self.distribution, table.outcome))
        super().__init__(horizon, index, Scores(losses, card))

    @cached_property
    def correction_gain(self) -> float:
        horizon, action = self.horizon, self.horizon.model_actions[self.index]
        blended, _ = horizon.correct_action(action, [horizon.challenger_action - action])
        losses = horizon.table.sum_losses(blended)
        gain = horizon.bootstrap.estimate_difference(self.scores.block_losses - losses)
        return (gain.normalized or 0) if (gain.low or 0) > 0 else 0.0

    def find_repair(self) -> Repair:
        """Return the linear recalibration of its level, its scale and its spread."""
        horizon, action = self.horizon, self.horizon.model_actions[self.index]
        center = self.distribution.quantile(0.5)[:, None]
        anomaly = center - (mean := center.mean())
        terms = [np.ones(1), anomaly] + [action - center] * (action.shape[1] > 1)
        repaired, (shift, slope, *spread) = horizon.correct_action(action, terms)
        text = f"Recalibrate it: use {1 + slope:.3g} × forecast {shift - slope * mean:+.3g}"
        text += f", with {1 + spread[0]:.2g} times the spread." if spread else "."
        error = horizon.table.sum_losses(repaired).sum() / horizon.reference_losses.sum()
        return Repair("recalibrate", text, error)

    def collect_result_fields(self) -> dict[str, Any]:
        return {}

    def compare_scores(self, other: "QuantityModelEvidence") -> dict[str, Any]:
        estimate, draws = self.horizon.bootstrap.resampler.estimate_interval, other._score_draws
        shared = {name: x - draws[name] for name, x in self._score_draws.items() if name in draws}
        return {"scores": {name: estimate(difference) for name, difference in shared.items()}}
