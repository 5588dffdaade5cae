"""API keys, project isolation and resource limits."""

import select

import httpx2
import pytest

from fanobound import Client, ServiceError
from fanobound.settings import Settings
from fanobound.store import keys
from fanobound.store.database import Database
from support.calls import (
    AUDITS,
    CHALLENGERS,
    DATASETS,
    KOLMOGOROV,
    LONG_SIMULATION,
    ROSSLER,
    SPEC,
    encode_parquet,
    expect_problem,
    expect_success,
    fetch_all_items,
    make_series_table,
    run_job,
    start_upload,
    upload_table,
)
from support.deployments import create_deployment
from support.servers import wait_until

LIMITS = {
    "FANOBOUND_MAX_QUEUED_JOBS": 2,
    "FANOBOUND_MAX_STORAGE": "1MB",
    "FANOBOUND_JOB_SECONDS": 8,
    "FANOBOUND_JOB_MEMORY": "600MB",
    "FANOBOUND_IDLE_SECONDS": 3,
    "FANOBOUND_READ__UPLOAD_BYTES": 2_000_000,
}


@pytest.fixture(scope="module")
def limited_deployment(backend, tmp_path_factory):
    with (
        create_deployment(backend, tmp_path_factory.mktemp(backend)) as limited_deployment,
        limited_deployment.create_server(**LIMITS) as api,
    ):
        limited_deployment.api = api
        url = limited_deployment.settings.get("FANOBOUND_DATABASE_URL")
        limited_deployment.database = Database(Settings(data_dir=api.data_dir, database_url=url))
        yield limited_deployment
        limited_deployment.database.engine.dispose()


@pytest.fixture
def http(limited_deployment, tmp_path):
    """A client in a new project."""
    with limited_deployment.api.client(
        keys.create_key(limited_deployment.database, tmp_path.name)[1]
    ) as client:
        yield client


def test_key_is_valid_until_revoked(limited_deployment):
    key = (
        limited_deployment.start_command("keys", "create", "--project", "floods")
        .communicate()[0]
        .strip()
    )
    with limited_deployment.api.client(key) as http, limited_deployment.api.client() as browser:
        expect_success(http.get(DATASETS, headers={"Host": "audits.example"}))
        expect_problem(response := browser.get("/"), 401)
        assert response.headers["www-authenticate"].startswith("Bearer")
        expect_problem(browser.post(ROSSLER, json={}, auth=("", key)), 401)
        expect_success(browser.get("/healthz"))
        browser.post("/sign-in", data={"key": key})
        expect_success(browser.get(DATASETS))

        rows = limited_deployment.start_command("keys", "list").communicate()[0].splitlines()
        (id,) = [row.split()[0] for row in rows if "floods" in row]
        limited_deployment.start_command("keys", "revoke", id).communicate()
        assert "revoked" in expect_problem(http.get(DATASETS), 401)
        expect_problem(browser.get(DATASETS), 401)
    assert key not in limited_deployment.api.log + str(
        limited_deployment.execute_sql("SELECT * FROM keys")
    )


def test_projects_are_isolated(limited_deployment, http):
    idempotency_header = {"Idempotency-Key": "the same"}
    dataset = upload_table(http, make_series_table(), headers=idempotency_header)
    audit = run_job(http, AUDITS, SPEC | {"dataset": dataset})["id"]
    with limited_deployment.api.client(
        keys.create_key(limited_deployment.database, "others")[1]
    ) as other:
        assert fetch_all_items(other, DATASETS) == fetch_all_items(other, AUDITS) == []
        assert fetch_all_items(other, "/v1/history", model="same") == []
        assert audit not in other.get("/").text
        for path in (f"{DATASETS}/{dataset}", f"{AUDITS}/{audit}"):
            expect_problem(other.get(path), 404)
            expect_problem(other.delete(path), 404)
        for path in (
            f"{DATASETS}/{dataset}/data",
            *(f"{AUDITS}/{audit}/{v}" for v in ("report", "metrics")),
        ):
            expect_problem(other.get(path), 404)
        expect_problem(other.post(f"{AUDITS}/{audit}/cancel"), 404)

        valid_request = SPEC | {
            "dataset": upload_table(other, make_series_table(), headers=idempotency_header)
        }
        assert valid_request["dataset"] != dataset
        for foreign_fields in (
            {"dataset": dataset},
            {"models": [SPEC["models"][0] | {"dataset": dataset}]},
            {"gate": {"baseline": audit, "max_regression": 0}},
        ):
            assert "in this project" in expect_problem(
                other.post(AUDITS, json=valid_request | foreign_fields), 422
            )


