from datetime import datetime, timedelta

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fanobound.errors import InputError, LimitError
from fanobound.tables.load import load


def make_forecast_dataset():
    rng = np.random.default_rng(0)
    rain = rng.gamma(1, size=(2, 4, 3, 2))
    rain[0, 1, 2] = np.nan
    return xr.Dataset(
        {
            "rain": (("member", "init", "lead", "site"), rain),
            "obs": (("site", "lead", "init"), rng.gamma(1, size=(2, 3, 4))),
            "sun": ("init", [1.5, 2, 3, 4], {"units": "hours"}),
        },
        {
            "init": pd.date_range("2024-01-31", periods=4, freq="12h"),
            "lead": pd.to_timedelta([6, 12, 30], "h"),
            "site": ["Oslo", "Zürich"],
        },
    )


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("cells", [5, 20, 10**6])
def test_netcdf_matches_xarray(read_file, monkeypatch, format, cells):
    monkeypatch.setattr("fanobound.tables.netcdf.CHUNK_CELLS", cells)
    data = make_forecast_dataset()
    table = read_file(lambda path: data.to_netcdf(path, format=format))
    wide = data.assign(rain_0=data.rain[0], rain_1=data.rain[1]).drop_vars("rain")
    expected = wide.to_dataframe(["init", "lead", "site"]).reset_index()
    assert table == {name: [None if pd.isna(v) else v for v in expected[name]] for name in expected}


def test_netcdf_decodes_units_packing_and_fill_values(read_file):
    def write_file(path):
        with netCDF4.Dataset(path, "w") as data:
            data.createDimension("time", 2)
            time = data.createVariable("time", "f8", ["time"])
            time.units = "hours since 1-1-1 00:00:0.0"
            time[:] = [17067072, 17067096]  # As in the NCEP reanalysis, which starts in 1948.
            step = data.createVariable("step", "f4")
            step.units, step[...] = "days", 1 / 24
            rain = data.createVariable("rain", "i2", ["time"], fill_value=-1)
            rain.scale_factor = 0.5
            rain[:] = np.ma.array([3.5, 0], mask=[False, True])

    assert read_file(write_file) == {
        "time": [datetime(1948, 1, 1), datetime(1948, 1, 2)],
        "step": [timedelta(hours=1)] * 2,
        "rain": [3.5, None],
    }


def test_model_calendar_is_kept_as_numbers(read_file):
    attributes = {"units": "days since 2000-01-01", "calendar": "360_day"}
    table = read_file(
        xr.Dataset({"x": ("t", [1, 2])}, {"t": ("t", [58, 59], attributes)}).to_netcdf
    )
    assert table["t"] == [58, 59]
    assert "360_day" in table.reading.notes[0]


def test_variables_option_selects_other_dimensions(read_file):
    data = xr.Dataset({"a": ("i", np.arange(3000)), "b": ("j", np.arange(2000))})
    assert "option variables" in read_file(data.to_netcdf).reading.notes[0]
    assert read_file(data.to_netcdf, variables="b") == {"j": [*range(2000)], "b": [*range(2000)]}
    with pytest.raises(LimitError, match=r"6,000,000 rows.*option variables"):
        read_file(data.to_netcdf, variables="a,b")


def test_oversized_grid_is_rejected_before_reading(read_file):
    def write_file(path):
        with netCDF4.Dataset(path, "w") as data:
            for name in "xyz":
                data.createDimension(name, 100_000)
            data.createVariable("empty", "f4", list("xyz"), chunksizes=[10] * 3)

    with pytest.raises(LimitError, match="option variables"):
        read_file(write_file)


@pytest.mark.parametrize("lost_bytes", [8, 400])
def test_truncated_classic_file_is_rejected(read_file, lost_bytes):
    def write_file(path):
        xr.Dataset({"x": ("t", np.ones(100))}).to_netcdf(path, format="NETCDF3_CLASSIC")
        path.write_bytes(path.read_bytes()[:-lost_bytes])

    with pytest.raises(InputError, match="truncated"):
        read_file(write_file)


