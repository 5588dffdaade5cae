"""`fanobound predict`: forecasts by a saved challenger."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, cast

from typer import Argument, Option

from fanobound.errors import InputError
from fanobound_api.cli.terminal import parse_name_values, print_message


def run_predict(
    challenger: Annotated[
        Path,
        Argument(
            metavar="FILE", exists=True, dir_okay=False, help="From `check --save-challenger`."
        ),
    ],
    data: Annotated[
        Path, Argument(metavar="DATA", help="Rows like the audit's: a file, a directory or a glob.")
    ],
    output: Annotated[
        Path, Option(dir_okay=False, help="Write the forecasts here: .parquet, .csv or .json.")
    ],
    start: Annotated[
        str | None, Option("--from", metavar="TIME", help="Forecast from every row since then.")
    ] = None,
    read: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="An option for reading DATA.")
    ] = None,
) -> None:
    """Forecast every audited horizon from each series' newest row, with a saved challenger."""
    import pyarrow.parquet as pq

    from fanobound.forecaster.challenger import load_challenger
    from fanobound.tables.export import MEDIA_TYPES, export_table
    from fanobound.tables.load import load
    from fanobound.tables.options import ExportFormat, ReadOptions
    from fanobound_api.cli.outputs import prepare_paths

    if (format := output.suffix.removeprefix(".").lower()) not in MEDIA_TYPES:
        message = f"--output must end in .parquet, .csv or .json, not {output.name!r}."
        raise InputError(message, "invalid_option")
    prepare_paths([output], inputs=[challenger, data])
    model = load_challenger(challenger)
    table = load(data, ReadOptions.model_validate(parse_name_values("--read", read)))
    forecasts = model.predict(table, start=start)
    with TemporaryDirectory(dir=output.parent) as directory:
        pq.write_table(forecasts, parquet := Path(directory, "forecasts"))
        export_table(parquet, exported := Path(directory, "exported"), cast(ExportFormat, format))
        exported.replace(output)
    for note in table.notes:
        print_message(note)
    blank_count = forecasts.column(forecasts.num_columns - 1).null_count
    blanks = f", of which {blank_count:,} are blank," if blank_count else ""
    print_message(f"Wrote {len(forecasts):,} forecasts{blanks} to {output}.")
