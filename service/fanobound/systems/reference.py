"""The result of a simulation, and the sampling and observation noise that both systems share."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa

from fanobound.spec.request import AuditSpec

PRECISION = 0.1
"""The paper's measurement uncertainty, in standard deviations."""


@dataclass(frozen=True)
class Reference:
    """A simulated table with the spec that audits it."""

    table: pa.Table
    audit: AuditSpec
    """The paper's audit of this table: `fanobound.audit(reference.table, reference.audit)`."""
    eddy_time: float | None = None
    """Kolmogorov flow's (Re · mean dissipation)^−½."""
    snapshots: pa.Table | None = None
    """One row for each grid point of each snapshot."""


def make_sample_times(sample_count: int, step: float) -> np.ndarray:
    """Return the times i · `step`. Dividing last gives 0.3 rather than 0.30000000000000004."""
    ratio = Fraction(step).limit_denominator(10**9)
    return np.arange(sample_count, dtype=float) * ratio.numerator / ratio.denominator


def add_noise(values: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    """Return `values` plus Gaussian noise of `noise` times their standard deviation."""
    return values + rng.normal(0, noise * values.std(), values.shape) if noise else values


def measure_columns(
    exact: dict[str, np.ndarray], quantity: str, noise: float, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], str]:
    """Return the columns with observation noise, and the name of the column that defines events.

    Noise affects the observables but not the events, so the exact `quantity` is kept as a column.
    """
    if not noise:
        return exact, quantity
    measured = {name: add_noise(values, noise, rng) for name, values in exact.items()}
    return measured | {f"true_{quantity}": exact[quantity]}, f"true_{quantity}"
