"""The routes under /v1/datasets."""

import glob
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx2

from fanobound.client.connection import Connection, build_resource_path
from fanobound.resources import Dataset
from fanobound.tables.options import ReadOptions

PATH = "/v1/datasets"


@dataclass(frozen=True)
class Datasets:
    """The client's dataset operations."""

    _connection: Connection

    def upload(
        self,
        data: Any,
        name: str | None = None,
        *,
        options: ReadOptions | None = None,
        idempotency_key: str | None = None,
    ) -> Dataset:
        """Store `data` and return its `Dataset`.

        `data` is a path, a pandas, Polars or Arrow table, or a dict of arrays. A file is sent
        unchanged. The files of a directory or a glob pattern are read locally and stored as one
        table.
        """
        with TemporaryDirectory() as directory:
            path = Path(data) if isinstance(data, str | os.PathLike) else None
            if path and (path.is_dir() or (not path.exists() and glob.has_magic(str(path)))):
                name, path = name or path.name, None
            file = path or _write_parquet(data, options, Path(directory, "table.parquet"))
            options = options if path else None
            query_options = options.model_dump(mode="json", exclude_unset=True) if options else {}
            params = {"name": name or file.name, **query_options}
            return self._connection.fetch_model(
                Dataset, "POST", PATH, params=params, file=file, idempotency_key=idempotency_key
            )

    def get(self, id: str) -> Dataset:
        """Return the metadata of dataset `id`."""
        return self._connection.fetch_model(Dataset, "GET", build_resource_path(PATH, id))

    def list(self) -> Iterator[Dataset]:
        """Return an iterator over the datasets, newest first. Pages are fetched lazily."""
        return self._connection.iter_items(Dataset, PATH)

    def download(self, id: str, target: str | os.PathLike[str], format: str | None = None) -> Path:
        """Save the table and return its path. `format` defaults to the suffix of `target`."""
        path, target = f"{build_resource_path(PATH, id)}/data", Path(target)
        format = format or target.suffix.removeprefix(".")
        return self._connection.download_file(path, target, format=format)

    def delete(self, id: str) -> None:
        self._connection.send_request("DELETE", build_resource_path(PATH, id), httpx2.Response.read)


def _write_parquet(data: Any, options: ReadOptions | None, path: Path) -> Path:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from fanobound.tables.load import load

    table = load(data, options)
    if table.notes:
        # The service receives the parsed table, so no audit of it will report these notes.
        warnings.warn(" ".join(table.notes), stacklevel=3)
    pq.write_table(
        pa.table(list(map(table.read_column, table.schema.names)), schema=table.schema), path
    )
    return path
