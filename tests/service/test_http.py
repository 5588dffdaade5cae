import json
import subprocess

import pytest

from support.calls import (
    AUDITS,
    DATASETS,
    KOLMOGOROV,
    ROSSLER,
    expect_problem,
    expect_success,
    run_job,
)
from support.servers import PROGRAM, wait_until

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    "body",
    [
        b'{"duration": NaN}',
        b'{"duration": Infinity}',
        b'{"duration": 1e999}',
        b'{"duration": ',
        b'{"\\ud800": 1}',
        b'{"duration": 1, "duration": 2}',
        b"[]",
        b"",
    ],
)
def test_malformed_request_returns_valid_json_problem(http, body):
    response = http.post(ROSSLER, content=body, headers=JSON)
    expect_problem(response, 422)
    json.loads(response.content, parse_constant=pytest.fail)


def test_request_with_too_many_values_is_rejected(http):
    assert "500,000 values" in expect_problem(
        http.post(AUDITS, json={"horizons": [[]] * 600_000}), 422
    )


def test_protocol_errors_return_problems(http):
    assert "Content-Type" in expect_problem(http.post(ROSSLER, data={"duration": 1}), 415)
    expect_problem(http.post(ROSSLER, content=b"[" * 100_000, headers=JSON), 400)
    expect_problem(http.post(ROSSLER, content=b" " * 9_000_000, headers=JSON), 413)
    expect_problem(http.get("/v2"), 404)
    assert http.head(f"{AUDITS}/absent").status_code == 404
    expect_problem(http.get(f"{AUDITS}/%00"), 404)
    expect_problem(response := http.put(f"{AUDITS}/1"), 405)
    assert response.headers["allow"] == "GET, DELETE"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example:8000"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
    ],
)
def test_cross_origin_requests_are_rejected_without_keys(http, headers):
    expect_problem(http.get(DATASETS, headers=headers), 403)
    expect_problem(http.post(DATASETS, content=b"a,b\n1,2\n", headers=headers), 403)


def test_same_origin_requests_and_links_are_allowed(http, deployment):
    expect_success(
        http.get(DATASETS, headers={"Origin": deployment.api.url, "Sec-Fetch-Site": "same-origin"})
    )
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document", "Host": "[::1]:8000"}
    assert http.get("/", headers=link).status_code == 200


def test_requests_are_counted_and_logged_by_id(http, deployment):
    assert expect_success(http.get("/readyz")) == {"status": "ready"}
    response = http.get(f"{AUDITS}/absent", headers={"X-Request-ID": "mine-1"})
    assert response.headers["x-request-id"] == "mine-1"
    wait_until(lambda: "mine-1" in deployment.api.log)
    lines = [json.loads(line) for line in deployment.api.log.splitlines()]
    assert [line["status"] for line in lines if line.get("request_id") == "mine-1"] == [404]
    metrics = http.get("/metrics").text
    assert 'fanobound_requests_total{method="GET",route="/v1/audits/{id}",status="404"}' in metrics
    assert "fanobound_processes 1.0" in metrics


def test_openapi_examples_succeed(server):
    with server.client() as http:
        assert "//" not in http.get("/docs").text
        paths = expect_success(http.get("/openapi.json"))["paths"]
        posts = {path: routes["post"] for path, routes in paths.items() if "post" in routes}
        bodies = {
            p: post["requestBody"]["content"] for p, post in posts.items() if "requestBody" in post
        }
        uploads = bodies.pop(DATASETS)
        expect_success(http.post(DATASETS, json=uploads["application/json"]["example"]))
        dataset = expect_success(http.post(DATASETS, content=uploads["text/csv"]["example"]))["id"]
        assert len(bodies) == 6
        jobs = {}
        for path, content in bodies.items():
            (example,) = content["application/json"]["schema"]["examples"]
            example |= {"dataset": dataset} if "dataset" in example else {}
            if "202" in posts[path]["responses"]:
                jobs[path] = run_job(http, path, example)
            else:
                url = path.format(id=jobs[AUDITS]["result"]["challenger_id"])
                expect_success(http.post(url, json=example))
        # The example flow is long enough for the audit that comes with it.
        horizons = run_job(http, AUDITS, jobs[KOLMOGOROV]["result"]["audit"])["result"]["horizons"]
        assert [h["observed"]["warning"] for h in horizons] == [None] * len(horizons)


def test_schemathesis_finds_no_failure(empty_deployment, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,"
    checks += "response_headers_conformance,response_schema_conformance"
    with empty_deployment.create_server(FANOBOUND_JOB_SECONDS=2) as server:
        (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.wait" = 0\n')
        command = [PROGRAM.with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        options = ["--checks", checks, "--max-examples", "10", "--seed", "1"]
        options += ["--phases", "examples,fuzzing", "--suppress-health-check", "all"]
        completed = subprocess.run(command + options, cwd=tmp_path, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stdout
