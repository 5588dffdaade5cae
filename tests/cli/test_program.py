"""The installed command, run as a subprocess."""

import os
import subprocess
import sys
import sysconfig
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

PROGRAM = Path(sysconfig.get_path("scripts"), "fanobound")
EXAMPLES = Path(__file__).parents[2] / "examples"
CHECK_ARGUMENTS = ["check", EXAMPLES / "river.csv", "--spec", EXAMPLES / "river.yaml"]


def run_program(*arguments, **environment):
    return subprocess.run(
        [PROGRAM, *arguments], capture_output=True, encoding="utf-8", env=os.environ | environment
    )


def list_imports(*arguments, **environment):
    lines = run_program(*arguments, PYTHONPROFILEIMPORTTIME="1", **environment).stderr.splitlines()
    return {line.split("|")[-1].strip().split(".")[0] for line in lines}


def test_help_lists_every_command_and_imports_no_heavy_library():
    help_commands = [
        line.split()[0]
        for line in run_program("--help").stdout.split("Commands:")[1].splitlines()[1:]
    ]
    commands = "check draft demo serve worker keys rossler kolmogorov paper"
    assert set(help_commands) >= set(commands.split())
    modules = list_imports("--help")
    assert "typer" in modules
    assert not modules & {"numpy", "pyarrow", "httpx2", "fastapi", "sqlalchemy", "jinja2"}


def test_version_prints_package_version():
    assert run_program("--version").stdout == f"fanobound {version('fanobound')}\n"


def test_check_skips_service_imports_and_reuses_compiled_code(tmp_path):
    results = tmp_path / "first.json", tmp_path / "second.json"
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "compiled")}
    modules = list_imports(*CHECK_ARGUMENTS, "--json", results[0], **cache)
    assert "numba" in modules
    assert not modules & {"dbos", "fastapi", "sqlalchemy", "httpx2", "mlflow"}
    second = run_program(*CHECK_ARGUMENTS, "--json", results[1], NUMBA_DEBUG_CACHE="1", **cache)
    assert "data loaded" in second.stdout
    assert "data saved" not in second.stdout
    assert results[0].read_bytes() == results[1].read_bytes()


def test_ascii_log_has_no_progress_bar():
    process = run_program(*CHECK_ARGUMENTS, PYTHONIOENCODING="ascii")
    assert (process.returncode, process.stderr) == (0, "")
    assert "Gate: pass" in process.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals")
def test_terminal_has_progress_bar():
    controller, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [PROGRAM, *CHECK_ARGUMENTS], stderr=terminal, stdout=terminal, env=environment
    ):
        os.close(terminal)
        output = b""
        with suppress(OSError):
            while chunk := os.read(controller, 4096):
                output += chunk
    os.close(controller)
    assert b"Auditing" in output
    assert b"Gate: pass" in output


def test_demo_reproduces_paper_limits(tmp_path):
    process = run_program("demo", "--html", tmp_path / "report.html")
    assert process.returncode == 0
    (row,) = [line.split() for line in process.stdout.splitlines() if line.startswith("0.2 ")]
    assert [float(row[n]) for n in (2, 3, 5)] == pytest.approx([0.278, 0.886, 0.88], abs=0.03)
    assert "to history, for the earlier values of 'theta3'" in process.stdout
    assert "near limit" in (tmp_path / "report.html").read_text("utf-8")


def test_check_rejects_unresolved_draft(tmp_path):
    text = run_program("draft", EXAMPLES / "river.csv", "--event", "flow").stdout
    (tmp_path / "spec.yaml").write_text(text)
    rejected = run_program(*CHECK_ARGUMENTS[:3], tmp_path / "spec.yaml")
    assert (rejected.returncode, "models[0].at" in rejected.stderr) == (2, True)
    assert [model["column"] for model in yaml.safe_load(text)["models"]] == ["simple", "tuned"]
