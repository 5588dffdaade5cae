"""The challenger's held-out log loss on real records, beside CatBoost's and LightGBM's.

`python -m benchmarks.records DIRECTORY` prints the table in docs/method.md, which names the files.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.peers import (
    PEERS,
    build_training_data,
    format_minimum_error,
    score_challenger,
    score_peer,
)

# The event's quantity, its threshold, the horizon, the other observables and the peers' lags.
TASKS = {
    "rivers_france.parquet": ("q_over_p98", 1, "1d", "Ptot Temp Evap station", "1d 2d 3d 7d"),
    "load_victoria.parquet": ("Demand", 6500, "6h", "Temperature Holiday", "30min 1h 18h 24h"),
    "air_london.parquet": ("no2", 105, "3h", "nox o3 ws wd co", "1h 2h 21h"),
    "pollution.csv": ("pm2.5", 300, "6h", "DEWP TEMP PRES Iws", "1h 3h 6h 12h"),
    "ETTh2.csv": ("OT", 45, "6h", "HUFL LUFL", "1h 2h 18h"),
    "weatherAUS.csv.gz": (
        "Rainfall",
        20,
        "1d",
        "Humidity3pm Pressure9am Pressure3pm WindGustSpeed WindDir3pm Sunshine Temp3pm station",
        "",
    ),
}


def iter_datasets(directory: Path) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    for name, (quantity, threshold, horizon, others, history) in TASKS.items():
        table = (pd.read_parquet if name.endswith("parquet") else pd.read_csv)(directory / name)
        table = table.rename(columns={"date": "time", "Date": "time", "Location": "station"})
        raw_time = table["time"] if "time" in table else table[["year", "month", "day", "hour"]]
        clock = (time := pd.to_datetime(raw_time)).dt
        calendar = {"hour": clock.hour, "weekday": clock.day_of_week, "day": clock.day_of_year}
        request = {
            "time": "time",
            "series": "station" if "station" in table else None,
            "missing": [],
            "event": {"column": quantity, "threshold": threshold},
            "observables": [quantity, *others.split(), *calendar],
            "history": history.split(),
            "horizons": [horizon],
            "miss_cost": 5,
        }
        yield name, table.assign(time=time, **calendar), request


def main(directory: Path) -> None:
    print("| File | fanobound |", *(f"{n} |" for n in PEERS), "CPU seconds | Minimum error |")
    print("|---|--:|--:|--:|---|---|")
    for name, table, request in iter_datasets(directory):
        (ours, observed) = score_challenger(table, request | {"history": None})
        data = build_training_data(table, request)
        scores = [ours, *(score_peer(peer, data) for peer in PEERS)]
        losses = " | ".join(f"{score.log_loss:.4f}" for score in scores)
        cpu_seconds = ", ".join(f"{score.seconds:.0f}" for score in scores)
        print(
            f"| `{name}` | {losses} | {cpu_seconds} | {format_minimum_error(observed)} |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
