"""The limits of forecasting a quantity, from a challenger's held-out losses."""

import numpy as np

from fanobound.estimators.classifier.learning_curve import LearningCurve
from fanobound.limits.block_losses import BlockBootstrap
from fanobound.limits.resampling import merge_intervals
from fanobound.quantity_losses import QuantityLoss
from fanobound.schema import ErrorRate, Estimate

_VARIANCE_FRACTION = 1 / 3
"""A loss that falls as 1/n has this fraction of its last fourfold fall still to come."""
_MIN_ALLOWANCE = 0.01
"""The fraction by which a level learning curve may still lie above the minimum, through bias."""


class QuantityLimitEstimate:
    """The Bayes risk of a continuous target, and its Fano bound.

    Calibrated forecasts have a mean Bayes risk equal to their realized loss. So the estimate is the
    challenger's held-out loss, less the part that its learning curve attributes to variance. The
    interval reaches up to that loss, and down to the extrapolated curve.
    """

    estimator = "learned"

    def __init__(
        self,
        loss: QuantityLoss,
        bootstrap: BlockBootstrap,
        block_losses: np.ndarray,
        subsample_ratio: float,
        block_entropies: np.ndarray,
        tolerance: float,
    ) -> None:
        """`subsample_ratio` is the loss after a quarter of the training over that after all of it.

        `block_entropies` are the negative log densities summed by block, or NaN without a density.
        """
        self._loss, self.bootstrap = loss, bootstrap
        self.challenger_error = bootstrap.resample_mean(block_losses)
        self._entropy = bootstrap.resample_mean(block_entropies)
        normalized = min(self.challenger_error[0] / (bootstrap.trivial_error[0] or 1), 1)
        self._curve = curve = LearningCurve(normalized, normalized * max(subsample_ratio, 1))
        self.still_learning = curve.expected_reduction > tolerance
        self.shortfall = float(curve.expected_reduction * self.challenger_error[0])
        """The error that the challenger is expected to lose for lack of rows."""
        # A curve that is still falling is extended twice as far.
        lowest = (1 - curve.expected_reduction) ** (2 if self.still_learning else 1)
        likely = min(_VARIANCE_FRACTION * (curve.loss_ratio - 1), curve.expected_reduction)
        self._factors = (1 - max(likely, 0), 1, lowest * (1 - _MIN_ALLOWANCE))

    def estimate_bounds(self) -> dict[str, Estimate]:
        """Return the limits by field name."""
        bounds: dict[str, Estimate] = {
            "minimum_error": self._estimate_scaled(self.challenger_error)
        }
        if np.isfinite(self._entropy[0]):
            bits = self._entropy / np.log(2)
            bounds["conditional_entropy"] = self.bootstrap.resampler.estimate_interval(bits)
            if (fano := self._loss.compute_fano_bound(self._entropy)) is not None:
                bounds["fano_bound"] = self._estimate_scaled(
                    np.minimum(fano, self.challenger_error)
                )
        return bounds

    def estimate_excess(self, error: np.ndarray) -> ErrorRate:
        """Return a model's error, given as draws, minus the minimum error."""
        differences = (error - factor * self.challenger_error for factor in self._factors)
        return merge_intervals(*map(self.bootstrap.estimate_error, differences))

    def estimate_doubling_gain(self) -> ErrorRate:
        """Return the fall in the minimum error from twice the rows."""
        falls = self._curve.doubling_reduction, 0, self._curve.max_doubling_reduction
        return merge_intervals(
            *(self.bootstrap.estimate_error(x * self.challenger_error) for x in falls)
        )

    def _estimate_scaled(self, draws: np.ndarray) -> ErrorRate:
        return merge_intervals(*(self.bootstrap.estimate_error(x * draws) for x in self._factors))
