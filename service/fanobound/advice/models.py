"""Advice on a model that needs no new data: change its threshold, recalibrate it or replace it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fanobound.advice.backtest import Backtest
from fanobound.advice.significance import is_actionable
from fanobound.scoring.scorer import ForecastsByLead
from fanobound.spec.result import Action, Advice
from fanobound.verdicts.event_evidence import EventModelEvidence
from fanobound.verdicts.rules import choose_verdict

_THRESHOLD_TEST_COUNT = 5
"""The number of tests that a threshold search counts as. Leave-one-block-out folds mostly select
the same threshold, so some selection bias remains.
"""


def suggest_model_changes(
    evidence: EventModelEvidence, get_backtest: Callable[[], Backtest | None], test_count: int
) -> list[Advice]:
    """Return the advice for one model. A replacement is credited only beyond the best threshold."""
    model, scorer, advice = evidence.model, evidence.horizon.scorer, []

    def add_advice(
        action: Action, text: str, losses: np.ndarray, level: float | None = None
    ) -> None:
        gain, bootstrap = losses - evidence.calibration.block_losses, scorer.bootstrap
        is_real = is_actionable(gain, bootstrap, _THRESHOLD_TEST_COUNT * test_count)
        fields = {
            "gain": bootstrap.estimate_difference(gain),
            "model": model.name,
            "alert_above": level,
        }
        advice.append(Advice(action=action, text=text, recommended=is_real, **fields))

    losses = evidence.scores.block_losses
    if model.kind != "alert":
        text, alert_above = evidence.describe_threshold()
        add_advice("move_threshold", text, losses, alert_above)
    if model.is_probabilistic:
        threshold, break_even = evidence.calibration.threshold, scorer.costs.alert_above
        # A declared `alert_above` may harm a calibrated model, or offset miscalibration.
        losses = min(losses, scorer.sum_losses(_apply_threshold(evidence, break_even)), key=np.sum)
        finding = f"passes {break_even:.3g} where it says {threshold:.15g}"
        if np.isinf(threshold):
            frequency = "never" if threshold > 0 else "always"
            finding = f"is {frequency} above {break_even:.3g}, whatever it says"
        text = (
            f"Recalibrate model {model.name!r} by isotonic regression, instead of moving its "
            f"threshold: the event's frequency {finding}."
        )
        add_advice("recalibrate", text, losses)
    is_improvable = choose_verdict(evidence, []).verdict == "improvable"
    is_moved = bool(advice) and advice[0].recommended
    return [
        *advice,
        _suggest_replacement(evidence, get_backtest() if is_improvable else None, is_moved),
    ]


def _suggest_replacement(
    evidence: EventModelEvidence, backtest: Backtest | None, is_threshold_moved: bool
) -> Advice:
    """Use the backtest, since a deployed model cannot train on later rows."""
    name = evidence.model.name
    forecasts: ForecastsByLead = evidence.forecasts
    if is_threshold_moved:
        forecasts = _apply_threshold(evidence, evidence.calibration.threshold)
    scorer = backtest.scorer if backtest else evidence.horizon.scorer
    losses, bootstrap = scorer.sum_losses(forecasts), scorer.bootstrap
    gain, trivial = losses - scorer.challenger_losses, bootstrap.trivial_losses.sum()
    is_real = backtest is not None and is_actionable(gain, bootstrap, test_count=1)
    text = f"No replacement for model {name!r} was shown to do better."
    if backtest:
        text = (
            f"{'Replace' if is_real else 'There is no sure gain in replacing'} model {name!r}: on "
            f"the later pairs, one trained on their past from {backtest.source} reaches "
            f"{scorer.challenger_losses.sum() / trivial:.2f} of the trivial error, against its "
            f"{losses.sum() / trivial:.2f}{' with the threshold moved' * is_threshold_moved}."
        ) + backtest.has_drifted * (
            " The relationship has drifted, or the past is too short: a challenger that also saw "
            "later rows did clearly better than any real model could have."
        )
    difference = bootstrap.estimate_difference(gain)
    return Advice(
        action="change_model", text=text, gain=difference, recommended=is_real, model=name
    )


def _apply_threshold(evidence: EventModelEvidence, threshold: float) -> ForecastsByLead:
    rule = evidence.horizon.scorer.evaluation_set.lead_pairs[0].target.rule
    return [replace(f, alert=f.to_ranking_scores(rule) > threshold) for f in evidence.forecasts]
