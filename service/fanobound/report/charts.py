"""Builds the report's charts of errors, decomposition, reliability and economic value."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fanobound.report.plot import Plot, Point, Tick, to_percent
from fanobound.report.summary import AtHorizon, group_by_model
from fanobound.report.text import format_score, format_score_interval
from fanobound.report.units import Units
from fanobound.schema import ErrorRate, Estimate
from fanobound.spec.leads import Lead
from fanobound.spec.result import AuditResultData, HorizonResult, ModelResult

COLOUR_COUNT = 8
"""The maximum number of models in one chart."""
MAX_Y = 3.0
"""The cap on the y axis, so that one outlier does not compress the other curves."""
MAX_MARKED_HORIZONS = 40
MARGIN = 0.035
WIDE_CHARACTERS, NARROW_CHARACTERS = 110, 34
"""The characters that fit along an axis, on a wide and on a narrow screen."""

_QUARTILES = [Tick(25 * n, f"{n / 4:g}") for n in range(5)]


class Segment(NamedTuple):
    """One component of a bar: its value, and its width in percent."""

    part: str
    value: float
    width: float


class Bar(NamedTuple):
    """The error decomposition of one model at one horizon."""

    horizon: Lead
    model: str
    error: float
    segments: list[Segment]
    fano_position: float | None
    reference_position: float
    note: str


def assign_model_styles(result: AuditResultData) -> dict[str, str]:
    """Return CSS classes by model name, so that a model has the same colour in every chart."""
    names = list(group_by_model(result.horizons))[:COLOUR_COUNT]
    return {name: f"model c{index}" for index, name in enumerate(names)}


def plot_horizon_errors(
    result: AuditResultData, horizons: list[HorizonResult], *, bounds: bool
) -> Plot:
    """Return the errors by horizon for one event. `bounds` adds the Fano and Hellman bounds."""
    labels = [str(horizon.horizon) for horizon in horizons]
    styles = assign_model_styles(result)
    return plot_errors(horizons, labels, "Horizon", styles, result, bounds=bounds)


def plot_errors(
    entries: Sequence[HorizonResult],
    labels: list[str],
    x_title: str,
    styles: dict[str, str],
    result: AuditResultData,
    *,
    bounds: bool = False,
) -> Plot:
    """Return a plot of the models' errors and the limits, with one x position per entry.

    Entries are evenly spaced, since horizons such as 0, 1, 6, 24 suit neither a linear nor a log
    axis.
    """
    is_single = len(entries) == 1
    margin = 0.5 if is_single else MARGIN
    step = (1 - 2 * margin) / max(len(entries) - 1, 1)
    positions = [margin + index * step for index in range(len(entries))]
    # Offset the models horizontally, so that equal errors do not overlap.
    gap = 1 / (len(styles) or 1) if is_single else min(step / 4, MARGIN) / COLOUR_COUNT
    offsets = {name: (index - (len(styles) - 1) / 2) * gap for index, name in enumerate(styles)}
    units = Units.from_result(result)
    references = list(map(units.get_reference_error, entries))
    errors = [m.error for entry in entries for m in entry.models if m.name in styles]
    if result.target:
        errors += [entry.observed.minimum_error for entry in entries]
    plot = Plot(
        f"Each model's {units.name} and the estimated minimum, by {x_title.lower()}",
        x_title,
        units.axis_title,
        build_x_ticks(positions, labels),
        top=compute_y_max(errors, units, max(filter(None, references), default=0)),
    )

    def get_limit_points(bound: str, state: str = "observed") -> list[Point]:
        rates = [_get_reliable_bound(entry, state, bound) for entry in entries]
        return [make_error_point(x, rate, units) for x, rate in zip(positions, rates, strict=True)]

    padding = margin if is_single else min(margin, step / 2)
    minimum = get_limit_points("minimum_error")
    learning = [entry.observed.still_learning for entry in entries]
    # If the estimate has not converged, only errors below its lower bound are unattainable.
    region = [
        p._replace(low=0, high=(p.low or 0) if is_learning else p.y)
        for p, is_learning in zip(minimum, learning, strict=True)
    ]
    plot.add_band(region, "area unreachable", "Below the estimated minimum", padding)
    plot.add_band(minimum, "area interval", padding=padding)
    plot.add_line(
        minimum, "minimum", f"Minimum {units.name}" + ", at most" * any(learning), padding
    )
    if bounds:
        plot.add_line(get_limit_points("fano_bound"), "fano", "Fano bound", padding)
        plot.add_line(get_limit_points("hellman_bound"), "hellman", "Hellman bound", padding)
    full_state = get_limit_points("minimum_error", "full_state")
    plot.add_line(full_state, "full", "Minimum with the full state", padding)
    visible = [y if y and y <= plot.top else None for y in references]
    plot.add_line(list(map(Point, positions, visible)), "trivial", units.reference, padding)
    for name, style in styles.items():
        line = [
            make_error_point(
                x + offsets[name], _get_model_error(name, entry), units, f"{name} at {label}"
            )
            for x, entry, label in zip(positions, entries, labels, strict=True)
        ]
        plot.add_line(line, style, name)
        if len(entries) <= MAX_MARKED_HORIZONS:
            plot.add_markers(line, style)
        else:
            plot.add_band(line, f"area {style}")
            plot.add_markers(_find_isolated_points(line), style)
    return plot


def build_decomposition_bars(rows: Sequence[AtHorizon], units: Units) -> list[Bar]:
    """Return a bar for each row whose error is defined, all on one scale."""
    errors = [(h, m, units.convert_rate(m.error).value) for h, m in rows]
    defined = [(h, m, error) for h, m, error in errors if error is not None]
    maximum = max((max(e, units.get_reference_error(h) or 0) for h, _, e in defined), default=0)
    return [_build_bar(h, m, error, maximum or 1, units) for h, m, error in defined]


def plot_reliability(horizon: HorizonResult, styles: dict[str, str], units: Units) -> Plot | None:
    """Return the reliability diagram, or None if no model has reliability bins."""
    titles = "Forecast probability", "How often the event followed"
    if units.target:
        titles = "Quantile level", "How often the outcome was below that quantile"
    plot = Plot("Reliability", *titles, _QUARTILES)
    plot.add_line([Point(0, 0), Point(1, 1)], "trivial", "Reliable")
    for model in horizon.models:
        if model.name in styles:
            line = [
                _make_estimate_point(b.forecast, b.observed, f"{model.name}, {b.pairs:,} pairs")
                for b in model.reliability
            ]
            plot.add_line(line, styles[model.name], model.name)
            plot.add_markers(line, styles[model.name])
    return plot if plot.markers else None


def plot_economic_value(horizon: HorizonResult, styles: dict[str, str]) -> Plot | None:
    """Return the economic value by cost-loss ratio, or None if there is no curve."""
    titles = "Cost of acting ÷ loss if unprepared", "Share of a perfect forecast's saving"
    plot = Plot("Economic value", *titles, _QUARTILES)
    if not horizon.observed.warning:
        attainable = horizon.observed.economic_value
        line = [_make_estimate_point(v.cost_loss_ratio, v.value) for v in attainable]
        plot.add_line(line, "minimum fano", "The challenger")
    for model in horizon.models:
        if model.name in styles:
            line = [_make_estimate_point(v.cost_loss_ratio, v.value) for v in model.economic_value]
            plot.add_band(line, f"area {styles[model.name]}")
            plot.add_line(line, styles[model.name], model.name)
    return plot if plot.shapes else None


def compute_y_max(
    errors: Sequence[ErrorRate], units: Units | None = None, reference: float = 0
) -> float:
    """Return the upper limit of an axis that shows `errors`: at most `MAX_Y` if it is normalized.

    A target's axis includes the error `reference`, unless that is over `MAX_Y` times the others.
    """
    units = units or Units()
    maximum = max((e.high or e.value or 0 for e in map(units.convert_rate, errors)), default=0)
    if units.target:
        return 1.08 * max(maximum, reference * (reference <= MAX_Y * maximum)) or 1
    return min(max(1.05, maximum + 0.05), MAX_Y)


def build_x_ticks(positions: list[float], labels: list[str]) -> list[Tick]:
    """Return every nth tick, so that labels do not overlap. Narrow screens hide minor ticks."""
    ticks = [Tick(to_percent(x), label) for x, label in zip(positions, labels, strict=True)]
    character_count = len(ticks) * (2 + max(len(tick.label) for tick in ticks))
    stride = math.ceil(character_count / WIDE_CHARACTERS)
    major_stride = math.ceil(character_count / stride / NARROW_CHARACTERS)
    return [tick._replace(is_minor=n % major_stride > 0) for n, tick in enumerate(ticks[::stride])]


def _find_isolated_points(line: list[Point]) -> list[Point]:
    """Return the points between two gaps, which a line would not show."""
    defined = [False, *(p.y is not None for p in line), False]
    return [p for index, p in enumerate(line) if not (defined[index] or defined[index + 2])]


def _get_reliable_bound(horizon: HorizonResult, state: str, bound: str) -> ErrorRate | None:
    limits = getattr(horizon, state)
    return getattr(limits, bound) if limits and not limits.warning else None


def _get_model_error(name: str, horizon: HorizonResult) -> ErrorRate | None:
    return model.error if (model := horizon.model(name)) else None


def make_error_point(x: float, rate: ErrorRate | None, units: Units, label: str = "") -> Point:
    """Return `rate` in `units` as a point at `x`, or a gap if `rate` is None."""
    if rate is None:
        return Point(x, None)
    y = units.convert_rate(rate)
    return Point(x, y.value, y.low, y.high, f"{label}: {units.format_rate(rate)}")


def _make_estimate_point(x: float, estimate: Estimate, label: str = "") -> Point:
    label = f"{label}: {format_score(estimate.value)} {format_score_interval(estimate)}"
    return Point(x, estimate.value, estimate.low, estimate.high, label)


def _build_bar(
    horizon: HorizonResult, model: ModelResult, error: float, maximum: float, units: Units
) -> Bar:
    split, reference = model.decomposition, units.get_reference_error(horizon) or 0
    position = to_percent(reference / maximum)
    if horizon.observed.warning or split.model is None or not horizon.trivial_error:
        segment = Segment("unknown", error, to_percent(error / maximum))
        return Bar(
            horizon.horizon, model.name, error, [segment], None, position, "no reliable limit"
        )
    by_state = split.unobserved is not None and not (horizon.full_state or horizon.observed).warning
    parts = ["initial_conditions", "unobserved", "model"] if by_state else ["irreducible", "model"]
    segments, remaining = [], error
    for part in parts:
        value = getattr(split, part) * reference / horizon.trivial_error
        # A model below the limit has a negative part; the bar still ends at its error.
        length = max(min(value, remaining), 0)
        segments.append(Segment(part, value, to_percent(length / maximum)))
        remaining -= length
    fano = units.convert_rate(horizon.observed.fano_bound).value
    note = f"own {'≥ ' * horizon.observed.still_learning}{units.format_number(segments[-1].value)}"
    fano_position = None if fano is None else to_percent(fano / maximum)
    return Bar(horizon.horizon, model.name, error, segments, fano_position, position, note)
