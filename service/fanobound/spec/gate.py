"""The rules that a request may ask every model to meet."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, StrictFloat, StrictInt, model_validator

from fanobound.errors import InputError, assign_field
from fanobound.schema import Name, Request
from fanobound.spec.fields import Horizons
from fanobound.spec.leads import parse_lead

BUILTIN_REFERENCES = ("best", "trivial", "climatology", "persistence", "seasonal_naive")

ScoreName = Literal[
    "hit_rate",
    "false_alarm_ratio",
    "false_alarm_rate",
    "bias",
    "csi",
    "ets",
    "hss",
    "peirce",
    "sedi",
    "brier",
    "brier_skill",
    "miscalibration",
    "discrimination",
    "log_score",
    "roc_auc",
    "pr_auc",
]
QuantityScore = Annotated[
    str, Field(pattern=r"^(mae|rmse|wape|mase|pinball|wis|crps|fair_crps|coverage_[0-9.]{1,8})$")
]
NumericAlarmScore = Literal[
    "caught", "caught_share", "false_alarms", "time_in_alert", "chance_share", "challenger_share"
]
DurationAlarmScore = Literal["median_warning", "false_alarm_every"]


class ScoreRange(Request):
    """The range in which a score must lie."""

    min: StrictInt | StrictFloat | Name | None = None
    max: StrictInt | StrictFloat | Name | None = None


class Gate(Request):
    """Rules that every model must meet. A gate with none has the default ones.

    With a target, a difference in error is a fraction of the model's error, not of the trivial one.
    """

    max_excess: float | None = Field(default=None, ge=0)
    """How far a model's error may lie above the minimum error, in trivial errors."""
    max_behind_challenger: float | None = Field(default=None, ge=0)
    """How far it may lie above the challenger's."""
    min_skill: float | None = Field(default=None, le=1)
    """The minimum fraction of the reference's error that a model must remove."""
    reference: Name = "best"
    """`best`, `trivial`, `climatology`, `persistence`, `seasonal_naive` or the name of a model."""
    baseline: Name | None = None
    """The name of a model in this audit, or an earlier audit."""
    max_regression: float | None = Field(default=None, ge=0)
    """How far a model's error may lie above the baseline's, in trivial errors."""
    max_degradation: float | None = Field(default=None, ge=0)
    """How much further a model may trail the challenger in the `period` than before it."""
    scores: Annotated[
        dict[Literal[ScoreName, NumericAlarmScore, DurationAlarmScore] | QuantityScore, ScoreRange],
        Field(max_length=30),
    ] = {}
    """Such as `{hit_rate: {min: 0.8}, median_warning: {min: 3h}}`."""
    min_coverage: float = Field(default=0.9, ge=0, le=1)
    """The minimum fraction of the due pairs that a model must forecast."""
    allow_beats_limit: bool = False
    """True says that the models are known to be free of leakage, as a physical model may be."""
    horizons: Horizons | None = None
    """By default, all."""

    @property
    def reference_model(self) -> str | None:
        """The name of the reference, if it is a model."""
        return None if self.reference in BUILTIN_REFERENCES else self.reference

    def apply_default_rules(self, tolerance: float, *, has_inputs: bool) -> Self:
        """Return this gate, with the default rules if it has none.

        `max_behind_challenger` is twice `tolerance`, so that a good model's whole confidence
        interval fits below it.
        """
        limits = (
            self.max_excess,
            self.max_behind_challenger,
            self.min_skill,
            self.baseline,
            self.max_degradation,
        )
        if self.scores or any(limit is not None for limit in limits):
            return self
        challenger_rule = {"max_behind_challenger": 2 * tolerance} if has_inputs else {}
        return self.model_copy(update={"min_skill": tolerance, **challenger_rule})

    @model_validator(mode="after")
    def _validate_rules(self) -> Self:
        if (self.baseline is None) != (self.max_regression is None):
            field = "baseline" if self.baseline is None else "max_regression"
            message = "baseline and max_regression must be set together."
            raise InputError(message, "missing_field", field)
        for name, allowed in self.scores.items():
            if not (bounds := [bound for _, bound in allowed if bound is not None]):
                message = f"scores.{name} needs min or max."
                raise InputError(message, "missing_field", f"scores.{name}")
            for bound in bounds:
                if name in get_args(DurationAlarmScore):
                    with assign_field(f"scores.{name}"):
                        parse_lead(bound)
                elif isinstance(bound, str):
                    message = f"scores.{name} takes numbers, not {bound!r}."
                    raise InputError(message, "invalid_type", f"scores.{name}")
        return self
