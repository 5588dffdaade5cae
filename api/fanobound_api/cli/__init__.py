"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import atexit
import gc
from typing import Annotated

import typer

from fanobound_api.cli import check, demo, draft, predict, references, service
from fanobound_api.cli.terminal import CommandGroup

app = typer.Typer(
    name="fanobound",
    cls=CommandGroup,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"fanobound {version('fanobound')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Audit forecasts of rare events against the lowest error that any model could reach."""
    # Imports allocate millions of objects. Collecting cycles takes a third of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


app.command("check")(check.run_check)
app.command("predict")(predict.run_predict)
app.command("draft")(draft.print_draft)
app.command("demo")(demo.run_demo)
app.command("serve")(service.run_server)
app.command("worker")(service.run_worker)
app.command("rossler")(references.simulate_rossler)
app.command("kolmogorov")(references.simulate_kolmogorov)
app.command("paper")(references.draw_paper_figures)
app.add_typer(service.keys, name="keys")
