import numpy as np
import pandas as pd
import pytest
import scores
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import ndtr
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

from fanobound.errors import InputError
from fanobound.limits.resampling import Resampler
from fanobound.schema import Estimate
from fanobound.scoring.binning import CHUNK_ROWS
from fanobound.scoring.scorecard import scorecard

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:fanobound")


def generate_forecasts(rows, seed=0, autocorrelation=0.0):
    """Return events at a rate of 2.3%, and their true probability given one of two causes."""
    noise = np.random.default_rng(seed).normal(size=(2, rows + 100))
    visible, hidden = lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], noise)[
        :, 100:
    ]
    return 0.8 * visible + 0.6 * hidden > 2, ndtr((0.8 * visible - 2) / 0.6)


def compute_scorecard(event, probability=None, *, alert=None, ranking=None, blocks=40):
    event = np.asarray(event, bool)
    alert = probability > 0.3 if alert is None else np.asarray(alert, bool)
    block = (np.arange(len(event)) * blocks // max(len(event), 1)).astype(np.uint8)
    return scorecard(
        event, alert, block, Resampler(blocks), probability=probability, ranking=ranking
    )


def get_values(card):
    return {name: estimate.value for name, estimate in card.scores.items()}


def list_estimates(card):
    bins, economic_values = card.reliability, card.economic_value
    return [*card.scores.values(), *(b.observed for b in bins), *(u.value for u in economic_values)]


def compute_sklearn_scores(event, probability):
    recalibrated = IsotonicRegression().fit_transform(probability, event.astype(float))
    brier, best, climatology = (
        metrics.brier_score_loss(event, forecast)
        for forecast in (probability, recalibrated, np.full(len(event), event.mean()))
    )
    return {
        "brier": brier,
        "brier_skill": 1 - brier / climatology,
        "miscalibration": brier - best,
        "discrimination": climatology - best,
        "uncertainty": climatology,
        "log_score": metrics.log_loss(event, probability) / np.log(2),
        "roc_auc": metrics.roc_auc_score(event, probability),
        "pr_auc": metrics.average_precision_score(event, probability),
    }


def assert_scores_match(card, expected):
    assert {name: card.scores[name].value for name in expected} == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("rows", "distort"),
    [
        (CHUNK_ROWS + 1000, lambda p: p**0.7),
        (5000, lambda p: p.round(1).clip(0.02, 0.98)),
        (5000, lambda p: p.round(3).clip(0.001, 0.999)),
        (5000, lambda p: 1 - p**0.2),
        (5000, lambda p: np.full(len(p), 0.1)),
    ],
    ids=["continuous", "tenths", "tied", "reversed", "constant"],
)
def test_probability_scores_agree_with_scikit_learn(rows, distort):
    event, probability = generate_forecasts(rows)
    probability = distort(probability)
    assert_scores_match(
        compute_scorecard(event, probability), compute_sklearn_scores(event, probability)
    )


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 39)), max_size=80))
def test_small_tied_samples_agree_with_scikit_learn(rows):
    event, fortieths = map(np.array, zip(*rows, (True, 20), (False, 20), strict=True))
    card = compute_scorecard(event, fortieths / 40, blocks=8)
    assert_scores_match(card, compute_sklearn_scores(event, fortieths / 40))
    assert sum(b.pairs for b in card.reliability) == len(event)
    assert all(e.low <= e.value <= e.high for e in list_estimates(card) if e.low is not None)


def test_scores_agree_with_the_scores_package():
    event, probability = generate_forecasts(20_000)
    observed, forecast = xr.DataArray(event * 1.0), xr.DataArray(probability)
    table = scores.categorical.BinaryContingencyManager((forecast > 0.3) * 1.0, observed)
    expected = {
        "hit_rate": table.hit_rate(),
        "false_alarm_ratio": table.false_alarm_ratio(),
        "false_alarm_rate": table.false_alarm_rate(),
        "bias": table.frequency_bias(),
        "csi": table.critical_success_index(),
        "ets": table.equitable_threat_score(),
        "hss": table.heidke_skill_score(),
        "peirce": table.peirce_skill_score(),
        "sedi": table.symmetric_extremal_dependence_index(),
        "brier": scores.probability.brier_score(forecast, observed),
        "roc_auc": scores.probability.roc_auc(forecast, observed),
    }
    card = compute_scorecard(event, probability)
    assert_scores_match(card, {name: float(value) for name, value in expected.items()})
    counts = table.get_counts()
    assert list(card.contingency.model_dump().values()) == [
        counts[f"{cell}_count"] for cell in ("tp", "fn", "fp", "tn")
    ]
    for from_probability, from_alerts in zip(
        card.economic_value,
        compute_scorecard(event, alert=probability > 0.3).economic_value,
        strict=True,
    ):
        cost_loss = from_alerts.cost_loss_ratio
        for entry, threshold in ((from_probability, cost_loss), (from_alerts, 0.3)):
            reference = scores.probability.relative_economic_value(
                (forecast > threshold) * 1.0, observed, cost_loss_ratios=[cost_loss]
            )
            assert entry.value.value == pytest.approx(reference.item(), abs=1e-9)


