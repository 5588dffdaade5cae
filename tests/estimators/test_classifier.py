"""The stacked classifier, against known probabilities and on degenerate data."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info, threadpool_limits

import fanobound
from fanobound.estimators.base import TrainingData
from fanobound.estimators.classifier.classifier import fit_stack
from fanobound.estimators.classifier.logistic import fit_logistic, fit_ridge
from fanobound.estimators.classifier.sampling import draw_subsample
from fanobound.systems.generators import rossler
from support.families import DEVELOPMENT, compute_normalized_limits, generate_red_noise

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
LABEL = {"event": {"column": "event"}, "horizons": [0]}


def build_data(columns, event, weight=None, gap=5):
    rows = len(event)
    weight = np.ones(rows) if weight is None else weight
    return TrainingData(list(columns), event, weight, np.arange(rows) // (1 + rows // 16384), gap)


def predict_out_of_fold(data, seed):
    result = fit_stack(data, seed)
    return result.bin_probabilities[result.bins]


def draw_problem(name, rows, seed=0):
    return DEVELOPMENT[name](np.random.default_rng(seed), rows)


def audit_problem(problem, **fields):
    table = problem.to_table() | {"ideal": problem.probability}
    models = [{"name": "ideal", "column": "ideal", "kind": "probability"}]
    result = fanobound.audit(
        table, observables=problem.get_column_names(), models=models, **LABEL, **fields
    )
    return result.horizons[0]


@pytest.mark.parametrize(
    ("name", "miss_cost"),
    [
        ("4 of 24", 1),
        ("product of 3", 5),
        ("exclusive or", 1),
        ("oblique band", 5),
        ("rotated saddle", 1),
        ("heavy tails", 1),
        ("lag energy", 5),
        ("300 categories", 1),
        ("opposite slopes", 1),
        ("telling gaps", 1),
        ("Hénon map", 1),
        ("common", 0.5),
    ],
)
def test_limits_match_those_of_true_probabilities(name, miss_cost):
    problem = draw_problem(name, 50_000)
    row = audit_problem(problem, miss_cost=miss_cost)
    fano, minimum = compute_normalized_limits(problem.probability, miss_cost)
    assert row.observed.fano_bound.normalized == pytest.approx(fano, abs=0.025)
    assert row.observed.minimum_error.normalized == pytest.approx(minimum, abs=0.04)
    assert row.models[0].verdict in ("near_limit", "skilful")


def test_short_record_is_still_learning_and_interval_covers_truth():
    # Forty weights from a hundred events: the estimation error is a sixth of the trivial one.
    for seed in range(4):
        problem = draw_problem("sum of 40", 5000, seed)
        limits = audit_problem(problem).observed
        assert limits.still_learning
        assert (
            limits.minimum_error.normalized_low < compute_normalized_limits(problem.probability)[1]
        )


@pytest.mark.parametrize("rows", [1500, 20_000])
def test_classifier_returns_base_rate_on_noise(rows):
    problem = [draw_problem("noise", rows, seed) for seed in range(5)]
    limits = [
        compute_normalized_limits(predict_out_of_fold(build_data(d.columns, d.event), 0))
        for d in problem
    ]
    assert np.mean(limits) > 0.97


def test_probabilities_are_calibrated_near_any_threshold():
    problem = draw_problem("changing spread", 200_000)
    p = predict_out_of_fold(build_data(problem.columns, problem.event), 0)
    for threshold in (0.02, 0.1, 1 / 6, 0.5):
        near = np.abs(np.log(p / threshold)) < 0.2
        assert problem.probability[near].mean() == pytest.approx(p[near].mean(), rel=0.1)


def test_fold_is_predicted_without_its_outcomes():
    x = np.random.default_rng(0).standard_normal((2, 10_000))
    event = x[0] > 1.5
    # Only in the last 500 rows does the second column cause events.
    event[9500:] |= x[1, 9500:] > 1
    p = predict_out_of_fold(build_data([*x, np.arange(10_000.0)], event), 0)
    is_unexpected = event & (x[0] < 1)
    assert p[is_unexpected].max() < 0.1


@pytest.mark.parametrize("leak", ["quantity", "label", "category"])
def test_deterministic_column_gives_zero_limits(leak):
    rng = np.random.default_rng(0)
    x, level = rng.standard_normal((2, 20_000)), rng.integers(200, size=20_000, dtype=np.int32)
    event = level % 20 == 0 if leak == "category" else x[0] >= 2
    column = {"quantity": np.exp(5 * x[0]), "label": event * 1.0, "category": level}[leak]
    assert (
        compute_normalized_limits(predict_out_of_fold(build_data([column, x[1]], event), 0)).max()
        < 0.02
    )


def test_classifier_matches_best_input_forecast():
    problem = draw_problem("forecasts", 5000)
    p = predict_out_of_fold(build_data(problem.columns, problem.event), 0)
    ours, best = (np.mean((q - problem.event) ** 2) for q in (p, problem.probability))
    assert ours < 1.05 * best


def test_weights_correct_for_subsampling():
    problem = draw_problem("product of 3", 200_000)
    is_kept = problem.event | (np.arange(200_000) % 10 == 0)
    weight = np.where(problem.event, 1.0, 10.0)[is_kept]
    p = predict_out_of_fold(
        build_data([c[is_kept] for c in problem.columns], problem.event[is_kept], weight), 0
    )
    assert np.average(np.abs(p - problem.probability[is_kept]), weights=weight) < 0.002


def test_outliers_do_not_mask_signal():
    problem = draw_problem("crossing", 20_000)
    extreme = [np.array(column) for column in problem.columns]
    extreme[0][::200], extreme[1][7::300], extreme[1][11::300] = 1e300, -np.inf, np.nan
    irrelevant = [np.zeros(20_000), np.full(20_000, np.nan), extreme[0]]
    p = predict_out_of_fold(build_data(extreme + irrelevant, problem.event), 0)
    assert compute_normalized_limits(p) == pytest.approx(
        compute_normalized_limits(problem.probability), abs=0.05
    )


COLUMNS = {
    "normal": lambda x: x,
    "single": lambda x: x.astype(np.float32),
    "constant": np.zeros_like,
    "missing": lambda x: x * np.nan,
    "mostly missing": lambda x: np.where(x > -1, np.nan, x),
    "ties": np.round,
    "rare flag": lambda x: 1.0 * (x > 2.5),
    "huge": lambda x: 1e300 * x,
    "tiny": lambda x: 1e-300 * x,
    "offset": lambda x: 1e15 + x,
    "skewed": lambda x: np.exp(60 * x),
    "infinite": lambda x: np.where(np.abs(x) > 1, x * np.inf, x),
    "probability": lambda x: expit(30 * x),
    "category": lambda x: np.abs(3 * x).astype(np.int32),
    "identifier": lambda x: np.argsort(x).astype(np.int32),
}


@settings(max_examples=120)
@given(
    rows=st.sampled_from([1, 2, 9, 12, 30, 100, 700]),
    kinds=st.lists(st.tuples(st.sampled_from(list(COLUMNS)), st.integers(0, 2)), min_size=1),
    threshold=st.sampled_from([-9, -1.5, 0, 1, 2, 9]),
    memory=st.sampled_from([0, 0.99]),
    gap=st.sampled_from([0, 10**6]),
    times=st.sampled_from([1, 2, 7, 16384]),
    seed=st.integers(0, 1000),
)
def test_mean_probability_equals_base_rate_on_any_table(
    rows, kinds, threshold, memory, gap, times, seed
):
    rng = np.random.default_rng(seed)
    x = generate_red_noise(rng, 3, rows, memory)
    columns, event = [COLUMNS[kind](x[source]) for kind, source in kinds], x[0] > threshold
    time = np.sort(rng.integers(times, size=rows))
    p = predict_out_of_fold(TrainingData(columns, event, np.ones(rows), time, gap), seed)
    assert ((p >= 0) & (p <= 1)).all()
    assert p.sum() == pytest.approx(event.sum(), abs=0.5)


def test_result_does_not_depend_on_thread_count(monkeypatch):
    problem = draw_problem("sum of 40", 8000)
    data = build_data(problem.columns, problem.event)
    monkeypatch.setenv("FANOBOUND_THREADS", "1")
    with threadpool_limits(2):
        single = predict_out_of_fold(data, 3)
    monkeypatch.setenv("FANOBOUND_THREADS", "3")
    before = threadpool_info()
    with ThreadPoolExecutor(2) as pool:
        for concurrent_result in pool.map(predict_out_of_fold, [data] * 2, [3] * 2):
            np.testing.assert_array_equal(concurrent_result, single)
    assert threadpool_info() == before


def test_offsets_correct_case_control_bias():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(400_000)
    event = rng.random(400_000) < expit(2 * x - 5)
    rows, offset, _ = draw_subsample(build_data([x], event), expit(x - 3), 8000, rng)
    intercept, slopes = fit_logistic(x[None, rows], np.zeros(1, int), 1.0 * event[rows], offset)
    reference = LogisticRegression(C=1e6).fit(x[:, None], event)
    assert len(rows) == pytest.approx(8000, rel=0.1)
    assert [intercept, *slopes] == pytest.approx(
        [*reference.intercept_, *reference.coef_[0]], abs=0.1
    )


def test_lags_replace_hidden_variables_of_rossler():
    table = rossler(duration=5000, step=0.1).table
    request = {"time": "t", "event": {"column": "theta3", "sigma": 3}, "horizons": [1]}
    single, with_history = (
        fanobound.audit(table, request, observables=["theta3"], history=lags).horizons[0].observed
        for lags in ([], [0.2])
    )
    assert single.fano_bound.normalized == pytest.approx(0.52, abs=0.03)
    assert single.minimum_error.normalized > 0.95
    assert with_history.challenger_error.normalized < 0.18


def test_fit_ridge_matches_scikit_learn():
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal((3, 2000)), rng.uniform(0.5, 2, 2000)
    event = rng.random(2000) < expit(3 * x[0] - x[1])
    reference = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-8).fit(x.T, event, weight)
    assert fit_ridge(x, event, weight, 2.0, np.full(3, 9.0)) == pytest.approx(
        reference.coef_[0], abs=0.01
    )


@pytest.mark.parametrize("name", ["crossing", "product of 3", "lag energy"])
def test_solved_problem_is_not_still_learning(name):
    limits = audit_problem(draw_problem(name, 50_000)).observed
    assert not limits.still_learning and limits.gain_from_twice_the_rows is None
    assert limits.minimum_error.normalized - limits.minimum_error.normalized_low < 0.1
