"""A result's verdict, headroom, next step and sentences agree with each other."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from sklearn.metrics import brier_score_loss

from fanobound import audit, rossler
from fanobound.losses import BrierScore, CostWeightedError
from fanobound.predictive import Bernoulli
from fanobound.report.terminal import render_text
from tests.verdicts.rivers import (
    FLOOD_SPEC,
    HISTOGRAM,
    OBSERVABLES,
    make_model_fields,
    make_river_table,
)


@pytest.fixture(scope="module")
def table():
    table = make_river_table(day_count=6000)
    return table.assign(flat=np.where(table.ideal > 0.5, 0.51, 0.49), cautious=table.ideal**8)


def get_models(result):
    return {model.name: model for model in result.horizons[0].models}


@pytest.mark.parametrize("loss", [CostWeightedError(), CostWeightedError(7), BrierScore()])
def test_bayes_action_attains_bayes_risk_and_no_other_action_is_better(loss):
    rng = np.random.default_rng(0)
    truth, other = Bernoulli(rng.random(500)), Bernoulli(rng.random(500))

    def compute_expected_loss(distribution):
        action = loss.compute_bayes_action(distribution)
        without, with_event = (loss.compute_losses(action, np.bool_(y)) for y in (0, 1))
        return truth.cdf(0) * without + truth.mean() * with_event

    assert compute_expected_loss(truth) == pytest.approx(loss.compute_bayes_risk(truth))
    assert (compute_expected_loss(other) >= loss.compute_bayes_risk(truth) - 1e-12).all()


def test_brier_loss_has_its_own_error_limit_and_verdict(table):
    result = audit(
        table, FLOOD_SPEC | OBSERVABLES | make_model_fields("flat", "ideal"), loss="brier", gate={}
    )
    flat, ideal = get_models(result).values()
    outcome = table.groupby("site")["level"].shift(-1)
    expected = brier_score_loss(outcome.dropna() >= 2, table.ideal[outcome.notna()])
    assert ideal.error.value == pytest.approx(expected)
    limits = result.horizons[0].observed
    assert limits.minimum_error.value == pytest.approx(
        np.mean(table.ideal * (1 - table.ideal)), 0.05
    )
    assert limits.fano_bound.value is None
    assert (flat.verdict, flat.next_step.action) == ("improvable", "recalibrate")
    assert ideal.verdict in ("near_limit", "skilful")
    assert {check.model for check in result.gate.checks if check.outcome == "fail"} == {"flat"}


def test_brier_loss_rejects_models_without_probabilities(table):
    with pytest.raises(ValidationError, match="takes only probability"):
        audit(table, FLOOD_SPEC | make_model_fields("rain", kind="score"), loss="brier")


def test_ideal_decisions_with_poor_probabilities_are_not_near_limit(table):
    flat = get_models(audit(table, FLOOD_SPEC | OBSERVABLES | make_model_fields("flat")))["flat"]
    assert (flat.verdict, flat.next_step.action) == ("skilful", "recalibrate")


def test_next_step_is_the_cheapest_that_removes_most_of_the_headroom():
    table = make_river_table(day_count=5000, noise=0.8)
    table = table.assign(mean=0.4 * table.level + table.rain, blind=0.4 * table.level)
    result = audit(
        table,
        FLOOD_SPEC | OBSERVABLES | make_model_fields("mean", "blind", kind="value"),
        miss_cost=9,
    )
    mean, blind = get_models(result).values()
    assert [mean.next_step.action, blind.next_step.action] == ["move_threshold", "change_model"]
    risk = CostWeightedError(9).compute_bayes_risk(Bernoulli(table.ideal.to_numpy())).mean()
    assert blind.headroom.low <= 1 - risk / blind.error.value <= blind.headroom.high


def test_summary_gives_challenger_alarms_at_its_own_threshold(table):
    result = audit(table, FLOOD_SPEC | OBSERVABLES | make_model_fields("cautious"))
    alarms = result.horizons[0].challenger_alarms
    assert alarms.caught_share.value > result.horizons[0].models[0].alarms.caught_share.value + 0.15
    assert f"challenger catches {alarms.caught_share.value:.0%}" in " ".join(
        render_text(result).split()
    )


@pytest.mark.parametrize("event", [{}, {"within": True}, {"within": True, "onset": True}])
def test_horizon_and_alarms_count_the_same_episodes(table, event):
    spec = (
        FLOOD_SPEC
        | HISTOGRAM
        | make_model_fields("ideal", horizon="3d")
        | {"event": FLOOD_SPEC["event"] | event}
    )
    (horizon,) = audit(table, spec).horizons
    is_onset = (table.level >= 2) & (table.groupby("site")["level"].shift(1) < 2)
    assert horizon.episodes == horizon.models[0].alarms.episodes
    assert horizon.episodes == pytest.approx(is_onset.sum(), abs=5)


def test_no_model_is_near_limit_where_another_is_ahead_of_the_challenger(table):
    outcome = table.groupby("site")["level"].shift(-1) >= 2
    informed = table.ideal.mask(np.random.default_rng(0).random(len(table)) < 0.1, outcome * 1.0)
    result = audit(
        table.assign(informed=informed),
        FLOOD_SPEC | OBSERVABLES | make_model_fields("ideal", "informed"),
    )
    assert get_models(result)["informed"].behind_challenger.high < 0
    assert "near_limit" not in [model.verdict for model in get_models(result).values()]


def test_model_worse_than_persistence_is_not_skilful():
    rng = np.random.default_rng(0)
    event = np.repeat(rng.random(1500) < 0.1, 20)
    signal = event + 0.3 * rng.standard_normal(len(event))
    table = {"t": np.arange(len(event)), "event": event, "x": signal, "m": signal > 0.72}
    spec = {"time": "t", "event": {"column": "event"}, "observables": ["x"], "history": []}
    model = get_models(audit(table, spec | make_model_fields("m", kind="alert", horizon=1)))["m"]
    assert model.skill.high < 0
    assert (model.verdict, model.next_step.action) == ("no_skill", "add_observable")


def test_harmful_model_is_not_told_to_add_observables(table):
    noise = np.random.default_rng(0).random((2, len(table)))
    spec = FLOOD_SPEC | make_model_fields("m") | {"observables": ["x"]}
    model = get_models(audit(table.assign(x=noise[0], m=noise[1] ** 20), spec))["m"]
    assert (model.verdict, model.next_step.action) == ("improvable", "move_threshold")
    assert "observables" not in model.explanation + model.next_step.text


def test_default_rossler_audit_asks_for_inputs_not_rows():
    reference = rossler()
    steps = [
        m.next_step for h in audit(reference.table, reference.audit).horizons for m in h.models
    ]
    assert "add_observable" in [step.action for step in steps]
    assert "add_data" not in [step.action for step in steps]


def test_complete_archive_of_daily_runs_has_no_note_on_missing_forecasts(table):
    hours = table.assign(day=pd.Timestamp("2010-01-01") + (table.day - table.day.min()) / 24)
    hours["ideal"] = hours.ideal.where(hours.day.dt.hour == 0)
    assert (
        audit(hours, FLOOD_SPEC | HISTOGRAM | make_model_fields("ideal", horizon="1h")).notes == []
    )
