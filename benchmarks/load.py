"""Many clients upload, audit and read at once, while /healthz is timed.

python -m benchmarks.load [sqlite|postgres] [SECONDS] [CLIENTS]
"""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import numpy as np
import psutil

from benchmarks.timing import Comparison
from support.calls import AUDITS, DATASETS, SPEC, encode_parquet, make_series_table
from support.deployments import create_deployment

MAX_CLIENTS_FOR_LATENCY_TARGET = 50
"""With more clients than this, the only target is that none gets an error."""


def _run_client(url, seed, seconds):
    """Run one client, and return the counts of its HTTP statuses and job statuses."""
    file = encode_parquet(make_series_table(10_000, seed))
    status_counts = Counter()
    end = time.monotonic() + seconds
    hooks = {"response": [lambda response: status_counts.update([response.status_code])]}
    # It is plain HTTP, and loading certificates for each client would take seconds in all.
    options = {"timeout": 300, "trust_env": False, "verify": False, "event_hooks": hooks}
    with httpx2.Client(base_url=url, **options) as http:
        while time.monotonic() < end:
            dataset = http.post(DATASETS, content=file).json()["id"]
            job = http.post(f"{AUDITS}?wait=200", json=SPEC | {"dataset": dataset}).json()
            status_counts[job["status"]] += 1
            for path in (AUDITS, f"{AUDITS}/{job['id']}", f"{AUDITS}/{job['id']}/report"):
                http.get(path)
            http.delete(f"{DATASETS}/{dataset}")
    return status_counts


def _run_clients(url, seconds, client_count):
    with ThreadPoolExecutor(client_count) as pool:
        return sum(
            pool.map(lambda seed: _run_client(url, seed, seconds), range(client_count)), Counter()
        )


def _measure_health_latency(url, seconds):
    connection = HTTPConnection(url.removeprefix("http://"))
    times = []
    end = time.monotonic() + seconds
    while (start := time.monotonic()) < end:
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        times.append(time.monotonic() - start)
        time.sleep(0.02)
    return times


def _measure_memory(pid):
    """Return the memory of the server and its children in MB, counting shared pages once."""
    server, total = psutil.Process(pid), 0
    for process in [server, *server.children(recursive=True)]:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return round(total / 1e6)


def measure_under_load(backend="sqlite", seconds=120, client_count=200):
    with (
        TemporaryDirectory() as directory,
        create_deployment(backend, Path(directory)) as deployment,
        deployment.create_server() as server,
        ProcessPoolExecutor(1) as executor,
    ):
        idle, busy, memory = _measure_health_latency(server.url, 5), [], []
        clients = executor.submit(_run_clients, server.url, float(seconds), int(client_count))
        for _ in range(6):
            busy += _measure_health_latency(server.url, float(seconds) / 6)
            memory.append(_measure_memory(server.process.pid))
        status_counts = clients.result()
    assert set(status_counts) <= {200, 201, 204, "succeeded"}, status_counts
    idle, busy = np.quantile(idle, 0.99), np.quantile(busy, 0.99)
    return Comparison(
        job=f"/healthz p99 under {client_count} clients, {backend}",
        alternative="5 times its idle p99, or 50 ms",
        our_seconds=busy,
        alternative_seconds=max(5 * idle, 0.05),
        target=1 if int(client_count) <= MAX_CLIENTS_FOR_LATENCY_TARGET else None,
        note=f"{status_counts['succeeded']} audits, no error; memory in MB: {memory}",
    )


def run_comparisons() -> Iterator[Comparison]:
    yield measure_under_load(client_count=MAX_CLIENTS_FOR_LATENCY_TARGET)
    yield measure_under_load()


if __name__ == "__main__":
    print(measure_under_load(*sys.argv[1:]))
