"""The evaluator of a continuous target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
import pyarrow as pa

from fanobound.alignment.audit_data import AuditData
from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.alignment.features import Feature, shift_backward
from fanobound.alignment.targets import ContinuousTarget
from fanobound.errors import LimitError
from fanobound.estimators.export import build_forecast_table
from fanobound.estimators.naive import NaiveForecaster
from fanobound.estimators.sequence.forecaster import SequenceForecaster
from fanobound.quantity_losses import QuantityLoss
from fanobound.schema import Diagnostic, ProgressCallback, ignore_progress
from fanobound.scoring.quantity_table import (
    ChallengerForecasts,
    QuantityTable,
    choose_quantity_loss,
    gather_members,
)
from fanobound.spec.leads import Lead
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import Advice, FeatureImportance, Reference
from fanobound.splitters import ExpandingWindow, compute_gap
from fanobound.verdicts.coverage import check_selective_missingness
from fanobound.verdicts.evidence import HorizonContext, HorizonEvidence
from fanobound.verdicts.quantity_evidence import QuantityEvidence

MAX_FORECAST_VALUES = 30_000_000
"""Scored pairs times the loss's quantiles, at one horizon. They take about 3 GB at the peak."""


class QuantityEvaluator:
    """Holds the challenger and the naive forecasts, which serve every horizon."""

    def __init__(self, data: AuditData, spec: AuditSpec) -> None:
        self.spec, self._target = spec, cast(ContinuousTarget, data.targets[0])
        self._naive = NaiveForecaster(self._target, data.timeline, spec)
        self._forecasters = [SequenceForecaster(data, spec, self._target)]
        gap = compute_gap(
            max(map(data.timeline.to_slice_count, data.leads))
            + data.timeline.to_slice_count(spec.get_delay(self._target.event.column))
        )
        self._window = ExpandingWindow(gap).split(data.timeline.rows_in_slice)
        self._backtester = SequenceForecaster(data, spec, self._target, self._window)
        if spec.full_state:
            full_data, full_spec = data.observe_full_state()
            self._forecasters.append(SequenceForecaster(full_data, full_spec, self._target))

    def fit_horizon(
        self, evaluation: EvaluationSet, progress: ProgressCallback
    ) -> "FittedQuantityHorizon":
        return FittedQuantityHorizon(self, self.build_table(evaluation, progress))

    def build_backtest_table(self, evaluation: EvaluationSet) -> QuantityTable | None:
        """Return the table of the later pairs of `evaluation`, forecast from earlier rows alone."""
        timeline, window = evaluation.timeline, self._window
        is_tested = (window.test_fold >= 0)[timeline.slices]
        masks = [
            shift_backward(pairs.issue_lookback, is_tested, False) & is_tested
            for pairs in evaluation.lead_pairs
        ]
        tested = evaluation.select_pairs(masks)
        if not (all(map(len, tested.subsets)) and window.is_train.any(axis=1).all()):
            return None
        return self.build_table(tested, ignore_progress, [self._backtester])

    def build_table(
        self,
        evaluation: EvaluationSet,
        progress: ProgressCallback = ignore_progress,
        forecasters: Sequence[SequenceForecaster] = (),
    ) -> QuantityTable:
        """Return all forecasts of `evaluation`. `forecasters` replace the cross-validated ones."""
        target, loss = self._target, choose_quantity_loss(evaluation.forecasts, self.spec)
        if len(evaluation) > (limit := MAX_FORECAST_VALUES // max(len(loss.levels), 3)):
            message = (
                f"A horizon has {len(evaluation):,} scored pairs; the limit under loss "
                f"{self.spec.loss_name!r} is {limit:,}. Score fewer with period or where."
            )
            raise LimitError(message, field="period")
        rows = np.concatenate([subset.rows for subset in evaluation.subsets])
        series, outcome = evaluation.timeline.get_series(rows), target.quantity[rows]
        is_scaled = self.spec.target and self.spec.target.scaled
        naive = [
            self._naive.predict_actions(pairs, subset.rows, loss) for pairs, subset in evaluation
        ]
        references: dict[Reference, list[np.ndarray]] = {
            name: list(map(np.concatenate, zip(*(lead[name] for lead in naive), strict=False)))
            for name in naive[0]
            if all(name in lead for lead in naive)
        }
        return QuantityTable(
            evaluation,
            loss,
            outcome,
            1 / target.compute_naive_scales(loss.power)[series]
            if is_scaled
            else np.ones(len(rows)),
            target.compute_naive_scales(1)[series],
            [gather_members(evaluation, index) for index in range(len(evaluation.forecasts))],
            references,
            [
                self._predict_actions(x, evaluation, loss, progress)
                for x in forecasters or self._forecasters
            ],
        )

    def _predict_actions(
        self,
        forecaster: SequenceForecaster,
        evaluation: EvaluationSet,
        loss: QuantityLoss,
        progress: ProgressCallback,
    ) -> ChallengerForecasts:
        leads = []
        for pairs, subset in evaluation:
            if len(subset):
                outcome = subset.take_values(self._target.quantity)
                full, subsample = forecaster.predict_out_of_fold(pairs, subset.rows, progress)
                density = full.compute_log_density(outcome)
                density = np.full(len(outcome), np.nan) if density is None else density
                leads.append(
                    (
                        loss.compute_bayes_action(full),
                        loss.score_distribution(subsample, outcome),
                        density,
                    )
                )
        return ChallengerForecasts(*map(np.concatenate, zip(*leads, strict=True)))


@dataclass(frozen=True)
class FittedQuantityHorizon:
    """A `FittedHorizon`."""

    evaluator: QuantityEvaluator
    table: QuantityTable

    def check_missingness(self, model_index: int) -> Diagnostic | None:
        return check_selective_missingness(
            self.table.evaluation, model_index, [], self.evaluator.spec
        )

    def collect_evidence(self, subset: EvaluationSet, context: HorizonContext) -> QuantityEvidence:
        return QuantityEvidence(self.evaluator.spec, self.table.select_pairs(subset), context)

    def collect_earlier_evidence(
        self, earlier: EvaluationSet, context: HorizonContext
    ) -> QuantityEvidence:
        return QuantityEvidence(self.evaluator.spec, self.evaluator.build_table(earlier), context)

    def collect_backtest_evidence(self, subset: EvaluationSet) -> QuantityEvidence | None:
        table = self.evaluator.build_backtest_table(subset)
        context = HorizonContext.without_doubts(len(subset.forecasts))
        if table is None:
            return None
        return QuantityEvidence(self.evaluator.spec, table, context, is_stacked=False)

    def add_groups(self, features: list[Feature]) -> Self:
        """The evidence on a group stacks the challenger on that group's pairs, with no new fit."""
        return self

    def build_advice(
        self, evidence: HorizonEvidence, task_count: int
    ) -> tuple[list[Advice], list[FeatureImportance]]:
        return [], []

    def export_forecasts(self, labels: list[Lead]) -> list[pa.Table]:
        table, levels = self.table, self.table.loss.levels
        context = HorizonContext.without_doubts(len(table.members))
        action = self.collect_evidence(table.evaluation, context).challenger_action
        names = [f"q{level:.6g}" for level in levels] if levels[1:] else ["forecast"]
        tables, start = [], 0
        for (pairs, subset), label in zip(table.evaluation, labels, strict=True):
            part = slice(start, start := start + len(subset))
            columns = {
                "outcome": table.outcome[part],
                **dict(zip(names, action[part].T, strict=True)),
            }
            tables.append(build_forecast_table(pairs, subset.rows, label, columns))
        return tables
