"""The distributions of a table's columns, and their divergence from a model's columns."""

from typing import Any

import numpy as np
import pyarrow as pa

from fanobound.errors import InputError, assign_field
from fanobound.information import comparison
from fanobound.information.columns import check_columns, get_column_field, get_column_names
from fanobound.information.description import describe_column, resolve_threshold
from fanobound.information.requests import DistributionsSpec
from fanobound.information.results import DistributionsResult
from fanobound.schema import ProgressCallback, ignore_progress
from fanobound.tables.load import load
from fanobound.tables.table import Table
from fanobound.tables.values import read_numeric_column

MAX_MAGNITUDE = 1e50
"""Squares of larger values, and their ratios, could overflow."""


def distributions(
    table: Any,
    spec: DistributionsSpec | dict[str, Any] | None = None,
    *,
    progress: ProgressCallback = ignore_progress,
    **fields: Any,
) -> DistributionsResult:
    """Return the moments, entropies and maximum entropy fits of a table's columns.

    `table` is a path, a data frame, an Arrow table or a dict of arrays. Keyword `fields` replace
    those of `spec`, a `DistributionsSpec`.
    """
    spec = DistributionsSpec.from_fields(spec, **fields)
    table = load(table)
    check_columns(spec, table)
    values = {name: _read_column(table, name, spec) for name in get_column_names(spec)}
    truth = [(name, values[name]) for name in spec.columns]
    model = [(name, values[name]) for name in spec.model_columns or []]

    entropy, diagnostics = comparison.compute_joint_entropy(truth)
    diagnostics = table.diagnostics + diagnostics
    result = DistributionsResult(columns=[], gaussian_entropy=entropy, diagnostics=diagnostics)
    for index, (name, column) in enumerate(truth):
        event = resolve_threshold(spec.event, column) if spec.event.column in (None, name) else None
        result.columns.append(describe_column(name, column, spec.moments, event))
        if model:
            result.model_columns.append(describe_column(*model[index], spec.moments, event))
            result.comparisons.append(comparison.compare_columns(truth[index], model[index]))
        progress((index + 1) / len(truth))
    result.gaussian = comparison.compare_gaussians(truth, model) if model else None
    return result


def _read_column(table: Table, name: str, spec: DistributionsSpec) -> np.ndarray:
    with assign_field(field := get_column_field(spec, name)):
        values = read_numeric_column(table, name, spec.missing)
    if (is_too_large := np.abs(values) > MAX_MAGNITUDE).any():
        row = int(is_too_large.argmax())
        message = (
            f"Column {name!r} has {values[row]:g} in row {row + 1}, outside ±{MAX_MAGNITUDE:g}. "
            "If it is a missing-value code, add it to missing; otherwise rescale."
        )
        raise InputError(message, "value_out_of_range", field)
    if (threshold := spec.event.threshold) is not None and table.get_type(name) == pa.float32():
        # float32(0.2) converts to a float64 slightly above 0.2, which would cross the threshold.
        return np.where(values == np.float32(threshold), threshold, values)
    return values
