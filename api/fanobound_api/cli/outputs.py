"""The files that a command writes."""

from datetime import UTC, datetime
from pathlib import Path

from fanobound.errors import InputError
from fanobound.report.junit import render_junit
from fanobound.report.markdown import render_markdown
from fanobound.report.summary import describe_information, list_action_lines
from fanobound.spec.result import AuditResultData


def prepare_paths(targets: list[Path | None], inputs: list[Path]) -> None:
    """Create the directories of `targets` before the audit, and reject a path that is in use."""
    used_paths = {path.resolve() for path in inputs}
    for target in filter(None, targets):
        if target.resolve() in used_paths:
            raise InputError(f"{target} is already an input or an output.", "output_conflict")
        used_paths.add(target.resolve())
        target.parent.mkdir(parents=True, exist_ok=True)


def write_result(
    result: AuditResultData,
    data_name: str,
    *,
    json: Path | None = None,
    junit: Path | None = None,
    markdown: Path | None = None,
    html: Path | None = None,
) -> None:
    """Write `result` in each format that has a path. `data_name` appears in the title."""
    title = f"Audit of {data_name}"
    if json:
        json.write_text(result.model_dump_json(indent=2) + "\n", encoding="utf-8")
    if junit and result.gate:
        notes = [*result.notes, describe_information(result), *list_action_lines(result)]
        junit.write_text(render_junit(result.gate, notes), encoding="utf-8")
    if markdown:
        markdown.write_text(render_markdown(result, title), encoding="utf-8")
    if html:
        from fanobound.report.html import render_report

        html.write_text(render_report(result, title, made_at=datetime.now(UTC)), encoding="utf-8")
