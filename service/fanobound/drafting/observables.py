"""Inference of the columns that are available to a model at issue time."""

from itertools import islice, permutations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fanobound.drafting.columns import ColumnSet, match_name
from fanobound.drafting.kinds import PAST
from fanobound.drafting.layout import Layout
from fanobound.drafting.times import is_dated
from fanobound.spec.fields import as_list

MAX_OBSERVABLES = 30

_FUTURE = ".*(tomorrow|next|future|ahead).*"
_COMPARED_ROWS = 20_000


def infer_observables(
    columns: ColumnSet, layout: Layout, leaking: list[str], paired: bool, *, has_models: bool
) -> list[str]:
    """Return the columns that a model may use, except those in `leaking`.

    `paired` means that each row holds its own outcome. With `has_models`, the outcome is never the
    only observable, since the models presumably use more than its last value.
    """
    if "lead_column" in layout.fields or "group_by" in layout.fields:
        return []  # Such a row describes the valid time, not the issue time.
    names = [name for name in _list_candidates(columns) if name not in leaking]
    if layout.event and not paired and (names or not has_models):
        names.append(layout.event)
    return names


def find_leaking_columns(columns: ColumnSet, layout: Layout) -> list[str]:
    """Return the columns whose name refers to the future, or that hold another's next value."""
    names = [*_list_candidates(columns), *filter(None, [layout.event])]
    leaking = {name for name in names if match_name(_FUTURE, name)}
    if keys := as_list(layout.fields.get("time")):
        keys = as_list(layout.fields.get("series")) + keys
        head = {name: columns.table.read_column(name)[:_COMPARED_ROWS] for name in keys}
        decoded = {n: c.cast(getattr(c.type, "value_type", c.type)) for n, c in head.items()}
        order = pc.sort_indices(pa.table(decoded), [(name, "ascending") for name in keys])
        values = {name: columns.read_values(name)[order.to_numpy()] for name in names}
        for first, second in permutations(names, 2):
            is_lag = match_name(PAST, second) or second.startswith(first) or first == layout.event
            if not is_lag and _is_next_value(values[first], values[second]):
                leaking.add(first)
    return [name for name in names if name in leaking]


def _list_candidates(columns: ColumnSet) -> list[str]:
    def is_useful(name: str) -> bool:
        if match_name(r"id|column_\d+", name) and (np.diff(columns.read_values(name)) == 1).all():
            return False
        if match_name("(location|station|site).?name", name) or columns.is_temporal(name):
            return False
        low, high = columns.get_range(name)
        varies = low < high if columns.is_number(name) else columns.read_levels(name)[1:]
        return bool(varies) and not is_dated(columns.table, name)

    return list(islice(filter(is_useful, columns.unclaimed), MAX_OBSERVABLES))


def _is_next_value(first: np.ndarray, second: np.ndarray) -> bool:
    """Compare only rows where `second` changes, since two constant columns always agree."""
    changes = (np.abs(np.diff(second)) > 0) & ~np.isnan(first[:-1])
    return changes.sum() >= 20 and (first[:-1] == second[1:])[changes].mean() > 0.9