def test_external_data_is_rejected(read_file, tmp_path_factory):
    other = tmp_path_factory.mktemp("other") / "private"
    other.write_bytes(bytes(range(8)))

    def write_file(path):
        with h5py.File(path, "w") as file:
            file.create_dataset("x", [8], "u1", external=[(other, 0, 8)])

    with pytest.raises(InputError, match="links to other data"):
        read_file(write_file)


def test_verif_file_reproduces_brier_score(shared_data):
    table = load(shared_data / "cal.nc")
    obs, cdf = table.read_column("obs").to_numpy(), table.read_column("cdf_10").to_numpy()
    is_observed = ~np.isnan(obs + cdf) & (obs != -999) & (cdf != -999)
    assert (table.row_count, is_observed.sum(), (obs[is_observed] > 10).sum()) == (
        89 * 6 * 147,
        70_480,
        1329,
    )
    assert np.mean((1 - cdf[is_observed] - (obs[is_observed] > 10)) ** 2) == pytest.approx(
        0.01218, abs=5e-6
    )


@pytest.mark.parametrize("scale", [0.1, np.float32(0.1)])
def test_unpacking_restores_exact_decimals(read_file, scale):
    tenths = [n / 10 for n in range(50)]
    packing = {"x": {"dtype": "i2", "scale_factor": scale, "_FillValue": -1}}
    data = xr.Dataset({"x": ("t", [*tenths, np.nan])})
    assert read_file(lambda path: data.to_netcdf(path, encoding=packing))["x"] == [*tenths, None]


def test_xarray_dataset_keeps_coordinates():
    table = load(make_forecast_dataset()[["obs"]])
    assert (table.row_count, set(table.schema.names)) == (24, {"site", "lead", "init", "obs"})


def make_variable_writer(values, dtype, **attributes):
    """Return a writer of a file with one variable, x, that stores `values` unchanged."""

    def write_file(path):
        with netCDF4.Dataset(path, "w") as data:
            data.createDimension("t", len(values))
            x = data.createVariable("x", dtype, ["t"])
            x[:] = values
            x.setncatts(attributes)

    return write_file


@pytest.mark.parametrize(
    "origin",
    [
        "2020-01-01 06",
        "2020-1-1 6:0:0",
        "2020-01-01T06Z",
        "2020-01-01 06:30 -6:00",
        "2020-02",
        "20200101",
    ],
)
def test_time_origin_matches_pandas(read_file, origin):
    table = read_file(make_variable_writer([0, 30], "i4", units=f"hours since {origin}"))
    assert table["x"] == [pd.Timestamp(origin) + pd.Timedelta(hours=h) for h in (0, 30)]


@pytest.mark.parametrize(
    "valid",
    [
        {"valid_range": np.float32([0, 50])},
        {"valid_range": np.int16([0, 500])},
        {"valid_min": 0.0, "valid_max": 50.0},
    ],
)
def test_valid_range_units_follow_attribute_type(read_file, valid):
    table = read_file(make_variable_writer([-1, 40, 500, 501], "i2", scale_factor=0.1, **valid))
    assert table["x"] == [None, 4, 50, None]
    assert table.reading.notes == ["Values of 'x' outside its valid range are blank: 2 of them."]


def test_netcdf_decodes_fill_values_and_unsigned_bytes(read_file):
    values = [1.5, -999.9, netCDF4.default_fillvals["f4"]]
    assert read_file(make_variable_writer(values, "f4", missing_value=np.float32(-999.9)))["x"] == [
        1.5,
        None,
        None,
    ]
    assert read_file(
        make_variable_writer([1, -56, -1], "i1", _Unsigned="true", missing_value=np.int8(-1))
    )["x"] == [1, 200, None]


def test_unreadable_variable_is_skipped_with_note(read_file):
    def write_file(path):
        make_variable_writer([1, 2], "f8", units="days since last rain")(path)
        with netCDF4.Dataset(path, "a") as data:
            data.createVariable("crs", "S1")
            data.createVariable("name", str)[...] = np.array("Oslo", object)
            data.createVariable("odd", "i2", ["t"]).scale_factor = "tenths"
            data.createVariable("ragged", data.createVLType("i4", "list"), ["t"])

    table = read_file(write_file)
    assert table == {"t": [0, 1], "x": [1, 2], "name": ["Oslo"] * 2}
    assert [note.split()[0] for note in table.reading.notes[1:]] == ["'odd'", "'ragged'"]
