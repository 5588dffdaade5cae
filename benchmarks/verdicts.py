"""Measures the error rates of verdicts and gates on held-out problem families.

python -m benchmarks.verdicts [RUNS] [ROWS ...]
"""

import sys
from collections import Counter

import numpy as np
from scipy.special import expit, ndtr

import fanobound
from fanobound.runtime.threads import map_in_threads
from support.families import (
    Family,
    make_categorical_family,
    make_crossing_family,
    make_lagged_family,
    make_logistic_family,
    make_probability_family,
)

POOR_EXCESS = 0.15
"""The poor model's true excess."""

FAMILIES: dict[str, Family] = {
    "drifting sum": make_crossing_family(5, 2, 3, autocorrelation=0.97),
    "quick crossing": make_crossing_family(3, 1, 1, autocorrelation=0.85),
    "wedge": make_logistic_family(6, lambda x: 5 * x[0] - 4 * np.abs(x[1])),
    "two thresholds": make_logistic_family(7, lambda x: 6 * np.minimum(x[0] + 0.5, x[1] - x[2])),
    "tilted bowl": make_logistic_family(5, lambda x: 2 * (x[0] - 0.5) ** 2 + 2 * x[1]),
    "gain and offset": make_logistic_family(8, lambda x: 3 * x[0] * np.exp(0.4 * x[1]) + x[2]),
    "saturating": make_logistic_family(6, lambda x: 7 * np.tanh(x[0]) + 3 * x[1], transform=np.exp),
    "leaky ceiling": make_probability_family(
        4, lambda x: 0.004 + 0.85 * expit(5 * (x[0] + x[1] - 3))
    ),
    "wide or narrow": make_probability_family(
        5, lambda x: ndtr((x[0] - 2.1) / np.where(x[1] > 0, 0.2, 0.6))
    ),
    "falling level": make_lagged_family(lambda x: 3 * x[0] - 3 * x[1] - 9.5),
    "15 categories": make_categorical_family(15, 1.5),
    "slow wave": make_logistic_family(4, lambda x: 4 * np.sin(1.5 * x[0]) + 4 * x[1]),
}

COLUMNS = {
    "ideal near_limit": "Ideal: `near_limit`",
    "ideal skilful": "Ideal: `skilful`",
    "ideal improvable": "Ideal: `improvable`",
    "ideal beats_limit": "Ideal: `beats_limit`",
    "poor improvable": "Poor: `improvable`",
    "poor near_limit": "Poor: `near_limit`",
    "fail": "An equal model fails",
}


def make_poor_alerts(probability: np.ndarray) -> np.ndarray:
    """Return the ideal alerts, plus false alarms that cost `POOR_EXCESS` trivial errors."""
    order = np.argsort(-probability)
    excess = np.cumsum(np.maximum(1 - 2 * probability[order], 0)) / probability.sum()
    alerts = np.zeros(len(order), bool)
    alerts[order[excess <= POOR_EXCESS]] = True
    return alerts


def count_verdicts(family: Family, row_count: int, seed: int) -> Counter:
    """Return the counts of verdicts and gate outcomes in one audit of `family`."""
    rng = np.random.default_rng(seed)
    problem = family(rng, row_count)
    p = problem.probability
    forecasts = {"ideal": p > 0.5, "poor": make_poor_alerts(p)}
    forecasts |= {
        name: p + 0.15 * rng.standard_normal(row_count) * (p > 0.1) > 0.5 for name in "ab"
    }
    models = [{"name": name, "column": name, "kind": "alert"} for name in forecasts]
    result = fanobound.audit(
        problem.to_table() | forecasts,
        event={"column": "event"},
        observables=problem.get_column_names(),
        horizons=[0],
        models=models,
        gate={"baseline": "a", "max_regression": 0},
    )
    verdicts = [f"{model.name} {model.verdict}" for model in result.horizons[0].models]
    return Counter(verdicts + [check.outcome for check in result.gate.checks if check.model == "b"])


def main(run_count: int = 15, *sizes: int, families: dict[str, Family] = FAMILIES) -> None:
    print("| Rows |", " | ".join(COLUMNS.values()), "|\n" + "|--:" * (1 + len(COLUMNS)) + "|")
    for row_count in sizes or (2000, 10_000, 50_000):
        jobs = [
            (family, row_count, seed) for family in families.values() for seed in range(run_count)
        ]
        counts = sum(map_in_threads(lambda job: count_verdicts(*job), jobs), Counter())
        fractions = (f"{counts[name] / len(jobs):.1%}" for name in COLUMNS)
        print(f"| {row_count:,} |", " | ".join(fractions), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
