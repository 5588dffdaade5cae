"""The partition of rows that `group_by` requests."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fanobound.alignment.features import Feature
from fanobound.errors import InputError, LimitError
from fanobound.spec.fields import MAX_GROUPS
from fanobound.spec.leads import Duration
from fanobound.spec.request import AuditSpec
from fanobound.tables.table import Table
from fanobound.tables.values import read_category_column
from fanobound.timeline.positions import shift_times, to_local_datetimes
from fanobound.timeline.timeline import Timeline

SEASONS = ["DJF", "MAM", "JJA", "SON"]


@dataclass(frozen=True)
class Groups:
    """The group index of each timeline row, and each group's values of the `group_by` columns."""

    row_groups: np.ndarray
    labels: list[dict[str, str]]
    features: list[Feature]
    """The categorical features that identify the groups, for the challenger."""

    @cached_property
    def rows(self) -> list[np.ndarray]:
        """The ascending row indices of each group."""
        ends = np.cumsum(np.bincount(self.row_groups))
        return np.split(np.argsort(self.row_groups, kind="stable"), ends[:-1])


def read_groups(table: Table, spec: AuditSpec, timeline: Timeline, lead: Duration) -> Groups:
    """Return the groups of `spec.group_by`. `lead` is the time from a pair's row to its outcome."""
    group_index, features = np.zeros(len(timeline), np.int64), []
    labels: list[dict[str, str]] = [{}]
    for name in spec.group_by:
        if name in table.schema.names:
            codes, levels = read_category_column(table, name)
            if pa.types.is_integer(table.get_type(name)) or pa.types.is_floating(
                table.get_type(name)
            ):
                order = np.argsort(np.array(levels, float))
                codes, levels = np.append(np.argsort(order), -1)[codes], [levels[i] for i in order]
            row_codes = timeline.align_column(np.where(codes < 0, np.nan, codes), name)
            codes = np.nan_to_num(row_codes, nan=len(levels)).astype(int)
            levels = [*levels, "(blank)"]
        else:
            codes, levels = _encode_time_part(name, spec, timeline, lead)
        occupied, group_index = np.unique(group_index * len(levels) + codes, return_inverse=True)
        if len(occupied) > MAX_GROUPS:
            raise LimitError(f"group_by makes {len(occupied):,} groups; the limit is {MAX_GROUPS}.")
        labels = [
            labels[key // len(levels)] | {name: levels[key % len(levels)]} for key in occupied
        ]
        # A held-out year or month never occurs in training, so it is useless as a feature.
        if name not in ("time.year", "time.year_month"):
            features.append(Feature(name, codes.astype(np.float32), is_categorical=True))
    return Groups(group_index.astype(np.int16), labels, features)


def _encode_time_part(
    name: str, spec: AuditSpec, timeline: Timeline, lead: Duration
) -> tuple[np.ndarray, list[str]]:
    grid = timeline.grid
    if grid.origin.kind == "number":
        message = f"group_by {name!r} needs timestamps, but time is in numbers or rows."
        raise InputError(message, "time_type_mismatch")
    valid_times = to_local_datetimes(grid, shift_times(grid, timeline.ticks, lead), spec.time_zone)
    months = valid_times.astype("M8[M]").view(np.int64)
    if name == "time.season":
        return (months + 1) % 12 // 3, SEASONS
    parts = {
        "time.hour": lambda: valid_times.astype("M8[h]").view(np.int64) % 24,
        "time.week": lambda: pc.iso_week(pa.array(valid_times)).to_numpy(),
        "time.month": lambda: months % 12 + 1,
        "time.year": lambda: months // 12 + 1970,
        "time.year_month": lambda: months.view("M8[M]"),
    }
    levels, codes = np.unique(parts[name](), return_inverse=True)
    return codes, list(map(str, levels))
