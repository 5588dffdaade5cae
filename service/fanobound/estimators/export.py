"""Exports the challenger's out-of-fold forecasts, so that its score can be verified."""

import numpy as np
import pyarrow as pa

from fanobound.alignment.pairs import Pairs
from fanobound.spec.leads import Lead
from fanobound.timeline.positions import to_datetimes


def build_forecast_table(
    pairs: Pairs, rows: np.ndarray, horizon: Lead, columns: dict[str, np.ndarray]
) -> pa.Table:
    """Return `columns` for the pairs at `rows`, after their horizon, series and valid time."""
    timeline, grid, valid = pairs.timeline, pairs.timeline.grid, pairs.get_valid_positions(rows)
    keys = {"horizon": pa.repeat(str(horizon), len(rows))}
    if name := pairs.target.event.name:
        keys["event_name"] = pa.repeat(name, len(rows))
    if timeline.series_names:
        keys["series"] = pa.array(timeline.series_names).take(timeline.get_series(rows))
    if grid.origin.kind == "number":
        keys["time"] = pa.array(grid.origin.values[0] + valid * np.asarray(grid.step))
    else:
        zone = "UTC" if grid.origin.has_zone else None
        keys["time"] = pa.array(to_datetimes(grid, valid), pa.timestamp("us", zone))
    return pa.table(keys | columns)
