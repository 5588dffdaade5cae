"""The formats in which a text column can hold values, in order of preference."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fanobound.tables import datetime_parsing
from fanobound.tables.options import DateOrder, ReadOptions
from fanobound.tables.source import normalize_text

NULL_TOKENS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "missing", "<na>", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv"}
    | {"?", ".", "..", "--", "---"}
)
"""Null only among numbers and times: as a name, NA is Namibia. A single dash often means zero."""

FLAGGED_VALUE = r"[-+]0\d\d+,\d$"
"""Such as +0040,5: more likely a value and its flag than a decimal."""

_SAMPLE_SIZE = 64
_PADDING = " \t\r\n\0\xa0\u2009\u202f\u3000\ufeff\u200b"
_IDENTIFIER = r"^(0[0-9xX][0-9a-fA-F]*|\d{19,})$"
_SUBSTITUTIONS = {"^[−–]": "-", r"^\((.*)\)$": r"-\1", r"^([^-+].*)-$": r"-\1", "[dD]": "e"}
_SUBSTITUTIONS |= {r"^(-?)[$€£¥] ?|\pZ?[$€£¥]$": r"\1"}
_SPACERS = " '’\xa0\u2009\u202f"
"""Thousands separators other than the point and the comma."""


@dataclass
class Cells:
    """A text array, with cached cleaned versions that several formats share."""

    raw: pa.Array
    keeps_identifiers: bool = True
    """Whether 007 is a name rather than a number."""

    @cached_property
    def trimmed(self) -> pa.Array:
        """The text without surrounding whitespace."""
        return pc.utf8_trim(self.raw, _PADDING) if _contains_any(self.raw, _PADDING) else self.raw

    @cached_property
    def clean(self) -> pa.Array:
        """The trimmed text, with null tokens replaced by null."""
        is_null = pc.is_in(pc.ascii_lower(self.trimmed), pa.array(NULL_TOKENS))
        return pc.if_else(is_null, None, self.trimmed) if is_null.true_count else self.trimmed

    @cached_property
    def sample(self) -> "Cells":
        """The first cells, on which a wrong format fails cheaply."""
        return Cells(pa.concat_arrays([self.raw[:_SAMPLE_SIZE]]), self.keeps_identifiers)

    @cached_property
    def example(self) -> str | None:
        """The first value in the sample that is not a null token."""
        texts = (text.strip(_PADDING) for text in self.sample.raw.to_pylist() if text)
        return next((text for text in texts if text.lower() not in NULL_TOKENS), None)

    def has_identifiers(self, numbers: pa.Array) -> bool:
        """Return whether parsing the cells as `numbers` lost leading zeros or trailing digits."""
        if re.match(FLAGGED_VALUE, self.example or ""):
            return True
        text = self.trimmed
        if numbers.type != pa.float64() or numbers.fill_null(0).to_numpy().max(initial=0) < 2**63:
            # Only those with a leading 0 and no point after it. Arrow kernels are much slower.
            width = "i8" if text.type == pa.large_string() else "i4"
            offsets = np.frombuffer(text.buffers()[1], width)[text.offset :][: len(text) + 1]
            data = np.frombuffer(text.buffers()[2] or b"  ", np.uint8)
            first, second = (data.take(offsets[:-1] + shift, mode="clip") for shift in (0, 1))
            text = text.filter((first == ord("0")) & (second >= ord("0")) & (np.diff(offsets) > 1))
        return len(text) > 0 and pc.match_substring_regex(text, _IDENTIFIER).true_count > 0


@dataclass(frozen=True, eq=False)
class ValueFormat:
    """A text format of values, with its parser."""

    family: str
    """Formats of one family differ only in `convention`, and may both fit a column."""
    pattern: str
    """A regex that matches every value, to rule the format out quickly."""
    parser: Callable[[pa.Array], pa.Array] | None
    """Parses clean text, and returns null for a value that does not fit."""
    arrow_type: pa.DataType | None = None
    """The type with which Arrow's much faster parser is tried first."""
    convention: str | None = None

    def parse_cells(self, cells: Cells) -> pa.Array | None:
        """Return the parsed values, or None if any cell does not fit this format."""
        if cells.example and not re.search(self.pattern, cells.example):
            return None
        if self.family == "text":
            fits = self is TEXT or not cells.clean.is_valid().true_count
            return _clean_text(cells) if fits else None
        if len(cells.raw) > _SAMPLE_SIZE and self.parse_cells(cells.sample) is None:
            return None
        values = _parse_with_arrow(cells, self.arrow_type) if self.arrow_type else None
        if values is None and self.parser:
            values = self.parser(cells.clean)
            values = values if values.null_count == cells.clean.null_count else None
        may_be_identifiers = cells.keeps_identifiers and self.family in ("integer", "number")
        if values is not None and may_be_identifiers and cells.has_identifiers(values):
            return None
        return values


TEXT = ValueFormat("text", "", None)


