"""Find the header row, and derive the column names from it and the rows around it."""

import re
from collections.abc import Iterator
from itertools import accumulate

from fanobound.errors import InputError
from fanobound.tables.row_patterns import (
    DataProfile,
    Row,
    count_filled,
    is_comment,
    is_increasing,
    is_unit,
    is_value,
    is_word,
)
from fanobound.tables.source import format_row

_MEASUREMENT = re.compile(r"-?[1-9]\d*[.,]\d\d")


def merge_header_levels(head: list[Row], body: DataProfile) -> tuple[list[Row], int] | None:
    """Return `head` with a pandas multi-level header merged into one row, and that row's index.

    pandas writes one row per level, then a row that names only the index. Return None for any other
    header.
    """
    for index, row in enumerate(head[2:5], 2):
        depth, above = count_filled(row), head[:index]
        is_index_row = 0 < depth < body.width == len(row) and all(row[:depth])
        if not is_index_row or body.count_matches(row)[0]:
            continue
        is_nested = all(len(r) == len(row) and any(r[depth:]) and not is_value(r[0]) for r in above)
        is_nested &= is_word(row[0]) and not is_unit(row[0])
        if is_nested and (0 in body.value_columns or not body.has_values(above[-1])):
            # The level with the most words gives the names, and the others disambiguate duplicates.
            levels = [*map(_fill_forward, above[:-1]), above[-1]]
            main = max(levels[::-1], key=lambda level: (sum(map(is_word, level)), len(set(level))))
            joined = ["_".join(filter(None, parts)) for parts in zip(*levels, strict=True)]
            names = [n if n and main.count(n) == 1 else joined[i] for i, n in enumerate(main)]
            return [*[[]] * index, row[:depth] + names[depth:], *head[index + 1 :]], index
    return None


def find_header(head: list[Row], body: DataProfile) -> int:
    """Return the index of the row above the data that most resembles a header, or -1."""
    ranked: list[tuple[int, ...]] = []
    for index, row in enumerate(head):
        cells = _strip_marker(row)
        if not body.is_wide(cells) or body.is_title(cells):
            continue
        if not body.value_columns and not is_comment(row) and len(row) >= body.width - 1:
            if count_filled(row) >= sum(body.is_used) - 1 + (body.width == 2 and bool(row[0])):
                return index
            continue
        fits = len(cells) >= body.width - 1 and not any(cells[body.width :])
        has_values, is_numbered = body.has_values(cells), _has_numeric_names(cells, body)
        if fits and has_values and body.is_data(cells) and not is_comment(row):
            if is_numbered and not ranked:
                return index
            if not _is_new_table(head[index + 1 : index + 5], head[:index], body):
                break
            ranked.clear()
            continue
        # After a word where the time belongs, increasing numbers are names, and others data.
        has_time_label = (0 in body.time_columns or body.has_counter) and is_word(cells[0])
        is_scale = has_time_label and is_numbered
        words = [c for c in cells if is_scale or (is_word(c) and not is_unit(c))]
        is_data = has_time_label and not is_scale and any(map(_MEASUREMENT.match, cells))
        if has_values and (not words or is_data):
            continue
        is_plain = not is_comment(row) or row[0] == "#"
        if is_plain or (fits and words):
            # Ties go to the row nearest the data, unless it has values and so may be data itself.
            follows_names = body.has_single_value and ranked and ranked[-1][-1] == index - 1
            order = -index if (has_values and not is_scale) or follows_names else index
            has_names = is_plain and bool(words)
            ranked.append((fits, has_names, len(words), len(set(words)), order, index))
    return max(ranked)[-1] if ranked else -1


def extract_names(
    head: list[Row], index: int, start: int, body: DataProfile, row_numbers: bool
) -> Row:
    """Return one name per field, from the header at `index` and the rows around it.

    `start` is the index of the first data row.
    """
    header = head[index]
    names = header if header[0] == "#" and len(header) == body.width else _strip_marker(header)
    if any(body.is_used[len(names) :]):
        if not (row_numbers and len(names) == body.width - 1 and body.has_counter):
            raise InputError(
                f"The header has {len(names)} names, {format_row(names)}, but the rows have "
                f"{body.width} fields. Name every column, or read the file with the option "
                "separator or header_line.",
                "field_count_mismatch",
            )
        names = ["", *names]
    for row in head[max(0, index - 3) : index][::-1]:
        names = _rename_duplicates(names, row, "{0}_{1}")
    for row in head[index + 1 : start]:
        if not any(map(is_unit, row)):
            names = _rename_duplicates(names, row, "{1}_{0}")
    # A heading that spans two rows has its name in only one of them.
    for row in head[max(index - 1, 0) : start]:
        if len(row) == len(names) and (row is head[start - 1] or count_filled(row) > 1):
            names = [name or cell for name, cell in zip(names, row, strict=True)]
    return names


def _is_new_table(below: list[Row], above: list[Row], body: DataProfile) -> bool:
    """Return whether a blank row, a new header and data follow, so that `above` was metadata."""
    if not any(map(body.has_values, below[2:])) or any(below[0]):
        return False
    return body.is_wide(below[1]) and not body.count_matches(below[1])[0] and below[1] not in above


def _has_numeric_names(row: Row, body: DataProfile) -> bool:
    """Return whether `row` is pandas' default names 0, 1, 2, or a label and increasing numbers."""
    numbers = list(filter(is_value, row))
    if numbers == [str(index) for index in range(len(row))] and len(row) > 1:
        return True
    has_label = not is_value(row[0]) and 0 not in body.label_counts
    return has_label and len(numbers) > 1 and is_increasing(numbers)


def _rename_duplicates(names: Row, levels: Row, template: str) -> Row:
    """Return `names` with each duplicate replaced by `template.format(level, name)`."""
    if len(levels) != len(names) or count_filled(levels) < 2:
        return names
    return [
        template.format(level, name) if level and name and names.count(name) > 1 else name
        for level, name in zip(_fill_forward(levels), names, strict=True)
    ]


def _fill_forward(headings: Row) -> Row:
    """Return `headings` with each blank replaced by the nearest heading to its left."""
    filled: Iterator[str] = accumulate(headings, lambda left, heading: heading or left)
    return list(filled)


def _strip_marker(row: Row) -> Row:
    if not is_comment(row):
        return row
    first = row[0].lstrip("#/%` ")
    return [first, *row[1:]] if first else row[1:]
