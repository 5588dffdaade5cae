import gzip
import json
import random
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fanobound.errors import InputError, LimitError
from fanobound.tables.export import export_table

COLUMNS = {"site": ["a", "b", "01"], "rain": [1.234, None, 2.5], "wet": [True, False, True]}
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]


def make_workbook_writer(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book.save


def make_parquet_writer(columns, **options):
    return lambda path: pq.write_table(pa.table(columns), path, **options)


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split"])
def test_json_reads_every_pandas_orient(read_file, orient):
    assert read_file(pd.DataFrame(COLUMNS).to_json(orient=orient)) == COLUMNS


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_json_keeps_time_index(read_file, orient):
    frame = pd.DataFrame(COLUMNS, pd.date_range("2024-01-01", periods=3))
    table = read_file(frame.to_json(orient=orient, date_format="iso"))
    assert table == {"index": list(frame.index), **COLUMNS}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(COLUMNS),
        json.dumps({"columns": COLUMNS}),
        json.dumps({"count": 3, "tags": ["x"], "results": RECORDS}),
        json.dumps({"latitude": 59.9, "units": {"rain": "mm"}, "hourly": COLUMNS}, indent=1),
        json.dumps([list(COLUMNS), *(list(record.values()) for record in RECORDS)]),
        json.dumps(RECORDS).replace("null", "NaN"),
        "// by hand\n" + json.dumps(RECORDS)[:-1] + ",]",
        "\n".join(map(json.dumps, RECORDS)),
        json.dumps(RECORDS).encode("utf-16"),
    ],
)
def test_json_layouts_give_same_table(read_file, text):
    assert read_file(text) == COLUMNS


def test_nested_json_is_flattened(read_file):
    table = read_file('[{"at": {"lat": 1}, "m": [1, 2]}, {"at": null, "m": [3]}]')
    assert table == {"at.lat": [1, None], "m_0": [1, 3], "m_1": [2, None]}


def test_json_lines_allows_late_schema_change(read_file, small_blocks):
    table = read_file('{"x": 0, "z": 1}\n' * 1000 + '{"x": 0.4, "y": "2024-01-31T00:00+01:00"}\n')
    assert table["x"] == [0] * 1000 + [0.4]
    assert table["y"] == [None] * 1000 + [datetime(2024, 1, 30, 23, tzinfo=UTC)]
    assert table["z"] == [1] * 1000 + [None]


def test_decimal_option_ignores_typed_json_numbers(read_file):
    assert read_file('{"x": [1.234], "y": ["1.234"]}', decimal=",") == {"x": [1.234], "y": [1234]}


def test_workbook_cells_keep_their_values(read_file):
    columns = {
        "day": [date(2024, 1, 31), date(2024, 2, 1)],
        "timestamp": [datetime(2024, 1, 31), datetime(2024, 1, 31, 6, 30)],
        "clock": [time(0), time(6, 30)],
        "lead": [timedelta(hours=6), timedelta(hours=30)],
        "small": [1e-12, 0.1234567890123456],
        "code": ["01", "02"],
        "wet": [True, False],
    }
    rows = [["Report"], [], list(columns), *zip(*columns.values(), strict=True), ["Total"]]
    table = read_file(make_workbook_writer(notes=[["Made in", 2024]], data=rows))
    assert table == columns
    assert (table.reading.sheet, table.reading.header_line) == ("data", 3)


def test_workbook_repeats_merged_cells(read_file):
    columns = {"site": [*"aabb"], "t": [1, 2, 1, 2], "x": [0.5, None, 2, 3]}
    frame = pd.DataFrame(columns).set_index(["site", "t"])
    assert read_file(lambda path: frame.to_excel(path, engine="openpyxl")) == columns


def test_multiple_tables_require_sheet_option(read_file):
    for content in (
        make_workbook_writer(a=[["x"], [1], [2]], b=[["x"], [3], [4]]),
        '{"a": [{"x": 1}], "b": [{"x": 3}, {"x": 4}]}',
    ):
        with pytest.raises(InputError, match="option sheet"):
            read_file(content)
        assert read_file(content, sheet="b") == {"x": [3, 4]}


