"""The grid resolution that a Kolmogorov flow needs, and the cost of simulating it."""

import math
from typing import Literal, get_args

Grid = Literal[16, 24, 32, 48, 64, 96, 128, 192, 256]
"""Points along each side: the sizes that the FFT supports."""
GRIDS: tuple[int, ...] = get_args(Grid)

CONVERGED_MARGIN = 2.1
MIN_MARGIN = 1.5
"""Margins: the largest resolved wavenumber, in units of the dissipation wavenumber."""

COURANT = 2
"""The CFL limit on step × largest wavenumber × speed. Runge–Kutta is stable up to 2√2, and the
corner of the spectrum is at √2 times the largest wavenumber."""
MAX_INTERVAL = 0.1
"""The longest time interval with a constant step size, so that the speed changes little in it."""


def get_max_wavenumber(grid: int) -> int:
    """Return the largest wavenumber whose products do not alias (the two-thirds rule)."""
    return (grid - 1) // 3


def find_min_grid(reynolds: float, forcing_wavenumber: int, margin: float) -> int | None:
    """Return the smallest grid that resolves the flow by `margin`, or None if there is none.

    Enstrophy dissipates at wavenumber (flux / viscosity³)^⅙, which is near √Re for the paper's
    flow.
    """
    dissipation_wavenumber = math.sqrt(reynolds) * (forcing_wavenumber / 4) ** 0.25
    # However viscous the flow, the grid must hold the forced mode and its neighbours.
    min_wavenumber = margin * max(dissipation_wavenumber, forcing_wavenumber / 1.2)
    return next((grid for grid in GRIDS if get_max_wavenumber(grid) >= min_wavenumber), None)


def get_max_reynolds(grid: int, forcing_wavenumber: int, margin: float) -> int:
    """Return the largest integer Reynolds number that `grid` resolves by `margin`."""
    return int((get_max_wavenumber(grid) / margin) ** 2 / math.sqrt(forcing_wavenumber / 4))


def estimate_work_rate(reynolds: float, forcing_wavenumber: int, grid: int, step: float) -> float:
    """Return grid points times solver steps per time unit, from the typical maximum speed."""
    # Forced at wavenumber 1, the flow stays laminar and grows far faster than a turbulent one.
    is_laminar = forcing_wavenumber == 1
    speed = reynolds if is_laminar else 1.7 * math.sqrt(reynolds) / forcing_wavenumber
    interval = min(step, MAX_INTERVAL)
    return grid**2 * math.ceil(interval * get_max_wavenumber(grid) * speed / COURANT) / interval
