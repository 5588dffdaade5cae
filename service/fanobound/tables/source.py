"""The interface of every format's reader, and helpers for column names and cell text."""

import errno
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fanobound.errors import InputError
from fanobound.schema import Diagnostic
from fanobound.tables.options import Reading

Columns = dict[str, pa.Array]
Notes = list[Diagnostic]

NO_ROWS = "The file has no rows of data."
CHUNK_CELLS = 500_000
_SYSTEM_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ENOMEM, errno.EMFILE, errno.ENOENT)
_TO_HALFWIDTH = {0xA0: 0x20} | {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
_LIKE_THOUSANDS = r"^(-?[1-9]\d{0,2}\.\d{3})$"


@dataclass(frozen=True)
class Source:
    """A table as chunks that can be iterated more than once."""

    reading: Reading
    iter_chunks: Callable[[], Iterable[Any]]
    read_chunk: Callable[[Any], Columns]
    """Reads one chunk, on any thread. It may append to `reading.diagnostics`."""
    units: dict[str, str] = field(default_factory=dict)
    """The units that the file declares, by column."""


@contextmanager
def wrap_errors(message: str) -> Iterator[None]:
    """Raise `InputError(message)` for a library's error on a corrupt file.

    The library's message would expose the file's path. Errors in `_SYSTEM_ERRNOS` pass through.
    """
    try:
        yield
    except Exception as error:
        is_expected = isinstance(error, InputError | MemoryError)
        if is_expected or getattr(error, "errno", None) in _SYSTEM_ERRNOS:
            raise
        raise InputError(message, "corrupt_file") from None


def clean_names(raw_names: Iterable[object], notes: Notes) -> list[str]:
    """Return trimmed, non-empty, unique names, and append a note to `notes` for each rename."""
    names = [str(name).strip(" \t\r\n\0\xa0\ufeff") for name in raw_names]
    names = [re.sub(r"\s*\n\s*", " ", unicodedata.normalize("NFC", name)) for name in names]
    reserved, seen = set(names), set()
    for index, name in enumerate(names):
        if not name or name in seen:
            new_name = f"{name or 'column'}_{index + 1}"
            while new_name in reserved:
                new_name += "_"
            reserved.add(new_name)
            names[index] = new_name
            cause = f"repeats the name {name!r}" if name else "has no name"
            message = f"Column {index + 1} {cause}, so it is called {new_name!r}."
            notes.append(Diagnostic(message, "column_renamed"))
        seen.add(name)
    return names


def map_by_name(pairs: list[tuple[Any, Any]], notes: Notes) -> dict[str, Any]:
    """Return (name, column) `pairs` as a dict with unique names."""
    names = clean_names((name for name, _ in pairs), notes)
    return {name: column for name, (_, column) in zip(names, pairs, strict=True)}


def normalize_text(text: str) -> str:
    """Return `text` in NFC with half-width ASCII, so that equal-looking names are one series."""
    return unicodedata.normalize("NFC", text).translate(_TO_HALFWIDTH)


def format_cell(value: object) -> str:
    """Return a typed cell as text that parses back only to the same value."""
    if isinstance(value, float):
        return re.sub(_LIKE_THOUSANDS, r"\g<1>0", str(value).removesuffix(".0"))
    if isinstance(value, timedelta):
        return f"{'-' * (value.days < 0)}PT{abs(value.total_seconds()):f}S".replace(".000000", "")
    return "" if value is None else str(value).strip()


def to_text_array(values: Sequence[object]) -> pa.Array:
    """Return `format_cell` of every value, with a fast path for all floats or all strings."""
    types = set(map(type, values)) - {type(None)}
    if types == {float}:
        text = pa.array(values, pa.float64()).cast(pa.string())
        return pc.replace_substring_regex(text, _LIKE_THOUSANDS, r"\10")
    if types - {str}:
        values = [None if value is None else format_cell(value) for value in values]
    return pa.array(values, pa.string())


def format_row(row: list[str]) -> str:
    """Return the non-empty cells of `row`, joined and quoted for a message."""
    return quote_value(" | ".join(filter(None, row)))


def quote_value(text: object) -> str:
    """Return `text` quoted and truncated to 80 characters, for a message."""
    text = str(text)
    return repr(text if len(text) <= 80 else f"{text[:77]}...")
