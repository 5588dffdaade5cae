"""Plots the event column against its threshold, as a preview before an audit."""

from typing import Any

import numpy as np

from fanobound.alignment.events import EventTarget
from fanobound.alignment.row_filters import filter_table
from fanobound.errors import InputError
from fanobound.report.plot import Plot, Point
from fanobound.report.text import format_score
from fanobound.report.time_axis import TimeAxis
from fanobound.spec.request import AuditSpec, Event
from fanobound.tables.table import Table
from fanobound.tables.values import read_label_column, read_numeric_column
from fanobound.timeline.row_keys import read_timeline

BIN_COUNT = 400
"""The number of time bins. Each shows its minimum and maximum, so no peak is lost."""

_TIMELINE_FIELDS = (
    *("time", "time_unit", "time_zone", "lead_column", "lead_unit"),
    *("series", "missing", "where"),
)


def plot_event_preview(
    table: Table, fields: dict[str, Any], event_fields: dict[str, Any]
) -> tuple[str, Plot]:
    """Return a caption and a plot of the event that `event_fields` defines.

    Of the audit's `fields`, only `_TIMELINE_FIELDS` are read.
    """
    has_threshold = event_fields.keys() & {"threshold", "quantile", "sigma"}
    event = Event.model_validate(event_fields | ({} if has_threshold else {"operator": ">="}))
    column = event.column or ""
    timeline_fields = {name: fields[name] for name in _TIMELINE_FIELDS if name in fields}
    spec = AuditSpec.from_fields(timeline_fields, event=event, observables=[column], horizons=[0])
    table = filter_table(table, spec.where)
    timeline = read_timeline(table, spec)
    is_label = event.is_label and _has_labels(table, column, spec)
    read = read_label_column if is_label else read_numeric_column
    values = timeline.align_column(read(table, column, spec.missing), column)
    is_observed = ~np.isnan(values)
    if not is_observed.any():
        raise InputError(f"Column {column!r} has no values.", "empty_column", "event.column")

    if event.is_label and not is_label:
        is_event, rule = np.zeros(len(values), bool), None
        low, high = np.quantile(values[is_observed], [0.02, 0.98])
        caption = (
            f"Choose a threshold. Of the values, 2% lie below {low:.4g}, and 2% above {high:.4g}."
        )
    else:
        target = EventTarget(event, table, {}, spec, timeline)
        is_event, rule = target.current.is_event, target.rule
        event_count, row_count = int(is_event.sum()), int(is_observed.sum())
        percent = format_score(100 * event_count / row_count)
        caption = f"{event_count:,} of {row_count:,} rows are events ({percent}%)"
        caption += f", in {len(target.episodes.start):,} episodes." if spec.time else "."

    # The series with the most events, or else the most values.
    masks = is_observed, is_event
    counts = [np.diff(np.append(0, np.cumsum(mask))[timeline.bounds]) for mask in masks]
    series = int(np.lexsort(counts)[-1])
    if len(timeline.series_names) > 1:
        caption += (
            f" The plot shows {timeline.series_names[series]}, one of {len(counts[0]):,} series."
        )
    start, end = timeline.bounds[series : series + 2]
    row_indices = start + np.flatnonzero(is_observed[start:end])
    ticks = timeline.ticks[row_indices]
    ends = timeline.grid.to_times(ticks[[0, -1]])
    axis = TimeAxis([ends.format_time(0), ends.format_time(1)])
    levels = np.broadcast_to(rule.row_thresholds if rule else np.nan, len(values))[row_indices]
    positions = (ticks - ticks[0]) / max(ticks[-1] - ticks[0], 1)
    plot = _plot_series(positions, values[row_indices], is_event[row_indices], levels, axis, column)
    plot.x_title = "" if spec.time else "Row"
    return caption, plot


def _has_labels(table: Table, column: str, spec: AuditSpec) -> bool:
    try:
        read_label_column(table, column, spec.missing)
    except InputError:
        return False
    return True


def _plot_series(
    positions: np.ndarray,
    values: np.ndarray,
    is_event: np.ndarray,
    thresholds: np.ndarray,
    axis: TimeAxis,
    column: str,
) -> Plot:
    has_threshold = np.isfinite(thresholds)
    all_values = np.concatenate([values, thresholds[has_threshold]])
    ends = float(all_values.min()), float(all_values.max())
    margin = 0.04 * (max(ends) - min(ends)) or max(abs(ends[0]), 1)
    description = f"{column} over time, against the threshold"
    plot = Plot(description, "", column, axis.ticks, max(ends) + margin, min(ends) - margin)
    bins = np.round(positions * BIN_COUNT) / BIN_COUNT
    line = [Point(x, y) for x, low, high in _compute_bin_ranges(bins, values) for y in (low, high)]
    plot.add_line(line, "series")
    if has_threshold.any():
        ranges = _compute_bin_ranges(bins[has_threshold], thresholds[has_threshold])
        levels = [Point(x, low) for x, low, _ in ranges]
        is_fixed = len({level.y for level in levels}) == 1
        label = f"Threshold, {levels[0].y:.6g}" if is_fixed else "Threshold"
        plot.add_line(levels, "threshold", label)
    if is_event.any():
        ranges = _compute_bin_ranges(bins[is_event], values[is_event])
        segments = [Point(x, y) for x, low, high in ranges for y in (low, high, None)]
        plot.add_line(segments, "events", "Events")
    return plot


def _compute_bin_ranges(bins: np.ndarray, values: np.ndarray) -> list[tuple[float, float, float]]:
    """Return the position, the minimum and the maximum of each bin."""
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    lows, highs = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    return list(zip(bins[starts].tolist(), lows.tolist(), highs.tolist(), strict=True))
