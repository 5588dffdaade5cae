"""The default estimator on chaotic systems, beside CatBoost and LightGBM.

`python -m benchmarks.chaos` prints the table in docs/method.md; with `--all`, the rows of the
systems that the classifier was developed on too.
"""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import fanobound
from benchmarks.peers import (
    PEERS,
    build_training_data,
    format_minimum_error,
    score_challenger,
    score_peer,
)
from benchmarks.timing import Comparison, measure_seconds
from support.chaos import DEVELOPMENT, HELD_OUT, ChaoticSystem

ROWS = 100_000


class Case(NamedTuple):
    name: str
    table: Any
    request: dict[str, Any]
    truth: np.ndarray | None = None
    """The true Fano bound and minimum error, where the whole state is observed."""


def iter_fully_observed(systems: dict[str, ChaoticSystem]) -> Iterator[Case]:
    for name, system in systems.items():
        rng = np.random.default_rng(0)
        table = system.generate_table(rng, ROWS)
        yield Case(name, table, system.make_spec(table), system.estimate_limits(table, rng))


def iter_partly_observed() -> Iterator[Case]:
    for name, system, stride, history in (
        ("Lorenz 96, every other site of 12", DEVELOPMENT["Lorenz 96, 12 sites"], 2, [1, 2]),
        ("Lorenz 84, one variable", HELD_OUT["Lorenz 84"], 3, [1, 2, 3, 5, 8]),
    ):
        table = system.generate_table(np.random.default_rng(0), ROWS)
        partly = {"observables": system.names[::stride], "history": history}
        yield Case(name, table, system.make_spec(table) | partly)
    flow = fanobound.kolmogorov(reynolds=40, duration=ROWS / 4, step=0.25).table
    request = {
        "time": "t",
        "event": {"column": "dissipation", "sigma": 1.5},
        "observables": ["dissipation", "energy", "mode_1_0", "mode_0_4", "mode_1_4"],
        "history": [0.25, 1],
        "horizons": [8],
    }
    yield Case("Kolmogorov flow, 5 measurements", flow, request)


def run_comparisons() -> Iterator[Comparison]:
    for case in iter_fully_observed({name: HELD_OUT[name] for name in list(HELD_OUT)[::3]}):
        yield _compare_with_catboost(case)


def _compare_with_catboost(case: Case) -> Comparison:
    data = build_training_data(case.table, case.request)
    ours = measure_seconds(lambda: fanobound.audit(case.table, case.request), 2)
    theirs = measure_seconds(lambda: score_peer("CatBoost", data), 1)
    job = f"default estimator, {ROWS:,} rows of a chaotic system ({case.name})"
    return Comparison(job, "5 folds of CatBoost", ours, theirs, 2)


def main() -> None:
    systems = HELD_OUT | (DEVELOPMENT if "--all" in sys.argv else {})
    print("| System | True minimum | fanobound |", *(f"{n} |" for n in PEERS), "CPU seconds |")
    print("|---|--:|---|--:|--:|---|")
    errors = []
    for case in (*iter_fully_observed(systems), *iter_partly_observed()):
        (ours, observed) = score_challenger(case.table, case.request)
        data = build_training_data(*case[1:3])
        scores = [ours, *(score_peer(name, data) for name in PEERS)]
        truth = "–" if case.truth is None else f"{case.truth[1]:.2f}"
        theirs = " | ".join(f"{score.limits[1]:.2f}" for score in scores[1:])
        cpu_seconds = ", ".join(f"{score.seconds:.0f}" for score in scores)
        minimum = format_minimum_error(observed)
        print(
            f"| {case.name} | {truth} | {minimum} | {theirs} | {cpu_seconds} |",
            flush=True,
        )
        if case.truth is not None:
            errors.append([np.abs(score.limits - case.truth) for score in scores])
    for name, (fano, minimum) in zip(["fanobound", *PEERS], np.mean(errors, axis=0), strict=True):
        print(f"{name}: Fano bound off by {fano:.3f}, minimum error by {minimum:.3f}")


if __name__ == "__main__":
    main()
