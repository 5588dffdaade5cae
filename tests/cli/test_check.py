import json
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from fanobound import AuditResult, Client, audit
from fanobound_api.cli import app
from tests.audits import MARKUP_NAME, make_audit_spec, make_forecast_table


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "specs").mkdir()
    pd.DataFrame(make_forecast_table()).assign(never=0).to_parquet("data.parquet")
    return tmp_path


@pytest.fixture
def run_check(directory):
    def run_command(request_fields, *options, data="data.parquet"):
        (directory / "specs/spec.json").write_text(json.dumps(request_fields))
        return CliRunner().invoke(app, ["check", data, "--spec", "specs/spec.json", *options])

    return run_command


@pytest.fixture(params=["in process", "on a server"])
def server_options(request):
    if request.param == "in process":
        return []
    return ["--server", request.getfixturevalue("server").url]


@pytest.mark.parametrize(
    ("request_fields", "exit_code", "message"),
    [
        (make_audit_spec("ideal"), 0, "Gate: pass"),
        (make_audit_spec("shuffled"), 1, "Gate: fail"),
        (make_audit_spec("ideal", miss_cots=3), 2, "miss_cots"),
        (make_audit_spec("idael"), 2, "Did you mean 'ideal'"),
        (
            make_audit_spec("ideal", gate={"baseline": "gone.json", "max_regression": 0}),
            2,
            "gone.json",
        ),
        (make_audit_spec("leaking"), 3, "leak"),
        (make_audit_spec("ideal", event={"column": "never"}), 3, "nothing to forecast"),
        (make_audit_spec(), 3, "no model"),
        (make_audit_spec("ideal", gate={"min_skill": 0.9}), 1, "below 0.9"),
    ],
)
def test_check_exit_codes(run_check, server_options, request_fields, exit_code, message):
    result = run_check(request_fields, *server_options)
    assert (result.exit_code, message in result.output) == (exit_code, True), result.output
    assert "Traceback" not in result.output


def test_check_prints_default_gate(run_check):
    assert (
        '{"max_behind_challenger":0.1,"min_skill":0.05}'
        in run_check(make_audit_spec("ideal")).stderr
    )
    assert "default" not in run_check(make_audit_spec("ideal", gate={"max_excess": 0.2})).stderr


def test_check_writes_every_output_on_failure(run_check, server_options, directory):
    options = [f"--{kind}=out/result.{kind}" for kind in ("json", "junit", "markdown", "html")]
    result = run_check(
        make_audit_spec("eager", tags={"a": "1"}), *server_options, *options, "--tag", "commit=x=y"
    )
    assert result.exit_code == 1
    saved = AuditResult.model_validate_json((directory / "out/result.json").read_bytes())
    assert saved.tags == {"a": "1", "commit": "x=y"}
    assert saved.horizons == audit(make_forecast_table(), make_audit_spec("eager")).horizons
    assert len(ElementTree.parse("out/result.junit").findall(".//failure")) == 2
    assert "**Gate: fail.**" in (directory / "out/result.markdown").read_text("utf-8")
    report = (directory / "out/result.html").read_text("utf-8")
    assert re.search(r"Audit of data.parquet · \d{4}-\d\d-\d\d \d\d:\d\d UTC", report)


def test_baseline_file_is_resolved_relative_to_spec(run_check, server_options, directory):
    assert run_check(make_audit_spec("ideal"), "--json", "specs/main.json").exit_code == 0
    gate = {"baseline": "main.json", "max_regression": 0.01}
    assert run_check(make_audit_spec("ideal", gate=gate), *server_options).exit_code == 0
    assert run_check(make_audit_spec("eager", gate=gate), *server_options).exit_code == 1
    assert (
        run_check(make_audit_spec("ideal", gate=gate, miss_cost=2), *server_options).exit_code == 2
    )
    (directory / "specs/main.json").write_text("[]")
    assert (
        "not an audit's result"
        in run_check(make_audit_spec("ideal", gate=gate), *server_options).stderr
    )


def test_output_cannot_overwrite_baseline(run_check):
    assert run_check(make_audit_spec("ideal"), "--json", "specs/main.json").exit_code == 0
    regressed = make_audit_spec("eager", gate={"baseline": "main.json", "max_regression": 0.01})
    assert "already an input" in run_check(regressed, "--json", "specs/main.json").stderr
    assert run_check(regressed).exit_code == 1