def test_canonical_parquet_is_copied_unchanged(read_file, tmp_path):
    assert read_file(make_parquet_writer({**COLUMNS, "site.name": [1, 2, 3]})) == {
        **COLUMNS,
        "site.name": [1, 2, 3],
    }
    assert (tmp_path / "target.parquet").read_bytes() == (tmp_path / "source").read_bytes()


def test_parquet_converts_unsupported_types(read_file):
    columns = {
        "d": [Decimal("0.30"), None],
        "s": [{"a": 1}, None],
        "m": [[1.5, 2.5], None],
        "n": [None, None],
        "b": [b"x", b"y"],
        "c": pa.array([5, 5]).dictionary_encode(),
        "": pa.array(["u", "v"]).dictionary_encode(),
    }
    assert read_file(make_parquet_writer(columns)) == {
        "d": [0.3, None],
        "s.a": [1, None],
        "m_0": [1.5, None],
        "m_1": [2.5, None],
        "n": [None, None],
        "b": ["x", "y"],
        "c": [5, 5],
        "column_8": ["u", "v"],
    }


def test_options_apply_to_text_in_parquet(read_file):
    assert read_file(make_parquet_writer({"t": ["01/02/2024"]}), date_order="dmy") == {
        "t": [date(2024, 2, 1)]
    }


def test_parquet_rejects_corrupt_page(read_file):
    def write_corrupt_page(path):
        make_parquet_writer({"x": list(range(5000))})(path)
        content = path.read_bytes()
        path.write_bytes(content[:4] + bytes(200) + content[204:])

    with pytest.raises(InputError, match="damaged"):
        read_file(write_corrupt_page)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"x": 1}, {"x"', "not valid JSON"),
        ('{"x": 1}\n{"x": 2}\n{"x"', "Line 3"),
        ('{"x": [1, 2], "y": [1]}', "differ in length"),
        ('[{"x": 1}, 2]', "Record 2"),
        ("[]", "no rows"),
        ("[{}]", "no rows"),
        (b"PAR1\x15\x00 cut", "Parquet file is damaged"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "workbook is damaged"),
        (b"PK\x03\x04 cut", "damaged"),
        (b"\x89HDF\r\n\x1a\n cut", "NetCDF file is damaged"),
        (make_parquet_writer({"x": pa.array([], pa.int64())}), "no rows"),
    ],
)
def test_invalid_file_error_names_cause(read_file, content, message):
    with pytest.raises(InputError, match=message):
        read_file(content)


def write_distant_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ1000000"] = 1
    book.save(path)


@pytest.mark.parametrize(
    ("content", "limits", "message"),
    [
        ("x\n1\n2\n", {"upload_bytes": 5}, "5 bytes"),
        (gzip.compress(b"1\n" * 10**6), {"decompressed_bytes": 1000}, "decompressed"),
        (
            make_parquet_writer({"x": ["a" * 1000] * 1000}),
            {"decompressed_bytes": 10**5},
            "decompressed",
        ),
        ("x\n1\n2\n3\n", {"rows": 2}, "2 rows"),
        (make_parquet_writer(COLUMNS), {"rows": 2}, "2 rows"),
        (json.dumps(RECORDS), {"rows": 2}, "2 rows"),
        ("a,b,c\n1,2,3\n", {"columns": 2}, "2 columns"),
        (json.dumps(RECORDS), {"columns": 2}, "2 columns"),
        (json.dumps(RECORDS), {"document_bytes": 20}, "JSON Lines"),
        ("a," * 100_000, {}, "columns"),
        ("a" * 9 * 2**20, {}, "A line"),
        ("[" * 100_000, {}, "nesting"),
        ("[" * 50 + "1" + "]" * 50, {}, "nesting"),
        ('[{"a":' + '{"a":' * 50 + "1" + "}" * 51 + "]", {}, "nesting"),
        (write_distant_cell, {}, "workbook"),
    ],
)
def test_exceeded_limit_raises_limit_error(read_file, content, limits, message):
    with pytest.raises(LimitError, match=message):
        read_file(content, limits=limits)


