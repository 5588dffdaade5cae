"""Requests of the entropy tools. It imports no numerical library, so the client loads quickly."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fanobound.schema import Name, Request

MAX_POINTS = 10_000
MAX_KNOTS = 1001
MAX_MOMENTS = 12
MAX_CONSTRAINTS = 20
MAX_COLUMNS = 100

Number = Annotated[float, Field(ge=-1e100, le=1e100)]
Numbers = Annotated[list[Number], Field(min_length=1, max_length=MAX_POINTS)]
Weights = Annotated[
    list[Annotated[Number, Field(ge=0)]], Field(min_length=1, max_length=MAX_POINTS)
]
Columns = Annotated[list[Name], Field(min_length=1, max_length=MAX_COLUMNS)]
MissingCodes = Annotated[list[float | Name], Field(max_length=50)]


class Constraint(Request):
    """The expectation of a function of x: a named `function`, or one given by its `values`."""

    expectation: Number
    values: Numbers | None = None
    """One for each point of the support, or at evenly spaced points from end to end."""
    function: Literal["power", "absolute", "log", "cos", "sin", "above", "below"] | None = None
    """Of u = x − at: uⁿ, |u|ⁿ, ln |u|, cos nu, sin nu, and whether u > 0 or u < 0."""
    at: Number = 0
    order: float = Field(default=1, gt=0, le=100)
    """The n of `function`."""

    @model_validator(mode="after")
    def _check_function(self) -> Self:
        if (self.values is None) == (self.function is None):
            raise ValueError("A constraint needs either values or a function.")
        if self.values and self.at != 0:
            raise ValueError("at applies to a function, not to values.")
        if self.order != 1 and self.function not in ("power", "absolute", "cos", "sin"):
            raise ValueError("order applies to the functions power, absolute, cos and sin.")
        return self


class MaximumEntropyRequest(Request):
    """The least biased distribution on a `support` or an `interval` with given expectations."""

    support: Numbers | None = None
    """The values that x can take."""
    interval: Annotated[list[Number], Field(min_length=2, max_length=2)] | None = None
    """The lower and upper bounds of a continuous x."""
    moments: list[Number] = Field(default=[], max_length=MAX_MOMENTS)
    """Raw moments: E[x], E[x²], and so on."""
    constraints: list[Constraint] = Field(default=[], max_length=MAX_CONSTRAINTS)
    prior: Weights | None = None
    """Weights, given like a constraint's `values`. They need not sum to 1."""
    cells: int = Field(default=200, ge=1, le=MAX_POINTS)
    """The number of equal cells of `interval` in the result. It does not affect accuracy."""

    @model_validator(mode="after")
    def _check_domain(self) -> Self:
        if (self.support is None) == (self.interval is None):
            raise ValueError("Give either support (a list of points) or interval (its two ends).")
        if self.interval and self.interval[1] - self.interval[0] < 1e-100:
            raise ValueError("interval needs its lower end first, at least 1e-100 below the upper.")
        if self.support and len(set(self.support)) < len(self.support):
            repeated, _ = Counter(self.support).most_common(1)[0]
            raise ValueError(f"support lists {repeated:g} twice. To weight it, give a prior.")
        return self

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        tables = {f"constraints[{i}].values": c.values for i, c in enumerate(self.constraints)}
        for field, values in (tables | {"prior": self.prior}).items():
            if values and self.support and len(values) != len(self.support):
                raise ValueError(
                    f"{field} has {len(values)} entries for {len(self.support)} points of support."
                )
            if values and self.interval and not 2 <= len(values) <= MAX_KNOTS:
                raise ValueError(f"On an interval, {field} needs from 2 to {MAX_KNOTS} entries.")
        if len({len(values) for values in (*tables.values(), self.prior) if values}) > 1:
            raise ValueError("The prior and the constraints' values must be equally long.")
        if self.prior and not any(self.prior):
            raise ValueError("The prior is zero everywhere.")
        return self


class Tail(Request):
    """The event whose probability each fit gives."""

    threshold: float | None = None
    sigma: Number | None = None
    """Standard deviations above the mean; below it with `<` or `<=`."""
    quantile: float | None = Field(default=None, gt=0, lt=1)
    operator: Literal[">=", ">", "<=", "<"] = ">="
    column: Name | None = None
    """One of `columns`. By default, each has its own event."""

    @model_validator(mode="after")
    def _check_threshold(self) -> Self:
        if [self.threshold, self.sigma, self.quantile].count(None) != 2:
            raise ValueError("Give one of threshold, sigma and quantile.")
        return self


class DistributionsSpec(Request):
    """A distributions request without `dataset`, as the Python function takes it."""

    columns: Columns
    """The observed columns: the truth."""
    model_columns: Columns | None = None
    """A model's version of each of `columns`, in the same order."""
    moments: Literal[2, 4, 6, 8, 10, 12] = 6
    """Fits are made with 2, 4, … moments, up to this many."""
    event: Tail = Tail(sigma=3)
    missing: (
        MissingCodes | Annotated[dict[Name, MissingCodes], Field(max_length=2 * MAX_COLUMNS)] | None
    ) = None
    """Codes that mean "no value", for all columns or by column. An empty list says that values
    such as -999 are real."""

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if self.model_columns and len(self.model_columns) != len(self.columns):
            raise ValueError("model_columns needs one column for each of columns, in their order.")
        if self.event.column and self.event.column not in self.columns:
            raise ValueError(f"event.column is {self.event.column!r}, which is not among columns.")
        return self


class DistributionsRequest(DistributionsSpec):
    """A request to describe the columns of a stored dataset."""

    dataset: Name
