"""Checks of an audit request that involve several of its fields."""

from collections import Counter
from typing import TYPE_CHECKING

from fanobound.errors import InputError, LimitError
from fanobound.spec.fields import MAX_MODELS, MAX_VARIABLES, as_list, format_horizon
from fanobound.spec.gate import BUILTIN_REFERENCES
from fanobound.spec.leads import POOLED_SEPARATOR, ZERO, parse_horizon, parse_lead
from fanobound.spec.target import EVENT_LOSSES, KINDS_BY_LOSS

if TYPE_CHECKING:
    from fanobound.spec.request import AuditSpec


def validate_request(spec: "AuditSpec") -> None:
    """Raise `InputError` if the fields of `spec` contradict each other, or lack a companion."""
    _validate_subject(spec)
    _validate_time_fields(spec)
    _validate_events(spec)
    _validate_models(spec)
    _validate_features(spec)
    _validate_gate(spec)


def _validate_subject(spec: "AuditSpec") -> None:
    if bool(spec.event) == bool(spec.target):
        message = "Give either event, for a yes/no outcome, or target, for a quantity."
        raise InputError(message, "conflicting_fields" if spec.event else "missing_field", "event")
    if (is_event_loss := spec.loss_name in EVENT_LOSSES) == bool(spec.target):
        message = f"loss {spec.loss!r} needs {'an event' if is_event_loss else 'a target'}."
        raise InputError(message, "conflicting_fields", "loss")
    for index, model in enumerate(spec.models):
        if model.kind not in (kinds := KINDS_BY_LOSS[spec.loss_name]):
            message = (
                f"Model {model.name!r} has kind {model.kind!r}, but loss {spec.loss_name!r} takes "
                f"only {', '.join(kinds)}."
            )
            raise InputError(message, "kind_mismatch", f"models[{index}].kind")
    for field, default in (("miss_cost", 1), ("estimator", "auto")) if spec.target else ():
        if getattr(spec, field) != default:
            message = f"{field} applies to an event, not to a target."
            raise InputError(message, "conflicting_fields", field)


def _validate_time_fields(spec: "AuditSpec") -> None:
    if spec.time and spec.row_order:
        raise InputError("Give time or row_order, not both.", "conflicting_fields", "row_order")
    if not spec.time and (spec.time_unit or spec.time_zone or spec.lead_column):
        message = "time_unit, time_zone and lead_column need time."
        raise InputError(message, "missing_field", "time")
    if spec.delay and not (spec.time or spec.row_order):
        raise InputError("delay needs time or row_order.", "missing_field", "time")
    if spec.lead_unit and not spec.lead_column:
        raise InputError("lead_unit needs lead_column.", "missing_field", "lead_column")
    if not (spec.horizons or spec.models or spec.guidance):
        message = "Name the horizons, or models that have them."
        raise InputError(message, "missing_field", "horizons")
    for field, leads in (("horizons", spec.horizon_labels), ("history", spec.lags)):
        if len(set(map(parse_horizon, leads))) < len(leads):
            raise InputError(f"{field} lists the same lead twice.", "duplicate_value", field)
    spec.check_size(len(spec.horizon_labels), group_count=1)
    if ZERO in map(parse_lead, spec.lags):
        message = "history lists lags above 0; the present is always included."
        raise InputError(message, "out_of_range", "history")


def _validate_events(spec: "AuditSpec") -> None:
    names = [event.name for event in spec.events]
    for field, event in spec.events_by_field.items():
        if len(names) > 1 and (event.name is None or names.count(event.name) > 1):
            message = "Each of several events needs a name of its own."
            raise InputError(message, "duplicate_value", f"{field}.name")
        if event.dataset and not spec.time:
            message = "Incidents are matched by time, so name the time."
            raise InputError(message, "missing_field", "time")
        if (event.series or isinstance(event.threshold, dict)) and not spec.series:
            message = "The event names series, but the audit does not."
            raise InputError(message, "missing_field", "series")
        if event.within and any(POOLED_SEPARATOR in str(lead) for lead in spec.horizon_labels):
            message = "With within, a horizon holds all its leads: it cannot be pooled."
            raise InputError(message, "conflicting_fields", "horizons")
    for field, model in spec.forecasts_by_field.items():
        if unknown := [name for name in as_list(model.event) if name not in names]:
            message = f"Model {model.name!r} names event {unknown[0]!r}, which is unknown."
            raise InputError(message, "unknown_event", f"{field}.event")
    for index, model in enumerate(spec.models):
        events = list(filter(model.is_for_event, spec.events))
        if model.is_quantitative and (not events or any(event.is_label for event in events)):
            raise InputError(
                f"Model {model.name!r} forecasts values, so the event needs a threshold, "
                "sigma or quantile.",
                "kind_mismatch",
                f"models[{index}].kind",
            )


