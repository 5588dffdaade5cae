import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pyarrow as pa
import pytest

import fanobound
from support.calls import (
    AUDITS,
    DATASETS,
    KOLMOGOROV,
    LONG_SIMULATION,
    ROSSLER,
    SPEC,
    expect_problem,
    expect_success,
    fetch_all_items,
    make_multi_horizon_spec,
    make_series_table,
    run_job,
    upload_table,
    wait_for_job,
    wait_until_finished,
)
from support.servers import wait_until


def test_audit_equals_python_call(http, dataset):
    response = http.post(AUDITS, json=SPEC | {"dataset": dataset})
    assert (response.status_code, response.json()["status"]) == (202, "queued")
    job = expect_success(http.get(response.headers["location"], params={"wait": 200}))
    assert (job["status"], job["progress"], job["error"]) == ("succeeded", 1, None)
    assert job["request"] == SPEC | {"dataset": dataset}
    expected = fanobound.audit(make_series_table(), SPEC).model_dump(mode="json")
    sha256 = expect_success(http.get(f"{DATASETS}/{dataset}"))["sha256"]
    assert job["result"] == expected | {
        "data": [{"dataset": dataset, "sha256": sha256, "rows": 3000}]
    }


def test_partitioned_audit_equals_python_call(http, deployment):
    table = make_series_table(300_000)
    spec = make_multi_horizon_spec(150) | {"estimator": "histogram", "precision": 1}
    job = expect_success(http.post(AUDITS, json=spec | {"dataset": upload_table(http, table)}))
    wait_until(lambda: deployment.execute_sql("SELECT 1 FROM parts WHERE job = :id", id=job["id"]))
    expected = fanobound.audit(table, spec).model_dump(mode="json")
    assert wait_until_finished(http, AUDITS, job)["result"]["horizons"] == expected["horizons"]
    assert not deployment.execute_sql("SELECT 1 FROM parts")


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"observables": ["levle"]}, "Did you mean 'level'"),
        ({"horizon": [1]}, "horizon: There is no such field"),
        ({"miss_cost": -1}, "miss_cost"),
        ({"dataset": "absent"}, "no dataset 'absent'"),
        ({"models": [], "horizons": [5000]}, "No horizon has a pair"),
        ({"gate": {"baseline": "absent", "max_regression": 0}}, "gate.baseline 'absent'"),
    ],
)
def test_invalid_request_is_rejected_before_queueing(http, dataset, change, expected_message):
    assert expected_message in expect_problem(
        http.post(AUDITS, json=SPEC | {"dataset": dataset} | change), 422
    )
    assert not fetch_all_items(http, AUDITS, dataset=dataset)


def test_problem_has_code_and_field(http, dataset):
    request = SPEC | {"dataset": dataset}
    # Raised in a child process.
    problem = http.post(AUDITS, json=request | {"observables": ["levle"]}).json()
    assert problem["code"] == "unknown_column"
    gate = {"baseline": "absent", "max_regression": 0}
    problem = http.post(AUDITS, json=request | {"gate": gate}).json()
    assert (problem["code"], problem["field"]) == ("unknown_baseline", "gate.baseline")


def test_invalid_data_in_large_table_fails_job(http):
    level = make_series_table(250_000)["level"].to_numpy().copy()
    level[::50] = -999
    dataset = upload_table(http, pa.table({"t": np.arange(len(level)), "level": level}))
    job = run_job(http, AUDITS, SPEC | {"dataset": dataset}, "failed")
    assert job["error"]["status"] == 422
    assert "-999" in job["error"]["detail"]
    assert job["error"]["code"]
    assert "failed" in expect_problem(http.get(f"{AUDITS}/{job['id']}/report"), 409)


def test_requests_with_same_idempotency_key_create_one_job(http, dataset):
    request, key = SPEC | {"dataset": dataset}, {"Idempotency-Key": dataset}
    with ThreadPoolExecutor(4) as pool:
        jobs = list(
            pool.map(
                lambda _: expect_success(http.post(AUDITS, json=request, headers=key)), range(4)
            )
        )
    (listed_job,) = fetch_all_items(http, AUDITS, dataset=dataset)
    assert {job["id"] for job in jobs} == {listed_job["id"]}
    expect_problem(http.post(AUDITS, json=request | {"seed": 1}, headers=key), 422)


