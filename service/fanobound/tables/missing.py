"""Missing-value codes: those that a request lists, and those that it may have omitted."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product

import numpy as np

Codes = Sequence[float | str]
MissingCodes = Codes | Mapping[str, Codes] | None
"""For all columns, or by column with `*` for the rest. An empty list means no codes."""

_NINES = (99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999)
_FILL_VALUES = (32767, 65535, 2**31, 1e20, 1e36, 9.96921e36, 3.402823e38)
_NEGATIVE = (99, 888, 999.25, 8888, 32768, 1e30)
_POSITIVE = (*_NINES, *_FILL_VALUES)
_COMMON_CODES = np.array([*_POSITIVE, *(-code for code in (*_POSITIVE, *_NEGATIVE))])
_MIN_DISTINCT_VALUES = 20
"""With fewer distinct values, as on a rating scale, their range is uninformative."""
_MAX_CODES = 3
"""Per tail of a column: surveys use 77, 88 and 99."""


def get_missing_codes(missing: MissingCodes, name: str) -> Codes | None:
    """Return the codes of column `name`, or None if `missing` does not specify them."""
    return missing.get(name, missing.get("*")) if isinstance(missing, Mapping) else missing


def parse_numeric_codes(codes: Codes | None) -> list[float]:
    """Return the `codes` that parse as floats, including text: YAML loads 1e20 as a string."""
    numbers = []
    for code in codes or []:
        with suppress(ValueError):
            numbers.append(float(code))
    return numbers


def find_suspected_codes(values: np.ndarray, *, common_only: bool = False) -> list[float]:
    """Return the extreme `values` that look like missing-value codes.

    With `common_only`, consider only conventional codes such as -999.
    """
    minimum, maximum = (ufunc.reduce(values, initial=np.nan) for ufunc in (np.fmin, np.fmax))
    common = [extreme for extreme in sorted({minimum, maximum}) if _is_common_code(values, extreme)]
    return ([] if common_only else _find_repeated_outliers(values, minimum, maximum)) or common


def _is_common_code(values: np.ndarray, extreme: float) -> bool:
    """Return whether `extreme` is a code such as -999, with only other such codes near it."""
    if not np.isclose(extreme, _COMMON_CODES, rtol=1e-6, atol=0).any():
        return False
    near = values[np.abs(values - extreme) < abs(extreme) / 2].astype(np.float32)
    return bool(np.isin(near, [np.float32(extreme), *_COMMON_CODES.astype(np.float32)]).all())


def _find_repeated_outliers(values: np.ndarray, minimum: float, maximum: float) -> list[float]:
    """Return repeated values whose distance from all other values exceeds the others' range."""
    # A sample's inner values rule out nearly every column without sorting it.
    sample = np.unique(values[:: 1 + len(values) // 4096])
    inner = sample[~np.isnan(sample)][_MAX_CODES:-_MAX_CODES]
    tails = [x for x in (minimum, maximum) if not len(inner) or _is_outlier(x, inner[0], inner[-1])]
    if not any(np.count_nonzero(values == extreme) > 1 for extreme in tails):
        return []
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    for low, high in product(range(_MAX_CODES, -1, -1), repeat=2):
        if (stop := len(distinct) - high) - low < _MIN_DISTINCT_VALUES:
            continue
        outer = np.r_[:low, stop : len(distinct)]
        is_outlier = _is_outlier(distinct[outer], distinct[low], distinct[stop - 1])
        is_outlier &= counts[outer] > 1
        # Where rows are copied, as an outcome is for each lead, the next values repeat as often.
        nearest = counts[: low + 3] if low else counts[stop - 3 :]
        if len(outer) and np.all(is_outlier) and len({*nearest, *counts[outer]}) > 1:
            return list(distinct[outer])
    return []


def _is_outlier(value: float | np.ndarray, minimum: float, maximum: float) -> bool | np.ndarray:
    return (value < minimum - (maximum - minimum)) | (value > maximum + (maximum - minimum))
