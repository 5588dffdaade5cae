"""A synthetic river, and two forecasts of its floods a day ahead. It is the manual's example.

`tuned` is the true probability given today's flow and rain. `simple` ignores the rain.
"""

import math
from datetime import date, timedelta
from itertools import accumulate
from statistics import NormalDist
from typing import Any

import numpy as np

DAY_COUNT, FLOOD_THRESHOLD = 14_610, 200
AUTOREGRESSION, RAIN_GAIN, NOISE_STD = 0.6, 0.75, 0.1
"""The coefficients of today's level, today's rain and the noise in tomorrow's level."""

AUDIT_SPEC: dict[str, Any] = {
    "time": "date",
    "event": {"column": "flow", "threshold": FLOOD_THRESHOLD},
    "observables": ["flow", "rain"],
    "models": [
        {"name": name, "column": name, "kind": "probability", "horizon": "1d", "at": "issue"}
        for name in ("simple", "tuned")
    ],
}


def generate_columns(days: int = DAY_COUNT, flood: float = FLOOD_THRESHOLD) -> dict[str, list[Any]]:
    """Return the first `days` rows, as columns. The forecasts are of a flow of `flood` or more."""
    log_rain, noise = np.random.default_rng(1).standard_normal((2, DAY_COUNT))[:, :days]
    inflow = RAIN_GAIN * np.append(0, log_rain[:-1]) + NOISE_STD * noise
    level = np.array([*accumulate(inflow, lambda previous, new: AUTOREGRESSION * previous + new)])
    margin = AUTOREGRESSION * level - math.log(flood / 50) / 0.8

    def to_probabilities(margins: np.ndarray, std: float) -> list[float]:
        return [round(NormalDist(0, std).cdf(margin), 3) for margin in margins]

    return {
        "date": [str(date(1985, 1, 1) + timedelta(day)) for day in range(days)],
        "flow": np.round(50 * np.exp(0.8 * level), 1).tolist(),
        "rain": np.round(3 * np.exp(log_rain), 2).tolist(),
        "simple": to_probabilities(margin, math.hypot(RAIN_GAIN, NOISE_STD)),
        "tuned": to_probabilities(margin + RAIN_GAIN * log_rain, NOISE_STD),
    }


def generate_csv(days: int = DAY_COUNT, flood: float = FLOOD_THRESHOLD) -> str:
    """Return the same table as CSV text."""
    columns = generate_columns(days, flood)
    rows = zip(*columns.values(), strict=True)
    lines = [f"{day},{flow:.1f},{rain:.2f},{a:g},{b:g}\n" for day, flow, rain, a, b in rows]
    return "".join([",".join(columns) + "\n", *lines])