def test_idempotency_ignores_tag_order(http, dataset):
    request, key = SPEC | {"dataset": dataset}, {"Idempotency-Key": dataset}
    first, second = (
        expect_success(
            http.post(AUDITS, json=request | {"tags": dict.fromkeys(names, "x")}, headers=key)
        )
        for names in ("ab", "ba")
    )
    assert first["id"] == second["id"]


def test_long_jobs_do_not_block_short_jobs_and_can_be_cancelled(http, deployment, dataset):
    first, second = (expect_success(http.post(KOLMOGOROV, json=LONG_SIMULATION)) for _ in range(2))
    wait_for_job(http, KOLMOGOROV, first, lambda job: job["progress"] > 0)
    children = psutil.Process(deployment.api.process.pid).children(recursive=True)
    run_job(http, AUDITS, SPEC | {"dataset": dataset})
    assert expect_success(http.get(f"{KOLMOGOROV}/{second['id']}?wait=0.1"))["status"] == "queued"

    assert http.delete(f"{KOLMOGOROV}/{second['id']}").status_code == 204
    cancelled = expect_success(http.post(f"{KOLMOGOROV}/{first['id']}/cancel"))
    assert (cancelled["status"], cancelled["result"]) == ("cancelled", None)
    wait_until(lambda: not all(child.is_running() for child in children))
    assert expect_success(http.get(f"{KOLMOGOROV}/{first['id']}")) == cancelled
    expect_problem(http.get(f"{KOLMOGOROV}/{second['id']}"), 404)


def test_group_count_selects_longer_queue(empty_deployment):
    table = make_series_table().append_column("site", pa.array(np.arange(3000) % 500))
    with empty_deployment.create_server("--no-worker") as server, server.client() as http:
        request = SPEC | {
            "dataset": upload_table(http, table),
            "estimator": "histogram",
            "precision": 1,
        }
        for change in (
            {},
            {"group_by": ["site"]},
            {"group_by": ["site"], "horizons": list(range(1, 16))},
        ):
            expect_success(http.post(AUDITS, json=request | change))
        too_many = request | {"group_by": ["site"], "horizons": list(range(1, 161))}
        assert "limit" in expect_problem(http.post(AUDITS, json=too_many), 422)
    workflow_table = "dbos.workflow_status" if empty_deployment.settings else "workflow_status"
    queues = empty_deployment.execute_sql(
        f"SELECT queue_name FROM {workflow_table} ORDER BY workflow_uuid"
    )
    assert queues == [("short",), ("medium",), ("long",)]


def test_cancel_leaves_finished_job_unchanged(http, dataset):
    job = run_job(http, AUDITS, SPEC | {"dataset": dataset})
    assert expect_success(http.post(f"{AUDITS}/{job['id']}/cancel")) == job


def test_dataset_in_use_cannot_be_deleted(http):
    dataset = upload_table(http, make_series_table(300_000))
    job = expect_success(
        http.post(AUDITS, json=make_multi_horizon_spec(400) | {"dataset": dataset})
    )
    assert job["id"] in expect_problem(http.delete(f"{DATASETS}/{dataset}"), 409)
    expect_success(http.post(f"{AUDITS}/{job['id']}/cancel"))
    assert http.delete(f"{DATASETS}/{dataset}").status_code == 204


def test_reference_returns_valid_audit_request(http):
    reference = run_job(http, ROSSLER, {"duration": 1000, "horizons": [0.2]})["result"]
    assert expect_success(http.get(f"{DATASETS}/{reference['dataset']}"))["rows"] == 10_000
    (horizon,) = run_job(http, AUDITS, reference["audit"])["result"]["horizons"]
    assert (horizon["horizon"], horizon["pairs"]) == (0.2, 9998)


