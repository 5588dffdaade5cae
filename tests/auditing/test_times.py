"""Pairing by time. The expected counts are derived by hand from the calendar."""

import numpy as np
import pandas as pd
import pytest

from fanobound import AuditSpec, InputError, audit
from fanobound.tables.load import load
from fanobound.timeline.row_keys import read_timeline
from fanobound.timeline.series import match_series


def run_audit(times, horizons, **fields):
    columns = times if isinstance(times, dict) else {"t": times}
    row_count = len(next(iter(columns.values())))
    table = pd.DataFrame({"x": np.arange(row_count) % 3 == 0} | columns)
    spec = {"time": "t", "event": {"column": "x"}, "observables": ["x"]}
    return audit(table, spec, horizons=horizons, **fields)


def count_pairs(times, *horizons, **fields):
    return [row.pairs for row in run_audit(times, list(horizons), **fields).horizons]


def test_pairs_do_not_span_gaps():
    (row,) = run_audit([1, 2, 3, 10, 11], [1]).horizons
    assert (row.pairs, row.dropped) == (3, {"no_issue_row": 2})


def test_pairs_do_not_span_series():
    columns = {"t": [1, 2, 3, 4, 5, 6], "s": list("aaabbb")}
    assert count_pairs(columns, 1, 2, 3, series="s") == [4, 2, 0]


def test_row_order_counts_rows_within_each_series():
    assert count_pairs({"s": list("ababab")}, 1, time=None, series="s", row_order=True) == [4]


def test_positive_horizon_requires_time_or_row_order():
    with pytest.raises(InputError, match="row_order"):
        run_audit([1, 2, 3], [1], time=None)


@pytest.mark.parametrize(
    ("times", "horizon", "steps"),
    [
        (np.arange(5000) * 0.1, 0.3, 3),
        (np.cumsum(np.full(5000, 0.1)), 0.3, 3),
        ((np.arange(5000) * 0.1 + 1000).astype(np.float32), 0.3, 3),
        (np.round(2000 + np.arange(5000) / 12, 3), 0.25, 3),
        (np.arange(5000) * 10**9 + 1_700_000_000_000_000_001, 2 * 10**9, 2),
    ],
)
def test_rounding_error_in_numeric_times_drops_no_pairs(times, horizon, steps):
    assert count_pairs(times, horizon) == [5000 - steps]


def test_irregular_numeric_times_pair_only_at_exact_lead():
    assert count_pairs([0, 0.2, 0.5, 0.7, 1.0, 1.31], 0.5, 0.3, 0.31) == [3, 2, 1]


def test_equivalent_duration_formats_give_same_pairs():
    hours = pd.date_range("2024-01-01", periods=100, freq="h")
    for duration in ("1d", "24h", "24 Hours", "1440min", "23h60min"):
        assert count_pairs(hours, duration) == [76]


@pytest.mark.parametrize("frequency", ["MS", "ME", "BMS"])
@pytest.mark.parametrize("zone", [None, "Europe/London", "Pacific/Auckland", "America/Denver"])
def test_monthly_rows_pair_by_calendar_month(frequency, zone):
    months = pd.date_range("2019-01-01", periods=36, freq=frequency, tz=zone)
    assert count_pairs(months, "1mo", "1q", "1y") == [35, 33, 24]


def test_quarterly_rows_pair_only_at_whole_quarters():
    assert count_pairs(pd.date_range("2019-01-01", periods=12, freq="QE"), "3mo", "1mo") == [11, 0]


def test_month_lead_on_daily_rows_pairs_same_day_of_month():
    # February's 28 days, and March's first 28.
    assert count_pairs(pd.date_range("2023-01-01", "2023-03-31"), "1mo") == [56]


def test_business_day_leads_skip_weekends():
    assert count_pairs(pd.bdate_range("2024-01-01", periods=20), "1bd", "2bd", "1d") == [19, 18, 16]


@pytest.mark.parametrize(
    "times",
    [
        [20240130, 20240131, 20240201],
        [20240130.0, 20240131.0, 20240201.0],
        [2024013006, 2024013106, 2024020106],
        ["2024-01-30", "2024-01-31", "2024-02-01"],
    ],
)
def test_packed_and_text_dates_are_parsed(times):
    assert count_pairs(times, "1d") == [2]


def test_lead_unit_must_match_time_type():
    with pytest.raises(InputError, match="need a unit"):
        run_audit([20240130, 20240131, 20240201], [1])
    with pytest.raises(InputError, match="time_unit"):
        run_audit([1_700_000_000, 1_700_003_600], ["1h"])
    assert count_pairs([1_700_000_000, 1_700_003_600], "1h", time_unit="s") == [1]


