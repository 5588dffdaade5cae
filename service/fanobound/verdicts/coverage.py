"""The fraction of due pairs that a model forecast, and a test for informative missingness."""

from functools import reduce

import numpy as np

from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.alignment.pairs import Pairs
from fanobound.alignment.schedule import get_tick_range
from fanobound.alignment.targets import ContinuousTarget
from fanobound.estimators.predictions import CrossValPredictions, subset_predictions
from fanobound.limits.resampling import Resampler, divide_or_nan
from fanobound.losses import CostWeightedError
from fanobound.predictive import Bernoulli
from fanobound.schema import Diagnostic
from fanobound.scoring.scorer import build_bootstrap
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import Coverage
from fanobound.timeline.timeline import count_codes

_MAX_COVERAGE_GAP = 0.02
"""Skipping this fraction of the events could hide about as much of the trivial error."""
_MAX_HIDDEN_ERROR = 0.05
"""In trivial errors: how much worse than expected the challenger may do on the skipped rows."""


def measure_coverage(evaluation: EvaluationSet, model_index: int) -> Coverage:
    """Return the coverage of the model at `model_index` among the forecasts of `evaluation`."""
    counts = np.zeros(4)
    for index, pairs in enumerate(evaluation.lead_pairs):
        rows = evaluation.group_rows[index] if evaluation.group_rows else slice(None)
        is_due, event = pairs.due_masks[model_index][rows], pairs.outcomes.is_event[rows]
        is_blank = np.isnan(pairs.forecasts[model_index].values[rows])
        is_blank &= is_due
        counts += [np.count_nonzero(x) for x in (is_blank, is_blank[event], is_due, is_due[event])]
    blank, due = (np.array([x[0], x[1], x[0] - x[1]]) for x in (counts[:2], counts[2:]))
    total, events, non_events = (None if np.isnan(x) else x for x in 1 - divide_or_nan(blank, due))
    unmatched = np.mean(
        [pairs.forecasts[model_index].unmatched_fraction for pairs in evaluation.lead_pairs]
    )
    if isinstance(evaluation.target, ContinuousTarget):
        return Coverage(pairs=total, unmatched=unmatched)
    return Coverage(pairs=total, events=events, quiet=non_events, unmatched=unmatched)


def count_outcomes_after_forecasts(pairs: Pairs) -> int:
    """Return how many more pairs there would be if the models had continued to the last outcome."""
    if not pairs.forecasts or np.isfinite(pairs.period[1]):
        return 0
    ticks = pairs.timeline.ticks
    last = max(get_tick_range(ticks, forecast.has_forecast)[1] for forecast in pairs.forecasts)
    is_late = reduce(np.logical_and, pairs.schedules, pairs.is_paired & (ticks > last))
    return int(np.count_nonzero(is_late))


def check_selective_missingness(
    evaluation: EvaluationSet,
    model_index: int,
    lead_predictions: list[CrossValPredictions],
    spec: AuditSpec,
) -> Diagnostic | None:
    """Return a doubt if a model's blanks depend on the outcome.

    `lead_predictions` cover all the training pairs of an event, and are empty for a quantity.
    """
    skipped = [_find_skipped_rows(pairs, model_index) for pairs in evaluation.lead_pairs]
    if not any(map(len, skipped)):
        return None
    made = [
        np.flatnonzero(p.due_masks[model_index] & p.forecasts[model_index].has_forecast)
        for p in evaluation.lead_pairs
    ]
    resampler = Resampler(len(evaluation.blocks), spec.confidence, spec.seed)
    covered, blank = (
        resampler.resample_totals(_count_outcomes(evaluation, rows)) for rows in (made, skipped)
    )
    non_events, events = divide_or_nan(covered, covered + blank).T
    gap = resampler.estimate_interval(non_events - events)
    # Skipping one large episode is significant, though many resamples omit that episode.
    is_binomial_outlier = (gap.value or 0) ** 2 * covered[0, 1] > 9 * events[0] * (
        1 - non_events[0]
    )
    if (gap.value or 0) > _MAX_COVERAGE_GAP and (is_binomial_outlier or (gap.low or 0) > 0):
        noun = "largest changes" if spec.target else "events"
        finding = (
            f"it has a forecast for {events[0]:.0%} of the {noun} but {non_events[0]:.0%} of the "
            "other rows, so the pairs that remain are too easy"
        )
    elif (
        spec.has_inputs
        and lead_predictions
        and any(
            _has_hidden_errors(*lead, spec)
            for lead in zip(evaluation.lead_pairs, lead_predictions, made, skipped, strict=True)
        )
    ):
        finding = (
            "it has no forecast on rows where it would probably have been wrong, as if its "
            "mistakes had been removed"
        )
    else:
        return None
    name = evaluation.forecasts[model_index].name
    message = (
        f"Model {name!r} skips the hard cases: {finding}. Fill in its forecasts, if need be with a "
        "fallback such as the base rate."
    )
    return Diagnostic(message, "selective_missingness", spec.get_model_path(name))


def _find_skipped_rows(pairs: Pairs, model_index: int) -> np.ndarray:
    """Only a blank between two forecasts of its series can have been selected by its outcome."""
    has_forecast = pairs.forecasts[model_index].has_forecast
    rows = np.flatnonzero(pairs.due_masks[model_index] & ~has_forecast)
    if not len(rows):
        return rows
    bounds, series = pairs.timeline.bounds, pairs.timeline.get_series(rows)
    subset = pairs.select_rows(has_forecast)
    rank, ends = subset.count_rows_before(rows), subset.count_rows_before(bounds)
    return rows[(ends[series] < rank) & (rank < ends[series + 1])]


def _count_outcomes(evaluation: EvaluationSet, rows: list[np.ndarray]) -> np.ndarray:
    """Return the non-events and events among each lead's `rows`: shape (blocks, 2)."""
    leads = zip(evaluation.lead_pairs, rows, strict=True)
    cells = (
        2 * evaluation.get_block_indices(indices) + pairs.outcomes.is_event[indices]
        for pairs, indices in leads
    )
    return np.sum(
        [count_codes(cell, 2 * len(evaluation.blocks)) for cell in cells], axis=0
    ).reshape(-1, 2)


def _has_hidden_errors(
    pairs: Pairs,
    predictions: CrossValPredictions,
    made: np.ndarray,
    skipped: np.ndarray,
    spec: AuditSpec,
) -> bool:
    """Return whether the challenger's loss on `skipped` exceeds what its probabilities predict."""
    if not len(skipped):
        return False
    evaluation = EvaluationSet([pairs], [pairs.select_rows(np.union1d(made, skipped))])
    loss = CostWeightedError(spec.miss_cost)
    (predictions,) = subset_predictions([predictions], evaluation)
    sample, distribution = predictions.sample, Bernoulli(predictions.held_out.by_row)
    realized = loss.compute_losses(loss.compute_bayes_action(distribution), sample.event)
    is_skipped = np.isin(sample.rows, skipped)
    contrast = is_skipped - np.average(is_skipped, weights=sample.weight)
    residuals = sample.sum_by_block(contrast * (realized - loss.compute_bayes_risk(distribution)))
    hidden = build_bootstrap(evaluation, spec, loss).estimate_difference(residuals)
    return (hidden.normalized or 0) > _MAX_HIDDEN_ERROR and (hidden.low or 0) > 0
