from datetime import UTC, date, datetime, time, timedelta

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fanobound.errors import InputError
from fanobound.tables.parsing import parse_number_column, parse_time_column

DAY = date(2024, 1, 31)
EVENING = datetime(2024, 1, 31, 18, 30)
ZONED = EVENING.replace(tzinfo=UTC)


def make_csv(*cells, separator=","):
    return f"t{separator}x\n" + "".join(f'{t}{separator}"{c}"\n' for t, c in enumerate(cells))


def make_text_column(*cells):
    return pa.chunked_array([cells], pa.string())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "12"], [1234.5, 12]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1\xa0234,5", "1'000"], [1234.5, 1000]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["12,34,567"], [1234567]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["−1.5", "2.5-", "+3", "1.5D+02", ".5", "１２"], [-1.5, -2.5, 3, 150, 0.5, 12]),
        (["(1,234.5)", "($3)", "2"], [-1234.5, -3, 2]),
        (["35%", "0.5 %"], [35, 0.5]),
        (["1", "NA", " n/a ", "NAN", "#DIV/0!", "None", "?"], [1, *[None] * 6]),
        (["$1,200.50", "-$3"], [1200.5, -3]),
        (["1706725800000000001"], [1706725800000000001]),
        (["TRUE", "false", ""], [True, False, None]),
        (["None", "rain", "NA"], ["None", "rain", "NA"]),
        (["Zu\u0308rich ", "Zürich"], ["Zürich", "Zürich"]),
        (["2024-01", "2024M02", "Mar 2024", "04/2024"], [date(2024, m, 1) for m in (1, 2, 3, 4)]),
        (["2024Q1", "2024-Q2", "Q4 2024"], [date(2024, m, 1) for m in (1, 4, 10)]),
        (["2024-W05"], [date(2024, 1, 29)]),
        (["01/02/2024", "31/01/2024"], [date(2024, 2, 1), DAY]),
        (["1/2/2024", "1/31/2024"], [date(2024, 1, 2), DAY]),
        (["31.01.24", "01.02.24"], [DAY, date(2024, 2, 1)]),
        (["01/01/2023", "01/01/2024"], [date(2023, 1, 1), date(2024, 1, 1)]),
        (["2024/1/31", "31-Jan-24", "January 31st, 2024", "31JAN2024", "2024年1月31日"], [DAY] * 5),
        (["2024-01-31T18:30", "Jan 31, 2024 6:30 PM", "2024/01/31 18:30:00.000"], [EVENING] * 3),
        (["2024-01-31", "2024-01-30 24:00", "2024/1/31 12:00 AM"], [datetime(2024, 1, 31)] * 3),
        (["20240131T1830", "2024-01-31_18:30:00"], [EVENING] * 2),
        (["2024-01-31T18:30Z", "2024-01-31 19:30+01:00"], [ZONED] * 2),
        (["Wed, 31 Jan 2024 18:30:00 GMT", "2024-01-31 15:00 -0330"], [ZONED] * 2),
        (["2024-01-31 19:30:00 CET", "2024-01-31 18:30:00.000000000+00:00"], [ZONED] * 2),
        (["06:00", "6:30:15 pm"], [time(6), time(18, 30, 15)]),
        (["1 days 06:00:00", "30:00:00", "P1DT6H"], [timedelta(hours=30)] * 3),
    ],
)
def test_value_formats_are_parsed(read_file, cells, expected):
    assert read_file(make_csv(*cells))["x"] == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["01", "06037"],
        ["12345678901234567890", "12345678901234567891"],
        ["0x1F", "3"],
        ["1.5", "1,5"],
        ["35%", "0.35"],
        ["1.5", "-"],
        ["1.5", "<0.1"],
        ["10²", "5"],
        ["1,23,4"],
        ["Yes", "No"],
        ["2024-01-31", "2024-02-30"],
        ["31/01/2024", "01/31/2024"],
        ["2024-12-01", "13/01/2024"],
        ["2024-01-31 18:30Z", "2024-01-31 18:30"],
        ["2024-01-31 18:30 CST"],
    ],
)
def test_column_without_single_format_stays_text(read_file, cells):
    assert read_file(make_csv(*cells))["x"] == cells


def test_text_column_note_names_invalid_value(read_file):
    assert "'trace'" in read_file(make_csv("1.5", "trace", "2")).reading.notes[0]


@pytest.mark.parametrize(
    ("content", "option", "expected"),
    [
        (make_csv("01/02/2024"), "date_order", {"dmy": date(2024, 2, 1), "mdy": date(2024, 1, 2)}),
        (make_csv("24/01/30", "24/01/31"), "date_order", {"ymd": date(2024, 1, 30)}),
        (make_csv("15/01/01", "24/02/01"), "date_order", {"ymd": date(2015, 1, 1)}),
        (make_csv("1,234", "12"), "decimal", {".": 1234, ",": 1.234}),
        (make_csv("1.234", "12", separator=";"), "decimal", {".": 1.234, ",": 1234}),
        ('[{"x": "1,234", "y": 0.5}]', "decimal", {".": 1234, ",": 1.234}),
    ],
)
def test_ambiguous_column_requires_option(read_file, content, option, expected):
    with pytest.raises(InputError, match=f"Column 'x'.*option {option}") as raised:
        read_file(content)
    assert (raised.value.code, raised.value.field) == (f"ambiguous_{option}", option)
    for choice, value in expected.items():
        assert read_file(content, **{option: choice})["x"][0] == value


