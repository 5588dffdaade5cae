"""A saved challenger forecasts from raw rows, with what it learned in training alone."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import ndtr

import fanobound

EVENT = {"column": "level", "threshold": 1.5}
RIVERS = {"time": "date", "series": "site", "observables": ["rain", "level"]}


def simulate_rivers(dates=None, sites="abc"):
    """Return rows whose next level is 0.3 level + rain, plus noise of 0.3."""
    rng = np.random.default_rng(0)
    dates = pd.date_range("2020-01-01", periods=900) if dates is None else dates
    rain, level = rng.standard_normal((2, len(dates), len(sites)))
    for day in range(1, len(dates)):
        level[day] = 0.3 * level[day - 1] + rain[day - 1] + 0.3 * level[day]
    table = pd.DataFrame({"date": dates.repeat(len(sites)), "site": list(sites) * len(dates)})
    return table.assign(rain=rain.ravel(), level=level.ravel())


def fit_challenger(table, path, **fields):
    """Return the audit's challenger after a round trip through a file."""
    result = fanobound.audit(table, save_challenger=True, **fields)
    assert result.challenger, result.notes
    result.challenger.save(path / "challenger.safetensors")
    return fanobound.load_challenger(path / "challenger.safetensors")


def predict_frame(challenger, table, start=None):
    return challenger.predict(table, start=start).to_pandas()


@pytest.fixture(scope="module")
def rivers():
    return simulate_rivers()


@pytest.fixture(scope="module")
def event_challenger(rivers, tmp_path_factory):
    fields = RIVERS | {"event": EVENT, "horizons": ["1d", "2d"], "miss_cost": 3}
    return fit_challenger(
        rivers[rivers.date < "2022-01-01"], tmp_path_factory.mktemp("e"), **fields
    )


def test_predict_forecasts_every_horizon_from_newest_rows(rivers, event_challenger):
    table = rivers.drop(rivers.index[-1]).sample(frac=1, random_state=0)
    forecasts = predict_frame(event_challenger, table)
    assert list(forecasts) == [
        "series",
        "issue_time",
        "valid_time",
        "horizon",
        "probability",
        "alert",
    ]
    assert list(forecasts.series + forecasts.horizon) == ["a1d", "a2d", "b1d", "b2d", "c1d", "c2d"]
    assert list(forecasts.issue_time[::2]) == list(table.groupby("site").date.max())
    assert list((forecasts.valid_time - forecasts.issue_time).dt.days) == [1, 2] * 3
    assert (forecasts.alert == (forecasts.probability > 0.25)).all()


def test_probability_is_near_truth_on_later_rows(rivers, event_challenger):
    forecasts = predict_frame(event_challenger, rivers, "2022-01-01").query("horizon == '1d'")
    later = rivers[rivers.date >= "2022-01-01"].sort_values(["site", "date"])
    expected = ndtr((0.3 * later.level + later.rain - 1.5) / 0.3)
    assert np.abs(forecasts.probability.to_numpy() - expected).mean() < 0.02


def test_later_rows_and_other_series_change_no_forecast(rivers, event_challenger):
    rivers = rivers[~rivers.date.between("2022-03-02", "2022-03-30")]
    subset = rivers[(rivers.site == "b") & (rivers.date <= "2022-03-01")]
    whole, part = (predict_frame(event_challenger, t, "2022-02-01") for t in (rivers, subset))
    whole = whole[(whole.series == "b") & (whole.issue_time <= "2022-03-01")]
    np.testing.assert_allclose(whole.probability, part.probability, atol=1e-5)


@pytest.mark.parametrize("site", ["b", "new"])
def test_predict_accepts_one_row_of_any_series(event_challenger, site):
    row = {"date": ["2030-05-05"], "site": [site], "level": [0.0]}
    wet, dry = (predict_frame(event_challenger, row | {"rain": [x]}) for x in (2.5, -1.0))
    assert wet.probability[0] > 0.8 > 0.05 > dry.probability[0]


@pytest.mark.parametrize(
    ("change", "start", "code"),
    [
        (lambda t: t.drop(columns="rain"), None, "unknown_column"),
        (lambda t: t.assign(date=t.date + pd.Timedelta("12h")), None, "time_off_grid"),
        (lambda t: t.assign(date=range(len(t))), None, "time_type_mismatch"),
        (lambda t: t.assign(rain=np.nan, level=np.nan), None, "no_valid_rows"),
        (lambda t: t, "2040-01-01", "no_valid_rows"),
        (lambda t: t, "soon", "invalid_time"),
    ],
)
def test_predict_rejects_unusable_rows(rivers, event_challenger, change, start, code):
    with pytest.raises(fanobound.InputError) as error:
        event_challenger.predict(change(rivers), start=start)
    assert error.value.code == code


def test_thresholds_by_series_come_from_training_rows(rivers, tmp_path):
    table = rivers.assign(level=rivers.level + 100 * (rivers.site == "b"))
    event = {"column": "level", "quantile": 0.9, "onset": True}
    challenger = fit_challenger(table, tmp_path, **RIVERS, event=event, horizons="1d", history="1d")
    rows = {"date": ["2024-01-01"] * 4, "site": ["a", "b", "c", "new"]}
    rows |= {"rain": [-1.0, 2.5, 0.0, 0.0], "level": [0.0, 100.0, 3.0, 0.0]}
    dry, wet, in_event, unknown = challenger.predict(rows)["probability"].to_pylist()
    assert dry < 0.05 and wet > 0.8 and in_event is None and unknown is None


