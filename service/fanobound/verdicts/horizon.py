"""Builds the result of one evaluation set from its evidence, once."""

import hashlib
from typing import Any

import numpy as np

from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.alignment.targets import ContinuousTarget
from fanobound.spec.limits import Limits
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import (
    Advice,
    BacktestResult,
    Baseline,
    BlockCounts,
    Comparison,
    Decomposition,
    HorizonResult,
    ModelResult,
)
from fanobound.verdicts.backtest import check_gain
from fanobound.verdicts.coverage import count_outcomes_after_forecasts, measure_coverage
from fanobound.verdicts.degradation import estimate_degradation
from fanobound.verdicts.evidence import HorizonEvidence, ModelEvidence
from fanobound.verdicts.explanations import explain_judgment
from fanobound.verdicts.next_steps import choose_next_step
from fanobound.verdicts.rules import Judgment, choose_verdict, estimate_headroom, is_above


def build_horizon_result(
    evidence: HorizonEvidence,
    advice: list[Advice],
    earlier: HorizonEvidence | None = None,
    **fields: Any,
) -> HorizonResult:
    """Return the result. `fields` gives `horizon`, and any of `group`, `groups` and `worth`.

    `earlier` is the evidence on the pairs before the period.
    """
    evaluation = evidence.evaluation
    bootstrap = evidence.bootstrap
    reference = evidence.reference_losses
    losses = [evidence.challenger_losses]
    losses += [model.scores.block_losses for model in evidence.models if not model.doubt]
    skills = [bootstrap.estimate_ratio(reference - x, reference) for x in losses]
    if evaluation.forecasts:
        fields["baselines"] = _build_baselines(evidence)
        fields["blocks"] = _count_blocks(evaluation)
    if evaluation.group_rows is None:
        fields["start"], fields["end"] = evaluation.format_time_range()
        fields["taught_pairs"] = sum(len(pairs.train) for pairs in evaluation.lead_pairs)
        fields["outcomes_after_forecasts"] = sum(
            map(count_outcomes_after_forecasts, evaluation.lead_pairs)
        )
        fields["pairs_without_guidance"] = sum(
            pairs.missing_guidance_count for pairs in evaluation.lead_pairs
        )
    return HorizonResult(
        event=evaluation.target.event.name,
        pairs=len(evaluation),
        dropped=evaluation.dropped_counts,
        trivial_error=bootstrap.trivial_error[0],
        observed=evidence.limits,
        full_state=evidence.full_state_limits,
        models=[_build_model_result(model, advice, earlier) for model in evidence.models],
        challenger_skill=skills[0],
        beats_climatology=None if evidence.sample_doubt else any((s.low or 0) > 0 for s in skills),
        advice=advice,
        **evidence.collect_result_fields(),
        **fields,
    )


def build_empty_result(evaluation: EvaluationSet, spec: AuditSpec, **fields: Any) -> HorizonResult:
    """Return the result of an evaluation set that has no pairs."""
    reason, code = "There are no pairs. The counts under dropped say why.", "no_pairs"
    conclusion: dict[str, Any] = {"verdict": "inconclusive", "explanation": reason}
    conclusion |= {"doubt": reason, "doubt_code": code}
    estimator: Any = "histogram" if spec.estimator == "histogram" else "learned"
    return HorizonResult(
        event=evaluation.target.event.name,
        pairs=0,
        dropped=evaluation.dropped_counts,
        observed=Limits(estimator=estimator, warning=reason, warning_code=code),
        models=[
            ModelResult(
                name=forecast.name, coverage=measure_coverage(evaluation, index), **conclusion
            )
            for index, forecast in enumerate(evaluation.forecasts)
        ],
        **fields,
    )


