import numpy as np
import pytest
from scipy.special import ndtr

import fanobound
from support.planted import SHAPES, make_advice_spec
from tests.advice.problems import (
    PAIRED,
    audit_with_advice,
    build_model,
    build_two_cause_table,
    compute_normalized_error,
    get_advice,
    list_recommended,
)


@pytest.mark.parametrize("shape", [name for name in SHAPES if SHAPES[name].gain])
def test_planted_column_ranks_first_and_is_only_recommendation(shape):
    table = SHAPES[shape].generate_table(seed=100)
    (horizon,) = fanobound.audit(table, make_advice_spec(table)).horizons
    assert list_recommended(horizon) == [horizon.advice[0].column] == ["planted"]
    assert len({item.column for item in horizon.advice} - {None}) == 21
    gains = [item.gain.value for item in horizon.advice]
    assert gains == sorted(gains, reverse=True)


@pytest.mark.parametrize("seed", range(100, 105))
def test_irrelevant_columns_are_not_recommended(seed):
    table = SHAPES["nothing"].generate_table(seed, rows=20_000)
    (horizon,) = fanobound.audit(table, make_advice_spec(table), history=[]).horizons
    assert len(horizon.advice) == 22
    assert list_recommended(horizon) == []


@pytest.mark.parametrize("miss_cost", [0.3, 1, 10])
def test_gain_matches_exact_probabilities(miss_cost):
    table = build_two_cause_table()
    horizon = audit_with_advice(
        table, observables=["a"], candidates=["other", "b"], miss_cost=miss_cost
    )
    before, after = (
        compute_normalized_error(table, table[p], miss_cost) for p in ("a_alone", "ideal")
    )
    advice = get_advice(horizon, "add_observable", column="b")
    assert advice.gain.normalized == pytest.approx(before - after, abs=0.03)
    assert advice.gain.normalized_low < before - after < advice.gain.normalized_high
    assert list_recommended(horizon) == ["b"]
    assert "disguise" not in advice.text


def test_every_monotone_copy_of_useful_column_is_recommended():
    table = build_two_cause_table()
    copies = {"negated": -table["b"], "skewed": np.exp(table["b"]), "shifted": table["b"] + 1e9}
    horizon = audit_with_advice(table | copies, observables=["a"], candidates=["b", *copies])
    assert set(list_recommended(horizon)) == {"b", *copies}
    assert np.ptp([item.gain.normalized for item in horizon.advice]) < 0.03


def test_histogram_estimator_does_not_credit_copy_of_observable():
    table = build_two_cause_table()
    table["twin"] = np.floor((table["a"] - table["a"].min()) / table["a"].std())
    histogram = {"estimator": "histogram", "precision": {"a": 1}}
    horizon = audit_with_advice(
        table, observables=["a"], candidates=["twin", "b", "other"], **histogram
    )
    assert horizon.observed.estimator == "histogram"
    assert list_recommended(horizon) == ["b"]


def test_information_that_changes_no_alert_is_not_recommended():
    rng = np.random.default_rng(0)
    a, weak = rng.standard_normal((2, 30_000))
    table = {"a": a, "weak": weak, "event": rng.random(len(a)) < 0.1 * ndtr(2 * weak)}
    (at_equal_costs,) = audit_with_advice(table, observables=["a"], candidates=["weak"]).advice
    assert not at_equal_costs.recommended
    assert "tells something" in at_equal_costs.text
    costly = audit_with_advice(table, observables=["a"], candidates=["weak"], miss_cost=19)
    assert list_recommended(costly) == ["weak"]


def test_candidates_are_read_at_issue_time():
    table = build_two_cause_table()
    table["b_too_late"] = np.roll(np.random.default_rng(1).standard_normal(len(table["a"])), 1)
    table["b_in_time"] = np.roll(table["b_too_late"], -1)
    table["event"] = table["b_too_late"] > 1.8
    candidates = ["b_too_late", "b_in_time"]
    horizon = audit_with_advice(
        table, observables=["a"], candidates=candidates, horizons=[1], row_order=True
    )
    assert list_recommended(horizon) == ["b_in_time"]


