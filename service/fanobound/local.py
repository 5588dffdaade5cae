"""An audit in the caller's own process."""

from collections.abc import Mapping
from typing import Any, Unpack

from fanobound.auditing import Audit
from fanobound.errors import InputError
from fanobound.result import AuditResult
from fanobound.schema import ProgressCallback, ignore_progress
from fanobound.spec.keywords import AuditFields
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import AuditResultData
from fanobound.tables.load import load
from fanobound.tables.options import ReadOptions


def audit(
    table: Any,
    spec: AuditSpec | Mapping[str, Any] | None = None,
    *,
    options: ReadOptions | Mapping[str, Any] | None = None,
    datasets: Mapping[str, Any] | None = None,
    baseline: AuditResultData | None = None,
    progress: ProgressCallback = ignore_progress,
    **fields: Unpack[AuditFields],
) -> AuditResult:
    """Return the limits of forecasting an event, and each model's verdict against them.

    Args:
        table: A file, folder or glob; a pandas, Polars or Arrow table; or a dict of arrays.
        spec: The request. Keyword `fields` make one, or replace some of its fields.
        options: How to read `table`, where it leaves something in doubt, such as `date_order`.
        datasets: The tables that the request names. `load` reads one with options of its own.
        baseline: The earlier audit that the gate names.
        progress: Called with the fraction of the work that is done.
    """
    spec = AuditSpec.from_fields(spec, **fields)
    if spec.baseline_audit and baseline is None:
        raise InputError(
            f"gate.baseline {spec.baseline_audit!r} is not one of the models, and no earlier "
            "audit was passed as baseline.",
            "unknown_baseline",
            "gate.baseline",
        )
    tables = {name: load(data) for name, data in (datasets or {}).items()}
    run = Audit(spec, load(table, ReadOptions.from_fields(options)), tables)
    data_model = run.build_result(run.evaluate_horizons(range(len(run.tasks)), progress), baseline)
    result = AuditResult(**dict(data_model))
    if spec.save_challenger:
        result._challenger_forecasts = run.export_challenger_forecasts()
        result._challenger = run.fit_challenger(result)
    return result
