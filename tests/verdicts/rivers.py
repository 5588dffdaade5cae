"""Synthetic river gauges whose next level depends on the current level and the rain."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtr

FLOOD_SPEC = {"time": "day", "series": "site", "event": {"column": "level", "threshold": 2}}
OBSERVABLES = {"observables": ["level", "rain"]}
HISTOGRAM = {"estimator": "histogram", "precision": 1}
"""A fast estimator, for tests that do not depend on the classifier."""


def make_river_table(
    site_count=10, day_count=2000, noise=0.3, seasonal_mean=lambda table: 0.0, seed=0
):
    """Return the gauge table. `ideal` is the true probability of a flood on the next day.

    The callable parameter gives the seasonal mean, which is added to the level.
    """
    rain, innovation = np.random.default_rng(seed).standard_normal((2, site_count, day_count))
    anomaly = lfilter([0, 1], [1, -0.4], rain + noise * innovation).ravel()
    table = pd.DataFrame(
        {"site": np.repeat(np.arange(site_count), day_count), "rain": rain.ravel()}
    )
    table["day"] = np.tile(pd.date_range("2010-01-01", periods=day_count), site_count)
    tomorrow = seasonal_mean(table.assign(day=table.day + pd.Timedelta("1D")))
    return table.assign(
        level=anomaly + seasonal_mean(table),
        ideal=ndtr((0.4 * anomaly + table.rain + tomorrow - 2) / noise),
        calendar=ndtr((tomorrow - 2) / np.sqrt((1 + noise**2) / (1 - 0.4**2))),
    )


def make_model_fields(*columns, **fields):
    """Return request fields with one model for each of `columns`."""
    entry = {"kind": "probability", "horizon": "1d", "at": "issue"} | fields
    return {"models": [{"name": column, "column": column, **entry} for column in columns]}
