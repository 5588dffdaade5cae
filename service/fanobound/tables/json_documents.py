"""Read JSON Lines, and tables in the common JSON layouts."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from fanobound.errors import InputError, format_list
from fanobound.tables.detection import select_table
from fanobound.tables.options import Reading, ReadLimits, ReadOptions
from fanobound.tables.row_patterns import is_value
from fanobound.tables.source import CHUNK_CELLS, Columns, Source, map_by_name, to_text_array
from fanobound.tables.text_blocks import BLOCK_BYTES, MAX_LINE_BYTES, Block, iter_blocks
from fanobound.tables.workbooks import read_grid

ColumnDict = dict[str, list[Any]]
_BOM = b"\xef\xbb\xbf"
_CONTENT = re.compile(rb"\s*+(?!//|```|#).")
_METADATA_KEY = re.compile(r"(schema|meta|metadata|links)\b")
"""Keys that hold metadata, as in pandas' "table" form."""
# Strings are matched first, so that nothing inside one is taken for a comment or a stray comma.
_NONSTANDARD_SYNTAX = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|//[^\n]*|```\w*|,(?=\s*+[\]}])')


def read_json(path: Path, options: ReadOptions, limits: ReadLimits) -> Source:
    """Return a UTF-8 JSON or JSON Lines file as a `Source`."""
    if _is_json_lines(path):
        chunks = partial(iter_blocks, path, 0, BLOCK_BYTES, quoted=False)
        return Source(Reading(format="json"), chunks, partial(_read_lines, limits))
    limits.enforce_limit("document_bytes", path.stat().st_size)
    document = _parse_json(path.read_bytes().removeprefix(_BOM), limits)
    tables = dict(_find_tables(document, "", 1, limits))
    key = select_table(options.sheet, tables, [k for k in tables if not _METADATA_KEY.match(k)])
    table, reading = tables[key], Reading(format="json", sheet=key or None)
    if all(isinstance(row, list) and not _is_nested(row) for row in table):
        return read_grid(table, reading, options, limits)
    columns = _from_records(table, limits) if isinstance(table, list) else table
    lists = _flatten_lists(columns, 2, limits)
    step = 1 + CHUNK_CELLS // max(1, len(lists))

    def read_chunk(start: int) -> Columns:
        return {name: to_text_array(values[start : start + step]) for name, values in lists.items()}

    starts = range(0, max(map(len, lists.values()), default=0), step)
    return Source(reading, lambda: starts, read_chunk)


def _is_json_lines(path: Path) -> bool:
    """Return whether the first line is a complete object and more content follows it."""
    with path.open("rb") as file, suppress(ValueError, StopIteration):
        lines = iter(partial(file.readline, MAX_LINE_BYTES), b"")
        content = filter(_CONTENT.match, (line.removeprefix(_BOM) for line in lines))
        first, _ = next(content), next(content)
        return isinstance(from_json(_NONSTANDARD_SYNTAX.sub(rb"\1", first).rstrip(b", \r\n")), dict)
    return False


def _read_lines(limits: ReadLimits, block: Block) -> Columns:
    lines = enumerate(block[0].removeprefix(_BOM).split(b"\n"), block[1])
    records = [_parse_json(t.rstrip(b", \r"), limits, n) for n, t in lines if _CONTENT.match(t)]
    lists = _flatten_lists(_from_records(records, limits), 2, limits)
    return {name: to_text_array(values) for name, values in lists.items()}


def _parse_json(text: bytes, limits: ReadLimits, line: int | None = None) -> Any:
    with suppress(ValueError):
        return from_json(text)
    try:
        return from_json(_NONSTANDARD_SYNTAX.sub(rb"\1", text))
    except ValueError as error:
        if "recursion limit" in str(error):
            limits.enforce_limit("nesting", limits.nesting + 1)
        location = f"Line {line}" if line else "The file"
        message = f"{location} is not valid JSON, or is truncated: {error}."
        raise InputError(message, "invalid_json") from None