def test_date_order_ignores_unambiguous_columns(read_file):
    table = read_file("a,b\n01/31/2024,2024-01-31\n", date_order="mdy")
    assert table == {"a": [DAY], "b": [DAY]}


def test_other_columns_resolve_ambiguity(read_file):
    assert read_file("a;b\n1.234;0,5\n")["a"] == [1234]
    assert read_file("a;b\n1.234;0.5\n")["a"] == [1.234]
    assert read_file('a,b\n"1,234",0.5\n')["a"] == [1234]
    assert read_file("a,b\n01/02/2024,13/02/2024\n")["a"] == [date(2024, 2, 1)]


def test_mixed_zones_require_timezone_option(read_file):
    cells = ("2024-01-31 18:30Z", "2024-01-31 19:30")
    with pytest.raises(InputError, match=r"row 1 has '.*18:30Z'.*row 2 has '.*19:30'.*timezone"):
        parse_time_column(make_text_column(*cells), "x")
    assert read_file(make_csv(*cells), timezone="Europe/Oslo")["x"] == [ZONED] * 2


def test_text_column_is_parsed_on_use():
    assert parse_number_column(make_text_column("01", " 2,5", None, "NA"), "x").to_pylist() == [
        1,
        2.5,
        None,
        None,
    ]
    assert parse_time_column(make_text_column("31/01/2024", None), "x").to_pylist() == [DAY, None]


@pytest.mark.parametrize(
    ("parse", "cells", "message"),
    [
        (parse_number_column, ["1,5", None, "trace"], "row 3 has 'trace'"),
        (parse_number_column, ["1,234"], "option decimal"),
        (parse_time_column, ["2024-01-31", "2024-02-30"], "row 2 has '2024-02-30'"),
        (parse_time_column, ["01/02/2024"], "option date_order"),
        (parse_time_column, ["31/01/2024", "01/31/2024"], "row 2 has '01/31/2024'"),
    ],
)
def test_parse_error_names_value_or_option(parse, cells, message):
    with pytest.raises(InputError, match=message):
        parse(make_text_column(*cells), "x")


@given(
    st.lists(st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)), max_size=5),
    st.sampled_from(["%d/%m/%Y", "%m-%d-%Y", "%Y.%m.%d", "%d %B %Y", "%a %b %d %Y"]),
    st.sampled_from(["%H:%M:%S.%f", "%I:%M:%S.%f %p"]),
)
def test_strftime_output_round_trips(timestamps, day, clock):
    timestamps = [*timestamps, EVENING]
    cells = make_text_column(*(timestamp.strftime(f"{day} {clock}") for timestamp in timestamps))
    assert parse_time_column(cells, "x").to_pylist() == timestamps


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_formatted_numbers_round_trip(cents, marks):
    cells = [f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents]
    assert parse_number_column(make_text_column(*cells), "x").to_pylist() == [
        cent / 100 for cent in cents
    ]


@pytest.mark.parametrize(
    "cell",
    [
        "20240131_183000",
        "20240131-1830",
        "2024_01_31_18_30",
        "[2024-01-31 18:30:00, 2024-01-31 19:30:00)",
        "2024-01-31T18:30/PT1H",
        "20240131 1830",
        "2024-01-31_18-30-00",
        "2024-01-31-18.30.00",
        "2024-01-31 - 18:30",
        "31.01.2024 18h30",
        "2024.01.31.18.30",
        "2024-01-31;18:30",
        "31.01.2024 18:30-31.01.2024 19:30",
        "2024-01-31 18:30~19:30",
        "31JAN2024:18:30:00",
        "31/Jan/2024:18:30:00",
        "31.01.2024 18:30 - 31.01.2024 19:30",
        "31/01/2024 18:30 - 31/01/2024 19:30 (CET)",
        "2024-01-31 18:30 - 19:30",
        "2024-01-31T18:30:00/2024-01-31T19:30:00",
    ],
)
def test_timestamp_accepts_any_date_time_separator(read_file, cell):
    assert read_file(make_csv(cell, cell))["x"] == [EVENING] * 2


def test_interval_end_is_not_parsed_as_utc_offset(read_file):
    hours = [datetime(2024, 1, 31, hour) for hour in range(24)]
    assert read_file(make_csv(*(f"{h:%F %R}-{h.hour + 1:02}:00" for h in hours)))["x"] == hours
    zoned = read_file(make_csv(*(f"{h:%F %R}-05:00" for h in hours)))["x"]
    assert zoned == [h.replace(tzinfo=UTC) + timedelta(hours=5) for h in hours]


def test_interval_is_parsed_as_start_with_note(read_file):
    table = read_file(make_csv("2024-01-31/2024-02-06", "2024-01-31 to 2024-02-06"))
    assert table["x"] == [DAY] * 2
    assert table.reading.notes == ["Column 'x' holds intervals, which are read as their start."]


@pytest.mark.parametrize(
    ("cell", "pattern", "timestamp"),
    [
        ("2024/031 18h30", "%Y/%j %Hh%M", EVENING),
        ("2401311830", "%y%m%d%H%M", EVENING),
        ("19:30 31-01-2024 +0100", "%H:%M %d-%m-%Y %z", ZONED),
    ],
)
def test_unknown_time_format_requires_option(read_file, cell, pattern, timestamp):
    with pytest.raises(InputError, match="option time_format"):
        parse_time_column(make_text_column(cell), "x")
    assert read_file(make_csv(cell), time_format=pattern) == {"t": [0], "x": [timestamp]}
