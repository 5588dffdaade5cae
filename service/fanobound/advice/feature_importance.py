"""Drop-column importance of each observable, together with its lags."""

from collections import Counter

import numpy as np

from fanobound.advice.baseline import BaselineRegression
from fanobound.advice.regression import MAX_NEW_TERMS, StepwiseRegression
from fanobound.advice.significance import is_actionable
from fanobound.advice.terms import build_intercept
from fanobound.limits.block_losses import BlockLossEstimator
from fanobound.limits.resampling import merge_intervals
from fanobound.schema import ErrorRate
from fanobound.spec.result import FeatureImportance

_REMAINING_REFITS = (3, 1, 0)
"""The refits allowed here, indexed by the number used for additions, which cost more."""


def compute_feature_importance(baseline: BaselineRegression) -> list[FeatureImportance]:
    """Return the error that each observable removes given the others, largest first."""
    ablation, scale = baseline.ablation, baseline.ablation.scale
    names = ablation.spec.observables or []
    if len(names) == 1 and not ablation.spec.guidance:
        gains = {names[0]: _to_error_rate(scale, scale.trivial_losses - ablation.block_errors)}
    else:
        gains, uncertain = _estimate_by_regression(baseline, names)
        for name in uncertain[: _REMAINING_REFITS[ablation.refit_count]]:
            others = [variable for variable in ablation.observables if variable.name != name]
            gains[name] = _to_error_rate(scale, -ablation.refit_challenger(others).error)
    ranked = sorted(names, key=lambda name: -(gains[name].value or 0))
    return [FeatureImportance(column=name, gain=gains[name]) for name in ranked]


def _estimate_by_regression(
    baseline: BaselineRegression, names: list[str]
) -> tuple[dict[str, ErrorRate], list[str]]:
    """Return each importance by stepwise regression, and the names that need a refit.

    If the regression is worse than the challenger, those are all names, ordered by term count.
    """
    ablation, scale = baseline.ablation, baseline.ablation.scale
    null_model = StepwiseRegression(ablation, [build_intercept()])
    full_model = null_model.select_terms(baseline.terms, 4 * MAX_NEW_TERMS)
    full_gain = full_model.compute_gain().error
    term_counts = Counter(name for term in full_model.terms for name in term.columns)

    def estimate_importance(name: str) -> ErrorRate:
        reduced_gain = full_gain
        if term_counts[name]:
            kept = [term for term in full_model.terms if name not in term.columns]
            others = [term for term in baseline.terms if name not in term.columns]
            reduced = StepwiseRegression(ablation, kept, full_model).select_terms(others)
            reduced_gain = reduced.compute_gain().error
        # The regression's shortfall may be due to this column, or to a substitute for it.
        shortfall = min(full_gain.sum(), 0) * scale.trivial_losses / scale.trivial_losses.sum()
        estimates = (full_gain - reduced_gain, -reduced_gain, full_gain - reduced_gain + shortfall)
        return merge_intervals(*(_to_error_rate(scale, estimate) for estimate in estimates))

    is_worse = is_actionable(-full_gain, scale, test_count=1)
    uncertain = sorted(names, key=lambda name: -term_counts[name]) if is_worse else []
    return {name: estimate_importance(name) for name in names}, uncertain


def _to_error_rate(scale: BlockLossEstimator, loss: np.ndarray) -> ErrorRate:
    """Return the error rate, clipped at 0 because a model can always ignore a column."""
    return ErrorRate(**{end: x and max(x, 0) for end, x in scale.estimate_difference(loss)})
