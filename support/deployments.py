"""An empty deployment on either backend, and the processes that run on it."""

import os
import secrets
import shlex
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import obstore
import psutil
import sqlalchemy as sa
from obstore.store import S3Store

from support.servers import PROGRAM, Process, Server, build_environment

BACKENDS = ("sqlite", "postgres")
SKIP_REASON = "no PostgreSQL and S3 servers: `source .ci/services` starts them"


SPARE_POSTGRES = "FANOBOUND_TEST_SPARE_POSTGRES"
"""The environment variable with the URL of a PostgreSQL server that may be stopped and frozen."""


def is_available(backend):
    return backend == "sqlite" or {"FANOBOUND_TEST_POSTGRES", "FANOBOUND_TEST_S3"} <= set(
        os.environ
    )


class Deployment:
    """SQLite and local files. Its processes share one data directory."""

    def __init__(self, directory):
        self.directory = directory
        self.settings = {}
        self.url = f"sqlite:///{directory}/shared/fanobound.db"

    def get_data_dir(self, machine):
        return self.directory / "shared"

    def create_server(self, *arguments, machine="api", **settings):
        return Server(self.get_data_dir(machine), *arguments, **self.settings | settings)

    def create_worker(self, machine="worker", **settings):
        return Process(self.get_data_dir(machine), "worker", **self.settings | settings)

    def start_command(self, *arguments, machine="api"):
        return subprocess.Popen(
            [PROGRAM, *arguments, "--data-dir", self.get_data_dir(machine)],
            env=build_environment(self.settings),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def create_key(self, project):
        return self.start_command("keys", "create", "--project", project).communicate()[0].strip()

    def execute_sql(self, statement, **parameters):
        engine = sa.create_engine(self.url, poolclass=sa.NullPool)
        with engine.begin() as connection:
            result = connection.execute(sa.text(statement), parameters)
            return result.all() if result.returns_rows else None

    def list_blobs(self):
        return {name.partition(".")[0] for name in self._list_blob_names()}

    def _list_blob_names(self):
        return [file.name for file in (self.directory / "shared" / "datasets").iterdir()]

    def delete_blob(self, id):
        (self.directory / "shared" / "datasets" / f"{id}.parquet").unlink()

    def replace_blob(self, id, content):
        (self.directory / "shared" / "datasets" / f"{id}.parquet").write_bytes(content)

    def list_scratch_files(self):
        directories = self.directory.glob("*/scratch")
        return [
            name for directory in directories for *_, names in os.walk(directory) for name in names
        ]


class PostgresDeployment(Deployment):
    """PostgreSQL and S3. Each machine has its own data directory."""

    def __init__(self, directory, url):
        self.directory, self.url = directory, url
        s3 = urlsplit(os.environ["FANOBOUND_TEST_S3"])
        blob_url = f"s3:/{s3.path}/{url.database}"
        s3_options = {
            "endpoint_url": f"http://{s3.hostname}:{s3.port}",
            "access_key_id": s3.username,
            "secret_access_key": s3.password,
            "region": "us-east-1",
        }
        self._bucket = S3Store.from_url(blob_url, client_options={"allow_http": True}, **s3_options)
        self.settings = {f"AWS_{name.upper()}": value for name, value in s3_options.items()} | {
            "FANOBOUND_BLOB_URL": blob_url,
            "FANOBOUND_DATABASE_URL": url.render_as_string(hide_password=False),
        }

    def get_data_dir(self, machine):
        return self.directory / machine

    def _list_blob_names(self):
        return [entry["path"] for entry in obstore.list(self._bucket).collect()]

    def delete_blob(self, id):
        obstore.delete(self._bucket, f"{id}.parquet")

    def replace_blob(self, id, content):
        obstore.put(self._bucket, f"{id}.parquet", content)


def _get_pg_ctl_command():
    return shlex.split(os.environ["FANOBOUND_TEST_SPARE_PG_CTL"])


@contextmanager
def stop_spare_postgres():
    subprocess.run([*_get_pg_ctl_command(), "stop", "--mode", "immediate"], check=True)
    try:
        yield
    finally:
        subprocess.run([*_get_pg_ctl_command(), "start"], check=True)


@contextmanager
def freeze_spare_postgres():
    command = _get_pg_ctl_command()
    pid_file = Path(command[command.index("-D") + 1], "postmaster.pid")
    postmaster = psutil.Process(int(pid_file.read_text().split()[0]))

    def signal_processes(signal_number):
        postmaster.send_signal(signal_number)
        for process in postmaster.children():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal_number)

    signal_processes(signal.SIGSTOP)
    try:
        yield
    finally:
        signal_processes(signal.SIGCONT)


@contextmanager
def create_deployment(backend, directory, postgres="FANOBOUND_TEST_POSTGRES"):
    if backend == "sqlite":
        yield Deployment(directory)
        return
    url = sa.make_url(os.environ[postgres]).set(drivername="postgresql+psycopg")
    admin = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    name = f"test_{secrets.token_hex(6)}"
    with admin.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    try:
        yield PostgresDeployment(directory, url.set(database=name))
    finally:
        with admin.connect() as connection:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
