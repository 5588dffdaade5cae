"""Response models shared by the server and the client. Imports no numerical library."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from fanobound.schema import ErrorRate, Estimate, Result
from fanobound.spec.challenger import ChallengerDescription
from fanobound.spec.leads import Lead
from fanobound.spec.request import AuditRequest
from fanobound.spec.result import GateStatus, NextStep, Verdict
from fanobound.spec.target import Target
from fanobound.tables.options import Reading

T = TypeVar("T")

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED: tuple[Status, ...] = ("queued", "running")

STORAGE_FULL = "urn:fanobound:storage-full"
"""The `type` of the 429 problem for an exceeded storage quota, which a retry cannot fix."""


class FieldError(Result):
    """One validation error in a request."""

    field: str
    """The path of the request field, such as `models[0].kind`."""
    message: str
    code: str | None = None
    """A stable snake_case identifier of the cause."""


class Problem(Result):
    """An error response in the format of RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    """The cause, and what to do."""
    code: str | None = None
    """A stable snake_case identifier of the cause, such as `unknown_column`. Null for a job that
    failed under 0.2.0 or earlier."""
    field: str | None = None
    """The path of the request field or read option to change, such as `models[0].column`."""
    errors: list[FieldError] = []
    """One entry for each request field that fails validation."""


class Page(Result, Generic[T]):
    """One page of a list, newest first."""

    items: list[T]
    next: str | None = None
    """Pass this as `after` to get the next page. Null on the last."""


class Column(Result):
    """The name and type of a dataset's column."""

    name: str
    type: Literal["boolean", "integer", "number", "text", "date", "timestamp", "duration"]


class Dataset(Result):
    """A stored table. It never changes."""

    id: str
    name: str
    created_at: datetime
    rows: int
    columns: list[Column]
    sha256: str
    """Of the file as it was uploaded or generated."""
    size: int
    """The stored size in bytes."""
    reading: Reading | None = None
    """How the file was read. Null for a dataset that a job made."""


class Challenger(ChallengerDescription):
    """A stored challenger. It never changes."""

    id: str
    created_at: datetime
    audit: str
    """The id of the audit that fitted it."""
    sha256: str
    size: int
    """Of its file, in bytes."""


class JobState(Result):
    """The status and progress of a job."""

    id: str
    status: Status
    progress: float
    """The fraction of the work that is complete, from 0 to 1."""
    created_at: datetime
    finished_at: datetime | None = None
    error: Problem | None = None

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED


class JobSummary(JobState):
    """A job without its result, as list routes return it."""

    request: dict[str, Any]
    """The fields that the request set, except those in `left_out`."""
    left_out: list[str] = []
    """The longest fields of a request of over 8 kB. The job's detail route returns them."""


class ListedModel(Result):
    """A model's name and verdict counts in an audit summary."""

    name: str
    verdicts: dict[Verdict, int] = {}
    """The number of horizons with each verdict. Empty until the audit has succeeded."""


class AuditSummary(JobSummary):
    """An audit without its result, as list routes return it."""

    dataset_name: str | None = None
    """The name of the audit's first dataset. Null once that dataset is deleted."""
    models: list[ListedModel] = []
    headline: str | None = None
    """The result in a sentence."""
    gate: GateStatus | None = None

    @property
    def dataset_ids(self) -> list[str]:
        dataset = self.request["dataset"]
        return [dataset] if isinstance(dataset, str) else dataset

    @property
    def tags(self) -> dict[str, str]:
        return self.request.get("tags", {})


class Job(JobState, Generic[T]):
    """A job with its full request and result."""

    request: dict[str, Any]
    """The fields that the request set."""
    result: T | None = None
    """Null until the job has succeeded."""


class ReferenceResult(Result):
    """A simulated reference system."""

    dataset: str
    audit: AuditRequest
    """The paper's audit of this dataset, ready to post."""
    eddy_time: float | None = None
    """Kolmogorov flow's eddy turnover time."""
    snapshots: str | None = None
    """The dataset of velocity or vorticity fields, where they were asked for."""


class ModelAtHorizon(Result):
    """One model's verdict and errors at one horizon."""

    horizon: Lead
    event: str | None = None
    """The event's name, in an audit of several events."""
    verdict: Verdict
    error: ErrorRate
    excess: ErrorRate
    minimum_error: ErrorRate
    still_learning: bool = False
    """Whether more rows or effort would lower `minimum_error`."""
    skill: Estimate | None = None
    headroom: Estimate = Estimate()
    next_step: NextStep | None = None
    degradation: ErrorRate | None = None
    warning: str | None = None
    """Why `minimum_error` cannot be relied on."""


class HistoryEntry(Result):
    """One model's results in one audit."""

    audit: str
    created_at: datetime
    tags: dict[str, str]
    gate: GateStatus | None = None
    loss: str = "cost"
    target: Target | None = None
    """The quantity, if the audit is of one. Errors are then mean losses in its units."""
    horizons: list[ModelAtHorizon]
