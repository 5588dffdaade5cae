"""A table's rows sorted by series and time, with one row for each time of a series."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fanobound.errors import InputError
from fanobound.runtime.compiled import jit_helper, jit_loop
from fanobound.spec.leads import Duration
from fanobound.tables.source import quote_value
from fanobound.tables.table import Table
from fanobound.timeline.series import check_similar_names
from fanobound.timeline.time_grid import TimeGrid, infer_time_grid, is_ascending
from fanobound.timeline.times import Times

SLICES = 2**14


@dataclass(frozen=True)
class Lookback:
    """A lag operator: for each row, the row one lead earlier in the same series."""

    exists: np.ndarray
    """Whether the earlier row exists."""
    source: int | np.ndarray
    """The constant row offset, if the rows have no gaps; else the index of each earlier row."""

    def get_source_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the earlier row of each of `rows`; an arbitrary index where none exists."""
        return rows - self.source if isinstance(self.source, int) else self.source[rows]

    def take_values(
        self, values: np.ndarray, rows: np.ndarray, absent: float = np.nan
    ) -> np.ndarray:
        """Return `values` at the earlier row of each of `rows`; `absent` where none exists."""
        return np.where(self.exists[rows], values[self.get_source_rows(rows)], absent)

    def find_unused_rows(self, kept: np.ndarray, dropped_rows: np.ndarray) -> np.ndarray:
        """Return the rows that are not the earlier row of any row in the mask `kept`."""
        if isinstance(self.source, int):
            return self.get_source_rows(dropped_rows)
        unused = np.ones(len(kept), bool)
        unused[self.source[kept]] = False
        return np.flatnonzero(unused)


