import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fanobound.errors import InputError
from fanobound.tables.load import load
from fanobound.tables.values import read_numeric_column
from fanobound.tables.zones import to_utc

WAVE_HEIGHTS = np.random.default_rng(0).uniform(0.2, 4, 10_000).round(2)


def read_values(values, missing=None):
    return read_numeric_column(load({"x": np.array(values)}), "x", missing)


@pytest.mark.parametrize("codes", [[99], [-7], [88, 99], [-99, 99], [9999999], [1234.567]])
def test_repeated_outliers_raise_until_missing_is_specified(codes):
    values = [*WAVE_HEIGHTS, *codes, *codes]
    with pytest.raises(InputError, match=f"add {', '.join(map(str, codes))} to missing"):
        read_values(values)
    assert np.isnan(read_values(values, codes)).sum() == 2 * len(codes)
    assert np.isnan(read_values(values, {"x": list(map(str, codes))})).sum() == 2 * len(codes)
    assert list(read_values(values, {"x": []})) == list(read_values(values, [])) == values
    with pytest.raises(InputError, match="far from"):
        read_values(values, {"other": []})


@pytest.mark.parametrize(
    "values",
    [
        np.minimum(WAVE_HEIGHTS, 3),
        [*WAVE_HEIGHTS, 7, 7],
        [*WAVE_HEIGHTS, 99],
        [0, 100] * 50,
        [*range(19), 99, 99],
        np.repeat([*np.unique(WAVE_HEIGHTS), 20.5], 6),
    ],
    ids=["saturated", "capped", "once", "two levels", "few others", "copied for each lead"],
)
def test_real_extremes_are_accepted(values):
    assert list(read_values(values)) == list(values)


@pytest.mark.parametrize("code", ["99.00", "99.0", "99", "9.900E+01", "+99,00"])
@pytest.mark.parametrize("word", ["1", "M"])
@pytest.mark.parametrize("path", ["a.csv", "*.csv"])
def test_suspected_code_error_quotes_source_text(tmp_path, small_blocks, code, word, path):
    waves = [f"{x}".replace(".", "," if "," in code else ".") for x in WAVE_HEIGHTS]
    rows = [*waves[:5000], code, word, code, *waves[5000:]]
    (tmp_path / "a.csv").write_text("t;x\n" + "".join(f"{t};{x}\n" for t, x in enumerate(rows)))
    (tmp_path / "b.csv").write_text("t;x\n-1;2\n")
    with pytest.raises(InputError, match=f"has {re.escape(code)} in row 5001.* add 99 to"):
        read_numeric_column(load(tmp_path / path), "x", ["M"])


def test_global_code_within_value_range_raises():
    pressure = [990, 999, 1010, 9999]
    with pytest.raises(InputError, match=r"999 for all columns.*'x'.*990 to 1010"):
        read_values(pressure, [999, 9999])
    assert np.isnan(read_values(pressure, {"x": [9999], "*": [999]})).tolist() == [0, 0, 0, 1]
    assert np.isnan(read_values(pressure, {"x": [999, 9999]})).tolist() == [0, 1, 0, 1]
    assert np.isnan(read_values([990, 1010, 9999], {"*": [999, 9999]})).tolist() == [0, 0, 1]


@pytest.mark.parametrize("zone", ["US/Eastern", "Australia/Lord_Howe", "America/Havana", "UTC"])
def test_to_utc_matches_pandas(zone):
    local = pd.date_range("2023-01-01", "2024-01-01", freq="15min", unit="us").insert(0, pd.NaT)
    expected = local.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").tz_convert("UTC")
    assert to_utc(pa.array(local), zone).equals(pa.array(expected))
