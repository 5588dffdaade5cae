"""A backtest of the challenger, which like a deployed model trains only on earlier rows."""

from dataclasses import dataclass, replace

import numpy as np

from fanobound.alignment.audit_data import AuditData
from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.alignment.features import Feature
from fanobound.estimators.predictions import subset_predictions
from fanobound.estimators.sequence.forecaster import SequenceForecaster
from fanobound.estimators.stacked_challenger import backtest_challenger
from fanobound.estimators.task import PredictionTask, compute_dependency_span
from fanobound.scoring.scorer import Scorer
from fanobound.spec.request import AuditSpec
from fanobound.splitters import ExpandingWindow, compute_gap


@dataclass(frozen=True)
class Backtest:
    """The result of a backtest."""

    scorer: Scorer
    """Scores the tested pairs, with the backtested challenger."""
    has_drifted: bool
    """Whether it is significantly worse than the cross-validated one, by over the tolerance."""
    source: str
    """Describes the challenger's inputs."""


def run_backtest(scorer: Scorer, data: AuditData, spec: AuditSpec) -> Backtest | None:
    """Return the backtest on the last 60% of the pairs, or None if they lack either outcome."""
    subsets, lead_predictions, inputs = [], [], data.features
    leads = scorer.evaluation_set.lead_pairs
    observables = inputs.get_observables(leads[-1].target, leads[-1].lead)
    # Outcomes known at issue time are valid training data, however autocorrelated they are.
    splitter = ExpandingWindow(compute_gap(compute_dependency_span(leads[-1], observables)))
    # It starts one window sooner, so that the classifier has its forecasts to learn from.
    sooner = replace(splitter, initial_part_count=splitter.initial_part_count - 1)
    forecaster = SequenceForecaster(data, spec, leads[0].target, sooner, leads=leads)
    for (pairs, subset), fit in zip(scorer.evaluation_set, scorer.lead_predictions, strict=True):
        features = inputs.get_forecast_features(pairs)
        if fit.stage in ("sequence", "memory"):
            model = (
                forecaster
                if fit.stage == "memory"
                else forecaster.get_present_forecaster(pairs.lead)
            )
            logits = np.full(len(pairs.timeline), np.nan, np.float32)
            logits[pairs.train.rows] = model.predict_logits(pairs, pairs.train.rows)[0]
            features.append(Feature("logits", logits))
        task = PredictionTask(
            pairs, inputs.get_observables(pairs.target, pairs.lead), features, spec.seed
        )
        is_histogram = fit.estimator == "histogram"
        lead_predictions.append(backtest_challenger(task, splitter, is_histogram=is_histogram))
        if not len(time := lead_predictions[-1].sample.time):
            return None
        subsets.append(pairs.select_rows(subset.mask & (pairs.timeline.slices >= time.min())))
    tested = EvaluationSet(scorer.evaluation_set.lead_pairs, subsets)
    if tested.event_count in (0, len(tested)):
        return None
    backtest, k_fold = (
        Scorer(tested, subset_predictions(f, tested), spec)
        for f in (lead_predictions, scorer.lead_predictions)
    )
    loss = backtest.bootstrap.estimate_difference(
        backtest.challenger_losses - k_fold.challenger_losses
    )
    drifted = (loss.low or 0) > 0 and (loss.normalized or 0) > spec.tolerance
    return Backtest(backtest, drifted, "the same inputs" if spec.has_inputs else "the forecasts")
