"""Read a table's columns as NumPy arrays for the numerical code. NaN means a missing value."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from fanobound.errors import InputError
from fanobound.tables.missing import (
    Codes,
    MissingCodes,
    find_suspected_codes,
    get_missing_codes,
    parse_numeric_codes,
)
from fanobound.tables.parsing import parse_number_column
from fanobound.tables.table import Table, is_text
from fanobound.tables.value_formats import NULL_TOKENS, Cells

_LABELS = {
    **dict.fromkeys(NULL_TOKENS - {"none"}, np.nan),
    **dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), 1.0),
    **dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), 0.0),
}


def read_numeric_column(
    table: Table,
    name: str,
    missing: MissingCodes,
    dtype: DTypeLike = float,
    *,
    bounded: bool = False,
    allow_infinite: bool = False,
) -> np.ndarray:
    """Return column `name` as an array of `dtype`, with NaN for nulls and `missing` codes.

    Raise if a value looks like a code that `missing` does not list. `bounded` skips that check, for
    a caller that validates the range itself. `allow_infinite` allows infinities.
    """
    codes, source = get_missing_codes(missing, name), table
    is_named = isinstance(missing, Mapping) and name in missing
    if is_text(table.get_type(name)):
        text_codes = [code for code in codes or [] if not parse_numeric_codes([code])]
        texts = _mask_codes(table.read_column(name).cast(pa.string()), text_codes)
        has_floats = any(map(pa.types.is_floating, table.schema.types))
        has_commas = "," in str(table.reading and table.reading.decimal)
        decimal_comma = has_commas or (False if has_floats else None)
        numbers = parse_number_column(texts, name, table.row_number, decimal_comma)
        table = table.to_single_column(name, numbers)
    raw = values = table.read_array(name, dtype, _strip_time_unit)
    if numeric_codes := parse_numeric_codes(codes):
        # A single-precision column holds -999.9 only to seven digits.
        is_code = np.isin(values, [*numeric_codes, *np.array(numeric_codes, np.float32)])
        values = np.where(is_code, np.nan, values)
    checked = np.where(np.isinf(values), np.nan, values) if allow_infinite else values
    low, high = np.fmin.reduce(checked, initial=np.nan), np.fmax.reduce(checked, initial=np.nan)

    def locate_value(value: float) -> tuple[str, str, int]:
        """Return `value` as `missing` accepts it, its source text, and its first row number."""
        row = int((raw == value).argmax())
        canonical, text = (str(t.read_column(name)[row].cast(pa.string())) for t in (table, source))
        key = f"{name}={float(canonical)}".encode()
        literal = (source.extreme_texts or {}).get(key, text.encode()).decode()
        return canonical, literal, table.row_number(row)

    for _, _, row in map(locate_value, filter(np.isinf, (low, high))):
        message = f"Column {name!r} is infinite in row {row}. Correct it or leave it blank."
        raise InputError(message, "infinite_value")
    should_check = not bounded and (codes is None or codes)
    if should_check and (suspects := find_suspected_codes(checked, common_only=is_named)):
        canonical, literals, rows = zip(*map(locate_value, suspects), strict=True)
        examples = " and ".join(map("{} in row {}".format, literals, rows))
        raise InputError(
            f"Column {name!r} has {examples}, far from all its other values. If that means no "
            f"value, add {', '.join(canonical)} to missing; if it is real, say so with "
            f"missing: [], or for this column alone with missing: {{{name!r}: []}}.",
            "suspected_missing_code",
            "missing",
        )
    if not is_named and any(low < code < high for code in numeric_codes):
        for value in raw[np.isnan(values) & (low < raw) & (raw < high)][:1]:
            text, _, row = locate_value(value)
            raise InputError(
                f"missing lists {text} for all columns, but in column {name!r} (row {row}) it lies "
                f"among real values, from {low:g} to {high:g}. Give the codes by column, as in "
                f"missing: {{{name!r}: [], '*': [{text}]}}, where '*' means the other columns.",
                "ambiguous_missing_code",
                "missing",
            )
    return values


def read_label_column(table: Table, name: str, missing: MissingCodes) -> np.ndarray:
    """Return the binary column `name` as 1, 0 and NaN."""
    if is_text(table.get_type(name)):
        codes, levels = read_category_column(table, name, missing)
        values = np.array([*(_LABELS.get(level.casefold(), -1) for level in levels), np.nan])[codes]
    else:
        values = read_numeric_column(table, name, missing, bounded=True)
    if (is_invalid := (values != 0) & (values != 1) & ~np.isnan(values)).any():
        row = int(is_invalid.argmax())
        raise InputError(
            f"Column {name!r} should say yes or no, but row {table.row_number(row)} has "
            f"{table.read_column(name)[row].as_py()!r}. If that means no value, add it to missing; "
            "if the column holds quantities, the event needs a threshold, sigma or quantile "
            "and a model needs another kind.",
            "invalid_label",
        )
    return values


def read_category_column(
    table: Table, name: str, missing: MissingCodes = None
) -> tuple[np.ndarray, list[str]]:
    """Return each row's index into the levels (-1 if missing), and the sorted distinct levels."""
    encoded = table.read_column(name).combine_chunks().dictionary_encode()
    distinct = encoded.dictionary
    if pa.types.is_floating(distinct.type):
        distinct = pc.if_else(pc.is_nan(distinct), None, distinct)
    texts = _mask_codes(distinct.cast(pa.string()), get_missing_codes(missing, name))
    levels = texts.drop_null().unique().sort()
    recoded = pc.index_in(texts, levels).take(encoded.indices)
    return recoded.fill_null(-1).to_numpy(), levels.to_pylist()


def is_categorical(table: Table, name: str) -> bool:
    """Return whether column `name` is text, other than numbers with a few invalid values."""
    if not is_text(table.get_type(name)):
        return False
    distinct = Cells(table.read_column(name).cast(pa.string()).unique()).clean.drop_null()
    number = r"^\W{0,3}(0|0?[.,]\d+|[1-9][\d.,\s]*)(\W*|e.*)$"
    return pc.match_substring_regex(distinct, number).true_count < max(10, 0.8 * len(distinct))


def _strip_time_unit(chunk: pa.Array) -> pa.Array:
    """Return a temporal `chunk` as integer counts of its unit, and any other unchanged."""
    if pa.types.is_temporal(chunk.type):
        return chunk.cast(pa.int32() if chunk.type.bit_width == 32 else pa.int64())
    return chunk


def _mask_codes(texts: pa.ChunkedArray, codes: Codes | None) -> pa.ChunkedArray:
    null_texts = {""}
    for code in codes or []:
        null_texts |= {code.strip()} if isinstance(code, str) else {f"{code:.15g}", str(code)}
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(texts, pa.array(null_texts)), None, texts)
