"""The commands that run and administer the service."""

from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated

import typer

from fanobound_api.cli.terminal import print_message

if TYPE_CHECKING:
    from fanobound.settings import Settings
    from fanobound.store.database import Database

DataDir = Annotated[
    Path | None,
    typer.Option(help="Where the database and the datasets are kept.  [default: fanobound-data]"),
]

keys = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)


def run_server(
    host: Annotated[str, typer.Option(help="Any but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    data_dir: DataDir = None,
    worker: Annotated[bool, typer.Option(help="Also run jobs in this process.")] = True,
) -> None:
    """Run the HTTP service."""
    _import_server().run_server(_load_settings(data_dir), host, port, worker)


def run_worker(data_dir: DataDir = None) -> None:
    """Run jobs for a service that uses the same database and storage."""
    _import_server().run_worker(_load_settings(data_dir))


@keys.command("create")
def create_key(
    project: Annotated[str, typer.Option(help="The key sees only this project.")] = "default",
    data_dir: DataDir = None,
) -> None:
    """Print a new key. From then on, every request needs one."""
    from fanobound.store import keys

    id, key = keys.create_key(_open_database(data_dir), project)
    print_message(f"Made {id} for project {project}. Keep the key: it cannot be shown again.")
    typer.echo(key)


@keys.command("list")
def list_keys(data_dir: DataDir = None) -> None:
    """Print each key's id, project, date and state."""
    from fanobound.store import keys

    for key in keys.list_keys(_open_database(data_dir)):
        state = "revoked" if key.revoked_at else "active"
        typer.echo(f"{key.id}\t{key.project}\t{key.created_at:%Y-%m-%d}\t{state}")


@keys.command("revoke")
def revoke_key(
    id: Annotated[str, typer.Argument(help="As `keys list` shows it.")], data_dir: DataDir = None
) -> None:
    """Revoke a key, with immediate effect."""
    from fanobound.store import keys

    keys.revoke_key(_open_database(data_dir), id)
    print_message(f"Revoked {id}.")


def _import_server() -> ModuleType:
    from fanobound.jobs.process_pool import start_fork_server

    # The fork server and this import each take seconds, so they run concurrently.
    start_fork_server()
    from fanobound_api import server

    return server


def _load_settings(data_dir: Path | None) -> "Settings":
    from fanobound.settings import Settings

    return Settings(data_dir=data_dir) if data_dir else Settings()


def _open_database(data_dir: Path | None) -> "Database":
    from fanobound.store.database import Database

    database = Database(_load_settings(data_dir))
    database.apply_migrations()
    return database
