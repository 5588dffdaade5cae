"""Read delimited and space-aligned text.

Arrow parses each block that holds only regular rows. A block with anything else, such as a comment
or a short line, is parsed again row by row, and `Layout` classifies each row.
"""

import csv
import io
import re
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from pathlib import Path
from statistics import median_high

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow

from fanobound.errors import InputError
from fanobound.tables.layout import HEAD_ROWS, Layout
from fanobound.tables.options import Reading, ReadLimits, ReadOptions
from fanobound.tables.row_patterns import Row, has_multiple_values
from fanobound.tables.source import Columns, Source
from fanobound.tables.text_blocks import BLOCK_BYTES, Block, count_byte, iter_blocks, read_head


@dataclass(frozen=True)
class Dialect:
    """How a line is split into fields. `name` is reported as `Reading.separator`."""

    name: str
    delimiter: str = "\t"
    regex: str | None = None
    """For space-aligned text: matches one field."""

    def split_rows(self, text: str, strict: bool = True) -> tuple[list[Row], list[int]]:
        """Return the rows of trimmed cells, and the line count before each row and after the last.

        Parsing stops before a field with an unclosed quote.
        """
        lines = io.StringIO(text, newline="\n")
        if self.regex:
            rows = [[cell.strip('"') for cell in re.findall(self.regex, line)] for line in lines]
            return rows, list(range(len(rows) + 1))
        # A quote in a comment opens nothing, and blanks may follow a closing quote.
        padding = re.compile(f'(?<=") +(?=[{re.escape(self.delimiter)}\r\n])')
        cleaned = (s.replace('"', "") if s.startswith("# ") else padding.sub("", s) for s in lines)
        reader = csv.reader(cleaned, delimiter=self.delimiter, skipinitialspace=True, strict=strict)
        rows, offsets = [], [0]
        with suppress(csv.Error):
            for row in reader:
                rows.append([cell.strip() for cell in row])
                offsets.append(reader.line_num)
        return rows, offsets


_SINGLE_SPACE = Dialect("space", regex=r'"[^"]*"|\S+')
_TIMESTAMPED = Dialect("space", regex=r'"[^"]*"|\d+[-/.]\d+[-/.]\d+ \d+:\S+(?: [AP]M)?|\S+')
_MULTI_SPACE = Dialect("space", regex=r"\S+(?: \S+)*")
_ALIGNED = (_SINGLE_SPACE, _TIMESTAMPED, _MULTI_SPACE)
_ONE_COLUMN = Dialect("none", "\x1f")


def read_text(path: Path, options: ReadOptions, limits: ReadLimits) -> Source:
    """Return a UTF-8 text file as a `Source`, after detecting its dialect and layout."""
    text = read_head(path, (options.header_line or 0) + 12, HEAD_ROWS)
    dialect, layout, offsets = _detect_layout(text, options, limits)
    limits.enforce_limit("columns", len(layout.names))
    header_line = offsets[layout.header_index] + 1 if layout.header else 0
    reading = Reading(format="text", separator=dialect.name, header_line=header_line)
    reading.diagnostics = layout.notes

    def read_chunk(chunk: Block) -> Columns:
        block, first_line, is_last = chunk
        if not is_last and (columns := _parse_regular_block(block, dialect, layout)):
            return columns
        text = block.decode().replace("\ufeff", "").rstrip("\x1a\0")
        rows, offsets = dialect.split_rows(text)
        if offsets[-1] < text.rstrip().count("\n") + bool(text.strip()):
            raise InputError(
                f"Line {first_line + offsets[-1]} has a quote that is not closed where its field "
                'ends. Close it, and write a quote within a field as "".',
                "unclosed_quote",
            )
        base = first_line - 1
        return layout.read_columns(rows, lambda i: f"Line {base + offsets[i + 1]}", is_last)

    block_bytes = max(BLOCK_BYTES, 2048 * len(layout.names))
    chunks = partial(iter_blocks, path, offsets[layout.start], block_bytes, quoted=True)
    return Source(reading, chunks, read_chunk)


def _list_dialects(text: str, separator: str | None) -> list[Dialect]:
    if declared := re.match(r'"?sep=([^\w"])', text):
        separator = separator or declared[1]
    if separator in ("space", " "):
        return list(_ALIGNED)
    chars = [separator.replace("tab", "\t")] if separator else [c for c in "\t;|," if c in text]
    delimited = [Dialect(char.replace("\t", "tab"), char) for char in chars]
    return delimited if separator else [*delimited, *_ALIGNED, _ONE_COLUMN]