def test_date_part_columns_are_combined_in_order():
    columns = {"y": [2023, 2023, 2024], "m": [12, 12, 1], "d": [31, 31, 1], "h": [23, 24, 1]}
    assert count_pairs(columns, "1h", time=["y", "m", "d", "h"]) == [2]
    with pytest.raises(InputError, match=r"Row 1 has d 31, m 12, y 2023.*order"):
        run_audit(columns, ["1h"], time=["d", "m", "y"])


@pytest.mark.parametrize("hours", [[23, 0, 1], ["23", "00", "01"], ["23:00", "00:00", "01:00"]])
def test_date_and_time_of_day_columns_are_combined(hours):
    columns = {"day": ["2023-12-31", "2024-01-01", "2024-01-01"], "hour": hours}
    assert count_pairs(columns, "1h", time=["day", "hour"]) == [2]


def test_local_midnights_pair_across_dst_changes():
    days = pd.date_range("2024-01-01", periods=366, tz="Europe/Helsinki")
    assert (
        count_pairs(days, "1d", "1w")
        == count_pairs(days.tz_convert("UTC"), "1d", "1w")
        == [365, 359]
    )


def test_local_hours_pair_by_elapsed_time():
    spring = pd.date_range("2024-03-30", periods=72, freq="h", tz="Europe/Helsinki")
    assert count_pairs(spring, "1h") == [71]
    assert count_pairs(spring.tz_localize(None), "1h", time_zone="Europe/Helsinki") == [71]


def test_ambiguous_dst_hour_is_rejected_or_dropped():
    autumn = pd.date_range("2024-10-27", periods=9, freq="h", tz="Europe/Helsinki")
    with pytest.raises(InputError, match=r"2024-10-27T03:00.*time_zone"):
        run_audit(autumn.tz_localize(None), ["1h"])
    (row,) = run_audit(autumn.tz_localize(None), ["1h"], time_zone="Europe/Helsinki").horizons
    assert row.dropped == {"no_time": 2, "no_issue_row": 2}


def test_mixed_naive_and_aware_times_are_rejected_with_examples():
    with pytest.raises(InputError, match=r"(?s)(?=.*01T00:00:00Z)(?=.*01T01:00:00)"):
        run_audit(["2024-01-01T00:00:00Z", "2024-01-01T01:00:00"], ["1h"])


def test_duplicate_rows_merge_unless_they_conflict():
    (row,) = run_audit({"t": [1, 1, 2, 2, None], "x": [1, 1, None, 0, 1]}, [1]).horizons
    assert (row.pairs, row.dropped) == (1, {"no_time": 1, "repeated": 2, "no_issue_row": 1})
    with pytest.raises(InputError, match="two different values of 'x' for time 1 in series 'a'"):
        run_audit({"t": [1, 1], "x": [1, 0], "s": ["a", "a"]}, [0], series="s")


def test_off_grid_horizon_error_shows_row_times():
    with pytest.raises(InputError, match=r"No horizon has a pair.*time 0 and time 10"):
        run_audit([0, 10, 20], [1])


def test_within_event_requires_complete_window():
    columns = {"t": [0, 1, 2, 3, 4, 5, 6, 8, 9], "x": [1, 0, 0, 1, 0, None, 1, 0, 0]}
    (row,) = run_audit(columns, [2], event={"column": "x", "within": True}).horizons
    # Windows start at 0 (no event), 1 and 2 (events); those from 3, 4 and 6 have gaps, and those
    # from 8 and 9 run past the end.
    assert (row.pairs, row.events, row.dropped["incomplete_window"]) == (3, 2, 5)


@pytest.mark.parametrize("order", ["shuffled", "newest first"])
def test_audit_is_invariant_to_row_order(order):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"t": np.tile(np.arange(1500), 2), "s": np.repeat(["a", "b"], 1500)})
    table = table.assign(x=rng.standard_normal(3000), wind=rng.choice(list("NESW"), 3000))
    spec = {
        "time": "t",
        "series": "s",
        "event": {"column": "x", "sigma": 1},
        "observables": ["x", "wind"],
        "history": [1],
        "models": [{"name": "m", "column": "x", "kind": "value", "horizon": 1, "at": "issue"}],
    }
    reordered = table.sample(frac=1, random_state=0) if order == "shuffled" else table[::-1]
    assert audit(reordered.reset_index(drop=True), spec) == audit(table, spec)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/Berlin", "America/Denver"])
@pytest.mark.parametrize("hour", [0, 20])
def test_business_days_use_local_time_zone(zone, hour):
    days = pd.bdate_range("2024-01-01", periods=200) + pd.Timedelta(hours=hour)
    assert count_pairs(days.tz_localize(zone).tz_convert("UTC"), "1bd", "3bd") == [199, 197]
    assert count_pairs(days, "1bd", time_zone=zone) == [199]


