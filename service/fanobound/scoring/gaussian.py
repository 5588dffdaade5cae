"""The Gaussian relative entropy of forecast and true values, split into signal and dispersion."""

from collections.abc import Callable

import numpy as np

from fanobound.errors import InputError
from fanobound.information.gaussian import compute_dispersion, compute_signal
from fanobound.limits.resampling import Resampler, divide_or_nan
from fanobound.runtime.compiled import jit_loop
from fanobound.schema import Estimate
from fanobound.scoring.binning import sum_over_chunks
from fanobound.spec.scores import SignalAndDispersion


def estimate_signal_and_dispersion(
    truth: np.ndarray, forecast: np.ndarray, block: np.ndarray, resampler: Resampler
) -> SignalAndDispersion:
    """Return the signal (mean) and dispersion (variance) terms in bits, with intervals.

    `forecast` has shape (pair,) or (pair, member). All pairs have equal weight.
    """
    if not len(truth) == len(forecast) == len(block) or block.max(initial=0) >= resampler.blocks:
        message = "truth, forecast and block must have one entry for each pair."
        raise InputError(message, "length_mismatch")
    if not forecast.size:
        return SignalAndDispersion(signal=Estimate(), dispersion=Estimate())
    members = forecast.reshape(len(truth), -1)
    offsets = np.array([_find_first_finite(truth), _find_first_finite(members)])

    def sum_chunk(truth: np.ndarray, members: np.ndarray, block: np.ndarray) -> np.ndarray:
        values = np.require(truth, float), np.require(members, float)
        sums = np.zeros((resampler.blocks, 2, 3))
        _accumulate_power_sums(*values, block, offsets, sums)
        return sums

    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        totals = resampler.resample_totals(sum_over_chunks(sum_chunk, truth, members, block))
        means = divide_or_nan(totals[..., 1], totals[..., 0])
        variance, model_variance = (divide_or_nan(totals[..., 2], totals[..., 0]) - means**2).T
        mean_difference = means[:, 0] - means[:, 1] + (offsets[0] - offsets[1])
        shift = mean_difference / np.sqrt(model_variance)
        log_ratio = np.log(variance / model_variance)
    return SignalAndDispersion(
        signal=_compute_loss_in_bits(compute_signal, resampler.estimate_interval(shift)),
        dispersion=_compute_loss_in_bits(
            compute_dispersion, resampler.estimate_interval(log_ratio)
        ),
    )


def _find_first_finite(values: np.ndarray) -> float:
    """Return the first finite value, or 0. Centering on it avoids catastrophic cancellation."""
    return next((float(value) for value in values.flat if np.isfinite(value)), 0.0)


def _compute_loss_in_bits(loss: Callable[[float], np.ndarray], signed: Estimate) -> Estimate:
    """Return `loss` (nats, zero at zero) of the estimate `signed`, in bits.

    The interval is mapped from `signed`, since resamples of the loss itself never reach zero.
    """
    if signed.value is None:
        return Estimate()
    value = float(loss(signed.value) / np.log(2))
    if signed.low is None or signed.high is None:
        return Estimate(value=value)
    low, high = sorted(float(loss(end) / np.log(2)) for end in (signed.low, signed.high))
    return Estimate(value=value, low=0 if signed.low <= 0 <= signed.high else low, high=high)


@jit_loop
def _accumulate_power_sums(
    truth: np.ndarray, members: np.ndarray, block: np.ndarray, offsets: np.ndarray, sums: np.ndarray
) -> None:
    """Add the powers 0, 1 and 2 to `sums`, of shape (block, truth or forecast, power)."""
    for row in range(len(truth)):
        count = total = square_sum = 0.0
        for member in range(members.shape[1]):
            value = members[row, member] - offsets[1]
            if np.isfinite(value):
                count, total, square_sum = count + 1, total + value, square_sum + value**2
        actual = truth[row] - offsets[0]
        if count and np.isfinite(actual):
            powers = (1.0, actual, actual**2), (1.0, total / count, square_sum / count)
            for source in range(2):
                for power in range(3):
                    sums[block[row], source, power] += powers[source][power]
