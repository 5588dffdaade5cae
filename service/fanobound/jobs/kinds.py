"""The kinds of job: their inputs, validation, cost estimates and tasks."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from fanobound.information import columns as distribution_columns
from fanobound.information.requests import DistributionsRequest
from fanobound.information.results import DistributionsResult
from fanobound.jobs import tasks
from fanobound.resources import ReferenceResult
from fanobound.result import AuditResult
from fanobound.schema import Request, Result
from fanobound.spec.fields import MAX_GROUPS
from fanobound.spec.request import AuditRequest
from fanobound.store.records import hash_label
from fanobound.systems.requests import KolmogorovRequest, RosslerRequest
from fanobound.tables.table import Table

R = TypeVar("R", bound=Request)
Tables = Mapping[str, Table]

MAX_VALIDATED_ROWS = 200_000
MAX_RUNNERS = 32


class JobKind(Generic[R]):
    """A kind of job. `request` and `result` are its models, and `task` runs in a child process."""

    name: str
    request: type[R]
    result: type[Result]
    task: Callable[[tasks.TaskInput], tasks.TaskOutput]
    check_columns: Callable[..., None] | None = None
    """Validates the request against the schemas of its tables, before it is queued."""

    def get_dataset_ids(self, request: R) -> list[str]:
        """Return the ids of the datasets that the job reads."""
        return []

    def get_baseline_id(self, request: R) -> str | None:
        """Return the id of the audit that the job is compared with, or None."""
        return None

    def build_labels(self, request: R) -> list[str]:
        """Return the job's search labels."""
        return []

    def needs_storage(self, request: R) -> bool:
        """Return whether the job creates datasets."""
        return self.result is ReferenceResult

    def select_data_check(self, tables: Tables) -> Callable[[tasks.TaskInput], int] | None:
        """Return a fast validation to run before queueing, which returns `entry_count`, or None."""
        return None

    def estimate_seconds(self, request: R, tables: Tables, entry_count: int) -> float:
        """Return a rough run time, used only to select the queue.

        `entry_count` is the number of entries in the result, or 0 if it is unknown.
        """
        raise NotImplementedError

    def count_runners(self, request: R) -> int:
        """Return the number of workers that could share the job."""
        return 1


class AuditKind(JobKind[AuditRequest]):
    """An audit of stored datasets."""

    name, request, result, task = "audit", AuditRequest, AuditResult, staticmethod(tasks.run_audit)
    check_columns = staticmethod(tasks.check_audit_columns)

    def get_dataset_ids(self, request: AuditRequest) -> list[str]:
        return list(dict.fromkeys([*request.dataset_ids, *request.other_datasets]))

    def get_baseline_id(self, request: AuditRequest) -> str | None:
        return request.baseline_audit

    def build_labels(self, request: AuditRequest) -> list[str]:
        tags = [hash_label("tag", f"{key}:{value}") for key, value in request.tags.items()]
        return tags + [hash_label("model", name) for name in request.model_names]

    def needs_storage(self, request: AuditRequest) -> bool:
        return request.save_challenger

    def select_data_check(self, tables: Tables) -> Callable[[tasks.TaskInput], int] | None:
        is_small = sum(table.row_count for table in tables.values()) <= MAX_VALIDATED_ROWS
        return tasks.check_audit if is_small else None

    def estimate_seconds(self, request: AuditRequest, tables: Tables, entry_count: int) -> float:
        row_count, model_count = sum(t.row_count for t in tables.values()), len(request.model_names)
        feature_count = len(request.observables or []) * (1 + len(request.lags))
        feature_count += len([*(request.full_state or []), *request.candidates, *request.guidance])
        fit_seconds = (request.estimator != "histogram") * (0.05 + 1e-6 * min(row_count, 500_000))
        fit_seconds *= 1 + feature_count / 4
        fit_count = (5 if request.advice else 1) * (2 if request.group_by else 1)
        fit_count += 3 * request.save_challenger
        task_count = self._count_prediction_tasks(request)
        group_count = MAX_GROUPS if request.group_by else 1
        entry_count = entry_count or task_count * max(1, model_count) * group_count
        task_seconds = fit_count * fit_seconds + 3e-8 * row_count * (1 + 3 * model_count)
        return task_count * task_seconds + 0.02 * entry_count

    def count_runners(self, request: AuditRequest) -> int:
        return min(MAX_RUNNERS, self._count_prediction_tasks(request))

    def _count_prediction_tasks(self, request: AuditRequest) -> int:
        """Return events times horizons, assuming 10 horizons where a column holds them."""
        model_horizons = {model.horizon for model in request.models or request.guidance}
        default_count = 10 if None in model_horizons else len(model_horizons)
        return len(request.events) * (len(request.horizons or []) or default_count)


class RosslerKind(JobKind[RosslerRequest]):
    """A simulation of the Rössler system."""

    name, request, result = "rossler", RosslerRequest, ReferenceResult
    task = staticmethod(tasks.run_rossler)

    def estimate_seconds(self, request: RosslerRequest, tables: Tables, entry_count: int) -> float:
        return 3e-6 * request.duration + 1e-7 * request.row_count * len(request.lags)


class KolmogorovKind(JobKind[KolmogorovRequest]):
    """A simulation of Kolmogorov flow."""

    name, request, result = "kolmogorov", KolmogorovRequest, ReferenceResult
    task = staticmethod(tasks.run_kolmogorov)

    def estimate_seconds(
        self, request: KolmogorovRequest, tables: Tables, entry_count: int
    ) -> float:
        time = request.duration + request.trajectories * request.spin_up
        return 1e-8 * time * request.work_per_time


class DistributionsKind(JobKind[DistributionsRequest]):
    """A comparison of the distributions of a dataset's columns."""

    name, request, result = "distributions", DistributionsRequest, DistributionsResult
    task = staticmethod(tasks.run_distributions)
    check_columns = staticmethod(tasks.check_distributions_columns)

    def get_dataset_ids(self, request: DistributionsRequest) -> list[str]:
        return [request.dataset]

    def estimate_seconds(
        self, request: DistributionsRequest, tables: Tables, entry_count: int
    ) -> float:
        column_count = len(distribution_columns.get_column_names(request))
        return column_count * (0.05 + 2e-7 * tables[request.dataset].row_count)


AUDITS = AuditKind()
ROSSLER = RosslerKind()
KOLMOGOROV = KolmogorovKind()
DISTRIBUTIONS = DistributionsKind()
KINDS: dict[str, JobKind] = {
    kind.name: kind for kind in (AUDITS, ROSSLER, KOLMOGOROV, DISTRIBUTIONS)
}
