"""The same forecasts give the same audit in every layout."""

from datetime import time

import numpy as np
import pandas as pd
import pytest

from fanobound import InputError, audit

DAYS = pd.date_range("2020-01-01", periods=400)
EVENT = {"column": "y", "threshold": 1}


@pytest.fixture(scope="module")
def long_table():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame({"site": np.repeat(["01", "US"], 400), "valid": np.tile(DAYS, 2)})
    rows = truth.assign(y=rng.standard_normal(800)).merge(pd.DataFrame({"lead": [1, 2]}), "cross")
    return rows.assign(
        issued=rows.valid - pd.to_timedelta(rows.lead, "D"),
        forecast=rows.y + rows.lead * rng.standard_normal(len(rows)) / 2,
    )


def assert_scored(result, long_table):
    assert [row.horizon for row in result.horizons] == ["1d", "2d"]
    for row, (_, rows) in zip(result.horizons, long_table.groupby("lead"), strict=True):
        assert row.pairs == len(rows)
        assert row.models[0].error.value == pytest.approx(
            ((rows.y >= 1) != (rows.forecast >= 1)).mean()
        )


def make_model(**fields):
    return {"name": "m", "column": "forecast", "kind": "value"} | fields


@pytest.mark.parametrize(
    "fields",
    [
        {"issue_time": "issued"},
        {"horizon_column": "lead", "horizon_unit": "d", "at": "valid"},
        {"horizon_column": "lead", "horizon_unit": "d", "at": "issue", "time": "issued"},
        {"horizon_column": "duration", "at": "valid"},
        {"horizon_column": "text", "at": "valid"},
    ],
)
def test_long_table_with_repeated_outcomes_is_scored(long_table, fields):
    table = long_table.assign(
        duration=long_table.valid - long_table.issued,
        text=(24 * long_table.lead).astype(str) + "h",
    )
    result = audit(table, time="valid", series="site", event=EVENT, models=[make_model(**fields)])
    assert_scored(result, long_table)


def test_run_and_lead_layout_is_scored(long_table):
    result = audit(
        long_table.drop(columns="valid"),
        time="issued",
        lead_column="lead",
        lead_unit="d",
        series="site",
        event=EVENT,
        models=[make_model(horizon_column="lead", horizon_unit="d", at="issue")],
    )
    assert_scored(result, long_table)


@pytest.mark.parametrize(("at", "column"), [("issue", "issued"), ("valid", "valid")])
def test_wide_forecasts_in_separate_table_are_scored(long_table, at, column):
    wide = long_table.pivot(index=["site", column], columns="lead", values="forecast").add_prefix(
        "f"
    )
    models = [
        make_model(column=f"f{lead}", horizon=f"{lead}d", at=at, dataset="wide", time=column)
        for lead in (1, 2)
    ]
    result = audit(
        long_table[["site", "valid", "y"]].drop_duplicates(),
        time="valid",
        series="site",
        event=EVENT,
        models=models,
        datasets={"wide": wide.reset_index()},
    )
    assert_scored(result, long_table)


def test_series_names_match_across_formats(long_table):
    renamed = long_table.assign(site=long_table.site.map({"01": "1", "US": "us"}))
    models = [make_model(issue_time="issued", dataset="f")]
    spec = {"time": "valid", "series": "site", "event": EVENT, "models": models}
    assert_scored(audit(long_table, spec, datasets={"f": renamed}), long_table)


def test_hub_table_requires_where_to_select_one_quantile(long_table):
    hub = pd.concat(
        [
            long_table.assign(level="0.5"),
            long_table.assign(level="0.9", forecast=long_table.forecast + 1),
        ]
    )
    spec = {"time": "valid", "series": "site", "event": EVENT}
    filtered = make_model(issue_time="issued", dataset="hub", where={"level": 0.5})
    assert_scored(audit(long_table, spec, models=[filtered], datasets={"hub": hub}), long_table)
    with pytest.raises(InputError, match=r"two different forecasts from model 'm'.*where"):
        audit(long_table, spec, models=[filtered | {"where": {}}], datasets={"hub": hub})
    with pytest.raises(InputError, match=r"no row has 0\.05 in column 'level'"):
        audit(
            long_table, spec, models=[filtered | {"where": {"level": 0.05}}], datasets={"hub": hub}
        )


