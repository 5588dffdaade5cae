"""What every report says first: the verdict, what to do, and a short table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from fanobound.errors import format_list
from fanobound.report.highlights import (
    describe_alarms,
    describe_blend,
    describe_degradation,
    describe_worst_group,
    find_degraded_models,
)
from fanobound.report.text import (
    UNDEFINED,
    format_horizon_name,
    format_identifier,
    format_normalized,
    format_percentage,
    format_percentage_interval,
    quote_name,
)
from fanobound.report.units import Units
from fanobound.spec.leads import Lead, parse_horizon
from fanobound.spec.result import Advice, AuditResultData, HorizonResult, ModelResult, Verdict

T = TypeVar("T")
AtHorizon = tuple[HorizonResult, ModelResult]

MAX_ADVICE_COUNT = 5

# From the most to the least urgent; each as a singular and a plural predicate.
_VERDICTS: dict[Verdict, tuple[str, str]] = {
    "beats_limit": ("knows more than its declared inputs", "know more than their declared inputs"),
    "improvable": ("can be improved", "can be improved"),
    "no_skill": ("has no skill", "have no skill"),
    "near_limit": ("is near the limit", "are near the limit"),
    "skilful": ("beats climatology", "beat climatology"),
    "inconclusive": ("cannot be judged", "cannot be judged"),
}
_TARGET_VERDICTS = _VERDICTS.copy()
_TARGET_VERDICTS["skilful"] = ("beats the naive forecast", "beat the naive forecast")


@dataclass(frozen=True)
class Finding:
    """The horizons at which one model has one verdict, explained at the most important of them."""

    model: str
    verdict: Verdict
    where: str
    explanation: str


def sort_by_lead(result: AuditResultData) -> list[HorizonResult]:
    """Return the horizons in order of their longest lead."""
    return sorted(result.horizons, key=lambda horizon: parse_horizon(horizon.horizon)[1].length)


def group_by_model(horizons: Sequence[HorizonResult]) -> dict[str, list[AtHorizon]]:
    """Return each model's results, with their horizons, by its name."""
    models: dict[str, list[AtHorizon]] = {}
    for horizon in horizons:
        for model in horizon.models:
            models.setdefault(model.name, []).append((horizon, model))
    return models


def select_evenly(items: Sequence[T], max_count: int) -> list[T]:
    """Return at most `max_count` items, evenly spaced from the first to the last."""
    if len(items) <= max_count:
        return list(items)
    return [items[round(step * (len(items) - 1) / (max_count - 1))] for step in range(max_count)]


def build_headline(result: AuditResultData) -> str:
    """Return the verdict in a sentence, and a second one if a model has degraded."""
    headline = _describe_verdicts(result)
    if names := list(map(quote_name, find_degraded_models(result))):
        verb = "are" if names[1:] else "is"
        headline += f" {format_list(names, 3)} {verb} surely worse than before."
    return headline


def _get_predicates(result: AuditResultData) -> dict[Verdict, tuple[str, str]]:
    return _TARGET_VERDICTS if result.target else _VERDICTS


def _describe_verdicts(result: AuditResultData) -> str:
    models = group_by_model(sort_by_lead(result))
    if not models:
        return _describe_limit(result)
    if len(models) <= 2:
        return "; ".join(_describe_model(name, rows, result) for name, rows in models.items()) + "."
    worst = Counter(next(_group_by_verdict(rows))[0] for rows in models.values())
    predicates = _get_predicates(result)
    parts = [f"{worst[v]} {predicates[v][worst[v] > 1]}" for v in predicates if worst[v]]
    somewhere = " at one horizon or more" if len(result.horizons) > 1 else ""
    return f"Of {len(models)} models, {format_list(parts)}{somewhere}."


def describe_model_result(model: ModelResult) -> str:
    """Return the `explanation` of `model`, and its `next_step` unless that repeats it."""
    step = model.next_step.text if model.next_step else ""
    return model.explanation + f" Next step: {step}" * (step not in model.explanation)


def list_findings(result: AuditResultData) -> list[Finding]:
    """Return a finding for each model and verdict, the most urgent first."""
    items = []
    for name, all_rows in group_by_model(sort_by_lead(result)).items():
        for verdict, rows in _group_by_verdict(all_rows):
            horizon, model = max(rows, key=lambda row: _get_priority(row[1]))
            at = f"At horizon {format_horizon_name(horizon)}: " if len(rows) > 1 else ""
            explanation = at + describe_model_result(model)
            items.append(Finding(name, verdict, _format_scope(rows, all_rows), explanation))
    return sorted(items, key=lambda finding: list(_VERDICTS).index(finding.verdict))


