"""Decides one rule of a gate, for one model at one horizon or in one group."""

from dataclasses import dataclass

import numpy as np

from fanobound.gate.baseline_audit import (
    estimate_paired_difference,
    find_baseline_model,
    restore_bootstrap,
)
from fanobound.gate.comparisons import Decision, compare_interval, compare_value
from fanobound.schema import ErrorRate, Estimate
from fanobound.spec.gate import Gate
from fanobound.spec.result import Alarms, AuditResultData, HorizonResult, ModelResult
from fanobound.verdicts.validity_checks import SMALL_SAMPLE


@dataclass(frozen=True)
class RuleContext:
    """Everything that a rule reads."""

    gate: Gate
    result: AuditResultData
    baseline: AuditResultData | None
    horizon: HorizonResult
    model: ModelResult
    widening: float = 1.0
    """The factor by which intervals allow for the number of groups."""

    def compare_difference(self, subject: str, difference: ErrorRate, limit: float) -> Decision:
        """Return whether `difference` is at most `limit` trivial errors, or model errors."""
        unit = (self.model.error.normalized or 1) if self.result.target else 1
        ends = difference.normalized, difference.normalized_low, difference.normalized_high
        value, low, high = (None if end is None else end / unit for end in ends)
        figure = Estimate(value=value, low=low, high=high)
        subject += ", as a fraction of its error," * bool(self.result.target)
        return compare_interval(subject, figure, limit, widening=self.widening)


def list_rules(gate: Gate) -> list[str]:
    """Return the names of the rules that `gate` sets."""
    rules = [rule for rule in _DECIDERS if getattr(gate, rule) is not None]
    return rules + [f"scores.{name}" for name in gate.scores]


def decide_rule(rule: str, context: RuleContext) -> Decision:
    """Return the decision on `rule`, which is one of `list_rules`."""
    # However few a group's events, its intervals can show that it breaks a rule.
    is_small_group = context.horizon.group and context.model.doubt_code == SMALL_SAMPLE
    reason = _get_invalid_reason(context.model, context.gate) or _check_early_stop(context)
    if reason and not is_small_group:
        return Decision(reason)
    if rule not in _DECIDERS:
        return _decide_score(rule.removeprefix("scores."), context)
    if rule in ("max_excess", "max_behind_challenger") and context.horizon.observed.warning:
        return Decision(context.horizon.observed.warning)
    return _DECIDERS[rule](context, getattr(context.gate, rule))


def _get_invalid_reason(model: ModelResult, gate: Gate) -> str | None:
    """Return why a model's error cannot support a decision either way."""
    if model.doubt:
        return model.doubt
    if (fraction := model.coverage.pairs) is not None and fraction < gate.min_coverage:
        return (
            f"It forecast {fraction:.1%} of the pairs that were due, where min_coverage asks for "
            f"{gate.min_coverage:.0%}. If it is meant for only some times or series, pick them "
            "with period and where."
        )
    if model.verdict == "beats_limit" and not gate.allow_beats_limit:
        return f"{model.explanation} If it is honest, gate.allow_beats_limit lets it pass."
    return None


def _check_early_stop(context: RuleContext) -> str | None:
    """A model that has stopped forecasting must not pass on its earlier forecasts."""
    horizon, minimum = context.horizon, context.gate.min_coverage
    late_count, coverage = horizon.outcomes_after_forecasts, context.model.coverage.pairs or 0
    if not late_count or coverage * horizon.pairs / (horizon.pairs + late_count) >= minimum:
        return None
    return (
        f"Its forecasts stop at {horizon.end}, and the {late_count:,} outcomes since take it below "
        f"the min_coverage of {minimum:.0%}. If none was due for them, end the audit there with "
        "period."
    )


def _decide_excess(context: RuleContext, limit: float) -> Decision:
    decision = context.compare_difference("The excess", context.model.excess, limit)
    if decision.outcome == "fail" and context.model.verdict != "improvable":
        return Decision(f"{decision.reason} But no better model was shown to exist.")
    return decision


