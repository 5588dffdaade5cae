"""Forecasts whose times are written differently from the outcomes' are paired by meaning."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fanobound import AuditSpec, InputError
from fanobound.alignment.audit_data import AuditData
from fanobound.tables.load import load
from fanobound.tables.stacking import stack_tables

VALUES = np.arange(60.0)
DAYS = pd.date_range("2021-01-01", periods=60)
SATURDAYS = pd.date_range("2021-01-02", periods=60, freq="7D")


def align_tables(outcomes, forecasts, model, **fields):
    """Return the data and each horizon's pairs. A forecast `f` should equal its outcome `y`."""
    entry = {"name": "m", "kind": "value", "column": "f", "dataset": "f"} | model
    event = {"column": "y", "threshold": 30}
    spec = AuditSpec.from_fields({"time": "t", "event": event, "models": [entry]} | fields)
    data = AuditData(spec, load(outcomes), {"f": load(forecasts)})
    return data, {h: data.build_pairs(data.targets[0], h)[0] for h in data.horizons}


def count_matches(pairs):
    rows = pairs.scored.rows
    assert pairs.forecasts[0].values[rows].tolist() == pairs.target.quantity[rows].tolist()
    return len(rows)


def count_simultaneous(outcomes, forecasts, **fields):
    return count_matches(align_tables(outcomes, forecasts, {"horizon": 0}, **fields)[1][0])


@pytest.fixture
def write_netcdf(tmp_path):
    def write_file(name, times, units, calendar="standard", bounds=None):
        attributes, variables = {"units": units, "calendar": calendar}, {name: ("t", VALUES)}
        if bounds is not None:
            attributes["bounds"], variables["edges"] = "edges", (("t", "n"), bounds)
        xr.Dataset(variables, {"t": ("t", times, attributes)}).to_netcdf(tmp_path / name)
        return tmp_path / name

    return write_file


@pytest.mark.parametrize(
    ("times", "units", "calendar"),
    [
        (VALUES + 365, "days since 2000-01-01", "noleap"),
        (24 * VALUES + 24, "hours since 2000-12-31", "365_day"),
        (86400 * (VALUES + 365 * 151), "seconds since 1850-01-01", "noleap"),
    ],
)
def test_model_calendar_is_converted_to_outcome_origin(write_netcdf, times, units, calendar):
    outcomes = write_netcdf("y", np.arange(60), "days since 2001-01-01", "noleap")
    assert count_simultaneous(outcomes, write_netcdf("f", times, units, calendar)) == 60


def test_different_calendars_are_rejected_by_name(write_netcdf):
    forecasts = write_netcdf("f", VALUES, "days since 2021-01-01", "360_day")
    noleap = write_netcdf("y", VALUES, "days since 2021-01-01", "noleap")
    for outcomes in (noleap, pd.DataFrame({"t": DAYS, "y": VALUES})):
        with pytest.raises(InputError, match="360_day"):
            count_simultaneous(outcomes, forecasts)
    with pytest.raises(InputError, match="360_day"):
        stack_tables({"a": load(noleap), "b": load(forecasts)})


@pytest.mark.parametrize(
    ("zone", "time_zone"),
    [("Asia/Tokyo", None), ("Asia/Tokyo", "Asia/Tokyo"), (None, "Asia/Tokyo")],
)
def test_netcdf_times_are_utc(write_netcdf, zone, time_zone):
    local = pd.date_range("2021-01-01 09:00", periods=60, freq="h", tz=zone)
    forecasts = write_netcdf("f", VALUES, "hours since 2021-01-01")
    outcomes = pd.DataFrame({"t": local, "y": VALUES})
    assert count_simultaneous(outcomes, forecasts, time_zone=time_zone) == 60


@pytest.mark.parametrize("frequency", ["D", "MS", "YS"])
@pytest.mark.parametrize("position", [0.5, 1])
def test_netcdf_means_are_dated_by_start_of_bounds(write_netcdf, frequency, position):
    edges = pd.date_range("1990", periods=61, freq=frequency)
    days = (edges - edges[0]).days.to_numpy()
    times, bounds = days[:-1] + position * np.diff(days), np.c_[days[:-1], days[1:]]
    forecasts = write_netcdf("f", times, "days since 1990-01-01", bounds=bounds)
    assert count_simultaneous(pd.DataFrame({"t": edges[:-1], "y": VALUES}), forecasts) == 60


