"""PostgreSQL under restarts, freezes, pooling, shared schemas and restricted roles."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import sqlalchemy as sa

from fanobound.errors import InputError
from fanobound.jobs.engine import Engine
from fanobound.settings import Settings
from fanobound.store import postgres
from fanobound.store.database import CONNECTION_ERRORS
from fanobound.store.store import Store
from support.calls import (
    AUDITS,
    LONG_AUDIT,
    ONE_THREAD,
    ROSSLER,
    SPEC,
    expect_problem,
    expect_success,
    fetch_all_items,
    make_series_table,
    run_job,
    upload_table,
)
from support.deployments import (
    SKIP_REASON,
    SPARE_POSTGRES,
    create_deployment,
    freeze_spare_postgres,
    is_available,
    stop_spare_postgres,
)
from support.servers import find_free_port, wait_until

pytestmark = pytest.mark.skipif(not is_available("postgres"), reason=SKIP_REASON)


@pytest.fixture
def database(tmp_path):
    with create_deployment("postgres", tmp_path) as deployment:
        yield deployment


def open_store(directory, url):
    """Run the database steps of a process's startup."""
    text = url if isinstance(url, str) else url.render_as_string(hide_password=False)
    with closing(Store(Settings(data_dir=directory, database_url=text, blob_url=None))) as store:
        Engine(store)


def test_job_survives_database_restart(tmp_path):
    with (
        create_deployment("postgres", tmp_path, SPARE_POSTGRES) as deployment,
        deployment.create_server(**ONE_THREAD) as server,
        server.client() as http,
        ThreadPoolExecutor() as pool,
    ):
        request = LONG_AUDIT | {"dataset": upload_table(http, make_series_table(400_000))}
        future = pool.submit(run_job, http, AUDITS, request)
        wait_until(lambda: any(job["progress"] for job in fetch_all_items(http, AUDITS)))
        with stop_spare_postgres():
            expect_success(http.get("/healthz"))
            expect_problem(http.get("/readyz"), 503)
            expect_problem(http.get(AUDITS), 503)
            assert "fanobound_database_up 0.0" in http.get("/metrics").text
            server.wait_for("The database cannot be reached")
        assert len(future.result()["result"]["horizons"]) == 300
        run_job(http, ROSSLER, {"duration": 10})
        assert deployment.url.password not in server.log


def test_startup_waits_for_database_and_shutdown_does_not(tmp_path):
    with create_deployment("postgres", tmp_path, SPARE_POSTGRES) as deployment:
        server = deployment.create_server()
        try:
            with stop_spare_postgres():
                server.start(until="Waiting for the database")
            server.wait_for("Ready")
            with freeze_spare_postgres(), server.client() as http, ThreadPoolExecutor() as pool:
                ready, metrics = pool.map(http.get, ["/readyz", "/metrics"])
                assert "database" in expect_problem(ready, 503)
                assert "fanobound_database_up 0.0" in metrics.text
                assert server.stop() == 0
        finally:
            server.__exit__()


def test_unresponsive_statement_times_out(database, monkeypatch):
    monkeypatch.setattr(postgres, "STATEMENT_TIMEOUT", 1)
    engine = postgres.create_engine(database.url)
    with pytest.raises(CONNECTION_ERRORS, match="did not respond"), engine.connect() as connection:
        connection.exec_driver_sql("SELECT pg_sleep(30)")
    with engine.connect() as connection:
        assert connection.scalar(sa.select(1)) == 1
    engine.dispose()


def test_ping_detects_frozen_database(tmp_path, monkeypatch):
    monkeypatch.setattr(postgres, "PING_TIMEOUT", 0.5)
    with create_deployment("postgres", tmp_path, SPARE_POSTGRES) as deployment:
        engine = postgres.create_engine(deployment.url.set(query={"connect_timeout": "2"}))
        engine.connect().close()
        with freeze_spare_postgres(), pytest.raises(CONNECTION_ERRORS, match="connection timeout"):
            engine.connect()


def test_pgoptions_is_applied(database, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-cwork_mem=7MB -cidle_in_transaction_session_timeout=9s")
    engine = postgres.create_engine(database.url)
    with engine.connect() as connection:
        names = ("work_mem", "idle_in_transaction_session_timeout")
        assert [connection.scalar(sa.text(f"SHOW {name}")) for name in names] == ["7MB", "9s"]
    engine.dispose()


def test_multi_host_url_uses_available_host(database, tmp_path):
    url = database.url.render_as_string(hide_password=False)
    open_store(tmp_path, url.replace("@", f"@127.0.0.1:{find_free_port()},"))
    assert database.execute_sql("SELECT count(*) FROM jobs") == [(0,)]


def test_invalid_url_fails_immediately_with_cause(database, tmp_path):
    for url, expected_message in [
        (database.url.set(password="wrong"), "password authentication failed"),
        (database.url.set(database="absent"), "does not exist"),
        ("postgresql://127.0.0.1:port/audits", "must look like"),
    ]:
        with pytest.raises(InputError, match=expected_message):
            open_store(tmp_path, url)


def test_restricted_role_error_names_required_grants(database, tmp_path):
    role = database.url.database
    database.execute_sql(f"CREATE ROLE {role} LOGIN PASSWORD 'secret'")
    url = database.url.set(username=role, password="secret")
    try:
        for grant in ("GRANT CREATE ON SCHEMA public TO", "CREATE SCHEMA dbos AUTHORIZATION"):
            with pytest.raises(InputError, match=grant):
                open_store(tmp_path, url)
            database.execute_sql(f"{grant} {role}")
        open_store(tmp_path, url)
    finally:
        database.execute_sql(f"DROP OWNED BY {role} CASCADE")
        database.execute_sql(f"DROP ROLE {role}")


def test_foreign_table_is_not_modified(database, tmp_path):
    database.execute_sql("CREATE TABLE jobs AS SELECT 'theirs' AS name")
    with pytest.raises(InputError, match="Another application"):
        open_store(tmp_path, database.url)
    database.execute_sql("CREATE SCHEMA AUTHORIZATION CURRENT_USER")
    open_store(tmp_path, database.url)
    assert database.execute_sql("SELECT * FROM public.jobs") == [("theirs",)]


@contextmanager
def run_pgbouncer(url):
    """Yield the URL of a PgBouncer in transaction mode, which keeps no session state."""
    port = find_free_port()
    with TemporaryDirectory() as name:
        (directory := Path(name)).chmod(0o755)
        (directory / "users").write_text(f'"{url.username}" "{url.password}"\n')
        (directory / "ini").write_text(
            f"[databases]\n* = host={url.host} port={url.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"pool_mode = transaction\nauth_type = scram-sha-256\nauth_file = {directory}/users\n"
        )
        user = ["--user", "nobody"] if os.geteuid() == 0 else []
        command = [os.environ["FANOBOUND_TEST_PGBOUNCER"], "--quiet", *user, directory / "ini"]
        with subprocess.Popen(command) as process:
            try:
                yield url.set(port=port).render_as_string(hide_password=False)
            finally:
                process.kill()


def test_audits_run_through_pgbouncer(database):
    with (
        run_pgbouncer(database.url) as url,
        database.create_server(FANOBOUND_DATABASE_URL=url) as server,
        server.client() as http,
        ThreadPoolExecutor(4) as pool,
    ):
        request = SPEC | {"dataset": upload_table(http, make_series_table())}
        list(pool.map(lambda _: run_job(http, AUDITS, request), range(12)))
        assert len(fetch_all_items(http, AUDITS)) == 12
        assert '"level": "error"' not in server.log
