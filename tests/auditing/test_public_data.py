"""Audits of unedited public files over HTTP, compared with their published scores."""

import httpx2
import pytest


@pytest.fixture
def run_audit(server, shared_data):
    def post_audit(name, **request):
        with httpx2.Client(base_url=server.url, timeout=300, trust_env=False) as http:
            content = (shared_data / name).read_bytes()
            dataset = http.post("/v1/datasets", params={"name": name}, content=content).json()
            job = http.post(
                "/v1/audits?wait=300", json={"dataset": dataset["id"], **request}
            ).json()
        assert job.get("status") == "succeeded", job
        return job["result"]["horizons"]

    return post_audit


def get_score(row, name, digits):
    return round(row["models"][0]["scores"][name]["value"], digits)


@pytest.mark.parametrize(
    ("threshold", "category", "brier", "skill"),
    [(4.4, 2, [0.037, 0.044], [0.312, 0.146]), (0.2, 0, [0.144, 0.178], [0.194, 0.047])],
)
def test_tampere_scores_match_published(run_audit, threshold, category, brier, skill):
    shared = {"name": "fmi", "kind": "probability", "at": "valid", "complement": category == 0}
    rows = run_audit(
        "POP_3cat_2003.txt",
        time=["yyyy", "mm", "dd"],
        missing=[-999, 999],
        event={"column": "obs(mm)", "threshold": threshold, "operator": ">"},
        models=[shared | {"column": f"p{h}_cat{category}", "horizon": f"{h}h"} for h in (24, 48)],
    )
    assert [row["pairs"] for row in rows] == [346, 346]
    assert [get_score(row, "brier", 3) for row in rows] == brier
    assert [get_score(row, "brier_skill", 3) for row in rows] == skill


def test_niamey_scores_match_published(run_audit):
    models = [{"name": "EMOS", "column": "EMOS", "kind": "probability", "horizon": 0}]
    (row,) = run_audit(
        "precip_Niamey_2016.csv", time="date", event={"column": "obs"}, models=models
    )
    assert [get_score(row, "brier", 3), get_score(row, "uncertainty", 3)] == [0.232, 0.244]
    assert [get_score(row, "miscalibration", 4), get_score(row, "discrimination", 4)] == [
        0.0183,
        0.0305,
    ]


def test_ensemble_brier_by_lead_matches_published(run_audit):
    (row,) = run_audit(
        "precip.ensemble.csv",
        event={"column": "observation", "threshold": 10, "operator": ">"},
        models=[
            {"name": "e", "members": ["ensemble.forecast.*"], "kind": "ensemble", "horizon": 0}
        ],
        group_by=["lead_time"],
    )
    brier = {group["group"]["lead_time"]: get_score(group, "brier", 4) for group in row["groups"]}
    assert [brier["1"], brier["5"], brier["10"]] == [0.0488, 0.0659, 0.0814]


def test_verif_netcdf_scores_match_published(run_audit):
    model = {"name": "cal", "column": "cdf_10", "kind": "probability", "complement": True}
    rows = run_audit(
        "cal.nc",
        time="time",
        time_unit="s",
        lead_column="leadtime",
        lead_unit="h",
        series="location",
        event={"column": "obs", "threshold": 10, "operator": ">"},
        models=[model | {"horizon_column": "leadtime", "horizon_unit": "h", "at": "issue"}],
    )
    pairs = sum(row["pairs"] for row in rows)
    assert (len(rows), pairs, sum(row["events"] for row in rows)) == (6, 70_480, 1329)
    assert (
        round(sum(get_score(row, "brier", 9) * row["pairs"] for row in rows) / pairs, 5) == 0.01218
    )


def test_beijing_persistence_matches_baseline(run_audit):
    persistence = {"name": "persistence", "column": "pm2.5", "kind": "value", "at": "issue"}
    rows = run_audit(
        "pollution.csv",
        time=["year", "month", "day", "hour"],
        event={"column": "pm2.5", "threshold": 300, "operator": ">"},
        observables=["pm2.5", "DEWP", "TEMP", "PRES", "Iws"],
        history=[],
        models=[persistence | {"horizon": horizon} for horizon in ("1h", "6h", "24h")],
    )
    assert [row["pairs"] for row in rows] == [41_543, 41_255, 40_717]
    errors = [round(row["models"][0]["error"]["normalized"], 3) for row in rows]
    assert errors == [0.291, 0.869, 1.314]
    assert [round(row["baselines"][1]["error"]["normalized"], 3) for row in rows] == errors
    assert rows[0]["observed"]["minimum_error"]["normalized"] < 0.33
    assert rows[2]["observed"]["minimum_error"]["normalized"] > 0.85
    assert all(row["models"][0]["verdict"] != "beats_limit" for row in rows)


def test_australian_rain_leak_is_detected(run_audit):
    shared = {"kind": "alert", "horizon": "1d", "at": "issue"}
    (row,) = run_audit(
        "weatherAUS.csv.gz",
        time="Date",
        series="Location",
        event={"column": "RainToday"},
        observables=["Rainfall", "Humidity3pm", "Pressure3pm", "Sunshine", "WindDir3pm"],
        history=[],
        models=[shared | {"name": name, "column": name} for name in ("RainToday", "RainTomorrow")],
    )
    assert [model["verdict"] for model in row["models"]] == ["improvable", "beats_limit"]
