"""Classify cells and rows, to distinguish data from headers, units and comments."""

import re
from collections import Counter
from itertools import pairwise

from fanobound.tables.value_formats import NULL_TOKENS

Row = list[str]

_DATE = re.compile(
    r"(?i)(\d{1,4}[-/年]\d|\d+\.\d+\.\d|\d+:\d\d|\d{8}[-T_ ]\d|\d{4}-?[QWM]\d|Q\d\W?\d{4}"
    r"|PT?\d+[DHS]$|\d+ days?\b|(\w{3,9},? )?\d\d?\w{0,2}[- ]?[a-z]{3,9}[-, ]*\d\d"
    r"|(\w{3,9},? )?(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z.]*[- ]\d)"
)
_NUMBER = re.compile(r"(?i)[-+−(]?([.,]?\d([\d.,'’]|\s\d{3})*([ed][-+]?\d+)?[-%)]?|inf)|true|false")
_ONE_VALUE = re.compile(r"\W?\d+([.,\s]\d{3})*([.,]\d+)?\W?|.*([A-Za-z]{3}.*\b\d{4}|:\d\d,\d{3})")
_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|[-=_:+ ]+|1|%|°.*|deg.*|\w{1,3}[23²³]?/\w{1,3}[23²³]?|\w+ \w+-\d|\d+[sdn]"
    r"|[mck]m|[hk]?pa|mb|kts?|[km]wh?|cfs|ppm|utc|yr|mo|dy|hr|mn|sec|units?|yyyy.mm.dd.*"
    r"|\w*met(re|er)s|inches|feet|celsius|kelvin|fahrenheit|percent|knots|cumecs"
)


def is_value(cell: str) -> bool:
    """Return whether `cell` is a number, boolean, date, time or duration."""
    return len(cell) < 48 and bool(_NUMBER.fullmatch(cell) or _DATE.match(cell))


def is_word(cell: str) -> bool:
    """Return whether `cell` is text: neither a value nor a null token."""
    return not is_value(cell) and cell.lower() not in NULL_TOKENS


def is_unit(cell: str) -> bool:
    """Return whether `cell` is a unit of measurement or a ruler such as "----"."""
    return bool(_UNIT.fullmatch(cell))


def has_multiple_values(cell: str) -> bool:
    """Return whether `cell` has a value followed by a number, as unsplit fields would."""
    *before, last = re.split(r"[\s,;|]+", cell)
    is_multiple = _NUMBER.fullmatch(last) and any(map(is_value, before[:1] + before[-1:]))
    return bool(is_multiple) and not _ONE_VALUE.fullmatch(cell)


def is_comment(row: Row) -> bool:
    """Return whether `row` starts with a comment marker."""
    first = row[0] if row else ""
    return first.startswith(("#", "//", "% ", "%%", "```")) and first.lower() not in NULL_TOKENS


def count_filled(row: Row) -> int:
    """Return the number of non-empty cells in `row`."""
    return len(row) - row.count("")


class DataProfile:
    """The width and column types of the data rows, sampled from the end of a file's `head`."""

    def __init__(self, head: list[Row], aligned: bool) -> None:
        self.aligned = aligned
        rows = [row for row in head if any(row) and not is_comment(row)]
        rows = rows or [row for row in head if any(row)] or [[""]]
        value_rows = [row for row in rows if any(map(is_value, row[:20]))] or rows
        sample = value_rows[len(value_rows) // 3 :]
        sample = sample[:: 1 + len(sample) // 25]
        self.width, modal_count = Counter(map(len, sample)).most_common(1)[0]
        self.regularity = modal_count / len(sample)
        self.rows = [row for row in sample if len(row) == self.width]
        raw_columns = list(zip(*self.rows, strict=True))
        self.is_used = [any(column) for column in raw_columns]
        columns = [[c for c in column if c.lower() not in NULL_TOKENS] for column in raw_columns]
        tails = enumerate(column[-7:] for column in columns)
        values = {i for i, cells in tails if 0 < len(cells) <= 2 * sum(map(is_value, cells))}
        self.value_columns = values
        self.text_columns = {index for index, column in enumerate(columns) if column} - values
        self.date_columns = {i for i in values if any(map(_DATE.match, columns[i][:3]))}
        # Columns that could be the time: dates, or increasing numbers.
        self.time_columns = self.date_columns | {i for i in values if is_increasing(columns[i])}
        # Whether the first column is a counter, such as a year or a row number.
        first = columns[0]
        self.has_counter = "".join(first).isdecimal() and first == sorted(first, key=float)
        # Numbers alone, none of which could be a time: the row index is the time.
        self.is_timeless = not (self.time_columns or self.text_columns)
        # Labels and one column of values, where a word for a value makes a row like a header.
        self.has_single_value = len(self.value_columns) == 1 and bool(self.text_columns)
        # Columns of labels that repeat, such as stations.
        self.label_counts = {
            index: Counter(row[index] for row in rows if len(row) > index)
            for index in self.text_columns
            if 2 * len(set(columns[index])) <= len(columns[index])
        }

    def count_matches(self, row: Row) -> tuple[int, int]:
        """Return how many cells of `row` match their column's data, and how many do not."""
        matches = [
            is_value(cell) and (index in self.date_columns) == bool(_DATE.match(cell))
            if index in self.value_columns
            else self.label_counts[index][cell] > 1
            for index, cell in enumerate(row)
            if cell.lower() not in NULL_TOKENS
            and (index in self.value_columns or index in self.label_counts)
        ]
        return sum(matches), len(matches) - sum(matches)

    def is_data(self, row: Row) -> bool:
        """Return whether `row` starts with a date, or has no cell that mismatches its column."""
        has_date = 0 in self.date_columns and any(map(_DATE.match, row[:1]))
        return not self.is_title(row) and (has_date or not self.count_matches(row)[1])

    def has_values(self, row: Row) -> bool:
        """Return whether `row` has a value in any value column."""
        return any(is_value(cell) for index, cell in enumerate(row) if index in self.value_columns)

    def is_missing_only_text(self, row: Row) -> bool:
        """Return whether `row` omits only trailing text columns, such as optional remarks."""
        if self.aligned or not self.value_columns or max(self.value_columns) >= len(row):
            return False
        return not any(is_word(row[index]) for index in self.value_columns)

    def is_comment_row(self, row: Row) -> bool:
        """Return whether `row` is a comment, and not data with a label such as "#1"."""
        return is_comment(row) and (len(row) != self.width or 0 in self.value_columns)

    def is_title(self, row: Row) -> bool:
        """Return whether `row` is neither data nor a header, such as a station and its location."""
        if not self.value_columns or (self.is_missing_only_text(row) and len(row) < self.width):
            return False
        if len(row) == self.width:
            # A counter has no fractional part.
            has_fraction = bool(re.match(r"-?\d+\.\d*[1-9]", row[0]))
            return self.has_counter and len(self.rows) > 5 and has_fraction
        missing, extra = sum(self.is_used[len(row) :]), count_filled(row) - self.width
        if missing > 1 or (extra > 1 and sum(map(is_word, row)) > len(self.text_columns)):
            return self.aligned or any(map(is_value, row))
        return missing == 1 and is_value(row[0])

    def is_wide(self, row: Row) -> bool:
        """Return whether `row` fills at least half of the columns in use."""
        return 2 * count_filled(row) >= sum(self.is_used) + (len(row) < self.width - 1) and any(row)


def is_increasing(cells: list[str]) -> bool:
    """Return whether `cells` are strictly increasing numbers."""
    try:
        return all(float(a) < float(b) for a, b in pairwise(cells))
    except ValueError:
        return False
