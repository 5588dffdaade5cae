"""Flattens a result to named numbers, for experiment trackers and dashboards."""

from fanobound.report.result_statistics import iter_statistics
from fanobound.schema import ErrorRate
from fanobound.spec.result import AuditResultData, HorizonResult


def list_horizon_paths(result: AuditResultData) -> list[tuple[str, HorizonResult]]:
    """Return each horizon with its metric prefix, which names the event if there are several."""
    has_multiple_events = len({h.event for h in result.horizons}) > 1
    return [(f"{h.event}/" * has_multiple_events + str(h.horizon), h) for h in result.horizons]


def flat_metrics(result: AuditResultData) -> dict[str, float]:
    """Return every defined statistic, by names such as `6h/model/lstm/excess.normalized`."""
    metrics: dict[str, float | None] = {}
    for path, horizon in list_horizon_paths(result):
        for statistic in iter_statistics(horizon, has_target=bool(result.target)):
            name = "/".join(filter(None, (path, statistic.source, statistic.model, statistic.name)))
            metrics[name] = statistic.estimate.value
            if isinstance(statistic.estimate, ErrorRate):
                metrics[f"{name}.normalized"] = statistic.estimate.normalized
    if result.gate:
        metrics["gate/passed"] = float(result.gate.outcome == "pass")
    return {name: value for name, value in metrics.items() if value is not None}
