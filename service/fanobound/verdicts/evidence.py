"""The measurements from which verdicts are drawn, for any target. Nothing here concludes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fanobound.alignment.columns import is_outcome_column
from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.limits.block_losses import BlockBootstrap
from fanobound.limits.estimate import LimitEstimate
from fanobound.limits.quantity_estimate import QuantityLimitEstimate
from fanobound.limits.resampling import merge_intervals
from fanobound.schema import Diagnostic, ErrorRate
from fanobound.scoring.scorer import Scores
from fanobound.spec.limits import Limits
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import Action, Blend, Reference
from fanobound.verdicts.validity_checks import (
    check_overfitting,
    check_target_leakage,
    describe_outcome_copy,
)

AnyLimitEstimate = LimitEstimate | QuantityLimitEstimate


@dataclass(frozen=True)
class HorizonContext:
    """What holds for a whole horizon, and so for each of its groups too."""

    leak: Diagnostic | None
    """The doubt about an observable that holds the future."""
    missingness_doubts: Sequence[Diagnostic | None]
    """For each model, the doubt about its blanks."""
    model_doubts: Sequence[Diagnostic | None]
    """For each model, a doubt that concerns no other."""
    run_backtest: "Callable[[EvaluationSet], HorizonEvidence | None] | None" = None
    """Returns the evidence on those of some pairs that a backtest covers."""

    @classmethod
    def without_doubts(cls, model_count: int) -> "HorizonContext":
        return cls(None, [None] * model_count, [None] * model_count)


class Repair(NamedTuple):
    """A change to a model's output that needs no new model."""

    action: Action
    text: str
    error: float
    """The normalized error after the change, out of sample."""


class HorizonEvidence(ABC):
    """What the models of one evaluation set have in common."""

    bootstrap: BlockBootstrap
    challenger_losses: np.ndarray
    estimate: AnyLimitEstimate
    full_state_estimate: AnyLimitEstimate | None
    sample_size: int
    """The number of independent outcomes: episodes of an event, or pairs of a quantity."""
    sample_doubt: Diagnostic | None
    reference: Reference
    """The forecast that a verdict asks a model to beat."""
    reference_losses: np.ndarray

    def __init__(self, spec: AuditSpec, evaluation: EvaluationSet, context: HorizonContext) -> None:
        self.spec, self.evaluation, self.context = spec, evaluation, context

    @cached_property
    @abstractmethod
    def baselines(self) -> dict[Reference, Scores]:
        """The scores of the reference forecasts."""

    @cached_property
    @abstractmethod
    def models(self) -> Sequence["ModelEvidence"]:
        """The evidence on each model."""

    @abstractmethod
    def collect_result_fields(self) -> dict[str, Any]:
        """Return the fields of `HorizonResult` that only this kind of target has."""

    @cached_property
    def blend(self) -> Blend | None:
        """A blend of the models that surely beats the best of them, where one is sought."""
        return None

    @cached_property
    def backtest(self) -> "HorizonEvidence | None":
        """The evidence with a challenger that saw only earlier rows, if there is enough of it."""
        tested = self.context.run_backtest and self.context.run_backtest(self.evaluation)
        return tested if tested and not tested.sample_doubt else None

    @cached_property
    def limits(self) -> Limits:
        return Limits(**self._report_limits(self.estimate))

    @cached_property
    def full_state_limits(self) -> Limits | None:
        """More information cannot raise a limit, though it can make it harder to estimate."""
        if not self.full_state_estimate:
            return None
        fields = self._report_limits(self.full_state_estimate)
        for name in fields.keys() & self.full_state_estimate.estimate_bounds():
            caps = dict(getattr(self.limits, name))
            ends = {end: min(x, caps[end]) for end, x in fields[name] if None not in (x, caps[end])}
            fields[name] = fields[name].model_copy(update=ends)
        return Limits(**fields)

    def _report_limits(self, estimate: AnyLimitEstimate) -> dict[str, Any]:
        doubt = self.context.leak or self.sample_doubt
        fields: dict[str, Any] = {}
        if trivial := float(self.bootstrap.trivial_error[0]):
            fields |= estimate.estimate_bounds()
            if self.sample_doubt:
                # A few outcomes rule nothing out, whatever their resamples say.
                anything = ErrorRate(low=0, high=trivial, normalized_low=0, normalized_high=1)
                fields = {name: merge_intervals(bound, anything) for name, bound in fields.items()}
            fields["challenger_error"] = self.bootstrap.estimate_error(estimate.challenger_error)
            if estimate.still_learning:
                fields["gain_from_twice_the_rows"] = estimate.estimate_doubling_gain()
            if isinstance(estimate, LimitEstimate) and not doubt:
                doubt = check_overfitting(estimate, is_requested=self.spec.estimator == "histogram")
        return fields | {
            "estimator": estimate.estimator,
            "still_learning": estimate.still_learning,
            "warning": doubt and doubt.message,
            "warning_code": doubt and doubt.code,
        }


