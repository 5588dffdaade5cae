"""Writes gauges.csv: six synthetic gauges and their flood forecasts, as a spreadsheet exports them.

Rain takes one to two days to arrive. The forecasts are the true probabilities, with one defect: at
Millbrook, the model has no rain input.
"""

from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr

DAY_COUNT, FLOOD_LEVEL = 2922, 2.3
AUTOREGRESSION, LAG_1_GAIN, LAG_2_GAIN, NOISE_STD = 0.7, 0.3, 0.6, 0.15
MEDIAN_FLOWS = {
    "Alder Bridge": 40,
    "Eastgate": 120,
    "Kingsford": 65,
    "Millbrook": 25,
    "Otter Weir": 12,
    "Stonehill": 80,
}

rng = np.random.default_rng(3)
days = (np.datetime64("2016-01-01") + np.arange(DAY_COUNT)).tolist()
lines = ["date;gauge;flow;flood_level;rain;chance_1d;chance_2d"]
for gauge, median_flow in MEDIAN_FLOWS.items():
    log_rain, noise = rng.standard_normal((2, DAY_COUNT))
    inflow = lfilter([0, LAG_1_GAIN, LAG_2_GAIN], 1, log_rain) + NOISE_STD * noise
    level = lfilter([1], [1, -AUTOREGRESSION], inflow)
    rain_input = log_rain * (gauge != "Millbrook")
    mean_1d = AUTOREGRESSION * level + lfilter([LAG_1_GAIN, LAG_2_GAIN], 1, rain_input)
    mean_2d = AUTOREGRESSION * mean_1d + LAG_2_GAIN * rain_input
    probability_1d = ndtr((mean_1d - FLOOD_LEVEL) / NOISE_STD)
    std_2d = np.hypot(NOISE_STD * np.hypot(1, AUTOREGRESSION), LAG_1_GAIN)
    probability_2d = ndtr((mean_2d - FLOOD_LEVEL) / std_2d)
    flow = np.where(rng.random(DAY_COUNT) < 0.004, -999, median_flow * np.exp(0.5 * level))
    flood_level = median_flow * np.exp(0.5 * FLOOD_LEVEL)
    rows = zip(days, flow, 3 * np.exp(log_rain), probability_1d, probability_2d, strict=True)
    for day, q, rain, a, b in rows:
        fields = f"{q:.1f};{flood_level:.1f};{rain:.1f};{100 * a:.0f};{100 * b:.0f}"
        lines.append(f"{day:%d.%m.%Y};{gauge};{fields.replace('.', ',')}")
Path(__file__).with_name("gauges.csv").write_text("\n".join(lines) + "\n")
