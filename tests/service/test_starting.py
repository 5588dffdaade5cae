import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from fanobound.errors import InputError
from fanobound.jobs.process_pool import ProcessPool
from fanobound.settings import Settings
from fanobound.store.database import Database, create_engine
from fanobound.store.schema import metadata
from fanobound_migrations import VERSION_TABLE
from support.calls import expect_success
from support.deployments import SKIP_REASON, create_deployment, is_available
from support.servers import Server


def migrate_and_compare(deployment):
    """Migrate the deployment's database, and return its differences from `schema.metadata`."""
    url = deployment.settings.get("FANOBOUND_DATABASE_URL")
    database = Database(Settings(data_dir=deployment.get_data_dir("api"), database_url=url))
    try:
        database.apply_migrations()
        with database.engine.connect() as connection:
            context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
            return compare_metadata(context, metadata)
    finally:
        database.engine.dispose()


def test_migrations_match_schema(empty_deployment):
    assert migrate_and_compare(empty_deployment) == []


def test_foreign_alembic_revision_is_not_modified(empty_deployment):
    empty_deployment.get_data_dir("api").mkdir()
    empty_deployment.execute_sql("CREATE TABLE alembic_version AS SELECT '0001' AS version_num")
    for _ in range(2):
        assert [table.name for _, table in migrate_and_compare(empty_deployment)] == [
            "alembic_version"
        ]
    assert empty_deployment.execute_sql("SELECT * FROM alembic_version") == [("0001",)]


def test_processes_can_start_concurrently(empty_deployment):
    workers = [empty_deployment.create_worker(f"worker{n}").start(until=None) for n in range(3)]
    try:
        for worker in workers:
            worker.wait_for("Warming up")
    finally:
        for worker in workers:
            worker.__exit__()
    assert empty_deployment.execute_sql("SELECT count(*) FROM fanobound_version") == [(1,)]


def test_newer_database_is_rejected_unmodified(empty_deployment):
    empty_deployment.get_data_dir("api").mkdir()
    empty_deployment.execute_sql("CREATE TABLE fanobound_version (version_num text)")
    empty_deployment.execute_sql("INSERT INTO fanobound_version VALUES ('9999')")
    files = {file: file.read_bytes() for file in empty_deployment.get_data_dir("api").iterdir()}
    with pytest.raises(InputError, match="newer fanobound"):
        migrate_and_compare(empty_deployment)
    assert {
        file: file.read_bytes() for file in empty_deployment.get_data_dir("api").iterdir()
    } == files
    with pytest.raises(Exception, match="jobs"):
        empty_deployment.execute_sql("SELECT 1 FROM jobs")


@pytest.mark.skipif(not is_available("postgres"), reason=SKIP_REASON)
def test_database_url_options_are_kept(tmp_path):
    with create_deployment("postgres", tmp_path) as deployment:
        engine = create_engine(deployment.url.set(query={"options": "-csearch_path=audits"}))
        with engine.connect() as connection:
            names = ("search_path", "idle_in_transaction_session_timeout")
            values = [connection.scalar(sa.text(f"SHOW {name}")) for name in names]
        engine.dispose()
    assert values == ["audits", "1min"]


def test_server_stops_while_compiling(tmp_path):
    server = Server(tmp_path / "data", NUMBA_CACHE_DIR=tmp_path / "compiled")
    try:
        with server.start(until="Listening").client() as http:
            expect_success(http.get("/healthz"))
        assert server.stop() == 0
        assert '"level": "error"' not in server.log
    finally:
        server.__exit__()


def test_closed_pool_rejects_work():
    script = f"""
from {ProcessPool.__module__} import {ProcessPool.__name__}, Settings

pool = {ProcessPool.__name__}(Settings())
pool.close()
pool.call("project", int)
"""
    completed = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=300)
    assert b"The service is stopping" in completed.stderr


def test_non_loopback_host_requires_key(empty_deployment):
    # A name that resolves to nothing: were the guard broken, there would be nothing to listen on.
    serve = empty_deployment.start_command("serve", "--host", "not a host")
    assert "fanobound keys create" in serve.communicate()[1]
    assert serve.returncode == 2
