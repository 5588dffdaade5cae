"""Tables, requests and HTTP calls that the service's tests and benchmarks share."""

import io
import socket

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from support.servers import wait_until

AUDITS = "/v1/audits"
CHALLENGERS = "/v1/challengers"
DATASETS = "/v1/datasets"
ROSSLER = "/v1/references/rossler"
KOLMOGOROV = "/v1/references/kolmogorov"

SPEC = {
    "time": "t",
    "event": {"column": "level", "threshold": 1.5},
    "observables": ["level"],
    "history": [],
    "horizons": [1],
    "models": [{"name": "same", "column": "level", "kind": "value", "horizon": 1, "at": "issue"}],
}
LONG_SIMULATION = {"duration": 50_000, "reynolds": 40}
"""A Kolmogorov flow request that runs for minutes."""


def make_series_table(rows=3000, seed=0):
    """Return a table of a moving average (`level`) and white noise (`other`)."""
    noise = np.random.default_rng(seed).standard_normal((2, rows + 7))
    level = np.convolve(noise[0], np.ones(8) / 8**0.5, "valid")
    return pa.table({"t": np.arange(rows), "level": level, "other": noise[1, :rows]})


def make_multi_horizon_spec(horizon_count):
    return SPEC | {"observables": ["level", "other"], "horizons": list(range(1, horizon_count + 1))}


LONG_AUDIT = make_multi_horizon_spec(300) | {"estimator": "histogram", "precision": 1}
ONE_THREAD = {"FANOBOUND_THREADS": 1}
"""With many threads, `LONG_AUDIT` would have a few large parts and end before an interruption."""


def encode_parquet(table):
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


def expect_success(response):
    """Assert that `response` is a success, and return its JSON."""
    assert response.is_success, f"{response.status_code}: {response.text}"
    return response.json()


def expect_problem(response, status):
    """Assert that `response` is a problem with `status` and a code, and return its detail."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    assert response.json()["code"]
    return response.json()["detail"]


def upload_table(http, table, **options):
    return expect_success(http.post(DATASETS, content=encode_parquet(table), **options))["id"]


def start_upload(server, length, key=""):
    """Return a socket on which the first bytes of an upload of `length` bytes have been sent."""
    connection = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), 120)
    headers = f"Host: localhost\r\nAuthorization: Bearer {key}\r\nContent-Length: {length}"
    connection.sendall(f"POST {DATASETS} HTTP/1.1\r\n{headers}\r\n\r\nday,flow\n".encode())
    return connection


def run_job(http, path, request, status="succeeded"):
    """Submit a job, assert that it ends with `status`, and return it."""
    job = expect_success(http.post(path, params={"wait": 280}, json=request))
    assert job["status"] == status, job
    return job


def wait_for_job(http, path, job, condition):
    """Poll `job` until `condition(job)` is true, and return it."""
    url = f"{path}/{job['id']}"
    return wait_until(lambda: condition(current := expect_success(http.get(url))) and current, 280)


def wait_until_finished(http, path, job):
    return expect_success(http.get(f"{path}/{job['id']}", params={"wait": 280}))


def fetch_all_items(http, path, **params):
    """Return the items of every page at `path`."""
    page = expect_success(http.get(path, params=params))
    later_items = (
        fetch_all_items(http, path, **params | {"after": page["next"]}) if page["next"] else []
    )
    return page["items"] + later_items
