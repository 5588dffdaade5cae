"""Coverage is measured against the forecasts that the model's schedule implies."""

import numpy as np
import pandas as pd
import pytest

from fanobound import audit
from fanobound.report.junit import render_junit
from fanobound.report.markdown import render_markdown
from fanobound.report.terminal import render_text
from support.families import generate_red_noise
from tests.verdicts.rivers import FLOOD_SPEC, HISTOGRAM, make_model_fields, make_river_table

SCHEDULES = {
    "daily": lambda t: t.hour == 5,
    "twice a day, unevenly": lambda t: t.hour.isin([5, 9]),
    "at a local time": lambda t: t.tz_convert("Europe/Oslo").hour == 6,
    "on working days": lambda t: (t.hour == 5) & (t.day_of_week < 5),
    "every third day": lambda t: np.arange(len(t)) % 72 == 5,
    "monthly": lambda t: (t.hour == 5) & (t.day == 1),
    "twice a month": lambda t: (t.hour == 5) & t.day.isin([1, 15]),
    "twice a day, by local time": lambda t: t.tz_convert("Europe/Oslo").hour.isin([6, 15]),
    "twice a day, later four times": lambda t: t.hour % np.where(t.year < 2017, 12, 6) == 0,
    "in summer": lambda t: t.month.isin([6, 7, 8]),
}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_complete_archive_has_full_coverage_on_any_schedule(schedule):
    time = pd.date_range("2015-01-01", periods=24 * 1500, freq="h", tz="UTC")
    heat = generate_red_noise(np.random.default_rng(0), 1, len(time))[0] - np.cos(
        time.hour / 24 * 2 * np.pi
    )
    heat += np.isin(time.month, [6, 7, 8]) / 2
    table = {
        "time": time,
        "heat": heat,
        "m": np.where(SCHEDULES[schedule](time), heat + 0.3, np.nan),
    }
    spec = {"time": "time", "event": {"column": "heat", "threshold": 1}}
    result = audit(
        table, spec | HISTOGRAM | make_model_fields("m", kind="value", horizon="5h", at="valid")
    )
    (model,) = result.horizons[0].models
    assert model.coverage.pairs > 0.98
    assert "skips" not in (model.doubt or "")
    assert not any("that were due" in note for note in result.notes)


@pytest.mark.parametrize("row_filter", ["site < 5", "day < '2014-01-01'", "day > '2011-06-01'"])
@pytest.mark.parametrize("baseline", ["ideal", "partial"])
def test_gate_is_inconclusive_when_sites_or_months_lack_forecasts(row_filter, baseline):
    table = make_river_table()
    table["partial"] = table.ideal.where(table.eval(row_filter))
    gate = {"baseline": baseline, "max_regression": 0.1}
    result = audit(table, FLOOD_SPEC | HISTOGRAM | make_model_fields("ideal", "partial"), gate=gate)
    assert result.horizons[0].models[1].coverage.pairs == pytest.approx(
        table.eval(row_filter).mean(), abs=0.01
    )
    assert result.gate.outcome == "inconclusive"
    assert "period and where" in result.gate.reason
    note = next(note for note in result.notes if "were due" in note)
    for text in (
        render_text(result),
        render_markdown(result),
        render_junit(result.gate, result.notes),
    ):
        assert note in text


def test_truncated_forecasts_pass_only_if_period_ends_with_them():
    table = make_river_table()
    table["ideal"] = table.ideal.where(table.day < "2014-01-01")
    spec = FLOOD_SPEC | HISTOGRAM | make_model_fields("ideal") | {"gate": {}}
    result = audit(table, spec)
    assert any("The last 27% of the pairs have no forecast" in note for note in result.notes)
    assert result.gate.outcome == "inconclusive"
    assert "stop at 2014-01-01" in result.gate.reason
    assert audit(table, spec, period={"to": "2015-06-01"}).gate.outcome == "inconclusive"
    assert audit(table, spec, period={"to": "2013-12-31"}).gate.outcome == "pass"


@pytest.mark.parametrize(
    ("row_filter", "outcome"),
    [
        ("day < '2015-04-01'", "pass"),
        ("day < '2015-04-01' and day.dt.day_of_week == 0", "pass"),
        ("'2014-06-01' < day < '2015-04-01'", "inconclusive"),
    ],
)
def test_truncation_check_uses_model_period_and_schedule(row_filter, outcome):
    table = make_river_table(site_count=20)
    table["ideal"] = table.ideal.where(table.eval(row_filter))
    assert (
        audit(table, FLOOD_SPEC | HISTOGRAM | make_model_fields("ideal"), gate={}).gate.outcome
        == outcome
    )


def test_coverage_allows_different_schedule_per_series():
    table = make_river_table()
    table["m"] = table.ideal.where((table.site < 5) | (table.day.dt.day_of_week == table.site % 7))
    (model,) = audit(table, FLOOD_SPEC | HISTOGRAM | make_model_fields("m")).horizons[0].models
    assert model.coverage.pairs > 0.99


def test_gate_is_inconclusive_when_event_season_lacks_forecasts():
    table = make_river_table(
        seasonal_mean=lambda table: np.cos(2 * np.pi * table.day.dt.day_of_year / 365.25)
    )
    table["m"] = table.ideal.where(table.day.dt.month.between(4, 10))
    assert (
        audit(table, FLOOD_SPEC | HISTOGRAM | make_model_fields("m"), gate={}).gate.outcome
        == "inconclusive"
    )
