"""Convert data frames and arrays to Arrow tables, and read pandas' metadata in Arrow."""

import json
import sys
from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fanobound.errors import InputError
from fanobound.tables.source import to_text_array

_MONTHS = "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC"
_WEEKDAYS = "SUNMONTUEWEDTHUFRISAT"


def to_arrow_table(data: Any) -> pa.Table:
    """Return a data frame, xarray dataset, mapping, structured array or record list as a table."""
    # pandas is optional, and another thread may be half way through importing it.
    if isinstance(data, getattr(sys.modules.get("pandas"), "DataFrame", ())):
        return _from_pairs(_list_pandas_columns(data))
    if hasattr(data, "to_dataframe"):  # xarray: a mapping too, but one without its coordinates
        return to_arrow_table(data.to_dataframe())
    if isinstance(data, Mapping):
        return _from_pairs(list(data.items()))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _from_pairs([(name, data[name]) for name in data.dtype.names])
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return _from_pairs([(name, [row.get(name) for row in data]) for name in names])
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        return pa.table(data)
    message = f"A {type(data).__name__} is not a table. Pass a path, data frame or dict."
    raise InputError(message, "unsupported_format")


def _list_pandas_columns(frame: Any) -> list[tuple[Any, Any]]:
    """Return (name, values) of each column, and of each index level that is named or temporal."""
    pairs = []
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        is_temporal = values.dtype.kind in "mM" or hasattr(values, "to_timestamp")
        if (name is not None or is_temporal) and (name or "index") not in frame.columns:
            pairs.append(("index" if name is None else name, values))
    for name, values in frame.items():
        parts = name if isinstance(name, tuple) else (name,)
        pairs.append(("_".join(str(part) for part in parts if part != ""), values))
    return pairs


def _from_pairs(pairs: list[tuple[Any, Any]]) -> pa.Table:
    arrays = [_to_arrow_array(name, values) for name, values in pairs]
    lengths = {len(array): name for (name, _), array in zip(pairs, arrays, strict=True)}
    if len(lengths) > 1:
        details = " but ".join(f"{name!r} has {rows:,} values" for rows, name in lengths.items())
        raise InputError(f"The columns differ in length: {details}.", "length_mismatch")
    return pa.Table.from_arrays(arrays, [str(name) for name, _ in pairs])


def _to_arrow_array(name: Any, values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | Mapping | set) or not hasattr(values, "__len__"):
        message = f"Column {name!r} should be an array, not a {type(values).__name__}."
        raise InputError(message, "invalid_column_type")
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(name, np.asanyarray(values))
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return to_text_array(list(values))
    # Arrow would take a time without a zone for UTC, or drop a zone, to match the first value.
    if pa.types.is_timestamp(array.type) and (dtype is None or dtype == np.dtype(object)):
        present = compress(values, array.is_valid().to_pylist())
        if len({getattr(value, "tzinfo", None) is None for value in present}) > 1:
            return to_text_array(list(values))
    return array


def _from_numpy(name: Any, values: np.ndarray) -> pa.Array:
    if values.ndim == 2 and values.shape[1]:
        return pa.FixedSizeListArray.from_arrays(_from_numpy(name, values.ravel()), values.shape[1])
    if values.ndim != 1 or values.dtype.kind in "cV":
        message = f"Column {name!r} is an array of {values.dtype} of shape {values.shape}."
        raise InputError(message, "invalid_column_type")
    kind = values.dtype.kind
    if kind in "mM" and (unit := np.datetime_data(values.dtype)[0]) not in ("s", "ms", "us", "ns"):
        values = values.astype("M8[D]" if kind == "M" and unit in "YMWD" else f"{kind}8[s]")
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if kind in "fiu" and type(values) is np.ndarray and values.itemsize <= 8:
        # Unlike pa.array, this never imports pandas.
        buffer = pa.py_buffer(np.ascontiguousarray(values))
        return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])
    return pa.array(values)


def read_range_indexes(metadata: pq.FileMetaData) -> dict[str, range]:
    """Return the named range indexes, which pandas stores only as start, stop and step."""
    indexes = json.loads((metadata.metadata or {}).get(b"pandas", "{}")).get("index_columns", [])
    named = [index for index in indexes if isinstance(index, dict) and index["name"] is not None]
    ranges = {str(i["name"]): range(i["start"], i["stop"], i["step"]) for i in named}
    names, row_count = metadata.schema.names, metadata.num_rows
    return {name: r for name, r in ranges.items() if len(r) == row_count and name not in names}


def get_period_frequency(field: pa.Field) -> str | None:
    """Return the frequency of a pandas period field, or None for any other field.

    Arrow knows the extension type only after pandas has registered it.
    """
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    return getattr(field.type, "freq", None)


def compute_period_starts(column: pa.Array, frequency: str) -> pa.Array:
    """Return the start timestamp of each period.

    Periods are stored as counts since 1970. A `frequency` such as Q-MAR names the year's last
    month.
    """
    column = column.cast(pa.int64())
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    counts = column.fill_null(0).to_numpy(zero_copy_only=False)
    if months := {"M": 1, "Q": 3, "Y": 12, "A": 12}.get(unit):
        starts = (counts * months + _MONTHS.index(end or "DEC") // 3 - 11).astype("M8[M]")
    elif unit == "W":
        starts = (counts * 7 + _WEEKDAYS.index(end) // 3 - 10).astype("M8[D]")
    elif unit == "B":
        starts = np.busday_offset(np.datetime64(0, "D"), counts)
    else:
        starts = counts.astype(f"M8[{ {'min': 'm', 'T': 'm', 'D': 'D'}.get(unit, unit.lower()) }]")
    return pa.array(starts.astype("M8[us]"), mask=column.is_null().to_numpy(zero_copy_only=False))
