"""The paper's experiments, run through the library's public calls."""

from dataclasses import dataclass

import numpy as np

from fanobound import AuditResult, audit, kolmogorov, rossler
from fanobound.schema import ProgressCallback
from fanobound.systems.reference import Reference

ROSSLER_LEADS = [0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1, 1.5, 2, 3, 5, 7, 10, 15, 20, 30, 50]
MISS_COSTS = (1, 2, 3)
"""The paper's c⁻ = 1, 1.5 and 2."""


@dataclass(frozen=True)
class Experiment:
    """A simulation with its audits."""

    reference: Reference
    audits: dict[int, AuditResult]
    """The audit results, by miss cost."""

    def get_series(self, column: str) -> np.ndarray:
        """Return the values of `column` in the first trajectory."""
        table = self.reference.table
        values = table[column].to_numpy()
        if "trajectory" in table.column_names:
            return values[table["trajectory"].to_numpy() == 0]
        return values

    @property
    def threshold(self) -> float:
        return self.audits[1].thresholds[0].value

    @property
    def leads(self) -> np.ndarray:
        """The audits' horizons, in eddy turnover times if the system has them."""
        leads = np.array([row.horizon for row in self.audits[1].horizons], float)
        return leads / (self.reference.eddy_time or 1)

    def get_limit(self, name: str, *, source: str = "observed", miss_cost: int = 1) -> np.ndarray:
        """Return the normalized estimate, lower bound and upper bound, with shape (3, leads)."""
        rates = [getattr(getattr(row, source), name) for row in self.audits[miss_cost].horizons]
        intervals = [[rate.normalized, rate.normalized_low, rate.normalized_high] for rate in rates]
        return np.array(intervals, float).T

    @property
    def model_error(self) -> np.ndarray:
        return np.array([row.models[0].error.normalized for row in self.audits[1].horizons], float)

    def find_min_bound(self, miss_cost: int = 1) -> tuple[float, float]:
        """Return the lead and value of the minimum Fano bound, by parabolic interpolation."""
        bound = self.get_limit("fano_bound", miss_cost=miss_cost)[0]
        index = int(np.nanargmin(bound))
        if index in (0, len(bound) - 1):
            return self.leads[index], bound[index]
        window = slice(index - 1, index + 2)
        parabola = np.polyfit(self.leads[window], bound[window], 2)
        lead = -parabola[1] / (2 * parabola[0])
        return lead, float(np.polyval(parabola, lead))


def run_rossler_experiment(duration: float, seed: int, progress: ProgressCallback) -> Experiment:
    """Return a Rössler simulation and its audit at `ROSSLER_LEADS`."""
    reference = rossler(
        duration=duration, step=0.05, horizons=ROSSLER_LEADS, seed=seed, progress=progress
    )
    return Experiment(reference, {1: audit(reference.table, reference.audit)})


def run_flow_experiment(
    reynolds: float, duration: float, seed: int, grid: int | None, progress: ProgressCallback
) -> Experiment:
    """Return a Kolmogorov flow simulation and its audit at each of `MISS_COSTS`."""
    reference = kolmogorov(
        reynolds=reynolds,
        duration=duration,
        trajectories=8 if duration >= 8000 else 2,
        grid=grid,
        seed=seed,
        snapshots="velocity",
        progress=progress,
    )
    audits = {cost: audit(reference.table, reference.audit, miss_cost=cost) for cost in MISS_COSTS}
    return Experiment(reference, audits)
