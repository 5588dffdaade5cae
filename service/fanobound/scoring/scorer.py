"""The losses, verification scores and alarms of any forecast, on one evaluation set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.alignment.forecasts import Forecast
from fanobound.estimators.predictions import CrossValPredictions, concatenate_predictions
from fanobound.limits.block_losses import BlockLossEstimator
from fanobound.limits.resampling import Resampler
from fanobound.losses import CostWeightedError, Loss, build_event_loss
from fanobound.predictive import Bernoulli
from fanobound.scoring.alarms import AlarmCounter, Alerts
from fanobound.scoring.binning import count_in_bands, sum_over_chunks
from fanobound.scoring.gaussian import estimate_signal_and_dispersion
from fanobound.scoring.scorecard import COST_LOSS_RATIOS, estimate_economic_values, scorecard
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import Alarms
from fanobound.spec.scores import EconomicValue, Scorecard, SignalAndDispersion

ForecastsByLead = Sequence[Forecast]
"""One model's forecasts at each lead of an evaluation set."""


@dataclass(frozen=True)
class Scores:
    """Everything that is measured of one forecast alone."""

    block_losses: np.ndarray
    card: Scorecard
    alarms: Alarms | None = None


def build_bootstrap(
    evaluation: EvaluationSet, spec: AuditSpec, loss: Loss | None = None
) -> BlockLossEstimator:
    """Return the block bootstrap of `evaluation` under `loss`, by default the request's."""
    resampler = Resampler(len(evaluation.blocks), spec.confidence, spec.seed)
    loss = loss or build_event_loss(spec.loss_name, spec.miss_cost)
    return BlockLossEstimator(evaluation.blocks.counts, loss, resampler)


