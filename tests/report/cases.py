"""Audit results that cover the edge cases of the report."""

from functools import cache

from fanobound import audit
from fanobound.gate.rules import apply_gate
from fanobound.spec.request import Gate
from tests.audits import (
    MARKUP_NAME,
    make_audit_result,
    make_audit_spec,
    make_error_rate,
    make_forecast_table,
    make_horizon_result,
    make_model_result,
    make_quantity_table,
    make_station_groups,
    make_target_spec,
)


def attach_gate_result(audit_result, gate=None):
    return audit_result.model_copy(
        update={"gate": apply_gate(gate or Gate(min_skill=0.5), audit_result)}
    )


def make_hostile_result():
    advice = {
        "action": "add_observable",
        "text": MARKUP_NAME,
        "gain": make_error_rate(0.2),
        "recommended": True,
    }
    row = make_horizon_result(
        models=[make_model_result(MARKUP_NAME, error=make_error_rate(0.9))],
        dropped={MARKUP_NAME: 1},
        advice=[advice],
        worth=[{"column": MARKUP_NAME, "gain": make_error_rate(0.1)}],
        groups=[
            make_horizon_result(
                models=[make_model_result(MARKUP_NAME)],
                group={MARKUP_NAME: MARKUP_NAME},
                warning=MARKUP_NAME,
            )
        ],
    )
    return attach_gate_result(
        make_audit_result(
            row,
            event=MARKUP_NAME,
            observables=[MARKUP_NAME],
            tags={MARKUP_NAME: MARKUP_NAME},
            thresholds=[{"value": 1, "series": MARKUP_NAME}],
            data=[{"dataset": MARKUP_NAME, "sha256": None, "rows": 1}],
        )
    )


def make_many_horizons_result():
    def make_horizon(lead):
        return make_horizon_result(
            f"{lead}h", [make_model_result(error=make_error_rate(0.41 + lead / 700))]
        )

    return attach_gate_result(make_audit_result(*map(make_horizon, range(1, 501))))


def make_many_models_result():
    models = [
        make_model_result(f"{n}{'w' * 400}", error=make_error_rate(0.3 + n / 5)) for n in range(50)
    ]
    return attach_gate_result(
        make_audit_result(
            make_horizon_result(1, models),
            make_horizon_result(2, models[:3]),
            make_horizon_result(3, []),
        )
    )


def make_alarms(warned, missed, series=None, **fields):
    counts = {"episodes": len(warned) + len(missed), "caught": len(warned)} | fields
    return counts | {
        "caught_share": {"value": counts["caught"] / counts["episodes"]},
        "false_alarms": 3,
        "time_in_alert": 0.02,
        "warned": [{"onset": time, "series": series} for time in warned],
        "missed": [{"onset": time, "series": series} for time in missed],
    }


def make_multi_event_result():
    warned = make_model_result(
        alarms=make_alarms(["2020-03-01"], ["2021-07-01T06:00:00"], MARKUP_NAME)
    )
    months = [
        make_horizon_result(group={"time.year_month": f"20{n // 12 + 10}-{n % 12 + 1:02}"})
        for n in range(90)
    ]
    rows = [
        make_horizon_result(lead, [warned], event=event, groups=months)
        for event in (MARKUP_NAME, "major")
        for lead in ("1d", "2d", "3d to 5d")
    ]
    return make_audit_result(*rows, notes=[MARKUP_NAME])


@cache
def make_target_result():
    table = make_quantity_table()
    spec = make_target_spec("first", "second", "decayed", period={"last": 300}, gate={})
    return audit(table | {"parity": table["step"] % 2}, spec, group_by=["parity"])


@cache
def make_quantile_result():
    quantiles = {0.1: "low", 0.5: "ideal", 0.9: "high"}
    model = {"name": "m", "kind": "quantiles", "quantiles": quantiles, "at": "issue"}
    models = [model | {"horizon": lead} for lead in (1, 2)]
    return audit(make_quantity_table(), make_target_spec(models=models))


@cache
def make_target_limit_result():
    spec = make_target_spec(horizons=[1, 2, 5000], loss="squared")
    return audit(make_quantity_table(), spec, target={"column": "load", "scaled": True})


CASES = {
    "target": make_target_result,
    "quantiles": make_quantile_result,
    "target without models": make_target_limit_result,
    "brier": lambda: audit(make_forecast_table(), make_audit_spec("eager", loss="brier")),
    "real": lambda: audit(
        make_forecast_table(),
        make_audit_spec("ideal", "eager", "leaking", gate={"max_excess": 0.1}, advice=True),
    ),
    "no models": lambda: audit(
        make_forecast_table(), make_audit_spec(horizons=[0, 1], row_order=True)
    ),
    "no observables": lambda: audit(
        make_forecast_table(), make_audit_spec("eager", observables=None)
    ),
    "no events": lambda: audit(
        make_forecast_table() | {"event": make_forecast_table()["event"] * 0},
        make_audit_spec("ideal"),
    ),
    "hostile": make_hostile_result,
    "many horizons": make_many_horizons_result,
    "many models": make_many_models_result,
    "many groups": lambda: make_audit_result(
        *(make_station_groups(lead, 500, lead) for lead in range(1, 21))
    ),
    "several events": make_multi_event_result,
}
