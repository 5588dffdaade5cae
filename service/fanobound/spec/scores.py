"""The data model of verification scores."""

from fanobound.schema import Estimate, Result


class Contingency(Result):
    """Counts of pairs by alert and outcome."""

    hits: int
    misses: int
    false_alarms: int
    correct_negatives: int


class ReliabilityBin(Result):
    """One point of a reliability diagram."""

    forecast: float
    """The mean forecast probability."""
    pairs: int
    observed: Estimate
    """How often the event followed."""


class EconomicValue(Result):
    """The relative economic value at one cost-loss ratio (Richardson, 2000)."""

    cost_loss_ratio: float
    value: Estimate
    """The share of a perfect forecast's saving over climatology that the model delivers."""


class Scorecard(Result):
    """The usual verification scores of one forecast."""

    contingency: Contingency | None = None
    scores: dict[str, Estimate] = {}
    """Those that apply to the kind of forecast. `log_score` is in bits."""
    reliability: list[ReliabilityBin] = []
    economic_value: list[EconomicValue] = []


class SignalAndDispersion(Result):
    """Relative entropy from the truth to the forecast values, both taken as Gaussian, in bits."""

    signal: Estimate
    dispersion: Estimate
