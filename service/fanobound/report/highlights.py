"""What a table of errors hides: alarms, degradation, blends and the worst group."""

from collections.abc import Sequence
from typing import NamedTuple

from fanobound.report.text import (
    format_group_name,
    format_horizon_name,
    format_normalized,
    format_percentage,
    format_percentage_interval,
    quote_name,
)
from fanobound.report.units import Units
from fanobound.schema import ErrorRate
from fanobound.spec.leads import parse_horizon
from fanobound.spec.result import AuditResultData, HorizonResult, ModelResult

_MAX_DEGRADED_MODELS = 3


class WorstGroup(NamedTuple):
    """A model's result in one group, beside its result in all."""

    gap: float
    """From the top of the overall error's interval to the bottom of the group's."""
    group: HorizonResult
    model: ModelResult
    overall: ModelResult


def find_leading_model(horizons: Sequence[HorizonResult]) -> str | None:
    """Return the name of the model with the least error, preferring those without a doubt."""

    def rank_model(name: str) -> tuple[bool, float]:
        results = [horizon.model(name) for horizon in horizons]
        errors = [model.error.normalized if model else None for model in results]
        # Where a model gives no forecast, it does no better than the trivial one.
        total = sum(1 if error is None else error for error in errors)
        return any(model and model.doubt for model in results), total

    names = dict.fromkeys(model.name for horizon in horizons for model in horizon.models)
    return min(names, key=rank_model, default=None)


def describe_alarms(result: AuditResultData) -> str | None:
    """Return the leading model's alarms, at the longest horizon where it catches most episodes."""
    name = find_leading_model(result.horizons)
    rows = [
        (row, model, model.alarms)
        for row in sorted(result.horizons, key=lambda row: parse_horizon(row.horizon)[1].length)
        if (model := row.model(name)) and model.alarms and _has_valid_counts(model)
    ]
    useful = [r for r in rows if (r[2].caught_share.low or 0) > max(r[2].chance_share or 0, 0.5)]
    if not rows:
        return None
    horizon, model, alarms = useful[-1] if useful else rows[0]
    text = (
        f"At horizon {format_horizon_name(horizon)}, {quote_name(model.name)} warned of "
        f"{alarms.caught:,} of {alarms.episodes:,} episodes"
    )
    if alarms.median_warning is not None:
        text += (
            f" ({format_percentage(alarms.caught_share.value)}), typically "
            f"{alarms.median_warning} ahead"
        )
    if not alarms.time_in_alert:
        text += ": it never alerted."
    else:
        text += f", with {_format_false_alarms(alarms.false_alarms)}"
        if alarms.false_alarms > 1 and alarms.false_alarm_every:
            scope = " in each series" * any(item.series for item in alarms.missed + alarms.warned)
            text += f" (one every {alarms.false_alarm_every}{scope})"
        text += (
            ". With as much time in alert, chance would catch "
            f"{format_percentage(alarms.chance_share)}."
        )
    challenger = None if horizon.observed.warning else horizon.challenger_alarms
    if challenger and challenger.caught > alarms.caught:
        text += (
            f" The challenger catches {format_percentage(challenger.caught_share.value)}, with "
            f"{_format_false_alarms(challenger.false_alarms)}."
        )
    return text


def find_degraded_models(result: AuditResultData) -> dict[str, tuple[HorizonResult, ErrorRate]]:
    """Return each model's largest `degradation` whose interval is above 0, with its horizon."""
    rows = [
        (model.name, (horizon, model.degradation))
        for horizon in result.horizons
        for model in horizon.models
        if model.degradation and (model.degradation.low or 0) > 0
    ]
    return dict(sorted(rows, key=lambda row: row[1][1].normalized or 0))


