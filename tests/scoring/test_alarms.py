"""Alarm statistics, compared with a naive reference implementation."""

from itertools import groupby
from statistics import median

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fanobound import audit

HISTOGRAM_SPEC = {"estimator": "histogram", "precision": 1}


def find_onsets(event, merge):
    onsets, gap = [], np.inf
    for t, is_event in enumerate(event):
        if is_event and gap > merge:
            onsets.append(t)
        gap = 0 if is_event else gap + 1
    return onsets


def list_issue_times(event, horizon, within, onset):
    def has_outcome(t):
        ends_in_event = within and event[-1] and t < len(event) - 1
        return t + horizon < len(event) or ends_in_event

    return [t for t in range(len(event)) if has_outcome(t) and not (onset and event[t])]


def compute_expected_alarms(events, alerts, horizon, within, onset, slack, merge):
    def is_covered(t, valid_time):
        earliest = t if within else t + horizon
        return valid_time > t and earliest - slack <= valid_time <= t + horizon + slack

    warnings, chances, missed, false_alarms, issued = [], [], [], 0, []
    for series, (event, alert) in enumerate(zip(events, alerts, strict=True)):
        times = list_issue_times(event, horizon, within, onset)
        issued += list(alert[times])
        for start in find_onsets(event, merge):
            is_in_window = np.array([is_covered(t, start) for t in times], bool)
            if not is_in_window.any():
                continue
            if alert_times := [t for t in np.array(times)[is_in_window] if alert[t]]:
                warnings.append(start - alert_times[0])
            else:
                missed.append((str(series), start))
            shifts = (np.roll(alert[times], shift) for shift in range(len(times)))
            chances.append(np.mean([(shifted & is_in_window).any() for shifted in shifts]))
        for alerting, run in groupby(range(len(event)), lambda t: alert[t] and t in times):  # noqa: B023
            covered = (
                is_covered(t, valid_time) for t in run for valid_time in np.flatnonzero(event)
            )
            false_alarms += bool(alerting) and not any(covered)
    return chances and {
        "episodes": len(chances),
        "caught": len(warnings),
        "median_warning": median(warnings) if warnings else None,
        "false_alarms": false_alarms,
        "time_in_alert": pytest.approx(np.mean(issued)),
        "chance_share": pytest.approx(np.mean(chances)),
        "missed": sorted(missed, key=lambda item: item[::-1]),
    }


@settings(max_examples=300)
@given(
    seed=st.integers(0, 10**6),
    horizon=st.integers(1, 5),
    within=st.booleans(),
    onset=st.booleans(),
    slack=st.integers(0, 4),
    merge=st.integers(0, 3),
    alert_rate=st.sampled_from([0, 0.1, 0.5, 1]),
)
def test_alarms_match_reference_implementation(
    seed, horizon, within, onset, slack, merge, alert_rate
):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(20, 50, rng.integers(1, 4))
    events = [np.repeat(rng.random(n) < 0.15, rng.integers(1, 3, n))[:n] for n in lengths]
    alerts = [rng.random(n) < alert_rate for n in lengths]
    expected = compute_expected_alarms(events, alerts, horizon, within, onset, slack, merge)
    assume(expected)
    table = {
        "s": np.repeat(np.arange(len(lengths)), lengths),
        "t": np.concatenate([np.arange(n) for n in lengths]),
        "event": np.concatenate(events),
        "alert": np.concatenate(alerts),
    }
    event = {"column": "event", "within": within, "onset": onset, "slack": slack, "merge": merge}
    model = {"name": "m", "column": "alert", "kind": "alert", "horizon": horizon, "at": "issue"}
    result = audit(table, HISTOGRAM_SPEC, time="t", series="s", event=event, models=[model])
    alarms = result.horizons[0].models[0].alarms
    actual = dict(alarms) | {"missed": [(item.series, item.onset) for item in alarms.missed]}
    assert {name: actual[name] for name in expected} == expected


@pytest.fixture(scope="module")
def storms():
    """A five-hour event in every 100 hours."""
    hour = np.arange(20_000)
    storm = hour % 100 >= 95
    return {
        "time": np.datetime64("2020-01-01T00") + hour,
        "storm": storm,
        "phase": hour % 100 * 1.0,
    }


def audit_alarms(table, alert, **fields):
    model = {"name": "m", "column": "alert", "kind": "alert", "horizon": "6h", "at": "issue"}
    spec = {"time": "time", "event": {"column": "storm", "within": True}, "models": [model]}
    return audit(table | {"alert": alert}, spec, **fields).horizons[0].models[0].alarms


def test_late_constant_or_random_alerts_do_not_beat_chance(storms):
    assert audit_alarms(storms, storms["storm"]).caught == 0
    always = audit_alarms(storms, np.ones(20_000, bool))
    assert always.caught_share.value == always.chance_share == 1
    random = audit_alarms(storms, np.random.default_rng(0).random(20_000) < 0.1)
    assert random.chance_share == pytest.approx(1 - 0.9**6, abs=0.02)
    assert random.caught_share.low < random.chance_share < random.caught_share.high


def test_alarm_durations_use_horizon_format(storms):
    alarms = audit_alarms(storms, np.isin(storms["phase"], [40, 92]))
    assert (alarms.median_warning, alarms.false_alarm_every) == ("3h", "100h")
    assert alarms.warned[0].onset == "2020-01-04T23:00:00"
    assert alarms.caught_share.low == pytest.approx(0.025 ** (1 / 200))


def test_challenger_is_limited_to_model_time_in_alert(storms):
    frequent, none = (np.isin(storms["phase"], hours) for hours in (range(12), []))
    assert audit_alarms(storms, frequent, observables=["phase"]).challenger_share.value == 1
    assert audit_alarms(storms, none, observables=["phase"]).challenger_share.value == 0


def test_alert_runs_are_not_merged_across_time_gaps():
    t = np.concatenate([np.arange(90) + 365 * year for year in range(30)])
    table = {"t": t, "event": np.isin(t % 365, [1, 2]), "alert": np.isin(t % 365, [0, 88])}
    model = {"name": "m", "column": "alert", "kind": "alert", "horizon": 1, "at": "issue"}
    (row,) = audit(
        table, HISTOGRAM_SPEC, time="t", event={"column": "event"}, models=[model]
    ).horizons
    alarms = row.models[0].alarms
    assert (alarms.caught, alarms.false_alarms, alarms.false_alarm_every) == (30, 30, 89)
