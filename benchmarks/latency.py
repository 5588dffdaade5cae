"""The overhead of HTTP, the queue and the store on a small audit."""

from collections.abc import Iterator
from statistics import median
from tempfile import TemporaryDirectory

import fanobound
from benchmarks.timing import Comparison, measure_seconds
from support.calls import AUDITS, SPEC, make_series_table, run_job, upload_table
from support.servers import run_server

ESTIMATORS = {"default": {}, "histogram": {"estimator": "histogram", "precision": 0.1}}


def _compare_latency(http, table, name):
    spec = SPEC | ESTIMATORS[name] | {"observables": ["level", "other"]}
    request = spec | {"dataset": upload_table(http, table)}
    calls = (lambda: run_job(http, AUDITS, request), lambda: fanobound.audit(table, spec))
    times = [[measure_seconds(call, repeats=1) for call in calls] for _ in range(21)]
    http_seconds, python_seconds = map(median, zip(*times, strict=True))
    return Comparison(
        job=f"{name} audit of 10,000 rows through HTTP",
        alternative="1.5 times the Python call, plus 60 ms",
        our_seconds=http_seconds,
        alternative_seconds=1.5 * python_seconds + 0.06,
        target=1,
        note=f"medians of 21; the Python call takes {1000 * python_seconds:.0f} ms",
    )


def run_comparisons() -> Iterator[Comparison]:
    with (
        TemporaryDirectory() as directory,
        run_server(directory) as server,
        server.client() as http,
    ):
        for name in ESTIMATORS:
            yield _compare_latency(http, make_series_table(10_000), name)


if __name__ == "__main__":
    print(*run_comparisons(), sep="\n")
