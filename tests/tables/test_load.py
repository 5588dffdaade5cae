import hashlib
import subprocess
import sys
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fanobound.errors import InputError
from fanobound.tables.load import load
from fanobound.tables.options import Reading, ReadOptions

COLUMNS = {"t": [date(2024, 1, 1), date(2024, 1, 2)], "s": ["a", None], "x": [1.5, None]}


def to_lists(table):
    return {name: table.read_column(name).to_pylist() for name in table.schema.names}


@pytest.mark.parametrize(
    "make_frame",
    [
        dict,
        pa.table,
        pl.DataFrame,
        lambda columns: pl.DataFrame(columns).cast({"s": pl.Categorical}),
        lambda columns: pa.table(columns).to_pylist(),
        lambda columns: pd.DataFrame(columns).astype({"x": "Float64", "s": "category"}),
        lambda columns: pd.DataFrame(columns).astype({"x": "Float64"}).set_index(["t", "s"]),
    ],
)
def test_load_accepts_every_frame_type(make_frame):
    table = load(make_frame(COLUMNS))
    assert (to_lists(table), table.sha256) == (COLUMNS, None)


@pytest.mark.parametrize("make_frame", [dict, lambda columns: pd.DataFrame(columns, copy=False)])
def test_load_shares_numeric_memory(make_frame):
    values = np.array([1.0, np.nan])
    assert np.shares_memory(
        load(make_frame({"x": values})).read_column("x").chunk(0).to_numpy(), values
    )


def test_load_keeps_only_named_or_temporal_index():
    assert load(pd.DataFrame({"x": [1, 2]}, [7, 3])).schema.names == ["x"]
    monthly = pd.DataFrame({0: [1, 2]}, pd.period_range("2024-01", periods=2, freq="M"))
    assert to_lists(load(monthly)) == {
        "index": [datetime(2024, 1, 1), datetime(2024, 2, 1)],
        "0": [1, 2],
    }


def test_load_converts_unusual_shapes_and_dtypes():
    arrays = {
        "m": np.array([[1, 2], [3, 4]], ">i4"),
        "masked": np.ma.array([1.0, 2.0], mask=[False, True]),
        "month": np.array(["2024-01", "NaT"], "M8[M]"),
        "mixed": [1.5, "trace"],
        "zones": [datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)],
    }
    assert to_lists(load(arrays)) == {
        "m_0": [1, 3],
        "m_1": [2, 4],
        "masked": [1, None],
        "month": [date(2024, 1, 1), None],
        "mixed": ["1.5", "trace"],
        "zones": ["2024-01-01 00:00:00", "2024-01-01 00:00:00+00:00"],
    }


def test_options_apply_to_text_in_frames():
    table = load({"t": ["01/02/2024"]}, ReadOptions(date_order="mdy"))
    assert to_lists(table) == {"t": [date(2024, 1, 2)]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": [1, 2], "b": [1]}, "'b' has 1 values"),
        ({"a": 1}, "should be an array"),
        (np.ones(3), "not a table"),
        ("absent.csv", "no file"),
    ],
)
def test_load_rejects_invalid_data(data, message):
    with pytest.raises(InputError, match=message):
        load(data)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_load_path_sets_hash_and_reading(tmp_path, format):
    path = tmp_path / "data"
    getattr(pd.DataFrame(COLUMNS), f"to_{format}")(path, index=False)
    table = load(path)
    assert to_lists(table) == COLUMNS
    assert table.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert table.reading.format == {"csv": "text"}.get(format, format)


def test_table_diagnostics_omit_notes_on_column_names_and_types(tmp_path):
    (tmp_path / "data.csv").write_text("Rain\nt,x,x\n1,5,2\n2,6,trace\n3,7,4\n")
    table = load(tmp_path / "data.csv")
    codes = [note.code for note in table.reading.diagnostics]
    assert codes == ["rows_skipped", "column_renamed", "column_kept_as_text"]
    assert table.diagnostics == table.reading.diagnostics[:1]
    assert table.notes == ["Skipped above the data: 'Rain'."]
    assert Reading.model_validate_json(table.reading.model_dump_json()) == table.reading


def test_reading_loads_stored_notes_without_codes():
    reading = Reading.model_validate_json('{"format": "text", "notes": ["Skipped a title."]}')
    assert reading.notes == ["Skipped a title."]


def test_load_arrays_imports_no_frame_library():
    code = (
        "import sys, numpy; from fanobound.tables.load import load; load({'x': numpy.ones(2)});"
        "sys.exit(bool({'pandas', 'polars', 'netCDF4'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
