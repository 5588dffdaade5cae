"""Verdicts and skill against the reference forecasts, climatology and persistence."""

import numpy as np
import pandas as pd
import pytest

from fanobound import audit
from support.families import DEVELOPMENT
from tests.verdicts.rivers import (
    FLOOD_SPEC,
    HISTOGRAM,
    OBSERVABLES,
    make_model_fields,
    make_river_table,
)

CLIMATOLOGIES = {
    "season": lambda table: 2.5 * np.cos(2 * np.pi * (table.day.dt.day_of_year - 200) / 365.25),
    "site": lambda table: np.where(table.site < 2, 3.0, -1.0),
    "season by site": lambda table: (
        2.5 * np.cos(2 * np.pi * table.day.dt.day_of_year / 365.25 + table.site)
    ),
}


def run_audit(table, *specs, **fields):
    return audit(
        table, FLOOD_SPEC | {key: x for spec in specs for key, x in spec.items()}, **fields
    )


@pytest.mark.parametrize("usual", CLIMATOLOGIES)
def test_seasonal_or_site_climatology_has_no_skill(usual):
    table = make_river_table(day_count=3000, seasonal_mean=CLIMATOLOGIES[usual])
    (row,) = run_audit(
        table, HISTOGRAM, make_model_fields("calendar", "ideal"), miss_cost=3
    ).horizons
    calendar, ideal = row.models
    assert calendar.error.normalized < 0.7
    assert row.baselines[0].error.normalized == pytest.approx(calendar.error.normalized, abs=0.02)
    assert calendar.skill.low < 0.03 < ideal.skill.low
    assert (
        run_audit(table, make_model_fields("calendar"), miss_cost=3).horizons[0].models[0].verdict
        != "skilful"
    )


def test_climatology_is_never_worse_than_the_trivial_forecast():
    for seed in range(5):
        table = make_river_table(site_count=3, day_count=400, seed=seed)
        (row,) = run_audit(table, HISTOGRAM, make_model_fields("ideal"), miss_cost=25).horizons
        assert row.baselines[0].error.normalized <= 1 + 1e-9


def test_skill_uses_reference_with_lower_error():
    table = make_river_table(seasonal_mean=lambda table: 6 * np.sin(np.arange(len(table)) / 37))
    (row,) = run_audit(table, HISTOGRAM, make_model_fields("ideal")).horizons
    (model,), persistence = row.models, row.baselines[1]
    assert model.reference == persistence.name == "persistence"
    assert model.skill.value == pytest.approx(1 - model.error.value / persistence.error.value)


def test_persistence_makes_model_improvable_only_if_level_is_observable():
    table = make_river_table(
        seasonal_mean=lambda table: 6 * np.sin(np.arange(len(table)) / 37)
    ).assign(never=0.0)
    (model,) = run_audit(table, make_model_fields("never")).horizons[0].models
    assert (model.verdict, "Persistence" in model.explanation) == ("improvable", True)
    without_level = (
        run_audit(table, make_model_fields("never"), observables=["rain"]).horizons[0].models[0]
    )
    assert "Persistence, which" not in without_level.explanation


def test_no_skill_explanation_names_miss_cost_with_skill():
    table = make_river_table(noise=3, seasonal_mean=lambda table: -4.5)
    result = run_audit(table, OBSERVABLES, make_model_fields("ideal"), gate={})
    (model,) = result.horizons[0].models
    assert (model.verdict, result.gate.outcome) == ("no_skill", "fail")
    cost = float(model.explanation.split("miss_cost of ")[1].split(",")[0])
    assert (
        run_audit(table, OBSERVABLES, make_model_fields("ideal"), miss_cost=cost)
        .horizons[0]
        .models[0]
        .skill.low
        > 0
    )


def test_challenger_economic_value_matches_true_probability():
    (row,) = run_audit(make_river_table(), OBSERVABLES, make_model_fields("ideal")).horizons
    challenger_values, ideal_values = (
        [v.value.value for v in item.economic_value] for item in (row.observed, row.models[0])
    )
    assert challenger_values == pytest.approx(ideal_values, abs=0.04)


def test_model_below_small_challenger_error_beats_limit():
    table = make_river_table(day_count=6000, noise=0.015)
    table["leak"] = 1.0 * (table.level >= 2)
    result = run_audit(table, OBSERVABLES, make_model_fields("leak", at="valid"), gate={})
    assert result.horizons[0].observed.challenger_error.normalized < 0.05
    assert (result.horizons[0].models[0].verdict, result.gate.outcome) == (
        "beats_limit",
        "inconclusive",
    )


@pytest.mark.parametrize("observables", [{}, OBSERVABLES])
def test_outcome_copy_is_inconclusive_despite_allow_beats_limit(observables):
    table = make_river_table()
    table["copy"] = 1.0 * (table.level >= 2)
    result = run_audit(
        table, observables, make_model_fields("copy", at="valid"), gate={"allow_beats_limit": True}
    )
    assert "probably the outcome itself" in result.horizons[0].models[0].doubt
    assert result.gate.outcome == "inconclusive"


