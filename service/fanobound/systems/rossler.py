"""The Rössler system, whose third variable has rare, sharp spikes."""

import math

import numpy as np
import pyarrow as pa

from fanobound.errors import InputError
from fanobound.runtime.compiled import jit_loop
from fanobound.schema import ProgressCallback, ignore_progress
from fanobound.spec.request import AuditSpec, Event, ForecastSpec
from fanobound.systems import reference
from fanobound.systems.baseline import LogisticBaseline
from fanobound.systems.reference import Reference, add_noise, make_sample_times, measure_columns
from fanobound.systems.requests import RosslerRequest
from fanobound.systems.sampling import to_lead

STATE = ["theta1", "theta2", "theta3"]
EVENT_SIGMA = 3
SPIN_UP = 200
TRAINING_TIME = 2000
TRAINING_ROWS = 20_000
"""The minimum length of the baseline's training trajectory, in time units and in rows."""
STEPS_BETWEEN_REPORTS = 2_000_000


def simulate_rossler(
    request: RosslerRequest, progress: ProgressCallback = ignore_progress
) -> Reference:
    """Return a trajectory with the logistic baseline's forecasts and the paper's audit spec."""
    rng, training_rng = np.random.default_rng(request.seed).spawn(2)
    exact = _sample_attractor(
        request, request.row_count, rng, lambda fraction: progress(0.9 * fraction)
    )
    states = dict(zip(STATE, exact, strict=True))
    columns, quantity = measure_columns(states, "theta3", request.noise, rng)
    threshold = exact[2].mean() + EVENT_SIGMA * exact[2].std()
    baseline = _train_baseline(request, threshold, training_rng)
    models = []
    for lag in request.lags:
        lead = to_lead(lag, request.step)
        column = f"logistic_{lead}"
        columns[column] = baseline.predict_proba(columns["theta3"], lag)
        models.append(
            ForecastSpec(
                name="logistic", kind="probability", column=column, horizon=lead, at="issue"
            )
        )
    audit = AuditSpec(
        time="t",
        event=Event(column=quantity, sigma=EVENT_SIGMA),
        observables=["theta3"],
        full_state=STATE,
        estimator="histogram",
        precision=reference.PRECISION,
        horizons=[to_lead(lag, request.step) for lag in request.lags],
        models=models,
    )
    table = pa.table({"t": make_sample_times(request.row_count, request.step), **columns})
    progress(1)
    return Reference(table, audit)


def integrate_trajectory(
    request: RosslerRequest,
    start: np.ndarray,
    row_count: int,
    progress: ProgressCallback = ignore_progress,
) -> np.ndarray:
    """Return θ₁, θ₂ and θ₃ from `start` on, with shape (3, `row_count`), by classical RK4."""
    # 0.01 suits the paper's c = 14. The spikes sharpen as c grows.
    substeps = math.ceil(request.step / 0.01 * max(1, abs(request.c) / 14) - 1e-9)
    dt, abc = request.step / substeps, (request.a, request.b, request.c)
    states = np.empty((3, row_count))
    states[:, 0] = start
    stride = STEPS_BETWEEN_REPORTS // substeps
    for first in range(1, row_count, stride):
        last = min(first + stride, row_count)
        if not _advance_states(states, first, last, substeps, dt, abc):
            raise InputError(
                f"The Rössler system diverges for a = {request.a:g}, b = {request.b:g} and "
                f"c = {request.c:g}. Try values nearer the paper's 0.1, 0.1 and 14.",
                "simulation_diverged",
            )
        progress(last / row_count)
    return states


def _sample_attractor(
    request: RosslerRequest, row_count: int, rng: np.random.Generator, progress: ProgressCallback
) -> np.ndarray:
    near_origin = rng.uniform([0.5, 0.5, 0], [1.5, 1.5, 0.1])
    start = integrate_trajectory(request, near_origin, math.ceil(SPIN_UP / request.step))[:, -1]
    return integrate_trajectory(request, start, row_count, progress)


def _train_baseline(
    request: RosslerRequest, threshold: float, rng: np.random.Generator
) -> LogisticBaseline:
    """Return a baseline trained on a separate trajectory, so its forecasts are out of sample."""
    row_count = max(TRAINING_ROWS, math.ceil(TRAINING_TIME / request.step)) + max(request.lags)
    theta3 = _sample_attractor(request, row_count, rng, ignore_progress)[2]
    return LogisticBaseline(add_noise(theta3, request.noise, rng), theta3 >= threshold)


@jit_loop(fastmath={"contract"})
def _advance_states(
    states: np.ndarray, first: int, last: int, substeps: int, dt: float, abc: tuple[float, ...]
) -> bool:
    """Fill the states from `first` to `last` − 1. Return False if the step becomes unstable."""
    a, b, c = abc

    def compute_rate(x: float, y: float, z: float) -> tuple[float, float, float]:
        return -y - z, x + a * y, b + z * (x - c)

    x, y, z = states[:, first - 1]
    half, sixth = dt / 2, dt / 6
    for row in range(first, last):
        for _ in range(substeps):
            x1, y1, z1 = compute_rate(x, y, z)
            x2, y2, z2 = compute_rate(x + half * x1, y + half * y1, z + half * z1)
            x3, y3, z3 = compute_rate(x + half * x2, y + half * y2, z + half * z2)
            x4, y4, z4 = compute_rate(x + dt * x3, y + dt * y3, z + dt * z3)
            x = x + sixth * (x1 + 2 * (x2 + x3)) + sixth * x4
            y = y + sixth * (y1 + 2 * (y2 + y3)) + sixth * y4
            z = z + sixth * (z1 + 2 * (z2 + z3)) + sixth * z4
            # The system's fastest rates are |x − c| and √|z|. NaN fails the test too.
            if not (abs(x - c) * dt < 2 and abs(z) * dt * dt < 1):
                return False
        states[0, row], states[1, row], states[2, row] = x, y, z
    return True
