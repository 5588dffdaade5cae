"""The three answers that open a report: is it good, could it be better, and what comes first.

Each restates the `verdict`, `skill`, `headroom` and `next_step` that the result holds.
"""

from typing import NamedTuple

from fanobound.errors import format_list
from fanobound.report import summary
from fanobound.report.highlights import describe_worst_group, find_worst_group
from fanobound.report.summary import AtHorizon
from fanobound.report.text import format_horizon_name, format_percentage, format_percentage_interval
from fanobound.report.units import Units
from fanobound.spec.result import AuditResultData, HorizonResult, ModelResult

_REFERENCES = {
    "persistence": "assuming that nothing changes",
    "climatology": "going by the calendar",
    "seasonal_naive": "the seasonal naive forecast",
    None: "never or always alerting",
}
_ACTIONS = {
    "check_inputs": "Check its inputs",
    "move_threshold": "Move the alert threshold",
    "recalibrate": "Recalibrate the forecasts",
    "change_model": "Change the model",
    "add_observable": "Look for new inputs",
    "add_data": "Gather more data",
}


class Answer(NamedTuple):
    """A short answer and its reason."""

    short: str
    reason: str
    tone: str = "inconclusive"
    """A verdict or a gate outcome, which selects the colour."""


def build_answers(result: AuditResultData, name: str) -> dict[str, Answer]:
    """Return the answers for the model called `name`, by question."""
    rows = summary.group_by_model(summary.sort_by_lead(result))[name]
    answers = {
        "Is it good?": _describe_skill(rows, Units.from_result(result)),
        "Could it be better?": _describe_headroom(result, rows),
    }
    worst = find_worst_group(result, name)
    if worst and worst.gap > 0 and worst.model.verdict == "improvable":
        sentence = describe_worst_group(result, name) or ""
        if worst.overall.verdict != "improvable":
            answers["Could it be better?"] = Answer("Yes, in places", sentence, "improvable")
        # One group is easier to repair than a whole model, so half of the gain suffices.
        if 2 * _sum_excess(worst.group, worst.model) >= max(_sum_excess(*row) for row in rows):
            short = f"Look into {', '.join((worst.group.group or {}).values())}"
            return answers | {"What comes first?": Answer(short, sentence, "advice")}
    horizon, model = max(rows, key=lambda row: (_has_input_fault(row[1]), *_rank_urgency(row[1])))
    if step := model.next_step:
        reason = f"At horizon {format_horizon_name(horizon)}: " * (len(rows) > 1) + step.text
        answers["What comes first?"] = Answer(_ACTIONS[step.action], reason, "advice")
    return answers


def _sum_excess(horizon: HorizonResult, model: ModelResult) -> float:
    return horizon.pairs * (model.behind_challenger.value or 0)


def _has_input_fault(model: ModelResult) -> bool:
    return bool(model.next_step and model.next_step.action == "check_inputs")


def _rank_urgency(model: ModelResult) -> tuple[bool, bool, float]:
    return model.verdict == "beats_limit", model.verdict == "improvable", model.headroom.value or 0


def _has_skill(model: ModelResult) -> bool | None:
    """Return whether it surely beats its reference, or None where the data cannot tell."""
    low, high = _get_skill(model)[1:]
    if model.verdict == "no_skill" or (not model.doubt and high is not None and high <= 0):
        return False
    return True if not model.doubt and (low or 0) > 0 else None


def _get_skill(model: ModelResult) -> list[float | None]:
    """Return the value, low end and high end. Without a reference, over the trivial forecast."""
    if model.reference:
        return [model.skill.value, model.skill.low, model.skill.high]
    ends = model.error.normalized, model.error.normalized_high, model.error.normalized_low
    return [None if end is None else 1 - end for end in ends]


def _format_yes(rows: list[AtHorizon], all_rows: list[AtHorizon]) -> str:
    if len(rows) == len(all_rows):
        return "Yes"
    if rows[0][0].event:
        return f"Yes, in {len(rows)} of {len(all_rows)} cases"
    if len(rows) > 2:
        return f"Yes, at {len(rows)} of {len(all_rows)} horizons"
    return f"Yes, at {format_list([horizon.horizon for horizon, _ in rows])}"


def _describe_skill(rows: list[AtHorizon], units: Units) -> Answer:
    good = [row for row in rows if _has_skill(row[1])]
    others = [row for row in rows if not _has_skill(row[1])]
    if not good and (doubt := next((model.doubt for _, model in rows if model.doubt), None)):
        return Answer("The data cannot tell", doubt)
    examples = [good[0], others[0]] if good and others else [rows[0], *rows[1:][-1:]]
    reason = " ".join(_compare_with_reference(*row, units) for row in examples)
    if any(model.verdict == "beats_limit" for _, model in good):
        return Answer("Yes, if it is honest", reason, "beats_limit")
    if good:
        return Answer(_format_yes(good, rows), reason, "skilful" if others else "pass")
    if all(_has_skill(model) is False for _, model in rows):
        return Answer("No", reason, "fail")
    return Answer("Not surely", reason)


def _compare_with_reference(horizon: HorizonResult, model: ModelResult, units: Units) -> str:
    (skill, low, _), start = _get_skill(model), f"At horizon {format_horizon_name(horizon)}"
    if model.doubt or skill is None or low is None:
        return f"{start} it cannot be judged."
    start += f", its {units.name}" + f" of {units.format_value(model.error)}" * bool(units.target)
    if abs(skill) < 0.005:
        return f"{start} is the same as that of {_REFERENCES[model.reference]}."
    size = f"{format_percentage(abs(skill))} {'lower' if skill > 0 else 'higher'}"
    chance = ", which may be chance" * (_has_skill(model) is None)
    return f"{start} is {size} than that of {_REFERENCES[model.reference]}{chance}."


def _describe_headroom(result: AuditResultData, rows: list[AtHorizon]) -> Answer:
    horizon, model = max(rows, key=lambda row: (*_rank_urgency(row[1]), row[1].headroom.high or 0))
    if improvable := [row for row in rows if row[1].verdict == "improvable"]:
        horizon, model = max(improvable, key=lambda row: row[1].headroom.value or 0)
    start, headroom = f"At horizon {format_horizon_name(horizon)}", model.headroom
    reason = f"{start}: {model.explanation}"
    if headroom.value is not None:
        share = f"about {headroom.value:.0%}" if headroom.value >= 0.005 else "little or none"
        reason = (
            f"{start}, a better model could remove {share} of its "
            f"{Units.from_result(result).name} {format_percentage_interval(headroom)}."
        )
    if improvable:
        return Answer(_format_yes(improvable, rows), reason, "improvable")
    if not result.has_inputs:
        reason = "No observables were named, so the audit cannot say what another model could do."
        return Answer("That needs observables", reason)
    if model.verdict == "beats_limit":
        reason = "It does better than the observables allow, so they do not show its limit."
        return Answer("These inputs cannot tell", reason)
    if all(model.doubt or horizon.observed.warning for horizon, model in rows):
        return Answer("The data cannot tell", "No limit can be relied on.")
    if all(
        model.verdict in ("near_limit", "no_skill") and not horizon.observed.still_learning
        for horizon, model in rows
    ):
        return Answer("Not with these inputs", reason, "")
    if any(horizon.blend for horizon, _ in rows):
        return Answer("Perhaps", f"{reason} A blend of the models surely does better.")
    return Answer("Perhaps", f"{reason} No better model was found.")
