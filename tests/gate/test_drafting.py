from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from pydantic import ValidationError

from fanobound import AuditSpec, InputError, audit
from fanobound.drafting import draft_spec
from fanobound.spec.fields import CHOOSE
from fanobound.tables.load import load
from tests.audits import MARKUP_NAME, make_forecast_table

HOURS = np.datetime64("2024-01-01T00:00:00") + np.arange(4) * np.timedelta64(1, "h")
VALUES = [3.0, 8.5, 2.0, 40.0]
PROBABILITIES = [0.1, 0.2, 0.0, 0.9]
LABELS = [0, 0, 0, 1]


def draft_yaml(table, event=None):
    return yaml.safe_load(draft_spec(load(table), event).text)


def test_paired_rows_give_complete_spec():
    table = {name: make_forecast_table()[name] for name in ("x", "event", "ideal")}
    (row,) = audit(table, draft_yaml(table)).horizons
    assert [(m.name, m.verdict) for m in row.models] == [("ideal", "near_limit")]


def test_at_is_left_unresolved():
    table = {
        "time": HOURS,
        "event": LABELS,
        "p_6h": PROBABILITIES,
        "p_1d": PROBABILITIES,
        "p24": PROBABILITIES,
    }
    spec = draft_yaml(table)
    assert [(m["name"], m["horizon"], m["at"]) for m in spec["models"]] == [
        ("p", "6h", CHOOSE),
        ("p", "1d", CHOOSE),
        ("p24", CHOOSE, CHOOSE),
    ]
    del spec["models"][2]
    with pytest.raises(ValidationError, match=r"models\.0\.at"):
        AuditSpec.model_validate(spec)
    resolved = [model | {"at": "valid"} for model in spec["models"]]
    assert AuditSpec.model_validate(spec | {"models": resolved}).model_names == ["p"]


def test_nixtla_layout_is_detected():
    table = {"unique_id": ["a"] * 4, "ds": HOURS, "cutoff": HOURS, "y": VALUES, "ARIMA": VALUES}
    spec = draft_yaml(table)
    assert (spec["time"], spec["series"]) == ("ds", "unique_id")
    assert (spec["target"], "event" in spec) == ({"column": "y"}, False)
    assert draft_yaml(table, "y")["event"] == {"column": "y", "threshold": CHOOSE}
    assert spec["models"] == [
        {"name": "ARIMA", "kind": "value", "column": "ARIMA", "issue_time": "cutoff"}
    ]


def test_date_part_columns_and_explicit_event_are_used():
    table = dict.fromkeys(["No", "day", "month", "year"], (1, 2, 3, 4))
    table = {name: list(values) for name, values in table.items()} | {"pm": VALUES}
    spec = draft_yaml(table, "pm")
    assert spec["time"] == ["year", "month", "day"]
    assert (spec["observables"], spec["horizons"]) == (["pm"], [CHOOSE])
    with pytest.raises(InputError, match="Did you mean 'pm'"):
        draft_yaml(table, "PM")


def test_column_names_are_escaped_in_yaml():
    names = [MARKUP_NAME.replace("\n", " "), "yes", "a: b # c", "1"]
    text = draft_spec(load({"event": LABELS} | dict.fromkeys(names, VALUES))).text
    assert yaml.safe_load(text)["observables"] == names
    assert "\x1b" not in text


def test_row_numbers_and_intervals_are_not_models():
    table = {"ds": HOURS, "cutoff": HOURS, "y": VALUES}
    spec = draft_yaml(table | dict.fromkeys(["column_1", "ARIMA", "ARIMA-lo-90"], VALUES))
    assert [model["name"] for model in spec["models"]] == ["ARIMA"]


def test_run_and_lead_columns_are_detected():
    spec = draft_yaml({"init": HOURS, "lead": HOURS - HOURS[0], "y": VALUES, "fcst": VALUES})
    (model,) = spec["models"]
    assert (spec["time"], model["horizon_column"], model["at"]) == ("init", "lead", CHOOSE)
    assert "horizon_unit" not in model


@pytest.mark.parametrize(("time", "start"), [("date", 20240101), ("unixtime", 1_700_000_000)])
def test_verif_draft_has_leads_and_complement(time, start):
    table = {time: start + np.arange(4), "leadtime": [24] * 4, "location": [1] * 4}
    table |= {"obs": VALUES, "p10": [1, 1, 1, 0], "pit": PROBABILITIES}
    spec = draft_yaml(table)
    spec["event"]["threshold"], spec["models"][0]["column"] = 10, "p10"
    (row,) = audit(table, spec).horizons
    assert (row.horizon, row.pairs, [model.error.value for model in row.models]) == ("1d", 4, [0])


