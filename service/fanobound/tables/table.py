"""A table of typed columns that are read on demand, so that a job holds only those it uses."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import DTypeLike

from fanobound.errors import InputError, make_unknown_column_error
from fanobound.schema import Diagnostic
from fanobound.tables.options import Reading
from fanobound.tables.source import wrap_errors

CHUNK_ROWS = 2**18
KEPT_AS_TEXT = "column_kept_as_text"
_SCHEMA_NOTE_CODES = ("column_renamed", "column_kept_as_numbers", KEPT_AS_TEXT)
_NAMING_OPTIONS = {"encoding", "separator", "header_line", "sheet"}

RowNumber = Callable[[int], int]
"""Maps a row index to its number in messages, which counts the rows that `where` excluded."""


def to_one_based(row: int) -> int:
    """Return the one-based number of the zero-based index `row`."""
    return row + 1


def is_text(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is a string type, or a dictionary of one."""
    if pa.types.is_dictionary(data_type):
        data_type = data_type.value_type
    return data_type in (pa.string(), pa.large_string(), pa.string_view())


@dataclass(frozen=True)
class Table:
    """Columns of booleans, numbers, text, dates, timestamps or durations. Blanks are null."""

    schema: pa.Schema
    row_count: int
    read_chunks: Callable[[str], Iterable[pa.Array]]
    sha256: str | None = None
    """The hash of the source file."""
    reading: Reading | None = None
    """How that file was read."""
    extreme_texts: Mapping[bytes, bytes] | None = None
    """The source text of each column's minimum and maximum, as in `height=99.0`: `99.00`."""
    row_number: RowNumber = to_one_based

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """What was skipped, masked or assumed, without the notes on column names and types."""
        notes = self.reading.diagnostics if self.reading else []
        return [note for note in notes if note.code not in _SCHEMA_NOTE_CODES]

    @property
    def notes(self) -> list[str]:
        """The messages of `diagnostics`."""
        return [note.message for note in self.diagnostics]

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Self:
        """Return a table that shares the memory of an Arrow `table`."""
        return cls(table.schema, table.num_rows, lambda name: table[name].chunks)

    @classmethod
    def from_parquet(
        cls, path: Path | pa.NativeFile, sha256: str | None = None, reading: Reading | None = None
    ) -> Self:
        """Return a table that reads each column from the Parquet file `path` on demand."""
        metadata = pq.read_metadata(path)
        schema = metadata.schema.to_arrow_schema()

        def read_chunks(name: str) -> Iterator[pa.Array]:
            guard = wrap_errors(f"Column {name!r} of the Parquet file is damaged.")
            with pq.ParquetFile(path, metadata=metadata, pre_buffer=False) as file, guard:
                # By position, since a name with a dot in it would be taken for a path.
                groups, indexes = range(metadata.num_row_groups), [schema.get_field_index(name)]
                batches = file.reader.iter_batches(CHUNK_ROWS, groups, indexes, use_threads=False)
                yield from (batch.column(0) for batch in batches)

        return cls(schema, metadata.num_rows, read_chunks, sha256, reading, metadata.metadata)

    def to_single_column(self, name: str, column: pa.ChunkedArray) -> Self:
        """Return a table with the same row numbering and only `column`, called `name`."""
        return replace(self.from_arrow(pa.table({name: column})), row_number=self.row_number)

    def require_column(self, name: str) -> None:
        """Raise `InputError` if there is no column `name`."""
        if name not in self.schema.names:
            error = make_unknown_column_error(name, self.schema.names)
            raise InputError(f"{error}{self.describe_reading()}", error.code)

    def describe_reading(self) -> str:
        """Return a sentence, after a space, with the read options that decided the names."""
        options = self.reading.model_dump(include=_NAMING_OPTIONS) if self.reading else {}
        listed = ", ".join(f"{k}={v!r}" for k, v in options.items() if v is not None)
        return listed and f" The file was read with the options {listed}."

    def get_type(self, name: str) -> pa.DataType:
        """Return the Arrow type of column `name`."""
        self.require_column(name)
        return self.schema.field(name).type

    def get_unit(self, name: str) -> str:
        """Return the declared unit of column `name`, or an empty string."""
        return (self.schema.field(name).metadata or {}).get(b"unit", b"").decode(errors="replace")

    def read_column(self, name: str) -> pa.ChunkedArray:
        """Return all chunks of column `name`."""
        data_type = self.get_type(name)
        return pa.chunked_array(self.read_chunks(name), data_type)

    def read_array(
        self, name: str, dtype: DTypeLike, convert: Callable[[pa.Array], pa.Array] = lambda x: x
    ) -> np.ndarray:
        """Return column `name` as a NumPy array of `dtype`, with NaN for null.

        `convert` is applied chunk by chunk, so a large column is never held twice. The result may
        share the caller's memory and must not be modified.
        """
        self.require_column(name)
        values, start = np.empty(self.row_count, dtype), 0
        data_type = pa.from_numpy_dtype(values.dtype)
        for chunk in self.read_chunks(name):
            converted = convert(chunk).cast(data_type, safe=False).to_numpy(zero_copy_only=False)
            if len(chunk) == self.row_count:
                return converted
            values[start : start + len(chunk)] = converted
            start += len(chunk)
        return values
