"""Monte Carlo forecasts from a one-step transition model with resampled residuals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from fanobound.estimators.base import predict_by_fold
from fanobound.estimators.regressor.crossfit import convert_to_logits
from fanobound.estimators.regressor.regression import Regression, RegressionData

_f = np.float32
_CHUNK_SIZE = 1024
"""Runs that advance together: few enough to fit in the CPU cache."""
_STAGES = ((6, 8.0, 0.3), (24, 3.0, 0.12))
"""After two runs per row: the additional runs, the maximum distance from the threshold in standard
deviations, and the maximum fraction of rows. Doubling the runs lowered errors by under 0.01.
"""
_MIN_STAGE_ROWS = 8000
"""A stage may always refine this many rows, whatever their fraction."""
_BANDWIDTH = 0.35
"""The kernel bandwidth around each run, as a fraction of the ensemble's standard deviation."""


class TransitionModel:
    """A regression from the inputs to a later state, and to the quantity at each row until then.

    The inputs are `state_count` states, then `flag_count` missing-value indicators that apply at
    issue time only, then constants.
    """

    def __init__(
        self, regression: Regression, validation: RegressionData, state_count: int, flag_count: int
    ) -> None:
        self._regression, self._state_count, self._flag_count = regression, state_count, flag_count
        mean, scale = regression(validation.x)
        # Residual vectors are resampled whole, to keep their distribution and correlations.
        errors = np.nan_to_num((validation.y - mean) / scale)[:state_count]
        self._innovations = np.hstack([errors, np.zeros((state_count, 1), _f)]).T.copy()
        # States are clipped, because the regression cannot extrapolate.
        self._bound = np.abs(validation.x[:state_count]).max(axis=1, initial=1, keepdims=True) + 1

    def simulate_runs(
        self, x: np.ndarray, lead: int, within: bool, run_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the quantity's mean and scale `lead` rows ahead, or at its peak if `within`.

        The shape is (2, run_count, rows). Runs come in antithetic pairs.
        """
        state_count, x = self._state_count, np.tile(x, run_count)
        stride, indices = len(self._regression.linear) - state_count, np.arange(x.shape[1])
        peak = np.full((2, len(indices)), -np.inf, _f)
        for remaining in range(lead, 0, -stride):
            mean, scale = self._regression(x)
            if within or remaining <= stride:
                step = mean[state_count:][:remaining].argmax(axis=0) if within else remaining - 1
                output = state_count + step
                current = np.stack([mean[output, indices], scale[output, indices]])
                peak = np.where(current[0] > peak[0], current, peak)
            draws = rng.integers(len(self._innovations), size=len(indices) // 2)
            noise = self._innovations.take(draws, axis=0)
            state = mean[:state_count] + scale[:state_count] * np.vstack([noise, -noise]).T
            np.clip(state, -self._bound, self._bound, out=x[:state_count])
            x[state_count : state_count + self._flag_count] = 0
        return peak.reshape(2, run_count, -1)


@dataclass(frozen=True)
class MonteCarloForecast:
    """Simulates from each row of `x` with the model that `fold` assigns to that row."""

    models: list[TransitionModel]
    fold: np.ndarray
    x: np.ndarray
    lead: int
    within: bool
    seed: int

    def predict_logits(self, threshold: float) -> np.ndarray:
        """Return the log-odds of exceeding `threshold`, Gaussian and empirical: shape (2, rows)."""
        rows = np.arange(len(self.fold))
        runs = self._simulate_rows(rows, 2)
        logits = _compute_logits(runs, threshold)
        median_variance = np.median(_compute_variance(runs))
        for run_count, max_distance, max_fraction in _STAGES:
            # A few runs may agree by chance, so their variance is shrunk towards the median.
            variance = _compute_variance(runs) + 2 * median_variance / runs.shape[1]
            distance = np.abs(runs[0].mean(axis=0) - threshold) / np.sqrt(variance)
            max_rows = max(int(max_fraction * len(self.fold)), _MIN_STAGE_ROWS)
            nearest = np.argsort(distance, kind="stable")[:max_rows]
            nearest = np.sort(nearest[distance[nearest] < max_distance])
            rows = rows[nearest]
            runs = np.hstack([runs[:, :, nearest], self._simulate_rows(rows, run_count)])
            logits[:, rows] = _compute_logits(runs, threshold)
        return logits

    def _simulate_rows(self, rows: np.ndarray, run_count: int) -> np.ndarray:
        def simulate_chunk(fold: int, indices: np.ndarray) -> np.ndarray:
            rng = np.random.default_rng([self.seed, run_count, indices[0]])
            x = self.x.take(rows[indices], axis=1)
            return self.models[fold].simulate_runs(x, self.lead, self.within, run_count, rng)

        chunk_size = _CHUNK_SIZE // run_count
        return predict_by_fold(self.fold[rows], simulate_chunk, (2, run_count), chunk_size)


def _compute_variance(runs: np.ndarray) -> np.ndarray:
    return runs[0].var(axis=0) + np.square(runs[1]).mean(axis=0)


def _compute_logits(runs: np.ndarray, threshold: float) -> np.ndarray:
    margins, variance = runs[0] - _f(threshold), _compute_variance(runs)
    z = margins / np.sqrt(runs[1] ** 2 + _BANDWIDTH**2 * variance)
    empirical = logit(expit(convert_to_logits(z), dtype=float).mean(axis=0).clip(1e-9, 1 - 1e-9))
    gaussian = convert_to_logits(margins.mean(axis=0) / np.sqrt(variance))
    return np.stack([gaussian, empirical], dtype=_f)