def test_outcome_as_candidate_gets_leakage_warning():
    horizon = audit_with_advice(
        build_two_cause_table(), observables=["a"], candidates=["b", "level"]
    )
    assert [("disguise" in item.text) for item in horizon.advice] == [True, False]
    assert horizon.advice[0].column == "level"


def test_australian_weather_leak_gets_leakage_warning(shared_data):
    horizon = audit_with_advice(
        shared_data / "weatherAUS.csv.gz",
        time="Date",
        series="Location",
        event={"column": "RainTomorrow"},
        observables=["Humidity3pm", "Pressure3pm"],
        candidates=["WindGustSpeed", "WindDir9am", "RISK_MM"],
    )
    assert [item.column for item in horizon.advice if "disguise" in item.text] == ["RISK_MM"]
    assert list_recommended(horizon)[:2] == ["RISK_MM", "WindGustSpeed"]


@pytest.mark.filterwarnings("error")
def test_degenerate_candidates_are_listed_without_gain():
    table = build_two_cause_table(rows=5000)
    noise = table["other"]
    degenerate = {
        "blank": np.full(len(noise), np.nan),
        "constant": np.ones(len(noise)),
        "one word": np.full(len(noise), "a"),
        "identifier": np.char.add("row ", np.arange(len(noise)).astype(str)),
        "huge": noise * 1e300,
        "tiny": noise * 1e-300,
        "nearly blank": np.where(noise > 3, noise, np.nan),
    }
    horizon = audit_with_advice(table | degenerate, observables=["a"], candidates=list(degenerate))
    assert {item.column for item in horizon.advice} == set(degenerate)
    assert list_recommended(horizon) == []
    assert get_advice(horizon, "add_observable", column="constant").gain.value == 0


def test_infinite_candidate_raises_error_that_names_it():
    table = build_two_cause_table(rows=1000)
    table["b"][7] = np.inf
    with pytest.raises(fanobound.InputError, match="'b' is infinite in row 8"):
        audit_with_advice(table, observables=["a"], candidates=["b"])


def test_subsampled_table_gives_exact_gain():
    table = build_two_cause_table(rows=300_000)
    (advice,) = audit_with_advice(table, observables=["a"], candidates=["b"]).advice
    exact = compute_normalized_error(table, table["a_alone"]) - compute_normalized_error(
        table, table["ideal"]
    )
    assert advice.gain.normalized == pytest.approx(exact, abs=0.015)


def test_invalid_result_gets_no_advice():
    table = build_two_cause_table()
    options = {"observables": ["a"], "candidates": ["level"]}
    skipping = np.where(table["event"] & (table["other"] > 0), np.nan, table["ideal"])
    invalid = [
        audit_with_advice(build_two_cause_table(rows=250), **options),
        audit_with_advice(table, **options, estimator="histogram", precision=1e-4),
        audit_with_advice(
            table | {"skipping": skipping}, **options, models=[build_model("skipping")]
        ),
    ]
    assert [(horizon.advice, horizon.worth) for horizon in invalid] == [([], [])] * 3
    assert list_recommended(audit_with_advice(table, **options)) == ["level"]


def test_advice_changes_no_other_field_and_skips_groups():
    table = build_two_cause_table(rows=8000)
    table["half"] = np.arange(8000) % 2
    options = {"observables": ["a"], "group_by": ["half"], "models": [build_model("ideal")]}
    horizon = audit_with_advice(table, **options, candidates=["b"])
    assert horizon.advice and horizon.worth
    without_advice = fanobound.audit(table, PAIRED | options).horizons[0]
    assert horizon.model_copy(update={"advice": [], "worth": []}) == without_advice


def test_advice_does_not_depend_on_thread_count(monkeypatch):
    table = SHAPES["U-shaped"].generate_table(seed=0, rows=15_000)
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("FANOBOUND_THREADS", threads)
        results.append(fanobound.audit(table, make_advice_spec(table)))
    assert results[0] == results[1]
