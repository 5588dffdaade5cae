"""A gain counts only if a challenger that saw just earlier rows could have had it."""

import numpy as np
import pytest
from scipy.special import expit

from fanobound import audit

MODEL = {"name": "m", "column": "m", "horizon": 0}
SUBJECTS = {
    "event": {"event": {"column": "event"}, "models": [MODEL | {"kind": "probability"}]},
    "target": {"target": {"column": "y"}, "models": [MODEL | {"kind": "value", "column": "value"}]},
}


def run_audit(subject, change_time, **fields):
    """`z` matters from `change_time` on, and the model ignores it."""
    rng, t = np.random.default_rng(0), np.arange(10_000)
    x, z, noise = rng.standard_normal((3, len(t)))
    signal = x + 3 * z * (t >= change_time)
    table = {"t": t, "x": x, "z": z, "y": signal + 0.5 * noise, "value": x, "m": expit(2 * x - 2)}
    table["event"] = rng.random(len(t)) < expit(2 * signal - 2)
    spec = {
        "time": "t",
        "observables": ["x", "z"],
        "history": [],
        "gate": {"max_behind_challenger": 0.1},
    }
    return audit(table, spec | SUBJECTS[subject] | fields)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_lasting_gain_is_confirmed_by_backtest(subject):
    result = run_audit(subject, 0)
    (model,) = result.horizons[0].models
    assert (model.verdict, result.gate.outcome) == ("improvable", "fail")
    assert model.backtest.pairs == pytest.approx(6000, abs=20)
    assert model.backtest.gain.value == pytest.approx(model.behind_challenger.value, rel=0.1)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_gain_that_only_later_rows_show_fails_no_model(subject):
    result = run_audit(subject, 4200, period={"from": 4200, "to": 5800})
    (model,) = result.horizons[0].models
    assert model.behind_challenger.normalized_low > 0.1
    assert not model.backtest.agrees
    assert model.verdict in ("skilful", "inconclusive")
    assert result.gate.outcome == "inconclusive"


def test_gain_on_unordered_rows_is_called_cross_validated():
    (model,) = run_audit("event", 0, time=None).horizons[0].models
    assert (model.verdict, model.backtest) == ("improvable", None)
    assert "cross-validated" in model.explanation