TRUTH = pd.Series(
    np.random.default_rng(0).gamma(2, 3, 240).round(1),
    pd.date_range("2024", periods=240, freq="6h"),
)


def make_runs(leads=(6, 12, 18)):
    """Return a row for each run and lead, with the outcome at its valid time."""
    rows = pd.DataFrame({"run": TRUTH.index[:-10]}).merge(pd.Series(leads, name="lead"), "cross")
    rows["valid"] = rows.run + pd.to_timedelta(rows.lead, "h")
    return rows.assign(obs=TRUTH[rows.valid].to_numpy())


def assert_zero_error(table, spec, horizons, **datasets):
    """Assert zero error: each forecast equals the outcome, so any error means a wrong draft."""
    spec["event"] = spec.pop("target") | {"threshold": 10.05}
    result = audit(table, spec, datasets=datasets)
    assert [row.horizon for row in result.horizons] == horizons
    assert {model.error.value for row in result.horizons for model in row.models} == {0}
    assert all(row.events for row in result.horizons)


@pytest.mark.parametrize(
    "times",
    [
        lambda run: {"time": run},
        lambda run: {"time": run.astype("M8[s]").astype(int)},
        lambda run: {"date": run.dt.strftime("%Y%m%d").astype(int), "hour": run.dt.hour},
    ],
    ids=["with units", "seconds", "date and hour"],
)
@pytest.mark.parametrize("durations", [False, True])
def test_verif_time_formats_are_detected(times, durations):
    rows = make_runs()
    lead = pd.to_timedelta(rows.lead, "h") if durations else rows.lead
    table = times(rows.run) | {"leadtime": lead, "obs": rows.obs, "fcst": rows.obs}
    table |= {"e0": rows.obs, "e1": rows.obs}
    spec = draft_yaml(table)
    assert [model["kind"] for model in spec["models"]] == ["value", "ensemble"]
    assert_zero_error(table, spec, ["6h", "12h", "18h"])


@pytest.mark.parametrize(("time", "at"), [("run", "issue"), ("valid", "valid")])
def test_at_is_inferred_from_repeated_outcomes(time, at):
    rows = make_runs()
    table = {"time": rows[time], "lead_hours": rows.lead, "actual": rows.obs, "pred": rows.obs}
    spec = draft_yaml(table)
    assert spec["models"][0]["at"] == at
    assert_zero_error(table, spec, ["6h", "12h", "18h"])


