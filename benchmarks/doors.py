"""The overhead of HTTP and the command line over the Python call, for scores and simulations."""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq

import fanobound
from benchmarks.audits import (
    BASE_SPEC,
    PERSISTENCE,
    SIZES,
    run_check_command,
    write_red_noise_table,
)
from benchmarks.startup import PROGRAM
from benchmarks.timing import Comparison, measure_seconds
from support.servers import run_server

CALL = "the Python call"
SCORED = BASE_SPEC | {"observables": ["x0", "x1"], "horizons": [1], "models": [PERSISTENCE]}
ADVISED = SCORED | {"advice": True, "candidates": [f"x{index}" for index in range(2, 8)]}
EVENTS = [{"name": str(x), "column": "level", "sigma": x} for x in (1.5, 1.75, 2, 2.25, 2.5)]
ONSETS = {"column": "level", "sigma": 2, "within": True, "onset": True, "merge": 5}
SCORE = {"name": "score", "column": "x0", "kind": "score", "at": "issue"}
AUDITS = {
    "a model's scores and alarms": SCORED,
    "advice on 6 candidates": ADVISED,
    "5 thresholds": SCORED | {"event": EVENTS},
    "20 groups": SCORED | {"group_by": ["kind"]},
    "onsets within a window, and a score": SCORED
    | {"event": ONSETS, "horizons": [5], "models": [SCORE]},
}
COMPARED = {"columns": ["level"], "model_columns": ["x0"]}
SIMULATIONS = {"rossler": {"duration": 100_000}, "kolmogorov": {"duration": 2000}}


def run_comparisons() -> Iterator[Comparison]:
    with (
        TemporaryDirectory() as directory,
        run_server(Path(directory, "store")) as server,
        fanobound.Client(server.url) as client,
    ):
        for rows in (10_000, 10**6):
            yield from _compare_on_table(
                write_red_noise_table(Path(directory, "table.parquet"), rows, 8), client
            )
        for system, fields in SIMULATIONS.items():
            job = f"`{system}`, {fields['duration']:,} time units"
            python_seconds = measure_seconds(partial(getattr(fanobound, system), **fields))
            http_seconds = measure_seconds(partial(getattr(client, system).run, **fields))
            yield Comparison(
                f"{job}: HTTP", CALL, http_seconds, python_seconds, note="also stores the table"
            )
            command = [PROGRAM, system, Path(directory, "run.parquet")]
            command += [f"--{name}={value}" for name, value in fields.items()]
            cli_seconds = measure_seconds(
                partial(subprocess.run, command, check=True, capture_output=True)
            )
            yield Comparison(
                f"{job}: command line", CALL, cli_seconds, python_seconds, note="also writes it"
            )


def _compare_on_table(path: Path, client: fanobound.Client) -> Iterator[Comparison]:
    table = pq.read_table(path).combine_chunks()
    pq.write_table(table := table.append_column("kind", [np.arange(len(table)) % 20]), path)
    dataset, size = client.datasets.upload(path).id, f"{SIZES[len(table)]} rows"
    for job, request in AUDITS.items():
        python_seconds = measure_seconds(partial(fanobound.audit, table, request), 2)
        http_seconds = measure_seconds(partial(client.audits.run, request, dataset=dataset), 2)
        yield Comparison(f"{job}, {size}: HTTP", CALL, http_seconds, python_seconds)
        cli_seconds = measure_seconds(partial(run_check_command, path, request), 2)
        yield Comparison(f"{job}, {size}: command line", CALL, cli_seconds, python_seconds)
    http_seconds = measure_seconds(partial(client.distributions.run, COMPARED, dataset=dataset))
    python_seconds = measure_seconds(partial(fanobound.distributions, table, COMPARED))
    yield Comparison(
        f"distributions of two columns, {size}: HTTP", CALL, http_seconds, python_seconds
    )
