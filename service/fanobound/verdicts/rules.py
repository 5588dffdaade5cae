"""The verdict on one model at one horizon. docs/results.md lists the rules in this order."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from fanobound.schema import ErrorRate, Estimate
from fanobound.spec.result import Advice, BacktestResult, Verdict
from fanobound.verdicts.backtest import check_gain, discount_gain
from fanobound.verdicts.event_evidence import EventModelEvidence
from fanobound.verdicts.evidence import ModelEvidence

Cause = Literal[
    "doubt",
    "leak",
    "challenger",
    "persistence",
    "correction",
    "hindsight",
    "reference",
    "unproven",
    "at_limit",
    "no_inputs",
    "limit_beaten",
    "probabilities",
    "advice",
    "unsettled",
]

_MIN_LEAD = 0.2
"""A lead over the challenger of this fraction of the tolerance leaves the limit unsettled."""


class Judgment(NamedTuple):
    """A verdict, and the rule that gave it."""

    verdict: Verdict
    cause: Cause
    gain: float = 0.0
    """The error, in trivial errors, that a forecast was shown to remove."""
    backtest: BacktestResult | None = None


def is_above(rate: ErrorRate | None, level: float) -> bool:
    """Return whether the whole normalized interval of `rate` lies above `level`."""
    return rate is not None and rate.normalized_low is not None and rate.normalized_low > level


def is_below(rate: ErrorRate, level: float) -> bool:
    """Return whether the whole normalized interval of `rate` lies below `level`."""
    return rate.normalized_high is not None and rate.normalized_high < level


def choose_verdict(evidence: ModelEvidence, advice: list[Advice]) -> Judgment:
    """Return the judgment of the first rule that holds. `advice` is that of the whole horizon."""
    horizon, tolerance = evidence.horizon, evidence.tolerance
    if evidence.data_doubt or horizon.limits.warning or evidence.excess.normalized_high is None:
        return Judgment("inconclusive", "doubt")
    if _is_far_ahead(evidence):
        return Judgment("beats_limit", "leak")
    if evidence.leakage_doubt:
        return Judgment("inconclusive", "doubt")
    improvement = _find_improvement(evidence)
    if improvement and improvement.cause != "persistence":
        improvement = _backtest_improvement(evidence, improvement)
    if improvement:
        return improvement
    behind_reference = evidence.behind[horizon.reference]
    challenger = horizon.bootstrap.estimate_difference(
        horizon.challenger_losses - horizon.reference_losses
    )
    if is_above(behind_reference, -tolerance) and is_above(challenger, -tolerance):
        return Judgment("no_skill", "reference")
    if not is_below(behind_reference, 0):
        return Judgment("inconclusive", "unproven")
    if is_above(evidence.behind.get("persistence"), 0):
        return Judgment("no_skill", "persistence")
    cause = _find_open_question(evidence, advice)
    return Judgment("skilful", cause) if cause else Judgment("near_limit", "at_limit")


def estimate_headroom(evidence: ModelEvidence, judgment: Judgment) -> Estimate:
    """Return the fraction of the model's error that a better model could remove."""
    error, excess = evidence.error.normalized, evidence.excess
    if not error or judgment.cause in ("doubt", "leak"):
        return Estimate()
    gain = max(judgment.gain, evidence.blend_gain)
    value, low, high = (
        min(max(end or 0, floor) / error, 1)
        for end, floor in [
            (excess.normalized, gain),
            (excess.normalized_low, 0),
            (excess.normalized_high, gain),
        ]
    )
    # Only recalibration was tried, or another model shows that the estimated limit is too high.
    is_unbounded = not evidence.horizon.spec.has_inputs or _is_limit_beaten(evidence, _is_far_ahead)
    return Estimate(value=value, low=low, high=1 if is_unbounded else high)


def can_persist(evidence: ModelEvidence) -> bool:
    """Return whether a model may see the event's own column, and so could repeat it."""
    spec, event = evidence.horizon.spec, evidence.horizon.evaluation.target.event
    return not spec.has_inputs or event.column in (spec.observables or [])


