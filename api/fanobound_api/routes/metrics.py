"""A project's latest model results as Prometheus metrics. They need the project's key."""

from collections.abc import Iterable
from typing import get_args

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from fanobound.resources import HistoryEntry, ModelAtHorizon
from fanobound.spec.result import GateStatus
from fanobound.store import listings
from fanobound_api.access import Project
from fanobound_api.routes.parameters import FilterQuery

router = APIRouter(tags=["Operations"])

MEDIA_TYPE = "text/plain; version=0.0.4"
_DESCRIPTIONS = {
    "error": "The model's mean loss.",
    "minimum_error": "The estimated minimum of that loss. Absent where it is unreliable.",
    "headroom": "The fraction of the model's error that a better model could remove.",
    "degradation": "How much further the model trails the challenger than before the period.",
    "degradation_low": "The low end of that interval. Above 0, the model is surely worse.",
}


@router.get("/v1/metrics", name="project_metrics", response_class=PlainTextResponse)
def export_project_metrics(project: Project, filters: FilterQuery) -> PlainTextResponse:
    """Return each model's results in its newest matching audit, in Prometheus's text format."""
    entries = listings.list_latest_results(project.database, project.name, filters)
    return PlainTextResponse(generate_latest(_build_registry(entries)), media_type=MEDIA_TYPE)


def _build_registry(entries: Iterable[tuple[str, HistoryEntry]]) -> CollectorRegistry:
    """Return a new registry: the global one is served without a key."""
    registry = CollectorRegistry()

    def create_gauge(name: str, description: str, *labels: str) -> Gauge:
        return Gauge(f"fanobound_model_{name}", description, ["model", *labels], registry=registry)

    gauges = {
        name: create_gauge(name, description, "horizon", "event", "target", "loss")
        for name, description in _DESCRIPTIONS.items()
    }
    gate = create_gauge("gate", "1 for the gate outcome of the model's audit.", "outcome")
    timestamp = create_gauge("audit_timestamp_seconds", "When the model's audit was submitted.")
    for model, entry in entries:
        timestamp.labels(model).set(entry.created_at.timestamp())
        for outcome in get_args(GateStatus) if entry.gate else ():
            gate.labels(model, outcome).set(outcome == entry.gate)
        target = entry.target.column if entry.target else ""
        for row in entry.horizons:
            labels = model, row.horizon, row.event or "", target, entry.loss
            for name, value in _get_values(row).items():
                if value is not None:
                    gauges[name].labels(*labels).set(value)
    return registry


def _get_values(row: ModelAtHorizon) -> dict[str, float | None]:
    return {
        "error": row.error.value,
        "minimum_error": None if row.warning else row.minimum_error.value,
        "headroom": row.headroom.value,
        "degradation": row.degradation.value if row.degradation else None,
        "degradation_low": row.degradation.low if row.degradation else None,
    }