def test_monthly_series_may_differ_in_day_of_month():
    starts, ends = (pd.date_range("2020", periods=36, freq=frequency) for frequency in ("MS", "ME"))
    columns = {"t": starts.append(ends), "s": np.repeat(["a", "b"], 36)}
    assert count_pairs(columns, "1mo", "1y", series="s") == [70, 48]


@pytest.mark.parametrize(
    ("name", "parts", "horizon"),
    [
        ("quarter", [3, 4, 1], "1q"),
        ("period", ["Q3", "Q4", "Q1"], "1q"),
        ("month", ["Nov", "December", "JAN"], "1mo"),
        ("DOY", [364, 365, 1], "1d"),
    ],
)
def test_year_combines_with_quarter_month_or_day_of_year(name, parts, horizon):
    assert count_pairs({"year": [2023, 2023, 2024], name: parts}, horizon, time=["year", name]) == [
        2
    ]


def test_day_of_year_combines_with_hour():
    columns = {"year": [2023, 2023, 2024], "doy": [365, 365, 1], "hour": [2300, 2330, 0]}
    assert count_pairs(columns, "30min", time=list(columns)) == [2]
    with pytest.raises(InputError, match="Row 2 has doy 366, which is no day of year 2023"):
        run_audit(columns | {"doy": [365, 366, 1]}, ["30min"], time=list(columns))


def test_packed_hours_and_timedeltas_are_parsed():
    assert count_pairs(["2024013123", "2024020100", "2024020101"], "1h") == [2]
    assert count_pairs(pd.to_timedelta([0, 1, 2, 4], "h"), "1h") == [2]


def test_invalid_packed_date_is_rejected_unless_declared_missing():
    days = [int(f"{day:%Y%m%d}") for day in pd.date_range("2023-01-20", periods=30)]
    with pytest.raises(InputError, match="row 31 has 20230230"):
        run_audit([*days, 20230230], [1])
    (row,) = run_audit([*days, -999], ["1d"], missing=[-999]).horizons
    assert (row.pairs, row.dropped["no_time"]) == (29, 1)


def test_missing_code_within_time_range_is_not_masked():
    assert count_pairs([-100, -99, -98, -97], 1, missing=[-99]) == [3]


def test_window_completeness_uses_step_of_each_series():
    hourly, three_hourly = [0, 1, 2, 3, 5, 6], [0, 3, 6, 9, 12, 15, 18, 21]
    columns = {"t": hourly + three_hourly, "s": ["a"] * 6 + ["b"] * 8}
    # The hourly windows that end at 5 and 6 lack hour 4.
    assert count_pairs(columns, 3, series="s", event={"column": "x", "within": True}) == [1 + 7]


def test_business_day_windows_are_complete_east_of_utc():
    days = pd.bdate_range("2024-01-01", periods=30, tz="Asia/Tokyo")
    assert count_pairs(days, "2bd", event={"column": "x", "within": True}) == [28]


@pytest.mark.parametrize(("step", "max_delay"), [(60_000, 5), (1000, 40), (3_600_000, 90_000)])
@pytest.mark.parametrize("phases", [[0], [0, 0, 0], [0.2, 0.55, 0.999]])
def test_jittered_times_are_snapped_to_grid(step, max_delay, phases):
    rng = np.random.default_rng(0)
    grid = np.delete(np.arange(200), 50) * step + 1_704_067_200_000
    times = np.concatenate([grid + int(p * step) + rng.integers(0, max_delay, 199) for p in phases])
    columns = {"t": times, "s": np.repeat(range(len(phases)), 199)}
    assert count_pairs(columns, f"{3 * step}ms", series="s", time_unit="ms") == [195 * len(phases)]
    assert count_pairs(columns, 3 * step, series="s") == [195 * len(phases)]
    spec = AuditSpec.from_fields(
        time="t", series="s", event={"column": "t"}, observables="t", horizons=0
    )
    (diagnostic,) = read_timeline(load(columns), spec).diagnostics
    assert (diagnostic.code, diagnostic.field) == ("times_snapped", "time")
    assert f"regular step of {step}," in diagnostic.message


def test_near_duplicate_row_does_not_prevent_grid_detection():
    times = np.arange(200) * 60_000 + np.random.default_rng(0).integers(0, 5, 200)
    columns = {"t": np.r_[times, times[0] + 1], "x": [0, 1] * 100 + [0]}
    assert count_pairs(columns, 60_000) == [199]
    assert "regular step of 60," in run_audit(times / 1000, [60]).notes[0]


def test_irregular_and_off_grid_times_are_not_snapped():
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.integers(1, 120, 500))
    assert count_pairs(times, 60) == [np.isin(times + 60, times).sum()]
    hourly = np.r_[np.arange(100) * 3600, 7201, 10_000]
    assert count_pairs(hourly, 3600, 1) == [99, 1]


