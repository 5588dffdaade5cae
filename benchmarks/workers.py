"""One audit of many horizons on two single-core workers, compared with one.

python -m benchmarks.workers [sqlite|postgres]
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Comparison, measure_seconds
from support.calls import AUDITS, make_multi_horizon_spec, make_series_table, run_job, upload_table
from support.deployments import create_deployment

ROWS, HORIZONS = 300_000, 64
ONE_CORE = {"FANOBOUND_THREADS": 1, "OMP_NUM_THREADS": 1, "OPENBLAS_NUM_THREADS": 1}


def compare_worker_counts(backend="sqlite"):
    with (
        TemporaryDirectory() as directory,
        create_deployment(backend, Path(directory)) as deployment,
        deployment.create_server("--no-worker") as server,
        deployment.create_worker("first", **ONE_CORE),
        server.client() as http,
    ):
        request = make_multi_horizon_spec(HORIZONS) | {
            "dataset": upload_table(http, make_series_table(ROWS))
        }
        results = []

        def run_audit():
            results.append(run_job(http, AUDITS, request)["result"])

        one_worker_seconds = measure_seconds(run_audit, repeats=2)
        with deployment.create_worker("second", **ONE_CORE):
            two_worker_seconds = measure_seconds(run_audit, repeats=2)
    assert all(result == results[0] for result in results)
    job = f"{HORIZONS} horizons of {ROWS:,} rows on two workers, {backend}"
    return Comparison(
        job,
        "one worker",
        our_seconds=two_worker_seconds,
        alternative_seconds=one_worker_seconds,
        target=1.7,
    )


def run_comparisons() -> Iterator[Comparison]:
    yield compare_worker_counts()


if __name__ == "__main__":
    print(compare_worker_counts(*sys.argv[1:]))
