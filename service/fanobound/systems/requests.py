"""Simulation requests. Validation rejects one that exceeds a limit before any work is done."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fanobound.schema import Request
from fanobound.systems import resolution
from fanobound.systems.resolution import estimate_work_rate
from fanobound.systems.sampling import count_steps, is_multiple, round_to_lags

MAX_ROWS = 20_000_000
MAX_FORECASTS = 200_000_000
"""Rows times horizons of the logistic baseline."""
MAX_ROSSLER_DURATION = 10_000_000
MAX_FLOW_WORK = 500_000 * estimate_work_rate(100, 4, grid=64, step=0.1)
"""The work of 500,000 time units of the paper's flow on its converged grid."""
MAX_SNAPSHOT_ROWS = 20_000_000

DEFAULT_HORIZONS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20)


class Simulation(Request):
    """The fields that both systems' requests share."""

    duration: float = Field(gt=0, le=1e12)
    """The time simulated, in total over all trajectories."""
    step: float = Field(default=0.1, ge=0.001, le=10)
    """The time between samples. The solver takes smaller steps of its own."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    noise: float = Field(default=0, ge=0, le=10)
    """Gaussian observation noise, in standard deviations of each column."""

    @property
    def row_count(self) -> int:
        return count_steps(self.duration, self.step)

    @property
    def max_duration(self) -> float:
        """The largest `duration` within the limits, given the other fields."""
        return MAX_ROWS * self.step

    @model_validator(mode="after")
    def _check_row_count(self) -> Self:
        if self.row_count < 2:
            raise ValueError(f"duration must be at least two steps, which is {2 * self.step:g}.")
        if self.row_count > MAX_ROWS:
            raise ValueError(
                f"duration / step is {self.row_count:,} rows; the limit is {MAX_ROWS:,}. Use a "
                f"duration of at most {int(self.max_duration):,}."
            )
        return self


class RosslerRequest(Simulation):
    """θ₁′ = −θ₂ − θ₃,  θ₂′ = θ₁ + aθ₂,  θ₃′ = b + θ₃(θ₁ − c). The defaults are the paper's."""

    duration: float = Field(default=10_000, gt=0, le=MAX_ROSSLER_DURATION)
    """The time simulated."""
    a: float = Field(default=0.1, ge=-10, le=10)
    b: float = Field(default=0.1, ge=-10, le=10)
    c: float = Field(default=14, ge=-100, le=100)
    horizons: list[Annotated[float, Field(gt=0, le=1000)]] | None = Field(
        default=None, min_length=1, max_length=100
    )
    """The leads that the logistic baseline forecasts, each a whole number of steps. By default,
    those nearest to 0.1, 0.2, 0.5, 1, 2, 5, 10 and 20."""

    @property
    def lags(self) -> list[int]:
        """The horizons, in steps."""
        if self.horizons:
            return sorted({count_steps(horizon, self.step) for horizon in self.horizons})
        leads = [max(lead, self.step) for lead in DEFAULT_HORIZONS]
        return round_to_lags(leads, self.step, self.row_count) or [1]

    @model_validator(mode="after")
    def _check_horizons(self) -> Self:
        for horizon in self.horizons or []:
            if not is_multiple(horizon, self.step):
                raise ValueError(f"Horizon {horizon:g} is not a multiple of step={self.step:g}.")
            if count_steps(horizon, self.step) >= self.row_count:
                raise ValueError(f"Horizon {horizon:g} must be shorter than the duration.")
        if self.row_count * len(self.lags) > MAX_FORECASTS:
            raise ValueError(
                f"{self.row_count:,} rows can have at most {MAX_FORECASTS // self.row_count} "
                "horizons. Use fewer horizons, or a shorter duration."
            )
        return self


