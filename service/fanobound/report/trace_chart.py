"""Plots the forecasts of a target against its outcomes over time."""

from fanobound.report.plot import Plot, Point
from fanobound.report.time_axis import TimeAxis
from fanobound.spec.result import Trace


def plot_trace(trace: Trace, column: str, styles: dict[str, str]) -> Plot:
    """Return the plot of `trace`, with the models in `styles`. `column` names the y axis."""
    lines = [("Challenger", "series", trace.challenger)]
    lines += [
        (name, f"{styles[name]} thin", y) for name, y in trace.models.items() if name in styles
    ]
    lines.append(("Outcome", "outcome", trace.outcomes))
    values = [value for _, _, line in lines for value in line]
    low, high, axis = min(values), max(values), TimeAxis(trace.times)
    margin = 0.04 * (high - low) or max(abs(low), 1)
    description = f"Forecasts and outcomes of {column} over time"
    plot = Plot(description, "", column, axis.ticks, high + margin, low - margin)
    positions = list(map(axis.get_position, trace.times))
    for label, style, line in lines:
        plot.add_line(list(map(Point, positions, line)), style, label)
    return plot
