"""Checks that need only the column names, and so can run before a job is queued."""

import re
from collections.abc import Iterable, Mapping
from itertools import product

from fanobound.errors import InputError, assign_field, make_unknown_column_error
from fanobound.spec.event import Event
from fanobound.spec.fields import TIME_GROUPS, as_list
from fanobound.spec.leads import ZERO
from fanobound.spec.model import ForecastSpec
from fanobound.spec.request import AuditSpec
from fanobound.tables.table import Table


def check_columns(spec: AuditSpec, table: Table, datasets: Mapping[str, Table]) -> None:
    """Raise `InputError` if `spec` names an unknown dataset or column, or an unusable one."""
    for field, part in (spec.events_by_field | spec.forecasts_by_field).items():
        if part.dataset and part.dataset not in datasets:
            message = f"The request names dataset {part.dataset!r}, which is unknown."
            raise InputError(message, "unknown_dataset", f"{field}.dataset")
    for field in ("time", "series", "lead_column", "where", "observables", "full_state"):
        _require_columns(table, field, getattr(spec, field))
    for field in ("as_of", "known_ahead", "candidates"):
        _require_columns(table, field, getattr(spec, field))
    _require_columns(table, "group_by", [name for name in spec.group_by if name not in TIME_GROUPS])
    for field, event in spec.events_by_field.items():
        source = datasets[event.dataset] if event.dataset else table
        _require_columns(source, f"{field}.series", event.series or spec.series)
        for key in ("column", "start", "end", "where"):
            _require_columns(source, f"{field}.{key}", getattr(event, key))
        if isinstance(event.threshold, str):
            _require_columns(table, f"{field}.threshold", event.threshold)
    if isinstance(spec.missing, dict):
        names = [name for source in (table, *datasets.values()) for name in source.schema.names]
        if unknown := [name for name in spec.missing if name != "*" and name not in names]:
            with assign_field("missing"):
                raise make_unknown_column_error(unknown[0], names)
    for field, model in spec.forecasts_by_field.items():
        source = datasets[model.dataset] if model.dataset else table
        columns = get_forecast_columns(model, source)
        _require_columns(source, f"{field}.time", model.time or spec.time)
        _require_columns(source, f"{field}.series", model.series or spec.series)
        _require_columns(source, get_column_field(model, field), columns)
        for key in ("issue_time", "horizon_column", "where", "member_column", "level_column"):
            _require_columns(source, f"{field}.{key}", getattr(model, key))
        reserved = [
            *get_key_columns(model, spec),
            *(e.column for e in spec.events if not model.dataset),
        ]
        if overlap := [c for c in columns if c in reserved and c not in (model.members or columns)]:
            raise InputError(
                f"The members of model {model.name!r} take in column {overlap[0]!r}, which is not "
                "a forecast. Narrow the pattern, or list the members.",
                "ambiguous_pattern",
                f"{field}.members",
            )
    for (index, guidance), event in product(enumerate(spec.guidance), spec.events):
        if is_outcome_column(guidance, event, spec):
            raise InputError(
                f"Guidance {guidance.name!r} reads column {guidance.column!r} at the valid time, "
                "so it is the outcome. List that column in observables instead.",
                "target_leakage",
                f"guidance[{index}].column",
            )
    is_ahead = any(lead != ZERO for lead in spec.durations)
    if not (spec.time or spec.row_order) and (
        is_ahead or any(m.horizon_column for m in spec.models + spec.guidance)
    ):
        raise InputError(
            "A horizon above 0, or a history, needs time (the column that orders the rows) or "
            "row_order: true (the rows are consecutive and evenly spaced). If each row already "
            "holds a forecast beside its outcome, use horizon 0.",
            "missing_field",
            "time",
        )


def get_forecast_columns(model: ForecastSpec, table: Table) -> list[str]:
    """Return the model's column, its members with `*` expanded, or its quantiles by level."""
    if model.quantiles:
        return [model.quantiles[level] for level in sorted(model.quantiles)]
    names: list[str] = []
    for name in model.members or [model.column or ""]:
        if model.members and "*" in name and name not in table.schema.names:
            matching = [column for column in table.schema.names if _match_pattern(name, column)]
            names += matching or [name]
        else:
            names.append(name)
    return list(dict.fromkeys(names))


def get_column_field(model: ForecastSpec, field: str) -> str:
    """Return the path of the field that names the forecast columns of the entry at `field`."""
    return f"{field}.{'column' if model.column else 'members' if model.members else 'quantiles'}"


def get_key_columns(model: ForecastSpec, spec: AuditSpec) -> list[str]:
    """Return the columns that identify the series, time and lead of each of the model's rows."""
    fields = [model.time or spec.time, model.series or spec.series, model.issue_time]
    fields += [model.horizon_column, None if model.dataset else spec.lead_column]
    return list(dict.fromkeys(name for field in fields for name in as_list(field)))


def is_outcome_column(model: ForecastSpec, event: Event, spec: AuditSpec) -> bool:
    """Return whether `model` reads the event's column at the valid time, which is the outcome."""
    has_other_rows = model.dataset or model.time not in (None, spec.time)
    is_ahead = model.at == "issue" and not spec.lead_column
    return (
        model.column is not None
        and model.column == event.column
        and not has_other_rows
        and not is_ahead
    )


def _match_pattern(pattern: str, name: str) -> bool:
    first, *middle, last = map(re.escape, pattern.split("*"))
    # Atomic groups keep a pattern with many stars from catastrophic backtracking.
    inner = "".join(f"(?>.*?{part})" for part in middle)
    return re.fullmatch(f"{first}{inner}.*{last}", name, re.DOTALL) is not None


def _require_columns(table: Table, field: str, names: str | Iterable[str] | None) -> None:
    with assign_field(field):
        for name in [names] if isinstance(names, str) else names or []:
            table.require_column(name)
