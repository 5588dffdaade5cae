"""The continuous target: a quantity's value at each row."""

from functools import cached_property

import numpy as np

from fanobound.alignment.events import EventTarget, Outcomes
from fanobound.errors import InputError
from fanobound.schema import Diagnostic
from fanobound.spec.request import AuditSpec
from fanobound.tables.table import Table
from fanobound.timeline.timeline import Timeline

_LARGE_CHANGE_LEVEL = 0.9


class ContinuousTarget(EventTarget):
    """A quantity that is forecast as a value.

    Its pairs are aligned as an event's are. Its largest changes take the role of events, since
    they hold most of any forecast's loss: their autocorrelation sets the bootstrap's block length,
    and a model that skips them is in doubt.
    """

    def __init__(self, table: Table, spec: AuditSpec, timeline: Timeline) -> None:
        self._is_scaled = bool(spec.target and spec.target.scaled)
        super().__init__(spec.events[0], table, {}, spec, timeline)

    @cached_property
    def quantity(self) -> np.ndarray:
        """The values by timeline row. NaN is unknown."""
        return self._read_quantity().astype(float, copy=False)

    def read_values(self) -> np.ndarray:
        return self.quantity

    def describe_event(self) -> str:
        return f"the value of {self.event.column}"

    def compute_naive_scales(self, power: int) -> np.ndarray:
        """Return each series' mean absolute one-step change to `power`; NaN where there is none."""
        series_count = len(self._timeline.bounds) - 1
        series, changes = self._timeline.get_series(self._changes[0]), self._changes[1]
        totals, counts = (np.bincount(series, x, series_count) for x in (changes**power, None))
        return np.where(totals > 0, totals, np.nan) / np.maximum(counts, 1)

    @cached_property
    def _changes(self) -> tuple[np.ndarray, np.ndarray]:
        """The observed rows that follow another in their series, and the absolute change."""
        rows = np.flatnonzero(~np.isnan(self.quantity))
        is_continued = np.diff(self._timeline.get_series(rows)) == 0
        return rows[1:][is_continued], np.abs(np.diff(self.quantity[rows]))[is_continued]

    def _read_column_outcomes(self) -> Outcomes:
        if not (is_observed := ~np.isnan(self.quantity)).any():
            message = f"Column {self.event.column!r} has no values, so there are no outcomes."
            raise InputError(message, "empty_column")
        (rows, changes), is_large = self._changes, np.zeros(len(is_observed), bool)
        scales = self._timeline.repeat_by_series(self.compute_naive_scales(1))
        if self._is_scaled:
            changes = np.nan_to_num(changes / scales[rows])
            if count := np.count_nonzero(is_observed & np.isnan(scales)):
                message = f"{count:,} rows are in series that never change, so they have no scale."
                self.diagnostics.append(Diagnostic(message, "no_scale", "target.scaled"))
                is_observed &= ~np.isnan(scales)
        if len(rows):
            is_large[rows] = changes > np.quantile(changes, _LARGE_CHANGE_LEVEL)
        return Outcomes(is_large, is_observed)
