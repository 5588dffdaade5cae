"""Inference of the outcome's column where no name gives it away, and of tables that have none."""

import numpy as np

from fanobound.drafting.columns import ColumnSet, match_name
from fanobound.drafting.kinds import FORECAST, is_tracking
from fanobound.drafting.layout import Layout

_CALENDAR = "season|year|quarter|month|week|day|weekday|day.?of.?(week|year)|hour"
_MAX_COMPARED_COLUMNS = 12


def list_quantities(columns: ColumnSet) -> list[str]:
    """Return the unclaimed numeric columns that vary, except parts of a date."""
    names = (name for name in columns.unclaimed if not match_name(_CALENDAR, name))
    return [name for name in names if np.less(*columns.get_range(name))]


def claim_tracked_column(columns: ColumnSet, layout: Layout) -> str | None:
    """Claim and return the one column that forecasts track, or None.

    Forecasts also track one another, but seldom cover the whole record as the outcome does. Related
    measurements do so too, so a name or the layout must show that the table has forecasts.
    """
    names = list_quantities(columns)[:_MAX_COMPARED_COLUMNS]
    named = [name for name in names if match_name(FORECAST, name)]
    trackers = names if layout.has_leads else named
    counts = {
        name: np.isfinite(columns.read_values(name)).sum()
        for name in names
        if name not in named and any(is_tracking(columns, other, name) for other in trackers)
    }
    fullest = [name for name in counts if counts[name] == max(counts.values())]
    # A forecast of one input, such as wind_forecast beside wind, does not make it the outcome.
    is_named_in_forecast = any(
        name.casefold() in other.casefold() for name in fullest for other in named
    )
    if len(fullest) != 1 or (is_named_in_forecast and len(names) - len(named) > 1):
        return None
    return columns.claim_column(".*", fullest.__contains__)
