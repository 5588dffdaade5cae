"""Benchmark the conversion of CSV to Parquet against DuckDB."""

import tempfile
from collections.abc import Iterator
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import duckdb
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.timing import Comparison, measure_seconds
from fanobound import Client
from fanobound.runtime.threads import get_thread_count
from fanobound.tables.convert import convert_to_parquet
from fanobound.tables.options import ReadLimits, ReadOptions
from support.servers import run_server


def write_csv(path: Path, row_count: int) -> None:
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, row_count, 200_000):
            size = min(200_000, row_count - start)
            columns = {
                "time": np.datetime64("2000-01-01", "s") + 60 * np.arange(start, start + size),
                "station": rng.choice(["north", "south", "east", "west"], size),
                "flow": rng.normal(size=size),
                "rain": pa.array(rng.gamma(2, size=size).round(2), mask=rng.random(size) < 0.02),
                "forecast": rng.random(size).round(4),
                "count": rng.integers(0, 1000, size),
            }
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, options)


def convert_with_fanobound(source: Path, target: Path) -> None:
    convert_to_parquet(source, target, name=source.name, options=ReadOptions(), limits=ReadLimits())


def convert_with_duckdb(database: duckdb.DuckDBPyConnection, source: Path, target: Path) -> None:
    database.read_csv(str(source)).write_parquet(str(target))


def measure_peak_megabytes(source: Path, target: Path) -> float:
    """Return the peak RSS in MB of a new process that converts `source`, imports included."""
    peak = 0
    child = get_context("spawn").Process(target=convert_with_fanobound, args=(source, target))
    child.start()
    while child.is_alive():
        peak = max(peak, psutil.Process(child.pid).memory_info().rss)
        child.join(0.01)
    return peak / 1e6


def run_comparisons() -> Iterator[Comparison]:
    """Yield the timings of local conversion and of HTTP upload at three file sizes."""
    settings = {"threads": get_thread_count(), "autoinstall_known_extensions": False}
    with (
        tempfile.TemporaryDirectory() as directory,
        duckdb.connect(config=settings) as database,
        run_server(Path(directory, "store")) as server,
        Client(server.url) as client,
    ):
        source, target = Path(directory, "rows.csv"), Path(directory, "rows.parquet")
        for row_count in (10_000, 1_000_000, 10_000_000):
            write_csv(source, row_count)
            duckdb_seconds = measure_seconds(partial(convert_with_duckdb, database, source, target))
            convert_seconds = measure_seconds(partial(convert_with_fanobound, source, target))
            assert pq.read_metadata(target).num_rows == row_count
            yield Comparison(
                f"CSV of {row_count:,} rows to Parquet",
                "DuckDB, with types from a sample",
                convert_seconds,
                duckdb_seconds,
                target=0.5,
                note=f"peak memory {measure_peak_megabytes(source, target):.0f} MB",
            )
            yield Comparison(
                f"CSV of {row_count:,} rows uploaded and ready: HTTP",
                "DuckDB, with types from a sample",
                measure_seconds(partial(client.datasets.upload, source)),
                duckdb_seconds,
                target=0.5,
                note="ours also sends, hashes and syncs the file",
            )
