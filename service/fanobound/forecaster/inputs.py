"""Reads rows as a saved challenger's inputs. Training and forecasting share this one reader."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fanobound.alignment.delays import find_latest_known
from fanobound.alignment.features import Feature, shift_backward
from fanobound.estimators.cache import KeyedCache
from fanobound.forecaster.time_axis import TimeAxis
from fanobound.spec.leads import ZERO, Duration, parse_lead
from fanobound.spec.request import AuditSpec
from fanobound.tables.table import Table
from fanobound.tables.values import is_categorical, read_category_column, read_numeric_column
from fanobound.timeline.row_keys import RowKeys
from fanobound.timeline.series import match_series
from fanobound.timeline.timeline import Timeline

_MAX_COMMON_CODES = 12


@dataclass(frozen=True)
class ColumnEncoder:
    """The levels of a category, or the cells of a number that has a `precision`."""

    name: str
    levels: list[str] | None = None
    common_codes: tuple[int, ...] = ()
    cell_origin: float = 0.0
    cell_width: float = 0.0

    @classmethod
    def fit(cls, table: Table, name: str, spec: AuditSpec) -> Self:
        """Return the encoder of the training column `name`."""
        if name == spec.series or is_categorical(table, name):
            codes, levels = read_category_column(table, name, spec.missing)
            common = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")
            return cls(name, levels, tuple(common[:_MAX_COMMON_CODES].tolist()))
        if (precision := spec.get_precision(name)) is None:
            return cls(name)
        values = read_numeric_column(table, name, spec.missing)
        values = values[~np.isnan(values)]
        if not len(values):
            return cls(name)
        return cls(name, None, (), float(values.min()), precision * float(values.std()))

    def read_values(self, table: Table, spec: AuditSpec) -> np.ndarray:
        """Return the column by table row. A blank, or a level that is new, is NaN."""
        if self.levels is not None:
            codes, levels = read_category_column(table, self.name, spec.missing)
            codes = match_series(levels, self.levels)[codes]
            return np.where(codes < 0, np.nan, codes)
        values = read_numeric_column(table, self.name, spec.missing)
        if self.cell_width:
            return np.floor((values - self.cell_origin) / self.cell_width)
        return values


@dataclass(frozen=True)
class SeriesScaler:
    """Scales a column within each series. The last entry of each array is for a new series."""

    name: str
    origins: np.ndarray
    units: np.ndarray


@dataclass(frozen=True)
class InputSchema:
    """All that reading needs from the training rows."""

    axis: TimeAxis
    series_names: list[str]
    encoders: list[ColumnEncoder]

    def build_timeline(self, keys: RowKeys, table: Table) -> Timeline:
        """Return the timeline of `keys`. Series keep their codes, and new ones follow those."""
        (times, grid), series, names = self.axis.snap_times(keys.times), None, self.series_names
        if keys.series is not None:
            codes = match_series(keys.series_names, names)
            unmatched = np.flatnonzero(codes[:-1] < 0)
            codes[unmatched] = len(names) + np.arange(len(unmatched))
            series, names = codes[keys.series], names + [keys.series_names[i] for i in unmatched]
        return Timeline(times, series, names, [], table, grid)


class InputRows:
    """The inputs in `table`, by row of `timeline`. Nothing is estimated from them."""

    def __init__(
        self, schema: InputSchema, spec: AuditSpec, table: Table, timeline: Timeline
    ) -> None:
        self.schema, self.spec, self.table, self.timeline = schema, spec, table, timeline
        self.encoders = {encoder.name: encoder for encoder in schema.encoders}
        self._features: KeyedCache[Feature] = KeyedCache()

    @cached_property
    def series(self) -> np.ndarray:
        """The series code of each row."""
        return self.timeline.repeat_by_series(np.arange(len(self.timeline.bounds) - 1))

    def read_feature(self, name: str, delay: Duration = ZERO) -> Feature:
        """Return the column `name` as it is known at each row, if it arrives `delay` late."""

        def read_column() -> Feature:
            if delay != ZERO:
                feature = self.read_feature(name)
                return replace(feature, values=self.apply_delay(feature.values, delay), age=delay)
            encoder = self.encoders[name]
            values = self.timeline.align_column(encoder.read_values(self.table, self.spec), name)
            return Feature(name, values, encoder.levels is not None)

        return self._features.get_or_compute((name, delay), read_column)

    def read_numbers(self, name: str) -> np.ndarray:
        """Return the numeric column `name`, without `precision` or `delay`."""
        values = read_numeric_column(self.table, name, self.spec.missing)
        return self.timeline.align_column(values, name)

    def apply_delay(self, values: np.ndarray, delay: Duration) -> np.ndarray:
        """Return for each row the newest of `values` that is at least `delay` old."""
        return shift_backward(find_latest_known(self.timeline, delay), values)

    def get_series_values(self, values: np.ndarray) -> np.ndarray:
        """Return `values` by row, from an entry for each known series and a last for any other."""
        return values.take(self.series, mode="clip")

    def list_observables(
        self, hidden_column: str | None, scalers: list[SeriesScaler]
    ) -> list[Feature]:
        """Return the observables and their lags. `hidden_column` appears only in the lags."""
        spec = self.spec
        by_name = {n: self.read_feature(n, spec.get_delay(n)) for n in spec.observables or []}
        current = list(by_name.values())
        for scaler in scalers:
            feature = by_name[scaler.name]
            origins, units = map(self.get_series_values, (scaler.origins, scaler.units))
            current.append(replace(feature, values=(feature.values - origins) / units))
        lags = [(self.timeline.build_lookback(lag), lag) for lag in map(parse_lead, spec.lags)]
        visible = [feature for feature in current if feature.name != hidden_column]
        return visible + [feature.apply_lag(*lag) for lag in lags for feature in current]

    def find_valid_rows(self, lead: Duration) -> np.ndarray:
        """Return the row that is `lead` after each row, or -1."""
        lookback, valid_rows = self.timeline.build_lookback(lead), np.full(len(self.timeline), -1)
        rows = np.flatnonzero(lookback.exists)
        valid_rows[lookback.get_source_rows(rows)] = rows
        return valid_rows
