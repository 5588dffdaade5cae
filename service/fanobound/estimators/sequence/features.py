"""Features of each row's past: levels, deviations from moving averages, lags and categories."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fanobound.estimators.sequence.data import SequenceData
from fanobound.estimators.sequence.transforms import ColumnTransform
from fanobound.runtime.compiled import jit_loop

_TIME_CONSTANTS = (2.0, 32.0, 8.0, 128.0, 512.0)
"""Of the moving averages, in rows. Wide tables get only the first few."""
_MAX_AVERAGES, _MAX_LAGS, _MAX_COLUMN_LAGS = 48, 192, 96
_ROWS_PER_LAG = 40
_SPIKE_EXTENT, _MAX_SPIKE = 8, 2.5
"""In standard deviations. The lags of a column with larger values are clipped to the second."""
_MAX_VALUE = 100
"""In standard deviations. It leaves room for drift, and bounds the effect of a corrupt value."""
_SCALE_TIME_CONSTANT = 256.0
_MIN_SCALE_DISPERSION = 0.6
"""The standard deviation of the series' log scales above which each gets a scale of its own."""
_MAX_INDICATORS, _MIN_LEVEL_ROWS = 24, 100
"""A level with fewer rows is not encoded: its mean would reveal its own outcomes."""


class Standardizer(NamedTuple):
    """Centres and scales features of shape (features, rows). A constant feature becomes 0."""

    mean: np.ndarray = np.zeros(1, np.float32)
    inverse_std: np.ndarray = np.ones(1, np.float32)

    @classmethod
    def fit(cls, features: np.ndarray) -> Self:
        """Return the standardizer of `features`, which may hold NaN."""
        sample = features[:, :: 1 + features.shape[1] // 20_000].astype(float)
        counts = np.isfinite(sample).sum(axis=1, keepdims=True).clip(1)
        mean = np.nansum(sample, axis=1, keepdims=True) / counts
        std = np.sqrt(np.nansum((sample - mean) ** 2, axis=1, keepdims=True) / counts)
        # A rare value, such as a holiday, must not become a large input.
        std = np.maximum(
            std, np.quantile(np.nan_to_num(np.abs(sample - mean)), 0.99, axis=1, keepdims=True) / 3
        )
        return cls(mean.astype(np.float32), ((std > 1e-9) / (std + 1e-30)).astype(np.float32))

    def scale_features(self, features: np.ndarray) -> np.ndarray:
        """Return the standardized features, with 0 for NaN."""
        scaled = ((features - self.mean) * self.inverse_std).clip(-_MAX_VALUE, _MAX_VALUE)
        scaled[np.isnan(scaled)] = 0
        return scaled


@dataclass(frozen=True)
class History:
    """The transformed observables, shaped (channels, rows), with blanks filled from the past."""

    values: np.ndarray
    scales: np.ndarray
    """The unit of a channel's changes: 1 unless its series differ in scale."""
    features: np.ndarray
    """Continuous features, not yet standardized: shape (features, rows)."""
    channels: np.ndarray
    """The channel of each of `features`, or -1. A channel's first feature is its level."""
    indicators: np.ndarray
    """Features of about unit scale: shape (features, rows)."""
    series_start: np.ndarray
    lag_limits: np.ndarray
    """The largest difference from the present that a lag of each channel shows."""

    def get_reference(self, channel: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the level and the scale of `channel` at `rows`, or 0 and 1 for channel -1."""
        if channel < 0:
            return np.zeros(len(rows)), np.ones(len(rows))
        return self.values[channel, rows], self.scales[channel, rows]

    def compute_lags(self, lag_count: int, rows: np.ndarray) -> np.ndarray:
        """Return each channel's earlier values less its present one: (channels * lags, rows)."""
        lags = np.empty((len(self.values) * lag_count, len(rows)), np.float32)
        for index, (values, scales) in enumerate(zip(self.values, self.scales, strict=True)):
            block = lags[index * lag_count : (index + 1) * lag_count]
            _fill_lags(values, scales, rows, self.series_start[rows], block)
            if np.isfinite(limit := self.lag_limits[index]):
                bound = (limit / scales[rows]).astype(np.float32)
                block.clip(-bound, bound, out=block)
        return lags


@dataclass(frozen=True)
class HistoryEncoder:
    """What `History` needs from the training rows. A channel is a column under one transform."""

    columns: np.ndarray
    """Each channel's column among the observables and `known_ahead`. Channel i is column i."""
    transforms: np.ndarray
    """One `ColumnTransform` for each channel."""
    scale_floors: np.ndarray
    """The lowest scale of each channel, or 0 where all series share one scale."""
    blank_columns: np.ndarray
    levels: np.ndarray
    """The category column and the code of each indicator: shape (indicators, 2)."""
    level_statistics: np.ndarray
    """Rows of a category column, a code, and the quantity's mean and log scale at that level."""

    @classmethod
    def fit(cls, data: SequenceData, transformed_quantity: np.ndarray) -> Self:
        """Return the encoder for the training rows `data`."""
        numeric = [*data.observables, *data.known_ahead]
        transforms = [ColumnTransform.fit(column) for column in numeric]
        floors = [
            _find_scale_floor(data, t.transform_values(c))
            for t, c in zip(transforms, numeric, strict=True)
        ]
        # Sums, such as the water in a catchment, are linear in a skewed column's own units.
        skewed = [i for i, t in enumerate(transforms) if not t.is_linear and len(numeric) <= 8]
        transforms += [ColumnTransform.fit(numeric[index], is_linear=True) for index in skewed]
        floors += [
            _find_scale_floor(data, t.transform_values(numeric[i]))
            for t, i in zip(transforms[len(numeric) :], skewed, strict=True)
        ]
        _, first = np.unique(
            [np.packbits(np.isnan(c)).tobytes() for c in numeric], return_index=True
        )
        levels, statistics = [], []
        for index, codes in enumerate([data.series * data.has_memory, *data.categories]):
            counts = np.bincount(codes[codes >= 0])
            common = np.flatnonzero(counts >= min(_MIN_LEVEL_ROWS, len(data) / 20))
            if len(common) > _MAX_INDICATORS:
                means, stds = _describe_groups(codes, transformed_quantity)
                statistics += [
                    (index, code, means[code], np.log(stds[code] + 0.01)) for code in common
                ]
            elif np.count_nonzero(counts) > 1:
                levels += [(index, code) for code in common]
        return cls(
            np.array([*range(len(numeric)), *skewed], int),
            np.array(transforms).reshape(-1, len(ColumnTransform._fields)),
            np.array(floors),
            np.array([index for index in sorted(first) if np.isnan(numeric[index]).any()], int),
            np.array(levels, int).reshape(-1, 2),
            np.array(statistics).reshape(-1, 4),
        )

    def count_lags(self, row_count: int) -> int:
        """Return how many lags of each channel a linear model of `row_count` rows gets."""
        total = min(_MAX_LAGS, row_count // _ROWS_PER_LAG)
        return min(total // max(len(self.columns), 1), _MAX_COLUMN_LAGS)

    def encode_rows(self, data: SequenceData) -> History:
        """Return the features of every row of `data`, each from that row and earlier ones."""
        numeric = [*data.observables, *data.known_ahead]
        is_first = data.series_start == np.arange(len(data))
        values, scales = np.ones((2, len(self.columns), len(data)))
        features = []
        channels: list[int] = []
        average_count = max(1, _MAX_AVERAGES // max(len(self.columns), 1)) * data.has_memory
        for channel, column in enumerate(self.columns):
            observed = ColumnTransform(*self.transforms[channel]).transform_values(numeric[column])
            observed = observed.clip(-_MAX_VALUE, _MAX_VALUE)
            values[channel] = _compute_average(observed, is_first, 1.0)
            features.append(values[channel].astype(np.float32))
            if floor := self.scale_floors[channel]:
                changes = np.where(is_first, np.nan, np.abs(observed - np.roll(values[channel], 1)))
                scales[channel] = (
                    _compute_average(changes, is_first, _SCALE_TIME_CONSTANT, 1.0) + floor
                )
                features.append(np.log(scales[channel], dtype=np.float32))
            faster = values[channel]
            for time_constant in sorted(_TIME_CONSTANTS[:average_count]):
                slower = _compute_average(observed, is_first, time_constant)
                features.append(((faster - slower) / scales[channel]).astype(np.float32))
                faster = slower
            channels += [channel] * (len(features) - len(channels))
        categories = [data.series * data.has_memory, *data.categories]
        indicators = [np.ones(len(data)), *np.nan_to_num(data.calendar)]
        indicators += [np.isnan(numeric[column]) for column in self.blank_columns]
        indicators += [categories[column] == code for column, code in self.levels]
        for column in np.unique(self.level_statistics[:, 0]).astype(int):
            table = self.level_statistics[self.level_statistics[:, 0] == column]
            index = np.searchsorted(table[:, 1], categories[column]).clip(max=len(table) - 1)
            is_encoded = table[index, 1] == categories[column]
            features += list(
                np.where(is_encoded, table[index, 2:].T, table[:, 2:].mean(axis=0)[:, None])
            )
        stacked = np.array(features, np.float32).reshape(-1, len(data))
        channels += [-1] * (len(features) - len(channels))
        return History(
            values,
            scales,
            stacked,
            np.array(channels, int),
            np.array(indicators, np.float32),
            data.series_start,
            np.where(
                ColumnTransform(*self.transforms.T).extent > _SPIKE_EXTENT, _MAX_SPIKE, np.inf
            ),
        )


def _describe_groups(codes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the standard deviation of `values` for each code."""
    is_valid, size = (codes >= 0) & np.isfinite(values), codes.max(initial=0) + 1
    counts, sums, squares = (
        np.bincount(codes[is_valid], values[is_valid] ** power, size) for power in range(3)
    )
    means = sums / counts.clip(1)
    return means, np.sqrt((squares / counts.clip(1) - means**2).clip(0))


def _find_scale_floor(data: SequenceData, values: np.ndarray) -> float:
    changes = np.where(np.diff(data.series_start) == 0, np.abs(np.diff(values)), np.nan)
    scales = _describe_groups(data.series[1:], changes)[0]
    scales = scales[scales > 0]
    if len(scales) < 2 or np.log(scales).std() < _MIN_SCALE_DISPERSION:
        return 0.0
    return 0.2 * float(np.quantile(scales, 0.1))


def _compute_average(
    values: np.ndarray, is_first: np.ndarray, time_constant: float, default: float = 0.0
) -> np.ndarray:
    """Return the exponential moving average, or `default` before a series' first value."""
    averages = np.empty(len(values))
    _fill_averages(values, is_first, 1 - 1 / time_constant, default, averages)
    return averages


@jit_loop
def _fill_averages(
    values: np.ndarray, is_first: np.ndarray, decay: float, default: float, averages: np.ndarray
) -> None:
    average, weight = default, 0.0
    for row in range(len(values)):
        if is_first[row]:
            average, weight = default, 0.0
        weight *= decay
        if np.isfinite(values[row]):
            weight += 1
            average += (values[row] - average) * (1 / weight)
        averages[row] = average


@jit_loop
def _fill_lags(
    values: np.ndarray, scales: np.ndarray, rows: np.ndarray, starts: np.ndarray, lags: np.ndarray
) -> None:
    for lag in range(len(lags)):
        for index in range(len(rows)):
            row = rows[index]
            lags[lag, index] = (values[max(row - lag - 1, starts[index])] - values[row]) / scales[
                row
            ]
