"""The gate's rules, as a pure function of results."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from fanobound.gate.baseline_audit import require_comparable
from fanobound.gate.decisions import RuleContext, decide_rule, list_rules
from fanobound.gate.groups import find_failing_groups
from fanobound.spec.fields import format_horizon
from fanobound.spec.gate import Gate
from fanobound.spec.leads import parse_horizon
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import AuditResultData, GateCheck, GateResult


def add_default_gate(spec: AuditSpec) -> AuditSpec:
    """Return `spec` with the default gate if it has none, so that a check cannot pass vacuously."""
    if spec.gate or not spec.models:
        return spec
    gate = Gate().apply_default_rules(spec.tolerance, has_inputs=spec.has_inputs)
    return spec.model_copy(update={"gate": gate})


def get_gate_result(result: AuditResultData) -> GateResult:
    """Return the gate of `result`, or an inconclusive one if it has none."""
    return result.gate or GateResult(
        outcome="inconclusive", reason="The spec names no model to judge.", checks=[]
    )


def apply_gate(
    gate: Gate, result: AuditResultData, baseline: AuditResultData | None = None
) -> GateResult:
    """Check each rule for each model at each gated horizon, and in each of its groups.

    `baseline` is the earlier audit, where `gate.baseline` names one and not a model.
    """
    if baseline and gate.baseline:
        require_comparable(result, baseline)
    gate = gate.apply_default_rules(result.tolerance, has_inputs=result.has_inputs)
    return _combine_checks(list(_iter_checks(gate, result, baseline)))


def _iter_checks(
    gate: Gate, result: AuditResultData, baseline: AuditResultData | None
) -> Iterator[GateCheck]:
    for event in dict.fromkeys(row.event for row in result.horizons):
        rows = {parse_horizon(row.horizon): row for row in result.horizons if row.event == event}
        model_names = dict.fromkeys(model.name for row in rows.values() for model in row.models)
        names: list[str | None] = [
            name for name in model_names if name not in (gate.baseline, gate.reference_model)
        ]
        if event and not names:
            continue
        for lead in map(format_horizon, gate.horizons or [row.horizon for row in rows.values()]):
            row = rows.get(parse_horizon(lead))
            for name, rule in product(names or [None], list_rules(gate)):
                check = partial(GateCheck, rule=rule, horizon=lead, event=event, model=name)
                model = row.model(name) if row else None
                if row is None or model is None:
                    yield check(
                        outcome="inconclusive", reason="There is no forecast at this horizon."
                    )
                    continue
                context = RuleContext(gate, result, baseline, row, model)
                reason, outcome, *_ = decide_rule(rule, context)
                yield check(outcome=outcome, reason=reason)
                for group, reason in find_failing_groups(rule, context):
                    yield check(outcome="fail", reason=reason, group=group)


def _combine_checks(checks: list[GateCheck]) -> GateResult:
    if not checks:
        return GateResult(outcome="inconclusive", reason="No model was judged.", checks=[])
    for outcome, verb in (("fail", "failed"), ("inconclusive", "could not be settled")):
        if matching := [check for check in checks if check.outcome == outcome]:
            first = matching[0]
            subject = f"Model {first.model!r} at horizon" if first.model else "Horizon"
            count = f"{len(matching)} of {len(checks)} checks {verb}. " if len(checks) > 1 else ""
            reason = f"{count}{subject} {first.where}: {first.reason}"
            return GateResult(outcome=first.outcome, reason=reason, checks=checks)
    reason = f"All {len(checks)} checks passed."
    if len({(check.model, check.where) for check in checks}) == 1:
        reason = " ".join(check.reason for check in checks)
    return GateResult(outcome="pass", reason=reason, checks=checks)
