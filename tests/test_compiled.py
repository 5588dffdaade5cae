"""Each test runs a small copy of the package, whose compiled loops import from other files."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fanobound.runtime import compiled

FILES = {
    "__init__.py": "",
    "runtime/__init__.py": "",
    "rates.py": "RATE = 2\n",
    "scaling.py": "from fanobound.runtime.compiled import jit_helper\n"
    "from fanobound.rates import RATE\n"
    "@jit_helper\ndef scale(x): return RATE * x\n",
    "outer.py": "from fanobound import scaling\nfrom fanobound.runtime import compiled\n"
    "@compiled.jit_loop\ndef run(x): return scaling.scale(x)\n",
    "unrelated.py": "",
}
SCRIPT = "from fanobound.outer import run; print(run(10), bool(run.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "fanobound"
    (directory / "runtime").mkdir(parents=True)
    shutil.copy(compiled.__file__, directory / "runtime")
    for name, text in FILES.items():
        (directory / name).write_text(text)
    return directory


def run_script(package, **variables):
    """Return the loop's result and whether it was a cache hit, as printed."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
    command = [sys.executable, "-B", "-c", SCRIPT]
    return subprocess.check_output(
        command, cwd=package.parent, env=environment | variables, text=True
    ).strip()


def test_change_in_imported_file_triggers_recompilation(package):
    assert run_script(package) == "20 False"
    (package / "unrelated.py").write_text("CHANGED = True\n")
    assert run_script(package) == "20 True"
    (package / "rates.py").write_text("RATE = 3\n")
    assert run_script(package) == "30 False"


def test_cache_without_home_directory_is_private(package, tmp_path):
    # Not even root can create a directory at the path of a file.
    (blocked := package / "__pycache__").touch()
    no_home = {"HOME": str(blocked), "TMPDIR": str(tmp_path)}
    assert [run_script(package, **no_home) for _ in range(2)] == ["20 False", "20 True"]
    (tmp_path / f"fanobound-{os.getuid()}").chmod(0o777)
    assert run_script(package, **no_home) == "20 False"


def test_only_compiled_module_imports_numba():
    sources = Path(compiled.__file__).parents[1].rglob("*.py")
    importers = [f.name for f in sources if re.search(r"(from|import) numba", f.read_text())]
    assert importers == ["compiled.py"]
