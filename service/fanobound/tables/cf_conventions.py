"""Decode a NetCDF variable by the CF conventions: fill values, valid range, packing and times."""

import re
from contextlib import suppress

import cftime
import numpy as np
import pyarrow as pa
from netCDF4 import Variable, default_fillvals

from fanobound.schema import Diagnostic
from fanobound.tables.datetime_parsing import DAY, SECOND, parse_clock_micros
from fanobound.tables.source import Notes

_LEAD = re.compile(r"(?i)lead|step|horizon|forecast_(period|hour)|timedelta")
_MICROS = {"week": 7 * DAY, "day|d": DAY, "hour|hr|h": 3600 * SECOND, "minute|min": 60 * SECOND}
_MICROS |= {"second|sec|s": SECOND, "millisecond|ms": 1000, "microsecond": 1, "nanosecond": 0}
"""Microseconds per time unit, by a regex of the unit's names."""
_ORIGIN = re.compile(r"(\d{1,4})[-/]?(\d\d?)?[-/]?(\d\d?)?[ T_]*(.*?)(?:(?<=\d) 0+:0+)?")


def decode_variable(variable: Variable, slices: tuple, notes: Notes) -> tuple[pa.Array, int]:
    """Return `variable[slices]`, flattened, and the count of values outside its valid range."""
    stored, attributes = np.asarray(variable[slices or ...]), variable.__dict__
    if stored.dtype == "S1":
        characters = np.ascontiguousarray(stored)
        strings = np.strings.decode(characters.view(f"S{characters.shape[-1]}"), "utf-8", "replace")
        return pa.array(np.strings.strip(strings).ravel()), 0
    stored = stored.astype(stored.dtype.newbyteorder("="), copy=False).ravel()
    if stored.dtype.kind not in "fiu":
        return pa.array(stored, pa.string()), 0
    # NetCDF defines a default fill value for every type wider than one byte.
    default_fill: object = default_fillvals[stored.dtype.str[1:]] if stored.itemsize > 1 else []
    is_fill = np.isnan(stored)
    for fills in (attributes.get("_FillValue", default_fill), attributes.get("missing_value", [])):
        with suppress(ValueError, OverflowError):
            is_fill |= np.isin(stored, np.array(fills, stored.dtype))
    unsigned = str(attributes.get("_Unsigned")).lower() == "true" and stored.dtype.kind == "i"
    packed = stored.view(f"u{stored.itemsize}") if unsigned else stored
    values = _unpack_values(packed, attributes)

    is_invalid = np.zeros(len(stored), bool)
    bounds = attributes.get("valid_range", [attributes.get(f"valid_{e}") for e in ("min", "max")])
    for bound, exceeds in zip(bounds, (np.less, np.greater), strict=False):
        if isinstance(bound, np.floating) and bound.dtype != stored.dtype:
            # A float bound on packed values is in unpacked units.
            is_invalid |= exceeds(values.astype(np.float32), np.float32(bound))
        elif isinstance(bound, np.number):
            packed_bound = bound.view(packed.dtype) if bound.dtype == stored.dtype else bound
            is_invalid |= exceeds(packed, packed_bound)
    invalid_count = int((is_invalid & ~is_fill).sum())
    return _apply_units(values, is_fill | is_invalid, variable, slices, notes), invalid_count


def _unpack_values(packed: np.ndarray, attributes: dict) -> np.ndarray:
    """Return `packed * scale_factor + add_offset`, rounded to the decimals of those attributes.

    Without rounding, 3 * 0.1 is slightly above 0.3 and would cross that threshold.
    """
    terms = np.array([attributes.get("scale_factor", 1), attributes.get("add_offset", 0)], float)
    if terms.tolist() == [1, 0]:
        return packed
    values, as_float32 = packed * terms[0] + terms[1], terms.astype(np.float32)
    for digits in range(5 if packed.dtype.kind in "iu" else 0):
        if (terms.round(digits).astype(np.float32) == as_float32).all():
            return values.round(digits)
    return values


def describe_unit(variable: Variable) -> str:
    """Return the units of `variable`, followed for a time by its calendar in parentheses."""
    units, calendar = str(getattr(variable, "units", "")), getattr(variable, "calendar", "standard")
    return units.strip() + f" ({calendar})".lower() * (" since " in units)


def _apply_units(
    values: np.ndarray, mask: np.ndarray, variable: Variable, slices: tuple, notes: Notes
) -> pa.Array:
    """Return `values` as timestamps, lead durations or numbers (such as hours of sunshine)."""
    unit, _, origin = str(getattr(variable, "units", "")).strip().partition(" since ")
    micros = next((m for u, m in _MICROS.items() if re.fullmatch(f"(?i)({u})s?", unit)), None)
    bounds = variable.group().variables.get(str(getattr(variable, "bounds", "")))
    if origin and bounds is not None:
        cells = bounds[(*slices, ...)].reshape(len(values), -1)
        # A shorter cell keeps its time, since hourly totals are commonly dated by their end.
        if (is_moved := (np.ptp(cells, 1) * float(micros or DAY) >= DAY) & ~mask).any():
            values = np.where(is_moved, cells.min(1), values)
            message = f"Column {variable.name!r} is read as the start of its bounds."
            notes.append(Diagnostic(message, "interval_values"))
    hints = " ".join(str(variable.__dict__.get(key)) for key in ("standard_name", "dtype"))
    is_lead = variable.dimensions == (variable.name,) or _LEAD.search(f"{variable.name} {hints}")
    calendar = str(getattr(variable, "calendar", "standard")).lower()
    start, data_type = _parse_origin(origin.strip(), calendar) if origin else (0, pa.duration("us"))
    if micros is None or start is None or not (origin or is_lead):
        if origin:
            message = f"Column {variable.name!r} is kept as numbers: {describe_unit(variable)}."
            notes.append(Diagnostic(message, "column_kept_as_numbers"))
        return pa.array(values, mask=mask)
    mask = mask | (values == np.iinfo(np.int64).min)
    counts = np.where(mask, 0, values)
    if counts.dtype.kind == "f" and micros:
        # A fraction of a day or an hour is rarely exact, so it is rounded to whole seconds.
        step = SECOND if micros > SECOND else 1
        counts = np.rint(counts.astype(np.float64) * (micros / step)).astype(np.int64) * step
    else:
        counts = counts.astype(np.int64) * micros if micros else counts.astype(np.int64) // 1000
    return pa.array(counts + start, data_type, mask=mask)


def _parse_origin(text: str, calendar: str) -> tuple[int | None, pa.DataType]:
    """Return the origin in microseconds since 1970 (None if invalid) and the timestamp type."""
    match = _ORIGIN.fullmatch(re.sub(r":(\d)\b", r":0\1", text))
    if match and calendar in ("standard", "gregorian", "proleptic_gregorian"):
        year, month, day, clock = match.groups("1")
        clock = clock if clock[:1].isdigit() else f"0{clock}"
        with suppress(ValueError):
            date = cftime.datetime(int(year), int(month), int(day), calendar=calendar)
            days = date.toordinal() - cftime.datetime(1970, 1, 1, calendar=calendar).toordinal()
            for zone in (None, "UTC"):
                if (micros := parse_clock_micros(clock, zoned=bool(zone))) is not None:
                    return days * DAY + micros, pa.timestamp("us", zone)
    return None, pa.null()
