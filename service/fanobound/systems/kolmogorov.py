"""Kolmogorov flow, whose dissipation has rare bursts."""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from fanobound.runtime.threads import get_thread_count, map_in_threads
from fanobound.schema import ProgressCallback, ignore_progress
from fanobound.spec.request import AuditSpec, Event
from fanobound.systems.fourier import fastmath_loop, get_value
from fanobound.systems.navier_stokes import Flow, advance_flow, make_flow
from fanobound.systems.reference import PRECISION, Reference, make_sample_times, measure_columns
from fanobound.systems.requests import KolmogorovRequest
from fanobound.systems.sampling import round_to_lags, to_lead
from fanobound.systems.snapshots import build_snapshot_table, compute_fields

AVERAGES = ("dissipation", "energy_input", "energy")
EVENT_SIGMA = 1.5
LEADS_IN_EDDY_TIMES = (*np.arange(0, 6, 0.25).tolist(), 6, 7, 8, 10, 12, 15, 20)
"""The horizons of the reference audit, in eddy turnover times."""
CHUNK_WORK = 2e7
"""The work between progress reports, in grid points times steps: about 0.1 s."""


class Trajectory:
    """One independent run of the flow, with its recorded series and snapshots."""

    def __init__(self, request: KolmogorovRequest, rng: np.random.Generator) -> None:
        self.request, self.rng = request, rng
        self.modes = _list_recorded_modes(request)
        self.series = np.empty((len(AVERAGES) + len(self.modes), request.sample_count))
        self.snapshots: list[dict[str, np.ndarray]] = []

    def run(self) -> Iterator[float]:
        """Fill `series` and `snapshots` in chunks, and yield the simulated time of each chunk."""
        request = self.request
        flow = make_random_flow(request, self.rng)
        chunk_time = CHUNK_WORK / request.work_per_time
        for _ in range(chunk_count := math.ceil(request.spin_up / chunk_time)):
            advance_flow(flow, request.spin_up / chunk_count)
            yield request.spin_up / chunk_count

        mode_indices = np.array([flow.get_index(*mode) for mode in self.modes])
        starts = range(0, request.sample_count, math.ceil(chunk_time / request.step))
        boundaries = sorted({*starts, *request.snapshot_indices, request.sample_count})
        for first, last in pairwise(boundaries):
            if request.snapshots and first in request.snapshot_indices:
                self.snapshots.append(compute_fields(flow, request.snapshots))
            _record_samples(flow, request.step, mode_indices, self.series, first, last)
            yield (last - first) * request.step


def simulate_kolmogorov(
    request: KolmogorovRequest, progress: ProgressCallback = ignore_progress
) -> Reference:
    """Return the time series of `request.trajectories` runs, with the paper's audit spec."""
    noise_rng, *rngs = np.random.default_rng(request.seed).spawn(1 + request.trajectories)
    runs = [Trajectory(request, rng) for rng in rngs]
    total = request.trajectories * (request.spin_up + request.sample_count * request.step)
    for elapsed in accumulate(_run_in_threads(runs)):
        progress(0.99 * elapsed / total)
    names = [*AVERAGES, *(f"mode_{kx}_{ky}" for kx, ky in _list_recorded_modes(request))]
    exact = dict(zip(names, np.hstack([run.series for run in runs]), strict=True))
    columns, quantity = measure_columns(exact, "dissipation", request.noise, noise_rng)

    times = make_sample_times(request.sample_count, request.step)
    eddy_time = (request.reynolds * exact["dissipation"].mean()) ** -0.5
    leads = [count * eddy_time for count in LEADS_IN_EDDY_TIMES]
    lags = round_to_lags(leads, request.step, request.sample_count)
    audit = AuditSpec(
        time="t",
        series="trajectory" if request.trajectories > 1 else None,
        event=Event(column=quantity, sigma=EVENT_SIGMA, per_series=False),
        observables=["mode_1_0"],
        estimator="histogram",
        precision=PRECISION,
        horizons=[to_lead(lag, request.step) for lag in lags],
    )
    table = pa.table({"t": np.tile(times, request.trajectories), **columns})
    snapshots = None
    if request.snapshots:
        fields = [snapshot for run in runs for snapshot in run.snapshots]
        field_times = np.tile(times[request.snapshot_indices], request.trajectories)
        snapshots = _add_trajectory_ids(build_snapshot_table(field_times, fields), len(runs))
    progress(1)
    return Reference(_add_trajectory_ids(table, len(runs)), audit, float(eddy_time), snapshots)


def make_random_flow(request: KolmogorovRequest, rng: np.random.Generator) -> Flow:
    """Return a flow with random low-wavenumber modes, which do not depend on the grid."""
    flow = make_flow(request.side, request.reynolds, request.forcing_wavenumber)
    low_modes = np.flatnonzero(flow.inverse_k2 > 1 / 20)
    for part in flow.vorticity:
        part[low_modes] = rng.normal(0, 0.2, len(low_modes))
    return flow


def _list_recorded_modes(request: KolmogorovRequest) -> list[tuple[int, int]]:
    """Return the (kx, ky) of the paper's triad, and of the forcing's triad if it differs."""
    forced = request.forcing_wavenumber
    return list(dict.fromkeys([(1, 0), (0, 4), (1, 4), (0, forced), (1, forced)]))


def _run_in_threads(runs: list[Trajectory]) -> Iterator[float]:
    """Run one trajectory per thread, and yield after each chunk so that the caller can cancel."""
    batch_size = get_thread_count()
    for first in range(0, len(runs), batch_size):
        running = [run.run() for run in runs[first : first + batch_size]]
        while elapsed := sum(map_in_threads(lambda run: next(run, 0.0), running)):
            yield elapsed


@fastmath_loop
def _record_samples(
    flow: Flow, step: float, mode_indices: np.ndarray, series: np.ndarray, first: int, last: int
) -> None:
    """Record the flow in `series` and advance it by `step`, for samples `first` to `last` − 1."""
    forced = flow.forcing_wavenumber * flow.plan.width
    for sample in range(first, last):
        # Each mode also represents its conjugate, so these sums are ½⟨ω²⟩ and ½⟨|u|²⟩.
        enstrophy, energy = 0.0, 0.0
        for j in range(len(flow.kx)):
            mode = get_value(flow.vorticity, j)
            power = mode.real * mode.real + mode.imag * mode.imag
            enstrophy += power
            energy += power * flow.inverse_k2[j]
        series[0, sample] = 2 * flow.viscosity * enstrophy
        series[1, sample] = -flow.vorticity.real[forced] / flow.forcing_wavenumber
        series[2, sample] = energy
        for row, j in enumerate(mode_indices, 3):
            series[row, sample] = abs(get_value(flow.vorticity, j)) * math.sqrt(flow.inverse_k2[j])
        advance_flow(flow, step)


def _add_trajectory_ids(table: pa.Table, trajectories: int) -> pa.Table:
    """Return `table` with a `trajectory` column if there are several trajectories."""
    if trajectories == 1:
        return table
    ids = np.repeat(np.arange(trajectories, dtype=np.int32), table.num_rows // trajectories)
    return table.append_column("trajectory", pa.array(ids))