def _validate_models(spec: "AuditSpec") -> None:
    for field, models in (("models", spec.models), ("guidance", spec.guidance)):
        if len({model.name for model in models}) > MAX_MODELS:
            raise LimitError(f"An audit takes at most {MAX_MODELS} models.", field=field)
    for field, model in spec.forecasts_by_field.items():
        declared = spec.horizon_labels if model.horizon is None else [model.horizon]
        leads = list({duration for lead in declared for duration in parse_horizon(lead)})
        if not (model.horizon_column or model.issue_time) and len(leads) != 1:
            message = f"Model {model.name!r} needs a horizon, horizon_column or issue_time."
            raise InputError(message, "missing_field", f"{field}.horizon")
        is_ahead = model.horizon_column or (not model.issue_time and leads != [ZERO])
        if is_ahead and not model.at:
            raise InputError(
                f"Model {model.name!r} needs at: 'issue' if a row's time is when the forecast "
                "was made, 'valid' if it is the time that the forecast is about.",
                "missing_field",
                f"{field}.at",
            )
        is_long = model.member_column or model.level_column
        needs_time = model.dataset or model.time or model.issue_time or is_long
        if needs_time and not spec.time:
            message = f"Model {model.name!r} is matched by time, so name the time."
            raise InputError(message, "missing_field", "time")
        if model.series and not spec.series:
            message = f"Model {model.name!r} names a series, but the audit does not."
            raise InputError(message, "missing_field", "series")


def _validate_features(spec: "AuditSpec") -> None:
    observables, full_state = spec.observables or [], spec.full_state or []
    if not observables:
        if not (spec.models or spec.has_inputs):
            message = "Name the observables, or at least one model."
            raise InputError(message, "missing_field", "observables")
        if spec.history or full_state or spec.candidates:
            message = "history, full_state and candidates need observables."
            raise InputError(message, "missing_field", "observables")
    for field in ("observables", "known_ahead", "candidates", "full_state", "group_by"):
        names = as_list(getattr(spec, field)) + (observables if field == "candidates" else [])
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            message = f"Column {repeated[0]!r} is listed twice."
            raise InputError(message, "duplicate_value", field)
    count = len(observables) * (1 + len(spec.lags)) + len(full_state + spec.candidates)
    if count > MAX_VARIABLES:
        raise InputError(
            f"The observables, their lags, the full state and the candidates make {count} "
            f"variables; the limit is {MAX_VARIABLES}.",
            "limit_exceeded",
            "observables",
        )
    if leaked := [event.column for event in spec.events if event.column in spec.known_ahead]:
        message = f"known_ahead lists {leaked[0]!r}, which is the outcome."
        raise InputError(message, "target_leakage", "known_ahead")
    if spec.advice and spec.loss_name != "cost":
        message = (
            "advice ranks changes by the cost of alerts, so it needs an event and loss 'cost'."
        )
        raise InputError(message, "conflicting_fields", "advice")
    if spec.candidates and not spec.advice:
        message = "candidates are ranked only with advice: true."
        raise InputError(message, "missing_field", "advice")
    if spec.precision is None and (spec.estimator == "histogram" or full_state):
        raise InputError(
            "The histogram estimator and full_state need a precision: the cell width in "
            "standard deviations, such as 0.1.",
            "missing_field",
            "precision",
        )
    columns = {*observables, *full_state, *spec.candidates}
    if isinstance(spec.delay, dict):
        delayed = columns | {event.column for event in spec.events}
        if unused := [name for name in spec.delay if name not in delayed]:
            message = f"delay names {unused[0]!r}, which is neither observed nor the outcome."
            raise InputError(message, "unused_column", "delay")
    if isinstance(spec.precision, dict):
        used = columns | {*spec.known_ahead} | {guidance.name for guidance in spec.guidance}
        used |= set() if spec.has_inputs else set(spec.model_names)
        if unused := [name for name in spec.precision if name not in used]:
            message = f"precision names {unused[0]!r}, which is not an observable."
            raise InputError(message, "unused_column", "precision")


def _validate_gate(spec: "AuditSpec") -> None:
    if (gate := spec.gate) is None:
        return
    if not set(spec.model_names) - {gate.baseline, gate.reference_model}:
        message = "A gate needs a model to judge, besides its baseline."
        raise InputError(message, "missing_field", "models")
    if gate.reference not in (*BUILTIN_REFERENCES, *spec.model_names):
        message = f"gate.reference is a model, or one of {', '.join(BUILTIN_REFERENCES)}."
        raise InputError(message, "unknown_model", "gate.reference")
    for rule in ("max_excess", "max_behind_challenger"):
        if getattr(gate, rule) is not None and not spec.has_inputs:
            message = f"gate.{rule} needs observables: the limit is defined by them."
            raise InputError(message, "missing_field", "observables")
    if gate.max_degradation is not None and (
        not spec.period or (spec.period.start is None and spec.period.last is None)
    ):
        message = "gate.max_degradation needs a period with a start, such as period: {last: 30d}."
        raise InputError(message, "missing_field", "period")
    audited = set(map(parse_horizon, spec.horizon_labels))
    for lead in map(format_horizon, gate.horizons or []):
        if audited and parse_horizon(lead) not in audited:
            message = f"gate.horizons has {lead!r}, which is not among the horizons."
            raise InputError(message, "unknown_horizon", "gate.horizons")
