"""Advice: its cost, and its rates of true and false recommendations.

`python -m benchmarks.advice` prints the rates in docs/advice.md.
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

import fanobound
from benchmarks.timing import Comparison, measure_seconds
from support.planted import SHAPES, make_advice_spec


def run_comparisons() -> Iterator[Comparison]:
    for rows, observables in ((50_000, 1), (50_000, 3), (50_000, 10), (50_000, 100), (10**6, 3)):
        table = SHAPES["straight"].generate_table(0, rows, observables)
        yield Comparison(
            job=f"an audit with advice on 21 candidates, {rows:,} rows, {observables} observables",
            alternative="five audits without advice",
            our_seconds=measure_seconds(partial(fanobound.audit, table, make_advice_spec(table))),
            alternative_seconds=5
            * measure_seconds(
                partial(fanobound.audit, table, make_advice_spec(table, advice=False))
            ),
            target=1,
        )


def print_rates(runs: int = 40) -> None:
    print("| Planted | Right | Mean gain found | Interval holds the true gain |\n|---|---|---|---|")
    for name, shape in SHAPES.items():
        if sys.argv[1:] and name not in sys.argv[1:]:
            continue
        outcomes = []
        for seed in range(runs):
            table = shape.generate_table(seed)
            advice = fanobound.audit(table, make_advice_spec(table)).horizons[0].advice
            recommended = [item.column for item in advice if item.recommended]
            is_correct = (
                recommended == [advice[0].column] == ["planted"] if shape.gain else not recommended
            )
            gain = next(item.gain for item in advice if item.column == "planted")
            is_covered = gain.normalized_low <= shape.gain <= gain.normalized_high
            outcomes.append((is_correct, gain.normalized, is_covered))
        is_correct, gains, is_covered = np.sum(outcomes, axis=0)
        print(f"| {name} | {is_correct:.0f} | {gains / runs:z.3f} | {is_covered:.0f} |", flush=True)


if __name__ == "__main__":
    print_rates()