@pytest.mark.parametrize("frequencies", ["QS QE", "QE QS", "YS YE", "YE YS"])
def test_periods_are_paired_whichever_end_dates_them(frequencies):
    first, second = (pd.date_range("1960", periods=60, freq=f) for f in frequencies.split())
    outcomes = pd.DataFrame({"t": first, "y": VALUES})
    forecasts = pd.DataFrame({"t": second[1:], "issued": second[:-1], "f": VALUES[1:]})
    lead = f"1{frequencies[0]}"
    for model in ({"issue_time": "issued"}, {"time": "issued", "horizon": lead, "at": "issue"}):
        data, by_horizon = align_tables(outcomes, forecasts, model)
        assert list(map(count_matches, by_horizon.values())) == [59]
        assert "periods_matched" in [note.code for note in data.diagnostics]


def test_monthly_forecasts_are_not_moved_to_quarters():
    outcomes = pd.DataFrame({"t": pd.date_range("1960", periods=20, freq="QS"), "y": VALUES[::3]})
    forecasts = pd.DataFrame({"t": pd.date_range("1960", periods=60, freq="MS"), "f": VALUES})
    assert count_simultaneous(outcomes, forecasts) == 20


@pytest.mark.parametrize(
    ("times", "seconds", "horizon"),
    [
        (DAYS, 18 * 3600 - VALUES, "1d"),
        (DAYS, 86400 + VALUES - 30, "1d"),
        (SATURDAYS, 86400 * (5 + VALUES % 2), "7d"),
        (SATURDAYS, 86400 * (5 + (VALUES == 9)), "7d"),
        (SATURDAYS, np.full(60, 5 * 86400), "5d"),
    ],
)
def test_issue_times_within_one_step_give_one_horizon(times, seconds, horizon):
    issued = times - pd.to_timedelta(seconds, "s")
    table = pd.DataFrame({"t": times, "issued": issued, "y": VALUES, "f": VALUES})
    _, by_horizon = align_tables(table, table, {"issue_time": "issued"}, observables=["y"])
    assert list(by_horizon) == [horizon]
    pairs = by_horizon[horizon]
    assert count_matches(pairs) == pairs.due_masks[0].sum() == 59
    assert pairs.issue_lookback.get_source_rows(pairs.scored.rows).tolist() == [*range(59)]


def test_repeated_run_replaces_earlier_one():
    issued = DAYS - pd.to_timedelta(3600 + VALUES, "s")
    table = pd.DataFrame({"t": DAYS, "issued": issued, "y": VALUES, "f": VALUES})
    earlier = table[:5].assign(issued=issued[:5] - pd.Timedelta("1h"), f=-1.0)
    data, by_horizon = align_tables(table, pd.concat([table, earlier]), {"issue_time": "issued"})
    assert count_matches(by_horizon["1d"]) == 60
    assert "5 forecasts are replaced" in data.diagnostics[0].message


def test_regular_runs_keep_leads_and_negative_leads_are_noted():
    outcomes = pd.DataFrame({"t": DAYS, "y": VALUES, "f": VALUES})
    runs = pd.concat(outcomes.assign(issued=DAYS - pd.Timedelta(hours=n)) for n in (-24, 6, 18))
    data, by_horizon = align_tables(outcomes, runs, {"issue_time": "issued"})
    assert list(by_horizon) == ["6h", "18h"]
    assert [note.code for note in data.diagnostics] == ["negative_lead"]


def test_dates_against_hourly_outcomes_are_noted():
    outcomes = pd.DataFrame({"t": pd.date_range("2021", periods=60, freq="h"), "y": VALUES})
    data, _ = align_tables(outcomes, pd.DataFrame({"t": DAYS.date, "f": VALUES}), {"horizon": 0})
    assert [note.code for note in data.diagnostics] == ["dates_paired_at_midnight"]