@pytest.mark.parametrize("seed", range(8))
def test_corrupt_file_raises_only_input_error(read_file, tmp_path, seed):
    rng = random.Random(seed)
    rows = [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]
    for write in (
        make_workbook_writer(data=rows),
        make_parquet_writer(COLUMNS),
        pd.DataFrame(COLUMNS).to_csv,
        pd.DataFrame(COLUMNS).to_json,
    ):
        assert read_file(write)["rain"] == COLUMNS["rain"]
        original = (tmp_path / "source").read_bytes()
        for _ in range(10):
            offset = rng.randrange(len(original))
            with suppress(InputError):
                table = read_file(
                    original[:offset] + rng.randbytes(1) + original[offset + rng.randrange(3) :]
                )
                assert {len(column) for column in table.values()} == {table.table.row_count}


@pytest.mark.parametrize("format", ["csv", "json", "parquet"])
def test_export_round_trips(read_file, tmp_path_factory, format):
    columns = {
        'a"; DROP TABLE x': [-1.5, 0.1 + 0.2],
        "a.b": [-3, None],
        "A.B": ["x,\n<script>", "01"],
        "day": [date(2024, 1, 31), None],
        "timestamp": [datetime(2024, 1, 31, 6, tzinfo=UTC), datetime(2024, 1, 31, 0, 0, 0, 5, UTC)],
        "clock": [time(6), time(0, 0, 1)],
        "lead": [timedelta(hours=30), None],
        "wet": [True, False],
    }
    directory = tmp_path_factory.mktemp("export")
    make_parquet_writer(columns)(directory / "stored")
    assert read_file(lambda path: export_table(directory / "stored", path, format)) == columns


def test_csv_export_escapes_formulas(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "+A1", "-2+3", " =1", "\t=1", "-E1", "-1.5", "a=b"]
    make_parquet_writer({"=1+1": texts, "x": [-1.5] * 9})(tmp_path / "stored")
    export_table(tmp_path / "stored", tmp_path / "out", "csv")
    assert pd.read_csv(tmp_path / "out").to_dict("list") == {
        "'=1+1": [*(f"'{text}" for text in texts[:7]), "-1.5", "a=b"],
        "x": [-1.5] * 9,
    }


def test_workbook_rounds_drifted_times(read_file):
    hours = [datetime(2024, 1, 31, hour) for hour in (1, 2, 3)]
    drifted = [hour - timedelta(milliseconds=2 * n) for n, hour in enumerate(hours)]
    exact = [*drifted[:2], datetime(2024, 1, 31, 3, 0, 5)]
    table = read_file(
        make_workbook_writer(data=[["t", "exact"], *zip(drifted, exact, strict=True)])
    )
    assert table == {"t": hours, "exact": exact}


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-SAT", "D", "h", "15min", "s", "ms"]
)
def test_parquet_period_starts_match_pandas(read_file, frequency):
    periods = pd.period_range("1969-12-20", periods=30, freq=frequency)
    table = read_file(pd.DataFrame({"t": periods.insert(0, pd.NaT)}).to_parquet)
    assert table["t"] == [None, *periods.to_timestamp()]


def test_parquet_named_range_index_becomes_column(read_file, monkeypatch):
    monkeypatch.setattr("fanobound.tables.columnar.CHUNK_CELLS", 1)
    frame = pd.DataFrame({"x": [5, 6, 7]}, pd.RangeIndex(1900, 1930, 10, name="year"))
    assert read_file(frame.to_parquet) == {"year": [1900, 1910, 1920], "x": [5, 6, 7]}
    assert read_file(frame.rename_axis(None).to_parquet) == {"x": [5, 6, 7]}


def test_parquet_int96_supports_times_outside_nanosecond_range(read_file):
    columns = {"t": [datetime(1659, 1, 1), datetime(2300, 1, 1, 6)]}
    assert (
        read_file(
            make_parquet_writer(columns, use_deprecated_int96_timestamps=True, store_schema=False)
        )
        == columns
    )
