"""Builds an audit's result from those of its horizons."""

from importlib.metadata import version

from fanobound.alignment.audit_data import AuditData
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import AuditResultData, HorizonResult
from fanobound.verdicts.notes import collect_horizon_notes, collect_request_notes
from fanobound.verdicts.predictability import describe_predictability, find_best_lead

_VERSION = version("fanobound")
_REQUEST_FIELDS = "observables known_ahead delay target miss_cost confidence tolerance seed tags"


def build_audit_result(
    horizons: list[HorizonResult], data: AuditData, spec: AuditSpec
) -> AuditResultData:
    """Return the result of the whole audit, without a gate."""
    if not any(horizon.pairs for horizon in horizons):
        raise data.build_no_pairs_error()
    last_skilful_lead, description = describe_predictability(horizons, spec)
    diagnostics = [
        *data.diagnostics,
        *collect_horizon_notes(horizons, spec),
        *collect_request_notes(spec, data.features.current_observables),
    ]
    return AuditResultData(
        version=_VERSION,
        data=data.datasets_used,
        event="; ".join(event.describe_event() for event in data.targets),
        diagnostics=list(dict.fromkeys(diagnostics)),
        thresholds=[threshold for event in data.targets for threshold in event.thresholds],
        guidance=list(dict.fromkeys(guidance.name for guidance in spec.guidance)),
        loss=spec.loss_name,
        history=spec.lags,
        whole_past=spec.has_whole_past,
        horizons=horizons,
        best_lead=find_best_lead(horizons, spec.tolerance),
        predictability_horizon=last_skilful_lead,
        predictability=description,
        **spec.model_dump(include=set(_REQUEST_FIELDS.split())),
    )
