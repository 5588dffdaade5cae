"""`python -m benchmarks.first_start` times a new install, from `serve` to its first audit."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import fanobound
from benchmarks.timing import Comparison
from support.servers import Server

EXAMPLES = Path(__file__).parents[1] / "examples"


def run_comparisons() -> Iterator[Comparison]:
    spec = fanobound.read_spec(EXAMPLES / "river.yaml")
    with TemporaryDirectory() as directory:
        server = Server(Path(directory, "data"), NUMBA_CACHE_DIR=Path(directory, "compiled"))
        try:
            start = time.perf_counter()
            with fanobound.Client(server.start(until="Listening").url) as client:
                client.audit(EXAMPLES / "river.csv", spec)
            first_audit_seconds = time.perf_counter() - start
            server.wait_for("Ready")
            ready_seconds = time.perf_counter() - start
        finally:
            server.__exit__()
    yield Comparison(
        "a first start and its first audit",
        "compiling everything",
        first_audit_seconds,
        ready_seconds,
    )


if __name__ == "__main__":
    print(*run_comparisons(), sep="\n")
