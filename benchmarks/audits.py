"""Audits through each interface, against the code that a forecaster would otherwise write."""

import json
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.signal import lfilter
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import KFold, cross_val_predict

import fanobound
from benchmarks.startup import PROGRAM
from benchmarks.timing import Comparison, measure_script_seconds, measure_seconds
from support.servers import run_server

SIZES = {10_000: "10,000", 50_000: "50,000", 10**6: "1 million", 10**7: "10 million"}
CHUNK = 10**6
BASE_SPEC = {"time": "t", "event": {"column": "level", "sigma": 2}}
PERSISTENCE = {"name": "persistence", "column": "level", "kind": "value", "at": "issue"}
GATED = {"models": [PERSISTENCE | {"horizon": 1}], "gate": {"min_skill": -9, "horizons": [1]}}
"""A gate needs a model, so the command line scores one too."""
TARGETS = {
    ("histogram", 10**7, "Python"): 50,
    ("histogram", 10**7, "HTTP"): 25,
    ("default", 10**6, "Python"): 8,
    ("default", 10**6, "HTTP"): 5,
}


def run_comparisons() -> Iterator[Comparison]:
    with TemporaryDirectory() as name, run_server(Path(name, "store")) as server:
        directory, client = Path(name), fanobound.Client(server.url)
        for rows in SIZES:
            path = write_red_noise_table(directory / f"{rows}.parquet", rows, columns=8)
            yield from _compare_interfaces(path, rows, client)


def write_red_noise_table(path: Path, rows: int, columns: int) -> Path:
    """Write red noise and a nonlinear function of three of its columns. Return `path`."""
    rng, state, writer = np.random.default_rng(rows), np.zeros((columns, 1)), None
    for start in range(0, rows, CHUNK):
        shocks = rng.standard_normal((columns, min(CHUNK, rows)))
        x, state = lfilter([np.sqrt(1 - 0.93**2)], [1, -0.93], shocks, zi=state)
        level = x[0] + np.tanh(2 * x[1]) * x[2] / 2
        features = {f"x{index}": column for index, column in enumerate(x)}
        table = pa.table({"t": start + np.arange(len(level)), "level": level} | features)
        table = table.append_column("chance", [1 / (1 + np.exp(8 - 4 * level))])
        writer = writer or pq.ParquetWriter(path, table.schema, use_dictionary=False)
        writer.write_table(table)
    writer.close()
    return path


def _compare_interfaces(path: Path, rows: int, client: fanobound.Client) -> Iterator[Comparison]:
    table, dataset = pq.read_table(path).combine_chunks(), client.datasets.upload(path)
    x = [table[f"x{index}"].to_numpy() for index in range(8)]
    level = table["level"].to_numpy()
    event = level >= level.mean() + 2 * level.std()
    jobs = {
        "histogram": (
            "3 observables, 100 horizons",
            _build_spec(3, horizons=100) | {"estimator": "histogram", "precision": 0.1},
            "a `numpy.histogramdd` loop",
            lambda: _run_histogram_loop(x[:3], event),
            "numpy",
        ),
        "default": (
            "8 observables",
            _build_spec(8, horizons=1),
            "5-fold scikit-learn boosting",
            lambda: _run_boosting(x, event),
            "sklearn.ensemble, sklearn.model_selection",
        ),
    }
    for estimator, (shape, spec, alternative, peer, imports) in jobs.items():
        job = f"{estimator} estimator, {SIZES[rows]} rows, {shape}"
        theirs = measure_seconds(peer, repeats=3 if rows < 10**6 else 1)
        interfaces = {
            "Python": partial(fanobound.audit, table, spec),
            "HTTP": partial(client.audit, dataset, spec),
        }
        for interface, run in interfaces.items():
            target = TARGETS.get((estimator, rows, interface), 2)
            yield Comparison(
                f"{job}: {interface}", alternative, measure_seconds(run), theirs, target
            )
        theirs += measure_script_seconds(imports, parquet_path=path)
        ours = measure_seconds(partial(run_check_command, path, spec | GATED))
        yield Comparison(f"{job}: command line", "the same, as a script", ours, theirs, 2)


def _build_spec(observables: int, horizons: int) -> dict:
    names = [f"x{index}" for index in range(observables)]
    return BASE_SPEC | {"observables": names, "horizons": list(range(1, horizons + 1))}


def run_check_command(path: Path, request: dict) -> None:
    (spec := path.with_suffix(".json")).write_text(json.dumps(request))
    process = subprocess.run(
        [PROGRAM, "check", path, "--spec", spec], capture_output=True, text=True
    )
    if process.returncode == 2:
        raise RuntimeError(process.stderr)


def _run_histogram_loop(x: list[np.ndarray], event: np.ndarray) -> None:
    """The minimum error alone, with no interval."""
    edges = [np.arange(c.min(), c.max() + 0.1 * c.std(), 0.1 * c.std()) for c in x]
    for lead in range(1, 101):
        counts, _ = np.histogramdd([*(c[:-lead] for c in x), event[lead:]], [*edges, [0, 0.5, 1]])
        np.minimum(counts[..., 0], counts[..., 1]).sum()


def _run_boosting(x: list[np.ndarray], event: np.ndarray) -> None:
    model = HistGradientBoostingClassifier(random_state=0)
    cross_val_predict(
        model, np.column_stack(x)[:-1], event[1:], cv=KFold(5), method="predict_proba"
    )
