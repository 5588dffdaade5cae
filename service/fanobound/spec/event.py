"""The definition of an event in a request."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fanobound.errors import InputError
from fanobound.schema import Name, Request
from fanobound.spec.fields import DurationInput, SeriesColumns, TextKeys, TimeColumns, Where

Operator = Literal[">=", ">", "<=", "<"]


class Event(Request):
    """`column` alone is a yes/no label; with `threshold`, `sigma` or `quantile`, a quantity.

    `dataset` and `start` name a table of incidents instead.
    """

    name: Name | None = None
    """Needed where an audit has several events."""
    column: Name | None = None
    threshold: float | Name | Annotated[dict[Name, float], TextKeys] | None = None
    """A number, the name of a column, or a number for each series."""
    sigma: float | None = None
    """Standard deviations above the mean; below it with `<` or `<=`."""
    quantile: float | None = Field(default=None, gt=0, lt=1)
    operator: Operator = ">="
    per_series: bool = True
    """Whether `sigma` and `quantile` give each series a threshold of its own."""
    dataset: Name | None = None
    """A table with a row for each incident, complete from each series' first row to its last."""
    start: TimeColumns | None = None
    end: TimeColumns | None = None
    """It is part of the incident. Without it, an incident is an instant."""
    series: SeriesColumns | None = None
    where: Where = {}
    """Only the incidents with these values."""
    within: bool = False
    """True asks for an event at any time in (t, t + horizon], not at its end alone."""
    onset: bool = False
    """True keeps only the pairs whose issue time is not already in an event."""
    slack: DurationInput = 0
    """How early or late an alert may be, and still catch an episode."""
    merge: DurationInput = 0
    """The longest gap without an event within one episode."""

    @property
    def is_label(self) -> bool:
        """Whether the event is a binary label rather than a threshold on a quantity."""
        return self.threshold is None and self.sigma is None and self.quantile is None

    @model_validator(mode="after")
    def _validate_definition(self) -> Self:
        rules = [f for f in ("threshold", "sigma", "quantile") if getattr(self, f) is not None]
        if len(rules) > 1:
            message = "Give only one of threshold, sigma and quantile."
            raise InputError(message, "conflicting_fields", rules[0])
        if not rules and self.operator != ">=":
            message = "An operator needs a threshold, sigma or quantile."
            raise InputError(message, "missing_field", "threshold")
        if self.dataset and not self.start:
            raise InputError("A dataset of incidents needs start.", "missing_field", "start")
        if self.dataset and (field := "column" if self.column else next(iter(rules), None)):
            raise InputError(f"{field} conflicts with dataset.", "conflicting_fields", field)
        for field in ("start", "end", "series", "where"):
            if getattr(self, field) and not self.dataset:
                message = f"{field} applies only to a dataset of incidents."
                raise InputError(message, "inapplicable_field", field)
        if not (self.dataset or self.column):
            raise InputError("An event needs a column or a dataset.", "missing_field", "column")
        return self
