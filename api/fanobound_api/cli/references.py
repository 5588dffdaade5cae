"""`fanobound rossler`, `kolmogorov` and `paper`: the reference systems, simulated in process."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fanobound
from fanobound.errors import InputError
from fanobound.report.progress import progress_bar
from fanobound_api.cli.terminal import print_message

if TYPE_CHECKING:
    import pyarrow as pa

    from fanobound.systems.reference import Reference

Output = Annotated[Path, typer.Argument(help="The table to write: .parquet, .csv or .json.")]
Spec = Annotated[
    Path | None, typer.Option(help="Also write the paper's audit of it, as .json or .yaml.")
]
Duration = Annotated[float | None, typer.Option(help="The time simulated, in all.")]
Step = Annotated[float | None, typer.Option(help="The time between samples.")]
Seed = Annotated[int | None, typer.Option(help="The same seed gives the same result.")]
Noise = Annotated[float | None, typer.Option(help="Observation noise, in standard deviations.")]
Grid = Annotated[int | None, typer.Option(help="Points to a side; by default a converged grid.")]
Parameter = Annotated[float | None, typer.Option(help="A parameter of the equations.")]


def simulate_rossler(
    output: Output,
    spec: Spec = None,
    duration: Duration = None,
    step: Step = None,
    seed: Seed = None,
    noise: Noise = None,
    a: Parameter = None,
    b: Parameter = None,
    c: Parameter = None,
    horizons: Annotated[
        list[float] | None, typer.Option("--horizon", help="A lead for the baseline. Repeatable.")
    ] = None,
) -> None:
    """Simulate the Rössler system, with logistic forecasts. The defaults are the paper's."""
    _run_simulation(fanobound.rossler, **locals())


def simulate_kolmogorov(
    output: Output,
    spec: Spec = None,
    duration: Duration = None,
    step: Step = None,
    seed: Seed = None,
    noise: Noise = None,
    reynolds: Annotated[float | None, typer.Option(help="The Reynolds number.")] = None,
    forcing_wavenumber: Annotated[int | None, typer.Option(help="The n of sin(ny).")] = None,
    grid: Grid = None,
    trajectories: Annotated[
        int | None, typer.Option(help="Independent runs, spread over the cores.")
    ] = None,
    spin_up: Annotated[float | None, typer.Option(help="The time before the first sample.")] = None,
    snapshots: Annotated[
        str | None,
        typer.Option(metavar="velocity|vorticity", help="Also write this field, beside OUTPUT."),
    ] = None,
    snapshot_step: Annotated[float | None, typer.Option(help="The time between snapshots.")] = None,
) -> None:
    """Simulate Kolmogorov flow. The defaults are the paper's, except for the grid."""
    _run_simulation(fanobound.kolmogorov, **locals())


def draw_paper_figures(
    directory: Annotated[Path, typer.Argument(help="Where to put the figures.")] = Path("figures"),
    duration: Annotated[
        float, typer.Option(min=500, help="The time for which each system is simulated.")
    ] = 50_000,
    seed: Seed = 0,
    grid: Grid = None,
) -> None:
    """Redraw the paper's four figures from fresh simulations."""
    if not find_spec("matplotlib"):
        raise InputError(
            "Drawing needs matplotlib: install fanobound[figures].", "missing_dependency"
        )
    from fanobound.paper.figures import draw_figures

    with progress_bar("Simulating") as progress:
        figures = draw_figures(
            directory, duration=duration, seed=seed or 0, grid=grid, progress=progress
        )
    for path, finding in figures.items():
        typer.echo(f"{path}: {finding}")


def _run_simulation(
    generator: Callable[..., "Reference"], output: Path, spec: Path | None, **fields: Any
) -> None:
    """Run `generator` with the request `fields` that are not None, and write its outputs."""
    from fanobound.tables.export import MEDIA_TYPES
    from fanobound_api.cli import outputs

    _require_suffix(output, list(MEDIA_TYPES))
    if spec:
        _require_suffix(spec, ["json", "yaml", "yml"])
    snapshot_path = (
        output.with_stem(f"{output.stem}-snapshots") if fields.get("snapshots") else None
    )
    outputs.prepare_paths([output, spec, snapshot_path], inputs=[])
    with progress_bar("Simulating") as progress:
        overrides = {name: value for name, value in fields.items() if value is not None}
        reference = generator(progress=progress, **overrides)
    _write_table(reference.table, output)
    if snapshot_path and reference.snapshots:
        _write_table(reference.snapshots, snapshot_path)
    if reference.eddy_time:
        print_message(f"The eddy time is {reference.eddy_time:.3g}.")
    if spec:
        _write_spec(reference.audit.model_dump(mode="json", exclude_defaults=True), spec)
        print_message(f"The paper's audit of it is in {spec}.")


def _require_suffix(path: Path, suffixes: list[str]) -> None:
    if path.suffix[1:] not in suffixes:
        raise InputError(
            f"{path} must end in one of .{', .'.join(suffixes)}.", "unsupported_format"
        )


def _write_table(table: "pa.Table", path: Path) -> None:
    from tempfile import TemporaryDirectory

    import pyarrow.parquet as pq

    from fanobound.tables.export import export_table

    with TemporaryDirectory(dir=path.parent) as directory:
        parquet, exported = Path(directory, "table"), Path(directory, "exported")
        pq.write_table(table, parquet, use_dictionary=False)
        export_table(parquet, exported, path.suffix[1:])  # type: ignore[arg-type]
        exported.replace(path)
    print_message(f"Wrote {table.num_rows:,} rows to {path}.")


def _write_spec(fields: dict[str, Any], path: Path) -> None:
    import json

    from fanobound.gate.spec_file import write_yaml

    text = json.dumps(fields, indent=2) + "\n" if path.suffix == ".json" else write_yaml(fields)
    path.write_text(text, encoding="utf-8")
