"""Formats names and numbers for every report format. Has no expensive imports."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fanobound.schema import Estimate
    from fanobound.spec.result import HorizonResult

UNDEFINED = "–"
MAX_NAME_LENGTH = 60

# Control characters drive terminals and break XML; direction overrides reorder what follows them.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def escape_control_characters(text: object) -> str:
    """Return `text` on one line, with control characters escaped."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def format_identifier(name: str) -> str:
    """Return the snake_case `name` with spaces for underscores."""
    return name.replace("_", " ")


def format_normalized(value: float | None) -> str:
    """Return `value`, a multiple of the trivial error, with two decimals."""
    return UNDEFINED if value is None else f"{value:z.2f}"


def format_score(value: float | None) -> str:
    """Return `value` with at most three significant digits, or as an integer if it has more."""
    return (
        format_quantity(value) if value is None or abs(value) >= 100 else f"{round(value, 12):z.3g}"
    )


def format_quantity(value: float | None) -> str:
    """Return `value` with three significant digits, or as an integer if it has more."""
    if value is None:
        return UNDEFINED
    return f"{value:z,.0f}" if 99.95 <= abs(value) < 1e9 else f"{value:z#.3g}"


def format_score_interval(estimate: "Estimate") -> str:
    """Return the interval of `estimate` as "(low to high)", or "" if both format alike."""
    low, high = format_score(estimate.low), format_score(estimate.high)
    return "" if low == high else f"({low} to {high})"


def format_percentage_interval(estimate: "Estimate") -> str:
    """Return the interval of the fraction `estimate` in percent, or "" if it has none."""
    return "" if estimate.low is None else f"({estimate.low:z.0%} to {estimate.high:z.0%})"


def format_group_name(group: dict[str, str]) -> str:
    """Return `group` as comma-separated `column=value` items."""
    return ", ".join(f"{column}={value}" for column, value in group.items())


def format_horizon_name(horizon: "HorizonResult") -> str:
    """Return the lead of `horizon`, followed by its event if that is named."""
    return f"{horizon.horizon} for {horizon.event}" if horizon.event else str(horizon.horizon)


def format_percentage(value: float | None) -> str:
    """Return the fraction `value` as a percentage. Only 0 gives 0%, and only 1 gives 100%."""
    if value is None:
        return UNDEFINED
    if 0 < value < 0.01 or 0.99 < value < 1:
        return "under 1%" if value < 0.01 else "over 99%"
    return f"{value:z.0%}"


def quote_name(name: str) -> str:
    """Return `name` in quotation marks, truncated to `MAX_NAME_LENGTH` characters."""
    return f"“{name if len(name) <= MAX_NAME_LENGTH else f'{name[:MAX_NAME_LENGTH]}…'}”"
