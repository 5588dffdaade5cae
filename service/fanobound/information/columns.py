"""Validation against a table's schema, which runs before a job is queued."""

import pyarrow as pa

from fanobound.errors import InputError, LimitError, assign_field
from fanobound.information.requests import DistributionsSpec
from fanobound.tables.table import Table

MAX_VALUES = 250_000_000
"""Rows times columns: a covariance needs all the columns in memory at once."""


def get_column_names(spec: DistributionsSpec) -> list[str]:
    """Return the distinct names in `spec.columns` and `spec.model_columns`, in order."""
    return list(dict.fromkeys(spec.columns + (spec.model_columns or [])))


def get_column_field(spec: DistributionsSpec, name: str) -> str:
    """Return the path of the first field that names the column, such as `model_columns[1]`."""
    field = "columns" if name in spec.columns else "model_columns"
    return f"{field}[{getattr(spec, field).index(name)}]"


def check_columns(spec: DistributionsSpec, table: Table) -> None:
    """Raise InputError if a column of `spec` is unknown or temporal, or the table is too large."""
    names = get_column_names(spec)
    for name in names:
        with assign_field(field := get_column_field(spec, name)):
            if pa.types.is_temporal(table.get_type(name)):
                message = f"Column {name!r} holds times, but {field} must be numeric."
                raise InputError(message, "invalid_column_type")
    for name in spec.missing.keys() - {"*"} if isinstance(spec.missing, dict) else ():
        with assign_field("missing"):
            table.require_column(name)
    if table.row_count * len(names) > MAX_VALUES:
        message = (
            f"{len(names)} columns of {table.row_count:,} rows exceed the limit of {MAX_VALUES:,} "
            "values. Request fewer columns at a time."
        )
        raise LimitError(message, "too_many_values", "columns")
