import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fanobound.errors import InputError
from fanobound.tables.load import load
from fanobound.tables.options import ReadOptions
from fanobound.tables.values import read_numeric_column

HEADER = "date,site,rain\n"
ROWS = "2024-01-30,Oslo,0.5\n2024-01-31,Oslo,12.25\n2024-02-01,Bern,0\n2024-02-02,Bern,3\n"
PLAIN = HEADER + ROWS
FIRST, REST = PLAIN[:35], PLAIN[35:]
EXPECTED = {
    "date": [date(2024, 1, 30), date(2024, 1, 31), date(2024, 2, 1), date(2024, 2, 2)],
    "site": ["Oslo", "Oslo", "Bern", "Bern"],
    "rain": [0.5, 12.25, 0, 3],
}


def make_zip(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


VARIANTS = {
    "plain": PLAIN,
    "windows": PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN[:-1],
    "end-of-file mark": PLAIN + "\x1a",
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": PLAIN.replace(",", "\t").replace(".", ","),
    "spaces and decimal commas": PLAIN.replace(",", "  ").replace(".", ","),
    "bars": PLAIN.replace(",", "|"),
    "markdown": "| date | site | rain |\n|---|---|---|\n"
    + "".join(f"| {row.replace(',', ' | ')} |\n" for row in ROWS.split()),
    "spaces": PLAIN.replace(",", " "),
    "padded": PLAIN.replace(",", "  ,  "),
    "quoted": "".join('"' + row.replace(",", '","') + '"\n' for row in PLAIN.split()),
    "quoted and padded": "".join('"' + row.replace(",", '" , "') + '"\n' for row in PLAIN.split()),
    "declared separator": "sep=;\n" + PLAIN.replace(",", ";"),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing separators in rows": HEADER + ROWS.replace("\n", ",\n"),
    "trailing separators in header": HEADER.replace("\n", ",,\n") + ROWS,
    "trailing separator in one row": FIRST[:-1] + ",\n" + REST,
    "offset": ",,,\n" + "".join(f",{row}\n" for row in PLAIN.split()),
    "title": "Rain at two sites, 2024\n\n" + PLAIN,
    "title as wide as the table": "Rain, two sites, winter\n" + PLAIN,
    "title in brackets": "[Rain]\n" + PLAIN,
    "title with a quote": '"Rain" at two sites\n' + PLAIN,
    "details": "Station,Oslo,\nLatitude,59.9,\nFrom,2024-01-30,\n,,\n" + PLAIN,
    "wider details": "lat,lon,height,zone\n59.9,10.7,94,GMT\n\n" + PLAIN,
    "details as wide as the table": "lat,lon,height\n59.9,10.7,94\n\n" + PLAIN,
    "comments": '# one, two, three\n# 5" gauge\n' + FIRST + "# checked\n" + REST + "# end\n",
    "many comments": "# a remark\n" * 500 + PLAIN,
    "long preamble": "".join(f"Detail number {n} of the export\n" for n in range(60)) + PLAIN,
    "commented row": FIRST + "#2024-01-15,Oslo,99\n" + REST,
    "commented header": "# Rain\n# " + PLAIN,
    "commented header and spaces": "# " + PLAIN.replace(",", " "),
    "units": HEADER + "UTC,-,mm\n" + ROWS,
    "units in brackets": HEADER + ",,[mm/day]\n" + ROWS,
    "descriptions": HEADER + ",,Liquid and solid\n" + ROWS,
    "groups above": "Where,,Amount\n" + PLAIN,
    "rule": "date site rain\n---- ---- ----\n" + ROWS.replace(",", " "),
    "blank rows": FIRST + "\n,,\n   \n" + REST + ",,\n" * 300,
    "header again": FIRST + HEADER + REST,
    "total": PLAIN + "Total,,15.75\n",
    "statistics": PLAIN + "\nMean,,3.9\nStd,,5.6\n",
    "source": PLAIN + "\nSource: the weather office, 2024\n(4 rows)\n",
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": PLAIN.encode("utf-16-le"),
    "utf-32": PLAIN.encode("utf-32"),
    "gzip": gzip.compress(PLAIN.encode()),
    "bzip2": bz2.compress(PLAIN.encode()),
    "xz": lzma.compress(PLAIN.encode()),
    "zstd": pa.compress(PLAIN.encode(), "zstd", asbytes=True),
    "zip": make_zip(rain=PLAIN),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_file_variants_give_same_table(read_file, variant):
    assert read_file(VARIANTS[variant]) == EXPECTED


def test_separator_declaration_gives_no_note(read_file):
    assert read_file(VARIANTS["declared separator"]).reading.notes == []


def test_reading_reports_dialect_and_skipped_lines(read_file):
    text = "Rain\n" + VARIANTS["semicolons and decimal commas"] + "Total;;15,75\n"
    reading = read_file(gzip.compress(text.encode())).reading
    assert (reading.compression, reading.separator, reading.decimal) == ("gzip", ";", ",")
    assert reading.header_line == 2
    assert ["Rain" in reading.notes[0], "Total" in reading.notes[1]] == [True, True]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1\n\n3\n\n", {"x": [1, None, 3]}),
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("river flow\n1.5\n2\n", {"river flow": [1.5, 2]}),
        ("site\nNew York\nOslo\n", {"site": ["New York", "Oslo"]}),
        ("a,b\n5,1\n,\n2,0\n3,1\n1,1\n", {"a": [5, None, 2, 3, 1], "b": [1, None, 0, 1, 1]}),
        ("t,x\n1,5\nNA,NA\n3,4\n", {"t": [1, None, 3], "x": [5, None, 4]}),
        ("t,x\n1,\n2,\n3,4\n", {"t": [1, 2, 3], "x": [None, None, 4]}),
        ("t,x\n1,2\n", {"t": [1], "x": [2]}),
        ("t,x\n1,T\n2,3\n3,4\n4,5\n", {"t": [1, 2, 3, 4], "x": ["T", "3", "4", "5"]}),
        ("s,x\na,T\na,3\na,4\na,tr\n", {"s": [*"aaaa"], "x": ["T", "3", "4", "tr"]}),
        ("s,x\na,T\nb,3\nc,4\nd,5\n", {"s": [*"abcd"], "x": ["T", "3", "4", "5"]}),
        ("s,x\na,1\nb,3\nc,\n", {"s": [*"abc"], "x": [1, 3, None]}),
        ("s,x\nmean,1\nb,3\nmean,4\n", {"s": ["mean", "b", "mean"], "x": [1, 3, 4]}),
        ("s,x\n#1,1\n#2,3\n", {"s": ["#1", "#2"], "x": [1, 3]}),
        ("#,x\n1,5\n2,3\n", {"#": [1, 2], "x": [5, 3]}),
        ("%,x\n1,5\n2,3\n", {"%": [1, 2], "x": [5, 3]}),
        ("%rh,x\n1,5\n2,3\n", {"%rh": [1, 2], "x": [5, 3]}),
        ("mm,hr\n1,5\n2,3\n", {"mm": [1, 2], "hr": [5, 3]}),
        ("a,b\nYes,No\nNo,No\n", {"a": ["Yes", "No"], "b": ["No", "No"]}),
        ("1,2.5\n2,3.5\n", {"column_1": [1, 2], "column_2": [2.5, 3.5]}),
        (",0,1\n0,5,6\n1,7,8\n", {"column_1": [0, 1], "0": [5, 7], "1": [6, 8]}),
        ("t,0.1,0.9\n1,5,6\n2,7,8\n", {"t": [1, 2], "0.1": [5, 7], "0.9": [6, 8]}),
        ("s,2023,2024\na,5,6\nb,7,8\n", {"s": ["a", "b"], "2023": [5, 7], "2024": [6, 8]}),
        ('"a" "b"\n"1" 5 "x y"\n"2" 6 "z"\n', {"column_1": [1, 2], "a": [5, 6], "b": ["x y", "z"]}),
        ("site      x\nNew York  1\nOslo      2\n", {"site": ["New York", "Oslo"], "x": [1, 2]}),
        ("rain sum  x\n1.5       1\n2         2\n", {"rain sum": [1.5, 2], "x": [1, 2]}),
        (
            "time x\n2024-01-31 06:00 1\n2024-01-31 07:00 2\n",
            {"time": [datetime(2024, 1, 31, 6), datetime(2024, 1, 31, 7)], "x": [1, 2]},
        ),
        ('t,s\n1,"a\nb, ""c"""\n2,5" gauge\n', {"t": [1, 2], "s": ['a\nb, "c"', '5" gauge']}),
        (
            "t,x,note\n1,5\n2,3,wet\n3,4\n",
            {"t": [1, 2, 3], "x": [5, 3, 4], "note": [None, "wet", None]},
        ),
        (
            ",A,,B,\nt,p,q,p,q\n1,2,3,4,5\n",
            {"t": [1], "A_p": [2], "A_q": [3], "B_p": [4], "B_q": [5]},
        ),
        (
            ",y,m,m\n,,p,q\nt,,,\n1,2,3,4\n2,3,4,5\n",
            {"t": [1, 2], "y": [2, 3], "m_p": [3, 4], "m_q": [4, 5]},
        ),
        ("x_1-2,p24-48h\n1,2\n", {"x_1-2": [1], "p24-48h": [2]}),
        ("a,b\nNA,NA\n3,1\n2,1\n", {"a": [None, 3, 2], "b": [None, 1, 1]}),
        ("#YY MM WSPD\n#yr mo m/s\n2024 11 5.0\n", {"YY": [2024], "MM": [11], "WSPD": [5]}),
        ("t,s\n1,a;b\n2,c;d\n", {"t": [1, 2], "s": ["a;b", "c;d"]}),
        ("t;rain, mm\n1;0,5\n2;1,5\n", {"t": [1, 2], "rain, mm": [0.5, 1.5]}),
        ("a,A,a,,a.b\n1,2,3,4,5\n", {"a": [1], "A": [2], "a_3": [3], "column_4": [4], "a.b": [5]}),
        ('"a""; DROP TABLE x",=1+1\n1,2\n', {'a"; DROP TABLE x': [1], "=1+1": [2]}),
    ],
)
def test_ambiguous_layouts_are_detected(read_file, text, expected):
    assert read_file(text) == expected


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1252", "São Paulo"),
        ("cp1252", "Zürich"),
        ("cp1252", "Tromsø"),
        ("cp1252", "°C"),
        ("cp1252", "µg/m³"),
        ("utf-16", "北京"),
    ],
)
def test_encoding_is_detected(read_file, encoding, name):
    assert read_file(PLAIN.replace("Bern", name).encode(encoding))["site"][-1] == name


