"""Measures the coverage of the default estimator's confidence intervals.

python -m benchmarks.intervals [RUNS] [ROWS ...]
"""

import sys

import numpy as np

import fanobound
from fanobound.runtime.threads import map_in_threads
from support.families import HELD_OUT, Family, compute_normalized_limits


def check_coverage(family: Family, truth: np.ndarray, row_count: int, seed: int) -> list[bool]:
    """Return whether each of the two intervals covers `truth`, followed by `still_learning`."""
    problem = family(np.random.default_rng(seed), row_count)
    (row,) = fanobound.audit(
        problem.to_table(),
        event={"column": "event"},
        observables=problem.get_column_names(),
        horizons=[0],
    ).horizons
    limits = (row.observed.fano_bound, row.observed.minimum_error)
    # A run without events has no interval, and counts as covered.
    is_covered = [
        limit.value is None or limit.normalized_low <= true <= limit.normalized_high
        for limit, true in zip(limits, truth, strict=True)
    ]
    return [*is_covered, row.observed.still_learning]


def main(run_count: int = 10, *sizes: int) -> None:
    print("| Rows | Fano bound held | Minimum error held | Still learning |\n|--:|--:|--:|--:|")
    truths = {
        family: compute_normalized_limits(family(np.random.default_rng(10**6), 10**6).probability)
        for family in HELD_OUT.values()
    }
    for row_count in sizes or (2000, 10_000, 50_000):
        jobs = [(*case, row_count, seed) for case in truths.items() for seed in range(run_count)]
        fractions = np.mean(map_in_threads(lambda job: check_coverage(*job), jobs), axis=0)
        print(
            f"| {row_count:,} |",
            " | ".join(f"{fraction:.0%}" for fraction in fractions),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
