"""All scores of one forecast: point estimates from all rows, intervals from a block bootstrap."""

from dataclasses import dataclass

import numpy as np

from fanobound.errors import InputError
from fanobound.limits.resampling import Resampler, divide_or_nan
from fanobound.schema import Estimate
from fanobound.scoring.binning import BIN_TOLERANCE, BinnedStatistics, count_alerts
from fanobound.scoring.counts import (
    compute_contingency_scores,
    compute_economic_values,
    resample_counts,
)
from fanobound.scoring.ordering import compute_curve_areas
from fanobound.scoring.probabilities import (
    compute_brier_and_skill,
    compute_uncertainty,
    estimate_isotonic_gains,
    find_reliability_bins,
)
from fanobound.spec.scores import Contingency, EconomicValue, ReliabilityBin, Scorecard

COST_LOSS_RATIOS = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, *np.arange(1, 10) / 10])
RELIABILITY_EDGES = np.r_[1e-5, 1e-4, COST_LOSS_RATIOS]
"""The edges of the reliability bins: dense near 0, for forecasts of rare events."""
MIN_BLOCKS = 3
"""Intervals need events, and non-events, in at least this many blocks."""


def scorecard(
    event: np.ndarray,
    alert: np.ndarray,
    block: np.ndarray,
    resampler: Resampler,
    *,
    probability: np.ndarray | None = None,
    ranking: np.ndarray | None = None,
) -> Scorecard:
    """Return the scores of `alert`, and of the `probability` or `ranking` that it derives from.

    Each array has one entry per pair. `event` and `alert` are boolean, and `block` is a uint8 index
    below `resampler.blocks`. A larger `ranking` means that the event is more likely.
    """
    _check_rows(event, alert, block, ranking if probability is None else probability, resampler)
    if not len(event):
        return Scorecard()
    counts = count_alerts(event, alert, block, resampler.blocks)
    outcomes = counts.sum(axis=1)
    if np.count_nonzero(outcomes, axis=0).min() < MIN_BLOCKS:
        resampler = _PointEstimator(resampler.blocks)
    table = resample_counts(counts, resampler)
    scores = _estimate_scores(compute_contingency_scores(table), resampler)
    reliability, decisions = [], table[:, None]

    if probability is not None:
        stats = _bin_probabilities(event, probability, block, outcomes)
        scores |= _score_probabilities(stats, resampler)
        reliability = _compute_reliability(stats, resampler)
        decisions = resample_counts(_count_decisions(stats), resampler)
    elif ranking is not None:
        if np.isnan(ranking.min()):
            raise InputError("ranking must not contain NaN.", "invalid_number")
        stats = BinnedStatistics.from_rows(event, ranking, block, resampler.blocks, None)
        scores |= _estimate_curve_areas(stats, resampler.resample_totals(stats.counts), resampler)
    else:
        errors = table[:, 0, 1] + table[:, 1, 0]
        draws = compute_brier_and_skill(errors, table[:, 0] + table[:, 1])
        scores |= _estimate_scores(draws, resampler)

    (negatives, misses), (false_alarms, hits) = table[0]
    return Scorecard(
        contingency=Contingency(
            hits=hits, misses=misses, false_alarms=false_alarms, correct_negatives=negatives
        ),
        scores=scores,
        reliability=reliability,
        economic_value=estimate_economic_values(decisions, resampler),
    )


@dataclass(frozen=True)
class _PointEstimator(Resampler):
    def estimate_interval(self, draws: np.ndarray) -> Estimate:
        return Estimate(value=draws[0]) if np.isfinite(draws[0]) else Estimate()


def _check_rows(
    event: np.ndarray,
    alert: np.ndarray,
    block: np.ndarray,
    forecast: np.ndarray | None,
    resampler: Resampler,
) -> None:
    """Raise `InputError` for invalid arrays, since the compiled loops have no bounds checks."""
    if any(rows is not None and rows.shape != event.shape for rows in (alert, block, forecast)):
        raise InputError("All arrays must have one entry for each pair.", "length_mismatch")
    if not event.dtype == alert.dtype == bool:
        raise InputError("event and alert must be booleans.", "invalid_type")
    if block.dtype != np.uint8 or block.max(initial=0) >= resampler.blocks:
        raise InputError(f"block must be uint8, from 0 to {resampler.blocks - 1}.", "out_of_range")


