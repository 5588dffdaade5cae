"""The file of a saved challenger, and its MLflow model."""

import json
from dataclasses import is_dataclass

import numpy as np
import pandas as pd
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

import fanobound
from fanobound.alignment.audit_data import AuditData
from fanobound.estimators.classifier import pipelines, regressions
from fanobound.estimators.classifier.trees import Trees
from fanobound.estimators.sequence.network import compute_states
from fanobound.forecaster import serialization


@pytest.fixture(scope="module")
def table():
    x = np.random.default_rng(0).standard_normal(1501)
    return pd.DataFrame({"t": pd.date_range("2020", periods=1500), "x": x[1:], "y": x[:-1] ** 2})


@pytest.fixture(scope="module")
def result(table):
    fields = {"time": "t", "event": {"column": "y", "threshold": 2}, "observables": ["x"]}
    return fanobound.audit(table, fields, horizons=["1d"], save_challenger=True)


@pytest.fixture
def path(result, tmp_path):
    result.challenger.save(tmp_path / "challenger.safetensors")
    return tmp_path / "challenger.safetensors"


def read_header(path):
    with safetensors.safe_open(path, "numpy") as file:
        return file.metadata()


def expect_load_error(path, code):
    with pytest.raises(fanobound.InputError) as error:
        fanobound.load_challenger(path)
    assert error.value.code == code


def test_loaded_challenger_forecasts_identically(result, table, path):
    loaded = fanobound.load_challenger(path)
    assert loaded.predict(table, start="2023") == result.challenger.predict(table, start="2023")


def test_header_records_version_inputs_and_error(result, path):
    description = json.loads((header := read_header(path))["description"])
    assert header["format_version"] == "1" and list(description["inputs"]) == ["t", "x"]
    error = description["horizons"][0]["challenger_error"]
    assert error == result.horizons[0].observed.challenger_error.model_dump()


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-1],
        lambda content: content[:-1] + bytes([content[-1] ^ 1]),
        lambda content: content.replace(b"1d", b"2d"),
        lambda content: b"t,x\n1,2\n",
    ],
)
def test_damaged_file_is_rejected(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    expect_load_error(path, "damaged_file")


def test_later_version_and_large_file_are_rejected(path, monkeypatch):
    save_file(
        load_file(path), other := path.with_name("2"), read_header(path) | {"format_version": "2"}
    )
    expect_load_error(other, "unsupported_version")
    monkeypatch.setattr(serialization, "MAX_FILE_BYTES", 1000)
    expect_load_error(path, "file_too_large")


def test_unlisted_type_is_not_instantiated(path, monkeypatch):
    monkeypatch.delitem(serialization._TYPES, "TimeAxis")
    expect_load_error(path, "damaged_file")


def test_every_fitted_pipeline_part_can_be_saved():
    parts = [*vars(pipelines).values(), *vars(regressions).values()]
    fitted = [p for p in parts if is_dataclass(p) and "__call__" in vars(p)]
    assert len(fitted) > 5 and set(fitted) <= set(serialization._TYPES.values())


def test_compiled_loops_reject_mismatched_weights():
    trees = Trees(np.array([[0, 1, 2]], np.int32), np.zeros((1, 3), np.float32), 0.0)
    with pytest.raises(ValueError, match="do not fit 2 features"):
        trees(np.zeros((2, 5), np.float32))
    with pytest.raises(ValueError, match="does not fit 3 inputs"):
        compute_states(
            np.zeros((6, 4), np.float32), np.zeros((5, 3), np.float32), np.zeros(5, bool)
        )


def test_mlflow_model_forecasts_like_challenger(result, table, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow.pyfunc

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)
    model = mlflow.pyfunc.load_model(
        f"runs:/{fanobound.log_to_mlflow(result)}/fanobound/challenger"
    )
    forecasts = model.predict(table, {"from": "2024-01-01"})
    assert list(forecasts) == model.metadata.get_output_schema().input_names()
    assert model.metadata.get_input_schema().input_names() == ["t", "x"]
    expected = result.challenger.predict(table, start="2024-01-01")["probability"]
    assert forecasts.probability.tolist() == expected.to_pylist()


def test_saved_error_above_audit_interval_is_noted(result, table):
    (horizon,) = result.challenger.description.horizons
    assert horizon.saved_error < 0.01 and not result.diagnostics
    noisy = table.assign(x=table.x + np.random.default_rng(1).standard_normal(len(table)))
    spec, promise = result.challenger.spec, fanobound.AuditResult(**result.model_dump())
    fanobound.SavedChallenger.fit(AuditData(spec, fanobound.load(noisy), {}), spec, promise)
    assert [note.code for note in promise.diagnostics] == ["saved_challenger_worse"]
