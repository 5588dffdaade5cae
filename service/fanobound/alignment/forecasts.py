"""Conversion of forecast columns to probabilities and alerts, for one event at one lead."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from fanobound.alignment.columns import get_column_field
from fanobound.alignment.events import EventTarget
from fanobound.alignment.features import shift_forward
from fanobound.alignment.forecast_values import PROBABILITY_TOLERANCE
from fanobound.alignment.quantiles import compute_exceedance_probability
from fanobound.alignment.sources import ForecastSource
from fanobound.alignment.thresholds import EventRule
from fanobound.errors import InputError
from fanobound.losses import CostWeightedError
from fanobound.spec.leads import Duration
from fanobound.spec.model import ForecastSpec
from fanobound.timeline.positions import compute_median_step, to_duration, to_tick_count
from fanobound.timeline.timeline import Timeline

MIN_PLAUSIBLE_ERROR = 0.005
"""Under one error per 200 events is implausible for a real forecast of a hard problem."""

ColumnReader = Callable[[], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Forecast:
    """One model's forecasts, by the row that indexes each pair."""

    model: ForecastSpec
    values: np.ndarray
    """Probabilities, alerts, scores or quantities, by the model's kind. NaN is no forecast."""
    alert: np.ndarray
    alert_above: float | None = None
    """None for a score whose threshold is still to be chosen."""
    read_members: ColumnReader | None = None
    """Reads the forecast quantities, where there are any."""
    unmatched_fraction: float = 0.0
    """The fraction of the model's forecasts that match no outcome."""
    unit: str = ""
    """The unit that the model's table declares, if any."""

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def has_forecast(self) -> np.ndarray:
        """Whether each row has a forecast."""
        return self.values == self.values  # Unlike ~isnan, this makes one array.

    def to_ranking_scores(self, rule: EventRule | None) -> np.ndarray:
        """Return scores that are higher where the event is more likely."""
        return (
            rule.to_ranking_scores(self.values)
            if rule and self.model.kind == "value"
            else self.values
        )


def read_forecast(
    sources: list[ForecastSource],
    target: EventTarget,
    lead: Duration,
    timeline: Timeline,
    costs: CostWeightedError,
) -> Forecast:
    """Return one model's forecasts at `lead`: all NaN if guidance lacks that pooled lead."""
    source = next((source for source in sources if source.has_lead(lead)), None)
    if source is None:
        row_count = len(timeline)
        return Forecast(sources[0].model, np.full(row_count, np.nan), np.zeros(row_count, bool))
    model, rule, by_issue = source.model, target.rule, target.is_indexed_by_issue(lead)
    columns: ColumnReader = partial(source.read_columns, lead, by_issue)
    if not model.is_quantitative:
        (values,) = columns()
    elif rule is None:
        values = _compute_center(source, columns())
    else:
        if by_issue:
            columns = partial(
                _compute_window_extremes,
                _find_window_leads(lead, sources, timeline),
                rule,
                timeline,
            )
        values = _reduce_quantities(source, columns(), rule)

    threshold = model.alert_above
    if model.is_quantitative and rule is None:
        alert = np.broadcast_to(False, len(values))
    elif model.is_probabilistic:
        threshold = costs.alert_above if threshold is None else threshold
        alert = values > threshold * (1 + PROBABILITY_TOLERANCE)
    elif model.kind == "score":
        alert = values > (np.inf if threshold is None else threshold)
    else:
        alert = rule.is_event(values) if rule and model.kind == "value" else values == 1
    members = columns if model.is_quantitative else None
    unmatched_fraction = source.compute_unmatched_fraction(lead, by_issue)
    return Forecast(model, values, alert, threshold, members, unmatched_fraction, source.unit)


def _compute_center(source: ForecastSource, columns: Iterator[np.ndarray]) -> np.ndarray:
    """Return the mean of a model's members or quantiles. A blank quantile leaves no forecast."""
    if source.model.quantiles:
        return sum(_check_quantile_order(source, columns), np.zeros(1)) / len(
            source.model.quantiles
        )
    total = count = np.zeros(1)
    for member in columns:
        total, count = total + np.nan_to_num(member), count + ~np.isnan(member)
    return total / np.where(count, count, np.nan)


def _reduce_quantities(
    source: ForecastSource, columns: Iterator[np.ndarray], rule: EventRule
) -> np.ndarray:
    """Return a point forecast as it is, or the event probability of quantiles or an ensemble."""
    if (model := source.model).quantiles:
        return compute_exceedance_probability(
            sorted(model.quantiles), _check_quantile_order(source, columns), rule
        )
    if model.kind == "value":
        return next(columns)
    event_count = member_count = np.zeros(1, np.int16)
    for member in columns:
        event_count = event_count + rule.is_event(member)
        member_count = member_count + ~np.isnan(member)
    return np.where(member_count, event_count / np.maximum(member_count, 1), np.nan)


def _check_quantile_order(
    source: ForecastSource, quantiles: Iterator[np.ndarray]
) -> Iterator[np.ndarray]:
    """Yield `quantiles`, unless most rows cross: which suggests swapped columns."""
    lower = None
    for column in quantiles:
        if lower is not None and (column < lower).sum() > (column >= lower).sum():
            raise InputError(
                f"In most rows, a quantile of model {source.model.name!r} is below that of a "
                "lower level. Check which column has which level.",
                "quantiles_crossed",
                get_column_field(source.model, source.field),
            )
        yield (lower := column)


def _find_window_leads(
    window: Duration, sources: list[ForecastSource], timeline: Timeline
) -> dict[Duration, ForecastSource]:
    """Return the source of each lead in `window`. Every time step needs one, since a quantity
    implies nothing about the rows between its leads.
    """
    grid, model, step = timeline.grid, sources[0].model, compute_median_step(timeline)
    leads = {s: source for source in sources for s in source.leads if 0 < s.length <= window.length}
    # A business day is 1.4 days on average.
    ticks = np.sort([0, *(to_tick_count(grid, lead) for lead in leads)])
    if (is_missing := np.diff(ticks) > 1.45 * step).any():
        raise InputError(
            f"With within, model {model.name!r} needs a forecast for every row of the window, but "
            f"for horizon {window.canonical} it has none at lead "
            f"{to_duration(grid, ticks[is_missing.argmax()] + step).canonical}. Give every lead, "
            "or give the window's own probability or alert.",
            "missing_lead",
            f"{sources[0].field}.horizon",
        )
    if model.quantiles and len(leads) > 1:
        raise InputError(
            f"The quantiles of model {model.name!r} have no joint distribution over leads, so they "
            "give no probability for a window. Remove within, or give an ensemble.",
            "kind_mismatch",
            f"{sources[0].field}.kind",
        )
    return leads


def _compute_window_extremes(
    leads: dict[Duration, ForecastSource], rule: EventRule, timeline: Timeline
) -> Iterator[np.ndarray]:
    """Return each member's most extreme value over `leads`, in the direction of the event."""

    def read_lead(lead: Duration) -> Iterator[np.ndarray]:
        for values in leads[lead].read_columns(lead, True):
            if not len(rule.levels):
                values = (
                    values
                    - shift_forward(timeline.build_lookback(lead), rule.row_thresholds)
                    + rule.row_thresholds
                )
            yield values

    extreme = np.maximum if rule.sign > 0 else np.minimum
    return iter(
        reduce(lambda a, b: list(map(extreme, a, b)), (list(read_lead(lead)) for lead in leads))
    )