def test_challenger_belongs_to_project_and_counts_towards_storage(limited_deployment, http):
    request = SPEC | {"estimator": "histogram", "precision": 1, "save_challenger": True}
    job = run_job(http, AUDITS, request | {"dataset": upload_table(http, make_series_table())})
    url = f"{CHALLENGERS}/{job['result']['challenger_id']}"
    key = keys.create_key(limited_deployment.database, "strangers")[1]
    with limited_deployment.api.client(key) as other:
        assert fetch_all_items(other, CHALLENGERS) == []
        forecasts = other.post(f"{url}/forecasts", json={"rows": [{"t": 0, "level": 0}]})
        for response in (other.get(url), other.get(f"{url}/file"), forecasts, other.delete(url)):
            expect_problem(response, 404)
    stored = [item for path in (DATASETS, CHALLENGERS) for item in fetch_all_items(http, path)]
    response = http.post(DATASETS, content=encode_parquet(make_series_table(45_000)))
    assert f"stores {sum(item['size'] for item in stored):,} bytes" in expect_problem(response, 429)


def test_unfinished_job_limit_returns_429(http):
    jobs = [expect_success(http.post(KOLMOGOROV, json=LONG_SIMULATION)) for _ in range(2)]
    expect_problem(response := http.post(ROSSLER, json={"duration": 10}), 429)
    assert int(response.headers["retry-after"]) > 0
    for job in jobs:
        expect_success(http.post(f"{KOLMOGOROV}/{job['id']}/cancel"))
    run_job(http, ROSSLER, {"duration": 10})


def test_storage_quota_returns_429(limited_deployment, http):
    table = make_series_table(30_000)
    first, before = upload_table(http, table), limited_deployment.list_blobs()
    assert "1,000,000" in expect_problem(http.post(DATASETS, content=encode_parquet(table)), 429)
    assert run_job(http, ROSSLER, {"duration": 2000}, "failed")["error"]["status"] == 429
    assert limited_deployment.list_blobs() == before
    http.delete(f"{DATASETS}/{first}")
    upload_table(http, table)


def test_client_does_not_retry_exceeded_quota(limited_deployment):
    sent = []

    class CountingTransport(httpx2.HTTPTransport):
        def handle_request(self, request):
            sent.append(request)
            return super().handle_request(request)

    key = keys.create_key(limited_deployment.database, "full")[1]
    with (
        Client(limited_deployment.api.url, api_key=key, transport=CountingTransport()) as client,
        pytest.raises(ServiceError, match="1,000,000"),
    ):
        client.datasets.upload(make_series_table(60_000))
    assert len(sent) == 1


def test_stalled_and_slow_uploads_time_out(limited_deployment):
    key = keys.create_key(limited_deployment.database, "slow")[1]
    with (
        start_upload(limited_deployment.api, 10**6, key) as stalled,
        start_upload(limited_deployment.api, 10**6, key) as slow,
    ):
        for _ in range(200):
            if select.select([slow], [], [], 0.3)[0]:
                break
            slow.send(b"1")
        else:
            pytest.fail("The slow upload did not time out within 60 s.")
        assert stalled.recv(12) == b"HTTP/1.1 408"
        wait_until(lambda: not limited_deployment.list_scratch_files())


def test_concurrent_uploads_share_size_limit(limited_deployment):
    key = keys.create_key(limited_deployment.database, "several")[1]
    with (
        start_upload(limited_deployment.api, 1_900_000, key) as one,
        start_upload(limited_deployment.api, 1_900_000, key) as two,
    ):
        for connection in (one, two):
            connection.sendall(b"1,2\n" * 400_000)
        assert sorted(connection.recv(12) for connection in (one, two)) == [
            b"HTTP/1.1 408",
            b"HTTP/1.1 429",
        ]


def test_chunked_upload_over_limit_returns_413(limited_deployment, http):
    assert "2,000,000" in expect_problem(http.post(DATASETS, content=[b"1,2\n" * 10**5] * 6), 413)
    wait_until(lambda: not limited_deployment.list_scratch_files())


def test_job_fails_at_time_limit(http):
    assert (
        "limit of 8 seconds"
        in run_job(http, KOLMOGOROV, LONG_SIMULATION, "failed")["error"]["detail"]
    )


def test_job_fails_at_memory_limit(http):
    huge = {"duration": 20_000, "step": 0.001, "horizons": [1]}
    assert "more memory" in run_job(http, ROSSLER, huge, "failed")["error"]["detail"]
    run_job(http, ROSSLER, {"duration": 10})
