"""`python -m benchmarks.frozen` times a busy server whose PostgreSQL has been frozen."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Comparison, measure_seconds
from support.calls import KOLMOGOROV, LONG_SIMULATION, expect_problem, expect_success, wait_for_job
from support.deployments import SPARE_POSTGRES, create_deployment, freeze_spare_postgres


def run_comparisons() -> Iterator[Comparison]:
    with (
        TemporaryDirectory() as directory,
        create_deployment("postgres", Path(directory), SPARE_POSTGRES) as deployment,
        deployment.create_server() as server,
        server.client() as http,
    ):
        wait_for_job(
            http,
            KOLMOGOROV,
            expect_success(http.post(KOLMOGOROV, json=LONG_SIMULATION)),
            lambda job: job["progress"],
        )
        with freeze_spare_postgres():
            response_seconds = measure_seconds(
                lambda: expect_problem(http.get("/readyz"), 503), repeats=1
            )
            shutdown_seconds = measure_seconds(server.stop, repeats=1)
    yield Comparison(
        "/readyz says 503, with PostgreSQL frozen", "10 s", response_seconds, 10, target=1
    )
    yield Comparison(
        "SIGTERM ends the server, with PostgreSQL frozen", "30 s", shutdown_seconds, 30, target=1
    )


if __name__ == "__main__":
    print(*run_comparisons(), sep="\n")
