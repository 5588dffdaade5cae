"""Audits of partly observed systems with no lags declared, beside CatBoost with 24 lags.

`python -m benchmarks.memory` prints the table in docs/method.md.
"""

from collections.abc import Iterator
from functools import partial

import fanobound
from benchmarks.peers import build_training_data, format_minimum_error, score_challenger, score_peer
from benchmarks.timing import Comparison, measure_seconds
from support.hidden_state import SYSTEMS, build_problem

ROW_COUNT = 60_000
PEER_LAGS = {"history": list(range(1, 25))}


def run_comparisons() -> Iterator[Comparison]:
    for name in ("hidden regimes", "battery"):
        table, request, _ = build_problem(name, ROW_COUNT)
        run_audit = partial(fanobound.audit, table, request)
        ours = measure_seconds(run_audit, 2)
        peer = partial(score_peer, "CatBoost", build_training_data(table, request | PEER_LAGS))
        job = f"default estimator, {ROW_COUNT:,} rows of a partly observed system ({name})"
        yield Comparison(job, "5 folds of CatBoost, 24 lags", ours, measure_seconds(peer, 1), 2)
        many = measure_seconds(partial(run_audit, horizons=list(range(1, 21))), 1)
        yield Comparison(f"{job}, 20 horizons", "4 audits of one horizon", many, 4 * ours, 1)


def main() -> None:
    print("| System | True minimum | Whole past | CPU seconds | `history: []` |")
    print("|---|--:|---|--:|---|")
    for name in SYSTEMS:
        table, request, truth = build_problem(name, ROW_COUNT)
        score, whole_past = score_challenger(table, request)
        present = format_minimum_error(score_challenger(table, request | {"history": []})[1])
        cells = name, f"{truth:.2f}", format_minimum_error(whole_past), f"{score.seconds:.0f}"
        print("|", " | ".join((*cells, present)), "|", flush=True)


if __name__ == "__main__":
    main()
