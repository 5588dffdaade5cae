"""The routes under /v1/challengers."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx2

from fanobound.client.connection import Connection, build_resource_path
from fanobound.resources import Challenger
from fanobound.spec.challenger import ForecastRequest

if TYPE_CHECKING:
    import pyarrow as pa

PATH = "/v1/challengers"


@dataclass(frozen=True)
class Challengers:
    """The client's operations on saved challengers."""

    _connection: Connection
    _ensure_uploaded: Callable[[Any], str]

    def get(self, id: str) -> Challenger:
        """Return the inputs and the measured errors of challenger `id`."""
        return self._connection.fetch_model(Challenger, "GET", build_resource_path(PATH, id))

    def list(self) -> Iterator[Challenger]:
        """Return an iterator over the challengers, newest first. Pages are fetched lazily."""
        return self._connection.iter_items(Challenger, PATH)

    def download(self, id: str, target: str | os.PathLike[str]) -> Path:
        """Save the file that `fanobound.load_challenger` reads, and return its path."""
        return self._connection.download_file(f"{build_resource_path(PATH, id)}/file", Path(target))

    def predict(
        self, id: str, table: Any, *, start: float | str | date | None = None
    ) -> "pa.Table":
        """Return the forecasts of challenger `id`, as `SavedChallenger.predict` does.

        `table` is a `Dataset` or its id; or a path or a frame, which is stored as a dataset first.
        """
        import pyarrow as pa
        import pyarrow.parquet as pq

        fields = {"from": start.isoformat() if isinstance(start, date) else start}
        body = ForecastRequest.from_fields(fields, dataset=self._ensure_uploaded(table))
        path, params = f"{build_resource_path(PATH, id)}/forecasts", {"format": "parquet"}
        content = self._connection.send_request(
            "POST", path, httpx2.Response.read, params=params, body=body
        )
        return pq.read_table(pa.BufferReader(content))

    def delete(self, id: str) -> None:
        self._connection.send_request("DELETE", build_resource_path(PATH, id), httpx2.Response.read)
