"""Selection of the latest version of each row, by the request's `as_of`."""

import numpy as np

from fanobound.alignment.row_filters import select_rows
from fanobound.alignment.time_matching import mask_superseded
from fanobound.errors import InputError, assign_field
from fanobound.spec.request import AuditSpec
from fanobound.tables.table import Table
from fanobound.timeline.row_keys import read_keys
from fanobound.timeline.time_columns import read_times


def drop_superseded_rows(table: Table, spec: AuditSpec) -> Table:
    """Return `table` with the latest version of each time and series. A blank one is the oldest."""
    if not spec.as_of:
        return table
    if not spec.time:
        message = "as_of needs time, which tells the rows that are versions of one another."
        raise InputError(message, "missing_field", "time")
    with assign_field("as_of"):
        versions = read_times(table, spec.as_of, spec.model_copy(update={"time_zone": None}))
    with assign_field("time"):
        keys = read_keys(table, spec, spec.time, spec.series, add_lead=True)
    groups = [keys.times.values, *([] if keys.series is None else [keys.series])]
    is_superseded = mask_superseded(np.nan_to_num(versions.values, nan=-np.inf), groups)
    return select_rows(table, ~(is_superseded & keys.times.is_present))