def test_weekly_issues_with_daily_leads_give_seven_horizons():
    forecasts = pd.DataFrame({"issued": DAYS[::7]}).merge(pd.Series(range(1, 8), name="n"), "cross")
    forecasts = forecasts.assign(
        t=forecasts.issued + pd.to_timedelta(forecasts.n, "D"), forecast=0.0
    )
    result = audit(
        {"t": DAYS[:-3].to_numpy(), "y": np.arange(397) % 5},
        time="t",
        event=EVENT,
        models=[make_model(issue_time="issued", dataset="f")],
        datasets={"f": forecasts},
    )
    counts = {row.horizon: row.pairs for row in result.horizons}
    assert counts == {"1d": 57, "2d": 57, "3d": 57, "4d": 57, "5d": 56, "6d": 56, "7d": 56}


@pytest.mark.parametrize(("frequency", "horizon"), [("B", "1bd"), ("MS", "1mo"), ("ME", "1mo")])
def test_calendar_leads_give_one_horizon(frequency, horizon):
    times = pd.date_range("2020-01-01", periods=40, freq=frequency)
    table = pd.DataFrame({"cutoff": times[:-1], "t": times[1:], "y": range(39), "forecast": 1})
    (row,) = audit(table, time="t", event=EVENT, models=[make_model(issue_time="cutoff")]).horizons
    assert (row.horizon, row.pairs) == (horizon, 39)


@pytest.mark.parametrize("at", ["issue", "valid"])
def test_lagged_copy_is_predictable_only_at_its_lag(at):
    x = np.random.default_rng(0).standard_normal(8000)
    lagged = np.roll(x, 3) >= 2
    result = audit(
        {"x": x, "lagged": lagged, "alert": x >= 2 if at == "issue" else lagged},
        row_order=True,
        event={"column": "lagged"},
        observables=["x"],
        history=[],
        horizons=[2, 3, 4],
        models=[{"name": "m", "column": "alert", "kind": "alert", "horizon": 3, "at": at}],
    )
    limits = [row.observed.minimum_error.normalized for row in result.horizons]
    assert limits == pytest.approx([1, 0, 1], abs=0.04)
    assert result.horizons[1].models[0].error.value == 0
    assert result.best_lead == result.predictability_horizon == 3


def test_disjoint_times_are_rejected_with_examples():
    hours = pd.date_range("2024-01-01 00:34", periods=9, freq="h")
    forecasts = pd.DataFrame({"t": hours - pd.Timedelta("4min"), "forecast": 1})
    with pytest.raises(InputError, match=r"0 of its 9 .* 9 outcomes.*T00:30.*T00:34"):
        audit(
            pd.DataFrame({"t": hours, "y": range(9)}),
            time="t",
            event=EVENT,
            models=[make_model(horizon="1h", at="valid", dataset="f")],
            datasets={"f": forecasts},
        )


def test_aware_and_naive_tables_require_time_zone():
    truth = pd.DataFrame({"t": DAYS.tz_localize("Asia/Tokyo"), "y": range(400)})
    spec = {"time": "t", "event": EVENT, "models": [make_model(horizon=0, dataset="f")]}
    datasets = {"f": pd.DataFrame({"t": DAYS, "forecast": 1})}
    with pytest.raises(InputError, match="time_zone"):
        audit(truth, spec, datasets=datasets)
    assert audit(truth, spec, datasets=datasets, time_zone="Asia/Tokyo").horizons[0].pairs == 400


def test_model_without_audited_horizon_is_rejected(long_table):
    spec = {"time": "valid", "series": "site", "event": EVENT, "observables": ["y"]}
    with pytest.raises(InputError, match="Its horizons are 1d and 2d"):
        audit(long_table, spec, horizons=["3d"], models=[make_model(issue_time="issued")])


def test_each_group_is_scored_on_its_rows(long_table):
    (row,) = audit(
        long_table, event=EVENT, models=[make_model(horizon=0)], group_by=["site", "lead"]
    ).horizons
    expected = (
        ((long_table.y >= 1) != (long_table.forecast >= 1))
        .groupby([long_table.site, long_table.lead.astype(str)])
        .mean()
    )
    actual = {tuple(group.group.values()): group.models[0].error.value for group in row.groups}
    assert actual == pytest.approx(expected.to_dict())


def test_float32_times_give_one_horizon_per_lead():
    times = (20 + np.arange(400) * 0.05).astype(np.float32)
    (row,) = audit(
        {"t": times[:200], "y": range(200)},
        time="t",
        event=EVENT,
        models=[make_model(issue_time="cutoff", dataset="f")],
        datasets={"f": {"cutoff": times[:-1], "t": times[1:], "forecast": np.ones(399)}},
    ).horizons
    assert (row.horizon, row.pairs) == (0.05, 199)


