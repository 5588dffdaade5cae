"""Row selection with `where`, and its notes and errors."""

from datetime import date, time

import pandas as pd
import pytest

from fanobound import InputError, audit
from fanobound.alignment.row_filters import match_rows
from fanobound.tables.load import load
from fanobound.tables.options import ReadOptions

TABLE = load(
    {
        "lead": pd.to_timedelta([0, 6, 24], "h").astype("m8[ns]"),
        "run": pd.date_range("2024-01-01", periods=3, freq="12h"),
        "zoned": pd.date_range("2024-01-01", periods=3, freq="12h", tz="Europe/Oslo"),
        "day": [date(2024, 1, day) for day in (1, 2, 3)],
        "clock": [time(hour) for hour in (0, 6, 12)],
    }
)


@pytest.mark.parametrize(
    ("name", "selected", "rows"),
    [
        ("lead", "6h", [1]),
        ("lead", [0, "24h"], [0, 2]),
        ("lead", ["PT6H", "1 days"], [1, 2]),
        ("run", ["2024-01-02", "2024-01-01T12:00"], [1, 2]),
        ("zoned", "2024-01-01T11:00Z", [1]),
        ("day", "2 Jan 2024", [1]),
        ("clock", "06:00", [1]),
    ],
)
def test_where_matches_equivalent_duration_and_time_formats(name, selected, rows):
    assert list(match_rows(TABLE, {name: selected}, "where").nonzero()[0]) == rows


def test_unitless_number_is_rejected_with_available_durations():
    with pytest.raises(InputError, match=r"no row has 6 in column 'lead'.*'6h'"):
        match_rows(TABLE, {"lead": 6}, "where")


@pytest.mark.parametrize(
    ("values", "selected", "rows"),
    [
        (["6", "06", "7"], 6, [0]),
        (["6", "06", "7"], "06", [1]),
        (["06", "07"], 6, [0]),
        (["1.1", "1.10", "new"], "1.10", [1]),
        (["0.5", "0.500", "low"], 0.5, [0, 1]),
        ([2**60, 2**60 + 1], 2**60 + 1, [1]),
        ([1.0, 2.0], 2, [1]),
        ([True, False], True, [0]),
    ],
)
def test_where_distinguishes_numerically_equal_names(values, selected, rows):
    assert list(match_rows(load({"id": values}), {"id": selected}, "where").nonzero()[0]) == rows


def test_empty_conjunction_error_names_both_values():
    with pytest.raises(InputError, match="'6h' in column 'lead' and '12:00' in column 'clock'"):
        match_rows(TABLE, {"lead": "6h", "clock": "12:00"}, "where")


GAUGES = {"time": "t", "series": "site", "event": {"column": "y"}, "observables": ["y"]}
GAUGES |= {"horizons": [1], "estimator": "histogram", "precision": 1}


def test_unmatched_where_value_produces_note():
    table = {"site": ["Oslo", "Oslo", "Bern", "Bern"], "t": [1, 2] * 2, "y": [0, 1] * 2}
    result = audit(table, GAUGES, where={"site": ["Oslo", "Brn"]})
    assert result.notes[0] == "where lists 'Brn', which no row has in column 'site'."


def test_missing_series_note_suggests_text_columns(tmp_path):
    (path := tmp_path / "sites.csv").write_text("site,t,y\n1,1,0\n1,2,1\nNA,1,0\nNA,2,1\n")
    assert "text_columns" in audit(path, GAUGES).notes[0]
    assert audit(load(path, ReadOptions(text_columns="site")), GAUGES).horizons[0].pairs == 2


PROBABILITY_MODEL = {"name": "m", "column": "x", "kind": "probability", "horizon": 1, "at": "issue"}
DAYS = pd.date_range("2024-01-20", periods=20)


@pytest.mark.parametrize(
    ("valid", "invalid", "fields"),
    [
        ([0, 1] * 10, 2, {"event": {"column": "x"}}),
        ([0.1, 0.2] * 10, 1.5, {"models": [PROBABILITY_MODEL]}),
        ([0.1, 0.2] * 10, float("inf"), {"observables": ["x"]}),
        (range(20), -9999, {"observables": ["x"]}),
        ([str(n) for n in range(20)], "trace", {"event": {"column": "x", "threshold": 9}}),
        (DAYS.strftime("%F"), "soon", {"time": "x"}),
        (DAYS.strftime("%Y%m%d").astype(int), 20240231, {"time": "x"}),
        (range(1, 21), 32, {"time": ["year", "month", "x"]}),
    ],
)
def test_error_row_number_includes_filtered_rows(valid, invalid, fields):
    table = pd.DataFrame({"t": range(20), "y": [0, 1] * 10, "x": valid, "year": 2024, "month": 1})
    table = pd.concat([table.assign(site="Bern"), table.assign(site="Oslo")], ignore_index=True)
    table.loc[32, "x"] = invalid
    with pytest.raises(InputError, match=r"[Rr]ow 33\b"):
        audit(table, GAUGES | fields, where={"site": "Oslo"})
