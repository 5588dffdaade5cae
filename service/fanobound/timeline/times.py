"""Arrays of times, as integer microseconds or plain numbers, and their calendar arithmetic."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fanobound.errors import InputError
from fanobound.schema import Diagnostic
from fanobound.spec.leads import DAY, HOUR, ZERO, Duration

NO_TIME = np.iinfo(np.int64).min
"""The sentinel for a missing integer time, as NaN is for a floating-point one."""

Kind = Literal["number", "timestamp", "month"]

_VALUE_UNITS = {"number": "number", "timestamp": "microseconds", "month": "months"}
_HINTS = {
    "number": "Time is in numbers or rows, so leads are numbers in the same units. If the numbers "
    "count from 1970, set time_unit: 's' or 'ms'; if they encode dates, read the file with the "
    "option time_format.",
    "timestamp": "Time is in timestamps, so leads need a unit, as in '6h' or '1d'; a column of "
    "leads takes it from horizon_unit or lead_unit.",
    "month": "The rows are monthly, so write leads in months, as in '1mo'.",
}


@dataclass(frozen=True)
class Times:
    """An array of times of one kind."""

    values: np.ndarray
    """Numbers as they were written; or microseconds, or months, from 1970."""
    kind: Kind
    has_zone: bool = False
    """Whether the times have a time zone, in which case `values` are in UTC."""
    offset: int = 0
    """The microseconds to add to a value to obtain its local date."""
    diagnostics: tuple[Diagnostic, ...] = ()
    """The assumptions made in parsing."""
    epoch: str = ""
    """The CF units and calendar of a NetCDF time. Timestamps that have them are in UTC."""

    @property
    def is_present(self) -> np.ndarray:
        """The mask of times that are not missing."""
        return self.values != NO_TIME if self.values.dtype.kind == "i" else ~np.isnan(self.values)

    @property
    def dates(self) -> np.ndarray:
        """The local dates, as `datetime64[D]`."""
        return ((self.values + self.offset) // DAY).view("M8[D]")

    def to_months(self) -> "Times":
        """Return the times truncated to calendar months."""
        if self.kind == "month":
            return self
        # Midnight on the 1st, east of Greenwich, is still the month before in UTC.
        micros = np.where(self.is_present, self.values + self.has_zone * 14 * HOUR, NO_TIME)
        return Times(micros.view("M8[us]").astype("M8[M]").view(np.int64), "month")

    def to_epoch(self, epoch: str) -> "Times":
        """Return the numbers counted from `epoch`, which must be of the same calendar."""
        import cftime

        (units, calendar), (new_units, new_calendar) = (
            text.removesuffix(")").rsplit(" (", 1) for text in (self.epoch, epoch)
        )
        counts, index = np.unique(np.where(self.is_present, self.values, 0), return_inverse=True)
        with suppress(ValueError, OverflowError):
            dates = cftime.num2date(counts, units, calendar)
            if dates[0].calendar == cftime.num2date(0, new_units, new_calendar).calendar:
                values = cftime.date2num(dates, new_units, calendar)[index]
                return replace(self, values=np.where(self.is_present, values, np.nan), epoch=epoch)
        message = f"Times in {self.epoch} cannot be converted to the outcomes' {epoch}."
        raise InputError(f"{message} Use one calendar and origin.", "calendar_mismatch")

    def take_rows(self, rows: np.ndarray | slice) -> "Times":
        """Return the times at `rows`."""
        return replace(self, values=self.values[rows])

    def format_time(self, row: int) -> str:
        """Return the time at `row` as a number or in ISO 8601."""
        value = self.values[row]
        if self.kind == "number":
            return f"{value:.15g}" if self.values.dtype.kind == "f" else str(value)
        timestamp = np.datetime64(int(value), "M" if self.kind == "month" else "us")
        text = str(timestamp).removesuffix(".000000")
        return f"{text}Z" if self.has_zone else text.removesuffix("T00:00:00")

    def get_fixed_length(self, duration: Duration) -> float | None:
        """Return `duration` in the units of `values`, or None if it depends on the calendar."""
        if duration == ZERO or duration.unit == _VALUE_UNITS[self.kind]:
            return duration.amount
        if self.kind == "timestamp" and duration.unit != "number":
            return None
        message = f"The lead {duration.canonical!r} does not fit the time column."
        raise InputError(f"{message} {_HINTS[self.kind]}", "lead_unit_mismatch")

    def shift_by(self, duration: Duration, sign: int = 1) -> "Times":
        """Return the times plus `sign` times `duration`; missing where no such day exists.

        One month after 30 January is such a day.
        """
        length, present = self.get_fixed_length(duration), self.is_present
        if length == 0:
            return self
        if length is not None:
            is_float = length % 1 or self.values.dtype.kind == "f"
            length, missing = (length, np.nan) if is_float else (int(length), NO_TIME)
            return replace(self, values=np.where(present, self.values + sign * length, missing))
        days, time_of_day = np.divmod(np.where(present, self.values, 0) + self.offset, DAY)
        dates, steps = days.view("M8[D]"), sign * int(duration.amount)
        if duration.unit == "business days":
            result = np.busday_offset(dates, steps, roll="nat")
        else:
            months = dates.astype("M8[M]")
            result = (months + steps) + (dates - months)
            result[result.astype("M8[M]") != months + steps] = "NaT"
        micros = result.view(np.int64) * DAY + time_of_day - self.offset
        return replace(self, values=np.where(present & ~np.isnat(result), micros, NO_TIME))
