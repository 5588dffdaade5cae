"""`fanobound draft`: a first spec for a file."""

from typing import Annotated

import typer

from fanobound_api.cli.check import DataArgument, ReadOption


def print_draft(
    data: DataArgument,
    event: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that holds the outcome.")
    ] = None,
    read: ReadOption = None,
) -> None:
    """Print a YAML spec drafted from a file's columns.

    Fields that cannot be inferred are marked CHOOSE; `check` rejects the spec until they are set.
    """
    from fanobound.drafting import draft_spec
    from fanobound.tables.load import load
    from fanobound_api.cli.auditing import MAIN_TABLE, parse_read_options

    table = load(data, parse_read_options(read, [MAIN_TABLE])[MAIN_TABLE])
    typer.echo(draft_spec(table, event, data.as_posix()).text.encode(), nl=False)
