"""`python -m benchmarks.kills [sqlite|postgres] [KILLS]` checks that kills lose nothing."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from support.deployments import create_deployment
from support.kills import kill_at_random


def main(backend="sqlite", kills=200):
    with (
        TemporaryDirectory() as directory,
        create_deployment(backend, Path(directory)) as deployment,
    ):
        print(f"{backend}: nothing lost", kill_at_random(deployment, int(kills)))


if __name__ == "__main__":
    main(*sys.argv[1:])