def describe_degradation(result: AuditResultData) -> str | None:
    """Return a sentence for each of the `_MAX_DEGRADED_MODELS` most degraded models."""
    units = Units.from_result(result)
    other = "the challenger" if result.has_inputs else "the reference"
    rows = sorted(find_degraded_models(result).items(), key=lambda row: -(row[1][1].low or 0))
    sentences = [
        f"At horizon {format_horizon_name(horizon)}, the {units.name} of {quote_name(name)} has "
        f"risen by {units.format_rate(rate)} relative to {other}'s, compared with before the "
        "period."
        for name, (horizon, rate) in rows[:_MAX_DEGRADED_MODELS]
    ]
    return " ".join(sentences) or None


def describe_blend(result: AuditResultData) -> str | None:
    """Return the weights and the gain of the blend, at the horizon where it gains most."""
    if not (rows := [(horizon, horizon.blend) for horizon in result.horizons if horizon.blend]):
        return None
    horizon, blend = max(rows, key=lambda row: row[1].gain.value or 0)
    terms = " + ".join(
        f"{weight:.2f} × {quote_name(name)}" for name, weight in blend.weights.items()
    )
    units = Units.from_result(result)
    return (
        f"At horizon {format_horizon_name(horizon)}, blending the models as {terms} lowers the "
        f"{units.name} to {units.format_value(blend.error)} out of sample: "
        f"{format_percentage(blend.gain.value)} {format_percentage_interval(blend.gain)} below "
        "the best of them."
    )


def list_models_below_minimum(result: AuditResultData) -> list[str]:
    """Return the quoted names of the models with less than a reliable `minimum_error`."""
    names = (
        quote_name(model.name)
        for horizon in result.horizons
        for model in horizon.models
        if not horizon.observed.warning and (model.excess.value or 0) < 0
    )
    return list(dict.fromkeys(names))


def find_worst_group(result: AuditResultData, name: str | None = None) -> WorstGroup | None:
    """Return the group where the error is most surely high, for any model or that called `name`."""
    groups = [
        WorstGroup(low - (overall.error.normalized_high or 0), group, model, overall)
        for horizon in result.horizons
        for group in (horizon.groups if horizon.groups[1:] and horizon.trivial_error else [])
        for model in group.models
        if name in (None, model.name) and _has_valid_counts(model) and model.error.low is not None
        if (overall := horizon.model(model.name))
        for low in [_get_lowest_error(model, horizon)]
    ]
    return max(groups, key=lambda worst: worst.gap, default=None)


def describe_worst_group(result: AuditResultData, name: str | None = None) -> str | None:
    """Return the sentence on the group of `find_worst_group`."""
    if not (worst := find_worst_group(result, name)):
        return None
    gap, group, model, overall = worst
    errors = format_normalized(model.error.normalized), format_normalized(overall.error.normalized)
    finding = f"has an error of {errors[0]} there, against {errors[1]} overall"
    if result.target:
        denominator = Units.from_result(result).denominator
        finding = f"has {errors[0]} times {denominator} there, against {errors[1]} overall"
    elif model.contingency and not group.events:
        finding = f"alerted {model.contingency.false_alarms:,} times there, with no event"
    return (
        f"The worst group is {format_group_name(group.group or {})}: at horizon "
        f"{format_horizon_name(group)}, {quote_name(model.name)} "
        f"{finding}{'' if gap > 0 else ', which may be chance'}."
    )


def _has_valid_counts(model: ModelResult) -> bool:
    """Too few episodes leave the counts true; skipped or copied outcomes do not."""
    return not model.doubt or model.doubt_code in ("small_sample", "future_observable")


def _format_false_alarms(count: int) -> str:
    return f"{f'{count:,}' if count else 'no'} false alarm{'s' * (count != 1)}"


def _get_lowest_error(model: ModelResult, horizon: HorizonResult) -> float:
    """A group without events is measured by the trivial error of the whole `horizon`."""
    low = model.error.normalized_low
    return (model.error.low or 0) / (horizon.trivial_error or 1) if low is None else low
