"""The client against a real service."""

import subprocess
import sys
from uuid import uuid4

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pydantic import ValidationError

import fanobound
from fanobound import Client, InputError, JobFailed, ReadOptions, ServiceError
from support.calls import SPEC, make_series_table
from tests.audits import make_audit_spec, make_forecast_table

LONG = {"duration": 100_000}


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture(scope="module")
def dataset(client):
    return client.datasets.upload(make_forecast_table())


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_round_trip(client, tmp_path, frame):
    columns = {"a": [1.5, None, 3.0], "b": ["x", "007", "z"]}
    stored = client.datasets.upload(frame(columns))
    assert client.datasets.get(stored.id) == stored
    saved = client.datasets.download(stored.id, tmp_path / "table.parquet")
    assert pl.read_parquet(saved).fill_nan(None).to_dict(as_series=False) == columns
    assert list(tmp_path.iterdir()) == [saved]


def test_upload_applies_read_options_and_delete_removes_dataset(client, tmp_path):
    (tmp_path / "é &.csv").write_text("я,b\n1,2\n", encoding="cp1251")
    stored = client.datasets.upload(tmp_path / "é &.csv", options=ReadOptions(encoding="cp1251"))
    assert (stored.name, stored.columns[0].name) == ("é &.csv", "я")
    assert stored.id in [item.id for item in client.datasets.list()]
    client.datasets.delete(stored.id)
    with pytest.raises(ServiceError) as raised:
        client.datasets.download(stored.id, tmp_path / "gone.csv")
    assert (raised.value.problem.status, raised.value.code) == (404, "not_found")
    assert not (tmp_path / "gone.csv").exists()


def test_stacked_datasets_keep_their_notes(client, tmp_path):
    table = make_series_table(2000).to_pandas()
    table[:1000].assign(spare=None).to_parquet(old := tmp_path / "old.parquet")
    new = tmp_path / "new.csv"
    new.write_text("# Gauge 7\n" + table[1000:].assign(spare=1.5).to_csv(index=False))
    stored = [client.datasets.upload(file) for file in (old, new)]
    result = client.audit([stored[0].id, stored[1]], SPEC)
    assert result.horizons == fanobound.audit(table, SPEC).horizons
    (note,) = stored[1].reading.notes
    assert any(note in item for item in result.notes)
    assert note in client.audit(stored[1], SPEC).notes
    assert len(list(client.audits.list(dataset=stored[1].id))) == 2


def test_audit_uploads_directory_and_named_tables(client, tmp_path):
    table = make_series_table(2000).to_pandas()
    for part in range(2):
        table[part * 1000 :][:1000].to_parquet(tmp_path / f"{part}.parquet")
    guidance = SPEC["models"][0] | {"name": "guide", "kind": "score", "dataset": "runs"}
    request = SPEC | {
        "event": {"dataset": "floods", "start": "t"},
        "models": [guidance | {"name": "mine"}],
        "guidance": [guidance | {"dataset": "guide"}],
    }
    datasets = {"floods": table[table.level > 1.5], "runs": table, "guide": tmp_path / "*.parquet"}
    remote, local = (
        run_audit(tmp_path, request, datasets=datasets)
        for run_audit in (client.audit, fanobound.audit)
    )
    assert remote.horizons == local.horizons


def test_remote_audit_equals_local_audit(client, dataset):
    fractions = []
    result = client.audit(dataset, make_audit_spec("ideal"), miss_cost=3, progress=fractions.append)
    assert (
        result.horizons
        == fanobound.audit(make_forecast_table(), make_audit_spec("ideal", miss_cost=3)).horizons
    )
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_audits_are_filtered_by_tag_and_model(client, dataset):
    run, ids = uuid4().hex, []
    for commit, column in (("a:1", "eager"), ("b", "ideal")):
        model = {"name": "m", "column": column, "kind": "probability"}
        request = make_audit_spec(models=[model], tags={"run": run, "commit": commit})
        ids.append(client.audits.submit(request, dataset=dataset.id).id)
        result = client.audits.result(ids[-1])
    matches = client.audits.list(tags={"run": run, "commit": "a:1"}, model="m", status="succeeded")
    assert [job.id for job in matches] == ids[:1]
    history = client.history("m", tags={"run": run})
    assert [entry.horizons[0].verdict for entry in history] == ["near_limit", "improvable"]
    assert client.audits.metrics(ids[1]) == fanobound.flat_metrics(result)
    assert "“m” is near the limit." in client.audits.report(ids[1])
    client.audits.delete(ids[0])
    assert [job.id for job in client.audits.list(tags={"run": run})] == ids[1:]


def test_reference_and_information_routes(client):
    assert client.is_ready()
    reference = client.rossler.run(duration=500, horizons=[0.2])
    assert client.audits.run(reference.audit).horizons[0].pairs == 4998
    flow = client.kolmogorov.run(reynolds=20, duration=2, spin_up=1)
    assert client.datasets.get(flow.dataset).rows == 20
    fitted = client.distributions.run(
        dataset=reference.dataset, columns=["theta1"], model_columns=["theta1"]
    )
    assert fitted.gaussian.relative_entropy == pytest.approx(0, abs=1e-9)
    die = client.maximum_entropy(support=[1, 2, 3, 4, 5, 6], moments=[4.5])
    assert die.probabilities[-1] == pytest.approx(0.3475, abs=1e-4)


def test_invalid_input_raises_same_errors_as_local_call(client, dataset):
    with pytest.raises(ValidationError, match="miss_cots"):
        client.audit(dataset, make_audit_spec("ideal"), miss_cots=3)
    with pytest.raises(InputError, match="Did you mean 'ideal'"):
        client.audit(dataset, make_audit_spec("idael"))
    with pytest.raises(InputError, match="'x'"):
        client.audit(dataset, make_audit_spec("x"))


def test_timeout_cancels_job_only_in_run(client):
    job = client.kolmogorov.submit(LONG)
    with pytest.raises(TimeoutError):
        client.kolmogorov.result(job.id, timeout=0)
    assert not client.kolmogorov.get(job.id).finished
    client.kolmogorov.cancel(job.id)
    with pytest.raises(JobFailed, match="cancelled"):
        client.kolmogorov.result(job.id)
    with pytest.raises(TimeoutError):
        client.kolmogorov.run(LONG, timeout=0)
    assert next(client.kolmogorov.list()).status == "cancelled"


def test_client_imports_no_numerical_library():
    code = "import sys, fanobound; fanobound.Client; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "scipy", "duckdb", "dbos", "pyarrow"} & set(modules)
