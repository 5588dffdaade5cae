"""The contract that every estimator satisfies. A new estimator is added to `ESTIMATORS`."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest

from fanobound.estimators.base import TrainingData, cross_val_predict
from fanobound.estimators.classifier.classifier import StackedClassifier
from fanobound.estimators.climatology import ClimatologyClassifier
from fanobound.estimators.histogram import HistogramClassifier
from fanobound.splitters import ExpandingWindow, PurgedKFold

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ROW_COUNT = 3000
# Each estimator, and whether it accepts numeric columns besides categorical ones.
ESTIMATORS = {
    "stacked": (StackedClassifier(seed=0), True),
    "histogram": (HistogramClassifier(), True),
    "climatology": (ClimatologyClassifier(("series", "hour")), False),
}


@pytest.fixture(params=ESTIMATORS, scope="module")
def name(request):
    return request.param


@pytest.fixture(scope="module")
def estimator(name):
    return ESTIMATORS[name][0]


@pytest.fixture(scope="module")
def data(name):
    """Events depend on the first column. The second has missing values: NaN, or category 0."""
    rng = np.random.default_rng(0)
    first, second = rng.integers(10, size=ROW_COUNT), rng.integers(3, size=ROW_COUNT)
    if ESTIMATORS[name][1]:
        second = np.where(second == 0, np.nan, second)
    event = rng.random(ROW_COUNT) < compute_true_probability(first)
    arrays = [first, second, event, np.ones(ROW_COUNT), np.arange(ROW_COUNT) // 2]
    for array in arrays:
        array.flags.writeable = False
    return TrainingData(arrays[:2], *arrays[2:], gap=2)


@pytest.fixture(scope="module")
def model(estimator, data):
    return estimator.fit(data)


def compute_true_probability(level):
    return np.where(level < 2, 0.6, 0.05)


def predict_mean(model, columns):
    return model.predict_distribution(columns).mean()


def iter_leaves(value):
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, list | tuple):
        for item in value:
            yield from iter_leaves(item)
    else:
        yield value


@pytest.mark.parametrize("row_count", [0, 1, 100])
def test_distribution_has_one_valid_probability_per_row(model, data, row_count):
    distribution = model.predict_distribution([column[:row_count] for column in data.columns])
    probability = distribution.mean()
    assert probability.shape == distribution.quantile(0.5).shape == (row_count,)
    assert ((probability > 0) & (probability < 1)).all()
    assert distribution.cdf(0) == pytest.approx(1 - probability)


def test_predictions_match_true_probability_also_where_an_input_is_missing(model, data):
    errors = np.abs(predict_mean(model, data.columns) - compute_true_probability(data.columns[0]))
    assert errors.mean() < 0.03
    assert errors[~(data.columns[1] > 0)].mean() < 0.03


def test_unseen_category_gets_a_probability_within_the_training_range(model, data):
    probability = predict_mean(model, [np.full(50, 10_000), data.columns[1][:50]])
    assert ((probability > 0.02) & (probability < 0.65)).all()


def test_prediction_does_not_depend_on_other_rows(model, data):
    expected = predict_mean(model, data.columns)[7:20]
    assert predict_mean(model, [c[7:20] for c in data.columns]) == pytest.approx(expected, rel=0.03)


def test_fit_is_deterministic_and_does_not_modify_its_inputs(estimator, model, data):
    copy = data.take_rows(np.arange(ROW_COUNT))
    actual = predict_mean(estimator.fit(copy), copy.columns)
    np.testing.assert_array_equal(actual, predict_mean(model, data.columns))
    for after, before in zip(iter_leaves(copy), iter_leaves(data), strict=True):
        np.testing.assert_array_equal(after, before)


def test_fitted_state_holds_only_arrays_and_scalars(model):
    for leaf in iter_leaves(model):
        assert leaf is None or isinstance(leaf, np.ndarray | np.generic | int | float | str)


def test_predictions_on_noise_are_near_the_base_rate(estimator, data):
    event = np.random.default_rng(1).random(ROW_COUNT) < 0.1
    probability = predict_mean(estimator.fit(replace(data, event=event)), data.columns)
    assert probability.mean() == pytest.approx(event.mean(), abs=0.005)
    assert probability.std() < 0.04


@pytest.mark.parametrize("outcome", [False, True])
def test_single_class_gives_probability_near_that_class(estimator, data, outcome):
    model = estimator.fit(replace(data, event=np.full(ROW_COUNT, outcome)))
    assert predict_mean(model, data.columns) == pytest.approx(float(outcome), abs=0.01)


def test_changing_later_rows_changes_no_earlier_prediction(estimator, data):
    rng, boundary = np.random.default_rng(2), ROW_COUNT // 2
    is_later = np.arange(ROW_COUNT) >= boundary
    columns = [np.where(is_later, rng.permutation(column), column) for column in data.columns]
    changed = replace(data, columns=columns, event=data.event | (is_later & (columns[0] > 6)))
    splitter = ExpandingWindow(gap=2, part_count=3, initial_part_count=1)
    before, after = (cross_val_predict(estimator, d, splitter).mean() for d in (data, changed))
    assert np.isnan(before).sum() == ROW_COUNT // 3
    np.testing.assert_array_equal(after[:boundary], before[:boundary])
    assert after[-ROW_COUNT // 3 :].mean() > before[-ROW_COUNT // 3 :].mean() + 0.02


def test_cross_val_predict_excludes_the_test_fold_from_training():
    time = np.arange(100)
    data = TrainingData([time // 20], time // 20 == 2, np.ones(100), time)
    folds = PurgedKFold().split(np.ones(100))
    assert cross_val_predict(HistogramClassifier(), data, folds).mean()[40:60].max() < 0.01
