"""Against a real MLflow store, in SQLite."""

import json
import os
import sys
from pathlib import Path

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import mlflow
from typer.testing import CliRunner

from fanobound import AuditResult, InputError, flat_metrics, log_to_mlflow, render_report
from fanobound_api.cli import app
from tests.audits import (
    MARKUP_NAME,
    make_audit_result,
    make_error_rate,
    make_horizon_result,
    make_model_result,
)
from tests.report.cases import attach_gate_result, make_many_horizons_result, make_target_result


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    directory = tmp_path_factory.mktemp("mlflow")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.delenv("MLFLOW_RUN_ID", raising=False)
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{directory}/mlflow.db")
        yield mlflow.MlflowClient()


def test_metrics_verdict_and_report_are_logged_to_active_run(store, tmp_path):
    audit_result = attach_gate_result(
        make_audit_result(
            make_horizon_result("6h", [make_model_result("lstm")]), tags={"commit": "abc"}
        )
    )
    with mlflow.start_run() as active:
        assert log_to_mlflow(audit_result, step=3) == active.info.run_id
        assert mlflow.active_run().info.run_id == active.info.run_id
    run = store.get_run(active.info.run_id)
    assert run.data.metrics == {f"fanobound/{k}": v for k, v in flat_metrics(audit_result).items()}
    (point,) = store.get_metric_history(run.info.run_id, "fanobound/6h/model/lstm/error.normalized")
    assert (point.value, point.step) == (0.41, 3)
    assert run.data.tags["fanobound/gate"] == "pass"
    assert run.data.tags["fanobound/6h/model/lstm/verdict"] == "near_limit"
    assert run.data.tags["fanobound/tags/commit"] == "abc"
    artifact_directory = Path(store.download_artifacts(run.info.run_id, "fanobound", tmp_path))
    assert (artifact_directory / "report.html").read_text("utf-8") == render_report(audit_result)
    assert (
        AuditResult.model_validate(json.loads((artifact_directory / "result.json").read_bytes()))
        == audit_result
    )


def test_each_event_has_separate_verdict_tag(store):
    verdicts = {"minor": "near_limit", "major": "improvable"}
    rows = [
        make_horizon_result(1, [make_model_result(verdict=verdict)], event=name)
        for name, verdict in verdicts.items()
    ]
    tags = store.get_run(log_to_mlflow(make_audit_result(*rows))).data.tags
    assert {name: tags[f"fanobound/{name}/1/model/m/verdict"] for name in verdicts} == verdicts


def test_invalid_keys_are_sanitized_and_stay_unique(store):
    names = [MARKUP_NAME, "a+b", "a*b", "a_b", "../x", "a//b", "w" * 400, "w" * 401]
    audit_result = make_audit_result(
        make_horizon_result(
            1,
            [
                make_model_result(name, error=make_error_rate(n / 10))
                for n, name in enumerate(names)
            ],
        )
    )
    run = store.get_run(log_to_mlflow(audit_result))
    assert sorted(run.data.metrics.values()) == sorted(flat_metrics(audit_result).values())
    assert run.info.status == "FINISHED"


def test_target_audit_logs_its_loss_blend_and_next_step(store):
    result = make_target_result()
    data, (horizon,) = store.get_run(log_to_mlflow(result)).data, result.horizons
    assert (data.tags["fanobound/target"], data.tags["fanobound/loss"]) == ("load", "absolute")
    assert data.tags["fanobound/1/model/first/next_step"] == horizon.models[0].next_step.text
    assert "x at issue time only" in data.tags["fanobound/information"]
    assert data.metrics["fanobound/1/blend/weights.first"] == horizon.blend.weights["first"]


def test_metrics_beyond_batch_limit_are_logged(store):
    audit_result = make_audit_result(*make_many_horizons_result().horizons[:120])
    run = store.get_run(log_to_mlflow(audit_result))
    assert len(run.data.metrics) == len(flat_metrics(audit_result)) > 1000


def test_check_command_logs_to_run_from_environment(store):
    examples = Path(__file__).parents[1] / "examples"
    run_id = store.create_run("0").info.run_id
    command = ["check", f"{examples}/river.csv", "--spec", f"{examples}/river.yaml", "--mlflow"]
    assert CliRunner().invoke(app, command, env={"MLFLOW_RUN_ID": run_id}).exit_code == 0
    assert store.get_run(run_id).data.metrics["fanobound/gate/passed"] == 1


@pytest.mark.parametrize("status", ["FAILED", "RUNNING"])
def test_run_from_environment_keeps_status(store, monkeypatch, status):
    run_id = store.create_run("0").info.run_id
    store.update_run(run_id, status)
    monkeypatch.setenv("MLFLOW_RUN_ID", run_id)
    assert log_to_mlflow(make_audit_result()) == log_to_mlflow(make_audit_result()) == run_id
    assert store.get_run(run_id).info.status == status


def test_missing_mlflow_error_names_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(InputError, match="mlflow-skinny"):
        log_to_mlflow(make_audit_result())