class Scorer:
    """Scores forecasts and the challenger on the same pairs and blocks."""

    def __init__(
        self,
        evaluation: EvaluationSet,
        lead_predictions: list[CrossValPredictions],
        spec: AuditSpec,
        loss: Loss | None = None,
    ) -> None:
        """`lead_predictions` holds the challenger's at each lead, restricted to `evaluation`."""
        self.evaluation_set = evaluation
        self.lead_predictions = lead_predictions
        self.predictions = concatenate_predictions(lead_predictions)
        self.bootstrap = build_bootstrap(evaluation, spec, loss)
        self.alarm_counter = AlarmCounter(evaluation, self.bootstrap.resampler)
        self.costs = CostWeightedError(spec.miss_cost)
        self.scores_alerts = isinstance(self.bootstrap.loss, CostWeightedError)
        """Whether the loss is one of alerts, and not of probabilities."""

    def score_forecasts(self, forecasts: ForecastsByLead, *, lists_warned: bool = False) -> Scores:
        """Return the scores of `forecasts`. `lists_warned` asks for the caught episodes."""
        evaluation, model, values = self.evaluation_set, forecasts[0].model, {}
        if model.is_probabilistic:
            values["probability"] = evaluation.gather_values(
                forecast.values for forecast in forecasts
            )
        elif model.kind != "alert":
            values["ranking"] = self.gather_ranking(forecasts)
        alert = evaluation.gather_values(forecast.alert for forecast in forecasts)
        card = scorecard(
            evaluation.is_event, alert, evaluation.block_indices, self.bootstrap.resampler, **values
        )
        alerts, alarms = self._find_alerts(forecasts), None
        if self.alarm_counter.episode_count:
            challenger = self._find_top_challenger_alerts(sum(map(len, alerts)))
            alarms = self.alarm_counter.count_alarms(alerts, challenger, lists_warned=lists_warned)
        return Scores(self.sum_losses(forecasts), card, alarms)

    def sum_losses(self, forecasts: ForecastsByLead) -> np.ndarray:
        """Return the loss of `forecasts` in each block."""
        loss = self.bootstrap.loss
        if forecasts[0].model.is_probabilistic and not self.scores_alerts:
            return self.sum_losses_by_block(
                forecasts,
                lambda p, y: loss.compute_losses(loss.compute_bayes_action(Bernoulli(p)), y),
            )
        # Alerts are few, so only their rows are read.
        alerts = self._find_alerts(forecasts)
        event = [
            p.outcomes.is_event[rows]
            for p, rows in zip(self.evaluation_set.lead_pairs, alerts, strict=True)
        ]
        block = self.evaluation_set.get_block_indices(np.concatenate(alerts))
        return self.bootstrap.sum_alert_losses(block, np.concatenate(event))

    def sum_losses_by_block(
        self, forecasts: ForecastsByLead, loss: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Return the sum of `loss(probability, event)` in each block."""

        def sum_chunk(event: np.ndarray, probability: np.ndarray, block: np.ndarray) -> np.ndarray:
            return np.bincount(block, loss(probability, event), len(self.bootstrap.counts))

        probability = self.evaluation_set.gather_values(forecast.values for forecast in forecasts)
        return sum_over_chunks(
            sum_chunk, self.evaluation_set.is_event, probability, self.evaluation_set.block_indices
        )

    def gather_ranking(self, forecasts: ForecastsByLead) -> np.ndarray:
        """Return for each pair a value that is higher where the forecast event is more likely."""
        rule = self.evaluation_set.lead_pairs[0].target.rule
        return self.evaluation_set.gather_values(
            forecast.to_ranking_scores(rule) for forecast in forecasts
        )

    def compare_gaussians(self, forecasts: ForecastsByLead) -> SignalAndDispersion | None:
        """Return the relative entropy from the outcomes to the forecast values, if it has any."""
        evaluation, target = self.evaluation_set, self.evaluation_set.lead_pairs[0].target
        if forecasts[0].model.kind not in ("value", "ensemble") or target.event.within:
            return None
        readers = [forecast.read_members() for forecast in forecasts if forecast.read_members]
        if target.quantity is None or len(readers) < len(forecasts):
            return None
        members = np.column_stack(
            [evaluation.gather_values(leads) for leads in zip(*readers, strict=False)]
        )
        observed = evaluation.gather_values([target.quantity] * len(forecasts))
        observed, members = (values.astype(float, copy=False) for values in (observed, members))
        return estimate_signal_and_dispersion(
            observed, members, evaluation.block_indices, self.bootstrap.resampler
        )

    @cached_property
    def challenger_losses(self) -> np.ndarray:
        """The challenger's held-out loss in each block."""
        if self.scores_alerts:
            return self.bootstrap.sum_counted_losses(self._challenger_alert_counts[:, -1])
        loss, sample = self.bootstrap.loss, self.predictions.sample
        action = loss.compute_bayes_action(Bernoulli(self.predictions.held_out.by_row))
        return sample.sum_by_block(loss.compute_losses(action, sample.event))

    def compute_challenger_value(self) -> list[EconomicValue]:
        """Return the challenger's economic value, with intervals if there are models to compare."""
        alerts, resampler = self._challenger_alert_counts[:, :-1], self.bootstrap.resampler
        tables = np.stack([self.bootstrap.counts[:, None] - alerts, alerts], axis=2)
        draws = (
            resampler.resample_totals(tables)
            if self.evaluation_set.forecasts
            else tables.sum(axis=0)[None]
        )
        return estimate_economic_values(draws, resampler)

    def count_challenger_alarms(self) -> Alarms | None:
        """Return the challenger's alarms at its own threshold, where every pair was forecast."""
        if not self.alarm_counter.episode_count or len(self.predictions.sample.rows) < len(
            self.evaluation_set
        ):
            return None
        alerts = self._find_challenger_alerts(self.costs.alert_above)
        alarms = self.alarm_counter.count_alarms(alerts, alerts, lists_warned=False)
        return alarms.model_copy(update={"missed": []})

    @cached_property
    def _challenger_alert_counts(self) -> np.ndarray:
        """Shape (blocks, cost-loss ratios, 2). The request's own ratio comes last."""
        sample, held_out = self.predictions.sample, self.predictions.held_out
        ratios = np.append(COST_LOSS_RATIOS, self.costs.alert_above)
        state = held_out.state.astype(np.intp, copy=False)
        rows = state, sample.event, sample.weight, sample.block
        in_band = count_in_bands(ratios, held_out.by_state, *rows, sample.block_count)
        above_band = in_band[:, ::-1].cumsum(axis=1)[:, ::-1]
        return above_band[:, np.searchsorted(np.sort(ratios), ratios, side="right")]

    def _find_alerts(self, forecasts: ForecastsByLead) -> Alerts:
        return [
            s.filter_rows(f.alert)
            for s, f in zip(self.evaluation_set.subsets, forecasts, strict=True)
        ]

    def _find_challenger_alerts(self, threshold: float) -> Alerts:
        return [
            predictions.sample.rows[
                (predictions.held_out.by_state > threshold).take(predictions.held_out.state)
            ]
            for predictions in self.lead_predictions
        ]

    def _find_top_challenger_alerts(self, max_count: int) -> Alerts:
        levels, cumulative_counts = self._challenger_levels
        index = np.searchsorted(cumulative_counts, max_count * (1 + 1e-9), side="right")
        return self._find_challenger_alerts(levels[index])

    @cached_property
    def _challenger_levels(self) -> tuple[np.ndarray, np.ndarray]:
        """Its distinct probabilities in descending order, and the pairs at or above each."""
        held_out = self.predictions.held_out
        levels, level = np.unique(-held_out.by_state, return_inverse=True)
        counts = np.bincount(level[held_out.state], self.predictions.sample.weight, len(levels))
        return np.append(-levels, -1), counts.cumsum()