def test_ranking_gets_curve_areas_but_no_brier_score():
    event, probability = generate_forecasts(5000)
    card = compute_scorecard(
        event, alert=probability > 0.3, ranking=np.log(probability).astype(np.float32)
    )
    expected = compute_sklearn_scores(event, probability)
    assert_scores_match(card, {name: expected[name] for name in ("roc_auc", "pr_auc")})
    assert "brier" not in card.scores
    assert not card.reliability


def test_alerts_get_brier_score_of_binary_probabilities():
    event, probability = generate_forecasts(5000)
    card = compute_scorecard(event, alert=probability > 0.3)
    assert_scores_match(card, {"brier": metrics.brier_score_loss(event, (probability > 0.3) * 1.0)})
    assert "log_score" not in card.scores


@pytest.mark.parametrize("constant", [False, True])
def test_incorrect_zero_probability_gives_null_log_score(constant):
    event, probability = generate_forecasts(2000)
    probability[slice(None) if constant else event.argmax()] = 0
    card = compute_scorecard(event, probability)
    assert card.scores["log_score"] == Estimate()
    assert card.scores["brier"].high > 0


def test_reliability_bins_hold_the_rows_between_their_edges():
    event, probability = generate_forecasts(50_000)
    bins = compute_scorecard(event, probability).reliability
    ends = np.cumsum([b.pairs for b in bins])
    assert len(bins) >= 15
    for b, rows in zip(bins, np.split(probability.argsort(), ends[:-1]), strict=True):
        expected = probability[rows].mean(), event[rows].mean()
        assert (b.forecast, b.observed.value) == pytest.approx(expected)


def test_discrete_forecast_has_one_bin_per_value_despite_rounding():
    event, probability = generate_forecasts(20_000)
    tenths = probability.round(1)
    mixed = np.where(np.arange(len(event)) % 2, tenths, 1 - (1 - tenths).round(1))
    card = compute_scorecard(event, mixed)
    assert [b.forecast for b in card.reliability] == pytest.approx(np.unique(tenths))
    assert card.economic_value == compute_scorecard(event, tenths).economic_value


def test_perfect_small_sample_has_no_zero_width_interval():
    event = np.arange(1200) % 100 == 0
    card = compute_scorecard(event, np.where(event, 0.9, 0.1))
    # The mid-p interval for 12 in 12 starts where p¹² = 0.05.
    assert card.scores["hit_rate"].low == pytest.approx(0.05 ** (1 / 12), abs=0.05)
    assert card.scores["roc_auc"] == Estimate(value=1)


@pytest.mark.parametrize(
    ("event", "blocks", "undefined"),
    [
        ([1], 1, {"false_alarm_rate", "peirce", "brier_skill", "roc_auc"}),
        ([0] * 100, 10, {"hit_rate", "bias", "sedi", "brier_skill", "roc_auc", "pr_auc"}),
        ([1] * 100, 10, {"false_alarm_rate", "sedi", "brier_skill", "roc_auc", "pr_auc"}),
        ([0, 1, 1, 0] * 25, 1, set()),
        ([1] * 10 + [0] * 90, 10, set()),
    ],
    ids=["one pair", "no events", "all events", "one block", "one episode"],
)
@pytest.mark.parametrize("highest", [0.1, 0.9])
def test_degenerate_samples_give_nulls_and_no_intervals(event, blocks, undefined, highest):
    card = compute_scorecard(event, np.linspace(0.1, highest, len(event)), blocks=blocks)
    assert undefined <= {name for name, value in get_values(card).items() if value is None}
    assert card.scores["brier"].value > 0
    assert all(e.low is None and e.high is None for e in list_estimates(card))
    assert all(e.value is None or np.isfinite(e.value) for e in list_estimates(card))


