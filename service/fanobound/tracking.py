"""Logs an audit to MLflow. Needs the `mlflow` extra."""

import os
import re
import time
from importlib.util import find_spec
from zlib import crc32

from fanobound.errors import InputError
from fanobound.report.html import render_report
from fanobound.report.metrics import flat_metrics, list_horizon_paths
from fanobound.report.summary import build_headline, describe_information
from fanobound.spec.result import AuditResultData

_MAX_KEY_LENGTH = 250
_MAX_TAG_LENGTH = 5000


def log_to_mlflow(
    result: AuditResultData, run_id: str | None = None, *, prefix: str = "fanobound", step: int = 0
) -> str:
    """Log the metrics, the verdicts, the result and its report, and return the run's id.

    Without `run_id` they go to the active run, or to MLFLOW_RUN_ID's, or else to a new one.
    """
    require_mlflow()
    import mlflow
    from mlflow.entities import Metric, RunTag

    # `start_run` would resume the run that the environment names, and then end it as finished.
    active_run = mlflow.active_run()
    run_id = run_id or (active_run.info.run_id if active_run else os.environ.get("MLFLOW_RUN_ID"))
    if not run_id:
        with mlflow.start_run() as run:
            return log_to_mlflow(result, run.info.run_id, prefix=prefix, step=step)
    timestamp = int(time.time() * 1000)
    client = mlflow.MlflowClient()
    metrics = [
        Metric(_sanitize_key(f"{prefix}/{name}"), value, timestamp, step)
        for name, value in flat_metrics(result).items()
    ]
    tags = [
        RunTag(_sanitize_key(f"{prefix}/{name}"), value)
        for name, value in _build_tags(result).items()
    ]
    client.log_batch(run_id, metrics=metrics, tags=tags, synchronous=True)
    client.log_text(run_id, render_report(result), f"{prefix}/report.html")
    client.log_text(run_id, result.model_dump_json(), f"{prefix}/result.json")
    if challenger := getattr(result, "challenger", None):
        from fanobound.forecaster.pyfunc import log_challenger

        log_challenger(challenger, run_id, f"{prefix}/challenger")
    return run_id


def require_mlflow() -> None:
    """Raise InputError unless MLflow is installed."""
    if not find_spec("mlflow"):
        message = "Logging to MLflow needs mlflow-skinny, which the extra 'mlflow' installs."
        raise InputError(message, "missing_dependency")


def _build_tags(result: AuditResultData) -> dict[str, str]:
    tags = {"verdict": build_headline(result), "version": result.version, "loss": result.loss}
    tags["information"] = describe_information(result)
    if result.target:
        tags["target"] = result.target.column
    if result.gate:
        tags |= {"gate": result.gate.outcome, "gate_reason": result.gate.reason}
    for path, horizon in list_horizon_paths(result):
        for model in horizon.models:
            tags[f"{path}/model/{model.name}/verdict"] = model.verdict
            if model.next_step:
                tags[f"{path}/model/{model.name}/next_step"] = model.next_step.text
    tags |= {f"tags/{name}": value for name, value in result.tags.items()}
    return {name: value[:_MAX_TAG_LENGTH] for name, value in tags.items()}


def _sanitize_key(name: str) -> str:
    """Return `name` as a valid MLflow key. A changed name gets a checksum, to stay unique."""
    key = "/".join(re.sub(r"[^\w.\- ]|^\.*$", "_", part) for part in name.split("/"))
    if key == name and len(name) <= _MAX_KEY_LENGTH:
        return name
    return f"{key[: _MAX_KEY_LENGTH - 9]}-{crc32(name.encode(errors='replace')):08x}"