def find_large_gains(evidence: ModelEvidence, advice: list[Advice]) -> list[Advice]:
    """Return the recommended advice for this model that gains more than the tolerance."""
    return [
        item
        for item in advice
        if item.recommended and item.model in (None, evidence.model.name)
        if (item.gain.normalized or 0) > evidence.tolerance
    ]


def _is_far_ahead(evidence: ModelEvidence) -> bool:
    """On a short record, even the true probabilities are ahead of the challenger."""
    horizon = evidence.horizon
    shortfall = horizon.estimate.shortfall / horizon.bootstrap.trivial_error[0]
    is_far = is_below(evidence.behind_challenger, -max(evidence.tolerance, shortfall))
    challenger = horizon.challenger_losses
    skill = horizon.bootstrap.estimate_ratio(challenger - evidence.scores.block_losses, challenger)
    return horizon.spec.has_inputs and (is_far or (skill.low or 0) > 0.5)


def _is_ahead(evidence: ModelEvidence) -> bool:
    """On a long record, the true model is surely ahead by amounts that do not matter."""
    behind = evidence.behind_challenger
    return is_below(behind, 0) and (behind.normalized or 0) < -_MIN_LEAD * evidence.tolerance


def _is_limit_beaten(evidence: ModelEvidence, is_ahead: Callable[[ModelEvidence], bool]) -> bool:
    return any(map(is_ahead, evidence.horizon.models))


def _find_improvement(evidence: ModelEvidence) -> Judgment | None:
    tolerance, excess = evidence.tolerance, evidence.excess
    behind = evidence.behind_challenger
    if (excess.normalized or 0) > tolerance and is_above(behind, 0):
        return Judgment("improvable", "challenger", behind.normalized or 0)
    if persistence := _find_persistence_gain(evidence):
        return persistence
    is_open = not is_below(excess, tolerance) or _is_ahead(evidence)
    if is_open and evidence.correction_gain > tolerance:
        return Judgment("improvable", "correction", evidence.correction_gain)
    return None


def _backtest_improvement(evidence: ModelEvidence, judgment: Judgment) -> Judgment:
    """Cross-validation trains on later rows too, which no real model could have used."""
    if (backtest := check_gain(evidence, judgment.gain)) is None:
        return judgment
    if not backtest.agrees:
        if persistence := _find_persistence_gain(evidence):
            return persistence._replace(backtest=backtest)
        has_skill = is_below(evidence.behind[evidence.horizon.reference], 0)
        has_skill &= not is_above(evidence.behind.get("persistence"), 0)
        return Judgment("skilful" if has_skill else "inconclusive", "hindsight", 0, backtest)
    if is_below(backtest.gain, evidence.behind_challenger.normalized or 0):
        judgment = judgment._replace(
            gain=discount_gain(evidence, judgment.gain, backtest.gain.normalized)
        )
    return judgment._replace(backtest=backtest)


def _find_persistence_gain(evidence: ModelEvidence) -> Judgment | None:
    behind = evidence.behind.get("persistence")
    gain = (behind.normalized or 0) if behind else 0
    is_real = gain > evidence.tolerance and is_above(behind, 0) and can_persist(evidence)
    return Judgment("improvable", "persistence", gain) if is_real else None


def _find_open_question(evidence: ModelEvidence, advice: list[Advice]) -> Cause | None:
    """Return why a model with skill cannot be called `near_limit`, or None if it can."""
    horizon, tolerance = evidence.horizon, evidence.tolerance
    if isinstance(evidence, EventModelEvidence) and is_above(evidence.brier_gap, tolerance):
        return "probabilities"
    if not horizon.spec.has_inputs:
        return "no_inputs"
    if any(item.action != "add_observable" for item in find_large_gains(evidence, advice)):
        return "advice"
    if _is_limit_beaten(evidence, _is_ahead) or evidence.blend_gain > tolerance:
        return "limit_beaten"
    if horizon.limits.still_learning or (evidence.excess.normalized_high or 0) > tolerance:
        return "unsettled"
    return None
