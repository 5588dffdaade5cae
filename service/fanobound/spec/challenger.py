"""What a saved challenger says of itself, and which requests can have one."""

from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from fanobound.errors import InputError
from fanobound.schema import ErrorRate, Name, Request, Result
from fanobound.spec.fields import TimeInput
from fanobound.spec.leads import Lead
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import BacktestResult, DataUsed


class ChallengerHorizon(Result):
    """What the audit measured for one event at one horizon."""

    horizon: Lead
    event: str | None = None
    challenger_error: ErrorRate
    """The cross-validated error of the audit's challenger."""
    saved_error: float | None = None
    """The same for the saved models, which may be fewer. Measured for an event at one lead."""
    backtests: dict[str, BacktestResult] = {}
    """The `backtest` of each model that has one."""


class ChallengerDescription(Result):
    """The inputs and the measured errors of a saved challenger."""

    version: str
    """The version of fanobound that fitted it."""
    event: str
    """What it forecasts, in words."""
    loss: str
    inputs: dict[str, str]
    """The columns that `predict` needs, each with its Arrow type in the audit's table."""
    known_ahead: list[str] = []
    """The inputs that rows at the valid times must hold."""
    horizons: list[ChallengerHorizon]
    data: list[DataUsed]


class ForecastRequest(Request):
    """The rows from which a stored challenger forecasts."""

    model_config = ConfigDict(serialize_by_alias=True)

    dataset: Name | None = None
    """The id of a stored table."""
    rows: list[dict[str, Any]] | dict[str, list[Any]] | None = None
    """In place of `dataset`: records, or columns."""
    start: TimeInput | None = Field(default=None, alias="from")
    """Forecast from every row since this time. By default, from each series' newest row."""

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if (self.dataset is None) == (self.rows is None):
            code = "conflicting_fields" if self.dataset else "missing_field"
            raise InputError("Give either dataset or rows.", code, "dataset")
        return self


def check_can_save(spec: AuditSpec) -> None:
    """Raise `InputError` if the challenger of `spec` reads forecasts, which rows do not hold."""
    if spec.guidance:
        message = (
            "A challenger that reads guidance cannot be saved. If the guidance is a column of the "
            "table, for one lead and at its valid time, list it in known_ahead instead."
        )
        raise InputError(message, "challenger_not_saved", "guidance")
    if not spec.has_inputs:
        message = (
            "The challenger cannot be saved, since its only inputs are the models' forecasts. "
            "Name the columns that it may read in observables or known_ahead."
        )
        raise InputError(message, "challenger_not_saved", "observables")
