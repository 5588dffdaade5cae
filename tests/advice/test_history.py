import numpy as np
import pytest

import fanobound
from tests.advice.problems import PAIRED, audit_with_advice, get_advice, list_recommended

ROWS = 6000


def build_delayed_table(lag, seed=0):
    """White noise, and an event that follows its high values by `lag` rows."""
    x, noise = np.random.default_rng(seed).standard_normal((2, ROWS))
    return {"x": x, "event": np.roll(x, lag) + 0.2 * noise > 1.6}


@pytest.mark.parametrize(
    ("times", "horizon", "expected_lag"),
    [
        (np.arange(ROWS) * 5, 5, 15),
        (np.arange(ROWS) / 10, 0.1, 0.3),
        (np.float32(np.arange(ROWS) / 10), 0.1, 0.3),
        (np.datetime64("2020-01-01T00") + np.arange(ROWS) * 6, "6h", "18h"),
        (np.datetime64("2020-01-01T00:00") + np.arange(ROWS) * 20, "20min", "1h"),
        (np.datetime64("2000-01-01") + np.arange(ROWS), "1d", "3d"),
        (np.busday_offset("2000-01-03", np.arange(ROWS)), "1bd", "3bd"),
        ((np.datetime64("1700-01") + np.arange(ROWS)).astype("M8[D]"), "1mo", "3mo"),
    ],
)
def test_lag_is_formatted_as_request_expects(times, horizon, expected_lag):
    table = build_delayed_table(4) | {"t": times}
    request = {"time": "t", "observables": ["x"], "horizons": [horizon]}
    advice = get_advice(audit_with_advice(table, **request), "add_history")
    assert advice.recommended
    assert advice.lags == [expected_lag]
    with_lags = audit_with_advice(table, **request, history=advice.lags)
    reached = with_lags.observed.challenger_error.normalized
    assert 1 - advice.gain.normalized == pytest.approx(reached, abs=0.05)
    assert list_recommended(with_lags) == []
    assert expected_lag not in get_advice(with_lags, "add_history").lags


def test_long_lag_of_one_observable_is_found():
    others = dict(zip("uv", np.random.default_rng(1).standard_normal((2, ROWS)), strict=True))
    horizon = audit_with_advice(
        build_delayed_table(17) | others, observables=["u", "x", "v"], row_order=True
    )
    advice = get_advice(horizon, "add_history")
    assert (advice.lags, advice.recommended) == ([17], True)
    assert "'x'" in advice.text and "'u'" not in advice.text


def test_whole_past_gets_no_history_advice():
    horizon = audit_with_advice(
        build_delayed_table(3), observables=["x"], row_order=True, history=None
    )
    assert horizon.observed.minimum_error.normalized < 0.45
    assert "add_history" not in [advice.action for advice in horizon.advice]


def test_unordered_rows_get_no_history_advice():
    assert audit_with_advice(build_delayed_table(1), observables=["x"]).advice == []


def test_lags_do_not_cross_gaps_or_series():
    """Only a step back over a gap, or into another series, would find the cause."""
    table, row = build_delayed_table(1), np.arange(ROWS)
    table["event"] &= row % 4 == 0
    assert list_recommended(
        audit_with_advice(table, observables=["x"], row_order=True, miss_cost=9)
    )
    in_bursts = table | {"t": row + 1000 * (row // 4)}
    horizon = audit_with_advice(in_bursts, observables=["x"], time="t", miss_cost=9)
    assert list_recommended(horizon) == []
    by_series = table | {"t": row % 4 + row // 4 % 50 * 4, "site": row // 4}
    assert (
        list_recommended(
            audit_with_advice(by_series, observables=["x"], time="t", series="site", miss_cost=9)
        )
        == []
    )


def test_advised_lags_replace_hidden_variables_of_rossler():
    table = fanobound.rossler(duration=10_000, step=0.1).table
    request = PAIRED | {
        "time": "t",
        "event": {"column": "theta3", "sigma": 3},
        "observables": ["theta3"],
        "horizons": [1],
    }
    horizon = audit_with_advice(table, **request)
    advice = get_advice(horizon, "add_history")
    assert horizon.observed.minimum_error.normalized > 0.95
    assert advice.recommended and advice.gain.normalized >= 0.75
    (with_lags,) = fanobound.audit(table, request, history=advice.lags).horizons
    assert with_lags.observed.minimum_error.normalized <= 0.25
