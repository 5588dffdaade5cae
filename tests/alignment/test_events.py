"""Event definitions, tested against results computed with pandas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fanobound import InputError, LimitError, audit

HISTOGRAM = {"estimator": "histogram", "precision": 1}
HOUR = pd.Timedelta("1h")


def make_alert_models(column, horizon, **fields):
    return [
        {"name": column, "column": column, "kind": "alert", "horizon": horizon, "at": "issue"}
        | fields
    ]


def count_pairs(table, **fields):
    return [(row.pairs, row.events) for row in audit(table, HISTOGRAM, **fields).horizons]


@pytest.fixture(scope="module")
def gauges():
    days = pd.date_range("2016-01-01", "2018-12-31")
    table = pd.concat(pd.DataFrame({"site": site, "day": days}) for site in (101, 102, 103))
    table = table.reset_index(drop=True)
    return table.assign(level=np.random.default_rng(0).standard_normal(len(table)))


DAILY = {"time": "day", "series": "site", "observables": ["level"], "horizons": ["1d"]}


def test_within_keeps_last_windows_only_of_series_ending_in_event():
    table = pd.DataFrame(
        {"unit": np.repeat(["fails", "lives"], 50), "cycle": np.tile(range(50), 2)}
    )
    table = table.assign(failed=table.index == 49, x=0.0)
    event = {"column": "failed", "within": True}
    actual = count_pairs(
        table, time="cycle", series="unit", event=event, observables=["x"], horizons=[10]
    )
    assert actual == [(49 + 40, 10)]


def test_within_handles_step_change_and_detects_gap():
    t = np.r_[0:200:4, 200:300, 302:330]
    spec = {"time": "t", "event": {"column": "x", "within": True}, "observables": ["x"]}
    complete = [a for a in t if a + 8 <= t[-1] and not 292 <= a < 302]
    assert count_pairs({"t": t, "x": t * 0}, **spec, horizons=[8]) == [(len(complete), 0)]


def test_within_rejects_irregular_rows():
    t = np.random.default_rng(0).integers(1, 90, 200).cumsum()
    event = {"column": "x", "within": True}
    with pytest.raises(InputError, match=r"event\.dataset"):
        count_pairs(
            {"t": t, "x": t % 5 == 0}, time="t", event=event, observables=["x"], horizons=[24]
        )


@given(seed=st.integers(0, 10**6), within=st.booleans(), horizon=st.integers(1, 60))
def test_incidents_align_with_irregular_rows(seed, within, horizon):
    rng = np.random.default_rng(seed)
    t, start = rng.integers(1, 40, 80).cumsum(), rng.integers(0, 1000, 12) + 0.5
    end = start + rng.integers(0, 50, 12)
    lead = t[:, None] + horizon
    event = ((start <= lead) & ((end > t[:, None]) if within else (end >= lead))).any(axis=1)
    known = t + horizon <= t[-1]
    (row,) = audit(
        {"t": t, "right": event},
        HISTOGRAM,
        time="t",
        event={"dataset": "log", "start": "start", "end": "end", "within": within},
        models=make_alert_models("right", horizon),
        datasets={"log": {"start": start, "end": end}},
    ).horizons
    assert (row.pairs, row.events) == (known.sum(), event[known].sum())
    assert row.models[0].error.value == 0


@pytest.mark.parametrize("event", [{}, {"within": True}, {"onset": True, "merge": "2d"}])
def test_incident_table_equals_label_column(gauges, event):
    table = gauges.assign(flood=gauges.level > 1.5, guess=gauges.level > 0.5)
    log = table[table.flood].rename(columns={"day": "began", "site": "gauge"})
    log = pd.concat(
        [log.assign(kind="flood"), log.assign(kind="ice", began=log.began + 240 * HOUR)]
    )
    incidents = {"dataset": "log", "start": "began", "series": "gauge", "where": {"kind": "flood"}}
    spec = DAILY | HISTOGRAM | {"horizons": ["3d"], "models": make_alert_models("guess", "3d")}
    actual, expected = (
        audit(table, spec, event=value | event, datasets={"log": log}).horizons[0]
        for value in (incidents, {"column": "flood"})
    )
    assert (actual.pairs, actual.events, actual.models) == (
        expected.pairs,
        expected.events,
        expected.models,
    )


def test_incident_snaps_to_earlier_row_and_date_covers_whole_day():
    table = {"time": pd.date_range("2020-01-01", periods=100, freq="h"), "x": np.zeros(100)}
    spec = {"time": "time", "observables": ["x"], "horizons": [0]}
    timestamp = pd.Timestamp("2020-01-02 10:23")
    for start, rows in ((timestamp, 1), (timestamp.date(), 24)):
        event, log = {"dataset": "log", "start": "start"}, {"start": [start]}
        assert count_pairs(table, **spec, event=event, datasets={"log": log}) == [(100, rows)]


def test_events_have_separate_thresholds(gauges):
    table = gauges.assign(minor=gauges.site / 100, seasonal=gauges.day.dt.month / 6)
    major = {101: 2.0, 102: 2.2, 103: 1.8}
    limits = {"minor": "minor", "seasonal": "seasonal", "major": major}
    events = [{"name": name, "column": "level", "threshold": at} for name, at in limits.items()]
    result = audit(table, DAILY, event=events)
    later = table.assign(major=table.site.map(major))[table.day > table.day.min()]
    expected = {name: (later.level >= later[name]).sum() for name in limits}
    assert {row.event: row.events for row in result.horizons} == expected
    assert {t.series: t.value for t in result.thresholds if t.event == "major"} == {
        str(site): level for site, level in major.items()
    }


def test_series_without_threshold_is_dropped_with_note(gauges):
    result = audit(
        gauges, DAILY | HISTOGRAM, event={"column": "level", "threshold": {101: 2, 102: 2}}
    )
    assert result.horizons[0].dropped["no_outcome"] == 1096
    assert any("no threshold" in note and "'103'" in note for note in result.notes)


def test_model_is_scored_only_on_its_event(gauges):
    events = [{"name": f"over {x}", "column": "level", "threshold": x} for x in (1, 2)]
    table = gauges.assign(low=gauges.level >= 1, high=gauges.level >= 2)
    models = [
        *make_alert_models("low", 0, name="m", event="over 1"),
        *make_alert_models("high", 0, name="m", event="over 2"),
    ]
    result = audit(table, HISTOGRAM, event=events, models=models)
    assert [row.models[0].error.value for row in result.horizons] == [0, 0]
    unassigned = audit(table, HISTOGRAM, event=events, models=make_alert_models("low", 0))
    assert any("each of the events" in note for note in unassigned.notes)


@pytest.mark.parametrize(
    ("period", "days"),
    [
        ({"from": "2017-01-01", "to": "2017-12-31"}, 365),
        ({"from": 2017, "to": "2017-02"}, 59),
        ({"from": 20181230}, 2),
        ({"to": "2016-01-10T00:00:00"}, 9),
    ],
)
def test_period_restricts_scoring_but_not_training(gauges, period, days):
    event = {"column": "level", "threshold": 1}
    (row,) = audit(gauges, DAILY | HISTOGRAM, event=event, period=period).horizons
    assert (row.pairs, row.taught_pairs) == (3 * days, 3 * 1095)
    assert row.pairs + sum(row.dropped.values()) == len(gauges)


def test_period_and_groups_use_local_time():
    time = pd.date_range("2021-03-01", "2021-04-30 23:00", freq="h", tz="Europe/Oslo")
    (row,) = audit(
        {"time": time.tz_convert("UTC"), "x": time.hour == 12},
        HISTOGRAM,
        time="time",
        time_zone="Europe/Oslo",
        event={"column": "x"},
        observables=["x"],
        horizons=[0],
        period={"from": "2021-03-28", "to": "2021-03-29"},
        group_by=["time.hour"],
    ).horizons
    assert row.pairs == 23 + 24
    assert [group.group for group in row.groups if group.events] == [{"time.hour": "12"}]


@pytest.mark.parametrize("within", [False, True])
@pytest.mark.parametrize(
    ("part", "get_part"),
    [
        ("month", lambda day: day.dt.month),
        ("year", lambda day: day.dt.year),
        ("week", lambda day: day.dt.isocalendar().week),
        ("year_month", lambda day: day.dt.strftime("%Y-%m")),
        (
            "season",
            lambda day: (day.dt.month % 12 // 3).map(dict(enumerate(["DJF", "MAM", "JJA", "SON"]))),
        ),
    ],
)
def test_time_groups_use_valid_time(gauges, part, get_part, within):
    event = {"column": "level", "threshold": 1, "within": within}
    spec = (
        DAILY | HISTOGRAM | {"event": event, "where": {"site": 102}, "group_by": [f"time.{part}"]}
    )
    (row,) = audit(gauges, spec).horizons
    valid = gauges[gauges.site == 102][1:]
    expected = (valid.level >= 1).groupby(get_part(valid.day).astype(str)).agg(["size", "sum"])
    actual = {g.group[f"time.{part}"]: (g.pairs, g.events) for g in row.groups if g.pairs}
    assert actual == {name: tuple(value) for name, value in expected.iterrows()}
    assert row.dropped["outside_where"] == 2 * 1096


def test_audit_rejects_too_many_entries():
    table = {"t": np.arange(1000), "x": np.arange(1000) % 2, "g": np.arange(1000) % 400}
    spec = {"time": "t", "event": {"column": "x"}, "observables": ["x"], "group_by": ["g"]}
    with pytest.raises(LimitError, match="1 × 100 × 400 × 1"):
        audit(table, spec, horizons=list(range(100)))


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize(("first", "step", "rows"), [("00:00", "h", 24), ("12:00", "D", 1)])
@pytest.mark.parametrize("date_value", [20200105, "2020-01-05", pd.Timestamp("2020-01-05")])
def test_incident_date_covers_whole_day_in_any_format(zone, first, step, rows, date_value):
    time = pd.date_range(f"2020-01-01 {first}", periods=200, freq=step)
    spec = {"time": "time", "time_zone": zone, "observables": ["x"], "horizons": [0]}
    event = {"dataset": "log", "start": "start", "end": "end"}
    (row,) = audit(
        {"time": time, "x": time.date == pd.Timestamp("2020-01-05").date()},
        spec | HISTOGRAM,
        event=event,
        datasets={"log": {"start": [date_value], "end": [np.nan]}},
    ).horizons
    assert (row.events, row.observed.minimum_error.value) == (rows, 0)


def test_unmatched_incidents_are_noted():
    table = {"t": np.r_[10:50, 60:100], "x": np.zeros(80)}
    spec = {"time": "t", "observables": ["x"], "horizons": [0]}
    event, log = {"dataset": "log", "start": "at"}, {"at": [3, 20, 55, 200]}
    notes = " ".join(audit(table, spec, event=event, datasets={"log": log}).notes)
    assert "1 incidents fall where rows are missing" in notes
    assert "2 incidents lie outside" in notes


@pytest.mark.parametrize("within", [False, True])
def test_merge_joins_nearby_runs_into_one_episode(within):
    table = {"t": np.arange(900), "x": np.isin(np.arange(900) % 100, [50, 53, 56])}
    event = {"column": "x", "merge": 3, "within": within}
    (row,) = audit(
        table, HISTOGRAM, time="t", event=event, models=make_alert_models("x", 1)
    ).horizons
    assert row.episodes == row.models[0].alarms.episodes == 9


def test_dropped_counts_refer_to_period(gauges):
    table = gauges.assign(level=gauges.level.where(gauges.day < "2018-12-22"))
    event, period = {"column": "level", "threshold": 1}, {"from": "2018-12-12"}
    result = audit(table, DAILY | HISTOGRAM, event=event, period=period, where={"site": 101})
    assert "50% of the rows have no outcome." in result.notes


@pytest.mark.parametrize("fields", [{}, {"within": True}, {"onset": True, "merge": "2d"}])
def test_event_without_incidents_does_not_affect_other_events(gauges, fields):
    table = gauges.assign(guess=gauges.level > 0.5)
    datasets = {"log": gauges[gauges.level > 1.5].assign(kind="flood")}
    flood, ice = (
        {"name": kind, "dataset": "log", "start": "day", "where": {"kind": kind}} | fields
        for kind in ("flood", "ice")
    )
    spec = DAILY | HISTOGRAM | {"models": make_alert_models("guess", "1d")}
    both = audit(table, spec, event=[flood, ice], datasets=datasets)
    assert both.horizons[0] == audit(table, spec, event=flood, datasets=datasets).horizons[0]
    assert (both.horizons[1].events, both.horizons[1].models[0].verdict) == (0, "inconclusive")
    assert any("no row has 'ice'" in note for note in both.notes)
    with pytest.raises(InputError, match="no row has 'ice'"):
        audit(table, spec, event=ice, datasets=datasets)