def test_encoding_option_overrides_detection(read_file):
    content = PLAIN.replace("Bern", "Москва").encode("cp1251")
    assert "option encoding" in read_file(content).reading.notes[0]
    assert read_file(content, encoding="cp1251")["site"][-1] == "Москва"
    content = PLAIN.replace("Bern", "Łódź").encode("cp1250")
    assert read_file(content, encoding="cp1250")["site"][-1] == "Łódź"
    with pytest.raises(InputError, match="option encoding"):
        read_file(content, encoding="utf-8")


def test_options_override_layout(read_file):
    assert read_file("1,2\n3,4\n", header_line=1) == {"1": [3], "2": [4]}
    assert read_file("a,b\n3,4\n", header_line=0) == {"column_1": [3], "column_2": [4]}
    assert read_file("a,b\nc,d\n", header_line=0) == {"column_1": [*"ac"], "column_2": [*"bd"]}
    assert read_file("a:b\n3:4\n", separator=":") == {"a": [3], "b": [4]}
    assert read_file("c,x\nNA,1\n12,NA\n", text_columns="c") == {"c": ["NA", "12"], "x": [1, None]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FIRST + "2024-01-15,3\n" + REST, "Line 3 has 2 fields"),
        (FIRST + "2024-01-15,Oslo,3,5\n" + REST, "Line 3 has 4 fields"),
        (PLAIN + "2024-02-03,Be", "Line 6 has 2 fields"),
        (PLAIN + '2024-02-03,Bern,"3\n' + ROWS, "Line 6 has a quote"),
        ("t,x\n1,0,5\n2,1,5\n3,2,5\n", "header has 2 names"),
        ("t,x\n1,0,5\n2,1\n3,2,5\n4,3,5\n", "header has 2 names|Line 3"),
        ("a b c\n1 2 3\n4   6\n7 8 9\n1 2 3\n", "Line 3 has 2 fields"),
        (HEADER, "no rows"),
        ("", "empty"),
        (PLAIN.replace("Bern", "Ђаково Ќ").encode("cp1251"), "option encoding"),
        ("\n \n", "empty"),
        (VARIANTS["gzip"][:-12], "truncated"),
        (make_zip(a=PLAIN, b=PLAIN), "2 files"),
        ("<!DOCTYPE html><p>Not found", "HTML"),
        (b"\x89PNG\r\n\x1a\n" + bytes(50), "image/png"),
        (b"%PDF-1.7\n%\xe2\xe3\n1 0 obj\n", "pdf"),
        (random.Random(0).randbytes(5000), "not text"),
    ],
)
def test_invalid_text_error_names_cause(read_file, content, message):
    with pytest.raises(InputError, match=message):
        read_file(content)


