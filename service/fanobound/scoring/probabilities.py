"""Scores of probability forecasts."""

import numpy as np

from fanobound.limits.resampling import Resampler, divide_or_nan
from fanobound.schema import Estimate
from fanobound.scoring.binning import BIN_TOLERANCE, BinnedStatistics
from fanobound.scoring.ordering import compute_brier_scores, fit_isotonic

MIN_BIN_PAIRS = 10


def compute_brier_and_skill(
    squared_errors: np.ndarray, outcome_counts: np.ndarray
) -> dict[str, np.ndarray]:
    """Return draws of the Brier score and of its skill over the base rate.

    `squared_errors` holds each draw's sum, and `outcome_counts` has shape (draw, outcome).
    """
    brier = divide_or_nan(squared_errors, outcome_counts.sum(axis=1))
    return {
        "brier": brier,
        "brier_skill": 1 - divide_or_nan(brier, compute_uncertainty(outcome_counts)),
    }


def compute_uncertainty(outcome_counts: np.ndarray) -> np.ndarray:
    """Return each draw's Brier score for a constant forecast of the base rate."""
    non_events, events = outcome_counts.T
    return divide_or_nan(non_events * events, (non_events + events) ** 2)


def estimate_isotonic_gains(
    stats: BinnedStatistics, binned: np.ndarray, references: list[np.ndarray], resampler: Resampler
) -> list[Estimate]:
    """Return each of `references` minus the Brier score after isotonic recalibration.

    Against the forecast's Brier score that is its miscalibration; against the uncertainty, its
    discrimination (Dimitriadis, Gneiting and Jordan, 2021). The recalibration is fitted in sample,
    so a plain bootstrap would never let a calibrated forecast reach zero. The lower bound subtracts
    the optimism of the fit in the resamples; the upper bound allows for the sampling noise in the
    gain of one fixed recalibration. `binned` has shape (draw, bin, outcome).
    """
    levels = stats.levels[None]
    exact_score = compute_brier_scores(levels, fit_isotonic(levels))[0]
    fits = fit_isotonic(binned)
    optimism = compute_brier_scores(binned[:1], fits) - compute_brier_scores(binned, fits)
    fixed_fit_scores = compute_brier_scores(binned, fits[:1])
    gains = []
    for reference in references:
        value, noise = max(reference[0] - exact_score, 0.0), reference - reference[0]
        low = resampler.estimate_interval(reference[0] - fixed_fit_scores[0] - noise - optimism).low
        high = resampler.estimate_interval(
            value + noise - (fixed_fit_scores - fixed_fit_scores[0])
        ).high
        if low is None or high is None:
            gains.append(Estimate(value=value))
        else:
            gains.append(Estimate(value=value, low=min(max(low, 0), value), high=high))
    return gains


def find_reliability_bins(stats: BinnedStatistics, fixed_edges: np.ndarray) -> np.ndarray:
    """Return the index, among the bins of `stats`, at which each reliability bin starts.

    A discrete forecast has one bin per value. Otherwise bins split at `fixed_edges`, where both
    sides keep `MIN_BIN_PAIRS` pairs.
    """
    if stats.is_discrete:
        return np.arange(len(stats.edges))
    pairs_before = np.r_[0, stats.counts.sum(axis=(0, 2)).cumsum()]
    starts = [0]
    for start in stats.edges.searchsorted(fixed_edges * (1 + BIN_TOLERANCE), side="right"):
        below = pairs_before[start] - pairs_before[starts[-1]]
        if min(below, pairs_before[-1] - pairs_before[start]) >= MIN_BIN_PAIRS:
            starts.append(start)
    return np.array(starts)