def test_target_reads_known_ahead_from_future_rows(tmp_path):
    rng, dates = np.random.default_rng(0), pd.date_range("2021-01-01", periods=1000).date
    table = pd.DataFrame({"day": dates, "offer": rng.choice(["none", "sale"], 1000)})
    table["sales"] = 10 + 5 * (table.offer == "sale") + rng.normal(0, 0.5, 1000)
    fields = {"time": "day", "target": {"column": "sales"}, "observables": ["sales"]}
    fields |= {"known_ahead": ["offer"], "horizons": [{"from": "1d", "to": "3d"}]}
    challenger = fit_challenger(table, tmp_path, **fields)
    with pytest.raises(fanobound.InputError, match="add rows that hold those columns"):
        challenger.predict(table)
    table.loc[998:, ["offer", "sales"]] = [["sale", np.nan], ["none", np.nan]]
    forecasts = challenger.predict(table)
    assert forecasts["valid_time"].type == pa.date32()
    assert forecasts["valid_time"].to_pylist()[:2] == list(dates[-2:])
    assert forecasts["horizon"].to_pylist() == ["1d to 3d"] * 3
    sale, normal, beyond = forecasts["forecast"].to_pylist()
    assert (sale, normal) == pytest.approx((15, 10), abs=0.4) and beyond is None
    assert forecasts["q0.9"][0].as_py() - forecasts["q0.1"][0].as_py() == pytest.approx(
        1.28, rel=0.3
    )


@pytest.mark.parametrize(
    ("dates", "horizon", "fields"),
    [
        (pd.bdate_range("2020-01-01", periods=600), "1bd", {}),
        (pd.bdate_range("2020-01-01", periods=600, tz="Europe/Berlin"), "1bd", {}),
        (pd.date_range("2020-01-01", periods=600, tz="America/Denver").shift(150), "1d", {}),
        (pd.date_range("1970-01-31", periods=600, freq="ME"), "1mo", {}),
        (pd.date_range("1970-01-01", periods=600, freq="MS", tz="Asia/Tokyo"), "1mo", {}),
        (pd.date_range("2020-03-15", periods=600, freq="h", tz="Europe/Oslo"), "1h", {}),
        (pd.Index(1_600_000_000 + 60 * np.arange(600)), "1min", {"time_unit": "s"}),
        (pd.Index(np.arange(600) / 10), 0.1, {}),
    ],
)
def test_times_keep_their_type_and_calendar(dates, horizon, fields, tmp_path):
    table = simulate_rivers(dates, "a")
    fields = (
        fields | RIVERS | {"target": {"column": "level"}, "loss": "squared", "horizons": [horizon]}
    )
    challenger = fit_challenger(table[:500], tmp_path, **fields)
    forecasts = predict_frame(challenger, table[450:], dates.tolist()[500])[:-1]
    assert forecasts.issue_time.tolist() == dates[500:-1].tolist()
    assert forecasts.valid_time.tolist() == dates[501:].tolist()
    assert np.mean((forecasts.forecast - table.level[501:].to_numpy()) ** 2) < 0.15


@pytest.mark.parametrize("fields", [{}, {"estimator": "histogram", "precision": 0.5}])
def test_rows_without_order_are_all_forecast(fields, tmp_path):
    rng = np.random.default_rng(0)
    x, kind = rng.standard_normal(3000), rng.choice(["p", "q"], 3000)
    table = {"x": x, "kind": kind, "y": (x > 0) & (kind == "q")}
    fields = fields | {"event": {"column": "y"}, "observables": ["x", "kind"], "horizons": [0]}
    challenger = fit_challenger(table, tmp_path, **fields)
    forecasts = challenger.predict({"x": [1.0, -1.0, 1.2], "kind": ["q"] * 3})
    assert forecasts["alert"].to_pylist() == [True, False, True]


def test_incidents_and_delays_are_forecast(rivers, tmp_path):
    incidents = rivers[rivers.rain > 1.3].assign(start=lambda t: t.date + pd.Timedelta("2D"))
    event = {"dataset": "log", "start": "start", "within": True}
    fields = RIVERS | {"event": event, "horizons": "1d", "delay": {"rain": "1d"}}
    challenger = fit_challenger(rivers, tmp_path, datasets={"log": incidents}, **fields)
    rows = {"date": ["2024-01-01", "2024-01-02"] * 2, "site": list("aabb"), "level": [0.0] * 4}
    forecasts = challenger.predict(rows | {"rain": [2.5, 0.0, 0.0, 2.5]})
    assert forecasts["alert"].to_pylist() == [True, False]


def test_several_events_are_named(rivers, tmp_path):
    table = rivers.assign(bank=1 + (rivers.date.dt.year > 2020) / 2)
    events = [{"name": "low", "column": "level", "threshold": -1.5, "operator": "<"}]
    events.append({"name": "high", "column": "level", "threshold": "bank"})
    challenger = fit_challenger(table, tmp_path, **RIVERS, event=events, horizons="1d")
    row = {"date": ["2024-01-01"], "site": ["a"], "rain": [-2.5], "level": [0.0], "bank": [1.5]}
    forecasts = predict_frame(challenger, row)
    assert dict(zip(forecasts.event_name, forecasts.alert, strict=True)) == {
        "low": True,
        "high": False,
    }


def test_challenger_of_forecasts_alone_is_noted_and_not_saved(rivers):
    table = rivers.assign(p=ndtr(rivers.level - 1.5))
    models = [{"name": "p", "column": "p", "kind": "probability", "horizon": 0}]
    result = fanobound.audit(table, event=EVENT, models=models, save_challenger=True)
    assert result.challenger is None and len(result.challenger_forecasts) == len(table)
    assert "challenger_not_saved" in [note.code for note in result.diagnostics]
