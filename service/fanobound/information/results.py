"""Results of the entropy tools. An undefined value is null, and `notes` give the reason."""

from typing import Literal

from fanobound.schema import Result, ResultWithNotes


class MaximumEntropyResult(ResultWithNotes):
    """The maximum entropy distribution that satisfies a request's constraints."""

    entropy_unit: Literal["nats"] = "nats"
    support: list[float]
    """The points as given, or the midpoints of the interval's cells."""
    probabilities: list[float]
    """The probability of each point or cell."""
    density: list[float] | None = None
    """On an interval, the mean density in each cell."""
    entropy: float
    """On an interval, the differential entropy."""
    relative_entropy: float
    """From the solution to the prior, which is uniform by default."""
    multipliers: list[float] | None
    """The λ of prior · exp(−Σ λⱼfⱼ) / Z: the moments', then the constraints'."""
    log_normalizer: float | None
    """ln Z, for a prior that sums or integrates to 1."""


class MomentFit(Result):
    """The density of greatest entropy that shares a column's first `moments` moments."""

    moments: int
    entropy: float
    information_added: float | None
    """The relative entropy from this fit to the one before."""
    information_missing: float | None
    """The relative entropy from the column to this fit."""
    event_probability: float | None
    multipliers: list[float]
    """The λ of exp(−Σ λⱼzʲ) / Z, z being the column less its mean, in standard deviations."""
    log_normalizer: float


class ColumnDistribution(ResultWithNotes):
    """One column's moments, entropy and maximum entropy fits."""

    column: str
    rows: int
    """The number of rows that have a value."""
    missing: int
    kind: Literal["continuous", "discrete", "mixed"] | None = None
    """`mixed` is continuous with a point mass, such as rainfall with many zeros."""
    mean: float | None = None
    standard_deviation: float | None = None
    skewness: float | None = None
    flatness: float | None = None
    """The kurtosis: 3 for a Gaussian."""
    entropy: float | None = None
    """Differential for a continuous column, Shannon's for a discrete one."""
    non_gaussianity: float | None = None
    """What the third and fourth moments add to the Gaussian fit."""
    event_threshold: float | None = None
    event_probability: float | None = None
    """The fraction of rows that are events."""
    interval: list[float] | None = None
    """The support of the fits with more than 2 moments."""
    fits: list[MomentFit] = []


class GaussianParts(ResultWithNotes):
    """Relative entropy from the truth to the model, both taken as Gaussian."""

    signal: float | None = None
    """The part that is due to the means."""
    dispersion: float | None = None
    """The part that is due to the covariances."""
    relative_entropy: float | None = None
    rows: int = 0
    """The number of rows that have a value in every compared column."""


class ColumnComparison(ResultWithNotes):
    """Relative entropy from one observed column to the model's column."""

    column: str
    model_column: str
    rows: int
    """The number of rows that have both values."""
    relative_entropy: float | None = None
    """From the truth to the model, with no Gaussian assumption."""
    at_least: float | None = None
    """A lower bound, given instead where much of the truth is outside the model's support."""
    gaussian: GaussianParts


class DistributionsResult(ResultWithNotes):
    """The distribution of each column, and its comparison with the model's column."""

    entropy_unit: Literal["nats"] = "nats"
    columns: list[ColumnDistribution]
    model_columns: list[ColumnDistribution] = []
    """Their events have the truth's thresholds."""
    comparisons: list[ColumnComparison] = []
    gaussian: GaussianParts | None = None
    """The joint comparison of all columns. Needs `model_columns`."""
    gaussian_entropy: float | None = None
    """The entropy of the Gaussian with the covariance of `columns`."""
