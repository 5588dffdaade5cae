import numpy as np
import pytest

from fanobound.limits.resampling import Resampler
from fanobound.schema import Estimate
from fanobound.scoring.gaussian import estimate_signal_and_dispersion

pytestmark = pytest.mark.filterwarnings("error")


def decompose_entropy(truth, forecast):
    block = (np.arange(len(truth)) % 40).astype(np.uint8)
    return estimate_signal_and_dispersion(truth, forecast, block, Resampler(40))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_signal_and_dispersion_match_closed_form(offset):
    z = np.random.default_rng(0).normal(size=1000)
    z = (z - z.mean()) / z.std()
    actual = decompose_entropy(offset + z, offset + 1 + 2 * z[::-1])
    assert actual.signal.value * np.log(2) == pytest.approx(0.125, abs=1e-6)
    assert actual.dispersion.value * np.log(2) == pytest.approx(np.log(2) - 3 / 8, abs=1e-6)


def test_nan_members_are_skipped_and_pairs_have_equal_weight():
    truth = np.array([0.0, 2.0, 50.0])
    members = np.array([[1, 3, np.nan], [np.nan, 6, np.nan], [np.nan] * 3], np.float32)
    actual = decompose_entropy(truth, members)
    # The forecasts are 1, 3, 6, 6: mean 4 and variance 4.5, against the truth's 1 and 1.
    assert actual.signal.value == pytest.approx(9 / 4.5 / 2 / np.log(2))
    assert actual.dispersion.value == pytest.approx((1 / 4.5 - 1 + np.log(4.5)) / 2 / np.log(2))


def test_intervals_include_zero_for_identical_distributions():
    samples = np.random.default_rng(0).normal(size=(200, 2, 1000))
    runs = [decompose_entropy(*sample) for sample in samples]
    assert 0.9 <= np.mean([run.signal.low == 0 for run in runs]) < 1
    assert 0.9 <= np.mean([run.dispersion.low == 0 for run in runs]) < 1


@pytest.mark.parametrize("rows", [0, 1, 100])
def test_constant_forecast_gives_null_estimates(rows):
    actual = decompose_entropy(np.arange(rows, dtype=float), np.full(rows, 0.1))
    assert actual.signal == actual.dispersion == Estimate()