def test_type_inference_uses_all_values(read_file, small_blocks):
    rows = "".join(f"{t},0,,7,01/02/2024\n" for t in range(6000))
    table = read_file("t,rain,late,code,day\n" + rows + "6000,0.4,2024-01-31,007,01/31/2024\n")
    assert table["t"] == list(range(6001))
    assert table["rain"] == [0] * 6000 + [0.4]
    assert table["late"] == [None] * 6000 + [date(2024, 1, 31)]
    assert table["code"] == ["7"] * 6000 + ["007"]
    assert table["day"] == [date(2024, 1, 2)] * 6000 + [date(2024, 1, 31)]


def test_error_in_later_block_names_line_number(read_file, small_blocks):
    with pytest.raises(InputError, match="Line 4002 "):
        read_file(HEADER + ROWS * 1000 + "2024-01-15,3\n" + ROWS * 1000)


@pytest.mark.parametrize("seed", range(40))
def test_csv_module_output_round_trips(read_file, small_blocks, seed):
    rng = random.Random(seed)
    words = ["a", "b c", 'say "hi"', "x,y", "u;v", "two\nlines", "é", "#3"]
    generators = [
        lambda: rng.randint(-5, 5000),
        lambda: rng.gauss(0, 100),
        lambda: rng.choice([None, 0, 0.25]),
        lambda: rng.choice(words),
        lambda: date(2024, rng.randint(1, 12), rng.randint(1, 28)),
    ]
    chosen = [generators[0], *rng.choices(generators, k=rng.randint(1, 4))]
    rng.shuffle(chosen)
    rows = rng.choice([1, 2, 5, 30, 1500])
    columns = {
        f"c{index}": [generate() for _ in range(rows)] for index, generate in enumerate(chosen)
    }
    text = io.StringIO()
    writer = csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=rng.choice([0, 1, 2]))
    writer.writerows([list(columns), *zip(*columns.values(), strict=True)])
    assert read_file(text.getvalue()) == columns


