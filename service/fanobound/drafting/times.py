"""Inference of the columns that hold the rows' times."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fanobound.drafting.columns import ColumnSet, match_name
from fanobound.errors import InputError
from fanobound.spec.leads import DAY, Duration, Lead
from fanobound.spec.request import AuditSpec
from fanobound.tables.table import Table, is_text
from fanobound.timeline.time_columns import read_times
from fanobound.timeline.times import Times

_TIME = r"valid.*|target.*(date|time)||t|ds|dt|(date|unix)?.?time(.?stamp)?|date||.*(time|date).*"
_TIME_OF_DAY = "time|clock|hh(mm)?|hr|he|(.*_)?hour(.?(ending|beginning|of.?day|utc))?"
_MONTH = "month|mm|mon?"
_PARTS = (
    "year|yyyy|yy|yr|.*[_ ]year",
    f"{_MONTH}||(iso|epi|mmwr)?.?week||quarter|qtr||doy|day.?of.?year",
    "day|dd|dy",
    "hour|hh|hr",
    "minute|min?|mn|mm",
)
_UNIX_SECONDS = (1e8, 4.1e9)
"""From 1973 to 2100, which no count of steps is likely to reach."""


def infer_time(columns: ColumnSet) -> list[str]:
    """Claim and return the time columns, in the order that the `time` field takes."""
    dated = partial(is_dated, columns.table)
    timestamp = columns.claim_column(f"{_TIME}|.*(month|period|ym).*", dated)
    # With no such name, six digits are as likely a station's number as a year and month.
    timestamp = timestamp or columns.claim_column(
        ".*", lambda n: not columns.get_range(n)[1] < 1e7 and dated(n)
    )
    if timestamp:
        times = _read_first_times(columns.table, timestamp)
        is_daily = not (times.values[times.is_present] % DAY).any()
        hour = is_daily and columns.claim_column(_TIME_OF_DAY, partial(_is_time_of_day, columns))
        return [timestamp, hour] if hour else [timestamp]
    parts: list[str] = []
    while len(parts) < len(_PARTS) and (part := columns.claim_column(_PARTS[len(parts)])):
        parts.append(part)
        if len(parts) == 2 and not match_name(_MONTH, part):
            break
    counter = not parts and columns.claim_column(f"{_TIME}||step|cycle|day|hour", columns.is_number)
    return [counter] if counter else parts


def is_dated(table: Table, name: str) -> bool:
    """Return whether column `name` holds dates or timestamps, or values that parse as such."""
    kind = table.get_type(name)
    if pa.types.is_temporal(kind):
        return pa.types.is_timestamp(kind) or pa.types.is_date(kind)
    with suppress(InputError):
        if not (is_text(kind) and _is_time_of_day_text(table, name)):
            times = _read_first_times(table, name)
            return times.kind == "timestamp" and bool(times.is_present.any())
    return False


def infer_unix_unit(columns: ColumnSet, name: str) -> str | None:
    """Return "s" or "ms" if column `name` is in the range of Unix times in that unit."""
    (low, high), (earliest, latest) = columns.get_range(name), _UNIX_SECONDS
    units = (u for u, n in (("s", 1), ("ms", 1000)) if earliest < low / n <= high / n < latest)
    return next(units, None)


def suggest_horizons(table: Table, fields: dict[str, Any]) -> list[Lead]:
    """Return 1 and 6 time steps: a horizon that is no multiple of the step has no pairs."""
    with suppress(InputError):
        unit = {"time_unit": fields.get("time_unit")}
        times = read_times(table, fields["time"], build_time_spec({"time": fields["time"]} | unit))
        if len(steps := np.diff(np.unique(times.values[times.is_present]))):
            median = float(np.quantile(steps, 0.5, method="lower"))
            if times.kind == "number":
                step = Duration.from_amount(median, "number")
            elif median < 28 * DAY:
                step = Duration.from_amount(median, "microseconds").rounded
            else:
                step = Duration.from_amount(round(median / Duration(1, "months").length), "months")
            return [step.canonical, step.multiply_by(6).canonical]
    return []


def build_time_spec(fields: dict[str, Any]) -> AuditSpec:
    """Return a spec with `fields` and dummy required fields, sufficient for reading times."""
    return AuditSpec.from_fields(fields, event={"column": "any"}, observables="any", horizons=0)


def _read_first_times(table: Table, name: str) -> Times:
    return read_times(
        table.to_single_column(name, table.read_column(name)[:10_000]), name, build_time_spec({})
    )


def _is_time_of_day_text(table: Table, name: str) -> bool:
    return any(match_name(r"\d\d?:.*|1 day.*", str(cell)) for cell in table.read_column(name)[:1])


def _is_time_of_day(columns: ColumnSet, name: str) -> bool:
    low, high = columns.get_range(name)
    is_count = low >= 0 and high <= 2400 and not columns.is_label(name)
    return is_count or _is_time_of_day_text(columns.table, name)