def _detect_layout(
    text: str, options: ReadOptions, limits: ReadLimits
) -> tuple[Dialect, Layout, list[int]]:
    """Return the dialect with the most regular table, its layout and each row's line offset."""
    # R quotes its row numbers, and pandas indents the header past them.
    has_row_numbers = bool(re.match(r'(".*\n"\d+"| {2,}\S.*\n\d+ )', text))
    candidates: list[tuple[tuple[bool, ...], Dialect, Layout, list[int]]] = []
    errors, header_line = [], options.header_line
    for dialect in (dialects := _list_dialects(text, options.separator)):
        # A quoting error in the data is raised later, when its block is parsed.
        head, offsets = dialect.split_rows(text, strict=False)
        head = [[] if row[:1] and row[0].startswith("sep=") else row for row in head]
        widths = [len(row) for row in head if any(row) and not row[0].startswith("#")] or [1]
        width = max(median_high(widths), median_high(widths[-7:]))
        if width == 1 and dialect is not dialects[-1]:
            continue
        if not dialect.regex or not candidates:
            limits.enforce_limit("columns", width - 1)
        header_index = None if header_line is None else bisect_left(offsets, header_line) - 1
        try:
            layout = Layout(head, header_index, bool(dialect.regex), has_row_numbers)
        except InputError as error:
            errors.append(error)
            continue
        score = _score_dialect(dialect, layout)
        # If a likelier dialect failed, accept this one only if it meets the first criterion.
        if not errors or score[0]:
            candidates.append((score, dialect, layout, offsets))
        if all(score):
            break
    if not candidates:
        raise errors[0]
    return max(candidates, key=lambda entry: entry[0])[1:]


def _score_dialect(dialect: Dialect, layout: Layout) -> tuple[bool, ...]:
    """Return the criteria that `dialect` meets, the most important first."""
    body, has_values = layout.body, bool(layout.body.value_columns)
    has_header = bool(layout.header) and len(layout.header) >= len(layout.names) - 1
    is_regular = body.regularity > 0.8 and max(layout.names) < body.width
    if dialect in (_MULTI_SPACE, _ONE_COLUMN) and any(map(has_multiple_values, chain(*body.rows))):
        return (False,)
    if dialect is _ONE_COLUMN:
        # Fields that hold a separator are more likely a ragged table than a single column.
        is_regular = not any(re.search("[;\t]|,.*,", row[0]) for row in body.rows)
        has_header = has_header and not re.search("[,;\t]", layout.header[0])
    is_delimited = not dialect.regex and dialect is not _ONE_COLUMN
    is_table, has_data = has_values and has_header, has_values and is_regular
    return is_table and is_regular, is_table, has_data, has_header, is_delimited, is_regular


def _parse_regular_block(block: bytes, dialect: Dialect, layout: Layout) -> Columns:
    """Return the columns of `block`, or an empty dict if it must be parsed row by row."""
    has_quotes = b'"' in block
    if dialect.regex:
        if dialect is not _SINGLE_SPACE or has_quotes:
            return {}
        block = _convert_spaces_to_tabs(block)
    keys = [str(index) for index in range(max(layout.body.width, max(layout.names) + 1))]
    read = arrow.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=keys)
    parse = arrow.ParseOptions(delimiter=dialect.delimiter, ignore_empty_lines=False)
    types = dict.fromkeys(keys, pa.string())
    convert = arrow.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
    try:
        table = arrow.read_csv(pa.BufferReader(block), read, parse, convert)
    except pa.ArrowInvalid:
        return {}
    columns = [column.chunk(0) for column in table.columns]
    # A quote may hide a line's end or be left open; after a space, Arrow takes it for text.
    if has_quotes and (
        table.num_rows != count_byte(block, b"\n")
        or block[block.rfind(b"\n", 0, -1) + 1 :].count(b'"') % 2
        or any(pc.starts_with(column, " ").true_count for column in columns)
    ):
        return {}
    if _has_irregular_rows(columns, layout):
        return {}
    return {name: columns[index] for index, name in layout.names.items()}


def _has_irregular_rows(columns: list[pa.Array], layout: Layout) -> bool:
    """Return whether any row may be empty, a comment, a repeated header or too long."""
    unnamed = (column for index, column in enumerate(columns) if index not in layout.names)
    if any(column.null_count < len(column) for column in unnamed):
        return True
    nulls = (column.is_null() for column in columns)
    if all(column.null_count for column in columns) and reduce(pc.and_, nulls).true_count:
        return True
    index, name = next(((i, name) for i, name in enumerate(layout.header) if name), (0, "#"))
    if pc.ends_with(columns[min(index, len(columns) - 1)], name).true_count:
        return True
    # In ASCII, whitespace and comment markers sort before the digits, except the backtick.
    is_suspect = pc.or_(pc.less(columns[0], "0"), pc.starts_with(columns[0], "`"))
    return pc.match_substring_regex(columns[0].filter(is_suspect), r"^\s*([#%/`]|$)").true_count > 0


def _convert_spaces_to_tabs(block: bytes) -> bytes:
    lines = pc.split_pattern(pa.array([block.removesuffix(b"\n")], pa.string()), "\n").flatten()
    fields = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    joined = pa.ListArray.from_arrays([0, len(lines)], pc.binary_join(fields, "\t"))
    return pc.binary_join(joined, "\n")[0].as_buffer().to_pybytes() + b"\n"
