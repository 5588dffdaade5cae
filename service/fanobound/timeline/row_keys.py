"""The series and time of each row of a table."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fanobound.errors import InputError, assign_field
from fanobound.schema import Diagnostic
from fanobound.spec.fields import as_list
from fanobound.spec.leads import Duration, parse_unit
from fanobound.spec.request import AuditSpec
from fanobound.tables.table import Table
from fanobound.tables.values import read_category_column
from fanobound.timeline.lead_columns import read_leads
from fanobound.timeline.time_columns import read_times
from fanobound.timeline.timeline import Timeline
from fanobound.timeline.times import NO_TIME, Times

KeyColumns = str | list[str] | None


@dataclass(frozen=True)
class RowKeys:
    """The time and series of each table row."""

    times: Times
    series: np.ndarray | None
    """Indexes into `series_names`, -1 if missing. None for a table without series."""
    series_names: list[str]


def read_keys(
    table: Table, spec: AuditSpec, time: KeyColumns, series: KeyColumns, *, add_lead: bool
) -> RowKeys:
    """Return the keys in the columns `time` and `series`. Without `time`, times are row indices.

    With `add_lead`, each time is shifted by the row's lead in `spec.lead_column`, if that is set.
    """
    codes, names = _read_series(table, as_list(series)) if series else (None, [])
    times = read_times(table, time, spec) if time else _enumerate_rows(table.row_count, codes)
    if add_lead and spec.lead_column:
        with assign_field("lead_column"):
            lead, durations = read_leads(table, spec.lead_column, spec.lead_unit)
        times = _coerce_to_months(times, codes, durations)
        valid_times = np.full(table.row_count, np.nan if times.kind == "number" else NO_TIME)
        for index, duration in enumerate(durations):
            rows = lead == index
            shifted = times.take_rows(rows).shift_by(duration)
            valid_times[rows] = np.where(shifted.is_present, shifted.values, valid_times[rows])
        times = replace(times, values=valid_times)
    return RowKeys(times, codes, names)


def read_timeline(table: Table, spec: AuditSpec) -> Timeline:
    """Return the timeline of the outcomes in `table`, keyed as `spec` describes."""
    if not table.row_count:
        raise InputError("The table has no rows.", "empty_table")
    units = [model.horizon_unit for model in spec.models + spec.guidance if model.horizon_unit]
    leads = spec.durations + [parse_unit(unit) for unit in units]
    with assign_field("time"):
        keys = read_keys(table, spec, spec.time, spec.series, add_lead=True)
    times = _coerce_to_months(keys.times, keys.series, leads)
    timeline = Timeline(times, keys.series, keys.series_names, leads, table)
    if keys.series is not None and (unnamed := (times.is_present & (keys.series < 0)).sum()):
        message = (
            f"{unnamed:,} rows name no series, and were left out. If a word such as NA is a name "
            "among numbers there, read the file with that column in the option text_columns."
        )
        timeline.diagnostics.append(Diagnostic(message, "missing_series_name", "text_columns"))
    return timeline


def group_rows(table: Table, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's group index by the columns `names`, and the first row of each group."""
    index = first = np.zeros(table.row_count, np.int64)
    for name in names:
        codes, levels = read_category_column(table, name)
        joint = index * (len(levels) + 1) + codes + 1
        _, first, index = np.unique(joint, return_index=True, return_inverse=True)
    return index, first


def _read_series(table: Table, names: list[str]) -> tuple[np.ndarray, list[str]]:
    """Return each row's series index (-1 if a part is missing), and the series names."""
    if len(names) == 1:
        return read_category_column(table, names[0])
    index, first = group_rows(table, names)
    parts = [read_category_column(table, name) for name in names]
    joined = [
        None
        if any(codes[row] < 0 for codes, _ in parts)
        else ", ".join(levels[codes[row]] for codes, levels in parts)
        for row in first
    ]
    joined_table = Table.from_arrow(pa.table({"": pa.array(joined, pa.string())}))
    codes, levels = read_category_column(joined_table, "")
    return codes[index], levels


def _coerce_to_months(times: Times, series: np.ndarray | None, leads: list[Duration]) -> Times:
    """Return `times` in months if all leads are in months and no series has two times in one."""
    if times.kind != "timestamp" or {lead.unit for lead in leads if lead.amount} != {"months"}:
        return times
    for rows in (slice(1000), slice(None)):
        sample = times.take_rows(rows)
        keys = [sample.to_months().values, *([] if series is None else [series[rows]])]
        order = np.lexsort(keys)
        same_month = np.all([key[order][1:] == key[order][:-1] for key in keys], axis=0)
        if (same_month & (np.diff(sample.values[order]) != 0)).any():
            return times
    return times.to_months()


def _enumerate_rows(row_count: int, series: np.ndarray | None) -> Times:
    """Return each row's index within its series, as the times of a table without a time column."""
    indices = np.arange(row_count)
    if series is not None:
        order = np.argsort(series, kind="stable")
        ordered = series[order]
        indices[order] = indices - np.searchsorted(ordered, ordered)
    return Times(indices, "number")
