"""The default estimator's accuracy and speed, beside the usual ways to estimate the limits.

`python -m benchmarks.accuracy` prints the accuracy table; with `--each`, every family's errors too.
"""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import digamma
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import NearestNeighbors

import fanobound
from benchmarks.peers import build_training_data, score_peer
from benchmarks.timing import Comparison, measure_seconds
from support.families import (
    DEVELOPMENT,
    HELD_OUT,
    Family,
    Problem,
    compute_binary_entropy,
    compute_normalized_limits,
    invert_binary_entropy,
)

ROWS = 50_000
BOOSTING = "5-fold HistGradientBoostingClassifier"

Estimator = Callable[[Problem], np.ndarray]
"""Gives the normalized Fano bound and minimum error at equal costs; NaN for one that it lacks."""


def estimate_by_audit(problem: Problem, miss_cost: float = 1.0) -> np.ndarray:
    result = fanobound.audit(problem.to_table(), _build_request(problem), miss_cost=miss_cost)
    limits = result.horizons[0].observed
    return np.array([limits.fano_bound.normalized, limits.minimum_error.normalized])


def estimate_by_histogram(problem: Problem) -> np.ndarray:
    """Event frequencies in ten equal bins an axis."""
    x = _standardize_columns(problem)
    bins = np.minimum(10 * (x - x.min(axis=0)) / np.ptp(x, axis=0), 9).astype(np.uint8)
    _, cell = np.unique(bins, axis=0, return_inverse=True)
    return compute_normalized_limits((np.bincount(cell, problem.event) / np.bincount(cell))[cell])


def estimate_by_mutual_information(problem: Problem, neighbor_count: int = 3) -> np.ndarray:
    """Ross's nearest-neighbour estimator (PLoS ONE, 2014), put into Fano's inequality."""
    x, nats = _standardize_columns(problem), digamma(len(problem.event)) + digamma(neighbor_count)
    events, non_events = x[problem.event], x[~problem.event]
    distances = cdist(events, non_events)
    for same_class, to_others in ((events, distances), (non_events, distances.T)):
        radius = (
            NearestNeighbors(n_neighbors=neighbor_count).fit(same_class).kneighbors()[0][:, -1:]
        )
        within = neighbor_count + np.count_nonzero(to_others < radius, axis=1)
        nats -= (digamma(len(same_class)) + digamma(within)).sum() / len(x)
    bits = compute_binary_entropy(problem.event.mean()) - max(nats, 0) / np.log(2)
    return np.array([invert_binary_entropy(bits), np.nan]) / _compute_trivial_error(problem)


def estimate_by_cover_hart(problem: Problem) -> np.ndarray:
    """The lower bound on the minimum error that follows from the nearest neighbour's error."""
    x = _standardize_columns(problem)
    nearest = NearestNeighbors(n_neighbors=1).fit(x).kneighbors()[1][:, 0]
    error = min(np.mean(problem.event != problem.event[nearest]), 0.5)
    return np.array([np.nan, (1 - np.sqrt(1 - 2 * error)) / 2]) / _compute_trivial_error(problem)


def estimate_by_boosting(problem: Problem) -> np.ndarray:
    """The held-out log loss and error of scikit-learn's boosted trees, with their defaults."""
    model = HistGradientBoostingClassifier(random_state=0)
    p = cross_val_predict(model, _to_matrix(problem), problem.event, method="predict_proba")
    likelihood = np.where(problem.event, p[:, 1], p[:, 0])
    fano = invert_binary_entropy(-np.log2(likelihood.clip(1e-15)).mean())
    return np.array([fano, np.mean(likelihood < 0.5)]) / _compute_trivial_error(problem)


def estimate_by_peer(name: str, problem: Problem) -> np.ndarray:
    return score_peer(name, build_training_data(problem.to_table(), _build_request(problem))).limits


def _build_request(problem: Problem) -> dict:
    return {
        "event": {"column": "event"},
        "observables": problem.get_column_names(),
        "horizons": [0],
    }


