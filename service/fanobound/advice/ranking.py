"""One horizon's advice, with the greatest gain first."""

from collections.abc import Callable

from fanobound.advice.ablation import FeatureAblation
from fanobound.advice.additions import suggest_additions
from fanobound.advice.backtest import Backtest
from fanobound.advice.baseline import BaselineRegression
from fanobound.advice.feature_importance import compute_feature_importance
from fanobound.advice.models import suggest_model_changes
from fanobound.advice.significance import MIN_GAIN
from fanobound.alignment.audit_data import AuditData
from fanobound.estimators.predictions import CrossValPredictions
from fanobound.spec.result import Advice, FeatureImportance
from fanobound.verdicts.event_evidence import EventEvidence


def build_advice(
    evidence: EventEvidence,
    lead_predictions: list[CrossValPredictions],
    data: AuditData,
    task_count: int,
    get_backtest: Callable[[], Backtest | None],
) -> tuple[list[Advice], list[FeatureImportance]]:
    """Return the advice and the observables' importance, if asked for and the figures are valid.

    `lead_predictions` cover all training pairs. `task_count` is events times horizons.
    """
    spec, scorer, limits = evidence.spec, evidence.scorer, evidence.limits
    models = [model for model in evidence.models if not model.doubt]
    if not spec.advice or limits.warning or (evidence.models and not models):
        return [], []
    advice, importance = [], []
    if (gain := limits.gain_from_twice_the_rows) and gain.normalized is not None:
        text = (
            "Get a longer record, or more series: the challenger is still learning, and twice the "
            f"rows should lower the minimum error by about {gain.normalized:.2f} of the trivial "
            "error."
        )
        is_large = gain.normalized >= MIN_GAIN
        advice.append(Advice(action="add_data", text=text, gain=gain, recommended=is_large))
    for model in models:
        advice += suggest_model_changes(model, get_backtest, len(evidence.models) * task_count)
    if spec.observables and len(lead_predictions) == 1:
        baseline = BaselineRegression(FeatureAblation(scorer, lead_predictions[0], data, spec))
        advice += suggest_additions(baseline, data.features.candidates, task_count)
        importance = compute_feature_importance(baseline)
    return sorted(advice, key=lambda item: -(item.gain.value or 0)), importance
