"""One project's small audit, while another floods the service with large jobs and uploads.

python -m benchmarks.flood [sqlite|postgres] [SECONDS]
"""

import gzip
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx2
import numpy as np
import pyarrow as pa

from benchmarks.timing import Comparison, measure_seconds
from support.calls import (
    AUDITS,
    DATASETS,
    KOLMOGOROV,
    LONG_SIMULATION,
    SPEC,
    encode_parquet,
    expect_success,
    make_multi_horizon_spec,
    make_series_table,
    run_job,
    upload_table,
)
from support.deployments import create_deployment

BACKLOG = 50
"""Jobs of each large kind that are queued before the timing starts."""


def _prepare_requests(http):
    """Queue the large jobs. Return the requests to send in a loop, each with its sender count."""
    table = make_series_table(150_000)
    grouped = table.append_column("site", pa.array(np.arange(len(table)) % 500))
    small = upload_table(http, make_series_table(10_000))
    large = upload_table(http, make_series_table(2_000_000))
    grouped_request = make_multi_horizon_spec(20) | {
        "dataset": upload_table(http, grouped),
        "group_by": ["site"],
    }
    for _ in range(BACKLOG):
        expect_success(http.post(KOLMOGOROV, json=LONG_SIMULATION))
        expect_success(http.post(KOLMOGOROV, json=LONG_SIMULATION | {"duration": 1500}))
        expect_success(http.post(AUDITS, json=make_multi_horizon_spec(100) | {"dataset": large}))
    nulls = json.dumps(SPEC | {"dataset": small, "horizons": [None] * 1_200_000})
    return [
        (8, DATASETS, {"content": gzip.compress(b"x\n" + b"0\n" * 75_000_000)}),
        (4, DATASETS, {"content": encode_parquet(make_series_table(2_000_000))}),
        (4, f"{AUDITS}?wait=5", {"json": grouped_request}),
        (8, f"{AUDITS}?wait=5", {"json": make_multi_horizon_spec(10) | {"dataset": small}}),
        (1, AUDITS, {"content": nulls, "headers": {"Content-Type": "application/json"}}),
    ]


def _send_flood(url, key, requests, duration):
    """Send `requests` for `duration` seconds or until the server stops.

    Return the status counts.
    """
    status_counts, end = Counter(), time.monotonic() + duration

    def send_repeatedly(path, options):
        headers = {"Authorization": f"Bearer {key}"}
        with (
            suppress(httpx2.TransportError),
            httpx2.Client(base_url=url, headers=headers, timeout=duration, trust_env=False) as http,
        ):
            while time.monotonic() < end:
                status_counts[http.post(path, **options).status_code] += 1

    senders = [request for count, *request in requests for _ in range(count)]
    with ThreadPoolExecutor(len(senders)) as pool:
        list(pool.map(lambda request: send_repeatedly(*request), senders))
    return status_counts


def _measure_audits(http, duration):
    """Return the durations in seconds of repeatedly uploading and auditing a small table."""
    table, times, end = make_series_table(10_000), [], time.monotonic() + duration
    while time.monotonic() < end:
        times.append(
            measure_seconds(
                lambda: run_job(http, AUDITS, SPEC | {"dataset": upload_table(http, table)}), 1
            )
        )
        time.sleep(0.5)
    return times


def measure_under_flood(backend="sqlite", duration=60):
    with (
        TemporaryDirectory() as directory,
        create_deployment(backend, Path(directory)) as deployment,
        ProcessPoolExecutor(1) as executor,
    ):
        flood_key, probe_key = (deployment.create_key(project) for project in ("flood", "probe"))
        with deployment.create_server() as server, server.client(probe_key) as http:
            idle = median(_measure_audits(http, 8))
            with server.client(flood_key) as other:
                flood = executor.submit(
                    _send_flood, server.url, flood_key, _prepare_requests(other), float(duration)
                )
            busy = _measure_audits(http, float(duration))
        status_counts = flood.result()
    assert max(status_counts) < 500, status_counts
    return Comparison(
        job=f"slowest upload and audit of 10,000 rows beside a flood, {backend}",
        alternative="3 times the same when idle, plus 1 s",
        our_seconds=max(busy),
        alternative_seconds=3 * idle + 1,
        target=1,
        note=f"of {len(busy)}; the median is {median(busy):.2f} s, and {idle:.2f} s when idle",
    )


def run_comparisons() -> Iterator[Comparison]:
    yield measure_under_flood()


if __name__ == "__main__":
    print(measure_under_flood(*sys.argv[1:]))