def test_numpy_savetxt_output_round_trips(read_file, small_blocks):
    values = np.random.default_rng(0).normal(size=(500, 3))
    table = read_file(lambda path: np.savetxt(path, values, header="t x y"))
    assert table == dict(zip("txy", values.T.tolist(), strict=True))


@pytest.mark.parametrize(
    "name",
    [
        "POP_3cat_2003.txt",
        "pollution.csv",
        "precip.ensemble.csv",
        "precip_Niamey_2016.csv",
        "weatherAUS.csv.gz",
    ],
)
def test_public_files_match_pandas(shared_data, name):
    separator = r"\s+" if name.endswith("txt") else ","
    expected = pd.read_csv(shared_data / name, sep=separator)
    table = load(shared_data / name)
    assert table.schema.names == list(expected)
    for column in expected:
        actual = table.read_column(column)
        if actual.type == pa.string():
            expected[column] = expected[column].fillna("NA")
        assert actual.equals(pa.chunked_array([pa.array(expected[column]).cast(actual.type)]))


@pytest.mark.parametrize(
    "name", ["Max Meadows", "Mean Creek", "Total Wreck", "Mean 2", "Max", "SD", "NA"]
)
def test_last_row_with_footer_like_label_is_kept(read_file, name):
    table = read_file(f"site,x,y\nOslo,1,5\nBern,0,2\nRiga,4,1\n{name},9,1\n")
    assert (table["site"][-1], table["x"], table.reading.notes) == (name, [1, 0, 4, 9], [])


