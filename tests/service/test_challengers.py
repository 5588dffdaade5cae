"""Saved challengers in the service."""

import hashlib
import io

import pyarrow.parquet as pq
import pytest

import fanobound
from support.calls import (
    AUDITS,
    CHALLENGERS,
    SPEC,
    expect_problem,
    expect_success,
    fetch_all_items,
    make_series_table,
    run_job,
)

SAVING_SPEC = SPEC | {"save_challenger": True}


def test_stored_challenger_is_listed_run_downloaded_and_deleted(
    deployment, http, dataset, tmp_path
):
    job = run_job(http, AUDITS, SAVING_SPEC | {"dataset": dataset})
    url = f"{CHALLENGERS}/{(id := job['result']['challenger_id'])}"
    stored = expect_success(http.get(url))
    assert stored == fetch_all_items(http, CHALLENGERS)[0]
    assert (stored["audit"], list(stored["inputs"])) == (job["id"], ["t", "level"])

    (path := tmp_path / "challenger").write_bytes(content := http.get(f"{url}/file").content)
    assert (len(content), hashlib.sha256(content).hexdigest()) == (stored["size"], stored["sha256"])
    challenger, table = fanobound.load_challenger(path), make_series_table()
    request = {"dataset": dataset, "from": 2990}
    response = http.post(f"{url}/forecasts?format=parquet", json=request)
    assert pq.read_table(io.BytesIO(response.content)) == challenger.predict(table, start=2990)
    expected = challenger.predict(recent := table[-5:]).to_pylist()
    for rows in (recent.to_pylist(), recent.to_pydict()):
        assert expect_success(http.post(f"{url}/forecasts", json={"rows": rows})) == expected

    for body, phrase in [
        ({"rows": [{"t": 1}]}, "no column 'level'"),
        ({"dataset": "absent"}, "in this project"),
        ({}, "dataset or rows"),
    ]:
        assert phrase in expect_problem(http.post(f"{url}/forecasts", json=body), 422)

    assert http.delete(f"{AUDITS}/{job['id']}").is_success and id in deployment.list_blobs()
    assert http.delete(url).status_code == 204 and id not in deployment.list_blobs()
    for response in (http.get(url), http.get(f"{url}/file"), http.delete(url)):
        expect_problem(response, 404)


def test_audit_without_inputs_keeps_forecasts_and_notes_cause(http, dataset):
    request = SPEC | {"dataset": dataset, "save_challenger": True, "observables": None}
    result = run_job(http, AUDITS, request)["result"]
    assert result["challenger_dataset"] and result["challenger_id"] is None
    assert "challenger_not_saved" in [note["code"] for note in result["diagnostics"]]


def test_client_runs_and_deletes_challenger(deployment, tmp_path):
    table = make_series_table()
    with fanobound.Client(deployment.api.url) as client:
        id = client.audit(table, SAVING_SPEC).challenger_id
        assert next(client.challengers.list()) == client.challengers.get(id)
        local = fanobound.load_challenger(client.challengers.download(id, tmp_path / "file"))
        assert client.challengers.predict(id, table, start=2000) == local.predict(table, start=2000)
        client.challengers.delete(id)
        with pytest.raises(fanobound.ServiceError, match="no challenger"):
            client.challengers.get(id)
