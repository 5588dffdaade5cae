"""Conversions between durations and integer numbers of sampling steps."""

import math
from collections.abc import Iterable

from fanobound.spec.leads import Duration, Lead


def count_steps(length: float, step: float) -> int:
    """Return floor(`length` / `step`), tolerating the rounding that makes 0.3 / 0.1 less than 3."""
    return math.floor(length / step * (1 + 1e-8))


def is_multiple(length: float, step: float) -> bool:
    """Return whether `length` is an integer multiple of `step`, up to rounding."""
    return math.isclose(length, count_steps(length, step) * step, rel_tol=1e-8)


def round_to_lags(leads: Iterable[float], step: float, sample_count: int) -> list[int]:
    """Return the distinct `leads` in steps, except those above half of `sample_count`."""
    return sorted({lag for lead in leads if (lag := round(lead / step)) <= sample_count // 2})


def to_lead(lag: int, step: float) -> Lead:
    """Return `lag` steps as a lead in the form that a request takes."""
    return Duration.from_amount(lag * step, "number").canonical
