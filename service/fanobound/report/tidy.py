"""Converts a result to a long-format table."""

import pyarrow as pa

from fanobound.report.result_statistics import iter_statistics
from fanobound.report.text import format_group_name
from fanobound.schema import ErrorRate
from fanobound.spec.result import AuditResultData


def build_tidy_table(result: AuditResultData) -> pa.Table:
    """Return one row per statistic. `horizon` is numeric if every horizon is, or else text."""
    is_numeric = not any(isinstance(horizon.horizon, str) for horizon in result.horizons)
    schema = pa.schema(
        {"horizon": pa.float64() if is_numeric else pa.string()}
        | dict.fromkeys(["event", "group", "source", "model", "verdict", "figure"], pa.string())
        | dict.fromkeys(ErrorRate.model_fields, pa.float64())
        | {"loss": pa.string()}
    )
    rows = [
        {
            "horizon": float(horizon.horizon) if is_numeric else str(horizon.horizon),
            "event": horizon.event,
            "group": format_group_name(subset.group) if subset.group else None,
            "source": statistic.source,
            "model": statistic.model,
            "verdict": statistic.verdict,
            "figure": statistic.name,
            **dict(statistic.estimate),
            "loss": result.loss,
        }
        for horizon in result.horizons
        for subset in (horizon, *horizon.groups)
        for statistic in iter_statistics(subset, has_target=bool(result.target))
    ]
    return pa.Table.from_pylist(rows, schema)
