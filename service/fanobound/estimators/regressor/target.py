"""An event as a threshold on a continuous quantity, a number of rows ahead."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from fanobound.alignment.features import Feature
from fanobound.alignment.series_scaling import scale_from_thresholds
from fanobound.estimators.classifier.features import Scaler, fit_scalers
from fanobound.estimators.sample import sample_evenly
from fanobound.estimators.task import PredictionTask
from fanobound.timeline.positions import compute_median_step, to_tick_count
from fanobound.timeline.timeline import Timeline

_MIN_SEARCH_ROWS = 32
"""A label is compared with the observables at least this many rows ahead."""
_MIN_PROXY_RECALL = 0.8
"""The fraction of the events that a column must identify to be a proxy for a label."""


@dataclass(frozen=True)
class Quantity:
    """A column, scaled to about unit variance and signed so that events are high values."""

    key: Hashable
    """Equal for events that can share a fitted model."""
    values: np.ndarray = field(compare=False)
    sign: int
    scaler: Scaler = field(compare=False)

    def read_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.scale_values(self.values.take(rows))

    def scale_values(self, values: np.ndarray) -> np.ndarray:
        scaled = self.sign * self.scaler(values)
        return np.where(np.isnan(values), np.nan, scaled).astype(np.float32)


@dataclass(frozen=True)
class ThresholdTarget:
    """The event that `quantity` exceeds `threshold` at the lead or, if `within`, up to it."""

    quantity: Quantity
    threshold: float
    lead: int
    """In time steps; 0 if the horizon is not a whole number of them."""
    within: bool


def find_target(task: PredictionTask) -> ThresholdTarget | None:
    """Return the task's event as a threshold, or None if it has no varying quantity."""
    pairs, timeline = task.pairs, task.pairs.timeline
    steps = to_tick_count(timeline.grid, pairs.lead) / compute_median_step(timeline)
    lead = round(steps) if abs(steps - round(steps)) < 0.01 else 0
    within = pairs.is_indexed_by_issue
    rule, event = pairs.target.rule, pairs.target.event
    key: Hashable
    if rule is None or (values := pairs.target.quantity) is None:
        if not (proxy := _find_proxy_target(task, lead)):
            return None
        key, values, sign, level, lead, within = proxy
    elif rule.is_shared:
        key, sign, level = event.column, rule.sign, rule.levels[0]
    else:
        key, sign, level = (event.column, event.name), rule.sign, 0.0
        values = scale_from_thresholds(Feature("", values), timeline, rule.row_thresholds).values
    if not (scalers := fit_scalers(values[task.sample_timeline(20_000)])):
        return None
    quantity = Quantity(key, values, sign, scalers[-1])
    threshold = float(quantity.scale_values(np.array([level]))[0])
    return ThresholdTarget(quantity, threshold, lead, within)


def convert_to_slices(row_count: int, timeline: Timeline) -> float:
    """Return about how many time slices `row_count` rows of one series cover."""
    fraction = row_count * compute_median_step(timeline) / (timeline.grid.last_tick + 1)
    return fraction * len(timeline.rows_in_slice)


def _find_proxy_target(task: PredictionTask, lead: int) -> tuple | None:
    """Search for an observable that, shifted and thresholded, reproduces the label.

    Return its index, values, sign, threshold, shift and whether it is a window maximum. Only this
    selection uses the outcomes of all folds.
    """
    pairs, sample, last_row = task.pairs, task.sample, len(task.pairs.timeline) - 1
    shifts = np.arange(1, min(max(_MIN_SEARCH_ROWS, lead), 256) + 1)[:, None]
    event_rows = task.filter_available(
        pairs.issue_lookback.get_source_rows(sample.rows[sample.event]), len(shifts)
    )
    event_rows = (event_rows[sample_evenly(len(event_rows), 300)] + shifts).clip(max=last_row)
    all_rows = (task.sample_timeline(3000, len(shifts)) + shifts).clip(max=last_row)
    if not (event_rows.size and all_rows.size):
        return None
    rank = int((1 - task.data.base_rate) * (all_rows.shape[1] - 1))
    best_recall, proxy = _MIN_PROXY_RECALL + (1 - _MIN_PROXY_RECALL) * task.data.base_rate, None
    for index, variable in enumerate(task.observables):
        if variable.is_categorical or variable.lag is not None:
            continue
        for sign, within in ((1, False), (1, True), (-1, False), (-1, True)):
            samples = [np.fmax(sign * variable.values[r], -np.inf) for r in (event_rows, all_rows)]
            at_events, overall = map(np.maximum.accumulate, samples) if within else samples
            levels = np.partition(overall, rank, axis=1)[:, rank, None]
            recalls = (at_events > levels).mean(axis=1) * np.isfinite(levels[:, 0])
            if recalls[shift := int(recalls.argmax())] > best_recall:
                level, best_recall = sign * float(levels[shift, 0]), recalls[shift]
                proxy = index, variable.values, sign, level, shift + 1, within
    return proxy
