"""Runs the audit of `fanobound check`, in this process or on a service."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fanobound.errors import InputError
from fanobound.gate.spec_file import find_dataset_files, read_baseline_file
from fanobound.report.progress import progress_bar
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import AuditResultData
from fanobound.tables.options import ReadOptions
from fanobound_api.cli.terminal import parse_name_values, print_message

MAIN_TABLE = ""
"""The key of the main table among the files. No spec can give another table this name."""


@dataclass(frozen=True)
class AuditInputs:
    """A spec and its directory, with the path and read options of each table, keyed by name."""

    spec: AuditSpec
    directory: Path
    files: dict[str, Path]
    options: dict[str, ReadOptions]
    baseline: AuditResultData | None

    @classmethod
    def from_spec(
        cls, data: Path, spec: AuditSpec, directory: Path, read: list[str] | None
    ) -> Self:
        """Return the inputs for the main table `data`. `read` holds the `--read` arguments."""
        files = {MAIN_TABLE: data} | find_dataset_files(spec, directory)
        return cls(
            spec,
            directory,
            files,
            parse_read_options(read, files),
            read_baseline_file(spec, directory),
        )


def parse_read_options(
    arguments: list[str] | None, files: Collection[str]
) -> dict[str, ReadOptions]:
    """Return the read options of each of `files`, from `[FILE:]NAME=VALUE` `arguments`."""
    fields: dict[str, dict[str, str]] = {name: {} for name in files}
    for key, value in parse_name_values("--read", arguments).items():
        file, _, name = key.rpartition(":")
        if file not in fields:
            raise InputError(f"--read names {file!r}, which is not in the spec.", "invalid_option")
        fields[file][name] = value
    return {file: ReadOptions.model_validate(values) for file, values in fields.items()}


def audit_in_process(inputs: AuditInputs) -> AuditResultData:
    """Return the result of auditing `inputs` in this process."""
    from fanobound.local import audit
    from fanobound.tables.load import load

    spec = inputs.spec
    for name in spec.other_datasets:
        if name not in inputs.files:
            message = (
                f"The spec names dataset {name!r}, but {inputs.directory / name} is not a file."
            )
            raise InputError(message, "file_not_found")
    if spec.baseline_audit and not inputs.baseline:
        raise InputError(
            f"The gate's baseline {spec.baseline_audit!r} is not a model in the spec, and "
            f"{inputs.directory / spec.baseline_audit} is not a file.",
            "file_not_found",
            "gate.baseline",
        )
    with progress_bar("Auditing") as progress:
        tables = {name: load(path, inputs.options[name]) for name, path in inputs.files.items()}
        table = tables.pop(MAIN_TABLE)
        return audit(table, spec, datasets=tables, baseline=inputs.baseline, progress=progress)


def audit_on_server(inputs: AuditInputs, url: str, timeout: float) -> AuditResultData:
    """Return the result of auditing `inputs` at `url`, waiting up to `timeout` seconds.

    A dataset or baseline that is not a local file is treated as an id on the service.
    """
    from fanobound.client import Client

    # The service cannot read a local baseline file, so that gate is applied locally.
    spec = inputs.spec.model_copy(update={"gate": None}) if inputs.baseline else inputs.spec
    with Client(url) as client, progress_bar("Auditing") as progress:
        uploaded = {
            name: client.datasets.upload(path, options=inputs.options[name])
            for name, path in inputs.files.items()
        }
        job = client.audits.submit(client.prepare(uploaded.pop(MAIN_TABLE), spec, uploaded))
        print_message(f"Audit {job.id}")
        result = client.audits.result(
            job.id, progress=progress, timeout=timeout, cancel_on_error=True
        )
    if inputs.baseline and inputs.spec.gate:
        from fanobound.gate.rules import apply_gate

        result.gate = apply_gate(inputs.spec.gate, result, inputs.baseline)
    return result


def write_challenger(result: AuditResultData, path: Path, url: str | None) -> None:
    """Write the challenger of `result` to `path`, downloading it if the service at `url` has it."""
    if challenger := getattr(result, "challenger", None):
        challenger.save(path)
    elif url and result.challenger_id:
        from fanobound.client import Client

        with Client(url) as client:
            client.challengers.download(result.challenger_id, path)
    else:
        causes = (d.message for d in result.diagnostics if d.code == "challenger_not_saved")
        raise InputError(next(causes, "The service saved no challenger."), "challenger_not_saved")
