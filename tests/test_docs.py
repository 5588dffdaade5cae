"""Runs every bash and python block of the README and the docs, as a reader would.

A page's blocks run in order, and share their variables, in a directory that holds only `examples/`.
A comment on the line above a block changes what is expected of it:

    <!-- exits 1 -->         the block ends with this exit code
    <!-- run by .ci/run -->  it installs or builds the project, which is tested there
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DOCUMENTED_URL = "http://127.0.0.1:8000"
INSTALL_PATTERN = re.compile(r"^\s*make\b|git clone|pip install", re.MULTILINE)
DATA_LANGUAGES = {"json", "yaml", "toml", "text", "csv", "mermaid"}


class Block(NamedTuple):
    language: str
    code: str
    line: int
    mark: str


def iter_blocks(text):
    lines = ["", *text.splitlines()]
    for token in MarkdownIt().parse(text):
        if token.type == "fence":
            previous_line = next((line for line in lines[token.map[0] :: -1] if line.strip()), "")
            mark = re.fullmatch(r"\s*<!-- (.*) -->", previous_line)
            yield Block(token.info, token.content, token.map[0] + 1, mark[1] if mark else "")


class BlockRunner:
    def __init__(self, page, url):
        self.page, self.url = str(page), url
        self.namespace = {"__name__": "__main__"}
        self.variables = Path.cwd() / ".variables"
        self.variables.touch()

    def run_block(self, block):
        location, code = f"{self.page}:{block.line}", block.code.replace(DOCUMENTED_URL, self.url)
        if block.mark == "run by .ci/run":
            assert INSTALL_PATTERN.search(code), (
                f"{location} installs nothing, so it must be run here"
            )
        elif block.language == "bash":
            assert not INSTALL_PATTERN.search(code), (
                f"{location} needs <!-- run by .ci/run --> above it"
            )
            self.run_bash(code, location, int(block.mark.removeprefix("exits ") or 0))
        elif block.language == "python":
            self.run_python(code, block.line)
        else:
            assert block.language in DATA_LANGUAGES, (
                f"{location} must be bash, python or one of {DATA_LANGUAGES}"
            )

    def run_bash(self, code, location, expected=0):
        saved = shlex.quote(str(self.variables))
        script = f"set -aeo pipefail\nsource {saved}\n{code}\n(export -p; declare -f) > {saved}"
        with subprocess.Popen(
            ["bash", "-c", script],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        ) as shell:
            try:
                output = shell.communicate(timeout=300)[0]
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
        assert shell.returncode == expected, f"{location}\n{output[-3000:]}"
        assert not re.search(r'"status": ?"failed"', output), f"{location}\n{output[-3000:]}"

    def run_python(self, code, line):
        exec(compile("\n" * line + code, self.page, "exec"), self.namespace)
        for name in [name for name in self.namespace if name.startswith("test_")]:
            self.namespace.pop(name)()


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    # Without this, curl exits 0 whatever the response status is.
    (tmp_path / ".curlrc").write_text("fail-with-body\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CURL_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    return tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_code_block_runs(page, working_directory, server):
    text = page.read_text("utf-8")
    for tool in ("curl", "jq"):
        if re.search(rf"\b{tool} ", text) and not shutil.which(tool):
            pytest.skip(f"{tool} is not on PATH")
    runner = BlockRunner(page, server.url)
    for block in iter_blocks(text):
        runner.run_block(block)


def test_ci_examples_write_published_files(working_directory, monkeypatch):
    page = ROOT / "docs/ci.md"
    files = [
        yaml.safe_load(b.code) for b in iter_blocks(page.read_text("utf-8")) if b.language == "yaml"
    ]
    (steps,) = [file["jobs"]["audit"]["steps"] for file in files if "jobs" in file]
    (gitlab,) = [file["audit"] for file in files if "audit" in file]
    artifacts = gitlab["artifacts"]
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    for name in ("GITHUB_SHA", "CI_COMMIT_SHA"):
        monkeypatch.setenv(name, "3f2a1c")
    for commands, published in [
        ([step.get("run", "") for step in steps], ["summary.md", steps[-1]["with"]["path"]]),
        (gitlab["script"], [*artifacts["paths"], artifacts["reports"]["junit"]]),
    ]:
        script = "\n".join(command for command in commands if not INSTALL_PATTERN.search(command))
        BlockRunner(page, DOCUMENTED_URL).run_bash(script, page)
        for name in published:
            assert "0.1" in Path(name).read_text("utf-8")
            Path(name).unlink()


@pytest.mark.parametrize(
    "broken",
    [
        "```bash\nfalse | cat\n```",
        "```bash\ncurl -s http://127.0.0.1:8000/v1/audits/none\n```",
        "<!-- exits 1 -->\n```bash\ntrue\n```",
        "<!-- run by .ci/run -->\n```bash\nfalse\n```",
        "```python\ndef test_it():\n    assert False\n```",
        "```sh\ntrue\n```",
    ],
)
def test_broken_block_fails(broken, working_directory, server):
    runner = BlockRunner("page", server.url)
    *valid_blocks, last = iter_blocks(f"```bash\nA=1\n```\n```bash\ntest $A = 1\n```\n\n{broken}")
    for block in valid_blocks:
        runner.run_block(block)
    with pytest.raises(AssertionError):
        runner.run_block(last)
