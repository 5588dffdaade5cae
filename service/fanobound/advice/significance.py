"""Significance tests of a gain, which is given as its sum in each block."""

import numpy as np
from scipy.special import ndtr

from fanobound.limits.block_losses import BlockLossEstimator

MIN_GAIN = 0.01
"""In units of the trivial error. Two seeds of the classifier can differ by nearly this much."""
_MERGED_BLOCK_COUNT = 25
"""Enough blocks for a sign-flip test to be significant after thousands of comparisons."""


def is_significant(gain: np.ndarray, scale: BlockLossEstimator, test_count: int) -> bool:
    """Return whether `gain` is significantly positive, Bonferroni-corrected for `test_count`."""
    # The gain from a slowly varying column is autocorrelated for longer than the events are.
    starts = np.arange(0, len(gain), max(len(gain) // _MERGED_BLOCK_COUNT, 1))
    p_value = max(
        compute_sign_flip_p_value(gain), compute_sign_flip_p_value(np.add.reduceat(gain, starts))
    )
    return p_value < (1 - scale.resampler.confidence) / 2 / test_count


def is_actionable(gain: np.ndarray, scale: BlockLossEstimator, test_count: int) -> bool:
    """Return whether an error reduction is significant and large enough to act on."""
    is_large = bool(gain.sum() >= MIN_GAIN * scale.trivial_losses.sum())
    return (
        is_large
        and (scale.estimate_difference(gain).low or 0) > 0
        and is_significant(gain, scale, test_count)
    )


def compute_sign_flip_p_value(gain: np.ndarray) -> float:
    """Return the one-sided p-value of the total of `gain` under random sign flips.

    Resampling cannot resolve such small tails, so this is the saddlepoint approximation (Robinson,
    1982).
    """
    gain = gain[np.abs(gain) > 1e-9 * np.abs(gain).max(initial=0)]
    if not len(gain) or (gain > 0).all():
        return 0.5 ** len(gain)
    gain, tilt = gain / np.linalg.norm(gain), 0.0
    # Continuity correction: totals differ by at least twice the smallest gain.
    if (total := gain.sum() - np.abs(gain).min()) <= 1e-3:
        return 0.5
    for _ in range(100):
        variance = gain**2 @ (1 - np.tanh(tilt * gain) ** 2)
        tilt += (step := (total - gain @ np.tanh(tilt * gain)) / variance)
        if step < 1e-6:
            break
    log_cosh = np.logaddexp(tilt * gain, -tilt * gain) - np.log(2)
    root = np.sqrt(2 * (tilt * total - log_cosh.sum()))
    p_value = ndtr(-root - np.log(tilt * np.sqrt(variance) / root) / root)
    return max(float(p_value), 0.5 ** len(gain))
