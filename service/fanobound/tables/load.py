"""Load a path or in-memory data as a `Table`."""

import hashlib
import os
import re
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from fanobound.errors import InputError
from fanobound.tables.columnar import flatten_columns, is_canonical_parquet
from fanobound.tables.convert import convert_to_parquet
from fanobound.tables.detection import detect_binary_format
from fanobound.tables.frames import to_arrow_table
from fanobound.tables.inference import parse_text_columns
from fanobound.tables.options import Reading, ReadLimits, ReadOptions
from fanobound.tables.stacking import stack_tables
from fanobound.tables.table import Table

_TABLE_FILE = re.compile(r"(?i)\.(parquet|parq|pq|csv|tsv)(\.(gz|bz2|xz|zst|zip))?$")
_NOT_DATA = re.compile(r"(^|/)[._][^=/]*(/|$)")
"""Writers store metadata files next to the data, as in _SUCCESS, _temporary/ and .part.crc."""
_PARTITION = re.compile(r"([^/=]+)=([^/]*)/")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def load(data: Any, options: ReadOptions | None = None) -> Table:
    """Return a path, a pandas, Polars or Arrow table, or a dict of arrays as a `Table`.

    A path may be a directory or a glob pattern, whose files are stacked. In-memory columns are
    shared, not copied, where their layout allows.
    """
    options = options or ReadOptions()
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return (_load_file if Path(data).is_file() else _load_files)(Path(data), options)
    columns = flatten_columns(to_arrow_table(data), [], ReadLimits())
    if options.parses_text:
        arrays = {name: column.combine_chunks() for name, column in columns.items()}
        columns = parse_text_columns(arrays, options)
    return Table.from_arrow(pa.table(columns))


def find_table_files(path: Path) -> dict[str, Path]:
    """Return the table files in a directory or matching a glob pattern, by relative path."""
    root = next((directory for directory in (path, *path.parents) if directory.is_dir()), path)
    files: dict[str, Path] = {}
    for match in [root] if root == path else root.glob(str(path.relative_to(root))):
        descendants = (file for file in match.rglob("*") if _TABLE_FILE.search(file.name))
        files |= {f.relative_to(root).as_posix(): f for f in (match, *descendants) if f.is_file()}
    # part-2 comes before part-10, since a table without times is in the order of its rows.
    names = sorted(sorted(files), key=partial(re.sub, r"\d+", lambda digits: digits[0].zfill(20)))
    return {name: files[name] for name in names if not _NOT_DATA.search(name)}


def _load_file(path: Path, options: ReadOptions) -> Table:
    with path.open("rb") as file:
        sha256, limits = hashlib.file_digest(file, "sha256").hexdigest(), ReadLimits()
    is_parquet = options == ReadOptions() and detect_binary_format(path) == "parquet"
    if is_parquet and is_canonical_parquet(path, limits):
        return Table.from_parquet(path, sha256, Reading(format="parquet"))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        target = Path(directory, "table.parquet")
        reading = convert_to_parquet(path, target, name=path.name, options=options, limits=limits)
        # The mapping outlives the file's name, and frees its space when the table is dropped.
        with pa.memory_map(str(target)) as mapped:
            return Table.from_parquet(pa.BufferReader(mapped.read_buffer()), sha256, reading)


def _load_files(path: Path, options: ReadOptions) -> Table:
    files, tables = find_table_files(path), {}
    # Hive partition directories, such as site=Oslo/year=2024, become columns.
    partitions = [dict(_PARTITION.findall(name.replace(_NULL_PARTITION, ""))) for name in files]
    names = dict.fromkeys(key for partition in partitions for key in partition)
    keys = {key: pa.array([unquote(p.get(key, "")) for p in partitions]) for key in names}
    keys = parse_text_columns(keys, ReadOptions(date_order=options.date_order))
    for index, (name, file) in enumerate(files.items()):
        try:
            constants = {unquote(key): keys[key][index] for key in keys}
            tables[name] = _add_constant_columns(_load_file(file, options), constants)
        except InputError as error:
            if error.code != "no_rows":
                raise type(error)(f"{name}: {error}", error.code, error.field) from None
    if not tables:
        message = f"There is no file {str(path)!r}, and no Parquet or CSV rows there."
        raise InputError(message, "file_not_found")
    return stack_tables(tables)


def _add_constant_columns(table: Table, constants: dict[str, pa.Scalar]) -> Table:
    new = {name: value for name, value in constants.items() if name not in table.schema.names}
    hashed = "".join([table.sha256 or "", *(f"{name}={value}" for name, value in new.items())])
    return replace(
        table,
        schema=pa.schema([*table.schema, *((name, value.type) for name, value in new.items())]),
        read_chunks=lambda name: (
            [pa.repeat(new[name], table.row_count)] if name in new else table.read_chunks(name)
        ),
        sha256=hashlib.sha256(hashed.encode()).hexdigest(),
    )
