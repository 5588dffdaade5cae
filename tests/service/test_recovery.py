"""Nothing is lost when processes, the database or the disk fail."""

import os
import signal
import subprocess
from contextlib import closing, suppress

import psutil
import pytest
import sqlalchemy as sa

import fanobound
from fanobound.errors import LimitError
from fanobound.jobs.process_pool import ChildCrashError, ChildProcess
from fanobound.jobs.subprocess_tasks import save_table
from fanobound.settings import Settings
from fanobound.store import datasets, jobs, parts, schema
from fanobound.store.heartbeats import Heartbeat
from fanobound.store.store import Store
from support.calls import (
    AUDITS,
    DATASETS,
    KOLMOGOROV,
    LONG_AUDIT,
    LONG_SIMULATION,
    ONE_THREAD,
    ROSSLER,
    SPEC,
    encode_parquet,
    expect_problem,
    expect_success,
    fetch_all_items,
    make_series_table,
    run_job,
    upload_table,
    wait_for_job,
    wait_until_finished,
)
from support.deployments import create_deployment
from support.kills import kill_at_random
from support.servers import wait_until


def test_random_kills_lose_nothing(empty_deployment):
    assert kill_at_random(empty_deployment, kills=3)["jobs"] > 0


def test_audit_resumes_from_parts_after_worker_dies(empty_deployment):
    table, short_timeout = make_series_table(400_000), {"FANOBOUND_HEARTBEAT_TIMEOUT": 5}
    with (
        empty_deployment.create_server("--no-worker", **short_timeout) as api,
        api.client() as http,
        empty_deployment.create_worker(**ONE_THREAD) as killed_worker,
    ):
        job = expect_success(
            http.post(AUDITS, json=LONG_AUDIT | {"dataset": upload_table(http, table)})
        )
        wait_for_job(http, AUDITS, job, lambda job: job["progress"] > 0.1)
        os.killpg(killed_worker.process.pid, signal.SIGKILL)
        # Marks the first part, to show that it is used and not computed again.
        marked = """replace(output, '"group":null', '"group":{"kept":"yes"}')"""
        empty_deployment.execute_sql(
            f"UPDATE parts SET output = {marked} WHERE number = 0".replace(":", r"\:")
        )
        with empty_deployment.create_worker("another"):
            first, *rest = wait_until_finished(http, AUDITS, job)["result"]["horizons"]
    expected = fanobound.audit(table, LONG_AUDIT).model_dump(mode="json")["horizons"]
    assert first == expected[0] | {"group": {"kept": "yes"}}
    assert rest[20:] == expected[21:]


def test_version_change_recreates_parts(tmp_path, monkeypatch):
    with closing(Store(Settings(data_dir=tmp_path, database_url=None, blob_url=None))) as store:
        job = {"id": "job", "project": "", "kind": "audit", "status": "running", "request": ""}
        store.database.write(schema.jobs.insert().values(job))
        parts.create_parts(store, "job", 1)
        parts.complete_part(store, "job", 0, "done", 1.0)
        parts.create_parts(store, "job", 2)
        assert parts.get_outputs(store, "job") == ["done"]
        monkeypatch.setattr(parts, "VERSION", "newer")
        parts.create_parts(store, "job", 2)
        assert parts.list_part_states(store, "job") == [(None, None)] * 2


