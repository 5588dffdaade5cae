"""The gain from adding a candidate column or lags.

A stepwise regression screens all of them, and the challenger is refitted with the best.
"""

from dataclasses import dataclass, replace

from fanobound.advice.ablation import FeatureAblation, Gain
from fanobound.advice.baseline import BaselineRegression
from fanobound.advice.history import Lag, list_candidate_lags, select_lags
from fanobound.advice.significance import is_actionable, is_significant
from fanobound.advice.terms import ColumnTerms, encode_target
from fanobound.alignment.features import Feature
from fanobound.runtime.threads import map_in_threads
from fanobound.spec.result import Advice

_MAX_REFITS = 2
"""The challenger is refitted for this many: the best, or all candidates if there are no more."""
_FORCED_TERMS = 8
"""This many of a candidate's basic terms are included untested, so that every gain is measured."""
_LEAKAGE_RATIO = 0.1
"""A column that leaves at most this fraction of the error may leak the outcome."""


@dataclass(frozen=True)
class Addition:
    """A candidate column or a set of lags, with its gain."""

    gain: Gain
    candidate: Feature | None = None
    lags: tuple[Lag, ...] = ()
    search_size: int = 1
    """The number of alternatives that it was selected from."""


def suggest_additions(
    baseline: BaselineRegression, columns: list[Feature], task_count: int
) -> list[Advice]:
    """Return advice on lags and on each of `columns`. `task_count` is events times horizons."""
    ablation, scale = baseline.ablation, baseline.ablation.scale
    history = _evaluate_history(baseline)
    candidates = map_in_threads(lambda column: _evaluate_candidate(baseline, column), columns)
    candidates.sort(key=lambda addition: -addition.gain.log_loss.sum())
    additions = [*candidates[:1], *history, *candidates[1:]]
    promising = [
        index
        for index, addition in enumerate(additions)
        if is_significant(addition.gain.log_loss, scale, test_count=1)
        or (addition.candidate and len(candidates) <= _MAX_REFITS)
    ]
    for index in promising[:_MAX_REFITS]:
        additions[index] = _refit_addition(baseline, additions[index])

    # The test on log loss has far more power than that on the error, so it is corrected for the
    # whole search. The test on the error is corrected only for the additions that pass.
    test_count = task_count * len(additions)
    significant = [
        is_significant(a.gain.log_loss, scale, test_count * a.search_size) for a in additions
    ]
    return [
        _build_advice(ablation, addition, is_informative, comparison_count=sum(significant))
        for addition, is_informative in zip(additions, significant, strict=True)
    ]


def _evaluate_candidate(baseline: BaselineRegression, variable: Feature) -> Addition:
    column = ColumnTerms(variable, baseline.ablation)
    partners = baseline.interaction_terms
    choices = [*column.basic_terms, *column.product_terms, *column.spline_terms, *partners]
    choices += [term * partner for term in column.product_terms for partner in partners]
    choices += [term * product for term in column.basic_terms[:1] for product in baseline.products]
    if variable.is_categorical:
        choices.append(encode_target(variable, baseline.ablation))
    forced = baseline.regression.add_terms(column.basic_terms[:_FORCED_TERMS])
    regression = forced.select_terms(choices)
    return Addition(regression.compute_gain() - baseline.gain, candidate=variable)


def _evaluate_history(baseline: BaselineRegression) -> list[Addition]:
    if not (candidate_lags := list_candidate_lags(baseline)):
        return []
    lags, regression = select_lags(baseline, candidate_lags)
    gain = regression.compute_gain() - baseline.gain
    return [Addition(gain, lags=lags, search_size=len(candidate_lags))]


def _refit_addition(baseline: BaselineRegression, addition: Addition) -> Addition:
    """Return `addition` with the refitted challenger's gain, if that exceeds the regression's."""
    ablation = baseline.ablation
    variables = [lag.to_variable(ablation.pairs.timeline) for lag in addition.lags]
    variables += [addition.candidate] if addition.candidate else []
    gain = ablation.refit_challenger([*ablation.observables, *variables])
    if baseline.gain.log_loss.sum() > 0:
        gain -= baseline.gain  # This part of the gain needs no new column.
    return replace(addition, gain=max(addition.gain, gain, key=lambda g: g.log_loss.sum()))


def _build_advice(
    ablation: FeatureAblation, addition: Addition, is_informative: bool, comparison_count: int
) -> Advice:
    scale, candidate, gain = ablation.scale, addition.candidate, addition.gain.error
    recommended = is_informative and is_actionable(gain, scale, comparison_count)
    before = ablation.block_errors.sum() / scale.trivial_losses.sum()
    after = max(before - gain.sum() / scale.trivial_losses.sum(), 0)
    spans = sorted({lag.span for lag in addition.lags}, key=lambda span: span.length)
    lags = [span.canonical for span in spans]

    if candidate:
        text = f"Observe {candidate.name!r} too"
    else:
        names = ", ".join(dict.fromkeys(repr(lag.column.variable.name) for lag in addition.lags))
        text = f"Add {', '.join(map(str, lags))} to history, for the earlier values of {names}"
    if recommended:
        text += f": a model can then reach {after:.2f} of the trivial error, from {before:.2f}."
    elif is_informative:
        text += ": it tells something of the event, but shows no sure gain at this miss_cost."
    else:
        text += ": nothing tried found more in it than chance would."
    if recommended and candidate and after <= _LEAKAGE_RATIO * before:
        text += (
            " So large a gain may mean that the column is the outcome in disguise: check that its "
            "value is known when the forecast is made."
        )
    return Advice(
        action="add_observable" if candidate else "add_history",
        text=text,
        gain=scale.estimate_difference(gain),
        recommended=recommended,
        lags=lags,
        column=candidate.name if candidate else None,
    )
