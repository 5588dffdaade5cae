"""How much further a model trails in the scored period than before it."""

import numpy as np

from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.schema import ErrorRate
from fanobound.verdicts.evidence import HorizonEvidence, ModelEvidence


def select_earlier_pairs(evaluation: EvaluationSet) -> EvaluationSet | None:
    """Return the pairs that would be scored but for preceding the period, if there are any."""
    if not evaluation.forecasts or not np.isfinite(evaluation.lead_pairs[0].period[0]):
        return None
    subsets = []
    for pairs in evaluation.lead_pairs:
        is_earlier = pairs.train.mask & (pairs.timeline.ticks < pairs.period[0])
        subsets.append(
            pairs.select_rows(is_earlier & pairs.score_requirements.get("no_forecast", True))
        )
    return EvaluationSet(evaluation.lead_pairs, subsets) if all(map(len, subsets)) else None


def estimate_degradation(
    evidence: ModelEvidence, earlier: HorizonEvidence | None
) -> ErrorRate | None:
    """Return the rise in the model's distance behind the challenger, or the reference.

    A harder season raises the challenger's error too, so it is no degradation. Each distance is in
    its own period's trivial errors, and the two periods are taken to be independent.
    """
    if earlier is None or earlier.sample_doubt or evidence.horizon.sample_doubt:
        return None
    distances = []
    for model in (evidence, earlier.models[evidence.index]):
        best = min(model.horizon.baselines, key=lambda name: -(model.behind[name].value or 0))
        distance = model.behind_challenger if model.horizon.spec.has_inputs else model.behind[best]
        distances.append([distance.normalized, distance.normalized_low, distance.normalized_high])
    (now, now_low, now_high), (before, before_low, before_high) = np.array(distances, float)
    value = now - before
    low = value - np.hypot(now - now_low, before_high - before)
    high = value + np.hypot(now_high - now, before - before_low)
    if not np.isfinite([low, high]).all():
        return None
    unit = evidence.horizon.bootstrap.trivial_error[0]
    ends = {"normalized": value, "normalized_low": low, "normalized_high": high}
    return ErrorRate(value=value * unit, low=low * unit, high=high * unit, **ends)