def _build_model_result(
    evidence: ModelEvidence, advice: list[Advice], earlier: HorizonEvidence | None
) -> ModelResult:
    horizon, scores = evidence.horizon, evidence.scores
    judgment, doubt = choose_verdict(evidence, advice), evidence.doubt
    reference = min(horizon.baselines, key=lambda name: horizon.baselines[name].block_losses.sum())
    reference_losses = horizon.baselines[reference].block_losses
    others = [other for other in horizon.models if other is not evidence]
    return ModelResult(
        name=evidence.model.name,
        verdict=judgment.verdict,
        explanation=explain_judgment(evidence, judgment, advice),
        headroom=estimate_headroom(evidence, judgment),
        next_step=choose_next_step(evidence, judgment, advice),
        doubt=doubt.message if doubt else None,
        doubt_code=doubt.code if doubt else None,
        doubt_field=doubt.field if doubt else None,
        coverage=measure_coverage(horizon.evaluation, evidence.index),
        error=evidence.error,
        skill=horizon.bootstrap.estimate_skill(
            scores.block_losses, reference_losses, horizon.sample_size
        ),
        reference=reference,
        alarms=scores.alarms,
        excess=evidence.excess,
        behind_challenger=evidence.behind_challenger,
        backtest=judgment.backtest or _backtest_for_gate(evidence, judgment),
        degradation=estimate_degradation(evidence, earlier),
        comparisons=[_compare_models(evidence, other) for other in others],
        decomposition=_decompose_error(evidence, "minimum_error"),
        fano_decomposition=_decompose_error(evidence, "fano_bound"),
        block_errors=scores.block_losses.tolist(),
        **dict(scores.card),
        **evidence.collect_result_fields(),
    )


def _backtest_for_gate(evidence: ModelEvidence, judgment: Judgment) -> BacktestResult | None:
    """A gate may fail a model for trailing the challenger by less than the tolerance."""
    spec, behind = evidence.horizon.spec, evidence.behind_challenger
    if judgment.cause == "doubt" or not spec.gate or spec.gate.max_behind_challenger is None:
        return None
    is_failing = is_above(
        behind, spec.gate.max_behind_challenger * evidence.tolerance / spec.tolerance
    )
    return check_gain(evidence, behind.normalized or 0) if is_failing else None


def _build_baselines(evidence: HorizonEvidence) -> list[Baseline]:
    bootstrap = evidence.bootstrap
    omitted: dict[str, list] = {"missed": []} if evidence.evaluation.group_rows else {}
    return [
        Baseline(
            name=name,
            error=bootstrap.estimate_error(bootstrap.resample_mean(scores.block_losses)),
            alarms=scores.alarms and scores.alarms.model_copy(update=omitted),
            block_errors=scores.block_losses.tolist(),
            **dict(scores.card),
        )
        for name, scores in evidence.baselines.items()
    ]


def _compare_models(evidence: ModelEvidence, other: ModelEvidence) -> Comparison:
    losses = evidence.scores.block_losses - other.scores.block_losses
    difference = evidence.horizon.bootstrap.estimate_difference(losses)
    return Comparison(
        other=other.model.name, difference=difference, **evidence.compare_scores(other)
    )


def _decompose_error(evidence: ModelEvidence, limit: str) -> Decomposition:
    error, full_state = evidence.error.value, evidence.horizon.full_state_limits
    irreducible = getattr(evidence.horizon.limits, limit).value
    if error is None or irreducible is None:
        return Decomposition()
    initial = getattr(full_state, limit).value if full_state else None
    return Decomposition(
        initial_conditions=initial,
        unobserved=None if initial is None else irreducible - initial,
        irreducible=irreducible,
        model=error - irreducible,
    )


def _count_blocks(evaluation: EvaluationSet) -> BlockCounts:
    timeline, blocks = evaluation.timeline, evaluation.blocks
    digest = hashlib.sha256(blocks.counts.tobytes())
    for rows in (subset.event_rows for subset in evaluation.subsets):
        ticks = timeline.ticks[rows]
        digest.update(timeline.grid.to_times(ticks).values.astype(np.float32).tobytes())
        digest.update(ticks.astype(np.int64).tobytes())
        digest.update(timeline.get_series(rows).tobytes())
    if is_quantity := isinstance(target := evaluation.target, ContinuousTarget):
        digest.update(
            evaluation.gather_values([target.quantity] * len(evaluation.subsets)).tobytes()
        )
    return BlockCounts(
        fingerprint=digest.hexdigest(),
        pairs=blocks.pair_counts.tolist(),
        events=[] if is_quantity else blocks.event_counts.tolist(),
    )
