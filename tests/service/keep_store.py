"""Writes a store with this version, for every later one to open. Run it once for each release:

python -m tests.service.keep_store
"""

import json
import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from support.calls import (
    AUDITS,
    DATASETS,
    ROSSLER,
    SPEC,
    expect_success,
    make_series_table,
    run_job,
    upload_table,
)
from support.deployments import Deployment

STORES = Path(__file__).with_name("stores")


def populate_store(deployment):
    key = deployment.start_command("keys", "create", "--project", "kept").communicate()[0].strip()
    with deployment.create_server("--no-worker") as server, server.client(key) as http:
        dataset = upload_table(http, make_series_table(1000))
        request = SPEC | {"dataset": dataset, "tags": {"run": "kept"}, "gate": {"min_skill": 0}}
        with deployment.create_worker() as worker:
            audit = run_job(http, AUDITS, request)["id"]
            reference = run_job(http, ROSSLER, {"duration": 10})["id"]
            worker.stop()
        gate = {"baseline": audit, "max_regression": 0.1}
        queued = expect_success(http.post(AUDITS, json=SPEC | {"dataset": dataset, "gate": gate}))[
            "id"
        ]
        paths = [DATASETS, f"{DATASETS}/{dataset}/data?format=json", f"{AUDITS}?tag=run:kept"]
        paths += [
            f"{AUDITS}/{audit}",
            f"{ROSSLER}/{reference}",
            "/v1/history?model=same&tag=run:kept",
        ]
        replies = {path: expect_success(http.get(path)) for path in paths}
        server.stop()
    return {"key": key, "audit": audit, "queued": queued, "replies": replies}


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        deployment = Deployment(Path(name))
        directory = deployment.get_data_dir("api")
        (directory / "expected.json").write_text(json.dumps(populate_store(deployment)))
        # The reserve is 4 MB of random bytes, which a store writes again when it opens.
        (directory / "reserve").unlink()
        print(shutil.make_archive(str(STORES / version("fanobound")), "zip", directory))