def test_snapshots_are_stored_as_second_dataset(http):
    flow = {"duration": 2, "reynolds": 20, "grid": 32, "spin_up": 1, "snapshots": "vorticity"}
    reference = run_job(http, KOLMOGOROV, flow)["result"]
    rows = [
        expect_success(http.get(f"{DATASETS}/{reference[key]}"))["rows"]
        for key in ("dataset", "snapshots")
    ]
    assert rows == [20, 10 * 32**2]


def test_saved_challenger_has_reported_error(http, dataset):
    result = run_job(http, AUDITS, SPEC | {"dataset": dataset, "save_challenger": True})["result"]
    rows = expect_success(http.get(f"{DATASETS}/{result['challenger_dataset']}/data?format=json"))
    error_rate = np.mean([row["alert"] != row["event"] for row in rows])
    assert error_rate == pytest.approx(
        result["horizons"][0]["observed"]["challenger_error"]["value"]
    )


def test_gate_compares_with_baseline_audit(http, dataset):
    request = SPEC | {"dataset": dataset}
    gate = {"baseline": run_job(http, AUDITS, request)["id"], "max_regression": 0.01}
    worse = {"models": [SPEC["models"][0] | {"column": "other"}]}
    outcomes = [
        run_job(http, AUDITS, request | change | {"gate": gate})["result"]["gate"]["outcome"]
        for change in ({}, worse)
    ]
    assert outcomes == ["pass", "fail"]


def test_tags_filter_lists_and_history_and_are_escaped(http, dataset):
    name, markup = f"<b>{dataset}/é", "<script>:x"
    request = SPEC | {"dataset": dataset, "models": [SPEC["models"][0] | {"name": name}]}
    old, new = (
        run_job(http, AUDITS, request | {"tags": {"run": dataset, "commit": commit}})
        for commit in ("old", markup)
    )

    def list_ids(**filters):
        return [job["id"] for job in fetch_all_items(http, AUDITS, **filters)]

    assert list_ids(tag=f"run:{dataset}") == list_ids(model=name) == [new["id"], old["id"]]
    assert list_ids(tag=[f"run:{dataset}", f"commit:{markup}"]) == [new["id"]]
    assert list_ids(model=name, status="failed") == []
    assert "'tags'" in expect_problem(http.get(AUDITS, params={"tags": "run:1"}), 422)

    history = fetch_all_items(http, "/v1/history", model=name, limit=1)
    assert [entry["tags"]["commit"] for entry in history] == [markup, "old"]
    error = new["result"]["horizons"][0]["models"][0]["error"]
    assert history[0]["horizons"][0]["error"] == error
    assert error["value"] in expect_success(http.get(f"{AUDITS}/{new['id']}/metrics")).values()

    index_page, report = http.get("/").text, http.get(f"{AUDITS}/{new['id']}/report").text
    assert f"v1/audits/{new['id']}/report" in index_page
    assert all("&lt;script&gt;" in page and "<script>" not in page for page in (index_page, report))


def test_distributions_of_shifted_gaussian(http):
    truth = np.random.default_rng(0).standard_normal(5000)
    dataset = upload_table(http, pa.table({"truth": truth, "model": truth + truth.std()}))
    request = {"dataset": dataset, "columns": ["truth"], "model_columns": ["model"]}
    gaussian = run_job(http, "/v1/distributions", request)["result"]["gaussian"]
    assert [gaussian["signal"], gaussian["dispersion"]] == pytest.approx([0.5, 0], abs=1e-3)
    expect_problem(http.post("/v1/distributions", json=request | {"columns": ["absent"]}), 422)


def test_maximum_entropy_of_fair_die(http):
    die = {"support": [1, 2, 3, 4, 5, 6], "moments": [3.5]}
    assert expect_success(http.post("/v1/maximum-entropy", json=die))["entropy"] == pytest.approx(
        math.log(6)
    )
    expect_problem(http.post("/v1/maximum-entropy", json=die | {"moments": [7]}), 422)
