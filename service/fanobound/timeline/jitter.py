"""Grid detection for nearly regular times, such as a logger's or a scraper's."""

from dataclasses import dataclass, replace

import numpy as np

from fanobound.spec.leads import DAY, HOUR, SECOND
from fanobound.timeline.times import Times

MAX_JITTER = 0.1
"""The maximum distance of a time from its grid point, as a fraction of the step."""
_MIN_ON_GRID = 0.9
"""The fraction of the gaps that must fit the grid. Of random gaps, 20% would."""
_MIN_GAPS = 10


@dataclass(frozen=True)
class JitterGrid:
    """The grid points `n * step + phase`, to which integer times with jitter are snapped."""

    step: int
    phases: np.ndarray
    """The rows' offsets within a step, ascending. Each series may have a different phase."""
    max_shift: int
    """The maximum distance by which a time is snapped."""

    def compute_offsets(self, values: np.ndarray) -> np.ndarray:
        """Return the signed distance of each value from its nearest grid point."""
        points = np.r_[self.phases[-1] - self.step, self.phases, self.phases[0] + self.step]
        phase = values % self.step
        return phase - points[np.searchsorted((points[1:] + points[:-1]) / 2, phase)]

    def snap_times(self, times: Times) -> Times:
        """Return `times` with those within `max_shift` of a grid point moved onto it."""
        if times.values.dtype.kind != "i":
            return times
        offsets = self.compute_offsets(times.values)
        near = times.is_present & (np.abs(offsets) <= self.max_shift)
        return replace(times, values=times.values - offsets * near)


def find_jitter_grid(times: Times, series: np.ndarray | None) -> JitterGrid | None:
    """Return the grid of `times` (none missing); None if they are exactly regular or irregular."""
    order = np.lexsort([times.values, *([] if series is None else [series])])
    gaps = np.diff(times.values[order])
    gaps = gaps[(gaps > 0) & (True if series is None else np.diff(series[order]) == 0)]
    if len(gaps) < _MIN_GAPS:
        return None
    median, dated = int(np.quantile(gaps, 0.5, method="lower")), times.kind == "timestamp"
    if dated and median > 15 * DAY:  # Calendar months and years vary in length.
        return None
    units = [DAY, HOUR, 60 * SECOND] * dated + [10**n for n in range(6 if dated else 18, -1, -1)]
    for step in dict.fromkeys(round(median / unit) * unit for unit in units):
        is_near = abs(step - median) <= MAX_JITTER * step
        if is_near and (grid := _fit_grid(times, gaps, step, units)):
            return grid if grid.max_shift else None
    return None


def _fit_grid(times: Times, gaps: np.ndarray, step: int, units: list[int]) -> JitterGrid | None:
    """Return the grid with `step` that fits `times`, or None. Phases are rounded to `units`."""
    values, sample = times.values, gaps[:: 1 + len(gaps) // 10_000]
    jitter = np.quantile(np.abs((sample + step // 2) % step - step // 2), _MIN_ON_GRID)
    # Two rows of a series are merged only if their gap is smaller than the jitter.
    limit = min(MAX_JITTER * step, max((gaps.min() - 1) / 2, 2 * jitter))
    if jitter > 2 * limit:
        return None
    phase = np.sort(values % step)
    # Phases are circular, so they are unwrapped at their largest gap.
    cut = int(np.diff(phase, append=phase[0] + step).argmax()) + 1
    phase = np.r_[phase[cut:], phase[:cut] + step]
    edges = np.r_[0, np.flatnonzero(np.diff(phase) > jitter) + 1, len(phase)]
    phases, sizes = [], np.diff(edges)
    is_large = sizes >= max(_MIN_GAPS / 2, sizes.max() / 10)
    for center in phase[edges[:-1] + sizes // 2][is_large].tolist():
        # Rows that are 0 to 5 ms late belong to the whole second, not to 2 ms after it.
        rounded = (round(center / unit) * unit for unit in units)
        phases.append(next(p for p in rounded if abs(p - center) <= min(2 * jitter, limit / 2)))
    if not phases:
        return None
    grid = JitterGrid(step, np.unique(np.array(phases) % step), 0)
    offsets = np.abs(grid.compute_offsets(values))
    near = offsets[offsets <= limit]
    fits = len(near) >= _MIN_ON_GRID * len(values)
    return replace(grid, max_shift=int(near.max())) if fits else None
