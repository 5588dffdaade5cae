"""Chart geometry in percent of the frame, so that a chart fits any width without a script."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple


class Point(NamedTuple):
    """A data point, with an optional interval and tooltip."""

    x: float
    y: float | None
    """None leaves a gap in the line."""
    low: float | None = None
    high: float | None = None
    label: str = ""


class Tick(NamedTuple):
    """An axis label and its position, in percent."""

    position: float
    label: str
    is_minor: bool = False
    """Whether the tick is hidden on a narrow screen."""


class Shape(NamedTuple):
    """An SVG path and its CSS classes."""

    path: str
    style: str


class Marker(NamedTuple):
    """A point with an error bar, in percent. `is_clipped` means that it is above the y range."""

    x: float
    y: float
    low: float
    high: float
    is_clipped: bool
    style: str
    label: str


class LegendEntry(NamedTuple):
    """A legend label and the CSS classes of its sample."""

    label: str
    style: str


@dataclass
class Plot:
    """A chart with x from 0 to 1, and y from `bottom` to `top`. Styles are CSS classes."""

    description: str
    x_title: str
    y_title: str
    x_ticks: list[Tick]
    top: float = 1
    bottom: float = 0
    shapes: list[Shape] = field(default_factory=list)
    markers: list[Marker] = field(default_factory=list)
    legend: list[LegendEntry] = field(default_factory=list)

    @property
    def y_ticks(self) -> list[Tick]:
        return [Tick(self._scale_y(y), format_tick(y)) for y in choose_ticks(self.bottom, self.top)]

    def add_line(
        self, points: list[Point], style: str, label: str = "", padding: float = 0
    ) -> None:
        """Add a line. `padding` extends each segment horizontally at both ends."""
        self._add_shape(points, style, label, padding, lambda run: [(p.x, p.y) for p in run])

    def add_band(
        self, points: list[Point], style: str, label: str = "", padding: float = 0
    ) -> None:
        """Add a filled area between each point's `low` and `high`."""

        def get_outline(run: list[Point]) -> list[tuple[float, float | None]]:
            return [(p.x, p.high) for p in run] + [(p.x, p.low) for p in reversed(run)]

        bounded = [p._replace(y=None) if p.low is None else p for p in points]
        self._add_shape(bounded, style, label, padding, get_outline)

    def add_markers(self, points: list[Point], style: str) -> None:
        """Add a marker for each point whose `y` is defined."""
        for x, y, low, high, label in points:
            if y is not None:
                middle, low, high = (self._scale_y(y if v is None else v) for v in (y, low, high))
                marker = Marker(to_percent(x), middle, low, high, y > self.top, style, label)
                self.markers.append(marker)

    def _add_shape(
        self,
        points: list[Point],
        style: str,
        label: str,
        padding: float,
        outline: Callable[[list[Point]], list[tuple[float, float | None]]],
    ) -> None:
        path = ""
        for is_defined, segment in groupby(points, lambda point: point.y is not None):
            if is_defined:
                run = list(segment)
                first, last = run[0], run[-1]
                run = [first._replace(x=first.x - padding), *run, last._replace(x=last.x + padding)]
                vertices = (f"{to_percent(x)},{self._scale_y(y or 0)}" for x, y in outline(run))
                path += "M" + " ".join(vertices)
        if path:
            self.shapes.append(Shape(path, style))
            self.legend += [LegendEntry(label, style)] if label else []

    def _scale_y(self, value: float) -> float:
        return to_percent(1 - min(max((value - self.bottom) / (self.top - self.bottom), 0), 1))


def to_percent(fraction: float) -> float:
    """Return `fraction` in percent, rounded to two decimals."""
    return round(100 * fraction, 2)


def choose_ticks(low: float, high: float, max_count: int = 6) -> list[float]:
    """Return at most `max_count` evenly spaced round numbers from `low` to `high`."""
    unit = 10.0 ** math.floor(math.log10((high - low) / max_count))
    step = next(unit * n for n in (1, 2.5, 5, 10, 25) if (high - low) / (unit * n) < max_count)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]


def format_tick(value: float) -> str:
    """Return `value` with up to six significant digits, and a k, M or G suffix if it is large."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e4, "k")):
        if size <= abs(value) < 1e12:
            return f"{value / (1e3 if suffix == 'k' else size):.6g}{suffix}"
    return f"{value:z.6g}"
