"""Parsing of times from one or several table columns."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fanobound.errors import InputError
from fanobound.schema import Diagnostic
from fanobound.spec.fields import as_list
from fanobound.spec.leads import DAY, HOUR, SECOND
from fanobound.spec.request import AuditSpec
from fanobound.tables.missing import Codes, MissingCodes, get_missing_codes, parse_numeric_codes
from fanobound.tables.parsing import parse_number_column, parse_time_column
from fanobound.tables.table import Table, is_text
from fanobound.tables.values import read_numeric_column
from fanobound.tables.zones import to_utc
from fanobound.timeline import date_parts
from fanobound.timeline.times import NO_TIME, Times

_QUARTER = re.compile(r"(?i)q|qtr|.*quarter")
_WEEK = re.compile(r"(?i).*(week|woche|semaine|semana).*|(iso|epi)?_?wk|woy|kw")
_DAY_OF_YEAR = re.compile(r"(?i)doy|[jy]day|day.?of.?year|julian.?day")


def read_times(table: Table, columns: str | list[str], spec: AuditSpec) -> Times:
    """Return the times in `columns`, using `time_unit`, `time_zone` and `missing` of `spec`.

    An `InputError` has no field unless `time_unit` is at fault: the caller knows which field named
    the columns.
    """
    names = as_list(columns)
    if len(names) == 1 and (weeks := _read_packed_weeks(table, names[0])):
        return weeks
    times = _read_time_column(table, names[0], spec)
    if " since " in (unit := table.get_unit(names[0])) and not names[1:]:
        is_utc = bool(spec.time_zone) and times.kind == "timestamp"
        return replace(times, has_zone=times.has_zone or is_utc, epoch=unit)
    if len(names) == 2 and (elapsed := _read_elapsed_hours(times, table, names[1], spec)):
        return elapsed
    if len(names) > 1:
        times = _combine_time_columns(times, table, names, spec)
    if spec.time_zone and times.kind == "timestamp" and not times.has_zone:
        times = localize_times(times, spec.time_zone)
    return times


def _parse_text_column(table: Table, name: str) -> Table:
    """Return a table in which column `name` is parsed to numbers, durations or timestamps."""
    if not is_text(table.get_type(name)):
        return table
    texts = table.read_column(name).cast(pa.string())
    if pc.all(pc.match_substring_regex(texts, r"^(-?\d{1,15}|)$")).as_py():
        return table.to_single_column(name, parse_number_column(texts, name, table.row_number))
    if pc.all(pc.match_substring_regex(texts, r"^\d\d?:\d\d\S*($| +\D)")).as_py():
        dated = pc.binary_join_element_wise("1970-01-01", texts, " ")
        timestamps = parse_time_column(dated, name, table.row_number)
        return table.to_single_column(name, timestamps.cast(pa.int64()).cast(pa.duration("us")))
    return table.to_single_column(name, parse_time_column(texts, name, table.row_number))


def _read_integers(table: Table, name: str, unit: pa.DataType) -> np.ndarray:
    """Return column `name` as int64 counts of `unit`, with `NO_TIME` for nulls."""

    def convert_chunk(chunk: pa.Array) -> pa.Array:
        integers = chunk.cast(unit, safe=False).cast(pa.int64())
        return integers.fill_null(NO_TIME) if integers.null_count else integers

    return table.read_array(name, np.int64, convert_chunk)


def _read_time_column(table: Table, name: str, spec: AuditSpec) -> Times:
    table = _parse_text_column(table, name)
    dtype = table.get_type(name)
    if pa.types.is_timestamp(dtype) or pa.types.is_date(dtype):
        zone = getattr(dtype, "tz", None)
        return Times(_read_integers(table, name, pa.timestamp("us", zone)), "timestamp", bool(zone))
    if pa.types.is_duration(dtype):
        return Times(_read_integers(table, name, pa.duration("us")), "timestamp")
    if pa.types.is_integer(dtype):
        times = Times(_read_integers(table, name, pa.int64()), "number")
    elif pa.types.is_floating(dtype):
        times = Times(read_numeric_column(table, name, []), "number")
    else:
        raise InputError(f"Column {name!r} has type {dtype}, not number or time.", "invalid_type")
    times = _mask_missing_codes(times, get_missing_codes(spec.missing, name))
    if spec.time_unit:
        present, per_unit = times.is_present, SECOND if spec.time_unit == "s" else 1000
        if np.abs(times.values[present]).max(initial=0) >= 2**57 / per_unit:
            message = f"Column {name!r} is too large for time_unit {spec.time_unit!r}."
            raise InputError(message, "out_of_range", "time_unit")
        micros = np.rint(np.where(present, times.values, 0) * float(per_unit)).astype(np.int64)
        return Times(np.where(present, micros, NO_TIME), "timestamp", has_zone=True)
    return date_parts.parse_packed_dates(times, name, table.row_number) or times


def _mask_missing_codes(times: Times, missing_codes: Codes | None) -> Times:
    """Mask codes such as -999 among non-negative times. Any other code could be a real time."""
    codes = [code for code in parse_numeric_codes(missing_codes) if code <= -99]
    if not codes or not (negative := times.is_present & (times.values < 0)).any():
        return times
    if not np.isin(times.values[negative], codes).all():
        return times
    sentinel = NO_TIME if times.values.dtype.kind == "i" else np.nan
    return replace(times, values=np.where(negative, sentinel, times.values))


def _combine_time_columns(first: Times, table: Table, names: list[str], spec: AuditSpec) -> Times:
    """Return times from year, month, day, hour and so on, or from a date and a time of day."""
    dated = first.kind == "timestamp"
    if not dated and _DAY_OF_YEAR.fullmatch(names[1]):
        days = read_numeric_column(table, names[1], spec.missing, bounded=True)
        first = date_parts.parse_day_of_year(first, days, names[1], table.row_number)
        dated, names = True, names[1:]
    elif not dated and (weeks := _read_week_numbers(table, names[1], spec)) is not None:
        if len(names) > 2:
            raise InputError(f"No column can follow the week column {names[1]!r}.", "invalid_time")
        return date_parts.parse_weeks(first, weeks, names[1], table.row_number)
    if dated and len(names) == 1:
        return first
    if dated and len(names) == 2 and (micros := _read_time_of_day(table, names[1])) is not None:
        present = first.is_present & (micros != NO_TIME)
        return replace(first, values=np.where(present, first.values + micros, NO_TIME))

    columns = [
        _read_months(table, name, spec.missing)
        if index == 1 and not dated
        else read_numeric_column(table, name, spec.missing, bounded=True)
        for index, name in enumerate(names[dated:])
    ]
    parts = np.stack(columns)
    if dated and len(parts) == 1 and np.nanmax(parts, initial=0) >= 1200:
        parts = np.concatenate(np.divmod(parts, 100))  # 1830 for 18:30
    present = first.is_present & ~np.isnan(parts).any(axis=0)
    parts = np.nan_to_num(parts)
    epoch = [np.full(table.row_count, start) for start in (1970, 1, 1)] if dated else []
    micros, valid = date_parts.combine_date_parts([*epoch, *parts])
    if len(epoch) + len(parts) > len(date_parts.PARTS) or (present & ~valid).any():
        row = int((present & ~valid).argmax())
        cells = ", ".join(f"{name} {table.read_column(name)[row]}" for name in names)
        raise InputError(
            f"Row {table.row_number(row)} has {cells}, which is not a time. List the columns in "
            "the order year, month, day, hour, minute, second; year, week; or a date, then its "
            "time of day.",
            "invalid_time",
        )
    values = np.where(present, micros + dated * first.values.astype(np.int64), NO_TIME)
    return Times(values, "timestamp", first.has_zone)


def _read_months(table: Table, name: str, missing: MissingCodes) -> np.ndarray:
    """Return month numbers from numbers or names; a quarter gives its first month."""
    if is_text(table.get_type(name)):
        texts = table.read_column(name).cast(pa.string())
        if pc.all(pc.match_substring_regex(texts, r"^([A-Za-z]{3,9}\.?|[Qq][1-4])$")).as_py():
            dated = pc.binary_join_element_wise("2000", texts, " ")
            return pc.month(parse_time_column(dated, name, table.row_number)).to_numpy() * 1.0
    values = read_numeric_column(table, name, missing, bounded=True)
    return 3 * values - 2 if _QUARTER.fullmatch(name) else values


def _read_week_numbers(table: Table, name: str, spec: AuditSpec) -> np.ndarray | None:
    """Return week numbers (5 or W05) if `name` suggests weeks or the maximum is 52 or 53."""
    if is_text(table.get_type(name)):
        texts = table.read_column(name).cast(pa.string())
        texts = pc.replace_substring_regex(texts, "^[Ww](eek ?)?", "")
        if not (_WEEK.fullmatch(name) or pc.all(pc.utf8_is_digit(texts)).as_py()):
            return None
        table = table.to_single_column(name, texts)
    weeks = read_numeric_column(table, name, spec.missing, bounded=True)
    return weeks if _WEEK.fullmatch(name) or np.nanmax(weeks, initial=0) in (52, 53) else None


def _read_packed_weeks(table: Table, name: str) -> Times | None:
    """Return the times of values such as 202452 or 2024-52, if `name` suggests weeks."""
    if not _WEEK.fullmatch(name) or pa.types.is_temporal(table.get_type(name)):
        return None
    texts, packed = table.read_column(name).cast(pa.string()), r"^((?:19|20)\d\d)[-/_ ]?([0-5]\d)$"
    if not pc.all(pc.match_substring_regex(texts, packed)).as_py():
        return None
    digits = pc.replace_substring_regex(texts, packed, r"\1\2").cast(pa.float64())
    years, weeks = np.divmod(digits.to_numpy(), 100)
    return date_parts.parse_weeks(Times(years, "number"), weeks, name, table.row_number)


def _read_elapsed_hours(days: Times, table: Table, name: str, spec: AuditSpec) -> Times | None:
    """Return UTC times if column `name` counts the hours elapsed since midnight; else None.

    Energy markets number a day's hours from 1 to 24, and to 23 or 25 on a daylight saving change.
    """
    if not spec.time_zone or days.kind != "timestamp" or days.has_zone or not days.is_present.all():
        return None
    if not pa.types.is_integer(table.get_type(name)):
        return None
    hours = read_numeric_column(table, name, spec.missing, bounded=True)
    start = localize_times(days, spec.time_zone)
    end = localize_times(replace(days, values=days.values + DAY), spec.time_zone)
    length = (end.values - start.values) // HOUR
    # Another convention numbers the repeated hour 25, and lists it among the first hours.
    in_order = not ((hours[1:] == 25) & (hours[:-1] < 4) & (np.diff(days.values) == 0)).any()
    elapsed = (hours <= length).all() and (hours == length)[length != 24].any()
    if not (hours.max() >= 24 and elapsed and in_order and all(start.is_present & end.is_present)):
        return None
    message = f"Column {name!r} is read as the hours that have passed since midnight."
    note = Diagnostic(message, "elapsed_hours_assumed", "time")
    return replace(start, values=start.values + hours.astype(np.int64) * HOUR, diagnostics=(note,))


def _read_time_of_day(table: Table, name: str) -> np.ndarray | None:
    """Return microseconds from midnight, or None. A column that reaches 24:00 has durations."""
    table = _parse_text_column(table, name)
    for has_type, unit in ((pa.types.is_time, pa.time64), (pa.types.is_duration, pa.duration)):
        if has_type(table.get_type(name)):
            return _read_integers(table, name, unit("us"))
    return None


def localize_times(times: Times, zone: str) -> Times:
    """Return naive `times` in `zone` as UTC; missing where they are ambiguous or skipped."""
    timestamps = to_utc(pa.array(times.values, pa.timestamp("us"), mask=~times.is_present), zone)
    micros = timestamps.cast(pa.int64()).fill_null(NO_TIME).to_numpy()
    return replace(times, values=micros, has_zone=True)