def test_month_end_runs_pair_with_month_ends():
    runs = pd.date_range("2020", periods=24, freq="ME")
    table = pd.concat(pd.DataFrame({"t": runs, "n": n, "y": np.arange(24) + n}) for n in (1, 2))
    models = [make_model(column="y", horizon_column="n", horizon_unit="mo", at="issue")]
    result = audit(table, time="t", lead_column="n", lead_unit="mo", event=EVENT, models=models)
    assert [row.pairs for row in result.horizons] == [24, 24]


def test_swapped_issue_and_valid_times_are_reported(long_table):
    table = long_table[long_table.lead == 1]
    with pytest.raises(InputError, match="Swap time and issue_time"):
        audit(
            table,
            time="issued",
            series="site",
            event=EVENT,
            models=[make_model(issue_time="valid")],
        )


@pytest.mark.parametrize("lead", ["+6h", time(6)])
def test_lead_column_accepts_signed_text_and_time_of_day(lead):
    table = pd.DataFrame({"t": DAYS, "y": 1, "forecast": 1, "lead": lead})
    spec = {"time": "t", "event": EVENT, "models": [make_model(horizon_column="lead", at="valid")]}
    assert audit(table, spec).horizons[0].horizon == "6h"
    with pytest.raises(InputError, match=r"Column 'lead' should hold leads\. 'soon'"):
        audit(table.assign(lead="soon"), spec)


def test_long_and_wide_ensembles_give_same_result(long_table):
    wide = long_table.assign(
        m0=long_table.forecast,
        m1=long_table.forecast + 1,
        m2=long_table.forecast.where(long_table.y < 0) - 1,
    )
    rows = wide.melt(["site", "valid", "issued"], ["m0", "m1", "m2"], "member").assign(type="draw")
    rows = pd.concat([rows, rows.assign(type="median", value=0.0)]).sample(frac=1, random_state=0)
    spec = {"time": "valid", "series": "site", "event": EVENT}
    ensemble = {"name": "e", "kind": "ensemble", "issue_time": "issued", "dataset": "f"}
    expected = audit(long_table, spec, models=[ensemble | {"members": "m*"}], datasets={"f": wide})
    ensemble |= {"column": "value", "member_column": "member"}
    filtered = ensemble | {"where": {"type": "draw"}}
    assert (
        audit(long_table, spec, models=[filtered], datasets={"f": rows}).horizons
        == expected.horizons
    )
    with pytest.raises(InputError, match="one member of model 'e' two different forecasts"):
        audit(long_table, spec, models=[ensemble], datasets={"f": rows})


def test_member_pattern_matching_outcome_is_rejected(long_table):
    models = [{"name": "e", "kind": "ensemble", "members": "y*", "horizon": 0}]
    with pytest.raises(InputError, match="take in column 'y'"):
        audit(long_table.assign(y1=0, y2=1), event=EVENT, models=models)


def test_multi_column_series_match_across_tables(long_table):
    points = {"01": (1, 2), "US": (1, 3)}
    grid = pd.DataFrame(long_table.site.map(points).tolist(), columns=["lat", "lon"]).join(
        long_table
    )
    spec = {"time": "valid", "series": ["lat", "lon"], "event": EVENT}
    models = [make_model(issue_time="issued", dataset="f")]
    assert_scored(audit(grid, spec, models=models, datasets={"f": grid[::-1]}), long_table)


@pytest.mark.parametrize("convert", [float, "{}.0".format])
def test_integer_series_names_match_floats(long_table, convert):
    numbers = long_table.site.map({"01": 7, "US": 72503014732})
    spec = {"time": "valid", "series": "site", "event": EVENT}
    models = [make_model(issue_time="issued", dataset="f")]
    datasets = {"f": long_table.assign(site=numbers.map(convert))}
    assert_scored(
        audit(long_table.assign(site=numbers), spec, models=models, datasets=datasets), long_table
    )


def test_where_matches_timestamp_by_date(long_table):
    models = [make_model(issue_time="issued", where={"issued": "2020-02-01"})]
    result = audit(long_table, time="valid", series="site", event=EVENT, models=models)
    assert [row.pairs for row in result.horizons] == [2, 2]


def test_gate_is_inconclusive_when_forecast_is_outcome(long_table):
    spec = {"time": "valid", "series": "site", "event": EVENT, "gate": {"min_skill": 0.1}}
    result = audit(long_table, spec, models=[make_model(column="y", horizon="1d", at="valid")])
    assert result.gate.outcome == "inconclusive"
    assert "it is the outcome" in result.gate.reason
    persistence = make_model(column="y", horizon="1d", at="issue")
    assert audit(long_table, spec, models=[persistence]).gate.outcome == "fail"
