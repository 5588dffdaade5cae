"""Compares a figure, or its interval, with a limit."""

from math import inf
from typing import NamedTuple

from fanobound.schema import Estimate
from fanobound.spec.leads import Lead, parse_lead
from fanobound.spec.result import GateStatus


class Decision(NamedTuple):
    """A rule's outcome and reason, with the figure that was compared if it has an interval."""

    reason: str
    outcome: GateStatus = "inconclusive"
    margin: tuple[float, float, float] | None = None
    """The low end, value and high end of the figure's distance from its limit; negative if past."""
    statement: str = ""
    """The figure, its interval and its limit in words."""


def compare_interval(
    subject: str, figure: Estimate, limit: float, *, is_max: bool = True, widening: float = 1.0
) -> Decision:
    """Return a pass or a fail only if the interval, times `widening`, is on one side of `limit`."""
    value, low, high = figure.value, figure.low, figure.high
    # The chained comparison is also false for NaN.
    if value is None or low is None or high is None or not low <= value <= high:
        return Decision(f"{subject} has no interval: there is too little data.")
    low, high = (end + (widening - 1) * (end - value) for end in (low, high))
    statement = f"{subject} is {value:z.3f} ({low:z.3f} to {high:z.3f})"
    worst, middle, best = sorted((limit - x if is_max else x - limit) for x in (low, value, high))
    details = (worst, middle, best), f"{statement} against a limit of {limit:g}"
    if worst >= 0:
        reason = f"{statement}, at {'most' if is_max else 'least'} {limit:g}."
        return Decision(reason, "pass", *details)
    if best < 0:
        return Decision(
            f"{statement}, {'above' if is_max else 'below'} {limit:g}.", "fail", *details
        )
    reason = f"{statement}, on both sides of {limit:g}. More data would narrow it."
    return Decision(reason, "inconclusive", *details)


def compare_value(name: str, figure: Lead | None, limit: Lead, *, is_max: bool) -> Decision:
    """Return the decision on a count, fraction or duration of the alarms, which has no interval."""
    if figure and limit and isinstance(figure, str) != isinstance(limit, str):
        return Decision(f"The {name} is {figure}, which cannot be compared with {limit}.")
    level = parse_lead(limit).length if isinstance(limit, str) else limit
    if figure is None:
        # With no false alarm their interval is infinite, and with no catch the warning time is 0.
        value, statement = inf if name == "false_alarm_every" else 0, f"There is no {name}"
    else:
        text = f"{figure:.3g}" if isinstance(figure, float) else figure
        value, statement = parse_lead(figure).length, f"The {name} is {text}"
    reason = f"{statement}, where at {'most' if is_max else 'least'} {limit} is asked."
    return Decision(reason, "pass" if (value <= level if is_max else value >= level) else "fail")
