"""How an audit's cost scales with alarms, thresholds, horizons, groups and models."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq

import fanobound
from benchmarks.audits import write_red_noise_table
from benchmarks.timing import Comparison, measure_seconds
from fanobound.scoring.alarms import AlarmCounter

AUDIT_SCRIPT = """
import json, re, sys, time, fanobound
start = time.perf_counter()
fanobound.audit(sys.argv[1], json.loads(sys.argv[2]))
elapsed = time.perf_counter() - start
# getrusage would report the parent's peak, if that was higher.
print(elapsed, int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024e-9)
"""


def make_spec(observables: int = 8, horizons: int = 1, models: int = 0) -> dict:
    leads = list(range(1, horizons + 1))
    entry = {"column": "chance", "kind": "probability", "at": "issue"}
    return {
        "time": "t",
        "event": {"column": "level", "sigma": 2},
        "observables": [f"x{index}" for index in range(observables)],
        "horizons": leads,
        "models": [entry | {"name": f"m{n}", "horizon": h} for n in range(models) for h in leads],
    }


def run_comparisons() -> Iterator[Comparison]:
    with TemporaryDirectory() as directory:
        yield from _compare_options(
            write_red_noise_table(Path(directory, "small.parquet"), 10**6, columns=8)
        )
        yield from _compare_sizes(Path(directory, "large.parquet"))


def _compare_options(path: Path) -> Iterator[Comparison]:
    table = pq.read_table(path).combine_chunks()
    table = table.append_column("kind", [np.random.default_rng(0).integers(50, size=len(table))])

    def measure_audit_time(spec: dict, **fields: object) -> float:
        return measure_seconds(lambda: fanobound.audit(table, spec, **fields))

    job = "1 million rows"
    base_time, model_time = measure_audit_time(make_spec()), measure_audit_time(make_spec(models=1))
    with patch.object(AlarmCounter, "episode_count", 0):
        no_alarms_time = measure_audit_time(make_spec(models=1))
    yield Comparison(
        f"{job}, with alarms", "1.2 times without", model_time, 1.2 * no_alarms_time, 1
    )
    events = [{"name": str(x), "column": "level", "sigma": x} for x in (1.5, 1.75, 2, 2.25, 2.5)]
    thresholds_time = measure_audit_time(make_spec(), event=events)
    yield Comparison(f"{job}, 5 thresholds", "2.5 times one", thresholds_time, 2.5 * base_time, 1)
    horizons_time = measure_audit_time(make_spec(horizons=20))
    yield Comparison(f"{job}, 20 horizons", "8 times one", horizons_time, 8 * base_time, 1)
    groups_time = measure_audit_time(make_spec(models=1), group_by=["kind"])
    yield Comparison(f"{job}, 50 groups", "4 times without", groups_time, 4 * model_time, 1)


def _compare_sizes(path: Path) -> Iterator[Comparison]:
    """Measure the time and peak memory of audits of Parquet files, each in a subprocess."""

    def measure_subprocess(**sizes: int) -> list[float]:
        command = [sys.executable, "-c", AUDIT_SCRIPT, path, json.dumps(make_spec(3, **sizes))]
        return [float(token) for token in subprocess.check_output(command).split()]

    write_red_noise_table(path, 10**7, columns=3)
    small_time, _ = measure_subprocess(horizons=20, models=1)
    write_red_noise_table(path, 10**8, columns=3)
    large_time, gigabytes = measure_subprocess(horizons=20, models=1)
    gigabytes_per_model = (measure_subprocess(models=3)[1] - measure_subprocess(models=1)[1]) / 2
    job = "100 million rows, 3 observables, one model at 20 horizons"
    note = f"peak {gigabytes:.2f} GB, and {gigabytes_per_model:.2f} for each further model"
    yield Comparison(job, "12 times 10 million rows", large_time, 12 * small_time, 1, note)
