"""The units in which reports show errors: trivial errors for an event, its own for a target."""

from dataclasses import dataclass, field
from typing import Self

from fanobound.report.text import format_normalized, format_quantity
from fanobound.schema import ErrorRate, Estimate
from fanobound.spec.result import AuditResultData, HorizonResult
from fanobound.spec.target import Target, get_loss_title


@dataclass(frozen=True)
class Units:
    """The names and number formats of an audit's errors."""

    loss: str = "cost"
    target: Target | None = field(default=None, hash=False)

    @classmethod
    def from_result(cls, result: AuditResultData) -> Self:
        """Return the units of `result`."""
        return cls(result.loss, result.target)

    @property
    def name(self) -> str:
        """The mean loss within a sentence, such as `MAE`."""
        if self.target:
            return get_loss_title(self.loss, self.target)
        return "normalized Brier score" if self.loss == "brier" else "error"

    @property
    def title(self) -> str:
        return self.name[0].upper() + self.name[1:]

    @property
    def reference(self) -> str:
        """The forecast whose error is `trivial_error`."""
        if self.target:
            return "Naive forecast"
        return "Base rate" if self.loss == "brier" else "Trivial forecast"

    @property
    def denominator(self) -> str:
        """The error that a normalized error is divided by."""
        if self.target:
            return f"the naive forecast's {self.name}"
        return "the base rate's Brier score" if self.loss == "brier" else "the trivial error"

    @property
    def axis_title(self) -> str:
        if self.target:
            return f"{self.title} of {self.target.column}"
        return f"{self.title}, as a share of {self.denominator}"

    def convert_rate(self, rate: ErrorRate) -> Estimate:
        """Return the value and interval of `rate` in these units."""
        if self.target:
            return rate
        return Estimate(value=rate.normalized, low=rate.normalized_low, high=rate.normalized_high)

    def get_reference_error(self, horizon: HorizonResult) -> float | None:
        """Return the `trivial_error` of `horizon` in these units."""
        return horizon.trivial_error if self.target else 1.0

    def format_number(self, value: float | None) -> str:
        """Return `value`, which is already in these units, as text."""
        return format_quantity(value) if self.target else format_normalized(value)

    def format_value(self, rate: ErrorRate) -> str:
        """Return the value of `rate` as text."""
        return self.format_number(self.convert_rate(rate).value)

    def format_interval(self, rate: ErrorRate) -> str:
        """Return the interval of `rate` as "(low to high)", or "" if it has none."""
        ends = self.convert_rate(rate)
        low, high = self.format_number(ends.low), self.format_number(ends.high)
        return "" if ends.low is None else f"({low} to {high})"

    def format_rate(self, rate: ErrorRate) -> str:
        """Return the value of `rate`, followed by its interval."""
        return f"{self.format_value(rate)} {self.format_interval(rate)}".rstrip()