def _bin_probabilities(
    event: np.ndarray, probability: np.ndarray, block: np.ndarray, outcomes: np.ndarray
) -> BinnedStatistics:
    minimum, maximum = float(probability.min()), float(probability.max())
    if not 0 <= minimum <= maximum <= 1:
        raise InputError(
            f"probability must be from 0 to 1, not {minimum:g} to {maximum:g}.", "out_of_range"
        )
    if minimum == maximum:
        return BinnedStatistics.from_constant(minimum, outcomes)
    return BinnedStatistics.from_rows(event, probability, block, len(outcomes), RELIABILITY_EDGES)


def _estimate_scores(draws: dict[str, np.ndarray], resampler: Resampler) -> dict[str, Estimate]:
    return {name: resampler.estimate_interval(score) for name, score in draws.items()}


def _drop_degenerate_interval(estimate: Estimate) -> Estimate:
    """Return `estimate` without a zero-width interval, which does not prove the value exact."""
    if estimate.low is None or estimate.high is None or estimate.high - estimate.low > 1e-12:
        return estimate
    return Estimate(value=estimate.value)


def _score_probabilities(stats: BinnedStatistics, resampler: Resampler) -> dict[str, Estimate]:
    binned = resampler.resample_totals(stats.counts)
    outcomes = resampler.resample_totals(stats.counts.sum(axis=1))
    draws = compute_brier_and_skill(resampler.resample_totals(stats.squared_errors), outcomes)
    climatology = compute_uncertainty(outcomes)
    gains = estimate_isotonic_gains(stats, binned, [draws["brier"], climatology], resampler)
    log_score = Estimate()  # infinite after an incorrect probability of 0 or 1
    if np.isfinite(stats.log_losses).all():
        log_losses = resampler.resample_totals(stats.log_losses)
        log_score = resampler.estimate_interval(divide_or_nan(log_losses, outcomes.sum(axis=1)))
    return {
        **_estimate_scores(draws, resampler),
        "miscalibration": gains[0],
        "discrimination": gains[1],
        "uncertainty": resampler.estimate_interval(climatology),
        "log_score": log_score,
        **_estimate_curve_areas(stats, binned, resampler),
    }


def _estimate_curve_areas(
    stats: BinnedStatistics, binned: np.ndarray, resampler: Resampler
) -> dict[str, Estimate]:
    """Return the exact ROC and precision-recall areas, with intervals from the binned draws."""
    scores = {}
    exact, resampled = compute_curve_areas(stats.levels[None]), compute_curve_areas(binned)
    for name, value, draws in zip(("roc_auc", "pr_auc"), exact, resampled, strict=True):
        estimate = resampler.estimate_interval(np.clip(value + (draws - draws[0]), 0, 1))
        scores[name] = _drop_degenerate_interval(estimate)
    return scores


def _compute_reliability(stats: BinnedStatistics, resampler: Resampler) -> list[ReliabilityBin]:
    starts = find_reliability_bins(stats, RELIABILITY_EDGES)
    table = resample_counts(np.add.reduceat(stats.counts, starts, axis=1), resampler)
    pairs = table[..., 0] + table[..., 1]
    forecasts = np.add.reduceat(stats.forecast_sums, starts) / pairs[0]
    rates = divide_or_nan(table[..., 1], pairs).T
    return [
        ReliabilityBin(
            forecast=forecast, pairs=count, observed=resampler.estimate_interval(observed)
        )
        for forecast, count, observed in zip(forecasts, pairs[0], rates, strict=True)
    ]


def _count_decisions(stats: BinnedStatistics) -> np.ndarray:
    """Return row counts of shape (block, cost-loss ratio, probability above ratio, event)."""
    is_alert = stats.edges > COST_LOSS_RATIOS[:, None] * (1 + BIN_TOLERANCE)
    return np.stack([~is_alert @ stats.counts, is_alert @ stats.counts], axis=2)


def estimate_economic_values(decisions: np.ndarray, resampler: Resampler) -> list[EconomicValue]:
    """Return the economic value at each of `COST_LOSS_RATIOS`.

    `decisions` holds counts of shape (draw, ratio, alert, event).
    """
    estimates = map(
        resampler.estimate_interval, compute_economic_values(decisions, COST_LOSS_RATIOS)
    )
    return [
        EconomicValue(cost_loss_ratio=cost_loss, value=_drop_degenerate_interval(estimate))
        for cost_loss, estimate in zip(COST_LOSS_RATIOS, estimates, strict=True)
    ]
