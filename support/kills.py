"""Kills the server or a worker at random while clients work, then checks that nothing was lost."""

import io
import itertools
import json
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import psutil
import pyarrow.parquet as pq

from support.calls import (
    AUDITS,
    CHALLENGERS,
    DATASETS,
    ROSSLER,
    SPEC,
    encode_parquet,
    expect_success,
    fetch_all_items,
    make_multi_horizon_spec,
    make_series_table,
    wait_until_finished,
)
from support.servers import wait_until

TABLE = make_series_table(300_000)
HISTOGRAM = {"estimator": "histogram", "precision": 1}
SHORT_AUDIT = SPEC | HISTOGRAM | {"save_challenger": True}
PARTITIONED_AUDIT = make_multi_horizon_spec(60) | HISTOGRAM


class SimulatedUser:
    """Uploads, audits and simulates in a loop, retrying each request until it gets a response."""

    def __init__(self, http, name):
        self.http, self.datasets, self.jobs = http, [], []
        self._keys = (f"{name}-{count}" for count in itertools.count())

    def send_requests(self, stop):
        file = encode_parquet(TABLE)
        while not (stop.is_set() and self.jobs):
            self.datasets.append(dataset := self._post_with_retries(DATASETS, content=file)["id"])
            for path, request in (
                (AUDITS, SHORT_AUDIT | {"dataset": dataset}),
                (ROSSLER, {"duration": 5000, "horizons": [1]}),
                (AUDITS, PARTITIONED_AUDIT | {"dataset": dataset}),
            ):
                self.jobs.append(
                    (path, self._post_with_retries(path, json=request, params={"wait": 3}))
                )

    def _post_with_retries(self, path, **options):
        headers = {"Idempotency-Key": next(self._keys)}

        def try_post():
            with suppress(httpx2.TransportError):
                return expect_success(self.http.post(path, headers=headers, **options))

        return wait_until(try_post, 900)


def kill_at_random(deployment, kills, seed=0):
    rng, stop, killed = random.Random(seed), threading.Event(), []
    with (
        deployment.create_server() as server,
        deployment.create_worker() as worker,
        server.client() as http,
    ):
        users = [SimulatedUser(http, name) for name in ("first", "second")]
        with ThreadPoolExecutor() as pool:
            futures = [pool.submit(user.send_requests, stop) for user in users]
            try:
                for target in itertools.islice(itertools.cycle([server, worker]), kills):
                    time.sleep(rng.uniform(0, 2))
                    target.kill()
                    killed.append(target.process.pid)
                    # Sometimes the next kill comes while this one is still starting.
                    target.start(until=rng.choice(["Ready", "Warming up"]))
            finally:
                stop.set()
            for future in futures:
                future.result()

        uploaded = [dataset for user in users for dataset in user.datasets]
        jobs = [wait_until_finished(http, path, job) for user in users for path, job in user.jobs]
        _check_jobs(http, jobs, server.log + worker.log)
        _check_datasets(http, deployment, uploaded, jobs)
        wait_until(lambda: not deployment.list_scratch_files())
        with suppress(TimeoutError):
            wait_until(lambda: not _find_orphans(killed))
        assert not (orphans := _find_orphans(killed)), orphans
    return {"kills": kills, "uploads": len(uploaded), "jobs": len(jobs)}


def _check_jobs(http, jobs, log):
    assert {job["status"] for job in jobs} == {"succeeded"}, [job["error"] for job in jobs]
    stored = fetch_all_items(http, AUDITS) + fetch_all_items(http, ROSSLER)
    assert sorted(job["id"] for job in stored) == sorted(job["id"] for job in jobs)
    end_counts = Counter(
        json.loads(line)["job"] for line in log.splitlines() if "Job ended" in line
    )
    assert max(end_counts.values()) == 1
    results = {json.dumps(job["result"].get("horizons")) for job in jobs}
    assert len(results) == 3, "the same request gave different results"


def _check_datasets(http, deployment, uploaded, jobs):
    created = [job["result"].get("dataset") or job["result"]["challenger_dataset"] for job in jobs]
    expected = {*uploaded, *filter(None, created)}
    rows = {item["id"]: item["rows"] for item in fetch_all_items(http, DATASETS)}
    assert set(rows) == expected
    challengers = {job["result"].get("challenger_id") for job in jobs} - {None}
    assert {item["id"] for item in fetch_all_items(http, CHALLENGERS)} == challengers != set()
    wait_until(lambda: deployment.list_blobs() == expected | challengers)
    for id, count in rows.items():
        table = pq.read_table(io.BytesIO(http.get(f"{DATASETS}/{id}/data?format=parquet").content))
        assert table.equals(TABLE) if id in uploaded else table.num_rows == count


def _find_orphans(session_ids):
    """Return the commands of the processes that remain in the sessions `session_ids`.

    Each killed process was a session leader. A long run reuses process ids, so a session with a
    live leader is a later one.
    """
    commands, leaderless = [], {id for id in session_ids if not psutil.pid_exists(id)}
    for process in psutil.process_iter():
        with suppress(ProcessLookupError, psutil.Error):
            if os.getsid(process.pid) in leaderless and process.status() != psutil.STATUS_ZOMBIE:
                commands.append(process.cmdline())
    return commands