class Timeline:
    """The rows sorted by series and time, without duplicates or rows that lack either key."""

    def __init__(
        self,
        times: Times,
        series: np.ndarray | None,
        names: list[str],
        leads: list[Duration],
        table: Table | None = None,
        grid: TimeGrid | None = None,
    ) -> None:
        """`series` indexes `names`. `table` is used only to describe conflicting rows in errors.

        `grid` must contain all the `times`. By default it is inferred from them.
        """
        has_key = times.is_present if series is None else times.is_present & (series >= 0)
        if not has_key.any():
            raise InputError("No row has both a time and a series.", "no_valid_rows", "time")
        self.series_names, self._table = names, table
        kept = slice(None) if has_key.all() else has_key
        kept_series = None if series is None else series[kept]
        self.grid = grid or infer_time_grid(times.take_rows(kept), kept_series, leads)
        self.diagnostics = [*times.diagnostics, *self.grid.diagnostics]
        """The assumptions made about the times and series."""
        self.diagnostics += check_similar_names(names)
        ticks = self.grid.to_ticks(self.grid.align_times(times))

        self._timeline_rows: np.ndarray | None = None
        """The timeline row of each table row; None where they are the same."""
        if not (has_key.all() and _is_ordered(series, ticks)):
            rows = np.flatnonzero(has_key)
            rows = rows[np.argsort(ticks[rows], kind="stable")]
            if series is not None:
                rows = rows[np.argsort(series[rows], kind="stable")]
                series = series[rows]
            ticks = ticks[rows]
            first = np.diff(ticks, prepend=-1) != 0
            if series is not None:
                first |= np.diff(series, prepend=-1) != 0
                series = series[first]
            ticks = ticks[first]
            self._timeline_rows = np.full(len(has_key), -1)
            self._timeline_rows[rows] = np.cumsum(first) - 1

        self.ticks = ticks
        self.bounds = np.array([0, len(ticks)])
        """The first row of each series, followed by the row count."""
        if series is not None:
            self.bounds = np.searchsorted(series, np.arange(len(names) + 1))
        keyless = len(has_key) - int(np.count_nonzero(has_key))
        self.dropped = {"no_time": keyless, "repeated": len(has_key) - keyless - len(ticks)}
        starts, ends = self.bounds[:-1], self.bounds[1:]
        starts, ends = starts[starts < ends], ends[starts < ends]
        self._gapless = bool((ticks[ends - 1] - ticks[starts] == ends - 1 - starts).all())
        self.slices = self._assign_slices()
        self.rows_in_slice = count_codes(self.slices, int(self.slices.max()) + 1)

    def __len__(self) -> int:
        return len(self.ticks)

    def align_column(self, values: np.ndarray, name: str) -> np.ndarray:
        """Return the table column `values` by timeline row. Duplicate rows must not conflict."""
        if self._timeline_rows is None:
            return values
        source = self.find_sources(self._timeline_rows, values, f"values of {name!r}", self._table)
        return np.where(source < 0, np.nan, values[source])

    def find_table_rows(self) -> np.ndarray:
        """Return a table row for each timeline row."""
        if self._timeline_rows is None:
            return np.arange(len(self))
        table_rows, sources = np.flatnonzero(self._timeline_rows >= 0), np.empty(len(self), int)
        sources[self._timeline_rows[table_rows]] = table_rows
        return sources

    def find_sources(
        self,
        rows: np.ndarray,
        values: np.ndarray,
        description: str,
        table: Table | None = None,
        table_rows: np.ndarray | slice = slice(None),
    ) -> np.ndarray:
        """Return the index into `values` for each timeline row, or -1.

        `rows` is the timeline row of each value. If two values conflict, the error calls them
        `description`, and lists how their rows, from `table_rows` of `table`, differ.
        """
        source = np.full(len(self), -1, np.int32)
        # Two computations of one value differ by rounding error.
        tolerance = max(1e-13, 2 * float(np.finfo(values.dtype).eps))
        tolerance *= float(np.fmax.reduce(np.abs(values), initial=0))
        if (conflict := _fill_sources(rows, values, tolerance, source)) >= 0:
            pair = [source[rows[conflict]], conflict]
            detail = _describe_conflict(table, table_rows, pair) if table else ""
            raise InputError(
                f"There are two different {description} for {self.describe_row(rows[conflict])}. "
                f"{detail}If the table holds several stations or runs, set series; if revisions, "
                "as_of; if several targets or models, select one with where; if several leads or "
                "members, set lead_column or member_column; if a clock change repeats an hour, "
                "set time_zone.",
                "conflicting_rows",
            )
        return source

    def locate_rows(self, series: np.ndarray | None, times: Times) -> np.ndarray:
        """Return the row of each aligned time in its series, or -1."""
        ticks = self.grid.to_ticks(times)
        series = np.zeros(len(ticks), np.int32) if series is None else series
        rows = np.full(len(ticks), -1, np.int32)
        _fill_rows(self.ticks, self.bounds, series, ticks, rows)
        return rows

    def build_lookback(self, duration: Duration) -> Lookback:
        """Return the lag operator for `duration`."""
        steps = self.grid.count_steps(duration)
        if steps == 0 or (steps is not None and self._gapless):
            steps = min(steps, len(self))
            starts, ends = self.bounds[:-1], self.bounds[1:]
            return Lookback(mask_ranges(np.minimum(starts + steps, ends), ends, len(self)), steps)
        lagged = self.grid.to_times(self.ticks).shift_by(duration, -1)
        series = self.repeat_by_series(np.arange(len(self.bounds) - 1, dtype=np.int32))
        rows = self.locate_rows(series, lagged)
        return Lookback(rows >= 0, rows)

    def to_slice_count(self, duration: Duration) -> float:
        """Return the approximate length of `duration` in slices."""
        length = duration.amount if self.grid.origin.kind == "month" else duration.length
        return length / self.grid.step / (self.grid.last_tick + 1) * len(self.rows_in_slice)

    def repeat_by_series(self, values: np.ndarray) -> np.ndarray:
        """Return `values`, one for each series, repeated for each row of the series."""
        return np.repeat(values, np.diff(self.bounds))

    def get_series(self, rows: np.ndarray) -> np.ndarray:
        """Return the series index of each of `rows`."""
        return np.searchsorted(self.bounds, rows, side="right") - 1

    def describe_row(self, row: int) -> str:
        """Return the time and series of `row`, for a message."""
        text = f"time {self.grid.to_times(self.ticks[row : row + 1]).format_time(0)}"
        if not self.series_names:
            return text
        return f"{text} in series {self.series_names[self.get_series(np.array(row))]!r}"

    def _assign_slices(self) -> np.ndarray:
        """Return each row's slice: one of at most `SLICES` time bins of about equal row count."""
        sample = self.ticks[:: max(1, len(self) // (64 * SLICES))]
        sample = sample if is_ascending(sample) else np.sort(sample)
        edges = np.unique(sample[np.arange(SLICES) * len(sample) // SLICES])
        parts = (edges[1:].searchsorted(part, "right") for part in _split_chunks(self.ticks))
        return np.concatenate([part.astype(np.uint16) for part in parts])


def count_codes(codes: np.ndarray, size: int) -> np.ndarray:
    """Return `numpy.bincount(codes, minlength=size)`, without its int64 copy of `codes`."""
    return np.sum([np.bincount(part, minlength=size) for part in _split_chunks(codes)], axis=0)


def _split_chunks(values: np.ndarray) -> list[np.ndarray]:
    """Return views of about a million values each, which bound NumPy's int64 temporaries."""
    return np.array_split(values, 1 + len(values) // 2**20)


def mask_ranges(starts: np.ndarray, stops: np.ndarray, row_count: int) -> np.ndarray:
    """Return a mask of length `row_count`, true in each [start, stop). `starts` is ascending."""
    stops = np.maximum.accumulate(np.maximum(starts, stops))
    starts = np.maximum(starts, np.append(0, stops[:-1]))[: len(stops)]
    edges = np.concatenate([[0], np.column_stack([starts, stops]).ravel(), [row_count]])
    return np.repeat(np.arange(len(edges) - 1) % 2 == 1, np.diff(edges))


def _describe_conflict(table: Table, table_rows: np.ndarray | slice, pair: list[int]) -> str:
    """Return a sentence with the non-float columns in which the `pair` of `table_rows` differs."""
    rows, details = np.arange(table.row_count)[table_rows][pair], []
    for name in [field.name for field in table.schema if not pa.types.is_floating(field.type)][:50]:
        first, second = table.read_column(name).take(rows).cast(pa.string())
        if first != second:
            details.append(f"{name!r} ({quote_value(first)} and {quote_value(second)})")
    return f"The rows differ in {', '.join(details[:5])}. " if details else ""


def _is_ordered(series: np.ndarray | None, ticks: np.ndarray) -> bool:
    increases = ticks[1:] > ticks[:-1]
    if series is None:
        return bool(increases.all())
    return is_ascending(series) and bool((increases | (series[1:] > series[:-1])).all())


@jit_helper
def bisect_left(ordered: np.ndarray, low: int, high: int, value: float) -> int:
    """Return the first index in [low, high) whose entry is at least `value`; else `high`."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low


@jit_loop
def _fill_rows(
    ticks: np.ndarray, bounds: np.ndarray, series: np.ndarray, queries: np.ndarray, rows: np.ndarray
) -> None:
    row = -1
    for index, tick in enumerate(queries):
        if tick < 0 or series[index] < 0:
            continue
        start, end = bounds[series[index]], bounds[series[index] + 1]
        # Times are usually sorted, so the next row is tried before a search.
        row += 1
        if not (start <= row < end and ticks[row] == tick):
            row = bisect_left(ticks, start, end, tick)
        if row < end and ticks[row] == tick:
            rows[index] = row


@jit_loop
def _fill_sources(
    rows: np.ndarray, values: np.ndarray, tolerance: float, source: np.ndarray
) -> int:
    """Fill `source`. Return the first index whose value conflicts with an earlier one, or -1."""
    for index, row in enumerate(rows):
        if row >= 0 and not np.isnan(values[index]):
            if source[row] >= 0 and abs(values[source[row]] - values[index]) > tolerance:
                return index
            source[row] = index
    return -1
