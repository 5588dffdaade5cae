"""Row lookups for values that are known only after the request's `delay`."""

import numpy as np

from fanobound.errors import assign_field
from fanobound.spec.leads import Duration
from fanobound.timeline.positions import find_rows_after, shift_times
from fanobound.timeline.timeline import Lookback, Timeline


def find_latest_known(timeline: Timeline, delay: Duration) -> Lookback:
    """Return for each row the newest row of its series that is at least `delay` older."""
    series = timeline.repeat_by_series(np.arange(len(timeline.bounds) - 1, dtype=np.int32))
    with assign_field("delay"):
        cutoffs = shift_times(timeline.grid, timeline.ticks, delay, -1)
    rows = find_rows_after(timeline, series, cutoffs + 1e-6) - 1
    return Lookback(rows >= timeline.bounds[series], rows)
