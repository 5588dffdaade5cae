"""Checks of sample size, overfitting and target leakage, which no interval would reveal."""

import numpy as np

from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.alignment.forecasts import MIN_PLAUSIBLE_ERROR
from fanobound.limits.estimate import LimitEstimate
from fanobound.schema import Diagnostic, ErrorRate

SMALL_SAMPLE = "small_sample"
"""The code of a doubt that leaves a model's counts and intervals valid."""

_MIN_EPISODE_COUNT = 20
"""With fewer, even no misses cannot rule out a miss rate of one in seven."""
_MIN_EVENT_BLOCK_COUNT = 5
"""Events, and non-events, must each fall in at least this many blocks."""
_MIN_PAIR_COUNT = 30
_MAX_OPTIMISM = 0.1
"""How far, in trivial errors, a histogram's limits may lie below their held-out values."""
_LEAKAGE_SAMPLE_SIZE = 60
"""No miss in this many episodes rules out a miss rate above one in twenty."""
_EASY_PROBLEM_ERROR = 0.02
"""A challenger with no more normalized error than this shows that the problem is easy."""


def check_sample_size(evaluation: EvaluationSet, episode_count: int) -> Diagnostic | None:
    """Return a doubt if `evaluation`, with `episode_count` episodes, is too small."""
    block_count = np.count_nonzero(evaluation.blocks.counts, axis=0).min()
    if evaluation.event_count in (0, len(evaluation)):
        message = (
            f"{'All' if evaluation.event_count else 'None'} of the {len(evaluation):,} pairs "
            f"{'are events' if evaluation.event_count else 'is an event'}, so there is nothing to "
            "forecast. Check the event's definition, or audit a longer period."
        )
    elif max(episode_count, evaluation.episode_count) < _MIN_EPISODE_COUNT:
        message = (
            f"There are too few separate event episodes: {episode_count}, where at least "
            f"{_MIN_EPISODE_COUNT} are needed. Audit a longer period or more series, or a less "
            "extreme event."
        )
    elif block_count < _MIN_EVENT_BLOCK_COUNT:
        message = (
            f"There are too few separate event episodes: the {episode_count:,} found fall in only "
            f"{block_count} independent blocks of time, where at least {_MIN_EVENT_BLOCK_COUNT} "
            "are needed. Audit a longer period. If rows are sorted by outcome, name the time."
        )
    else:
        return None
    return Diagnostic(message, SMALL_SAMPLE, "event")


def check_pair_count(
    evaluation: EvaluationSet, reference: str, reference_losses: np.ndarray
) -> Diagnostic | None:
    """Return a doubt if `evaluation` is too small to judge a quantity, or has nothing to gain."""
    if len(evaluation) < _MIN_PAIR_COUNT or len(evaluation.blocks) < _MIN_EVENT_BLOCK_COUNT:
        message = (
            f"There are too few pairs: {len(evaluation):,} in {len(evaluation.blocks)} independent "
            f"blocks, where at least {_MIN_PAIR_COUNT} in {_MIN_EVENT_BLOCK_COUNT} are needed. "
            "Audit a longer period, or more series."
        )
    elif not reference_losses.any():
        message = f"The naive forecast ({reference}) makes no error, so there is nothing to gain."
    else:
        return None
    return Diagnostic(message, SMALL_SAMPLE, "target")


def check_overfitting(estimate: LimitEstimate, *, is_requested: bool) -> Diagnostic | None:
    """Return a doubt if a histogram overfits. `is_requested` says that the request chose it."""
    if estimate.predictions.estimator != "histogram":
        return None
    trivial = estimate.bootstrap.trivial_error[0]
    gaps = [
        (estimate.draws[name][0] / trivial, estimate.held_out_draws[name][0] / trivial)
        for name in ("minimum_error", "fano_bound")
    ]
    fitted, held_out = max(gaps, key=lambda values: values[1] - values[0])
    if held_out - fitted <= _MAX_OPTIMISM:
        return None
    remedy = "estimator: auto, a coarser precision" if is_requested else "a longer record"
    message = (
        f"The histogram's cells are too sparse, and overfit the data: a limit of {fitted:.2f} of "
        f"the trivial error becomes {held_out:.2f} on held-out time. Use {remedy} or fewer "
        "observables."
    )
    return Diagnostic(message, "sparse_histogram", "precision")


def check_target_leakage(
    name: str, field: str, error: ErrorRate, sample_size: int, challenger_error: float | None
) -> Diagnostic | None:
    """Return a doubt if the model `name`, declared at `field`, is implausibly accurate.

    `challenger_error` is the normalized error of a challenger of named observables alone.
    """
    is_easy = challenger_error is not None and challenger_error <= _EASY_PROBLEM_ERROR
    is_perfect = error.normalized is not None and error.normalized < MIN_PLAUSIBLE_ERROR
    if is_easy or not is_perfect or sample_size < _LEAKAGE_SAMPLE_SIZE:
        return None
    message = (
        f"Model {name!r} is all but perfect, so it is probably the "
        "outcome itself. Check its column, and whether at is right. If the outcome is that easy to "
        "foresee, name observables that show it."
    )
    return Diagnostic(message, "target_leakage", f"{field}.column")


def describe_outcome_copy(name: str, field: str, column: str | None) -> Diagnostic:
    """Return the doubt about a model whose column is the outcome's."""
    message = (
        f"Model {name!r} reads column {column!r} at the outcome's own time, so it is the outcome. "
        "For persistence, write at: issue."
    )
    return Diagnostic(message, "target_leakage", f"{field}.at")