def list_recommended_advice(result: AuditResultData) -> list[tuple[Lead, Advice]]:
    """Return the recommended advice by gain, each kind at the horizon where it gains most."""
    advice = [
        (format_horizon_name(h) if h.event else h.horizon, item)
        for h in result.horizons
        for item in h.advice
        if item.recommended
    ]
    best: dict[object, tuple[Lead, Advice]] = {}
    for lead, item in sorted(advice, key=lambda entry: -(entry[1].gain.normalized or 0)):
        best.setdefault((item.action, item.model, item.column), (lead, item))
    return list(best.values())[:MAX_ADVICE_COUNT]


def describe_warning(result: AuditResultData) -> str | None:
    """Return why a limit cannot be relied on: the first reason, and where else there is one."""
    warned = [horizon for horizon in sort_by_lead(result) if horizon.observed.warning]
    if not warned:
        return None
    where = _format_horizons(warned)
    return f"The limit cannot be relied on at {where}. {warned[0].observed.warning}"


def describe_hidden_state(result: AuditResultData) -> str | None:
    """Return the limits of the observables and of the full state, where they differ most."""
    limits = [
        (horizon.observed.minimum_error.normalized or 0, full.minimum_error.normalized or 0, index)
        for index, horizon in enumerate(result.horizons)
        if (full := horizon.full_state) and not (horizon.observed.warning or full.warning)
        if (horizon.observed.minimum_error.low or 0) > (full.minimum_error.high or 0)
    ]
    if not limits:
        return None
    observed, full_state, index = max(limits, key=lambda entry: entry[0] - entry[1])
    units, horizon = Units.from_result(result), result.horizons[index]
    scale = units.get_reference_error(horizon) or 0
    return (
        f"Observing the full state would lower the minimum {units.name} at horizon "
        f"{horizon.horizon} from {units.format_number(observed * scale)} to "
        f"{units.format_number(full_state * scale)}."
    )


def list_opening_sentences(result: AuditResultData) -> list[str]:
    """Return the sentences that follow the headline."""
    describers = describe_degradation, describe_alarms, describe_blend, describe_worst_group
    return [sentence for describe in describers if (sentence := describe(result))]


def list_action_lines(result: AuditResultData, max_findings: int = 10) -> list[str]:
    """Return what to do, a line for each point, for reports in plain text."""
    items = list_findings(result)
    lines = [
        f"“{item.model}” {_get_predicates(result)[item.verdict][0]} {item.where}. "
        f"{item.explanation}"
        for item in items[:max_findings]
    ]
    if len(items) > max_findings:
        lines.append(f"{len(items) - max_findings} more findings are in the HTML report.")
    lines += [
        f"Advice at horizon {lead}: {advice.text}"
        for lead, advice in list_recommended_advice(result)
    ]
    return [
        *lines,
        *filter(
            None, [describe_hidden_state(result), describe_warning(result), result.predictability]
        ),
    ]


def describe_information(result: AuditResultData) -> str:
    """Return the sentences that say which information the limit assumes."""
    observables, inputs = result.observables or [], []
    if result.whole_past:
        inputs.append(f"the whole past of {format_list(observables or result.known_ahead)}")
        inputs.append("the calendar and the series")
    elif observables:
        lags = f", now and {format_list(result.history)} earlier" if result.history else ""
        inputs.append(format_list(observables) + (lags or " at issue time only"))
    if result.known_ahead:
        inputs.append(f"{format_list(result.known_ahead)} up to the valid time")
    if result.guidance:
        inputs.append(f"the guidance of {format_list(result.guidance)}")
    text = "; ".join(inputs) or "only the audited forecasts"
    delays = result.delay if isinstance(result.delay, dict) else {"each value": result.delay}
    phrases = [f"{delay} for {column}" for column, delay in delays.items() if delay]
    delay = f" It assumes a delay of {format_list(phrases)}." if phrases else ""
    return f"The limit assumes that a model sees {text}.{delay}"


def describe_units(result: AuditResultData) -> str:
    """Return the sentences that explain the units of a report's figures."""
    units, references = Units.from_result(result), "climatology or persistence, whichever is better"
    if result.target:
        references = "the best naive forecast: persistence, seasonal naive or climatology"
        unit = f"the {'squared ' * (result.loss == 'squared')}units of {result.target.column}"
        if result.target.scaled:
            unit = "units of each series' one-step naive error"
        text = f"Errors are the {units.name}, in {unit}."
    elif result.loss == "brier":
        text = f"Errors are shares of {units.denominator}: 0 is perfect and 1 is no better."
    else:
        text = (
            "Errors are shares of the trivial error, that of never or always alerting: 0 is "
            "perfect and 1 is no better."
        )
    return (
        f"{text} Skill is over {references}. Brackets hold {result.confidence * 100:g}% intervals."
    )


