"""The paper's baseline: logistic regression on one observable, fitted for each lead."""

import numpy as np

from fanobound.estimators.classifier.logistic import fit_ridge, sigmoid

BIN_COUNT = 1024
RIDGE = 1e-3
"""The L2 penalty. It keeps the fit finite under perfect separation, or with no events."""


class LogisticBaseline:
    """Logistic regression that is trained on one trajectory and applied to another.

    Training rows are aggregated in narrow bins of the observable, so a fit's cost is independent of
    their number.
    """

    def __init__(self, observable: np.ndarray, events: np.ndarray) -> None:
        self.mean, self.scale = observable.mean(), observable.std() or 1.0
        standardized = (observable - self.mean) / self.scale
        # The bins are narrowest at the bottom, where a spiky series spends most of its time.
        rescaled = (standardized - standardized.min()) / (np.ptp(standardized) or 1)
        self.bins = (BIN_COUNT * np.sqrt(rescaled)).astype(int)
        self.counts = np.bincount(self.bins)
        self.bin_means = np.bincount(self.bins, standardized) / np.maximum(self.counts, 1)
        self.event_rows = np.flatnonzero(events)

    def predict_proba(self, observable: np.ndarray, lag: int) -> np.ndarray:
        """Return the probability of an event `lag` rows after each value of `observable`."""
        bin_count = len(self.counts)
        pair_counts = self.counts - np.bincount(self.bins[-lag:], minlength=bin_count)
        issue_rows = self.event_rows[self.event_rows >= lag] - lag
        event_counts = np.bincount(self.bins[issue_rows], minlength=bin_count)
        design = np.stack([np.ones(bin_count), self.bin_means])
        frequency = event_counts / np.maximum(pair_counts, 1)
        intercept, slope = fit_ridge(design, frequency, pair_counts, RIDGE, np.zeros(2)).tolist()
        log_odds = np.subtract(observable, self.mean, dtype=np.float32)
        log_odds *= slope / self.scale
        log_odds += intercept
        return sigmoid(log_odds)
