"""The measurements that are particular to forecasts of an event."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import xlogy

from fanobound.estimators.predictions import CrossValPredictions, concatenate_predictions
from fanobound.limits.estimate import LimitEstimate
from fanobound.limits.resampling import merge_intervals
from fanobound.losses import BrierScore, CostWeightedError, Loss
from fanobound.schema import ErrorRate, Estimate
from fanobound.scoring.scorer import Scorer, Scores
from fanobound.scoring.threshold import IsotonicCalibration
from fanobound.spec.limits import Limits
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import Ignorance, Reference
from fanobound.verdicts.correction import estimate_correction_gain
from fanobound.verdicts.evidence import HorizonContext, HorizonEvidence, ModelEvidence, Repair
from fanobound.verdicts.references import References
from fanobound.verdicts.validity_checks import check_sample_size


class EventEvidence(HorizonEvidence):
    """The evidence on an event in one evaluation set."""

    estimate: LimitEstimate

    def __init__(
        self,
        spec: AuditSpec,
        scorer: Scorer,
        full_state: list[CrossValPredictions],
        references: References,
        context: HorizonContext,
    ) -> None:
        super().__init__(spec, evaluation := scorer.evaluation_set, context)
        self.scorer, self._references = scorer, references
        self.bootstrap, self.challenger_losses = scorer.bootstrap, scorer.challenger_losses
        self.episode_count = scorer.alarm_counter.episode_count or evaluation.episode_count
        """The one count of episodes that a result gives."""
        # Sparse forecasts meet more runs of events than onsets.
        self.sample_size = max(self.episode_count, evaluation.episode_count)
        self.sample_doubt = check_sample_size(evaluation, self.episode_count)
        self.estimate = self._estimate_limit([scorer.predictions])
        self.full_state_estimate = self._estimate_limit(full_state) if full_state else None
        self.reference = "climatology"
        self.reference_losses = scorer.sum_losses(references.choose_climatology(scorer))

    @cached_property
    def limits(self) -> Limits:
        value = [] if self.sample_doubt else self.scorer.compute_challenger_value()
        return Limits(**self._report_limits(self.estimate), economic_value=value)

    @cached_property
    def baselines(self) -> dict[Reference, Scores]:
        forecasts = self._references.collect_forecasts(self.scorer)
        return {name: self.scorer.score_forecasts(leads) for name, leads in forecasts.items()}

    @cached_property
    def models(self) -> list["EventModelEvidence"]:
        return [EventModelEvidence(self, i) for i in range(len(self.evaluation.forecasts))]

    def collect_result_fields(self) -> dict[str, Any]:
        evaluation = self.evaluation
        has_alarms = evaluation.forecasts and not evaluation.group_rows
        return {
            "events": evaluation.event_count,
            "episodes": self.episode_count,
            "base_rate": evaluation.event_count / len(evaluation),
            "challenger_alarms": self.scorer.count_challenger_alarms() if has_alarms else None,
        }

    @cached_property
    def brier_scorer(self) -> Scorer:
        return self._build_scorer(BrierScore())

    @cached_property
    def equal_cost_estimate(self) -> LimitEstimate:
        """At equal costs the conditional entropy is Shannon's."""
        if self.spec.miss_cost == 1 or not self.scorer.scores_alerts:
            return self.estimate
        return LimitEstimate(
            self.scorer.predictions, self._build_scorer(CostWeightedError()).bootstrap
        )

    def _build_scorer(self, loss: Loss) -> Scorer:
        return Scorer(self.evaluation, self.scorer.lead_predictions, self.spec, loss)

    def _estimate_limit(self, lead_predictions: list[CrossValPredictions]) -> LimitEstimate:
        predictions, spec = concatenate_predictions(lead_predictions), self.spec
        is_exact = spec.estimator == "histogram"
        return LimitEstimate(predictions, self.scorer.bootstrap, spec.tolerance, is_exact=is_exact)