def test_empty_input_gives_no_scores():
    assert compute_scorecard([], np.array([])).scores == {}


def test_scorecard_is_independent_of_row_order_and_thread_count(monkeypatch):
    event, probability = generate_forecasts(2 * CHUNK_ROWS + 5)
    block = (np.arange(len(event)) % 30).astype(np.uint8)

    def score_rows(rows, threads):
        monkeypatch.setenv("FANOBOUND_THREADS", threads)
        p = probability[rows]
        return scorecard(event[rows], p > 0.3, block[rows], Resampler(30), probability=p)

    expected_card = score_rows(slice(None), "1")
    assert score_rows(slice(None), "3") == expected_card
    for name, estimate in score_rows(slice(None, None, -1), "1").scores.items():
        assert dict(estimate) == pytest.approx(dict(expected_card.scores[name]), abs=1e-12)


@pytest.mark.parametrize("invalid", [35, -0.01, np.nan])
def test_scorecard_rejects_out_of_range_probabilities(invalid):
    with pytest.raises(InputError, match="from 0 to 1"):
        compute_scorecard([0, 1], np.array([0.5, invalid]))


def test_scorecard_rejects_invalid_shapes_and_types():
    event = np.array([True, False])
    with pytest.raises(InputError, match="each pair"):
        scorecard(event, event[:1], np.zeros(2, np.uint8), Resampler(2))
    with pytest.raises(InputError, match="booleans"):
        scorecard(event * 1, event, np.zeros(2, np.uint8), Resampler(2))
    with pytest.raises(InputError, match="from 0 to 1"):
        scorecard(event, event, np.array([0, 2], np.uint8), Resampler(2))


@pytest.mark.parametrize("power", [1, 0.6], ids=["calibrated", "overforecast"])
def test_intervals_have_coverage_and_bounded_width_under_autocorrelation(power):
    def estimate_scores(rows, seed, autocorrelation):
        event, probability = generate_forecasts(rows, seed, autocorrelation)
        card = compute_scorecard(event, probability**power, blocks=50)
        economic_values = [
            entry for entry in card.economic_value if entry.cost_loss_ratio in (0.02, 0.1, 0.5)
        ]
        return card.scores | {
            f"value at {entry.cost_loss_ratio}": entry.value for entry in economic_values
        }

    truth = {
        name: estimate.value for name, estimate in estimate_scores(2_000_000, 10**6, 0).items()
    }
    if power == 1:
        truth["miscalibration"] = 0
    runs = [estimate_scores(20_000, seed, 0.9) for seed in range(200)]
    for name, actual in truth.items():
        low, value, high = np.array([[r[name].low, r[name].value, r[name].high] for r in runs]).T
        assert ((low <= actual) & (actual <= high)).mean() >= 0.88, name
        max_width_ratio = 2 if name == "miscalibration" else 1.5
        assert (high - low).mean() <= max_width_ratio * 2 * 1.96 * value.std(), name
    detection_rate = np.mean([r["miscalibration"].low > 0 for r in runs])
    assert detection_rate <= 0.025 if power == 1 else detection_rate >= 0.9


@pytest.mark.parametrize(
    ("column", "millimetres", "brier", "skill"),
    [
        ("p24_cat2", 4.4, 0.037, 0.312),
        ("p48_cat2", 4.4, 0.044, 0.146),
        ("p24_cat0", 0.2, 0.144, 0.194),
        ("p48_cat0", 0.2, 0.178, 0.047),
    ],
)
def test_scores_match_published_values_for_tampere(shared_data, column, millimetres, brier, skill):
    table = pd.read_csv(shared_data / "POP_3cat_2003.txt", sep=r"\s+", na_values=[-999, 999])
    rain, probability = table[["obs(mm)", column]].dropna().to_numpy().T
    actual = get_values(
        compute_scorecard(rain > millimetres, 1 - probability if "cat0" in column else probability)
    )
    assert len(rain) == 346
    assert (actual["brier"], actual["brier_skill"]) == pytest.approx((brier, skill), abs=5e-4)


def test_decomposition_matches_published_values_for_niamey(shared_data):
    table = pd.read_csv(shared_data / "precip_Niamey_2016.csv")
    actual = get_values(compute_scorecard(table["obs"], table["EMOS"].to_numpy(), blocks=10))
    parts = [actual[name] for name in ("brier", "miscalibration", "discrimination", "uncertainty")]
    assert [f"{part:.3g}" for part in parts] == ["0.232", "0.0183", "0.0305", "0.244"]
