"""The audit request. The same models serve HTTP, spec files and Python."""

from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from fanobound.errors import LimitError
from fanobound.schema import Name, Request
from fanobound.spec.event import Event
from fanobound.spec.fields import (
    MAX_ENTRIES,
    MAX_EVENTS,
    MAX_HORIZONS,
    MAX_VARIABLES,
    Codes,
    DurationInput,
    Horizons,
    LeadUnit,
    Names,
    OneOrMore,
    Period,
    SeriesColumns,
    TimeColumns,
    Where,
    as_list,
    format_horizon,
)
from fanobound.spec.gate import Gate
from fanobound.spec.leads import ZERO, Duration, Lead, parse_horizon, parse_lead
from fanobound.spec.model import ForecastSpec
from fanobound.spec.target import Target
from fanobound.spec.validation import validate_request
from fanobound.tables.options import TimeZone


class AuditSpec(Request):
    """An audit request without its dataset: what a spec file or the Python call holds."""

    time: TimeColumns | None = None
    """A column of numbers or timestamps, or several such as year, month, day and hour."""
    time_unit: Literal["s", "ms"] | None = None
    """Says that numeric times count seconds or milliseconds from 1970."""
    time_zone: TimeZone | None = None
    """The zone of timestamps that name none, so that clock changes are paired correctly."""
    lead_column: Name | None = None
    """For tables laid out by run and lead: a row's outcome came this long after its `time`."""
    lead_unit: LeadUnit | None = None
    series: SeriesColumns | None = None
    """The column that names the station, asset or run, or several such as lat and lon."""
    row_order: bool = False
    """True says that rows are consecutive and evenly spaced."""
    missing: Codes | Annotated[dict[Name, Codes], Field(max_length=MAX_VARIABLES)] | None = None
    """Codes that mean "no value", for all columns or by column. An empty list says that values
    such as -999 are real."""
    where: Where = {}
    """Only the table's rows with these values."""
    as_of: Name | None = None
    """The column that dates revisions. The latest version of each time and series is used."""
    period: Period | None = None
    """The valid times that are scored. Other rows still train the challenger."""
    event: Event | Annotated[list[Event], Field(min_length=1, max_length=MAX_EVENTS)] | None = None
    target: Target | None = None
    """A continuous quantity, in place of `event`."""
    observables: Annotated[Names, Field(min_length=1)] | None = None
    """What a model may see at issue time. By default, the models' own forecasts."""
    history: Annotated[list[DurationInput], OneOrMore, Field(max_length=MAX_HORIZONS)] | None = None
    """The lags of the observables that a model may also see. By default it may see their whole
    past, the calendar and its series; `[]` is the present alone."""
    known_ahead: Names = []
    """Columns whose values up to the valid time are known at issue time, such as holidays."""
    delay: (
        DurationInput | Annotated[dict[Name, DurationInput], Field(max_length=MAX_VARIABLES)] | None
    ) = None
    """How long after its row's time a value is known, for all columns or by column."""
    guidance: list[ForecastSpec] = Field(default=[], max_length=5000)
    """Forecasts that a model may see at the audited lead, such as a weather model's output."""
    full_state: Annotated[Names, Field(min_length=1)] | None = None
    """All the system's variables. Needs `precision`."""
    candidates: Names = []
    """Columns that could be observed too, for `advice` to rank."""
    advice: bool = False
    horizons: Horizons | None = None
    """Durations with timestamps, numbers with numeric time or rows. By default, the models'."""
    loss: Literal["cost", "brier", "absolute", "squared", "pinball", "crps"] | None = None
    """For an event, `cost` (the default) or `brier`. For a target, one of the others: by default
    `absolute` if any model is a value, else `pinball` if any gives quantiles, else `crps`."""
    miss_cost: float = Field(default=1, ge=1e-6, le=1e6)
    """The cost of a miss, in false alarms."""
    estimator: Literal["auto", "histogram"] = "auto"
    precision: PositiveFloat | dict[Name, PositiveFloat] | None = None
    """The cell width in standard deviations, for all columns or by column."""
    models: list[ForecastSpec] = Field(default=[], max_length=5000)
    group_by: Annotated[Names, Field(max_length=5)] = []
    """Also report for each combination of values in these columns, or in `time.hour`,
    `time.week`, `time.month`, `time.season`, `time.year` or `time.year_month`."""
    save_challenger: bool = False
    """Keep the challenger as a forecaster, and its out-of-sample forecasts."""
    confidence: float = Field(default=0.95, ge=0.5, le=0.995)
    tolerance: float = Field(default=0.05, gt=0, le=1)
    """The excess, in units of the trivial error, that still counts as near the limit. With a
    target, it is a fraction of the model's error."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    tags: dict[Name, Name] = Field(default={}, max_length=50)
    gate: Gate | None = None

    @property
    def model_names(self) -> list[str]:
        return list(dict.fromkeys(model.name for model in self.models))

    @property
    def events(self) -> list[Event]:
        return list(self.events_by_field.values())

    @property
    def loss_name(self) -> str:
        """The loss, or its default."""
        kinds = {model.kind for model in self.models}
        if self.loss or not self.target:
            return self.loss or "cost"
        return (
            "absolute"
            if "value" in kinds or not kinds
            else "pinball"
            if "quantiles" in kinds
            else "crps"
        )

    @property
    def events_by_field(self) -> dict[str, Event]:
        """The events by field path: `event`, or `event[0]`, `event[1]` and so on.

        A target is aligned as an event on its column is, so it is listed as one.
        """
        if self.target:
            return {"target": Event(column=self.target.column, sigma=0)}
        if isinstance(self.event, list):
            return {f"event[{index}]": event for index, event in enumerate(self.event)}
        return {"event": self.event} if self.event else {}

    @property
    def forecasts_by_field(self) -> dict[str, ForecastSpec]:
        """The entries of `models` and `guidance` by field path, such as `models[0]`."""
        roles = {"models": self.models, "guidance": self.guidance}
        return {f"{role}[{i}]": model for role in roles for i, model in enumerate(roles[role])}

    @property
    def horizon_labels(self) -> list[Lead]:
        """The horizons, as a result labels them."""
        return [format_horizon(horizon) for horizon in self.horizons or []]

    @property
    def durations(self) -> list[Duration]:
        """Every lead and lag that is written in the request."""
        declared = [
            model.horizon for model in self.models + self.guidance if model.horizon is not None
        ]
        leads = [*self.horizon_labels, *self.lags, *declared]
        return [duration for lead in leads for duration in parse_horizon(lead)]

    @property
    def lags(self) -> list[Lead]:
        """The lags that `history` lists."""
        return self.history or []

    @property
    def has_inputs(self) -> bool:
        """Whether it names what a model may see, without which no limit bounds other models."""
        return bool(self.observables or self.known_ahead or self.guidance)

    @property
    def has_whole_past(self) -> bool:
        """Whether a model may see the whole past of its inputs, the calendar and its series."""
        is_ordered = bool(self.time or self.row_order)
        has_columns = bool(self.observables or self.known_ahead)
        return self.history is None and self.precision is None and is_ordered and has_columns

    @property
    def other_datasets(self) -> list[str]:
        """The names of the separate tables of forecasts or incidents."""
        parts: list[ForecastSpec | Event] = [*self.models, *self.guidance, *self.events]
        return list(dict.fromkeys(part.dataset for part in parts if part.dataset))

    def rename_datasets(self, new_names: dict[str, str]) -> Self:
        """Return a copy with `other_datasets` mapped through `new_names`, such as to stored ids."""

        def replace_dataset(part: Any) -> Any:
            if isinstance(part, list):
                return [replace_dataset(item) for item in part]
            name = new_names.get(part.dataset)
            return part.model_copy(update={"dataset": name}) if name else part

        fields = self.model_fields_set & {"models", "guidance", "event"}
        return self.model_copy(
            update={field: replace_dataset(getattr(self, field)) for field in fields}
        )

    def check_size(self, horizon_count: int, group_count: int) -> int:
        """Return the number of result entries. Raise `LimitError` above `MAX_ENTRIES`."""
        sizes = len(self.events), horizon_count, max(group_count, 1), max(len(self.model_names), 1)
        if prod(sizes) > MAX_ENTRIES:
            raise LimitError(
                f"Events × horizons × groups × models is {' × '.join(map(str, sizes))}; the limit "
                f"on their product is {MAX_ENTRIES:,}. Request fewer, or split the audit.",
                field="group_by" if group_count > 1 else "horizons",
            )
        return prod(sizes)

    @property
    def baseline_audit(self) -> str | None:
        """The earlier audit that the gate compares with."""
        baseline = self.gate.baseline if self.gate else None
        return None if baseline in self.model_names else baseline

    @property
    def observes_series(self) -> bool:
        """Whether a model may see which series it is in."""
        is_listed = set(as_list(self.series)) <= set(self.observables or [])
        return self.series is not None and (is_listed or self.has_whole_past)

    def get_model_path(self, name: str) -> str:
        """Return the field path of the first entry of `models` that is called `name`."""
        return f"models[{[model.name for model in self.models].index(name)}]"

    def get_delay(self, column: str | None) -> Duration:
        """Return how long after its row's time a value of `column` is known."""
        delay = self.delay.get(column or "") if isinstance(self.delay, dict) else self.delay
        return ZERO if column in as_list(self.series) else parse_lead(delay or 0)

    def get_precision(self, column: str) -> float | None:
        """Return the cell width of `column` in standard deviations, or None if it has none."""
        return self.precision.get(column) if isinstance(self.precision, dict) else self.precision

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        validate_request(self)
        return self


class AuditRequest(AuditSpec):
    """An audit spec with the stored dataset to which it applies."""

    dataset: Name | Annotated[list[Name], Field(min_length=1, max_length=1000)]
    """The id of the table with the outcomes and observables, or of several to be stacked."""

    @property
    def dataset_ids(self) -> list[str]:
        return as_list(self.dataset)
