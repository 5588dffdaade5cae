"""Features: the input columns that a forecaster may know at issue time."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fanobound.alignment.cells import quantize_values
from fanobound.alignment.delays import find_latest_known
from fanobound.errors import InputError
from fanobound.spec.leads import ZERO, Duration
from fanobound.spec.request import AuditSpec
from fanobound.tables.missing import MissingCodes
from fanobound.tables.table import Table
from fanobound.tables.values import is_categorical, read_category_column, read_numeric_column
from fanobound.timeline.timeline import Lookback, Timeline

SINGLE_PRECISION_ROWS = 20_000_000
"""Above this row count, features are float32 to save memory."""


@dataclass(frozen=True)
class Feature:
    """One input column, optionally lagged."""

    name: str
    values: np.ndarray
    """Quantities or category codes, by timeline row. NaN is a separate state."""
    is_categorical: bool = False
    lag: Lookback | None = None
    age: Duration = ZERO
    """The age of its values at issue time: the lag and the delay."""

    def apply_lag(self, lag: Lookback, duration: Duration) -> "Feature":
        """Return a copy that is read through `lag`, which looks back by `duration`."""
        delay = self.age
        total = (
            Duration(duration.amount + delay.amount, duration.unit)
            if duration.unit == delay.unit
            else duration
        )
        return replace(self, lag=lag, age=max(total, delay, key=lambda duration: duration.length))

    def get_values(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the values at `rows`, by default at all rows."""
        if self.lag is None:
            return self.values if rows is None else self.values.take(rows)
        return (
            shift_backward(self.lag, self.values)
            if rows is None
            else self.lag.take_values(self.values, rows)
        )


def shift_backward(
    lookback: Lookback, values: np.ndarray, fill_value: float = np.nan
) -> np.ndarray:
    """Return for each row the value at its source row in `lookback`, or else `fill_value`."""
    source = lookback.source
    shifted = np.roll(values, source) if isinstance(source, int) else values[source]
    shifted[~lookback.exists] = fill_value
    return shifted


def shift_forward(lookback: Lookback, values: np.ndarray) -> np.ndarray:
    """Return for each row the value at the row whose source it is in `lookback`, or else NaN."""
    shifted, rows = np.full_like(values, np.nan), np.flatnonzero(lookback.exists)
    shifted[lookback.get_source_rows(rows)] = values[rows]
    return shifted


def read_feature(table: Table, name: str, spec: AuditSpec, timeline: Timeline) -> Feature:
    """Return the column `name` as a feature, with the request's `precision` and `delay` applied."""
    dtype = np.float32 if table.row_count > SINGLE_PRECISION_ROWS else np.float64
    if name == spec.series or is_categorical(table, name):
        codes, _ = read_category_column(table, name, spec.missing)
        values = np.where(codes < 0, np.nan, codes.astype(dtype))
        feature = Feature(name, timeline.align_column(values, name), is_categorical=True)
    else:
        values = timeline.align_column(read_numeric_column(table, name, spec.missing, dtype), name)
        feature = apply_precision(Feature(name, values), spec)
    if (delay := spec.get_delay(name)) == ZERO:
        return feature
    values = shift_backward(find_latest_known(timeline, delay), feature.values)
    return replace(feature, values=values, age=delay)


def read_quantity(
    table: Table, name: str, missing: MissingCodes, *, allow_infinite: bool = False
) -> np.ndarray:
    """Return the column `name` in its stored precision, which a threshold comparison must use."""
    is_float32 = table.get_type(name) == pa.float32()
    return read_numeric_column(
        table,
        name,
        missing,
        np.float32 if is_float32 else np.float64,
        allow_infinite=allow_infinite,
    )


def apply_precision(feature: Feature, spec: AuditSpec) -> Feature:
    """Return `feature` quantized to its `precision` in `spec`, if it has one."""
    name = feature.name
    if (precision := spec.get_precision(name)) is not None:
        return replace(feature, values=quantize_values(feature.values, precision))
    needs_precision = spec.estimator == "histogram" and name not in spec.candidates
    if needs_precision or name in (spec.full_state or []):
        message = f"precision needs an entry for {name!r}, in standard deviations."
        raise InputError(message, "missing_field", "precision")
    return feature
