"""The manual's recipes, on the layouts that each tool writes. Every forecast is perfect."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml

from fanobound import audit

MANUAL = (Path(__file__).parents[2] / "docs" / "forecasts.md").read_text()
RAIN = np.random.default_rng(0).gamma(2, 4, 100).round(1) + 0.05
WEEKS = pd.date_range("2023-01-07", periods=100, freq="7D")


def read_recipe(title):
    return yaml.safe_load(re.search(f"(?s)### {title}.*?```yaml(.*?)```", MANUAL)[1])


def assert_perfect(result, pairs_by_horizon):
    assert {row.horizon: row.pairs for row in result.horizons} == pairs_by_horizon
    assert all(row.events for row in result.horizons)
    assert {model.error.value for row in result.horizons for model in row.models} == {0}


def test_nixtla_recipe_reads_cross_validation():
    rows = pd.DataFrame({"unique_id": "H1", "ds": WEEKS, "y": RAIN, "AutoARIMA": RAIN})
    rows["AutoARIMA-lo-80"], rows["AutoARIMA-hi-80"] = RAIN - 0.01, RAIN + 0.01
    table = pd.concat(rows.assign(cutoff=WEEKS - pd.Timedelta(weeks=n)) for n in (1, 2))
    assert_perfect(audit(table, read_recipe("Nixtla")), {"7d": 100, "14d": 100})


def test_hub_recipe_reads_revisions_and_negative_horizons():
    keys = {"target": "wk inc flu hosp", "location": "01", "target_end_date": WEEKS}
    final = pd.DataFrame(keys | {"as_of": WEEKS + pd.Timedelta(weeks=2), "observation": RAIN})
    first = final.assign(as_of=WEEKS + pd.Timedelta(weeks=1), observation=RAIN / 2)
    outputs = [("quantile", "0.025", -0.01), ("quantile", "0.975", 0.01), ("pmf", "stable", 0)]
    forecasts = pd.concat(
        pd.DataFrame(keys).assign(
            reference_date=WEEKS - pd.Timedelta(weeks=horizon),
            output_type=output_type,
            output_type_id=level,
            value=RAIN + offset,
        )
        for horizon in (-1, 0, 1)
        for output_type, level, offset in outputs
    )
    datasets = {"model-output/team-model": forecasts}
    result = audit(pd.concat([final, first]), read_recipe("Forecast hubs"), datasets=datasets)
    assert_perfect(result, {0: 100, "7d": 100})
    assert "negative_lead" in [note.code for note in result.diagnostics]


@pytest.mark.parametrize("layout", ["netcdf", "netcdf with units", "text"])
def test_verif_recipe_reads_each_layout(tmp_path, layout):
    has_units, dimensions = layout != "netcdf", ("time", "leadtime", "location")
    obs = np.c_[RAIN[:-1], RAIN[1:]][..., None]
    seconds = 1_704_067_200 + 12 * 3600 * np.arange(99)
    data = xr.Dataset(
        {
            "obs": (dimensions, obs),
            "cdf": ((*dimensions, "threshold"), 1.0 * (obs <= 10)[..., None]),
        },
        {
            "time": ("time", seconds, {"units": "seconds since 1970-01-01"} if has_units else {}),
            "leadtime": ("leadtime", [12.0, 24.0], {"units": "hours"} if has_units else {}),
            "location": [18700],
            "threshold": [10.0],
        },
    )
    spec, path = read_recipe("verif"), tmp_path / "verif"
    if layout == "text":
        rows = data.to_dataframe().reset_index().rename(columns={"cdf": "p10"})
        runs = pd.to_datetime(rows.pop("time"), unit="s")
        rows = rows.assign(date=runs.dt.strftime("%Y%m%d"), hour=runs.dt.hour)
        path.write_text("# variable: Precip\n# units: mm\n" + rows.to_csv(sep=" ", index=False))
        spec |= {"time": ["date", "hour"], "time_unit": None}
        spec["models"][0]["column"] = "p10"
    else:
        data.to_netcdf(path)
    assert_perfect(audit(path, spec), {"12h": 99, "1d": 99})