def describe_table(result: AuditResultData) -> str:
    """Return the caption of `build_summary_table`: its subject, units and information."""
    subject = f"Target: {result.target.column}" if result.target else f"Event: {result.event}"
    return f"{subject}. {describe_units(result)} {describe_information(result)}"


def build_summary_table(result: AuditResultData) -> list[list[str]]:
    """Return a header, and a row for each model at each horizon."""
    judged, units = any(horizon.models for horizon in result.horizons), Units.from_result(result)
    header = ["Horizon", *(["Pairs", "Naive"] if result.target else ["Events", "Fano"]), "Minimum"]
    gap_title = "Headroom" if result.target else "Excess"
    rows = [header + ["Model", units.title, "Skill", gap_title, "Verdict"] * judged]

    def format_gap(model: ModelResult) -> str:
        headroom = model.headroom
        text = f"{format_percentage(headroom.value)} {format_percentage_interval(headroom)}"
        return text.rstrip() if result.target else units.format_rate(model.excess)

    for horizon in result.horizons:
        limits = horizon.observed
        minimum = units.format_value(limits.minimum_error)
        if limits.warning:
            minimum += " (unreliable)"
        elif not judged:
            minimum = units.format_rate(limits.minimum_error)
        at_most = "at most " * (limits.still_learning and not limits.warning)
        fano = at_most * bool(limits.fano_bound.value) + units.format_value(limits.fano_bound)
        context = [f"{horizon.events:,}", fano]
        if result.target:
            context = [f"{horizon.pairs:,}", units.format_number(horizon.trivial_error)]
        start = [format_horizon_name(horizon), *context, at_most + minimum]
        rows += [
            [
                *start,
                model.name,
                units.format_value(model.error),
                format_normalized(model.skill.value),
                format_gap(model),
                format_identifier(model.verdict),
            ]
            for model in horizon.models
        ] or [start + [UNDEFINED] * 5 * judged]
    return rows


def _get_priority(model: ModelResult) -> tuple[bool, float]:
    """A doubt must not hide behind another horizon's explanation."""
    return bool(model.doubt), abs(model.excess.normalized or 0)


def _group_by_verdict(rows: list[AtHorizon]) -> Iterator[tuple[Verdict, list[AtHorizon]]]:
    for verdict in _VERDICTS:
        if matching := [row for row in rows if row[1].verdict == verdict]:
            yield verdict, matching


def _format_horizons(rows: list[HorizonResult]) -> str:
    return f"horizon{'s' * (len(rows) > 1)} {format_list(list(map(format_horizon_name, rows)))}"


def _format_scope(rows: list[AtHorizon], all_rows: list[AtHorizon]) -> str:
    if len(rows) == len(all_rows) > 1 and rows[0][0].event:
        return "for every event and horizon"
    if len(rows) > 1 and rows[0][0].event:
        return f"in {len(rows)} of {len(all_rows)} cases"
    if len(rows) > 4:
        count = "all" if len(rows) == len(all_rows) else f"{len(rows)} of"
        return f"at {count} {len(all_rows)} horizons"
    return f"at {_format_horizons([horizon for horizon, _ in rows])}"


def _describe_model(name: str, rows: list[AtHorizon], result: AuditResultData) -> str:
    predicates, one_horizon = _get_predicates(result), len(result.horizons) == 1
    parts = [
        predicates[verdict][0] + ("" if one_horizon else f" {_format_scope(matching, rows)}")
        for verdict, matching in _group_by_verdict(rows)
    ]
    if len(parts) > 1:
        parts[-1] = f"and {parts[-1]}"
    return f"{quote_name(name)} {', '.join(parts)}"


def _describe_limit(result: AuditResultData) -> str:
    units = Units.from_result(result)
    phrases = [
        f"{'at most' if horizon.observed.still_learning else 'about'} "
        f"{units.format_value(horizon.observed.minimum_error)} at horizon "
        f"{format_horizon_name(horizon)}"
        for horizon in sort_by_lead(result)
        if horizon.observed.minimum_error.normalized is not None and not horizon.observed.warning
    ]
    if not phrases:
        subject = result.target.column if result.target else "the event"
        return f"These data cannot tell how well {subject} could be forecast."
    start = "The" if result.target else f"As a share of {units.denominator}, the"
    return f"{start} lowest {units.name} within reach is {format_list(select_evenly(phrases, 2))}."
