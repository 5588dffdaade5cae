"""Plots one model's error and the minimum error across its audits."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fanobound.report.charts import MARGIN, build_x_ticks, compute_y_max, make_error_point
from fanobound.report.plot import Plot, Point
from fanobound.report.units import Units

if TYPE_CHECKING:
    from fanobound.resources import HistoryEntry, ModelAtHorizon

MAX_CHARTS = 6


def plot_audit_history(newest_first: Sequence[tuple["HistoryEntry", Units]]) -> dict[str, Plot]:
    """Return plots by title, for the most frequently audited units, events and horizons."""
    rows: defaultdict[tuple[str, Units], list[tuple[HistoryEntry, ModelAtHorizon]]] = defaultdict(
        list
    )
    for entry, units in newest_first:
        for row in entry.horizons:
            loss = units.axis_title if units.target else units.title * (units.loss != "cost")
            subject = ", ".join(filter(None, [row.event, loss]))
            title = f"{subject} at" if subject else "At"
            rows[f"{title} horizon {row.horizon}", units].insert(0, (entry, row))
    keys = sorted(rows, key=lambda key: -len(rows[key]))[:MAX_CHARTS]
    return {key[0]: _plot_audits(rows[key], key[1]) for key in rows if key in keys}


def _plot_audits(rows: list[tuple["HistoryEntry", "ModelAtHorizon"]], units: Units) -> Plot:
    """Return the plot of `rows`, evenly spaced because audit times are clustered."""
    padding = max(0.5 / len(rows), MARGIN)
    positions = [padding + n * (1 - 2 * padding) / max(len(rows) - 1, 1) for n in range(len(rows))]
    timestamps = [entry.created_at for entry, _ in rows]
    is_one_day = timestamps[0].date() == timestamps[-1].date()
    labels = [f"{time:%H:%M}" if is_one_day else f"{time.day} {time:%b}" for time in timestamps]
    plot = Plot(
        f"The model's {units.name} and the estimated minimum, in each audit",
        "Audits, oldest first",
        units.axis_title,
        build_x_ticks(positions, labels),
        compute_y_max([e for _, row in rows for e in (row.error, row.minimum_error)], units),
    )
    limits, errors = [], []
    for x, (entry, row) in zip(positions, rows, strict=True):
        limits.append(make_error_point(x, row.minimum_error, units))
        errors.append(make_error_point(x, row.error, units, f"{entry.created_at:%Y-%m-%d %H:%M}"))
    plot.add_band(limits, "area interval", padding=padding)
    suffix = ", at most" * any(row.still_learning for _, row in rows)
    plot.add_line(limits, "minimum", f"Minimum {units.name}{suffix}", padding)
    if not units.target:
        plot.add_line([Point(0, 1), Point(1, 1)], "trivial")
    plot.add_line(errors, "model c0", f"The model's {units.name}")
    plot.add_markers(errors, "model c0")
    return plot
