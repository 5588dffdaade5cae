"""The cheapest action that removes most of a model's removable error."""

from fanobound.spec.result import Advice, NextStep
from fanobound.verdicts.event_evidence import EventModelEvidence
from fanobound.verdicts.evidence import ModelEvidence
from fanobound.verdicts.explanations import describe_needed_data
from fanobound.verdicts.rules import Judgment, can_persist, find_large_gains
from fanobound.verdicts.validity_checks import SMALL_SAMPLE
from fanobound.verdicts.wording import format_error, get_error_title

_SUFFICIENT_FRACTION = 0.6
"""A cheaper action is preferred if it gains this fraction of what a new model would."""
_LEAK_REMEDY = (
    "Find out why it scores so well. Declare all that it sees, with any other model's output as "
    "guidance, and audit forecasts that were made before their outcomes were known. If it is "
    "known to be honest, gate.allow_beats_limit lets it pass."
)


def choose_next_step(evidence: ModelEvidence, judgment: Judgment, advice: list[Advice]) -> NextStep:
    """Return the next step for a model. `advice` is that of the whole horizon, if it was asked."""
    doubt = evidence.doubt
    if judgment.cause == "doubt":
        if doubt and doubt.code != SMALL_SAMPLE:
            return NextStep(action="check_inputs", text=doubt.message)
        return NextStep(action="add_data", text="Audit a longer record, or more series.")
    if judgment.cause == "leak":
        return NextStep(action="check_inputs", text=_LEAK_REMEDY)
    if judgment.cause == "probabilities" and isinstance(evidence, EventModelEvidence):
        return _choose_probability_repair(evidence)
    if judgment.verdict == "improvable":
        return _choose_repair(evidence, judgment.gain)
    if judgment.cause == "hindsight":
        text = (
            "Audit again when more rows have come, so that a backtest can show whether the gain "
            "is real."
        )
        return NextStep(action="add_data", text=text)
    if judgment.cause == "persistence":
        if can_persist(evidence):
            return NextStep(action="change_model", text="Start from persistence, which is better.")
        text = "Let the model see the outcome's own value at issue time."
        return NextStep(action="add_observable", text=text)
    for item in find_large_gains(evidence, advice):
        action = "change_model" if item.action == "add_history" else item.action
        return NextStep(action=action, text=item.text)
    blend, excess = evidence.horizon.blend, evidence.excess.normalized or 0
    if (
        blend
        and judgment.verdict == "skilful"
        and evidence.blend_gain >= _SUFFICIENT_FRACTION * excess
    ):
        terms = " + ".join(f"{weight:.2f} × {name!r}" for name, weight in blend.weights.items())
        error = format_error(evidence.horizon, blend.error.normalized)
        return NextStep(action="change_model", text=f"Blend the models: {terms} reaches {error}.")
    return _choose_new_information(evidence, judgment)


def _choose_repair(evidence: ModelEvidence, gain: float) -> NextStep:
    """`gain` is what a new model would remove, in trivial errors."""
    horizon = evidence.horizon
    error = evidence.error.normalized or 0
    repair = evidence.find_repair()
    before = format_error(horizon, error)
    if repair and error - repair.error >= _SUFFICIENT_FRACTION * gain:
        effect = (
            f"{get_error_title(horizon)} from {before} to {format_error(horizon, repair.error)}"
        )
        return NextStep(action=repair.action, text=f"{repair.text} That takes its {effect}.")
    if isinstance(evidence, EventModelEvidence) and evidence.is_harmful:
        return NextStep(action="change_model", text="Do not act on its alerts at this miss_cost.")
    remedy = "Work on the model" if horizon.spec.has_inputs else "Post-process the forecasts"
    text = f"{remedy}: {format_error(horizon, error - gain)} was reached, against its {before}."
    return NextStep(action="change_model", text=text)


def _choose_probability_repair(evidence: EventModelEvidence) -> NextStep:
    scorer, repair = evidence.horizon.brier_scorer, evidence.find_recalibration()
    challenger = scorer.challenger_losses.sum() / scorer.bootstrap.trivial_losses.sum()
    gain = evidence.brier_gap.normalized or 0
    if challenger + gain - repair.error >= _SUFFICIENT_FRACTION * gain:
        return NextStep(action="recalibrate", text=repair.text)
    text = "Work on the model: recalibration alone does not repair its probabilities."
    return NextStep(action="change_model", text=text)


def _choose_new_information(evidence: ModelEvidence, judgment: Judgment) -> NextStep:
    """Choose more rows only where most of the error might yet prove removable."""
    horizon, limits = evidence.horizon, evidence.horizon.limits
    if not horizon.spec.has_inputs:
        text = (
            "To learn whether another model could do better, name the observables that it may see."
        )
        return NextStep(action="add_observable", text=text)
    minimum, full_state = limits.minimum_error, horizon.full_state_limits
    if full_state and not full_state.warning:
        floor = full_state.minimum_error
        if (minimum.normalized_low or 0) - (floor.normalized_high or 0) > evidence.tolerance:
            before, after = (format_error(horizon, x.normalized) for x in (minimum, floor))
            text = (
                "Observe more of the state: all of it would lower the minimum error from "
                f"{before} to {after}."
            )
            return NextStep(action="add_observable", text=text)
    is_open = (evidence.excess.normalized_high or 0) > (minimum.normalized_low or 0)
    if is_open and judgment.cause == "unproven":
        return NextStep(action="add_data", text=describe_needed_data(evidence))
    if is_open and judgment.verdict == "skilful":
        text = "Audit a longer record: this one cannot settle how near the limit it is."
        return NextStep(action="add_data", text=text)
    text = (
        "Add observables, or forecast at another lead: most of its error lies beyond what these "
        "inputs were shown to allow."
    )
    return NextStep(action="add_observable", text=text)
