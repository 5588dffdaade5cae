"""Timing of a job and its alternative in the same run."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Comparison:
    """One row of the benchmark table."""

    job: str
    alternative: str
    our_seconds: float
    alternative_seconds: float
    """The alternative's time in seconds."""
    target: float | None = None
    """The minimum `ratio` that we aim for."""
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.alternative_seconds / self.our_seconds


def measure_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """Return the minimum time of `repeats` runs, which excludes compilation and interference."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_script_seconds(imports: str, parquet_path: Path) -> float:
    """Return the time that a script takes to import `imports` and read a Parquet file."""
    code = f"import {imports}, pyarrow.parquet as pq; pq.read_table({str(parquet_path)!r})"
    return measure_seconds(lambda: subprocess.run([sys.executable, "-c", code], check=True))