def _find_tables(node: Any, key: str, depth: int, limits: ReadLimits) -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the content (rows or named columns) of each table in `node`."""
    limits.enforce_limit("nesting", depth)
    if isinstance(node, list) and node and (not key or isinstance(node[0], dict | list)):
        yield key, node
    if not isinstance(node, dict) or not node:
        return
    lists = {name: value for name, value in node.items() if isinstance(value, list) and value}
    rows = lists.get("data") or lists.get("rows")
    if "columns" in lists and rows and all(isinstance(row, list) for row in rows):
        yield key, _from_split(node["columns"], rows, lists.get("index"), limits)
        return
    has_records = any(isinstance(value[0], dict) for value in lists.values())
    lengths = {name: len(value) for name, value in lists.items()}
    has_scalars = any(not isinstance(value[0], list) for value in lists.values())
    has_objects = any(isinstance(value, dict) for value in node.values())
    # A single list next to an object, such as tags next to the data, is not the table.
    is_columns = has_scalars and not has_records and (len(lists) > 1 or not has_objects)
    if not key and not _is_nested(node.values()):
        yield key, [node]
    elif _is_keyed(node):
        yield key, _from_keyed(node, limits)
    elif is_columns and len(set(lengths.values())) == 1:
        yield key, lists
    elif is_columns and not (key or has_objects):
        details = format_list(
            (f"{name!r} has {rows:,} values" for name, rows in lengths.items()), 20
        )
        raise InputError(f"The columns differ in length: {details}.", "length_mismatch")
    else:
        for name, value in node.items():
            yield from _find_tables(value, f"{key}.{name}" if key else name, depth + 1, limits)


def _is_nested(values: Iterable[Any]) -> bool:
    return not {dict, list}.isdisjoint(map(type, values))


def _is_keyed(node: dict[str, Any]) -> bool:
    """Return whether `node` is an object of objects, with row labels as the keys of one level."""
    if not all(isinstance(value, dict) and value for value in node.values()):
        return False
    first = next(iter(node.values()))
    has_same_keys = len(node) > 1 and all(value.keys() == first.keys() for value in node.values())
    has_labels = has_same_keys or all(map(is_value, node)) or all(map(is_value, first))
    return has_labels and not _is_nested(first.values())


def _from_keyed(node: dict[str, dict[str, Any]], limits: ReadLimits) -> ColumnDict:
    inner = list(dict.fromkeys(key for value in node.values() for key in value))
    if (all(map(is_value, node)), len(node)) > (all(map(is_value, inner)), len(inner)):
        return _add_index(list(node), _from_records(list(node.values()), limits))
    limits.enforce_limit("columns", len(node))
    return _add_index(inner, {name: list(map(value.get, inner)) for name, value in node.items()})


def _from_split(
    names: list, rows: list[list], index: list | None, limits: ReadLimits
) -> ColumnDict:
    """Return the columns of pandas' "split" orientation."""
    limits.enforce_limit("columns", len(names))
    if any(len(row) != len(names) for row in rows) or (index and len(index) != len(rows)):
        message = f"Each row of the data should have {len(names)} values, and one index."
        raise InputError(message, "length_mismatch")
    raw_names = (name.get("name", "") if isinstance(name, dict) else name for name in names)
    lists = map_by_name([(name, [row[i] for row in rows]) for i, name in enumerate(raw_names)], [])
    return _add_index(index, lists) if index else lists


def _add_index(index: list[Any], lists: ColumnDict) -> ColumnDict:
    if all(str(label) == str(row) for row, label in enumerate(index)):
        return lists
    *columns, labels = map_by_name([*lists.items(), ("index", index)], []).items()
    return dict([labels, *columns])


def _from_records(records: list[Any], limits: ReadLimits) -> ColumnDict:
    if dict not in set(map(type, records)):
        return {"value": records} if records else {}
    records = [{} if record is None else record for record in records]
    for row in (row for row, record in enumerate(records, 1) if not isinstance(record, dict)):
        raise InputError(f"Record {row} is not an object, as the others are.", "invalid_json")
    names = dict.fromkeys(name for record in records for name in record)
    limits.enforce_limit("columns", len(names))
    limits.enforce_limit("document_bytes", len(names) * len(records))
    return {name: [record.get(name) for record in records] for name in names}


def _flatten_lists(lists: ColumnDict, depth: int, limits: ReadLimits) -> ColumnDict:
    """Return `lists` with object fields as columns such as a.b, and list items as a_0, a_1."""
    limits.enforce_limit("nesting", depth)
    pairs: list[tuple[str, list]] = []
    for name, values in lists.items():
        if _is_nested(values):
            parts = _from_records([_expand_value(name, value) for value in values], limits)
            pairs += _flatten_lists(parts, depth + 1, limits).items()
        else:
            pairs.append((name, values))
        limits.enforce_limit("columns", len(pairs))
    return map_by_name(pairs, [])


def _expand_value(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {f"{name}.{key}": item for key, item in value.items()}
    if isinstance(value, list):
        return {f"{name}_{index}": item for index, item in enumerate(value)}
    return {} if value is None else {name: value}
