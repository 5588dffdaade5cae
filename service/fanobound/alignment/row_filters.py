"""Row filters for the `where` fields of a request."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fanobound.errors import InputError, format_list
from fanobound.spec.leads import Duration, parse_lead
from fanobound.spec.model import ForecastSpec
from fanobound.tables.datetime_parsing import parse_durations, parse_times_of_day
from fanobound.tables.parsing import parse_time_column
from fanobound.tables.table import Table
from fanobound.tables.values import read_category_column


def match_rows(
    table: Table, where: Mapping[str, Any], subject: str, field: str = "where"
) -> np.ndarray | None:
    """Return the mask of the rows that match `where`, or None if `where` is empty.

    An error's message starts with `subject`, and its path is `field`.
    """
    is_selected = None
    for name, selection in where.items():
        codes, levels, by_value = _match_levels(table, name, selection)
        matching = list(chain(*by_value))
        if not matching:
            raise InputError(
                f"{subject}: no row has {selection!r} in column {name!r}. Its values "
                f"are {format_list(map(repr, levels), 10)}.{table.describe_reading()}",
                "no_matching_rows",
                field,
            )
        is_selected = np.isin(codes, matching) & (True if is_selected is None else is_selected)
    if is_selected is not None and not is_selected.any():
        values = format_list(
            f"{selection!r} in column {name!r}" for name, selection in where.items()
        )
        raise InputError(f"{subject}: no row has {values} together.", "no_matching_rows", field)
    return is_selected


def filter_table(table: Table, where: Mapping[str, Any]) -> Table:
    """Return `table` with only the rows that match `where`."""
    is_selected = match_rows(table, where, "where")
    return table if is_selected is None else select_rows(table, is_selected)


def select_rows(table: Table, is_selected: np.ndarray) -> Table:
    """Return the rows of `table` in the mask `is_selected`. Messages keep their row numbers."""
    mask = pa.array(is_selected)
    return replace(
        table,
        row_count=int(is_selected.sum()),
        read_chunks=lambda name: table.read_column(name).filter(mask).chunks,
        row_number=lambda row: table.row_number(int(np.flatnonzero(mask)[row])),
    )


def mask_unmatched_rows(table: Table, model: ForecastSpec, field: str) -> Table:
    """Return `table` with nulls in the rows that fail `model.where`, keeping row indices."""
    if (
        is_selected := match_rows(table, model.where, f"Model {model.name!r}", f"{field}.where")
    ) is None:
        return table
    mask = pa.array(is_selected)
    return replace(
        table, read_chunks=lambda name: pc.if_else(mask, table.read_column(name), None).chunks
    )


def describe_unmatched_values(table: Table, where: Mapping[str, Any]) -> Iterator[str]:
    """Yield a message for listed values that match no row: typos, or kinds that never occurred."""
    for name, selection in where.items():
        if isinstance(selection, list):
            by_value = zip(selection, _match_levels(table, name, selection)[2], strict=True)
            if absent := [repr(value) for value, matches in by_value if not matches]:
                yield f"where lists {format_list(absent)}, which no row has in column {name!r}."


def _match_levels(
    table: Table, name: str, selection: Any
) -> tuple[np.ndarray, list[str], list[list[int]]]:
    """Return the column's codes and levels, and the level indices of each selected value."""
    values, dtype = selection if isinstance(selection, list) else [selection], table.get_type(name)
    codes, levels = read_category_column(table, name)
    if pa.types.is_duration(dtype):
        micros = pa.array(levels).cast(pa.int64()).cast(dtype).cast(pa.duration("us"), safe=False)
        levels = [_format_duration(length) for length in micros.cast(pa.int64()).to_pylist()]
    if pa.types.is_temporal(dtype):
        values = [_format_temporal_value(value, dtype) for value in values]
    return codes, levels, [_find_matching_levels(levels, value) for value in values]


def _format_duration(micros: int) -> str:
    return str(Duration.from_amount(micros, "microseconds").canonical)


def _format_temporal_value(value: bool | float | str, dtype: pa.DataType) -> str:
    """Return a duration or time in any notation, formatted like the levels of a `dtype` column."""
    text = pa.array([str(value)])
    with suppress(InputError, pa.ArrowException):
        if pa.types.is_duration(dtype):
            micros = parse_durations(text).cast(pa.int64())[0].as_py()
            return (
                str(parse_lead(str(value)).canonical)
                if micros is None
                else _format_duration(micros)
            )
        times = (
            parse_times_of_day(text)
            if pa.types.is_time(dtype)
            else parse_time_column(pa.chunked_array([text]), "")
        )
        if bool(getattr(times.type, "tz", None)) == bool(getattr(dtype, "tz", None)):
            return times.cast(dtype).cast(pa.string())[0].as_py() or ""
    return str(value)


def _find_matching_levels(levels: list[str], value: bool | float | str) -> list[int]:
    """Return the index of the level with identical text, or else of all equal ones (6 and 06).

    A float or boolean is not an identifier, so it always matches all equal levels.
    """
    if (text := str(value)) in levels and not isinstance(value, bool | float):
        return [levels.index(text)]
    return [
        index
        for index, level in enumerate(levels)
        if _normalize_value(level) == _normalize_value(text)
    ]


def _normalize_value(text: str) -> Decimal | str:
    """Return a comparison key. It is a `Decimal`, since floats would merge long identifiers."""
    with suppress(InvalidOperation):
        if (number := Decimal(text)).is_finite():
            return number
    return text.casefold() if text.casefold() in ("true", "false") else text