def test_time_is_omitted_when_outcomes_conflict():
    rows = make_runs()
    conflicting = rows.obs.mask(rows.index == 30, 3.33)
    table = {"time": rows.index // 3, "lead": rows.lead // 6, "obs": conflicting}
    spec = draft_yaml(table | {"member.1": conflicting, "member.2": conflicting})
    assert ("time" not in spec, spec["group_by"], spec["horizons"]) == (True, ["lead"], [0])
    assert spec["models"] == [{"name": "member", "kind": "ensemble", "members": ["member.*"]}]


@pytest.mark.parametrize(
    "times",
    [
        {"yyyymmdd": [20240130, 20240131, 20240201, 20240202]},
        {"day": ["2024-01-30", "2024-01-31", "2024-02-01", "2024-02-02"]},
        {"Date": [date(2024, 1, 30)] * 4, "Time": ["21:00", "22:00", "23:00", "24:00"]},
        {"YEAR": [2023, 2023, 2024, 2024], "WEEK": [51, 52, 1, 2]},
    ],
)
def test_time_column_formats_are_detected(times):
    spec = draft_yaml({"gauge_no": [200101] * 4, **times, "flow": VALUES})
    assert np.ravel(spec["time"]).tolist() == list(times)
    assert (spec["event"]["column"], spec["observables"]) == ("flow", ["flow"])


@pytest.mark.parametrize(
    ("time", "names", "horizons"),
    [
        (TRUTH.index, ["fc_6h", "fc_12h"], ["6h", "12h"]),
        (TRUTH.index, ["day1", "day2"], ["1d", "2d"]),
        (np.arange(240), ["h1", "h2"], [1, 2]),
        (np.arange(240), ["y_t+1", "y_t+3"], [1, 3]),
    ],
)
def test_per_lead_columns_form_one_model(time, names, horizons):
    table = {"t": time, "y": TRUTH} | dict.fromkeys(names, TRUTH)
    spec = draft_yaml(table)
    assert len({model["name"] for model in spec["models"]}) == 1
    spec["models"] = [model | {"at": "valid"} for model in spec["models"]]
    assert_zero_error(table, spec, horizons)


def test_nixtla_intervals_become_quantiles():
    rows = make_runs()
    table = {
        "unique_id": ["a"] * len(rows),
        "ds": rows.valid,
        "cutoff": rows.run,
        "y": rows.obs,
    }
    table |= {"ETS": rows.obs, "ETS-lo-80": rows.obs - 0.01, "ETS-hi-80": rows.obs + 0.01}
    spec = draft_yaml(table)
    assert spec["models"][1]["quantiles"] == {0.1: "ETS-lo-80", 0.9: "ETS-hi-80"}
    assert_zero_error(table, spec, ["6h", "12h", "18h"])


def test_hub_is_drafted_from_outcomes_or_forecasts():
    truth = pd.DataFrame({"target_end_date": TRUTH.index, "target": "cases", "location": "01"})
    truth["observation"] = TRUTH.to_numpy()
    truth = pd.concat([truth, truth.assign(target="rate", observation=0.5)])
    drafted = draft_spec(load(truth))
    assert (drafted.fields["event"]["column"], drafted.fields["series"]) == (
        "observation",
        "location",
    )
    assert (drafted.choices[0].path, drafted.choices[0].options) == (
        "where.target",
        ["cases", "rate"],
    )

    rows = make_runs().rename(columns={"run": "reference_date", "valid": "target_end_date"})
    rows = rows.rename(columns={"lead": "horizon", "obs": "value"})
    rows = rows.assign(location="01", target="cases", model_id="team", output_type="quantile")
    hub = pd.concat(
        [
            rows.assign(output_type_id="0.25", value=rows.value - 0.01),
            rows.assign(output_type_id="0.75", value=rows.value + 0.01),
            rows.assign(output_type="mean", output_type_id="NA"),
        ]
    )
    spec = draft_spec(load(hub), name="hub").fields
    spec |= {"time": "target_end_date", "where": {"target": "cases"}}
    spec["target"]["column"] = "observation"
    assert_zero_error(truth, spec, ["6h", "12h", "18h"], hub=hub)


def test_long_ensemble_and_unnamed_series_column_are_detected():
    rows = pd.concat([make_runs().assign(member=m, basin=b) for m in (1, 2) for b in ("Po", "Inn")])
    table = rows.drop(columns="lead").assign(value=rows.obs)
    spec = draft_yaml(table)
    assert (spec["series"], spec["models"][0]["member_column"]) == ("basin", "member")
    assert_zero_error(table, spec, ["6h", "12h", "18h"])


def test_leaking_columns_are_excluded_from_observables():
    table = pd.DataFrame({"rain": TRUTH, "risk": TRUTH.shift(-1), "rain_lag": TRUTH.shift(1)})
    table = table.assign(wet_tomorrow=TRUTH.shift(-4) > 9).rename_axis("time")
    assert draft_yaml(table, "rain")["observables"] == ["rain_lag", "rain"]
    spec = draft_yaml(table, "wet_tomorrow")
    assert (spec["observables"], spec["horizons"]) == (["rain", "rain_lag"], [0])


def test_missing_codes_scores_and_guidance_are_detected():
    table = {"time": TRUTH.index, "failure": TRUTH > 12, "anomaly_score": -TRUTH}
    table |= {"wind": TRUTH.mask(TRUTH < 1, 999), "pressure": (TRUTH + 990).mask(TRUTH < 1, -999)}
    spec = draft_yaml(table | {"wind_forecast": TRUTH})
    assert spec["missing"] == {"wind": [999], "pressure": [-999]}
    assert [(m["name"], m["kind"]) for m in spec["models"]] == [("anomaly_score", "score")]
    assert [(m["name"], m["kind"]) for m in spec["guidance"]] == [("wind_forecast", "score")]


def test_numbered_column_families_are_classified_by_values():
    rng = np.random.default_rng(1)
    table = {"t": TRUTH.index, "y": TRUTH, "sun_hours": TRUTH / 5}
    table |= {f"tp_{n}": TRUTH + rng.normal(size=240) for n in range(6)}
    table |= {f"tft_{n}d": TRUTH + rng.normal(size=240) for n in (1, 2)}
    table |= {f"sensor_{n}": 50 + rng.normal(size=240) for n in range(6)}
    spec = draft_yaml(table)
    kinds = [(model["name"], model["kind"], model["horizon"]) for model in spec["models"]]
    assert kinds == [("tft", "value", "1d"), ("tft", "value", "2d"), ("tp", "ensemble", CHOOSE)]
    assert spec["observables"] == ["sun_hours", *(f"sensor_{n}" for n in range(6)), "y"]


def test_gauges_example_is_drafted():
    drafted = draft_spec(load(Path(__file__).parents[2] / "examples" / "gauges.csv"), "flow")
    assert (drafted.fields["series"], drafted.fields["missing"]) == ("gauge", [-999])
    assert drafted.fields["observables"] == ["rain", "flow"]
    assert {(m["name"], m["kind"]) for m in drafted.fields["models"]} == {("chance", "percent")}
    assert (drafted.choices[0].path, drafted.choices[0].options[0]) == (
        "event.threshold",
        "flood_level",
    )


def test_public_datasets_are_drafted(shared_data):
    tampere = draft_spec(load(shared_data / "POP_3cat_2003.txt")).fields
    tampere["event"] |= {"threshold": 4.4, "operator": ">"}
    for model, hours in zip(tampere["models"], (24, 48), strict=True):
        model |= {"column": f"p{hours}_cat2", "horizon": f"{hours}h", "at": "valid"}
    rows = audit(shared_data / "POP_3cat_2003.txt", tampere).horizons
    assert [round(row.models[0].scores["brier"].value, 3) for row in rows] == [0.037, 0.044]
    weather = draft_spec(load(shared_data / "weatherAUS.csv.gz"), "RainTomorrow").fields
    assert not {"RISK_MM", "RainTomorrow"} & set(weather["observables"])


@pytest.mark.parametrize(
    ("step", "horizons"),
    [("30min", ["30min", "3h"]), ("D", ["1d", "6d"]), ("ME", ["1mo", "6mo"])],
)
def test_suggested_horizons_are_multiples_of_time_step(step, horizons):
    time = pd.date_range("2024-01-01", periods=4, freq=step)
    table = {"time": time, "rain": VALUES, "wind": VALUES[::-1], "sky": [*"abab"]}
    options = {choice.path: choice.options for choice in draft_spec(load(table)).choices}
    assert (options["event.column"], options["horizons[0]"]) == (["rain", "wind"], horizons)


def test_verif_threshold_options_come_from_probability_columns():
    table = {
        "time": HOURS,
        "leadtime": [6] * 4,
        "obs": VALUES,
        "p0.5": PROBABILITIES,
        "p10": PROBABILITIES,
    }
    options = {choice.path: choice.options for choice in draft_spec(load(table)).choices}
    assert options["event.threshold"] == [0.5, 10]


def test_columns_that_track_outcome_are_models_and_other_forecasts_are_known_ahead():
    noise = np.random.default_rng(0).normal(size=(3, 240))
    table = pd.DataFrame({"time": TRUTH.index, "price": TRUTH.to_numpy()})
    table["issued"] = table.time - pd.Timedelta("6h")
    table["load_forecast"] = 5000 + 100 * noise[0]
    table["alpha"], table["beta"] = ((table.price + noise[n])[100:] for n in (1, 2))
    spec = draft_yaml(table)
    assert (spec["target"], spec["observables"]) == ({"column": "price"}, ["price"])
    assert spec["known_ahead"] == ["load_forecast"]
    assert AuditSpec.model_validate(spec).model_names == ["alpha", "beta"]


def test_day_ahead_column_is_forecast_and_season_is_not_outcome():
    table = {"time": TRUTH.index, "season": np.arange(240) // 60, "day_ahead_mw": TRUTH + 1}
    spec = draft_yaml(table | {"load_mw": TRUTH})
    assert (spec["target"]["column"], spec["models"][0]["column"]) == ("load_mw", "day_ahead_mw")
    assert draft_yaml(table)["target"]["column"] == CHOOSE


@pytest.mark.parametrize("column", ["value", "t2m", "forecast"])
def test_table_with_issue_times_and_one_quantity_holds_forecasts(column):
    rows = make_runs()
    forecasts = {"reference_time": rows.run, "valid_time": rows.valid, column: rows.obs}
    spec = draft_spec(load(forecasts), name="runs").fields | {
        "time": "t",
        "target": {"column": "y"},
    }
    assert_zero_error({"t": TRUTH.index, "y": TRUTH}, spec, ["6h", "12h", "18h"], runs=forecasts)


def test_numeric_init_is_time_and_as_of_dates_revisions():
    spec = draft_yaml(
        {"init": [1990, 1991, 1992, 1993], "lead": [1] * 4, "y": VALUES, "fc": VALUES}
    )
    assert spec["time"] == "init"
    spec = draft_yaml({"as_of": HOURS, "date": HOURS[[0, 0, 1, 1]], "observation": VALUES})
    assert (spec["time"], spec["as_of"], "where" in spec) == ("date", "as_of", False)
