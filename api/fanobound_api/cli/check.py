"""`fanobound check`: an audit and its gate, as a step in CI."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fanobound_api.cli.terminal import parse_name_values, print_message, print_result

EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}

DataArgument = Annotated[
    Path,
    Argument(
        metavar="DATA", help="Outcomes, observables, forecasts: a file, a directory or a glob."
    ),
]
ReadOption = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=VALUE",
        help="An option for reading DATA, or FILE:NAME=VALUE for a file that the spec names.",
    ),
]
HtmlOption = Annotated[Path | None, Option(dir_okay=False, help="Write the report here.")]


def run_check(
    data: DataArgument,
    spec: Annotated[
        Path, Option(exists=True, dir_okay=False, help="The audit, in JSON, YAML or TOML.")
    ],
    server: Annotated[
        str | None,
        Option(
            metavar="URL", help="Audit on this service. Its key is read from FANOBOUND_API_KEY."
        ),
    ] = None,
    timeout: Annotated[float, Option(min=0, help="Seconds to wait for the service's job.")] = 3600,
    read: ReadOption = None,
    tag: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A tag, besides those of the spec.")
    ] = None,
    json: Annotated[Path | None, Option(dir_okay=False, help="Write the result here.")] = None,
    junit: Annotated[Path | None, Option(dir_okay=False, help="Write JUnit XML here.")] = None,
    markdown: Annotated[
        Path | None, Option(dir_okay=False, help="Write a summary for a pull request here.")
    ] = None,
    html: HtmlOption = None,
    save_challenger: Annotated[
        Path | None, Option(dir_okay=False, help="Write the challenger here, for `predict`.")
    ] = None,
    mlflow: Annotated[
        bool, Option("--mlflow", help="Log to the MLflow run MLFLOW_RUN_ID, or to a new one.")
    ] = False,
) -> None:
    """Audit a file and apply the spec's gate.

    Exits 0 on a pass, 1 on a fail, 2 on bad input or any error, and 3 if inconclusive.
    """
    from fanobound.gate.rules import add_default_gate, get_gate_result
    from fanobound.gate.spec_file import read_spec
    from fanobound.spec.challenger import check_can_save
    from fanobound.spec.request import AuditSpec
    from fanobound_api.cli import auditing, outputs

    if mlflow:
        from fanobound.tracking import log_to_mlflow, require_mlflow

        require_mlflow()
    original = read_spec(spec)
    tags = original.tags | parse_name_values("--tag", tag)
    gated_spec = add_default_gate(AuditSpec.from_fields(original, tags=tags))
    if save_challenger:
        check_can_save(gated_spec)
        gated_spec = AuditSpec.from_fields(gated_spec, save_challenger=True)
    elif gated_spec.save_challenger and not (server or mlflow):
        print_message(
            "The spec sets save_challenger, but no file is written without --save-challenger."
        )
        gated_spec = AuditSpec.from_fields(gated_spec, save_challenger=False)
    if gated_spec.gate and not original.gate:
        rule = gated_spec.gate.model_dump_json(exclude_unset=True)
        print_message(f"The spec has no gate, so the default applies: {rule}")
    inputs = auditing.AuditInputs.from_spec(data, gated_spec, spec.parent, read)
    # A failed model that replaced its baseline would pass when the job is run again.
    baselines = [spec.parent / gated_spec.baseline_audit] if gated_spec.baseline_audit else []
    outputs.prepare_paths(
        [json, junit, markdown, html, save_challenger],
        inputs=[spec, *baselines, *inputs.files.values()],
    )

    if server is None:
        result = auditing.audit_in_process(inputs)
    else:
        result = auditing.audit_on_server(inputs, server, timeout)
    gate = result.gate = get_gate_result(result)
    outputs.write_result(result, data.name, json=json, junit=junit, markdown=markdown, html=html)
    print_result(result)
    if save_challenger:
        auditing.write_challenger(result, save_challenger, server)
        print_message(f"Saved the challenger to {save_challenger}.")
    if mlflow:
        print_message(f"Logged to MLflow run {log_to_mlflow(result)}.")
    raise typer.Exit(EXIT_CODES[gate.outcome])