@lru_cache(32)
def list_formats(options: ReadOptions) -> tuple[ValueFormat, ...]:
    """Return the formats that `options` allow, in order of preference. The last is `TEXT`."""
    marks = [",", "."] if options.decimal == "," else [".", ","]
    orders = [options.date_order, None] if options.date_order else [None, *get_args(DateOrder)]
    numeric, temporal = r"(?i)^[-+−–(]?(inf|[\d.,$€£¥][^:/]*$)", r"\d\d"
    # A column with nothing but NA in it may well be a name.
    formats = [ValueFormat("text", "^$", None)]
    if pattern := options.time_format:
        parse_pattern = partial(datetime_parsing.parse_with_pattern, pattern=pattern)
        formats.append(ValueFormat("patterned", "", parse_pattern))
    formats.append(ValueFormat("integer", r"^-?\d+$", None, pa.int64()))
    for mark in marks:
        parser = partial(_parse_numbers, mark=mark)
        arrow_type = pa.float64() if mark == "." else None
        formats.append(ValueFormat("number", numeric, parser, arrow_type, mark))
    for mark in marks:
        formats.append(ValueFormat("percent", "%$", partial(_parse_percent, mark=mark), None, mark))
    formats.append(ValueFormat("boolean", "(?i)^(true|false)$", _parse_booleans))
    zoned = partial(datetime_parsing.parse_timestamps, zoned=True, zone=options.timezone)
    naive = partial(datetime_parsing.parse_timestamps, zoned=False, zone=None)
    for family, parse, arrow_type in (
        ("date", datetime_parsing.parse_dates, pa.date32()),
        ("timestamp", naive, pa.timestamp("us")),
        ("zoned", zoned, pa.timestamp("us", "UTC")),
    ):
        for order in orders:
            parser, fast_type = partial(parse, order=order), None if order else arrow_type
            formats.append(ValueFormat(family, temporal, parser, fast_type, order))
    formats.append(ValueFormat("clock", r"^\d", datetime_parsing.parse_times_of_day))
    formats.append(ValueFormat("duration", r"^-?[\dP]", datetime_parsing.parse_durations))
    # Among identifiers such as 01 and 02, as among numbers, NA is no name.
    return (*formats, ValueFormat("identifier", r"^\d+$", _parse_identifiers), TEXT)


def _parse_with_arrow(cells: Cells, data_type: pa.DataType) -> pa.Array | None:
    """Return `cells` cast by Arrow, or None. Arrow rejects NA and keeps NaN, so both are nulled."""
    for form in ("clean",) if _contains_any(cells.raw, "Nn") else ("raw", "clean"):
        with suppress(pa.ArrowInvalid):
            return _cast_text(getattr(cells, form), data_type)
    return None


def _contains_any(text: pa.Array, characters: str) -> bool:
    """Return whether the buffer of `text` contains any of `characters`, faster than a regex.

    Data under a null or outside a slice can give a false positive.
    """
    content = bytes(text.buffers()[2] or b"")
    is_ascii = content.isascii()
    return any(c.encode() in content for c in characters if c.isascii() or not is_ascii)


def _cast_text(text: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Return `text` cast to `data_type`. A failing cast scans everything, so try a sample first."""
    text[:_SAMPLE_SIZE].cast(data_type)
    return text.cast(data_type)


def _parse_numbers(text: pa.Array, mark: str) -> pa.Array:
    group = "," if mark == "." else "."
    if not _contains_any(text, group + _SPACERS):
        with suppress(pa.ArrowInvalid):
            return _cast_text(pc.replace_substring(text, mark, "."), pa.float64())
    if _contains_any(text, "０１２３４５６７８９"):
        text = pa.array([value and normalize_text(value) for value in text.to_pylist()], text.type)
    if _contains_any(text, "$€£¥−–dD(") or pc.ends_with(text, "-").true_count:
        for pattern, replacement in _SUBSTITUTIONS.items():
            text = pc.replace_substring_regex(text, pattern, replacement)
    grouped = rf"[1-9](\d{{0,2}}([{group}{_SPACERS}]\d{{3}})+|\d?([{group}]\d\d)+[{group}]\d{{3}})"
    number = rf"(\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+"
    fits = pc.match_substring_regex(text, rf"(?i)^[-+]?(({number})(e[-+]?\d+)?|inf|infinity)$")
    text = pc.if_else(fits, text, None)
    for group_mark in group + _SPACERS:
        if _contains_any(text, group_mark):
            text = pc.replace_substring(text, group_mark, "")
    return pc.replace_substring(text, mark, ".").cast(pa.float64())


def _parse_percent(text: pa.Array, mark: str) -> pa.Array:
    marked = pc.if_else(pc.ends_with(text, "%"), text, None)
    return _parse_numbers(pc.utf8_rtrim(marked, f"%{_PADDING}"), mark)


def _parse_identifiers(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.ascii_is_decimal(text), text, None)


def _parse_booleans(text: pa.Array) -> pa.Array:
    return pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"])).cast(pa.bool_())


def _clean_text(cells: Cells) -> pa.Array:
    text = cells.trimmed
    if pc.string_is_ascii(text).false_count:
        encoded = text.dictionary_encode()
        distinct = [normalize_text(value) for value in encoded.dictionary.to_pylist()]
        text = pa.array(distinct, text.type).take(encoded.indices)
    return pc.if_else(is_null, None, text) if (is_null := pc.equal(text, "")).true_count else text