class KolmogorovRequest(Simulation):
    """Two-dimensional Navier–Stokes flow in a 2π-periodic box, forced along x by sin(ny)."""

    duration: float = Field(default=2000, gt=0, le=1e12)
    """The time simulated, in total over all trajectories."""
    reynolds: float = Field(default=100, ge=0.1, le=1e6)
    """The inverse of the viscosity."""
    forcing_wavenumber: int = Field(default=4, ge=1, le=32)
    """The n of the forcing."""
    grid: resolution.Grid | None = None
    """Points along each side. By default, the fewest at which the statistics have converged."""
    trajectories: int = Field(default=1, ge=1, le=1000)
    """Independent runs that share the duration and are spread over the cores."""
    spin_up: float = Field(default=200, ge=0, le=1e6)
    """The time that each trajectory runs before its first sample."""
    snapshots: Literal["velocity", "vorticity"] | None = None
    """Also keep this field at every grid point, as a table of its own."""
    snapshot_step: float | None = Field(default=None, gt=0, le=1e12)
    """The time between snapshots, a whole number of steps. By default, ten to a trajectory."""

    @property
    def side(self) -> int:
        """The grid size that is used: `grid`, or its default."""
        return self.grid or self._find_min_grid(resolution.CONVERGED_MARGIN)

    @property
    def sample_count(self) -> int:
        """The number of samples in each trajectory."""
        return self.row_count // self.trajectories

    @property
    def work_per_time(self) -> float:
        """Grid points times solver steps in one time unit, roughly."""
        return estimate_work_rate(self.reynolds, self.forcing_wavenumber, self.side, self.step)

    @property
    def max_duration(self) -> float:
        work_limit = MAX_FLOW_WORK / self.work_per_time - self.trajectories * self.spin_up
        return max(0, min(work_limit, super().max_duration))

    @property
    def snapshot_indices(self) -> range:
        """The indices of the samples of each trajectory at which a snapshot is kept."""
        if not self.snapshots:
            return range(0)
        if self.snapshot_step:
            return range(0, self.sample_count, count_steps(self.snapshot_step, self.step))
        return range(0, self.sample_count, -(-self.sample_count // 10))

    def _find_min_grid(self, margin: float) -> int:
        if grid := resolution.find_min_grid(self.reynolds, self.forcing_wavenumber, margin):
            return grid
        largest = resolution.GRIDS[-1]
        limit = resolution.get_max_reynolds(self.grid or largest, self.forcing_wavenumber, margin)
        raise ValueError(
            f"A Reynolds number of {self.reynolds:g} needs a finer grid than the largest, "
            f"{largest}. Use reynolds of at most {limit}."
        )

    @model_validator(mode="after")
    def _check_resolution(self) -> Self:
        if self.side < (min_grid := self._find_min_grid(resolution.MIN_MARGIN)):
            raise ValueError(
                f"A grid of {self.side} is too coarse for a Reynolds number of {self.reynolds:g} "
                f"and a forcing wavenumber of {self.forcing_wavenumber}. Use a grid of at "
                f"least {min_grid}, or omit grid to get a converged one."
            )
        return self

    @model_validator(mode="after")
    def _check_work_limit(self) -> Self:
        if self.sample_count < 2:
            raise ValueError(
                f"Each trajectory needs two samples: use at most {self.row_count // 2} "
                "trajectories, or a longer duration."
            )
        if self.duration > self.max_duration:
            limit = int(self.max_duration)
            remedy = f"a duration of at most {limit:,}" if limit else "a shorter spin_up"
            raise ValueError(
                f"On a grid of {self.side}, the limit is {MAX_FLOW_WORK / self.work_per_time:,.0f} "
                f"time units, including spin-up. Use {remedy}, or reduce trajectories or grid."
            )
        return self

    @model_validator(mode="after")
    def _check_snapshots(self) -> Self:
        if self.snapshot_step and not self.snapshots:
            raise ValueError("snapshot_step needs snapshots: 'velocity' or 'vorticity'.")
        if self.snapshot_step and not is_multiple(self.snapshot_step, self.step):
            raise ValueError(f"snapshot_step must be a multiple of step={self.step:g}.")
        count = len(self.snapshot_indices) * self.trajectories
        if count > (max_count := MAX_SNAPSHOT_ROWS // self.side**2):
            raise ValueError(
                f"{count:,} snapshots exceed the limit of {max_count:,} on a grid of {self.side}. "
                "Use a longer snapshot_step, or fewer trajectories."
            )
        return self
