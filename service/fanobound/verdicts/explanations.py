"""A judgment in words, with the figures that led to it."""

import math
from functools import partial

import numpy as np

from fanobound.spec.result import Advice
from fanobound.verdicts.event_evidence import EventEvidence, EventModelEvidence
from fanobound.verdicts.evidence import ModelEvidence
from fanobound.verdicts.rules import Judgment, find_large_gains, is_below
from fanobound.verdicts.wording import (
    describe_error,
    describe_excess,
    format_error,
    get_reference_title,
)


def explain_judgment(evidence: ModelEvidence, judgment: Judgment, advice: list[Advice]) -> str:
    """Return the `explanation` of a model's result."""
    horizon, spec, limits = evidence.horizon, evidence.horizon.spec, evidence.horizon.limits
    if judgment.cause == "doubt":
        doubt = evidence.data_doubt or (None if limits.warning else evidence.leakage_doubt)
        no_interval = "There are too few pairs to give an interval."
        return doubt.message if doubt else limits.warning or no_interval
    to_text, error = partial(format_error, horizon), evidence.error.normalized or 0
    stated, challenger = describe_error(evidence), to_text(limits.challenger_error.normalized)
    reference = get_reference_title(horizon)
    reference_error = to_text(error - (evidence.behind[horizon.reference].normalized or 0))
    against = f"{stated}, and {reference}'s is {reference_error}."
    match judgment.cause:
        case "leak":
            doubt = evidence.leakage_doubt
            return (
                f"{stated}, where the best model that could be built from its declared inputs "
                f"reaches {challenger}. {doubt.message if doubt else _list_causes(evidence)}"
            )
        case "challenger" if isinstance(evidence, EventModelEvidence) and evidence.is_harmful:
            return (
                f"{stated}. Never or always alerting does about as well as the challenger, and "
                f"better than this model, so its alerts do harm. {_describe_other_cost(evidence)}"
            ).rstrip()
        case "challenger":
            source = "the same inputs" if spec.has_inputs else "the forecasts themselves"
            return (
                f"{describe_excess(evidence)} A challenger built from {source} reaches "
                f"{challenger} out of sample, so no new data is needed. "
                f"{_describe_backtest(evidence, judgment)}"
            )
        case "persistence":
            persistence = to_text(error - (evidence.behind["persistence"].normalized or 0))
            return (
                f"{stated}. Persistence, which only repeats the present, surely does better, at "
                f"{persistence}."
            )
        case "correction":
            change = "Blending it" if spec.target else "Overruling some of its decisions"
            return (
                f"{stated}. {change} with the challenger's forecasts brings that to "
                f"{to_text(error - judgment.gain)} out of sample, with no new data. "
                f"{_describe_backtest(evidence, judgment)}"
            )
        case "hindsight":
            return (
                f"{against} A challenger that also trains on later rows reaches {challenger}, but "
                f"that gain may be hindsight. {_describe_backtest(evidence, judgment)}"
            )
        case "reference":
            text = f"{against} Neither it nor the challenger can be more than "
            if not isinstance(evidence, EventModelEvidence):
                return f"{text}{spec.tolerance:.0%} better."
            other_cost = _describe_other_cost(evidence) or "None was found at another miss_cost."
            return f"{text}{spec.tolerance:g} better. {other_cost}"
        case "unproven":
            return (
                f"{against} The data cannot show that it beats {reference}, nor that a better "
                f"model exists. {describe_needed_data(evidence)}"
            )
        case "at_limit":
            return (
                f"{describe_excess(evidence)} {_describe_persistence(evidence)}Nothing tried does "
                "clearly better with these observables"
                f"{' at this precision' * (spec.precision is not None)}."
            )
    return (
        f"It surely beats {reference}. {against} {_describe_persistence(evidence)}"
        + _describe_open_question(evidence, judgment, advice)
    )


def describe_needed_data(evidence: ModelEvidence) -> str:
    """Return how much more data could show skill. A margin shrinks with the root of the data."""
    horizon, gap = evidence.horizon, evidence.behind[evidence.horizon.reference]
    gain = -(gap.normalized or 0)
    margin = (gap.normalized_high or 0) + gain
    if margin >= 10 * gain:
        return "Only a much longer record could settle it."
    size = horizon.episode_count if isinstance(horizon, EventEvidence) else horizon.sample_size
    count = max(size * ((margin / gain) ** 2 - 1), 1)
    unit = 10 ** max(int(math.log10(count)) - 1, 0)
    noun = "pairs" if horizon.spec.target else "event episodes"
    return f"About {math.ceil(count / unit) * unit:,} more {noun} might settle it."