def _to_matrix(problem: Problem) -> np.ndarray:
    return np.column_stack(
        [
            c if c.dtype.kind == "f" else np.unique(c, return_inverse=True)[1]
            for c in problem.columns
        ]
    )


def _standardize_columns(problem: Problem) -> np.ndarray:
    """Return z-scores with missing values imputed, and ties broken for neighbor searches."""
    x = _to_matrix(problem)
    x = np.nan_to_num((x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0))
    return x + 1e-8 * np.random.default_rng(0).standard_normal(x.shape)


def _compute_trivial_error(problem: Problem) -> float:
    return min(problem.event.mean(), 1 - problem.event.mean())


@dataclass(frozen=True)
class Method:
    name: str
    estimate: Estimator
    miss_cost: float = 1.0


METHODS = [
    Method("fanobound", estimate_by_audit),
    Method("fanobound, `miss_cost` 5", lambda problem: estimate_by_audit(problem, 5), 5),
    Method("LightGBM", partial(estimate_by_peer, "LightGBM")),
    Method("nearest-neighbour mutual information", estimate_by_mutual_information),
    Method("Cover–Hart bound", estimate_by_cover_hart),
    Method("histogram, 10 bins an axis", estimate_by_histogram),
]


def measure_errors(method: Method, family: Family) -> np.ndarray:
    """The absolute error of the two normalized limits, and the CPU seconds taken."""
    problem, start = family(np.random.default_rng(100), ROWS), time.process_time()
    estimates, cpu_seconds = method.estimate(problem), time.process_time() - start
    truth = compute_normalized_limits(problem.probability, method.miss_cost)
    return np.append(np.abs(estimates - truth), cpu_seconds)


def run_comparisons() -> Iterator[Comparison]:
    for rows, target, repeats in ((50_000, 2, 3), (1_000_000, 8, 1)):
        for name in ("regimes", "exclusive or"):
            yield _compare_with_boosting(name, rows, target, repeats)


def _compare_with_boosting(name: str, rows: int, target: float, repeats: int) -> Comparison:
    problem, estimates = DEVELOPMENT[name](np.random.default_rng(0), rows), {}
    ours = measure_seconds(lambda: estimates.update(ours=estimate_by_audit(problem)))
    theirs = measure_seconds(
        lambda: estimates.update(theirs=estimate_by_boosting(problem)), repeats
    )
    errors = {
        k: np.abs(v - compute_normalized_limits(problem.probability))[0]
        for k, v in estimates.items()
    }
    note = f"error of the Fano bound {errors['ours']:.3f} against {errors['theirs']:.3f}"
    job = f"default estimator, {rows:,} rows, {len(problem.columns)} observables ({name})"
    return Comparison(job, BOOSTING, ours, theirs, target, note)


def main() -> None:
    estimate_by_audit(
        DEVELOPMENT["regimes"](np.random.default_rng(0), 5000)
    )  # Compiles, if need be.
    print("| Families | Estimator | Fano bound | Minimum error | Worst of either | CPU seconds |")
    print("|---|---|---|---|---|---|")
    for title, families in (("held back", HELD_OUT), ("development", DEVELOPMENT)):
        # The peers take minutes, so they run only where nothing could have been tuned.
        for method in METHODS if families is HELD_OUT else METHODS[:2]:
            rows = np.array([measure_errors(method, family) for family in families.values()])
            fano, minimum, cpu_seconds = rows.mean(axis=0)
            figures = (
                f"{fano:.3f} | {minimum:.3f} | {np.nanmax(rows[:, :2]):.3f} | {cpu_seconds:.1f}"
            )
            print(f"| {title} | {method.name} | {figures.replace('nan', '–')} |", flush=True)
            if "--each" in sys.argv:
                print(
                    *(f"  {n}: {r.round(3)}" for n, r in zip(families, rows, strict=True)), sep="\n"
                )


if __name__ == "__main__":
    main()