def _decide_behind_challenger(context: RuleContext, limit: float) -> Decision:
    behind, backtest = context.model.behind_challenger, context.model.backtest
    decision = context.compare_difference("The error above the challenger's", behind, limit)
    if decision.outcome != "pass" and backtest and not backtest.agrees:
        return Decision(
            f"{decision.reason} But a challenger that saw only earlier rows did not confirm it."
        )
    return decision


def _decide_degradation(context: RuleContext, limit: float) -> Decision:
    if (degradation := context.model.degradation) is None:
        return Decision("Too few pairs with forecasts precede the period to measure a degradation.")
    return context.compare_difference("The degradation", degradation, limit)


def _decide_skill(context: RuleContext, limit: float) -> Decision:
    name, model, horizon = context.gate.reference, context.model, context.horizon
    skill, subject = model.skill, str(model.reference or "the reference")
    if name != "best":
        other = horizon.model(context.gate.reference_model)
        if other and (reason := _get_invalid_reason(other, context.gate)):
            return Decision(f"The reference {name!r} cannot be relied on. {reason}")
        reference = other or next((card for card in horizon.baselines if card.name == name), None)
        if not horizon.blocks or not (reference or name == "trivial"):
            return Decision(f"The reference {name!r} has no forecast at this horizon.")
        scale = restore_bootstrap(context.result, horizon, horizon.blocks)
        losses = np.array(reference.block_errors) if reference else scale.trivial_losses
        skill = scale.estimate_skill(
            np.array(model.block_errors), losses, context.result.get_sample_size(horizon)
        )
        subject = "the trivial forecast" if reference is None else repr(name) if other else name
    subject = f"The skill over {subject}"
    return compare_interval(subject, skill, limit, is_max=False, widening=context.widening)


def _decide_regression(context: RuleContext, limit: float) -> Decision:
    name, model, horizon = context.gate.baseline, context.model, context.horizon
    if context.baseline:
        if not (match := find_baseline_model(context.baseline, horizon, model.name)):
            return Decision("The earlier audit lacks this model at this horizon.")
        if reason := _get_invalid_reason(match[1], context.gate):
            return Decision(f"The earlier audit cannot be relied on. {reason}")
        rise = estimate_paired_difference(context.result, horizon, model, *match)
        return context.compare_difference("The rise in error over the earlier audit", rise, limit)
    other, rises = horizon.model(name), [c.difference for c in model.comparisons if c.other == name]
    if other is None or not rises:
        return Decision(f"The baseline {name!r} has no forecast at this horizon.")
    if reason := _get_invalid_reason(other, context.gate):
        return Decision(f"The baseline {name!r} cannot be relied on. {reason}")
    return context.compare_difference(f"The rise in error over {name!r}", rises[0], limit)


def _decide_score(name: str, context: RuleContext) -> Decision:
    model, allowed = context.model, dict(context.gate.scores)[name]
    is_alarm_figure = name in Alarms.model_fields
    if not (model.alarms if is_alarm_figure else name in model.scores):
        return Decision(f"This kind of forecast, at this horizon, has no {name}.")
    figure = getattr(model.alarms, name) if is_alarm_figure else model.scores[name]

    def compare_end(limit: float | str, is_max: bool) -> Decision:
        if isinstance(figure, Estimate):
            subject, widening = f"The {name}", context.widening
            return compare_interval(subject, figure, float(limit), is_max=is_max, widening=widening)
        if context.horizon.group:
            return Decision(f"The {name} has no interval, so one group cannot show it.")
        return compare_value(name, figure, limit, is_max=is_max)

    ends = ((allowed.min, False), (allowed.max, True))
    decisions = [compare_end(limit, is_max) for limit, is_max in ends if limit is not None]
    return min(decisions, key=lambda item: ("fail", "inconclusive", "pass").index(item.outcome))


_DECIDERS = {
    "max_excess": _decide_excess,
    "min_skill": _decide_skill,
    "max_behind_challenger": _decide_behind_challenger,
    "max_regression": _decide_regression,
    "max_degradation": _decide_degradation,
}