@pytest.mark.parametrize("footer", ["Total,5,8", "Total (all sites),5,8", "Max,4,5\nMin,0,1"])
def test_totals_are_skipped_and_noted(read_file, footer):
    table = read_file(f"site,x,y\nOslo,1,5\nBern,0,2\nRiga,4,1\n{footer}\n")
    assert table["x"] == [1, 0, 4]
    assert table.reading.notes[0].startswith(f"Skipped below the data: '{footer[:3]}")


def test_null_tokens_are_kept_in_text_columns(read_file, small_blocks):
    table = read_file("site,only,x\n" + "NA,NA,NA\nnull,NA,1\n,NA,N/A\n" * 2000)
    assert table == {
        "site": ["NA", "null", None] * 2000,
        "only": ["NA"] * 6000,
        "x": [None, 1, None] * 2000,
    }


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
@pytest.mark.parametrize(
    "titles",
    [
        ["Hilltop", "45.10 100.25 1200 m"],
        ["45.10 100.25"],
        ["Hilltop 1200 m", ""],
        ["1 2 3 4 5"],
        ["Hilltop at 45 north 100 east 1200 m version 1"],
    ],
)
def test_titles_above_headerless_data_are_skipped(read_file, titles, separator):
    rows = [f"2021 3 {day} 0 {day / 4} 7" for day in range(1, 20)]
    table = read_file("\n".join([*titles, *rows]).replace(" ", separator))
    assert (len(table), table["column_3"]) == (6, list(range(1, 20)))
    assert titles[0].split()[0] in table.reading.notes[0]


@pytest.mark.parametrize("separator", [" ", ","])
@pytest.mark.parametrize("header", [[], ["time rain temp"], ["time 0.1 0.9"]])
@pytest.mark.parametrize("time", ["{}", "2024-01-{:02}"])
@pytest.mark.parametrize("title", ["45.10 -100.25 1200", "Hilltop 45.10 -100.25", "Hilltop"])
def test_title_is_neither_header_nor_data(read_file, title, time, header, separator):
    rows = [f"{time.format(day)} {day * 7 % 5}.25 {day % 3}.5" for day in range(1, 20)]
    table = read_file("\n".join([title, *header, *rows]).replace(" ", separator))
    assert list(table) == (header[0].split() if header else ["column_1", "column_2", "column_3"])
    assert table.table.row_count == 19
    assert table.reading.notes[0].startswith(f"Skipped above the data: '{title[:5]}")


