"""The naive forecasts of a quantity: climatology, persistence and seasonal naive."""

from collections.abc import Iterator

import numpy as np

from fanobound.alignment.delays import find_latest_known
from fanobound.alignment.features import shift_backward
from fanobound.alignment.pairs import Pairs
from fanobound.alignment.targets import ContinuousTarget
from fanobound.estimators.cache import KeyedCache
from fanobound.estimators.sample import sample_evenly
from fanobound.quantity_losses import QuantityLoss
from fanobound.spec.leads import DAY, HOUR, ZERO, Duration
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import Reference
from fanobound.splitters import PurgedKFold
from fanobound.timeline.positions import compute_median_step, to_local_datetimes
from fanobound.timeline.timeline import Timeline

_SEASONS = (*(Duration(days * DAY, "microseconds") for days in (1, 7, 364)), Duration(12, "months"))
_MIN_CELL_ROWS = 20
"""A calendar cell needs this many rows on average for its climatology to be tried."""
_MIN_SEASONAL_COVERAGE = 0.5
_MAX_ERROR_SAMPLE = 200_000


class NaiveForecaster:
    """Builds the naive forecasts at any lead, from work that all leads share."""

    def __init__(self, target: ContinuousTarget, timeline: Timeline, spec: AuditSpec) -> None:
        self._target, self._timeline, self._zone = target, timeline, spec.time_zone
        self._delay = spec.get_delay(target.event.column)
        self._is_ordered = bool(spec.time or spec.row_order)
        self._series = timeline.repeat_by_series(np.arange(len(timeline.bounds) - 1))
        self._cache: KeyedCache[np.ndarray] = KeyedCache()

    def predict_actions(
        self, pairs: Pairs, rows: np.ndarray, loss: QuantityLoss
    ) -> dict[Reference, list[np.ndarray]]:
        """Return each reference's actions for the pairs at `rows`: an array for each variant.

        A blank falls back on persistence, and that on climatology.
        """
        power = loss.power
        climatology = self._cache.get_or_compute(power, lambda: self._fit_climatology(power))
        centers: dict[Reference, list[np.ndarray]] = {"climatology": [climatology]}
        fallback = climatology
        if self._is_ordered and (pairs.lead != ZERO or self._delay != ZERO):
            latest = self._cache.get_or_compute("latest", self._find_latest_values)
            latest = shift_backward(find_latest_known(self._timeline, pairs.lead), latest)
            fallback = np.where(np.isnan(latest), climatology, latest)
            centers["persistence"] = [fallback]
        for values in self._iter_seasonal_values(pairs.lead):
            if np.count_nonzero(np.isfinite(values[rows])) >= _MIN_SEASONAL_COVERAGE * len(rows):
                filled = np.where(np.isnan(values), fallback, values)
                centers.setdefault("seasonal_naive", []).append(filled)
        return {
            name: [self._add_spread(center, rows, loss) for center in variants]
            for name, variants in centers.items()
        }

    def _find_latest_values(self) -> np.ndarray:
        """Return the newest value of its series that is known at each row's time."""
        values, starts = self._target.quantity, self._timeline.bounds[self._series]
        values = values[
            np.maximum.accumulate(np.where(np.isnan(values), starts, np.arange(len(values))))
        ]
        return shift_backward(find_latest_known(self._timeline, self._delay), values)

    def _iter_seasonal_values(self, lead: Duration) -> Iterator[np.ndarray]:
        """Yield the value whole seasons before each row, as few as are known at issue time."""
        grid, timeline = self._timeline.grid, self._timeline
        step = compute_median_step(timeline) * grid.step
        for season in _SEASONS if grid.origin.kind != "number" else ():
            is_monthly = grid.origin.kind == "month"
            if season.unit == "months" if is_monthly else season.length > step:
                count = max(np.ceil((lead.length + self._delay.length) / season.length - 1e-9), 1)
                lookback = timeline.build_lookback(season.multiply_by(count))
                yield shift_backward(lookback, self._target.quantity)

    def _fit_climatology(self, power: int) -> np.ndarray:
        """Return each row's out-of-fold mean (`power` 2) or median, in the best calendar cells."""
        values, timeline = self._target.quantity, self._timeline
        fold = PurgedKFold().split(timeline.rows_in_slice).test_fold[timeline.slices]
        center = np.nanmean(values) if power == 2 else np.nanmedian(values)
        best = np.full(len(values), center)
        for cells in self._iter_cells():
            fitted = _predict_cells(values, cells, fold, power)
            fitted = np.where(np.isnan(fitted), best, fitted)
            best = min(best, fitted, key=lambda x: np.nansum(np.abs(x - values) ** power))
        return best

    def _iter_cells(self) -> Iterator[np.ndarray]:
        yield self._series
        if self._timeline.grid.origin.kind == "number":
            return
        times = to_local_datetimes(self._timeline.grid, self._timeline.ticks, self._zone)
        hour, month = times.view(np.int64) // HOUR, times.astype("M8[M]").view(np.int64) % 12
        for codes in (hour % 168, month * 24 + hour % 24):
            distinct, cells = np.unique(self._series * 288 + codes, return_inverse=True)
            if len(cells) >= _MIN_CELL_ROWS * len(distinct):
                yield cells

    def _add_spread(self, center: np.ndarray, rows: np.ndarray, loss: QuantityLoss) -> np.ndarray:
        """Return `center` at `rows`, plus the quantiles of its errors if the loss has several."""
        if len(loss.levels) < 2:
            return center[rows, None]
        errors = self._target.quantity - center
        observed = np.flatnonzero(~np.isnan(errors))
        series = self._series[observed]
        scales = np.bincount(series, np.abs(errors[observed])) / np.bincount(series).clip(1)
        sample = observed[sample_evenly(len(observed), _MAX_ERROR_SAMPLE)]
        standardized = errors[sample] / np.where(scales > 0, scales, 1)[self._series[sample]]
        spread = scales[self._series[rows], None] * np.quantile(standardized, loss.levels)
        return center[rows, None] + spread


def _predict_cells(
    values: np.ndarray, cells: np.ndarray, fold: np.ndarray, power: int
) -> np.ndarray:
    """Return the mean or median of each row's cell over the other folds; NaN if it is empty."""
    order = np.flatnonzero(~np.isnan(values))
    order = order[np.lexsort([values[order], cells[order]])] if power == 1 else order
    predictions, cell_count = np.full(len(values), np.nan), cells.max() + 1
    for index in range(fold.max() + 1):
        if len(train := order[fold[order] != index]):
            counts = np.bincount(cells[train], minlength=cell_count)
            if power == 1:
                centers = values[train.take(np.cumsum(counts) - 1 - counts // 2, mode="clip")]
            else:
                centers = np.bincount(cells[train], values[train], cell_count) / counts.clip(1)
            predictions[fold == index] = np.where(counts, centers, np.nan)[cells[fold == index]]
    return predictions
