"""Pivoting of ensembles and quantiles from one row per member or level to one column each."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from fanobound.alignment.columns import get_key_columns
from fanobound.alignment.features import read_quantity
from fanobound.alignment.row_filters import mask_unmatched_rows
from fanobound.errors import InputError, LimitError, assign_field, format_list
from fanobound.schema import Diagnostic
from fanobound.spec.fields import MAX_MEMBERS
from fanobound.spec.model import ForecastSpec
from fanobound.spec.request import AuditSpec
from fanobound.tables.source import clean_names
from fanobound.tables.table import Table
from fanobound.tables.values import read_category_column
from fanobound.timeline.row_keys import group_rows


def pivot_to_wide(
    table: Table, model: ForecastSpec, field: str, spec: AuditSpec
) -> tuple[Table, ForecastSpec, list[Diagnostic]]:
    """Return the wide form of `table`, a copy of `model` that names its columns, and notes.

    `field` is the request path of `model`.
    """
    keys, name = get_key_columns(model, spec), model.column or ""
    row_kind = "level" if model.level_column else "member"
    member = model.member_column or model.level_column or ""
    with assign_field(f"{field}.column"):
        values = read_quantity(mask_unmatched_rows(table, model, field), name, spec.missing)
    rows = np.flatnonzero(~np.isnan(values))
    if not len(rows):
        raise InputError(
            f"Model {model.name!r} has only blanks.", "empty_column", f"{field}.column"
        )
    forecast_codes, _ = group_rows(table, keys)
    codes, labels = read_category_column(table, member)
    diagnostics, quantile_levels = [], []
    if model.level_column:
        used, index = np.unique(codes[rows], return_inverse=True)
        levels = np.array([_parse_level(model, field, labels[c] if c >= 0 else "") for c in used])
        if (is_extreme := levels % 1 == 0).any():
            message = (
                f"The levels 0 and 1 of {model.name!r} are a minimum and a maximum, not "
                "quantiles, and are left out."
            )
            diagnostics.append(Diagnostic(message, "levels_skipped", f"{field}.level_column"))
        rows, index = rows[~is_extreme[index]], index[~is_extreme[index]]
        # By value, since 0.1 and 0.100 are one level.
        distinct, codes = np.unique(levels[~is_extreme]), np.zeros_like(codes)
        codes[rows], quantile_levels = distinct.searchsorted(levels)[index], distinct.tolist()
        if len(quantile_levels) < 2:
            raise InputError(
                f"Model {model.name!r} has only the level {format_list(f'{x:g}' for x in levels)}, "
                "and one quantile gives no probability. Audit it with the kind value, and without "
                "level_column.",
                "kind_mismatch",
                f"{field}.kind",
            )
    cells = forecast_codes[rows] * (len(labels) + 1) + codes[rows] + 1
    _, first, inverse = np.unique(cells, return_index=True, return_inverse=True)
    if (differs := values[rows] != values[rows[first]][inverse]).any():
        conflict = differs.argmax()
        first_row, second_row = map(table.row_number, rows[[first[inverse[conflict]], conflict]])
        raise InputError(
            f"Rows {first_row} and {second_row} give one {row_kind} of "
            f"model {model.name!r} two different forecasts. If the table holds several stations, "
            "name the series; if several models or targets, select one with where.",
            "conflicting_rows",
            f"{field}.where",
        )
    rows = rows[first]
    _, starts, forecast_index = np.unique(
        forecast_codes[rows], return_index=True, return_inverse=True
    )
    rank = codes[rows] if model.level_column else np.arange(len(rows)) - starts[forecast_index]
    if (width := int(rank.max()) + 1) * len(starts) > 20 * len(rows) or width > MAX_MEMBERS:
        raise LimitError(
            f"One forecast of model {model.name!r} has {width:,} members: over {MAX_MEMBERS:,}, "
            "or over 20 times the average.",
            field=f"{field}.{row_kind}_column",
        )
    members = np.full((width, len(starts)), np.nan, values.dtype)
    members[rank, forecast_index] = values[rows]
    names = clean_names([*keys, *(f"{name} {n + 1}" for n in range(width))], [])[len(keys) :]
    columns = {key: table.read_column(key).take(rows[starts]) for key in keys}
    columns |= dict(zip(names, members, strict=True))
    overrides = (
        {"quantiles": dict(zip(quantile_levels, names, strict=True))}
        if model.level_column
        else {"members": names}
    )
    wide_model = model.model_copy(update=overrides | {"where": {}})
    return Table.from_arrow(pa.table(columns)), wide_model, diagnostics


def _parse_level(model: ForecastSpec, field: str, text: str) -> float:
    with suppress(ValueError):
        # Seven decimals remove the error of single precision, and of 3 * 0.05.
        if 0 <= (level := round(float(text), 7)) <= 1:
            return level
    raise InputError(
        f"Model {model.name!r} has the level {text!r} in column {model.level_column!r}, where a "
        "quantile's level lies between 0 and 1. Select the rows of quantiles with where.",
        "out_of_range",
        f"{field}.level_column",
    )
