"""Coverage of intervals and rates of wrong verdicts where the scored rows differ from the history.

python -m benchmarks.shifts [RUNS] [ROWS ...]
"""

import sys

import numpy as np

import fanobound
from fanobound.runtime.threads import map_in_threads
from support.families import compute_normalized_limits
from support.shifts import SHIFT_SPEC, SHIFTS, simulate_shift

COLUMNS = ["Fano bound covered", "Minimum error covered", "`improvable`", "`beats_limit`"]


def evaluate_run(name: str, row_count: int, seed: int) -> list[bool]:
    """Return one value for each of `COLUMNS`, for an audit of the ideal model."""
    rng = np.random.default_rng([seed, list(SHIFTS).index(name)])
    miss_cost, scored_fraction = rng.choice([1, 3, 9]), rng.choice([0.15, 0.3, 0.5])
    table = simulate_shift(name, rng, row_count, scored_fraction)
    population = simulate_shift(name, rng, 200_000, 1)["ideal"]
    (horizon,) = fanobound.audit(table, SHIFT_SPEC, miss_cost=miss_cost).horizons
    limits = horizon.observed.fano_bound, horizon.observed.minimum_error
    is_covered = [
        limit.normalized_low - 1e-9 <= expected <= limit.normalized_high + 1e-9
        for limit, expected in zip(
            limits, compute_normalized_limits(population, miss_cost), strict=True
        )
    ]
    verdict = horizon.models[0].verdict
    return [*is_covered, verdict == "improvable", verdict == "beats_limit"]


def main(run_count: int = 10, *row_counts: int) -> None:
    print("| Rows |", " | ".join(COLUMNS), "|\n" + "|--:" * (1 + len(COLUMNS)) + "|")
    for row_count in row_counts or (10_000, 50_000):
        jobs = [(name, row_count, seed) for name in SHIFTS for seed in range(run_count)]
        rates = np.mean(map_in_threads(lambda job: evaluate_run(*job), jobs), axis=0)
        print(f"| {row_count:,} |", " | ".join(f"{rate:.1%}" for rate in rates), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
