"""The location and format of one model's forecasts in a request."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fanobound.errors import InputError
from fanobound.schema import Name, Request
from fanobound.spec.event import Event
from fanobound.spec.fields import (
    MAX_EVENTS,
    MAX_MEMBERS,
    DurationInput,
    LeadUnit,
    OneOrMore,
    SeriesColumns,
    TimeColumns,
    Where,
    as_list,
)

Level = Annotated[float, Field(gt=0, lt=1)]
QuantileColumns = Annotated[dict[Level, Name], Field(min_length=2, max_length=MAX_MEMBERS)]


class ForecastSpec(Request):
    """Where one model's forecasts are, and how to read them."""

    name: Name
    kind: Literal["probability", "percent", "alert", "score", "value", "ensemble", "quantiles"]
    column: Name | None = None
    members: Annotated[list[Name], OneOrMore, Field(max_length=MAX_MEMBERS)] | None = None
    """An ensemble's columns. A name may hold `*`, as in `member_*`."""
    member_column: Name | None = None
    """For an ensemble with a row for each member: what names it. `column` holds the values."""
    quantiles: QuantileColumns | None = None
    """The column of each level, as in `{0.1: low, 0.9: high}`."""
    level_column: Name | None = None
    """For quantiles with a row for each level: what gives it. `column` holds the values."""
    event: Name | Annotated[list[Name], Field(min_length=1, max_length=MAX_EVENTS)] | None = None
    """Which of several events it forecasts. By default, all that it can."""
    complement: bool = False
    """True where the column gives the probability of no event."""
    alert_above: float | None = None
    """The model's own threshold. By default a probability alerts above 1 / (1 + miss_cost), and a
    score above a threshold that is chosen out of sample."""
    at: Literal["issue", "valid"] | None = None
    """Whether a row's time is when the forecast was made, or the time that it is about."""
    horizon: DurationInput | None = None
    horizon_column: Name | None = None
    horizon_unit: LeadUnit | None = None
    """The unit of `horizon_column` where time is in timestamps, such as `h`."""
    issue_time: TimeColumns | None = None
    """The column of issue times; the row's own time is then the valid time."""
    dataset: Name | None = None
    """Another table that holds the forecasts."""
    time: TimeColumns | None = None
    series: SeriesColumns | None = None
    where: Where = {}
    """Only the rows with these values."""

    @property
    def is_probabilistic(self) -> bool:
        """Whether the forecasts give a probability of the event."""
        return self.kind in ("probability", "percent", "ensemble", "quantiles")

    @property
    def is_quantitative(self) -> bool:
        """Whether it forecasts the event's quantity, and so needs a threshold."""
        return self.kind in ("value", "ensemble", "quantiles")

    def is_for_event(self, event: Event) -> bool:
        """Return whether this model forecasts `event`."""
        if self.event:
            return event.name in as_list(self.event)
        return not (self.is_quantitative and event.is_label)

    @model_validator(mode="after")
    def _validate_columns(self) -> Self:
        for kind, wide, long in (
            ("ensemble", "members", "member_column"),
            ("quantiles", "quantiles", "level_column"),
        ):
            set_fields = [field for field in (wide, long) if getattr(self, field)]
            if set_fields and self.kind != kind:
                message = f"{set_fields[0]} applies to the kind {kind}, not {self.kind}."
                raise InputError(message, "inapplicable_field", set_fields[0])
            if self.kind == kind and set_fields != [long if self.column else wide]:
                message = f"The kind {kind} needs {wide}, or a column and a {long}."
                raise InputError(message, "missing_field", wide)
        if not (self.column or self.members or self.quantiles):
            raise InputError(f"The kind {self.kind} needs a column.", "missing_field", "column")
        return self

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if [self.horizon, self.horizon_column, self.issue_time].count(None) < 2:
            message = "Give only one of horizon, horizon_column and issue_time."
            field = "horizon_column" if self.horizon is None else "horizon"
            raise InputError(message, "conflicting_fields", field)
        if self.horizon_unit and not self.horizon_column:
            message = "horizon_unit needs horizon_column."
            raise InputError(message, "missing_field", "horizon_column")
        if self.issue_time and self.at == "issue":
            message = f"at='issue' conflicts with issue_time={self.issue_time!r}. Remove at."
            raise InputError(message, "conflicting_fields", "at")
        if self.complement and self.kind not in ("probability", "percent"):
            message = f"complement applies to the kinds probability and percent, not {self.kind}."
            raise InputError(message, "inapplicable_field", "complement")
        if self.alert_above is not None and self.kind in ("alert", "value"):
            message = f"alert_above applies to probabilities and scores, not the kind {self.kind}."
            raise InputError(message, "inapplicable_field", "alert_above")
        if self.is_probabilistic and not 0 <= (self.alert_above or 0) <= 1:
            message = f"alert_above must be a probability from 0 to 1, not {self.alert_above:g}."
            raise InputError(message, "out_of_range", "alert_above")
        return self
