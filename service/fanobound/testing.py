"""An assertion that runs an audit's gate in a test."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from fanobound.gate.rules import add_default_gate, get_gate_result
from fanobound.gate.spec_file import find_dataset_files, read_baseline_file, read_spec
from fanobound.local import audit
from fanobound.report.terminal import render_text
from fanobound.result import AuditResult
from fanobound.spec.keywords import AuditFields
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import AuditResultData
from fanobound.tables.options import ReadOptions


def assert_passes(
    table: Any,
    spec: AuditSpec | Mapping[str, Any] | str | os.PathLike[str] | None = None,
    *,
    options: ReadOptions | Mapping[str, Any] | None = None,
    datasets: Mapping[str, Any] | None = None,
    baseline: AuditResultData | None = None,
    **fields: Unpack[AuditFields],
) -> AuditResult:
    """Audit the table, and raise AssertionError unless the gate passes.

    The arguments are those of `audit`, and `spec` may also be the path of a spec file.
    A spec with no gate gets the default one, as in `fanobound check`.
    """
    __tracebackhide__ = True
    spec_directory = Path()
    if isinstance(spec, str | os.PathLike):
        spec_directory, spec = Path(spec).parent, read_spec(spec)
    gated_spec = add_default_gate(AuditSpec.from_fields(spec, **fields))
    result = audit(
        table,
        gated_spec,
        options=options,
        datasets={**find_dataset_files(gated_spec, spec_directory), **(datasets or {})},
        baseline=baseline or read_baseline_file(gated_spec, spec_directory),
    )
    gate = result.gate = get_gate_result(result)
    if gate.outcome != "pass":
        raise AssertionError(f"Gate: {gate.outcome}. {gate.reason}\n\n{render_text(result)}")
    return result
