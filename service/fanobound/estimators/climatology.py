"""Climatology: the event frequency by series, season and time of day."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, logit

from fanobound.alignment.cells import encode_joint_cells
from fanobound.alignment.episodes import mask_run_starts
from fanobound.alignment.schedule import get_tick_range
from fanobound.estimators.base import Columns, TrainingData, cross_val_predict
from fanobound.predictive import Bernoulli
from fanobound.spec.leads import DAY, HOUR, SECOND
from fanobound.splitters import FOLD_COUNT, Folds, PurgedKFold
from fanobound.timeline.positions import to_datetimes, to_local_datetimes
from fanobound.timeline.timeline import Timeline, count_codes

_SEASON_COUNT = 36
"""Of ten days each. Counts are smoothed over adjacent seasons, for a resolution of a month."""
_SEASON_LENGTH = round(365.2425 * DAY / _SEASON_COUNT)
_SMOOTHER = sum(np.roll(np.eye(_SEASON_COUNT), k, axis=0) * (1 - abs(k) / 3) for k in range(-2, 3))
_PHASES = 2 * np.pi * np.arange(_SEASON_COUNT) / _SEASON_COUNT
_HARMONICS = np.stack(
    [np.ones(_SEASON_COUNT), *(f(k * _PHASES) / k**2 for k in (1, 2) for f in (np.cos, np.sin))]
)
"""A constant, the annual harmonic and, with a smaller prior amplitude, the semiannual one."""
_EFFECTS = "season hour series hour:season series:season series:hour hour:minutes"
"""Main effects and interactions, each fitted to the residuals of the previous ones."""


@dataclass(frozen=True)
class ClimatologyModel:
    """A base rate, shifted by effects that are additive in the log-odds."""

    base_rate: float
    effects: list[tuple[list[int], np.ndarray]]
    """The indices of an effect's columns, and its log-odds indexed by their codes."""

    def predict_distribution(self, columns: Columns) -> Bernoulli:
        p = np.full(len(columns[0]), self.base_rate)
        for indices, table in self.effects:
            codes = [columns[index] for index in indices]
            is_seen = np.all([c < size for c, size in zip(codes, table.shape, strict=True)], axis=0)
            shift = table.take(np.ravel_multi_index(codes, table.shape, mode="clip"))
            p = _shift_logits(p, shift * is_seen)
        return Bernoulli(p)


@dataclass(frozen=True)
class ClimatologyClassifier:
    """A logistic model of categorical columns, with effects shrunk by empirical Bayes."""

    factors: tuple[str, ...]
    """The meaning of each column: "series", "season", "hour" or "minutes"."""
    overdispersion: float = 1.0
    """The variance of an event count, relative to that for independent events."""

    def fit(self, data: TrainingData) -> ClimatologyModel:
        cell, codes = _encode_cells(data.columns)
        pairs, events = (np.bincount(cell, w) for w in (data.weight, data.weight * data.event))
        model = ClimatologyModel(float((events.sum() + 0.5) / (pairs.sum() + 1)), [])
        p = np.full(len(pairs), model.base_rate)
        for names in (effect.split(":") for effect in _EFFECTS.split()):
            if set(names) <= set(self.factors):
                indices, is_seasonal = list(map(self.factors.index, names)), names[-1] == "season"
                shape = [int(codes[index].max()) + 1 for index in indices]
                shape[-1] = _SEASON_COUNT if is_seasonal else shape[-1]
                key = np.ravel_multi_index([codes[index] for index in indices], shape)
                sum_counts = partial(_sum_by_key, key, pairs, events, p)
                shift = self._fit_effect(sum_counts, np.zeros(np.prod(shape)), is_seasonal)
                model.effects.append((indices, shift.reshape(shape)))
                p = _shift_logits(p, shift[key])
        return model

    def _fit_effect(self, sum_counts: Callable, shift: np.ndarray, is_seasonal: bool) -> np.ndarray:
        shift = self._fit_harmonics(sum_counts, shift) if is_seasonal else shift
        sums = sum_counts(shift)
        if (variance := self._estimate_prior_variance(sums[1] - sums[2], sums[3])) <= 0:
            return shift
        if is_seasonal:
            sums = (sums.reshape(-1, _SEASON_COUNT) @ _SMOOTHER).reshape(4, -1)
        (total, observed, expected, _), prior = sums, self.overdispersion / variance
        non_event_ratio = (total - observed + prior) / (total - expected + prior)
        return shift + np.log((observed + prior) / (expected + prior) / non_event_ratio)

    def _fit_harmonics(self, sum_counts: Callable, shift: np.ndarray) -> np.ndarray:
        """Return a ridge fit of `_HARMONICS`, which needs fewer years than separate seasons do."""
        _, observed, expected, variance = sum_counts(shift).reshape(4, -1, _SEASON_COUNT)
        annual = _HARMONICS[1:3].T
        prior = self._estimate_prior_variance((observed - expected) @ annual, variance @ annual**2)
        if prior <= 0:
            return shift
        ridge, size = self.overdispersion / (4 * prior), len(_HARMONICS)
        amplitudes = np.zeros((len(observed), size))
        for _ in range(8):
            _, observed, expected, variance = sum_counts(shift).reshape(4, -1, _SEASON_COUNT)
            hessian = (_HARMONICS * variance[:, None]) @ _HARMONICS.T + ridge * np.eye(size)
            gradient = (observed - expected) @ _HARMONICS.T - ridge * amplitudes
            step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
            amplitudes += step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / 1.5, 1)
            shift = (amplitudes @ _HARMONICS).ravel()
        return shift

    def _estimate_prior_variance(self, residual: np.ndarray, variance: np.ndarray) -> float:
        """Return the method-of-moments estimate of the variance of an effect's true log-odds."""
        excess = np.sum(residual**2 - self.overdispersion * variance)
        return float(excess / (np.sum(variance**2) + 1e-9))


