"""Conversion of a table of incidents to episodes on the timeline."""

import numpy as np

from fanobound.alignment.episodes import Episodes
from fanobound.alignment.row_filters import describe_unmatched_values, match_rows
from fanobound.errors import InputError, assign_field
from fanobound.schema import Diagnostic
from fanobound.spec.event import Event
from fanobound.spec.leads import DAY, SECOND, Duration
from fanobound.spec.request import AuditSpec
from fanobound.tables.table import Table
from fanobound.timeline.positions import find_rows_after, find_rows_from, to_positions
from fanobound.timeline.row_keys import read_keys
from fanobound.timeline.series import match_series
from fanobound.timeline.time_columns import localize_times, read_times
from fanobound.timeline.time_grid import TimeGrid
from fanobound.timeline.timeline import Timeline


def read_incidents(
    event: Event, field: str, table: Table, spec: AuditSpec, timeline: Timeline, step: float
) -> tuple[Episodes, list[Diagnostic]]:
    """Return the incidents of `event`, whose request path is `field`, and diagnostics.

    `step` is the time step in ticks if the rows are regular, and otherwise 0.
    """
    grid = timeline.grid
    keys = read_keys(table, spec, event.start, event.series or spec.series, add_lead=False)
    start = to_positions(grid, grid.align_times(keys.times))
    end, is_date = _read_end_positions(table, event.start or "", spec, grid)
    # An event without incidents must not fail the audit of the other events.
    is_only_event = len(spec.events) == 1
    diagnostics: list[Diagnostic] = []

    def add_diagnostic(message: str, code: str, key: str) -> None:
        prefix = "" if is_only_event else f"Event {event.name!r}: "
        diagnostics.append(Diagnostic(prefix + message, code, f"{field}.{key}"))

    try:
        subject = "The event" if is_only_event else "It has no incidents"
        is_selected = match_rows(table, event.where, subject, f"{field}.where")
        is_selected = np.ones(table.row_count, bool) if is_selected is None else is_selected
        for message in describe_unmatched_values(table, event.where):
            add_diagnostic(message, "unmatched_value", "where")
    except InputError as error:
        if is_only_event:
            raise
        is_selected = np.zeros(table.row_count, bool)
        add_diagnostic(str(error), error.code, "where")
    if event.end:
        with assign_field(f"{field}.end"):
            explicit_end, is_end_date = _read_end_positions(table, event.end, spec, grid)
        if (is_reversed := is_selected & (explicit_end < start)).any():
            message = f"The incident in row {is_reversed.argmax() + 1} ends before it starts."
            raise InputError(message, "invalid_range", f"{field}.end")
        if open_count := np.count_nonzero(is_selected & np.isnan(explicit_end)):
            message = f"{open_count:,} incidents have no end, and were taken to end as they start."
            add_diagnostic(message, "incident_end_assumed", "end")
        end, is_date = np.where(np.isnan(explicit_end), end, explicit_end), is_date and is_end_date

    series = np.zeros(table.row_count, np.int64)
    if keys.series is not None:
        series = match_series(keys.series_names, timeline.series_names)[keys.series]
    is_located = is_selected & (series >= 0) & ~np.isnan(start)
    if dropped_count := np.count_nonzero(is_selected & ~is_located):
        total = is_selected.sum()
        cause = f"{dropped_count:,} of {total:,} incidents have no start, or a series with no rows"
        if is_only_event and not is_located.any():
            raise InputError(f"{cause}. Check {field}.start and {field}.series.", "no_valid_rows")
        add_diagnostic(f"{cause}, and were left out.", "incidents_dropped", "start")
    order = np.flatnonzero(is_located)[np.lexsort([start[is_located], series[is_located]])]
    series, start, end = series[order], start[order], end[order]
    if is_date:
        # Shrink a date to the ticks inside it: a single tick, if the rows are daily.
        has_tick = np.ceil(start) <= np.floor(end)
        start[has_tick], end[has_tick] = np.ceil(start[has_tick]), np.floor(end[has_tick])
    first, stop = find_rows_from(timeline, series, start), find_rows_after(timeline, series, end)
    has_row, ticks = first < stop, timeline.ticks
    is_early, is_late = stop == timeline.bounds[series], first == timeline.bounds[series + 1]
    if step and not event.within:
        # An incident between two rows is assigned to the earlier, like an hour to its day.
        is_snapped = ~has_row & ~is_early & (start < ticks[stop - 1] + step)
        start[is_snapped], is_late = ticks[stop[is_snapped] - 1], is_late & ~is_snapped
        if gap_count := np.count_nonzero(~(has_row | is_snapped | is_early | is_late)):
            message = f"{gap_count:,} incidents fall where rows are missing, and were left out."
            add_diagnostic(message, "incidents_dropped", "start")
    if outside_count := np.count_nonzero(is_early | (is_late & (not event.within))):
        message = f"{outside_count:,} incidents lie outside their series' rows, and were left out."
        add_diagnostic(message, "incidents_dropped", "start")
    return Episodes(series, start, end, end + step), diagnostics


def _read_end_positions(
    table: Table, columns: str | list[str], spec: AuditSpec, grid: TimeGrid
) -> tuple[np.ndarray, bool]:
    """Return the last position of each time, and whether the times are dates (whole days)."""
    times = read_times(table, columns, spec.model_copy(update={"time_zone": None}))
    if not times.is_present.any():
        return np.full(table.row_count, np.nan), True
    is_date = (
        times.kind == "timestamp"
        and not times.has_zone
        and not (times.values[times.is_present] % DAY).any()
    )
    if not is_date:
        times = read_times(table, columns, spec)
    else:
        times = times.shift_by(Duration(DAY - SECOND, "microseconds"))
        times = localize_times(times, spec.time_zone) if spec.time_zone else times
    return to_positions(grid, grid.align_times(times)), is_date
