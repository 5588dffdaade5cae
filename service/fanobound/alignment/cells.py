"""Quantization of values, and integer codes for their combinations."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from fanobound.runtime.compiled import jit_loop

_MAX_DENSE_CELLS = 2**22
"""Above this many possible cells, or above one per row, only occupied cells get a code."""


def quantize_values(values: np.ndarray, precision: float) -> np.ndarray:
    """Return each value's cell index. Cells are `precision` standard deviations wide, and start at
    the minimum.
    """
    cells = np.empty_like(values)
    _quantize_into(values, precision, cells)
    return cells


def encode_joint_cells(columns: Iterable[np.ndarray]) -> tuple[np.ndarray, int]:
    """Return a code for each row's combination of values, and the number of possible codes.

    NaN counts as a value.
    """
    cells, count = np.empty(0, np.int32), 1
    for column in columns:
        width = _get_integer_width(column)
        if not width:
            column, width = _encode_values(column)
        if count == 1:
            cells = np.zeros(len(column), np.int32)
        if count * width >= 2**31:
            cells = cells.astype(np.int64)
        _append_column(cells, column, width)
        count *= width
        if count > min(_MAX_DENSE_CELLS, len(cells)):
            cells, count = _encode_values(cells)
    return cells, count


def _encode_values(values: np.ndarray) -> tuple[np.ndarray, int]:
    # Adding zero makes -0.0 and 0.0 one value.
    encoded = pa.array(values + 0).dictionary_encode()
    return encoded.indices.to_numpy(zero_copy_only=False, writable=True), len(encoded.dictionary)


@jit_loop
def _quantize_into(values: np.ndarray, precision: float, cells: np.ndarray) -> None:
    low, high, count = np.inf, -np.inf, 0
    for value in values:
        if value == value:
            low, high, count = min(low, value), max(high, value), count + 1
    # Moments of values scaled into [0, 1] neither overflow nor cancel.
    scale = 1 / (high - low) if high > low else 0.0
    total = squares = 0.0
    for value in values:
        if value == value:
            scaled = (value - low) * scale
            total, squares = total + scaled, squares + scaled * scaled
    std = np.sqrt(squares / count - (total / count) ** 2) if scale else 1.0
    cells_per_unit = scale / max(precision * std, 1e-30)
    for row in range(len(values)):
        cells[row] = np.floor((values[row] - low) * cells_per_unit)


@jit_loop
def _get_integer_width(column: np.ndarray) -> int:
    """Return the number of codes for a column of small non-negative integers and NaN, else 0."""
    high, is_unsuitable = 0.0, False
    for row in range(len(column)):
        value = column[row]
        is_unsuitable |= (value < 0) | (np.floor(value) < value)
        high = value if value > high else high
    return 0 if is_unsuitable or high >= _MAX_DENSE_CELLS else int(high) + 2


@jit_loop
def _append_column(cells: np.ndarray, column: np.ndarray, width: int) -> None:
    for row in range(len(cells)):
        value = column[row]
        cells[row] = cells[row] * width + (int(value) if value == value else width - 1)