def test_oversized_result_is_rejected_before_write(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_RESULT_BYTES", 3)
    with closing(Store(Settings(data_dir=tmp_path, database_url=None, blob_url=None))) as store:
        with pytest.raises(LimitError, match="fewer groups"):
            parts.complete_part(store, "job", 0, "long", 1.0)
        with pytest.raises(LimitError), store.database.begin_write() as connection:
            jobs.end_job(connection, "job", "succeeded", result="long")


def test_job_survives_shutdown_and_fails_after_repeated_crashes(empty_deployment):
    with empty_deployment.create_server() as server, server.client() as http:
        done = run_job(http, AUDITS, SPEC | {"dataset": upload_table(http, make_series_table())})
        job = expect_success(http.post(KOLMOGOROV, json=LONG_SIMULATION))
        wait_for_job(http, KOLMOGOROV, job, lambda job: job["status"] == "running")
        os.killpg(server.process.pid, signal.SIGINT)
        assert server.process.wait(60) == 0
        assert empty_deployment.execute_sql(
            "SELECT status FROM jobs WHERE kind = 'kolmogorov'"
        ) == [("running",)]
        assert not empty_deployment.list_scratch_files()

        server.start()
        assert expect_success(http.get(f"{AUDITS}/{done['id']}")) == done

        def kill_child_processes(job):
            for process in psutil.Process(server.process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    # A job that starts before the fork server is ready has a child of its own.
                    if process.ppid() != server.process.pid or "spawn_main" in str(
                        process.cmdline()
                    ):
                        process.kill()
            return job["status"] != "running"

        failed = wait_for_job(http, KOLMOGOROV, job, kill_child_processes)
        assert "out of memory" in failed["error"]["detail"]
        run_job(http, ROSSLER, {"duration": 10})


def test_memory_error_in_child_is_reported_as_crash():
    child = ChildProcess(Settings(), is_preloaded=False)
    with pytest.raises(ChildCrashError):
        child.call(bytearray, 2**62)
    child.kill()


def test_jobs_wait_for_unavailable_storage(tmp_path):
    with (
        create_deployment("sqlite", tmp_path) as deployment,
        deployment.create_server() as server,
        server.client() as http,
    ):
        audit_request = SPEC | {"dataset": upload_table(http, make_series_table(250_000))}
        directory = server.data_dir / "datasets"
        for path, request in ((AUDITS, audit_request), (ROSSLER, {"duration": 10})):
            moved, log_offset = directory.rename(tmp_path / "moved"), len(server.log)
            job = expect_success(http.post(path, json=request))
            server.wait_for("The storage cannot be reached", log_offset)
            moved.rename(directory)
            assert wait_until_finished(http, path, job)["status"] == "succeeded"


@pytest.fixture
def small_disk(empty_deployment):
    directory = empty_deployment.get_data_dir("api")
    directory.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", directory]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("only root can mount a small disk")
    yield directory
    subprocess.run(["umount", "--lazy", directory], check=True)


def test_full_disk_rejects_new_work_and_keeps_accepted_work(empty_deployment, small_disk):
    with empty_deployment.create_server() as server, server.client() as http:
        dataset = upload_table(http, make_series_table())
        expect_problem(
            http.post(DATASETS, content=encode_parquet(make_series_table(1_500_000))), 507
        )
        assert run_job(http, ROSSLER, {"duration": 50_000}, "failed")["error"]["status"] == 507

        fill_disk(small_disk)
        responses = [http.post(AUDITS, json=SPEC | {"dataset": dataset}) for _ in range(60)]
        assert {response.status_code for response in responses} <= {202, 503, 507}
        assert not responses[-1].is_success
        (small_disk / "filler").unlink()

        for accepted in (response.json() for response in responses if response.is_success):
            assert wait_until_finished(http, AUDITS, accepted)["status"] == "succeeded"
        run_job(http, AUDITS, SPEC | {"dataset": dataset})
        assert (
            empty_deployment.list_blobs()
            == {dataset}
            == {item["id"] for item in fetch_all_items(http, DATASETS)}
        )
        wait_until(lambda: not empty_deployment.list_scratch_files())


def fill_disk(disk):
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(24 * 2**20))


def test_full_disk_allows_startup_and_deletion(empty_deployment, small_disk):
    with empty_deployment.create_server("--no-worker") as server, server.client() as http:
        first, second = (upload_table(http, make_series_table(rows)) for rows in (10, 150_000))
        fill_disk(small_disk)
        assert "disk is full" in expect_problem(http.get("/readyz"), 503)
        assert http.delete(f"{DATASETS}/{first}").status_code == 204

        (small_disk / "filler").unlink()
        expect_success(http.get("/readyz"))
        assert server.stop() == 0
        fill_disk(small_disk)
        server.start(until="Listening")
        expect_problem(http.post(DATASETS, content=encode_parquet(make_series_table())), 507)
        assert http.delete(f"{DATASETS}/{second}").status_code == 204
        assert "Traceback" not in server.log


def test_orphaned_blob_is_deleted_after_database_outage(tmp_path):
    with closing(Store(Settings(data_dir=tmp_path, database_url=None, blob_url=None))) as store:
        Heartbeat(store).send_heartbeat()
        new_dataset = save_table(make_series_table(), tmp_path, "table")
        working_engine = store.database.engine
        with datasets.stage_blobs(store, [new_dataset]):
            datasets.delete_orphaned_blobs(store)
            store.database.engine = sa.create_engine(f"sqlite:///{tmp_path}/absent/database")
        store.database.engine = working_engine
        assert len(list((tmp_path / "datasets").iterdir())) == 1
        datasets.delete_orphaned_blobs(store)
        assert not list((tmp_path / "datasets").iterdir())