def _describe_backtest(evidence: ModelEvidence, judgment: Judgment) -> str:
    if (backtest := judgment.backtest) is None:
        is_ordered = evidence.horizon.context.run_backtest
        reason = "too few rows come earlier" if is_ordered else "the rows have no order in time"
        return f"The gain is cross-validated and not backtested, since {reason}."
    gain = backtest.gain
    ends = [gain.normalized, gain.normalized_low, gain.normalized_high]
    if evidence.horizon.spec.target:
        ends = [
            (end or 0) / evidence.horizon.bootstrap.trivial_error[0]
            for end in (gain.value, gain.low, gain.high)
        ]
    value, low, high = (format_error(evidence.horizon, end) for end in ends)
    text = f"Trained only on earlier rows, the challenger gains {value} ({low} to {high})"
    if is_below(gain, evidence.behind_challenger.normalized or 0):
        return f"{text}: the relationship has drifted, or the past is too short."
    return f"{text}."


def _describe_other_cost(evidence: EventModelEvidence) -> str:
    """Return the nearest other `miss_cost` at which the model or the challenger has skill."""
    horizon, spec = evidence.horizon, evidence.horizon.spec
    climatology = horizon.baselines["climatology"].card.economic_value
    costs = [
        1 / point.cost_loss_ratio - 1
        for curve in (evidence.scores.card.economic_value, horizon.limits.economic_value)
        for point, reference in zip(curve, climatology, strict=False)
        if (point.value.low or 0) > max(reference.value.value or 0, 0) + spec.tolerance
    ]
    if not (costs := [cost for cost in costs if not np.isclose(cost, spec.miss_cost)]):
        return ""
    nearest = min(costs, key=lambda cost: abs(np.log(cost / spec.miss_cost)))
    return f"Skill appears at a miss_cost of {nearest:.3g}, not {spec.miss_cost:g}."


def _describe_persistence(evidence: ModelEvidence) -> str:
    behind = evidence.behind.get("persistence")
    if behind is None or behind.normalized is None or is_below(behind, 0):
        return ""
    error = (evidence.error.normalized or 0) - behind.normalized
    return f"Persistence may do as well, at {format_error(evidence.horizon, error)}. "


def _describe_open_question(
    evidence: ModelEvidence, judgment: Judgment, advice: list[Advice]
) -> str:
    horizon, limits = evidence.horizon, evidence.horizon.limits
    max_gain = format_error(horizon, max(evidence.excess.normalized_high or 0, 0))
    match judgment.cause:
        case "probabilities" if isinstance(evidence, EventModelEvidence):
            return (
                "Its probabilities are poor, though: its Brier score exceeds the challenger's by "
                f"{evidence.brier_gap.normalized:.2f} of the base rate's."
            )
        case "no_inputs":
            return f"Recalibrating or combining the forecasts could gain up to {max_gain}."
        case "advice":
            gains = find_large_gains(evidence, advice)
            text = next(item.text for item in gains if item.action != "add_observable")
            return f"More is within reach with the same observables. {text}"
        case "limit_beaten":
            subject = (
                "It" if is_below(evidence.behind_challenger, 0) else "Another model, or a blend,"
            )
            return (
                f"{subject} is surely ahead of the challenger, so these rows do not show where the "
                "limit is."
            )
    reason = ", since the challenger is still learning from more rows" * limits.still_learning
    return (
        f"The challenger reaches {format_error(horizon, limits.challenger_error.normalized)}. A "
        f"better model might gain up to {max_gain}{reason}."
    )


def _list_causes(evidence: ModelEvidence) -> str:
    spec, limits = evidence.horizon.spec, evidence.horizon.limits
    learning = ", as the challenger is still learning" * limits.still_learning
    causes = [f"physics, or a pattern that these rows are too few to show{learning}"]
    causes.append("other inputs" if spec.has_whole_past else "other inputs or history")
    if spec.precision is not None:
        causes.append("finer values than precision allows")
    if spec.series and not spec.observes_series:
        causes.append(f"which series it is in (add {spec.series!r} to the observables)")
    return (
        f"So it knows something more: {'; '.join(causes)}; or the outcome, if that leaks in by "
        "training on these rows or a wrong at."
    )
