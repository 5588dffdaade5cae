"""The startup time of the command line."""

import os
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import Comparison, measure_seconds

PROGRAM = Path(sysconfig.get_path("scripts"), "fanobound")
HELP_ALLOWANCE = 0.1
SPEC = """
event: {column: event}
observables: [a, b]
models: [{name: ideal, column: ideal, kind: probability, horizon: 0}]
gate: {max_excess: 0.2}
"""


def run_comparisons() -> Iterator[Comparison]:
    import_seconds = measure_seconds(
        lambda: _run_command(sys.executable, "-c", "import typer, rich"), repeats=10
    )
    yield Comparison(
        job="fanobound --help",
        alternative=f"importing typer and rich, plus {HELP_ALLOWANCE} s",
        our_seconds=measure_seconds(lambda: _run_command(PROGRAM, "--help"), repeats=10),
        alternative_seconds=import_seconds + HELP_ALLOWANCE,
        target=1,
    )
    with TemporaryDirectory() as directory:
        yield _measure_cached_check(Path(directory))


def _measure_cached_check(directory: Path) -> Comparison:
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 50_000))
    ideal = 1 / (1 + np.exp(7 - 3 * a - b**2))
    rows = np.column_stack([a, b, ideal, rng.random(len(a)) < ideal])
    data, spec = directory / "data.csv", directory / "spec.yaml"
    np.savetxt(data, rows, "%.6g", ",", header="a,b,ideal,event", comments="")
    spec.write_text(SPEC)
    compile_counts = []

    def run_check() -> None:
        cache = {"NUMBA_CACHE_DIR": str(directory / "cache"), "NUMBA_DEBUG_CACHE": "1"}
        compile_counts.append(
            _run_command(PROGRAM, "check", data, "--spec", spec, **cache).count("data saved")
        )

    first, second = measure_seconds(run_check, repeats=1), measure_seconds(run_check)
    if not compile_counts[0] or any(compile_counts[1:]):
        raise RuntimeError(
            f"Only the first check should compile, but each compiled {compile_counts}."
        )
    return Comparison(
        job="a second check of 50,000 rows",
        alternative="the first, on an empty cache",
        our_seconds=second,
        alternative_seconds=first,
        note=f"the first compiles {compile_counts[0]} functions, the second none",
    )


def _run_command(*command: str | Path, **environment: str) -> str:
    completed = subprocess.run(
        command, env=os.environ | environment, stdout=subprocess.PIPE, run_check=True
    )
    return completed.stdout.decode()
