"""Errors, paired differences and skills with intervals, from losses summed by block."""

from functools import cached_property

import numpy as np

from fanobound.limits.resampling import Resampler, divide_or_nan, merge_intervals
from fanobound.losses import Loss, tabulate_binary_losses
from fanobound.predictive import Bernoulli
from fanobound.schema import ErrorRate, Estimate

_SMOOTHING = 0.02
"""The fraction of a denominator that is spread evenly over pairs, so that no block's is zero."""


class BlockBootstrap:
    """A block bootstrap of mean losses, normalized by those of a trivial forecast."""

    def __init__(
        self, pair_counts: np.ndarray, trivial_losses: np.ndarray, resampler: Resampler
    ) -> None:
        """`pair_counts` and `trivial_losses` have one entry for each block."""
        self._pair_counts = pair_counts
        self.trivial_losses = trivial_losses
        self.resampler = resampler

    def resample_mean(self, block_sums: np.ndarray) -> np.ndarray:
        """Return draws of the mean over pairs."""
        return (self.resampler.resample_totals(block_sums).T / self._pair_count_draws).T

    @cached_property
    def trivial_error(self) -> np.ndarray:
        """Draws of the trivial forecast's mean loss."""
        return self.resample_mean(self.trivial_losses)

    def estimate_error(self, draws: np.ndarray) -> ErrorRate:
        """Return the interval of `draws`, as they are and over the trivial error."""
        normalized = divide_or_nan(draws, self.trivial_error)
        return _to_error_rate(*map(self.resampler.estimate_interval, (draws, normalized)))

    def estimate_difference(self, block_sums: np.ndarray) -> ErrorRate:
        """Return the paired difference of two errors, from that of their losses in each block."""
        absolute = self.resampler.estimate_paired_ratio(block_sums, self._pair_counts)
        return _to_error_rate(absolute, self.estimate_ratio(block_sums, self.trivial_losses))

    def estimate_skill(
        self, block_losses: np.ndarray, reference: np.ndarray, sample_size: int
    ) -> Estimate:
        """Return the fraction of the `reference` losses that a forecast removes."""
        skill = self.estimate_ratio(reference - block_losses, reference)
        if skill.value is None or skill.high is None:
            return skill
        bound = self.compute_rule_of_three_bound(sample_size)
        bound *= self.trivial_losses.sum() / reference.sum()
        ends = Estimate(low=skill.value - min(bound, 1), high=skill.value + bound)
        skill = merge_intervals(skill, ends)
        return skill.model_copy(update={"high": min(skill.high or 0, 1.0)})

    def compute_rule_of_three_bound(self, sample_size: int) -> float:
        """Return the upper confidence bound on an error rate after no error in `sample_size`."""
        return min(-np.log(1 - self.resampler.confidence) / max(sample_size, 1), 1)

    def estimate_ratio(self, numerator: np.ndarray, denominator: np.ndarray) -> Estimate:
        """Return the ratio of two totals over blocks, of which the first is a paired difference."""
        even = self._pair_counts * (denominator.sum() / self._pair_counts.sum())
        smoothed = denominator + _SMOOTHING * (even - denominator)
        return self.resampler.estimate_paired_ratio(numerator, smoothed)

    @cached_property
    def _pair_count_draws(self) -> np.ndarray:
        return self.resampler.resample_totals(self._pair_counts)


class BlockLossEstimator(BlockBootstrap):
    """The block bootstrap of an event, whose trivial forecast is the base rate's Bayes action."""

    def __init__(self, counts: np.ndarray, loss: Loss, resampler: Resampler) -> None:
        """`counts` holds the non-events and events: shape (blocks, 2)."""
        self.counts, self.loss = counts, loss
        action = loss.compute_bayes_action(Bernoulli(np.array(counts[:, 1].sum() / counts.sum())))
        trivial_losses = (counts @ tabulate_binary_losses(loss, action)).round(6)
        super().__init__(counts.sum(axis=1), trivial_losses, resampler)

    @cached_property
    def trivial_error(self) -> np.ndarray:
        """Draws of the Bayes risk of the base rate."""
        return self.loss.compute_bayes_risk(Bernoulli(self.resample_mean(self.counts[:, 1])))

    def sum_alert_losses(
        self, block: np.ndarray, event: np.ndarray, weight: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the loss in each block, given the block and outcome of only the alerted pairs."""
        cells = np.bincount(2 * block.astype(np.intp) + event, weight, self.counts.size)
        return self.sum_counted_losses(cells.reshape(-1, 2))

    def sum_counted_losses(self, alert_counts: np.ndarray) -> np.ndarray:
        """Return the loss in each block, from `alert_counts` of shape (blocks, 2)."""
        without_alert, with_alert = tabulate_binary_losses(self.loss, np.array([False, True]))
        # Floating-point error must not give a block's difference a sign.
        return ((self.counts - alert_counts) @ without_alert + alert_counts @ with_alert).round(6)


def _to_error_rate(absolute: Estimate, normalized: Estimate) -> ErrorRate:
    ends = {"normalized_low": normalized.low, "normalized_high": normalized.high}
    return ErrorRate(**vars(absolute), normalized=normalized.value, **ends)