class EventModelEvidence(ModelEvidence):
    """The evidence on one model of an event."""

    horizon: EventEvidence

    def __init__(self, horizon: EventEvidence, index: int) -> None:
        evaluation = horizon.evaluation
        self.forecasts = [pairs.forecasts[index] for pairs in evaluation.lead_pairs]
        scores = horizon.scorer.score_forecasts(
            self.forecasts, lists_warned=not evaluation.group_rows
        )
        super().__init__(horizon, index, scores)

    @cached_property
    def correction_gain(self) -> float:
        scorer = self.horizon.scorer
        return estimate_correction_gain(self.forecasts, scorer) if scorer.scores_alerts else 0.0

    @cached_property
    def brier_losses(self) -> np.ndarray | None:
        """Its Brier score summed by block, if it gives probabilities or alerts."""
        has_probabilities = self.model.is_probabilistic or self.model.kind == "alert"
        return self.horizon.brier_scorer.sum_losses(self.forecasts) if has_probabilities else None

    @cached_property
    def brier_gap(self) -> ErrorRate:
        """Its Brier score minus the challenger's, if it states probabilities itself."""
        if self.model.kind not in ("probability", "percent") or self.brier_losses is None:
            return ErrorRate()
        scorer = self.horizon.brier_scorer
        return scorer.bootstrap.estimate_difference(self.brier_losses - scorer.challenger_losses)

    @cached_property
    def calibration(self) -> IsotonicCalibration:
        """The isotonic recalibration of its forecasts, under the request's loss."""
        return self._calibrate_forecasts(self.horizon.scorer)

    @property
    def is_harmful(self) -> bool:
        """Whether it is worse than a constant action that nothing tried improves on."""
        is_flat = (self.horizon.limits.challenger_error.normalized or 0) > 1 - self.tolerance
        return self.horizon.scorer.scores_alerts and is_flat and (self.error.normalized or 0) > 1

    def find_repair(self) -> Repair | None:
        if not self.horizon.scorer.scores_alerts:
            return self.find_recalibration()
        if self.model.kind == "alert":
            return None
        error = self.calibration.block_losses.sum() / self.horizon.bootstrap.trivial_losses.sum()
        return Repair("move_threshold", self.describe_threshold()[0], error)

    def find_recalibration(self) -> Repair:
        """Return its isotonic recalibration, whose error is a normalized Brier score."""
        scorer = self.horizon.brier_scorer
        losses = self._calibrate_forecasts(scorer).block_losses
        text = "Recalibrate its probabilities by isotonic regression."
        return Repair("recalibrate", text, losses.sum() / scorer.bootstrap.trivial_losses.sum())

    def describe_threshold(self) -> tuple[str, float | None]:
        """Return the advice to use its best threshold, and the `alert_above` that sets it."""
        model, threshold = self.model, self.calibration.threshold
        subject, rule = f"model {model.name!r}", self.horizon.evaluation.target.rule
        if np.isinf(threshold):
            action = "Never" if threshold > 0 else "Always"
            text = f"{action} alert: at this miss_cost, no threshold on {subject} does better."
            return text, 1.0 if threshold > 0 and model.is_probabilistic else None
        if model.kind != "value" or rule is None:
            current = self.forecasts[0].alert_above
            noun = "score" if model.kind == "score" else "probability"
            ending = "." if current is None else f", not {current:.3g}."
            return f"Alert when {subject} gives a {noun} above {threshold:.15g}{ending}", threshold
        text = f"Alert when {subject} is {'above' if rule.sign > 0 else 'below'} "
        if not rule.is_shared:
            return f"{text}each series' threshold {rule.sign * threshold:+z.15g}.", None
        text += f"{rule.sign * threshold:z.15g}, not {rule.levels[0]:.6g}."
        return text, threshold if rule.sign > 0 else None

    def collect_result_fields(self) -> dict[str, Any]:
        return {
            "alert_above": self.forecasts[0].alert_above,
            "ignorance": self._decompose_log_score() if self.model.is_probabilistic else None,
            "gaussian": self.horizon.scorer.compare_gaussians(self.forecasts),
        }

    def compare_scores(self, other: "EventModelEvidence") -> dict[str, Any]:
        if self.brier_losses is None or other.brier_losses is None:
            return {}
        difference = self.horizon.bootstrap.estimate_difference(
            self.brier_losses - other.brier_losses
        )
        return {"brier": Estimate(**vars(difference))}

    def _calibrate_forecasts(self, scorer: Scorer) -> IsotonicCalibration:
        evaluation, ranking = scorer.evaluation_set, scorer.gather_ranking(self.forecasts)
        return IsotonicCalibration(
            ranking, evaluation.is_event, evaluation.block_indices, scorer.bootstrap
        )

    def _decompose_log_score(self) -> Ignorance:
        bootstrap, estimate = self.horizon.bootstrap, self.horizon.equal_cost_estimate
        # A probability of 0 for what happened makes the log score infinite.
        with np.errstate(invalid="ignore"):
            nats = self.horizon.scorer.sum_losses_by_block(
                self.forecasts, lambda p, event: -xlogy(1, np.where(event, p, 1 - p))
            )
            bits = bootstrap.resample_mean(nats / np.log(2))
            differences = [
                bootstrap.resampler.estimate_interval(bits - draws["conditional_entropy"])
                for draws in (estimate.draws, estimate.held_out_draws)
            ]
        entropy = estimate.estimate_entropy()
        return Ignorance(unknowable=entropy, relative_entropy=merge_intervals(*differences))