def cross_validate_climatology(
    timeline: Timeline, event: np.ndarray, is_observed: np.ndarray, zone: str | None
) -> np.ndarray | None:
    """Return each row's out-of-fold probability, or None if the base rate is as good.

    `event` and `is_observed`, the mask of observed outcomes, have one entry per timeline row.
    """
    event_rows = np.flatnonzero(event & is_observed)
    has_both_classes = 0 < len(event_rows) < np.count_nonzero(is_observed)
    if not (has_both_classes and (factors := _encode_factors(timeline, zone))):
        return None
    # Rows with the same factors and fold are merged into one weighted row for each outcome.
    row_fold = _assign_folds(timeline, is_observed, event_rows)
    cell, (*codes, fold) = _encode_cells([*factors.values(), row_fold])
    pairs, events = (count_codes(cell[rows], len(fold)) for rows in (is_observed, event_rows))
    outcome, weight = np.repeat([False, True], len(fold)), np.append(pairs - events, events)
    data = TrainingData([np.tile(c, 2) for c in codes], outcome, weight, np.tile(fold, 2))
    # A run of events counts as about one event. The factor 2 allows for varying run lengths.
    run_count = int(np.count_nonzero(mask_run_starts(event_rows, timeline.get_series(event_rows))))
    estimator = ClimatologyClassifier(tuple(factors), 2 * len(event_rows) / run_count - 1)
    folds = Folds(np.arange(FOLD_COUNT), ~np.eye(FOLD_COUNT, dtype=bool))
    probability = cross_val_predict(estimator, data, folds).mean()[: len(fold)]

    def sum_log_loss(p: np.ndarray | float) -> float:
        return -float(np.sum(events * np.log(p) + (pairs - events) * np.log1p(-p)))

    is_better = sum_log_loss(probability) < sum_log_loss(data.base_rate)
    return probability.astype(np.float32).take(cell) if is_better else None


def _assign_folds(timeline: Timeline, is_observed: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Return each row's fold. Under two years, folds are interleaved to cover every season."""
    slices, size, clock = timeline.slices, len(timeline.rows_in_slice), timeline.grid
    counts = [count_codes(slices[rows], size) for rows in (is_observed, events)]
    if clock.origin.kind != "number":
        ends = to_datetimes(clock, np.array(get_tick_range(timeline.ticks, is_observed))).view(
            np.int64
        )
        if FOLD_COUNT < (seasons := int(np.ptp(ends) // _SEASON_LENGTH)) < 2 * _SEASON_COUNT - 1:
            return PurgedKFold(0, seasons).split(counts[0]).test_fold[slices] % FOLD_COUNT
    return PurgedKFold().split(*counts).test_fold[slices]


def _encode_factors(timeline: Timeline, zone: str | None) -> dict[str, np.ndarray]:
    """Return each row's code for each factor that varies."""
    factors = {}
    if (series_count := len(timeline.series_names)) > 1:
        factors["series"] = timeline.repeat_by_series(np.arange(series_count, dtype=np.int32))
    if timeline.grid.origin.kind != "number":
        micros = to_local_datetimes(timeline.grid, timeline.ticks, zone).view(np.int64)
        factors["season"] = (micros // _SEASON_LENGTH % _SEASON_COUNT).astype(np.uint8)
        factors["hour"] = (micros // HOUR % 24).astype(np.uint8)
        factors["minutes"] = (micros % HOUR // (5 * 60 * SECOND)).astype(np.uint8)
    return {name: codes for name, codes in factors.items() if codes.min() < codes.max()}


def _encode_cells(columns: Columns) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return each row's index among the distinct rows of `columns`, and those rows' codes."""
    cell, cell_count = encode_joint_cells(column.astype(np.float32) for column in columns)
    is_used = count_codes(cell, cell_count) > 0
    codes = np.zeros((len(columns), cell_count), np.intp)
    for by_cell, column in zip(codes, columns, strict=True):
        by_cell[cell] = column
    return (np.cumsum(is_used, dtype=np.int32) - 1)[cell], list(codes[:, is_used])


def _sum_by_key(
    key: np.ndarray, pairs: np.ndarray, events: np.ndarray, p: np.ndarray, shift: np.ndarray
) -> np.ndarray:
    """Return the pairs, events, expected events and their variance by key, after `shift`."""
    p = _shift_logits(p, shift[key]) if shift.any() else p
    terms = (pairs, events, pairs * p, pairs * p * (1 - p))
    return np.array([np.bincount(key, term, len(shift)) for term in terms])


def _shift_logits(p: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return expit(logit(p) + shift).clip(1e-6, 1 - 1e-6)
