"""The two simulators, compared with exponax, FFT libraries and `solve_ivp`."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import scipy.fft
from scipy.integrate import solve_ivp

import fanobound
from benchmarks.timing import Comparison, measure_seconds
from fanobound.runtime.threads import get_thread_count
from fanobound.systems.requests import RosslerRequest
from fanobound.systems.resolution import get_max_wavenumber
from fanobound.systems.rossler import integrate_trajectory

# Grid, steps, and the ratio to exponax that we aim for.
FLOWS = [(64, 4000, 2), (128, 1000, 1.5), (256, 250, 1)]


def run_comparisons() -> Iterator[Comparison]:
    for grid, steps, target in FLOWS:
        for trajectories in sorted({1, get_thread_count()}):
            yield _compare_with_exponax(grid, steps, trajectories, target)
        yield from _compare_with_fft_libraries(grid, steps)
    yield _compare_with_solve_ivp()


def _choose_step(grid: int) -> float:
    """Return a sampling step so short that our solver takes exactly one step per sample."""
    return 0.64 / grid


def _make_flow_job(grid: int, steps: int, trajectories: int = 1) -> Callable[[], object]:
    return partial(
        fanobound.kolmogorov,
        grid=grid,
        step=_choose_step(grid),
        duration=steps * trajectories * _choose_step(grid),
        trajectories=trajectories,
        spin_up=0,
    )


def _compare_with_exponax(grid: int, steps: int, trajectories: int, target: float) -> Comparison:
    import exponax
    import jax

    stepper = exponax.stepper.KolmogorovFlowVorticity(
        2, 2 * np.pi, grid, _choose_step(grid), diffusivity=0.01, drag=0, order=4
    )
    run = exponax.RepeatedStepper(stepper, steps)
    first = fanobound.kolmogorov(grid=grid, duration=0.2, spin_up=0, snapshots="vorticity")
    field = first.snapshots["vorticity"].to_numpy()[: grid**2].reshape(1, grid, grid)
    start = jax.numpy.asarray(np.stack([field] * trajectories) if trajectories > 1 else field)
    compiled = jax.jit(jax.vmap(run) if trajectories > 1 else lambda state: run(state))
    return Comparison(
        f"Kolmogorov flow, {grid}², {trajectories} × {steps:,} steps",
        "exponax ETDRK4",
        our_seconds=measure_seconds(_make_flow_job(grid, steps, trajectories)),
        alternative_seconds=measure_seconds(lambda: compiled(start).block_until_ready()),
        target=target,
        note="both in single precision; only ours measures the flow after each step",
    )


def _compare_with_fft_libraries(grid: int, steps: int) -> Iterator[Comparison]:
    """Compare with library FFTs alone: a lower bound on the time of any solver that uses them."""
    modes = np.zeros((2 * get_max_wavenumber(grid) + 1, grid), np.complex64)
    points = np.zeros((grid, grid), np.complex64)
    libraries = {"scipy.fft": _run_scipy_transforms}
    # It is not among our dependencies, since numba would then load it in every process.
    if find_spec("rocket_fft"):
        libraries["rocket-fft"] = _compile_rocket_transforms()
    for name, transforms in libraries.items():
        yield Comparison(
            f"Kolmogorov flow, {grid}², {steps:,} whole steps",
            f"their transforms alone, in {name}",
            our_seconds=measure_seconds(_make_flow_job(grid, steps)),
            alternative_seconds=measure_seconds(partial(transforms, modes, points, 4 * steps)),
            target=1.5,
            note="in place, in single precision, skipping the rows that dealiasing empties",
        )


def _run_scipy_transforms(modes: np.ndarray, points: np.ndarray, repeats: int) -> None:
    for _ in range(repeats):
        scipy.fft.ifft(modes, axis=1, norm="forward", overwrite_x=True)
        scipy.fft.ifft(points, axis=0, norm="forward", overwrite_x=True)
        scipy.fft.fft(points, axis=0, overwrite_x=True)
        scipy.fft.fft(modes, axis=1, overwrite_x=True)


def _compile_rocket_transforms() -> Callable[[np.ndarray, np.ndarray, int], None]:
    from numba import njit
    from rocket_fft import c2c

    @njit
    def run_transforms(modes: np.ndarray, points: np.ndarray, repeats: int) -> None:
        first_axis, second_axis = np.array([0]), np.array([1])
        for _ in range(repeats):
            c2c(modes, modes, second_axis, False, 1.0, 1)
            c2c(points, points, first_axis, False, 1.0, 1)
            c2c(points, points, first_axis, True, 1.0, 1)
            c2c(modes, modes, second_axis, True, 1.0, 1)

    return run_transforms


def _compare_with_solve_ivp(duration: int = 10_000) -> Comparison:
    """Compare with `solve_ivp` at the loosest tolerance that is as accurate over 20 time units."""
    states = fanobound.rossler(duration=1000).table.select(["theta1", "theta2", "theta3"])
    starts = np.array(states)[::1000]

    def compute_rate(t: float, state: np.ndarray) -> list[float]:
        x, y, z = state
        return [-y - z, x + 0.1 * y, 0.1 + z * (x - 14)]

    def solve_with_scipy(start: np.ndarray, rows: int, tolerance: float) -> np.ndarray:
        times = np.arange(rows) / 10
        return solve_ivp(
            compute_rate, (0, times[-1]), start, "DOP853", times, rtol=tolerance, atol=tolerance
        ).y

    exact = [solve_with_scipy(start, 201, 1e-13) for start in starts]

    def measure_error(solver: Callable[[np.ndarray], np.ndarray]) -> float:
        return (
            np.abs(np.subtract([solver(start) for start in starts], exact)).max(axis=(1, 2)).mean()
        )

    our_error = measure_error(lambda start: integrate_trajectory(RosslerRequest(), start, 201))
    tolerance = next(
        tolerance
        for tolerance in 10 ** -np.arange(4, 13, 0.5)
        if measure_error(partial(solve_with_scipy, rows=201, tolerance=tolerance)) <= our_error
    )
    return Comparison(
        f"Rössler, {duration:,} time units",
        f"solve_ivp, DOP853 at {tolerance:.0e}",
        our_seconds=measure_seconds(lambda: fanobound.rossler(duration=duration)),
        alternative_seconds=measure_seconds(
            lambda: solve_with_scipy(starts[0], 10 * duration, tolerance), repeats=1
        ),
        target=200,
        note="ours also trains the baseline and makes its forecasts",
    )