def test_allow_beats_limit_passes_model_with_extra_inputs():
    table, spec = make_river_table(), make_model_fields("ideal") | {"observables": ["level"]}
    blocked, allowed = (
        run_audit(table, spec, gate={"allow_beats_limit": x}) for x in (False, True)
    )
    assert (blocked.gate.outcome, allowed.gate.outcome) == ("inconclusive", "pass")
    assert "allow_beats_limit" in blocked.gate.reason
    assert allowed.predictability_horizon == "1d"


def test_challenger_trains_on_rows_without_forecasts():
    table = make_river_table()
    table["ideal"] = table.ideal.where(table.day >= "2015-01-01")
    result = run_audit(table, OBSERVABLES, make_model_fields("ideal"), save_challenger=True)
    (row,) = result.horizons
    assert (row.pairs, row.taught_pairs) == (table.ideal.count() - 10, 19_990)
    assert len(result.challenger_forecasts) == row.pairs
    assert row.models[0].coverage.pairs == 1


def test_limit_is_estimated_per_group():
    table = make_river_table(site_count=2, day_count=15_000)
    table["rain"] *= 1 - 2 * table.site
    fields = {"group_by": ["site"], "history": []}
    (row,) = run_audit(table, OBSERVABLES, make_model_fields("ideal"), fields).horizons
    assert row.models[0].verdict == "beats_limit"
    assert [g.models[0].excess.normalized for g in row.groups] == pytest.approx([0, 0], abs=0.06)


def test_poor_model_is_improvable_without_significant_challenger_lead():
    verdicts = []
    for seed in range(6):
        problem = DEVELOPMENT["sum of 40"](np.random.default_rng(seed), 12_000)
        table = problem.to_table() | {
            "eager": problem.probability > 0.15,
            "ideal": problem.probability,
        }
        spec = {"event": {"column": "event"}, "observables": problem.get_column_names()}
        (row,) = audit(table, spec | make_model_fields("eager", "ideal", horizon=0)).horizons
        verdicts += [(m.name, m.verdict, m.behind_challenger.low > 0) for m in row.models]
    assert ("eager", "improvable", False) in verdicts
    assert {verdict for name, verdict, _ in verdicts if name == "ideal"} == {"skilful"}


def test_true_probability_does_not_beat_limit_on_small_sample():
    # Forty weights from a hundred events: the estimator's error is a sixth of the trivial one.
    for seed in range(4):
        problem = DEVELOPMENT["sum of 40"](np.random.default_rng(seed), 5000)
        spec = {"event": {"column": "event"}, "observables": problem.get_column_names()}
        table = problem.to_table() | {"ideal": problem.probability}
        (model,) = audit(table, spec | make_model_fields("ideal", horizon=0)).horizons[0].models
        assert model.verdict != "beats_limit"


@pytest.mark.parametrize(("days", "miss_cost"), [(180, 3), (365, 3), (730, 1)])
def test_seasonal_climatology_does_not_pass_on_short_multi_site_data(days, miss_cost):
    gate_spec = HISTOGRAM | {"miss_cost": miss_cost, "gate": {}}
    for seed in range(3):
        table = make_river_table(
            site_count=30, day_count=days, seasonal_mean=CLIMATOLOGIES["season by site"], seed=seed
        )
        calendar, ideal = run_audit(
            table, make_model_fields("calendar", "ideal"), gate_spec
        ).gate.checks
        assert calendar.outcome != "pass" == ideal.outcome


@pytest.mark.parametrize(("step", "zone"), [("h", "Europe/Berlin"), ("5min", None)])
def test_diurnal_climatology_has_no_skill(step, zone):
    time = pd.date_range("2020-01-01", periods=20_000, freq=step, tz=zone)
    rush = (time.hour == 8) & (time.minute < 30)
    table = {
        "time": time,
        "rush": rush,
        "jam": np.random.default_rng(0).random(len(time)) < 0.005 + 0.85 * rush,
    }
    spec = {"time": "time", "time_zone": zone, "event": {"column": "jam"}} | HISTOGRAM
    (model,) = (
        audit(table, spec | make_model_fields("rush", kind="alert", horizon=0)).horizons[0].models
    )
    assert abs(model.skill.value) < 0.02


def test_leaking_model_does_not_make_other_model_improvable():
    table = make_river_table()
    table["leak"] = 1.0 * (table.level >= 2)
    model_specs = (
        make_model_fields("ideal")["models"] + make_model_fields("leak", at="valid")["models"]
    )
    assert [m.verdict for m in run_audit(table, {"models": model_specs}).horizons[0].models] == [
        "skilful",
        "inconclusive",
    ]
