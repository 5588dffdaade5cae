"""The sequence model, against finite differences, a Kalman filter and known distributions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are
from scipy.signal import lfilter
from scipy.special import expit
from scipy.stats import norm, poisson

from fanobound.estimators.sequence import mixture, network
from fanobound.estimators.sequence.data import SequenceData, SequenceTask
from fanobound.estimators.sequence.model import SequenceModel
from fanobound.estimators.sequence.state import export_arrays, import_arrays

ROW_COUNT = 10_000
IS_TRAINING = np.arange(ROW_COUNT) < 7500
TEST_ROWS = np.arange(7500, ROW_COUNT - 30)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate_autoregression(rng, coefficient, shape=ROW_COUNT):
    return lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], rng.standard_normal(shape))


def forecast_test_rows(quantity, task, **arrays):
    if task.quantity_column == 0:
        arrays.setdefault("observables", quantity[None])
    data = SequenceData.from_arrays(quantity, **arrays)
    return SequenceModel.fit(data, task, IS_TRAINING).predict_distribution(data, TEST_ROWS)


def compute_rms(values):
    return np.sqrt(np.nanmean(np.square(values)))


def test_gradients_match_finite_differences(rng):
    initial = network.initialize_weights(4, 2, 5, (3, 3), np.zeros(18), rng)
    weights = tuple(0.4 * rng.standard_normal(matrix.shape, np.float32) for matrix in initial)
    inputs, lead_inputs = (rng.standard_normal(shape, np.float32) for shape in ((6, 3, 4), (18, 2)))
    decoded = np.sort(rng.integers(18, size=18))
    restarts = rng.random((6, 3)) < 0.2
    restarts[0] = True
    intervals = np.sort(rng.standard_normal((2, 2, 18), np.float32), axis=0)
    intervals[0, 0, :4], intervals[1, 1, :4] = -1000, 1000

    def compute_loss(weights):
        """Through the row-by-row scan that predictions use."""
        by_stream = inputs.swapaxes(0, 1).reshape(18, 4)
        states = network.compute_states(weights[0], by_stream, restarts.T.ravel())
        states = states.reshape(3, 6, 5).swapaxes(0, 1).reshape(18, 5)
        blocks = inputs.reshape(18, 4)[decoded], lead_inputs, states[decoded]
        outputs = network.decode_states(weights, *(block.T for block in blocks))
        outputs = outputs.reshape(3, 3, 2, 18).astype(float)
        return -np.log(mixture.compute_likelihood(outputs, intervals)[0]).sum()

    def differentiate_loss(outputs):
        return mixture.compute_likelihood(outputs.reshape(3, 3, 2, 18), intervals)[1].reshape(
            18, 18
        )

    state = np.ones((5, 3), np.float32)
    gradients = network.compute_gradients(
        weights, inputs, restarts, decoded, lead_inputs, state, differentiate_loss
    )
    for matrix, gradient in zip(weights, gradients, strict=True):
        expected = np.empty(matrix.shape)
        for index in np.ndindex(matrix.shape):
            original, losses = matrix[index], []
            for change in (0.002, -0.002):
                matrix[index] = original + change
                losses.append(compute_loss(weights))
            matrix[index], expected[index] = original, (losses[0] - losses[1]) / 0.004
        assert compute_rms(gradient - expected) < 0.005 * compute_rms(expected)


def test_forecasts_match_kalman_filter_at_every_lead(rng):
    transition = 0.98 * np.array([[np.cos(0.3), -np.sin(0.3)], [np.sin(0.3), np.cos(0.3)]])
    process, output, leads = 0.04 * np.eye(2), np.array([1.0, 0.0]), (1, 5, 12)
    prior = solve_discrete_are(transition.T, output[:, None], process, 0.49)
    gain = prior[0] / (prior[0, 0] + 0.49)
    state, estimate, y, estimates = np.zeros(2), np.zeros(2), [], []
    for noise in rng.standard_normal((ROW_COUNT, 3)):
        state, estimate = transition @ state + 0.2 * noise[:2], transition @ estimate
        y.append(state[0] + 0.7 * noise[2])
        estimates.append(estimate := estimate + gain * (y[-1] - estimate[0]))
    forecasts = forecast_test_rows(np.array(y), SequenceTask(leads, 0))
    for lead, forecast in zip(leads, forecasts, strict=True):
        mean = np.array(estimates)[TEST_ROWS] @ np.linalg.matrix_power(transition, lead)[0]
        covariance = prior
        for _ in range(lead - 1):
            covariance = transition @ covariance @ transition.T + process
        std = np.sqrt(covariance[0, 0] + 0.49)
        assert compute_rms(forecast.mean() - mean) < 0.2 * std
        assert compute_rms(forecast.quantile(0.9) - norm.ppf(0.9, mean, std)) < 0.25 * std


def test_network_learns_product_of_past_values(rng):
    x = rng.standard_normal((2, ROW_COUNT))
    mean = np.roll(x[0], 2) * np.roll(x[1], 4)
    y = mean + 0.3 * rng.standard_normal(ROW_COUNT)
    (forecast,) = forecast_test_rows(y, SequenceTask((1,)), observables=x)
    assert compute_rms(forecast.mean() - mean[TEST_ROWS + 1]) < 0.3


def test_label_gets_probability_from_moving_average(rng):
    x = rng.standard_normal(ROW_COUNT)
    probability = expit(lfilter([0.6], [1, -0.95], x) - 3)
    label = (rng.random(ROW_COUNT) < probability).astype(float)
    (forecast,) = forecast_test_rows(label, SequenceTask((0,)), observables=x[None])
    expected = probability[TEST_ROWS]
    assert compute_rms(forecast.compute_exceedance(1) - expected) < 0.3 * expected.std()


def test_counts_get_probability_of_zero_and_integer_quantiles(rng):
    x = simulate_autoregression(rng, 0.9)
    rate = np.exp(x - 1)
    (forecast,) = forecast_test_rows(
        rng.poisson(rate) * 1.0, SequenceTask((0,)), observables=x[None]
    )
    assert compute_rms(forecast.cdf(0) - np.exp(-rate[TEST_ROWS])) < 0.04
    assert np.allclose(forecast.cdf(0.5) + forecast.compute_exceedance(1), 1, atol=1e-5)
    assert np.mean(forecast.quantile(0.8) == poisson.ppf(0.8, rate[TEST_ROWS])) > 0.8
    assert not forecast.cdf(-1).any()


@pytest.mark.parametrize("sign", [1, -1])
def test_window_extreme_has_its_own_distribution(rng, sign):
    task = SequenceTask((2, 8), 0, window_sign=sign)
    for lead, forecast in zip(
        task.leads, forecast_test_rows(rng.standard_normal(ROW_COUNT), task), strict=True
    ):
        expected = 1 - norm.cdf(1.5) ** lead
        assert forecast.compute_exceedance(1.5 * sign, sign).mean() == pytest.approx(
            expected, abs=0.03
        )


def test_drifting_level_is_followed_beyond_training_range(rng):
    y = np.cumsum(0.3 + rng.standard_normal(ROW_COUNT))
    (forecast,) = forecast_test_rows(y, SequenceTask((1,), 0))
    assert compute_rms(forecast.mean() - y[TEST_ROWS] - 0.3) < 0.25


def test_lead_inputs_are_read_at_valid_time(rng):
    promotion, signal = rng.random(ROW_COUNT) < 0.2, rng.standard_normal(ROW_COUNT)
    season = np.resize(2 * rng.standard_normal(200), ROW_COUNT)
    y = 3 * promotion + signal + season + 0.2 * rng.standard_normal(ROW_COUNT)
    task = SequenceTask((2, 20), 0, seasonal_periods=(200,))
    guidance = np.array(
        [[np.roll(signal, -lead) - np.roll(signal, 200 - lead)] for lead in task.leads]
    )
    forecasts = forecast_test_rows(y, task, known_ahead=promotion[None] * 1.0, guidance=guidance)
    for lead, forecast in zip(task.leads, forecasts, strict=True):
        assert compute_rms(forecast.mean() - y[TEST_ROWS + lead]) < 0.4


def test_short_unseen_series_of_different_scales_are_calibrated(rng):
    scale = np.repeat(10 ** rng.uniform(-1, 2, 250), 40)
    z = simulate_autoregression(rng, 0.9, (250, 90))[:, 50:].ravel()
    series, step = np.divmod(np.arange(ROW_COUNT), 40)
    (forecast,) = forecast_test_rows(scale * z, SequenceTask((1,), 0), series=series, step=step)
    is_scored = (step[TEST_ROWS] > 10) & (step[TEST_ROWS] < 39)
    errors = forecast.quantile(0.5) / scale[TEST_ROWS] - z[TEST_ROWS + 1]
    assert compute_rms(errors[is_scored]) < 1.1 * np.sqrt(1 - 0.9**2)
    is_below = (scale * z)[TEST_ROWS + 1] < forecast.quantile(0.9)
    for is_group in (scale[TEST_ROWS] < 1, scale[TEST_ROWS] > 10):
        assert is_below[is_scored & is_group].mean() == pytest.approx(0.9, abs=0.04)


@pytest.fixture(scope="module")
def irregular_fit():
    """Blanks, gaps, categories and every kind of input, with the middle rows held out."""
    rng = np.random.default_rng(1)
    x, category = simulate_autoregression(rng, 0.9, (2, 3000)), rng.integers(-1, 3, (1, 3000))
    y = x[0] + 2 * np.roll(category[0] == 1, 1) + 0.3 * rng.standard_normal(3000)
    observables = np.where(rng.random((2, 3000)) < 0.1, np.nan, [y, x[0]])
    step = np.cumsum(rng.choice([1, 2, 40], 3000, p=[0.95, 0.04, 0.01]))
    arrays = {"known_ahead": x[1:], "calendar": np.sin(step)[None], "guidance": x[None, 1:]}
    data = SequenceData.from_arrays(
        observables[0], step=step, observables=observables, categories=category, **arrays
    )
    task, is_training = SequenceTask((1, 3), 0, 0, (7,)), np.arange(3000) // 600 != 2
    return data, task, is_training, SequenceModel.fit(data, task, is_training)


def alter_rows(data, is_altered):
    names = ("quantity", "observables", "known_ahead", "guidance")
    return replace(data, **{name: getattr(data, name) + 5 * is_altered for name in names})


def test_blanks_gaps_and_categories_are_used(irregular_fit):
    data, _, is_training, model = irregular_fit
    rows = np.flatnonzero(~is_training)
    errors = model.predict_distribution(data, rows)[0].mean() - data.compute_outcomes(1, 0, rows)
    assert compute_rms(errors) < 0.7


def test_held_out_rows_do_not_change_fitted_state(irregular_fit):
    data, task, is_training, model = irregular_fit
    refitted = SequenceModel.fit(alter_rows(data, ~is_training), task, is_training)
    np.testing.assert_equal(dict(export_arrays(refitted)), dict(export_arrays(model)))


def test_later_rows_and_quantity_change_no_forecast(irregular_fit):
    data, _, _, model = irregular_fit
    altered = replace(alter_rows(data, np.arange(3000) >= 2003), quantity=np.zeros(3000))
    altered = replace(altered, observables=data.observables + 5 * (np.arange(3000) >= 2000))
    before, after = (model.predict_distribution(each, np.arange(2000)) for each in (data, altered))
    assert all(np.array_equal(a.mean(), b.mean()) for a, b in zip(before, after, strict=True))


def test_imported_arrays_give_same_forecasts(irregular_fit):
    data, _, _, model = irregular_fit
    arrays = dict(export_arrays(model))
    assert all(array.dtype.kind in "fi" for array in arrays.values())
    before, after = (
        each.predict_distribution(data, np.arange(50))[1]
        for each in (model, import_arrays(SequenceModel, arrays))
    )
    assert np.array_equal(before.quantile(0.3), after.quantile(0.3))


@pytest.mark.parametrize("row_count", [1, 3, 40])
@pytest.mark.parametrize("value", [2.0, np.nan, None])
def test_degenerate_data_gives_finite_forecasts(rng, row_count, value):
    y = rng.standard_normal(row_count) if value is None else np.full(row_count, value)
    for observables, column in ((y[None], 0), (np.empty((0, row_count)), -1)):
        data = SequenceData.from_arrays(y, observables=observables)
        model = SequenceModel.fit(data, SequenceTask((2,), column), np.ones(row_count, bool))
        (forecast,) = model.predict_distribution(data, np.arange(row_count))
        assert np.isfinite([forecast.mean(), forecast.quantile(0.1), forecast.cdf(0)]).all()
