"""Parse a text column as numbers or times when an audit uses it as such."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from fanobound.errors import InputError
from fanobound.tables.inference import TypeCandidates, find_mismatches, resolve_ambiguity
from fanobound.tables.options import ReadOptions
from fanobound.tables.source import quote_value
from fanobound.tables.table import RowNumber, to_one_based
from fanobound.tables.value_formats import FLAGGED_VALUE, TEXT, Cells, ValueFormat, list_formats


def parse_number_column(
    column: pa.ChunkedArray,
    name: str,
    row_number: RowNumber = to_one_based,
    decimal_comma: bool | None = None,
) -> pa.ChunkedArray:
    """Return the text `column` as float64, or raise an error that names the first invalid value.

    `decimal_comma` is whether the comma is the file's decimal mark, or None if unknown.
    """
    cells, values, value_format = _parse_column(column, name, "number", "percent")
    if value_format is TEXT:
        mismatch = _describe_row(cells, find_mismatches(cells, "number", "percent"), row_number)
        advice = "Correct it or, if it means no value, add it to missing."
        message = f"Column {name!r} should hold numbers, but {mismatch}. {advice}"
        raise InputError(message, "invalid_number")
    if decimal_comma is None:
        decimal_comma = not re.match(FLAGGED_VALUE, cells.example or "")
    if value_format.convention == "," and not decimal_comma:
        example = _describe_row(cells, pc.match_substring_regex(cells.clean, "[.,]"), row_number)
        raise InputError(
            f"In column {name!r}, {example}, but the file's decimal mark may be the point. If the "
            "comma separates a value from its flag, split the column. If it marks decimals, read "
            "the file with the option decimal set to ','.",
            "ambiguous_decimal",
            "decimal",
        )
    return values


def parse_time_column(
    column: pa.ChunkedArray, name: str, row_number: RowNumber = to_one_based
) -> pa.ChunkedArray:
    """Return the text `column` as dates or timestamps, or raise naming the value and the option."""
    cells, values, value_format = _parse_column(column, name, "date", "timestamp", "zoned")
    if value_format is not TEXT:
        return values
    not_naive, not_zoned = find_mismatches(cells, "timestamp"), find_mismatches(cells, "zoned")
    if (neither := pc.and_(not_naive, not_zoned)).true_count:
        example = _describe_row(cells, neither, row_number)
        raise InputError(
            f"Column {name!r} should hold times, but {example}, which is not a date or not written "
            "like the others. Correct it, or read the file with the option time_format set to its "
            "pattern, such as '%d.%m.%Y %H:%M'.",
            "invalid_time",
            "time_format",
        )
    zoned, naive = (_describe_row(cells, mask, row_number) for mask in (not_naive, not_zoned))
    raise InputError(
        f"Column {name!r} mixes times with a zone ({zoned}) and times without one ({naive}). Use "
        "one format, or read the file with the option timezone set to the zone of those without.",
        "mixed_time_zones",
        "timezone",
    )


def _parse_column(
    column: pa.ChunkedArray, name: str, *families: str
) -> tuple[Cells, pa.Array, ValueFormat]:
    cells = Cells(column.cast(pa.large_string()).combine_chunks(), keeps_identifiers=False)
    choices = (fmt for fmt in list_formats(ReadOptions()) if fmt.family in families)
    values, candidates = TypeCandidates((*choices, TEXT)).parse_cells(cells)
    if candidates.conflicts:
        resolve_ambiguity(candidates, name, set(), None)
    return cells, pa.chunked_array([values]), candidates.format


def _describe_row(cells: Cells, mask: pa.Array, row_number: RowNumber) -> str:
    row = pc.index(mask, True).as_py()
    return f"row {row_number(row)} has {quote_value(cells.clean[row])}"