def test_first_row_with_date_is_data(read_file):
    table = read_file("2024-01-01,T\n" + "".join(f"2024-01-0{day},1\n" for day in range(2, 6)))
    assert table["column_2"] == ["T", "1", "1", "1", "1"]


def test_numeric_header_gives_note(read_file):
    assert "'Station | 4711'" in read_file("Station,4711\n1,5\n2,3\n").reading.notes[0]


def test_metadata_block_of_table_width_is_skipped(read_file):
    assert read_file("lat,lon\n59,10\n\nx,y\n5,1\n2,3\n4,2\n") == {"x": [5, 2, 4], "y": [1, 3, 2]}


def test_constant_header_level_is_dropped(read_file):
    text = "Price,Close,High\nTicker,A,A\nDate,,\n" + "2024-01-31,1.5,2.5\n" * 3
    assert list(read_file(text)) == ["Date", "Close", "High"]


def test_ragged_lines_raise_field_count_error(read_file):
    rng = random.Random(0)
    rows = (f"V1 2024-01-31T{hour:02}:00 {'12 7 ' * rng.randint(1, 9)}" for hour in range(24))
    with pytest.raises(InputError, match=r"Line \d+ has \d+ fields"):
        read_file("VERSION TIME\n" + "\n".join(rows))


@pytest.mark.parametrize("writer", ["to_csv", "to_excel"])
@pytest.mark.parametrize("levels", [["model", "lead"], None])
@pytest.mark.parametrize("leads", [["p24", "p48"], [24, 48]])
@pytest.mark.parametrize("index", [pd.date_range("2024-01-01", periods=9), pd.RangeIndex(9)])
def test_multilevel_header_keeps_index_name(read_file, writer, levels, leads, index):
    names = pd.MultiIndex.from_product([["lstm", "arima"], leads], names=levels)
    frame = pd.DataFrame(np.arange(36).reshape(9, 4) + 0.5, index.rename("time"), names)
    engine = {"engine": "openpyxl"} if writer == "to_excel" else {}
    table = read_file(lambda path: getattr(frame, writer)(path, **engine))
    assert len(table.pop("time")) == 9
    assert table == {f"{model}_{lead}": list(frame[model, lead]) for model, lead in names}


@pytest.mark.parametrize("text", ["−3", "12 €", "✓", "Łódź", "ÉTÉ"])
def test_symbol_heavy_text_is_detected_as_utf8(read_file, text):
    table = read_file("t,s\n" + f"1,a{text}\n" * 9)
    assert (table["s"], table.reading.notes) == ([f"a{text}"] * 9, [])


def test_late_non_ascii_byte_determines_encoding(read_file, monkeypatch):
    monkeypatch.setattr("fanobound.tables.text_blocks._DETECTION_BYTES", 2**19)
    text = HEADER + ROWS * 5000 + "2024-02-03,Zürich,1\n"
    table = read_file(text.encode("cp1252"))
    assert (table["site"][-1], table.reading.encoding) == ("Zürich", "cp1252")
    assert "Windows-1252" in table.reading.notes[0]
    with pytest.raises(InputError, match="one encoding"):
        read_file(text.encode() + (ROWS * 5000 + "2024-02-04,Zürich,1\n").encode("cp1252"))


@pytest.mark.parametrize(
    "content", ['t,x\n1,"+0040,5"\n', 't,lat,x\n1,40.77,"+0040,5"\n', '[{"lat": 0.5, "x": "40,5"}]']
)
def test_decimal_comma_among_decimal_points_raises_on_use(tmp_path, content):
    (tmp_path / "f").write_text(content)
    with pytest.raises(InputError, match=r"column 'x', row 1 has '.*40,5'.*option decimal"):
        read_numeric_column(load(tmp_path / "f"), "x", None)
    assert read_numeric_column(load(tmp_path / "f", ReadOptions(decimal=",")), "x", None) == [40.5]
