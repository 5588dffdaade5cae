import re

import numpy as np
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

import fanobound
from fanobound.tables.load import load
from fanobound_api.cli import app


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(command):
    return CliRunner().invoke(app, command.split())


@pytest.mark.parametrize(
    ("table", "spec"), [("r.csv", "r.yaml"), ("r.parquet", "s.json"), ("new/r.json", "r.yml")]
)
def test_rossler_command_matches_python_function(table, spec):
    invocation = run_command(
        f"rossler {table} --spec {spec} --duration 50 --seed 3 --c 13 --horizon 0.2"
    )
    assert invocation.exit_code == 0, invocation.output
    expected = fanobound.rossler(duration=50, seed=3, c=13, horizons=[0.2])
    assert fanobound.read_spec(spec) == expected.audit
    for name in expected.table.column_names:
        np.testing.assert_allclose(load(table).read_column(name), expected.table[name], rtol=1e-6)


def test_kolmogorov_command_writes_series_spec_and_snapshots():
    invocation = run_command(
        "kolmogorov flow.parquet --spec flow.yaml --reynolds 40 --duration 20 --trajectories 2 "
        "--spin-up 0 --snapshots vorticity --snapshot-step 5"
    )
    assert invocation.exit_code == 0, invocation.output
    result = fanobound.audit("flow.parquet", fanobound.read_spec("flow.yaml"))
    assert result.horizons[0].pairs == 200 and len(result.thresholds) == 1
    assert load("flow-snapshots.parquet").row_count == 2 * 2 * 48**2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("kolmogorov flow.csv --grid 16", "too coarse"),
        ("kolmogorov flow.xlsx", "must end in one of .parquet, .csv, .json"),
        ("rossler r.csv --a 0.5", "diverges"),
        ("rossler r.json --spec r.json", "already"),
        ("paper --grid 16", "too coarse"),
    ],
)
def test_invalid_input_exits_2_and_writes_no_file(command, message, tmp_path):
    invocation = run_command(command)
    assert invocation.exit_code == 2 and message in invocation.output
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_paper_command_draws_four_figures():
    invocation = run_command("paper drawn --duration 1000")
    assert invocation.exit_code == 0, invocation.output
    for number in (1, 2, 3, 4):
        assert imread(f"drawn/figure-{number}.png").std() > 0.05
    match = re.search(r"scores (\S+), against a Fano bound of (\S+)", invocation.output)
    assert list(map(float, match.groups())) == pytest.approx([0.88, 0.28], abs=0.04)