@pytest.mark.parametrize("zone", ["US/Central", "Europe/Madrid"])
@pytest.mark.parametrize("start", ["2024-03-01", "2024-10-15"])
@pytest.mark.parametrize("style", ["clock", "ending", "counted"])
def test_hour_ending_columns_pair_across_dst_change(zone, start, style):
    starts = pd.date_range(start, periods=40 * 24, freq="h", tz=zone)
    local = starts.tz_localize(None)
    ends = (starts + pd.Timedelta("1h")).tz_localize(None)
    hour = {
        "clock": (ends - local.normalize()) // pd.Timedelta("1h"),
        "ending": [f"{hour + 1:02}:00" for hour in local.hour],
        "counted": (starts - starts.normalize()) // pd.Timedelta("1h") + 1,
    }[style]
    columns = {"day": local.date, "hour": hour}
    # The repeated hour's two rows are dropped, unless hours are counted from midnight.
    dropped_count = 3 * (start == "2024-10-15" and style != "counted")
    assert count_pairs(columns, "1h", time=["day", "hour"], time_zone=zone) == [959 - dropped_count]


@pytest.mark.parametrize("shift", [0, 1], ids=["ISO", "MMWR"])
def test_year_combines_with_iso_or_mmwr_week(shift):
    if shift:  # An MMWR week belongs to the year of its Wednesday.
        days = pd.date_range("2013-06-05", periods=200, freq="7D")
        columns = {"year": days.year, "week": (days.day_of_year - 1) // 7 + 1}
    else:
        weeks = pd.date_range("2013-06-05", periods=200, freq="7D").isocalendar()
        columns = {"year": weeks.year.to_numpy(int), "week": weeks.week.to_numpy(int)}
    assert count_pairs(columns, "1w", time=["year", "week"]) == [199]
    with pytest.raises(InputError, match=r"Row 2 has week 53 of year 2023.*ISO"):
        run_audit({"year": [2023, 2023], "week": [52, 53]}, ["1w"], time=["year", "week"])


@pytest.mark.parametrize(
    "patterns",
    [{"yearweek": "%G%V"}, {"week": "%G-%V"}, {"y": "%G", "week": "W%V"}, {"y": "%G", "w": "%V"}],
)
def test_week_formats_pair_across_year_boundaries(tmp_path, patterns):
    days = pd.date_range("2013-06-05", periods=200, freq="7D")
    columns = {name: days.strftime(pattern) for name, pattern in patterns.items()}
    pd.DataFrame({**columns, "x": days.day % 2}).to_csv(tmp_path / "f.csv", index=False)
    fields = {"time": list(patterns), "event": {"column": "x"}, "observables": ["x"]}
    assert audit(tmp_path / "f.csv", horizons=["1w"], **fields).horizons[0].pairs == 199


def test_conflicting_rows_error_lists_differing_columns():
    with pytest.raises(InputError, match=r"differ in 'target' \('cases' and 'deaths'\).*where"):
        run_audit({"t": [1, 1], "x": [1.0, 0.0], "target": ["cases", "deaths"]}, [0])


def test_series_match_across_longitude_conventions():
    known_names = ["10, -0.1", "10, 1", "-10, -180"]
    assert list(match_series(["10, 359.9", "-10, 180", "10, 2"], known_names)) == [0, 2, -1, -1]


def test_similar_series_names_produce_diagnostic():
    spec = AuditSpec.from_fields(series="s", event={"column": "s"}, observables="s", horizons=0)
    (diagnostic,) = read_timeline(load({"s": ["Oslo", "Bern", "OSLO"]}), spec).diagnostics
    assert (diagnostic.code, diagnostic.field) == ("similar_series_names", "series")
    assert "'OSLO' and 'Oslo'" in diagnostic.message


@pytest.mark.parametrize(
    ("times", "fields", "code", "field"),
    [
        ([True, False], {}, "invalid_type", "time"),
        ({"y": [2024], "m": [13]}, {"time": ["y", "m"]}, "invalid_time", "time"),
        ([2**60], {"time_unit": "s"}, "out_of_range", "time_unit"),
        ({"t": [1], "n": ["soon"]}, {"lead_column": "n"}, "invalid_duration", "lead_column"),
        ([1, 2], {"period": {"from": "soon"}}, "invalid_time", "period.from"),
        ([1, 2], {"period": {"from": 2, "to": 1}}, "invalid_range", "period.to"),
    ],
)
def test_time_errors_have_code_and_field(times, fields, code, field):
    with pytest.raises(InputError) as raised:
        run_audit(times, [0], **fields)
    assert (raised.value.code, raised.value.field) == (code, field)
