"""The public functions that simulate the reference systems."""

from typing import Any

from fanobound.schema import ProgressCallback, ignore_progress
from fanobound.systems.reference import Reference
from fanobound.systems.requests import KolmogorovRequest, RosslerRequest


def rossler(*, progress: ProgressCallback = ignore_progress, **fields: Any) -> Reference:
    """Simulate the Rössler system, with the paper's logistic forecasts and its audit.

    The fields are those of `RosslerRequest`, such as `duration`, `step`, `seed` and `noise`.
    """
    from fanobound.systems.rossler import simulate_rossler

    return simulate_rossler(RosslerRequest(**fields), progress)


def kolmogorov(*, progress: ProgressCallback = ignore_progress, **fields: Any) -> Reference:
    """Simulate Kolmogorov flow, with the paper's audit of its bursts of dissipation.

    The fields are those of `KolmogorovRequest`, such as `reynolds`, `duration` and `trajectories`.
    """
    from fanobound.systems.kolmogorov import simulate_kolmogorov

    return simulate_kolmogorov(KolmogorovRequest(**fields), progress)


def warm_up() -> None:
    """Compile or load both solvers, so that no request waits for it."""
    rossler(duration=1)
    kolmogorov(duration=1, spin_up=1)
