"""The evaluator of events."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from fanobound.advice.backtest import Backtest, run_backtest
from fanobound.advice.ranking import build_advice
from fanobound.alignment.audit_data import AuditData
from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.alignment.features import Feature
from fanobound.estimators.cache import KeyedCache
from fanobound.estimators.export import build_forecast_table
from fanobound.estimators.predictions import CrossValPredictions, subset_predictions
from fanobound.estimators.selection import Challengers
from fanobound.limits.shift import adapt_to_scored_pairs, calibrate_subset
from fanobound.losses import CostWeightedError
from fanobound.schema import Diagnostic, ProgressCallback, ignore_progress
from fanobound.scoring.scorer import Scorer
from fanobound.spec.leads import Lead
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import Advice, FeatureImportance
from fanobound.verdicts.coverage import check_selective_missingness
from fanobound.verdicts.event_evidence import EventEvidence
from fanobound.verdicts.evidence import HorizonContext, HorizonEvidence
from fanobound.verdicts.references import References


class EventEvaluator:
    """Holds the challengers of all events and horizons."""

    def __init__(self, data: AuditData, spec: AuditSpec) -> None:
        self.data, self.spec, self.costs = data, spec, CostWeightedError(spec.miss_cost)
        self._observed = Challengers(data, spec)
        hidden = data.features.hidden_state
        self._full_state = Challengers(data, spec, hidden) if spec.full_state else None

    def fit_horizon(
        self,
        evaluation: EvaluationSet,
        progress: ProgressCallback,
        group_features: Sequence[Feature] = (),
    ) -> "FittedEventHorizon":
        references = References(evaluation.lead_pairs, self.costs, self.spec.time_zone)
        fitted = FittedEventHorizon(self, evaluation, references, [], [], [])
        for pairs in evaluation.lead_pairs:
            features = [*self.data.features.get_forecast_features(pairs), *group_features]
            challenger = self._observed.get_challenger(pairs)
            fitted.train.append(predictions := challenger.cross_validate(pairs, features, progress))
            if self.spec.estimator == "auto":
                predictions = adapt_to_scored_pairs(predictions, pairs, challenger, features)
            fitted.scored.append(predictions)
            if self._full_state:
                challenger = self._full_state.get_challenger(pairs)
                fitted.full_state.append(challenger.cross_validate(pairs, features))
        return fitted


@dataclass(frozen=True)
class FittedEventHorizon:
    """A `FittedHorizon`. Each list of predictions has an entry for every lead."""

    evaluator: EventEvaluator
    evaluation: EvaluationSet
    references: References
    train: list[CrossValPredictions]
    """For all the training pairs."""
    scored: list[CrossValPredictions]
    """The best for the scored pairs."""
    full_state: list[CrossValPredictions]
    _backtest: KeyedCache[Backtest | None] = field(default_factory=KeyedCache)

    def check_missingness(self, model_index: int) -> Diagnostic | None:
        return check_selective_missingness(
            self.evaluation, model_index, self.train, self.evaluator.spec
        )

    def collect_evidence(self, subset: EvaluationSet, context: HorizonContext) -> EventEvidence:
        scorer = Scorer(subset, calibrate_subset(self.scored, subset), spec := self.evaluator.spec)
        full_state = self.full_state and calibrate_subset(self.full_state, subset)
        return EventEvidence(spec, scorer, full_state, self.references, context)

    def collect_earlier_evidence(
        self, earlier: EvaluationSet, context: HorizonContext
    ) -> EventEvidence:
        return replace(self, scored=self.train, full_state=[]).collect_evidence(earlier, context)

    def collect_backtest_evidence(self, subset: EvaluationSet) -> EventEvidence | None:
        if (backtest := self._get_backtest()) is None:
            return None
        tested = subset.select_pairs(part.mask for part in backtest.scorer.evaluation_set.subsets)
        if not all(map(len, tested.subsets)):
            return None
        spec, context = self.evaluator.spec, HorizonContext.without_doubts(len(subset.forecasts))
        scorer = Scorer(tested, subset_predictions(backtest.scorer.lead_predictions, tested), spec)
        return EventEvidence(spec, scorer, [], self.references, context)

    def _get_backtest(self) -> Backtest | None:
        def compute_backtest() -> Backtest | None:
            spec, evaluation = self.evaluator.spec, self.evaluation
            scorer = Scorer(evaluation, subset_predictions(self.train, evaluation), spec)
            return run_backtest(scorer, self.evaluator.data, spec)

        return self._backtest.get_or_compute(None, compute_backtest)

    def add_groups(self, features: list[Feature]) -> "FittedEventHorizon":
        """A group's limit must be its own, so one further fit sees which group a pair is in."""
        return (
            self.evaluator.fit_horizon(self.evaluation, ignore_progress, features)
            if features
            else self
        )

    def build_advice(
        self, evidence: HorizonEvidence, task_count: int
    ) -> tuple[list[Advice], list[FeatureImportance]]:
        assert isinstance(evidence, EventEvidence)
        return build_advice(
            evidence, self.train, self.evaluator.data, task_count, self._get_backtest
        )

    def export_forecasts(self, labels: list[Lead]) -> list[pa.Table]:
        tables, lead_predictions = [], calibrate_subset(self.scored, self.evaluation)
        for pairs, label, predictions in zip(
            self.evaluation.lead_pairs, labels, lead_predictions, strict=True
        ):
            sample, probability = predictions.sample, predictions.held_out.by_row
            columns = {
                "event": sample.event.view("int8"),
                "probability": probability,
                "alert": (probability > self.evaluator.costs.alert_above).view("int8"),
                "weight": sample.weight,
            }
            tables.append(build_forecast_table(pairs, sample.rows, label, columns))
        return tables
