"""The groups in which a model breaks a rule of the gate."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from fanobound.errors import InputError
from fanobound.gate.comparisons import Decision
from fanobound.gate.decisions import RuleContext, decide_rule
from fanobound.spec.result import HorizonResult


def find_failing_groups(
    rule: str, context: RuleContext
) -> Iterator[tuple[dict[str, str] | None, str]]:
    """Yield the labels of each group that fails `rule`, with the reason.

    A group fails where its whole interval breaks the rule. With enough episodes it also fails where
    its figure misses the rule by the tolerance, and is significantly worse than the other groups'.
    Intervals are widened for the number of groups. An inconclusive group does not block the gate.
    """
    decisions = list(_decide_groups(rule, context))
    measured = [(group, decision.margin) for group, decision in decisions if decision.margin]
    for group, (reason, outcome, margin, statement) in decisions:
        if outcome == "fail":
            yield group.group, reason
        elif margin and margin[1] <= 1e-9 - context.result.tolerance and not group.observed.warning:
            others = [
                (context.result.get_sample_size(other), *ends)
                for other, ends in measured
                if other is not group
            ]
            if _is_below_others(margin, np.array(others).reshape(-1, 4)):
                yield group.group, f"{statement}, surely worse than in the other groups."


def _decide_groups(rule: str, context: RuleContext) -> Iterator[tuple[HorizonResult, Decision]]:
    groups = context.horizon.groups
    for group in groups:
        if group.blocks and (model := group.model(context.model.name)):
            # Bonferroni's correction makes the intervals hold for all the groups at once.
            tail, freedom = (1 - context.result.confidence) / 2, max(len(group.blocks.pairs) - 1, 1)
            widening = float(stdtrit(freedom, tail / len(groups)) / stdtrit(freedom, tail))
            group_context = replace(context, horizon=group, model=model, widening=widening)
            # An earlier audit that had other groups has nothing to compare this one with.
            with suppress(InputError):
                yield group, decide_rule(rule, group_context)


def _is_below_others(margin: tuple[float, float, float], others: np.ndarray) -> bool:
    """Return whether `margin` is significantly below the others' mean, weighted by sample size.

    Each row of `others` holds a group's sample size and the low end, value and high end of its
    margin. The groups' errors are taken to be independent.
    """
    sizes, low, value, _ = others.T
    if not sizes.sum():
        return False
    weight = sizes / sizes.sum()
    half_width = np.hypot(margin[2] - margin[1], np.linalg.norm(weight * (value - low)))
    return bool(weight @ value - margin[1] > half_width)
