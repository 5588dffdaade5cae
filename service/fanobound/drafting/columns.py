"""Cached statistics of a table's columns, and which columns have no role in the draft yet."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from fanobound.errors import InputError
from fanobound.tables.missing import find_suspected_codes
from fanobound.tables.table import Table, is_text
from fanobound.tables.values import (
    is_categorical,
    read_category_column,
    read_label_column,
    read_numeric_column,
)


@dataclass(frozen=True)
class Placeholder:
    """The value of a field that cannot be inferred: a question, with its likely answers."""

    text: str
    options: list[Any] = field(default_factory=list)


def match_name(pattern: str, name: str) -> bool:
    """Return whether all of `name` matches the regular expression `pattern`, ignoring case."""
    return bool(re.fullmatch(pattern, name, re.IGNORECASE))


class ColumnSet:
    """The columns of `table`, each of which can be claimed for one role."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.unclaimed = list(table.schema.names)
        """The columns that have no role yet."""
        self.codes: dict[str, list[float]] = {}
        """The likely missing-value codes of each column that `read_values` has read."""
        self.get_range = cache(self._compute_range)
        self.is_label = cache(self._is_label)

    def claim_column(
        self, pattern: str, predicate: Callable[[str], object] = lambda _: True
    ) -> str | None:
        """Return the first unclaimed column that matches, and claim it; None if none does.

        The `||` alternatives of `pattern` are tried in order. The column must satisfy `predicate`.
        """
        for alternative in pattern.split("||"):
            for name in self.unclaimed:
                if match_name(alternative, name) and predicate(name):
                    self.unclaimed.remove(name)
                    return name
        return None

    def read_values(self, name: str) -> np.ndarray:
        """Return the column with NaN for likely missing-value codes; all NaN unless numeric."""
        with suppress(InputError):
            if not (is_categorical(self.table, name) or self.is_temporal(name)):
                values, self.codes[name] = read_numeric_column(self.table, name, []), []
                dtype = np.float32 if self.table.get_type(name) == pa.float32() else float
                while codes := [
                    code for code in find_suspected_codes(values) if _is_missing_code(code)
                ]:
                    self.codes[name] += [float(str(dtype(code))) for code in codes]
                    values = np.where(np.isin(values, codes), np.nan, values)
                return values
        return np.full(self.table.row_count, np.nan)

    def read_levels(self, name: str) -> list[str]:
        """Return the sorted distinct values of the column, as strings."""
        return read_category_column(self.table, name)[1]

    def is_temporal(self, name: str) -> bool:
        return pa.types.is_temporal(self.table.get_type(name))

    def is_number(self, name: str) -> bool:
        return not np.isnan(self.get_range(name)[0])

    def is_nominal(self, name: str) -> bool:
        """Return whether the column is text that is neither numbers nor a binary label."""
        return not (self.is_number(name) or self.is_label(name)) and is_text(
            self.table.get_type(name)
        )

    def is_fraction(self, name: str) -> bool:
        """Return whether the column is in [0, 1] and is not a binary label."""
        low, high = self.get_range(name)
        return low >= 0 and high <= 1 and not self.is_label(name)

    def _compute_range(self, name: str) -> tuple[float, float]:
        """Return the minimum and maximum of the column; NaN unless it is numeric."""
        values = self.read_values(name)
        return np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)

    def _is_label(self, name: str) -> bool:
        self.get_range(name)  # Fills `self.codes`.
        with suppress(InputError):
            return not np.isnan(read_label_column(self.table, name, self.codes.get(name))).all()
        return False


def _is_missing_code(value: float) -> bool:
    """Return whether an outlier is a usual code. Others may be real, so the audit reports them."""
    return value < 0 or value >= 32767 or match_name(r"9+(\.9+)?", f"{value:.7g}")
