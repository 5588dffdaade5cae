"""Locate the table among the titles, units, comments and totals of a text file or sheet."""

import re
from collections.abc import Callable, Iterator

import pyarrow as pa

from fanobound.errors import InputError, format_list
from fanobound.schema import Diagnostic
from fanobound.tables.headers import extract_names, find_header, merge_header_levels
from fanobound.tables.row_patterns import DataProfile, Row, is_comment, is_unit, is_value, is_word
from fanobound.tables.source import Columns, clean_names, format_row

HEAD_ROWS = 1200

_TOTAL = re.compile(
    r"(?i)(grand |sub ?)?(totals?(?-i: [a-z].*)?|summe|sum|gesamt|mean|average|avg)"
    r"(\W*| \d{4}.*| \(.*)"
)
_STATISTIC = re.compile(r"(?i)(median|min(imum)?|max(imum)?|count|std|sd)\W*")
"""A single such word may be a label, such as a station name."""
_HEADER_NOTE = Diagnostic("Lines that repeat the header were skipped.", "rows_skipped")
_COMMENT_NOTE = Diagnostic("Comment lines among the data were skipped.", "rows_skipped")
_PADDING_NOTE = Diagnostic("Rows that end early were filled with blanks.", "rows_padded")


class Layout:
    """The header, the column names and the first data row, inferred from a file's first rows."""

    def __init__(
        self, head: list[Row], index: int | None, aligned: bool = False, row_numbers: bool = False
    ) -> None:
        """Find the header in `head`, unless its `index` is given; -1 means that there is none.

        `aligned` rows are separated by spaces. With `row_numbers`, a row may start with an
        unnamed row number.
        """
        if index is not None and index >= len(head):
            message = "The option header_line is past the end of the file."
            raise InputError(message, "out_of_range", "header_line")
        data_rows = head if index is None else head[index + 1 :] or head
        self.body = body = DataProfile(data_rows, aligned)
        self._is_explicit = index is not None
        if index is None:
            head, index = merge_header_levels(head, body) or (head, find_header(head, body))
        self.header_index, self.header = index, head[index] if index >= 0 else []
        self.start = index + 1
        """The index of the first data row."""
        while self.start < len(head) and self._is_preamble(head[self.start]):
            self.start += 1

        raw_names = [""] * body.width
        if self.header:
            raw_names = extract_names(head, index, self.start, body, row_numbers)
        used = {index for row in head[self.start :] for index, cell in enumerate(row) if cell}
        kept_names = {index: name for index, name in enumerate(raw_names) if name or index in used}
        if not kept_names:
            raise InputError("The file is empty.", "empty_file")
        preamble = [row for row in head[: self.start] if row is not self.header]
        self.notes = _describe_skipped(preamble, "above")
        names = clean_names(kept_names.values(), self.notes if self.header else [])
        self.names = dict(zip(kept_names, names, strict=True))
        """By field index. A field with no name is empty, as after a trailing separator."""
        if not self.header:
            message = "No line names the columns, so they are called column_1 and so on."
            self.notes.append(Diagnostic(message, "header_missing", "header_line"))
        elif body.has_values(self.header):
            message = f"The names, some of them numbers, are {format_row(self.header)}."
            self.notes.append(Diagnostic(message, "numeric_header", "header_line"))

    def read_columns(self, rows: list[Row], locate: Callable[[int], str], is_last: bool) -> Columns:
        """Return the data in `rows` as text columns.

        `locate` formats a row index for an error message. `is_last` enables footer detection.
        """
        end = len(rows)
        while is_last and end and self._is_footer(rows[end - 1], rows[max(0, end - 50) : end + 5]):
            end -= 1
        notes = set(_describe_skipped(rows[end:], "below"))
        data = list(self._iter_data(rows[:end], locate, notes))
        self.notes.extend(notes)
        cells = {name: [row[index] or None for row in data] for index, name in self.names.items()}
        return {name: pa.array(column, pa.string()) for name, column in cells.items()}

    def _iter_data(
        self, rows: list[Row], locate: Callable[[int], str], notes: set
    ) -> Iterator[Row]:
        width = max(self.names) + 1
        unnamed = [index for index in range(width) if index not in self.names]
        # Without a time column the row index is the time, so empty rows must be kept.
        keeps_empty_rows = len(self.names) == 1 or self.body.is_timeless
        for row_index, row in enumerate(rows):
            if not any(row):
                if keeps_empty_rows and len(row) >= width - (width == 1):
                    yield [""] * width
            elif row == self.header and not self.body.has_values(row):
                notes.add(_HEADER_NOTE)
            elif self.body.is_comment_row(row):
                notes.add(_COMMENT_NOTE)
            elif len(row) < width and self.body.is_missing_only_text(row):
                notes.add(_PADDING_NOTE)
                yield row + [""] * (width - len(row))
            elif len(row) < width or any(row[width:]) or any(row[index] for index in unnamed):
                raise InputError(
                    f"{locate(row_index)} has {len(row)} fields that do not line up with the "
                    f"{len(self.names)} columns: {format_row(row)}. Give every line the same "
                    "fields, or read the file with the option separator or header_line.",
                    "field_count_mismatch",
                )
            else:
                yield row

    def _is_footer(self, row: Row, neighbors: list[Row]) -> bool:
        """Return whether a trailing `row` cannot be data: it is blank, a footnote or a total."""
        body, is_short = self.body, len(row) <= max(self.names)
        index, label = next(((index, cell) for index, cell in enumerate(row) if cell), (0, ""))
        if not is_word(label):
            return not label
        if not body.value_columns:
            return len(row) == 1 < len(self.names)
        labels = [other[index] for other in neighbors if len(other) > index]
        if labels.count(label) > 1:
            return False
        if len(self.names) == 1:
            return is_comment(row) or " " in label
        if any(is_value(cell) for i, cell in enumerate(row) if i in body.date_columns):
            return False
        summary_count = sum(bool(_STATISTIC.fullmatch(s) or _TOTAL.fullmatch(s)) for s in labels)
        is_statistic = _STATISTIC.fullmatch(label) and (body.date_columns or summary_count > 1)
        if is_statistic or _TOTAL.fullmatch(label):
            return True
        if index in body.value_columns:
            return is_short or (index == 0 and 0 in body.time_columns) or not body.has_values(row)
        return not body.has_values(row) and bool(is_short or re.search(r"[:#`]| .* ", label))

    def _is_preamble(self, row: Row) -> bool:
        """Return whether `row`, above the data, is blank, a comment, a title, units or a ruler."""
        body = self.body
        if not any(row):
            return not (self.header and len(row) == body.width and body.is_timeless)
        if body.is_comment_row(row):
            return True
        if not self.header:
            is_full = self._is_explicit and len(row) == body.width
            is_title = body.value_columns and not body.has_values(row)
            return not (body.is_data(row) or (is_full and not is_title))
        words = [cell for i, cell in enumerate(row) if i in body.value_columns and is_word(cell)]
        if all(map(is_unit, filter(None, row))) and (words or not body.has_values(row)):
            return bool(body.value_columns)
        may_be_data = body.width == 1 or (body.has_single_value and all(row))
        is_text = bool(words) and not body.count_matches(row)[0]
        return is_text and (not may_be_data or all(map(is_unit, words)))


def _describe_skipped(rows: list[Row], side: str) -> list[Diagnostic]:
    texts = [format_row(row) for row in rows if any(row)]
    message = f"Skipped {side} the data: {format_list(texts, 4)}."
    return [Diagnostic(message, "rows_skipped")] if texts else []
