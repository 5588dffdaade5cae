from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from fanobound.errors import InputError
from fanobound.tables.load import load
from fanobound.tables.stacking import stack_tables

FRAME = pd.DataFrame(
    {"x": [0.5, 1.5, 2.5, 3.5], "site": ["01", "01", "NA", "a/b"], "year": [2023, 2024, 2024, 2024]}
)


def to_lists(table):
    return {name: table.read_column(name).to_pylist() for name in table.schema.names}


def test_partitioned_directory_round_trips(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["site", "year"])
    (tmp_path / "_SUCCESS").touch()
    assert to_lists(load(tmp_path)) == FRAME.to_dict("list")
    assert to_lists(load(tmp_path / "*" / "year=2023"))["x"] == [0.5]


def test_hash_depends_on_content_and_partition_but_not_path(tmp_path):
    for directory in ("a/k=1", "b/k=1", "c/k=2"):
        (tmp_path / directory).mkdir(parents=True)
        (tmp_path / directory / "rows.csv").write_text("t,x\n1,2\n")
    a, b, c = (load(tmp_path / name).sha256 for name in "abc")
    assert a == b != c


def test_stack_unifies_csv_column_types(tmp_path):
    (tmp_path / "2.csv").write_text("t,x,code,late\n2024-01-01,1,7,\n")
    (tmp_path / "3.csv").write_text("t,x,code,late\n")
    (tmp_path / "10.csv").write_text("x,t,code,late,new\n1.5,2024-01-01 06:00,007,2024-01-31,1\n")
    table = load(tmp_path / "*.csv")
    assert to_lists(table) == {
        "t": [datetime(2024, 1, 1), datetime(2024, 1, 1, 6)],
        "x": [1, 1.5],
        "code": ["7", "007"],
        "late": [None, date(2024, 1, 31)],
        "new": [None, 1],
    }
    assert table.notes == ["In 2.csv: Column 'new' is absent."]
    assert table.diagnostics[0].code == "column_absent"


def test_stack_widens_float32_without_rounding_error():
    tables = {"a": load({"x": np.float32([0.1])}), "b": load({"x": [0.2]})}
    assert to_lists(stack_tables(tables)) == {"x": [0.1, 0.2]}


def test_stack_errors_name_the_table(tmp_path):
    local, zoned = (load({"t": [datetime(2024, 1, 1, tzinfo=zone)]}) for zone in (None, UTC))
    with pytest.raises(InputError, match=r"\[us\] in a but timestamp\[us, tz=UTC\] in b"):
        stack_tables({"a": local, "b": zoned})
    with pytest.raises(InputError, match="no column in common"):
        stack_tables({"a": local, "b": load({"x": [1]})})
    with pytest.raises(InputError, match="no Parquet or CSV rows"):
        load(tmp_path)
    (tmp_path / "bad.csv").write_text("t\n01/02/2024\n")
    with pytest.raises(InputError, match=r"bad\.csv: .*date_order") as raised:
        load(tmp_path)
    assert (raised.value.code, raised.value.field) == ("ambiguous_date_order", "date_order")
