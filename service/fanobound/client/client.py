"""The client's entry point."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, Self, Unpack

import httpx2

from fanobound.client.challengers import Challengers
from fanobound.client.connection import Connection
from fanobound.client.datasets import Datasets
from fanobound.client.jobs import Audits, Jobs, format_tags
from fanobound.errors import InputError
from fanobound.information.requests import DistributionsRequest, MaximumEntropyRequest
from fanobound.information.results import DistributionsResult, MaximumEntropyResult
from fanobound.resources import Dataset, HistoryEntry, Job, ReferenceResult
from fanobound.result import AuditResult
from fanobound.schema import ProgressCallback, ignore_progress
from fanobound.spec.keywords import AuditFields
from fanobound.spec.request import AuditRequest, AuditSpec
from fanobound.systems.requests import KolmogorovRequest, RosslerRequest
from fanobound.tables.options import ReadOptions


class Client:
    """A connection to one service. `api_key` defaults to FANOBOUND_API_KEY.

    `timeout` is the read timeout in seconds. A request that fails in transit, or gets a retryable
    status, is retried up to `retries` times and never takes effect twice.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        timeout: float = 600,
        retries: int = 5,
        transport: httpx2.BaseTransport | None = None,
    ) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise InputError(f"url={url!r} must start with http:// or https://.", "invalid_setting")
        key = (api_key or os.environ.get("FANOBOUND_API_KEY", "")).strip()
        # The HTTP library's error message would contain the key.
        if not (key.isascii() and key.isprintable()):
            message = "The API key contains a line break or another invalid character."
            raise InputError(message, "invalid_setting", "api_key")
        http = httpx2.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx2.Timeout(timeout, connect=min(timeout, 10)),
            transport=transport,
        )
        self._connection = connection = Connection(http, retries)
        self.datasets = Datasets(connection)
        self.challengers = Challengers(connection, self._ensure_uploaded)
        self.audits = Audits(connection, "/v1/audits", AuditRequest, Job[AuditResult])
        prefix, job_type = "/v1/references", Job[ReferenceResult]
        self.rossler = Jobs(connection, f"{prefix}/rossler", RosslerRequest, job_type)
        self.kolmogorov = Jobs(connection, f"{prefix}/kolmogorov", KolmogorovRequest, job_type)
        self.distributions = Jobs(
            connection, "/v1/distributions", DistributionsRequest, Job[DistributionsResult]
        )

    def audit(
        self,
        table: Any,
        spec: AuditSpec | Mapping[str, Any] | None = None,
        *,
        options: ReadOptions | Mapping[str, Any] | None = None,
        datasets: Mapping[str, Any] | None = None,
        progress: ProgressCallback = ignore_progress,
        **fields: Unpack[AuditFields],
    ) -> AuditResult:
        """Run `fanobound.audit` on the service and return its result.

        Each table is a path, a frame, a `Dataset` or its id. `table` may also be a list of them,
        whose rows are stacked. `options` says how to read those of `table` that are not stored yet.
        """
        request = self.prepare(table, AuditSpec.from_fields(spec, **fields), datasets, options)
        return self.audits.run(request, progress=progress)

    def prepare(
        self,
        table: Any,
        spec: AuditSpec,
        datasets: Mapping[str, Any] | None = None,
        options: ReadOptions | Mapping[str, Any] | None = None,
    ) -> AuditRequest:
        """Upload the tables that are not stored yet, and return the request that audits them."""
        other_tables = datasets or {}
        ids = {
            name: self._ensure_uploaded(other_tables[name])
            for name in spec.other_datasets
            if name in other_tables
        }
        # A list of mappings is one table, of records.
        is_multiple = isinstance(table, list) and not any(isinstance(t, Mapping) for t in table)
        dataset_ids = [
            self._ensure_uploaded(part, options) for part in (table if is_multiple else [table])
        ]
        dataset = dataset_ids if is_multiple else dataset_ids[0]
        return AuditRequest.from_fields(spec.rename_datasets(ids), dataset=dataset)

    def history(
        self, model: str, *, tags: Mapping[str, str] | None = None
    ) -> Iterator[HistoryEntry]:
        """Return the results of `model` in each audit that has `tags`, newest first."""
        params = {"model": model, "tag": format_tags(tags)}
        return self._connection.iter_items(HistoryEntry, "/v1/history", **params)

    def maximum_entropy(
        self, request: MaximumEntropyRequest | Mapping[str, Any] | None = None, **fields: Any
    ) -> MaximumEntropyResult:
        """Run `fanobound.maximum_entropy` on the service and return its result."""
        body = MaximumEntropyRequest.from_fields(request, **fields)
        return self._connection.fetch_model(
            MaximumEntropyResult, "POST", "/v1/maximum-entropy", body=body
        )

    def is_ready(self) -> bool:
        """Return whether the service accepts work now. The request is not retried."""
        try:
            return self._connection.http.get("/readyz").is_success
        except httpx2.TransportError:
            return False

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ensure_uploaded(
        self, table: Any, options: ReadOptions | Mapping[str, Any] | None = None
    ) -> str:
        if isinstance(table, str) and re.fullmatch(r"dataset_[0-9a-f]{24}", table):
            return table
        if isinstance(table, Dataset):
            return table.id
        return self.datasets.upload(table, options=ReadOptions.from_fields(options)).id
