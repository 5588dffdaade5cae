"""Horizons and lags: numbers in the units of the time column, or durations."""

import re
from dataclasses import dataclass
from typing import Literal

from fanobound.errors import InputError

Lead = int | float | str
Unit = Literal["number", "microseconds", "months", "business days"]

POOLED_SEPARATOR = " to "
"""The separator between the first and last of pooled leads."""

SECOND = 10**6
HOUR = 3600 * SECOND
DAY = 24 * HOUR

_UNIT_ALIASES: list[tuple[tuple[str, ...], int, Unit]] = [
    (("w", "wk", "week", "weeks"), 7 * DAY, "microseconds"),
    (("d", "day", "days"), DAY, "microseconds"),
    (("h", "hr", "hrs", "hour", "hours"), HOUR, "microseconds"),
    (("min", "mins", "minute", "minutes"), 60 * SECOND, "microseconds"),
    (("s", "sec", "secs", "second", "seconds"), SECOND, "microseconds"),
    (("ms", "millisecond", "milliseconds"), 1000, "microseconds"),
    (("us", "microsecond", "microseconds"), 1, "microseconds"),
    (("mo", "month", "months"), 1, "months"),
    (("q", "quarter", "quarters"), 3, "months"),
    (("y", "yr", "year", "years"), 12, "months"),
    (("bd", "businessday", "businessdays"), 1, "business days"),
]
_UNITS = {name: (size, unit) for names, size, unit in _UNIT_ALIASES for name in names}
_TERM = re.compile(r"(\d+(?:\.\d+)?)([a-z]+)")
_MAX_AMOUNTS = {"microseconds": 1000 * 365 * DAY, "months": 12_000, "business days": 260_000}


@dataclass(frozen=True)
class Duration:
    """A normalized duration, equal however it was written: 24h equals 1d, and 0 equals 0h."""

    amount: float
    unit: Unit

    @staticmethod
    def from_amount(amount: float, unit: Unit) -> "Duration":
        """Return the normalized duration of `amount` in `unit`."""
        if unit == "number":
            # Nine digits remove the rounding error of 0.1 + 0.2; integers stay exact.
            return Duration(amount if amount % 1 == 0 else float(f"{amount:.9g}"), unit)
        if abs(amount) > _MAX_AMOUNTS[unit] or (unit != "microseconds" and amount % 1):
            message = f"A lead of {amount:g} {unit} is not an integer, or is over 1,000 years."
            raise InputError(message, "invalid_duration")
        return Duration(round(amount), unit) if round(amount) else ZERO

    def multiply_by(self, factor: float) -> "Duration":
        """Return the duration multiplied by `factor`."""
        return Duration.from_amount(self.amount * factor, self.unit)

    @property
    def canonical(self) -> Lead:
        """The shortest form that `parse_lead` reads back, such as `6h`."""
        if self.unit == "number":
            return int(self.amount) if self.amount % 1 == 0 else self.amount
        size, name = max(
            (size, names[0])
            for names, size, unit in _UNIT_ALIASES
            if unit == self.unit and self.amount % size == 0 and names[0] not in ("w", "q")
        )
        return f"{int(self.amount) // size}{name}"

    @property
    def rounded(self) -> "Duration":
        """The duration to about three significant digits, for reporting a measured mean."""
        if self.unit != "microseconds":
            return (
                Duration.from_amount(float(f"{self.amount:.3g}"), "number")
                if self.unit == "number"
                else self
            )
        sizes = (DAY, HOUR, 60 * SECOND, SECOND, 1000, 1)
        size = next((size for size in sizes if self.amount >= 10 * size), 1)
        return Duration.from_amount(
            min(round(self.amount / size) * size, _MAX_AMOUNTS[self.unit]), self.unit
        )

    @property
    def length(self) -> float:
        """The mean length in microseconds, or the plain number: a sort key across units."""
        return self.amount * {"months": 30.44 * DAY, "business days": 1.4 * DAY}.get(self.unit, 1)


ZERO = Duration(0, "number")


def parse_lead(lead: Lead) -> Duration:
    """Return the duration of a number, or of text such as "6h", "1h30min", "1mo" or "2bd"."""
    if not isinstance(lead, str):
        if not 0 <= lead < 2**62:
            raise InputError(f"A lead cannot be negative or infinite: {lead}.", "invalid_duration")
        return Duration.from_amount(lead, "number")
    text = "".join(lead.casefold().split())
    if re.fullmatch(r"\d{1,18}(\.\d+)?", text):
        return Duration.from_amount(float(text), "number")
    terms = _TERM.findall(text)
    units = {_UNITS[name][1] if name in _UNITS else None for _, name in terms}
    if "".join(map("".join, terms)) != text or len(units) != 1 or not (unit := units.pop()):
        raise InputError(
            f"{lead!r} is not a duration. Write a number and one of us, ms, s, min, h, d, "
            "bd (business days), w, mo, q or y, as in '6h'.",
            "invalid_duration",
        )
    return Duration.from_amount(sum(float(count) * _UNITS[name][0] for count, name in terms), unit)


def parse_horizon(horizon: Lead) -> tuple[Duration, Duration]:
    """Return the shortest and longest lead of `horizon`, which differ if leads are pooled."""
    ends = horizon.split(POOLED_SEPARATOR) if isinstance(horizon, str) else [horizon]
    return parse_lead(ends[0]), parse_lead(ends[-1])


def parse_unit(unit: str) -> Duration:
    """Return the duration of a lead column's unit: "h", "weeks", or a multiple such as "6h"."""
    return parse_lead(unit if unit[:1].isdigit() else f"1{unit}")
