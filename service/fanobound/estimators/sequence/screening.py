"""A quick test of whether the past, the calendar or the series explain a model's residuals."""

import numpy as np

from fanobound.estimators.sequence.data import SequenceData
from fanobound.estimators.sequence.features import HistoryEncoder, Standardizer
from fanobound.estimators.sequence.transforms import ColumnTransform

_MAX_LAGS = 96
_BLOCK_COUNT = 400
"""An effect on k blocks scores at most √k, so one series or season must span many."""
_MIN_Z_SCORE = 4.3
"""The largest of 300 normal scores exceeds this in 0.5% of tests; of skewed ones, a few percent."""


class MemoryTest:
    """Score tests of features of the past, from which the present values are regressed out."""

    def __init__(self, data: SequenceData) -> None:
        encoder = HistoryEncoder.fit(data, data.quantity)
        history, rows = encoder.encode_rows(data), np.arange(len(data))
        is_average = (np.diff(history.channels, prepend=-1) == 0) & (history.channels >= 0)
        present = np.vstack([history.values, history.indicators[0]], dtype=np.float32)
        lag_count = max(_MAX_LAGS // len(present), 1)
        lags = history.compute_lags(lag_count, rows) + present[:-1].repeat(lag_count, axis=0)
        past = np.vstack([lags, history.features[is_average], history.indicators[1:]])
        past = Standardizer.fit(past[:, :: 1 + len(rows) // 2000]).scale_features(past)
        # A magnitude reveals the effects that are symmetric, such as products and volatility.
        self._data, self._present = data, present
        self._features = self._remove_present(np.vstack([past, np.abs(past)]))
        self._series = np.unique(data.series, return_inverse=True)[1]
        self._is_early = rows - data.series_start < np.bincount(self._series)[self._series] / 2

    def is_significant(self, residuals: np.ndarray) -> bool:
        """Return whether `residuals`, one for each row and 0 where unknown, show a pattern."""
        early_sums = np.bincount(self._series, residuals * self._is_early)
        series_effect = (early_sums - early_sums.mean())[self._series] * ~self._is_early
        return any(_has_correlation(x, residuals) for x in (self._features, series_effect[None]))

    def is_quantity_significant(self, lead: int) -> bool:
        """Return whether the past adds to a linear forecast of the quantity `lead` steps ahead."""
        outcomes = self._data.compute_outcomes(lead, 0, np.arange(len(self._data)))
        scaled = np.nan_to_num(ColumnTransform.fit(outcomes).transform_values(outcomes))
        residuals = self._remove_present(scaled[None].astype(np.float32))[0] * np.isfinite(outcomes)
        return _has_correlation(self._features[: len(self._features) // 2], residuals)

    def _remove_present(self, features: np.ndarray) -> np.ndarray:
        present = self._present
        gram = (present @ present.T).astype(float) + 1e-4 * present.shape[1] * np.eye(len(present))
        features -= np.linalg.solve(gram, present @ features.T).T.astype(np.float32) @ present
        return features


def _has_correlation(features: np.ndarray, residuals: np.ndarray) -> bool:
    """Use sums by block, normalized by their own squares, which allows for autocorrelation."""
    blocks = (
        np.array_split(x, _BLOCK_COUNT, axis=-1) for x in (features, residuals.astype(np.float32))
    )
    sums = np.array([x @ r for x, r in zip(*blocks, strict=True)], float)
    return bool((sums.sum(axis=0) ** 2 > _MIN_Z_SCORE**2 * (sums**2).sum(axis=0) + 1e-6).any())