def test_baseline_can_be_an_audit_id(run_check, server):
    with Client(server.url) as client:
        job = client.audits.submit(
            make_audit_spec("ideal"), dataset=client.datasets.upload(make_forecast_table()).id
        )
        client.audits.result(job.id)
    gate = {"baseline": job.id, "max_regression": 0.01}
    result = run_check(make_audit_spec("eager", gate=gate), "--server", server.url)
    assert (result.exit_code, "earlier audit" in result.stdout) == (1, True)


def test_read_options_apply_per_file(run_check, server_options, directory):
    table = pd.DataFrame(make_forecast_table()).assign(t=np.arange(30_000))
    table[["t", "x", "event"]].rename(columns={"x": "é"}).to_csv("truth.csv", encoding="cp850")
    table[["t", "ideal"]].rename(columns={"ideal": "я"}).to_csv("specs/p.csv", encoding="cp1251")
    model = {"name": "m", "column": "я", "kind": "probability", "dataset": "p.csv"}
    request_fields = make_audit_spec(time="t", observables=["é"], models=[model])
    options = ["--read", "encoding=cp850", "--read", "p.csv:encoding=cp1251"]
    assert run_check(request_fields, *server_options, *options, data="truth.csv").exit_code == 0
    options[-1] = "p.csv:encoding=cp850"
    assert run_check(request_fields, *server_options, *options, data="truth.csv").exit_code == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--json", "data.parquet"], "already an input"),
        (["--json", "a", "--html", "a"], "already an input or an output"),
        (["--html", "data.parquet/report.html"], "data.parquet"),
        (["--tag", "commit"], "NAME=VALUE"),
        (["--read", "decimel=,"], "decimel"),
        (["--read", "other.csv:decimal=,"], "other.csv"),
        (["--server", "localhost"], "must start with http"),
        (["--server", ""], "must start with http"),
        (["--nonsense"], "No such option"),
    ],
)
def test_invalid_option_exits_2(run_check, options, message):
    result = run_check(make_audit_spec("ideal"), *options)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output
    assert "Traceback" not in result.output


@pytest.mark.parametrize("error_type", [ZeroDivisionError, MemoryError, EOFError, BrokenPipeError])
def test_unexpected_exception_exits_2(run_check, monkeypatch, error_type):
    def raise_error(*args, **kwargs):
        raise error_type

    monkeypatch.setattr("fanobound.local.audit", raise_error)
    assert run_check(make_audit_spec("ideal")).exit_code == 2


def test_control_characters_in_names_are_escaped(run_check):
    model = {"name": MARKUP_NAME, "column": "ideal", "kind": "probability"}
    for request_fields in (
        make_audit_spec(models=[model]),
        make_audit_spec("ideal", **{MARKUP_NAME: 1}),
    ):
        output = run_check(request_fields).output
        assert "[red]" in output
        assert "\\x1b[2J" in output
        assert "\x1b" not in output


def test_saved_challenger_is_run_by_predict(run_check, server_options):
    model = {"name": "ideal", "column": "ideal", "kind": "probability"}
    request_fields = make_audit_spec(models=[model], observables=["ideal"])
    result = run_check(request_fields, *server_options, "--save-challenger", "new/challenger")
    assert result.exit_code == 0, result.output
    arguments = ["predict", "new/challenger", "data.parquet", "--output"]
    assert CliRunner().invoke(app, [*arguments, "forecasts.csv"]).exit_code == 0
    probability = pd.read_csv("forecasts.csv").probability
    assert np.abs(probability - pd.read_parquet("data.parquet").ideal).mean() < 0.02
    for output, message in [("data.parquet", "already an input"), ("a.txt", "must end in")]:
        result = CliRunner().invoke(app, [*arguments, output])
        assert (result.exit_code, message in result.stderr) == (2, True), result.output


def test_challenger_that_cannot_be_saved_exits_2_before_audit(run_check):
    result = run_check(make_audit_spec("ideal", observables=None), "--save-challenger", "file")
    assert (result.exit_code, result.stdout) == (2, "") and "cannot be saved" in result.stderr
