"""Timestamps from numeric parts: year, month and day; year and day of year; or year and week."""

import re

import numpy as np

from fanobound.errors import InputError
from fanobound.schema import Diagnostic
from fanobound.spec.leads import DAY, HOUR, SECOND
from fanobound.tables.table import RowNumber
from fanobound.timeline.times import NO_TIME, Times

PARTS = np.array([(1000, 9999), (1, 12), (1, 31), (0, 24), (0, 59), (0, 60)])
"""The minimum and maximum of a year, month, day, hour, minute and second."""


def combine_date_parts(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return microseconds from 1970 and a validity mask, for `parts` in the order of `PARTS`."""
    valid = np.ones(len(parts[0]), bool)
    for index, (part, (low, high)) in enumerate(zip(parts, PARTS, strict=False)):
        valid &= (low <= part) & (part <= high) & ((part % 1 == 0) | (index > 2))
    filled = [np.where(valid, part, 1) for part in parts[:6]]
    year, month, day, hour, minute, second = filled + list(PARTS[len(filled) :, 0])
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).view("M8[M]")
    dates = months.astype("M8[D]") + np.asarray(day - 1, np.int64)
    time_of_day = np.rint(hour * HOUR + (minute * 60 + second) * SECOND).astype(np.int64)
    return dates.view(np.int64) * DAY + time_of_day, valid & (dates.astype("M8[M]") == months)


def parse_packed_dates(times: Times, name: str, row_number: RowNumber) -> Times | None:
    """Return integers such as 202401, 20240131 or 2024013118 as timestamps; None if not dates.

    `name` and `row_number` identify an invalid date in the error message.
    """
    for sample in (times.take_rows(slice(1000)), times):
        present = sample.is_present
        packed = sample.values[present]
        digits = len(f"{packed[0]:.0f}") if len(packed) else 0
        if digits not in (6, 8, 10, 12, 14) or (packed % 1).any():
            return None
        year, rest = np.divmod(packed.astype(np.int64), 10 ** (digits - 4))
        parts = [year, *(rest // 10**power % 100 for power in range(digits - 6, -1, -2))]
        micros, valid = combine_date_parts(parts)
        valid &= (year >= 1700) & (year <= 2300)
        if not valid.all():
            # Consecutive integers parse as dates within one month at most.
            if digits < 8 or valid.mean() < 0.9 or len(np.unique(parts[1][valid])) < 2:
                return None
            row = int(np.flatnonzero(present)[valid.argmin()])
            raise InputError(
                f"Column {name!r} holds dates, but row {row_number(row)} has "
                f"{times.format_time(row)}, which is not a valid date. Correct it or leave it "
                "blank.",
                "invalid_time",
            )
    values = np.full(len(present), NO_TIME)
    values[present] = micros
    return Times(values, "timestamp")


def parse_day_of_year(years: Times, days: np.ndarray, name: str, row_number: RowNumber) -> Times:
    """Return timestamps from `years` and the 1-based `days` of year in column `name`."""
    present = years.is_present & ~np.isnan(days)
    start, valid = combine_date_parts([years.values])
    end, _ = combine_date_parts([years.values + 1])
    micros = start + np.rint((np.where(present, days, 1) - 1) * 86_400).astype(np.int64) * SECOND
    if (invalid := present & ~(valid & (start <= micros) & (micros < end))).any():
        row = int(invalid.argmax())
        message = f"Row {row_number(row)} has {name} {days[row]:g}, which is no day of year"
        raise InputError(f"{message} {years.format_time(row)}.", "invalid_time")
    return Times(np.where(present, micros, NO_TIME), "timestamp")


def parse_weeks(years: Times, weeks: np.ndarray, name: str, row_number: RowNumber) -> Times:
    """Return each week's first day: ISO, or MMWR (epidemiological) if week 53 fits it better."""
    present, candidates = years.is_present & ~np.isnan(weeks), []
    _, valid = combine_date_parts([years.values])
    calendars = [("ISO", "Monday"), ("MMWR", "Sunday")]
    for calendar, day in calendars[:: -1 if re.search("(?i)mmwr|epi", name) else 1]:
        start, end = (_find_first_week(years.values + offset, day) for offset in (0, 1))
        days = start + 7 * (np.where(present, weeks, 1).astype(np.int64) - 1)
        invalid = present & ~(valid & (start <= days) & (days < end) & (weeks % 1 == 0))
        if not invalid.any():
            message = f"Column {name!r} is read as {calendar} weeks, each dated by its {day}."
            note = Diagnostic(message, "week_calendar_assumed", "time")
            times = Times(np.where(present, days * DAY, NO_TIME), "timestamp", diagnostics=(note,))
            gap_count = np.count_nonzero(np.diff(np.unique(days[present])) > 7)
            candidates.append((gap_count, times))
    if not candidates:
        row = int(invalid.argmax())
        raise InputError(
            f"Row {row_number(row)} has {name} {weeks[row]:g} of year {years.format_time(row)}. "
            "The weeks fit neither the ISO calendar nor the MMWR one, so give a column of dates.",
            "invalid_time",
        )
    return min(candidates, key=lambda entry: entry[0])[1]


def _find_first_week(years: np.ndarray, weekday: str) -> np.ndarray:
    """Return the first day of each year's week 1, which holds 4 January, in days from 1970."""
    january_4 = (combine_date_parts([years])[0] // DAY + 3).view("M8[D]")
    return np.busday_offset(january_4, 0, "backward", weekday[:3]).view(np.int64)
