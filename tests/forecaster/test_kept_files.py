"""A file of each format version keeps giving its forecasts.

`python tests/forecaster/test_kept_files.py` writes the file of the current version.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fanobound
from fanobound.forecaster.serialization import FORMAT_VERSION

DIRECTORY = Path(__file__).with_name("files")


def make_table():
    x, days = np.random.RandomState(0).standard_normal(801), pd.date_range("2020", periods=800)
    return pd.DataFrame({"day": days, "x": x[1:], "y": x[:-1] + x[1:] / 2})


def predict_probability(path):
    forecasts = fanobound.load_challenger(path).predict(make_table(), start="2022-03-01")
    return forecasts["probability"].to_numpy()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_kept_file_gives_same_forecasts(version):
    actual = predict_probability(DIRECTORY / f"{version}.safetensors")
    np.testing.assert_allclose(actual, np.loadtxt(DIRECTORY / f"{version}.txt"), atol=0.01)


if __name__ == "__main__":
    spec = {"time": "day", "event": {"column": "y", "threshold": 1}, "observables": ["x", "y"]}
    result = fanobound.audit(make_table(), spec, horizons=["1d"], save_challenger=True)
    DIRECTORY.mkdir(exist_ok=True)
    result.challenger.save(path := DIRECTORY / f"{FORMAT_VERSION}.safetensors")
    np.savetxt(path.with_suffix(".txt"), predict_probability(path), "%.4f")
