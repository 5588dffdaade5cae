import numpy as np
import pytest
from scipy.special import expit, ndtr

from tests.advice.problems import audit_with_advice, build_two_cause_table, compute_normalized_error


def get_importances(horizon):
    return {item.column: item.gain.normalized for item in horizon.worth}


def test_importance_matches_exact_drop_column_loss():
    table = build_two_cause_table()
    ideal = compute_normalized_error(table, table["ideal"])
    b_alone = ndtr((2 * table["b"] - 5) / np.sqrt(5))
    exact = {
        "a": compute_normalized_error(table, b_alone) - ideal,
        "b": compute_normalized_error(table, table["a_alone"]) - ideal,
        "other": 0,
    }
    horizon = audit_with_advice(table, observables=["other", "a", "b"])
    assert get_importances(horizon) == pytest.approx(exact, abs=0.03)
    assert horizon.worth[-1].column == "other"


def test_single_observable_has_all_importance():
    table = build_two_cause_table()
    horizon = audit_with_advice(table, observables=["ideal"])
    skill = 1 - compute_normalized_error(table, table["ideal"])
    assert get_importances(horizon) == pytest.approx({"ideal": skill}, abs=0.02)


def test_duplicated_column_has_zero_importance():
    table = build_two_cause_table()
    importances = get_importances(
        audit_with_advice(table | {"twin": np.exp(table["a"])}, observables=["a", "twin", "b"])
    )
    assert importances.pop("b") > 0.4
    assert importances == pytest.approx({"a": 0, "twin": 0}, abs=0.02)


def test_both_factors_of_product_have_full_importance():
    rng = np.random.default_rng(0)
    table = dict(zip("abcd", rng.standard_normal((4, 30_000)), strict=True))
    probability = expit(4 * (table["a"] * table["b"] - 2))
    table["event"] = rng.random(30_000) < probability
    skill = 1 - compute_normalized_error(table, probability)
    exact = {"a": skill, "b": skill, "c": 0, "d": 0}
    assert get_importances(audit_with_advice(table, observables=list("abcd"))) == pytest.approx(
        exact, abs=0.04
    )


def test_importance_of_column_includes_its_lags():
    table = build_two_cause_table()
    table["early"] = np.roll(table["b"], -9)
    importances = get_importances(
        audit_with_advice(table, observables=["a", "early"], history=[9], row_order=True)
    )
    exact = compute_normalized_error(table, table["a_alone"]) - compute_normalized_error(
        table, table["ideal"]
    )
    assert importances.keys() == {"a", "early"}
    assert importances["early"] == pytest.approx(exact, abs=0.03)


def test_all_100_observables_are_listed():
    table = build_two_cause_table(rows=10_000)
    noise = np.random.default_rng(1).standard_normal((98, 10_000))
    others = {f"n{index}": column for index, column in enumerate(noise)}
    horizon = audit_with_advice(table | others, observables=[*others, "a", "b"])
    assert len(horizon.worth) == 100
    assert {item.column for item in horizon.worth if item.gain.low > 0} == {"a", "b"}