class ModelEvidence(ABC):
    """One model's figures. Each difference is paired, and positive where the model is worse."""

    def __init__(self, horizon: HorizonEvidence, index: int, scores: Scores) -> None:
        self.horizon, self.index, self.scores = horizon, index, scores
        self.model = horizon.evaluation.forecasts[index].model
        bootstrap, losses = horizon.bootstrap, scores.block_losses
        draws = bootstrap.resample_mean(losses)
        self.error = self._widen_by_rule_of_three(bootstrap.estimate_error(draws))
        self.excess = ErrorRate()
        if horizon.limits.minimum_error.value is not None:
            self.excess = self._widen_by_rule_of_three(horizon.estimate.estimate_excess(draws))
        if horizon.sample_doubt:
            extremes = map(bootstrap.estimate_error, (draws, draws - bootstrap.trivial_error))
            self.excess = merge_intervals(self.excess, *extremes)
        self.behind_challenger = bootstrap.estimate_difference(losses - horizon.challenger_losses)
        self.behind = {
            name: bootstrap.estimate_difference(losses - baseline.block_losses)
            for name, baseline in horizon.baselines.items()
        }
        """Its error minus each reference's."""
        unit = (self.error.normalized or 0) if horizon.spec.target else 1
        self.tolerance = horizon.spec.tolerance * unit
        """The smallest difference that matters, in trivial errors."""

    @cached_property
    @abstractmethod
    def correction_gain(self) -> float:
        """The significant gain, in trivial errors, from combining it with the challenger."""

    @abstractmethod
    def find_repair(self) -> Repair | None:
        """Return the best change to its threshold or calibration, if it has either."""

    @abstractmethod
    def collect_result_fields(self) -> dict[str, Any]:
        """Return the fields of `ModelResult` that only this kind of target has."""

    @abstractmethod
    def compare_scores(self, other: Any) -> dict[str, Any]:
        """Return the fields of its `Comparison` with `other` that only this kind of target has."""

    @cached_property
    def data_doubt(self) -> Diagnostic | None:
        """A doubt about its pairs. A pair that one model skips is lost to all of them."""
        context, index = self.horizon.context, self.index
        ranked = [
            context.model_doubts[index],
            context.missingness_doubts[index],
            context.leak,
            *context.missingness_doubts,
        ]
        return next(filter(None, ranked), self.horizon.sample_doubt)

    @cached_property
    def leakage_doubt(self) -> Diagnostic | None:
        horizon, spec, model = self.horizon, self.horizon.spec, self.model
        event, field = horizon.evaluation.target.event, spec.get_model_path(model.name)
        if is_outcome_column(model, event, spec) and not event.within and not spec.has_inputs:
            return describe_outcome_copy(model.name, field, model.column)
        # Guidance may be the very column that is in doubt.
        is_independent = spec.observables and not spec.guidance
        challenger = horizon.limits.challenger_error.normalized if is_independent else None
        return check_target_leakage(model.name, field, self.error, horizon.sample_size, challenger)

    @property
    def blend_gain(self) -> float:
        """Its error minus that of the horizon's blend, in trivial errors; 0 without a blend."""
        blend = self.horizon.blend
        return (self.error.normalized or 0) - (blend.error.normalized or 0) if blend else 0

    @property
    def doubt(self) -> Diagnostic | None:
        return self.data_doubt or self.leakage_doubt

    def _widen_by_rule_of_three(self, rate: ErrorRate) -> ErrorRate:
        if rate.value is None or rate.normalized is None:
            return rate
        bootstrap = self.horizon.bootstrap
        bound = bootstrap.compute_rule_of_three_bound(self.horizon.sample_size)
        high = rate.value + bound * bootstrap.trivial_error[0]
        return merge_intervals(rate, ErrorRate(high=high, normalized_high=rate.normalized + bound))
