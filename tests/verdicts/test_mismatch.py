"""Wrongly read forecasts get a doubt that names the cause. A model's own faults get none."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.signal import lfilter
from scipy.special import ndtr

from fanobound import AuditSpec, audit
from fanobound.alignment.audit_data import AuditData
from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.tables.table import Table
from fanobound.verdicts.mismatch import check_mismatch

MODEL = {"name": "m", "kind": "value", "column": "f", "horizon": 1, "at": "valid"}


def draw_series(seed=0, row_count=600, memory=0.7, skill=0.85):
    """Return standard normal outcomes, and a calibrated forecast with the correlation `skill`."""
    noise = np.random.default_rng(seed).standard_normal((2, row_count))
    signal, error = lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)
    return skill * signal + np.sqrt(1 - skill**2) * error, skill * signal


def find_doubt(outcome, forecast, threshold=None, units=("", ""), **model):
    """Return the doubt for an event at `threshold`, or for a target if that is None."""
    table = pa.table({"y": outcome, "f": forecast, "g": forecast})
    fields = (f.with_metadata({"unit": u}) for f, u in zip(table.schema, (*units, ""), strict=True))
    is_target = threshold is None
    subject = (
        {"target": {"column": "y"}}
        if is_target
        else {"event": {"column": "y", "threshold": threshold}}
    )
    spec = AuditSpec.from_fields(subject, row_order=True, missing=[], models=[MODEL | model])
    data = AuditData(spec, Table.from_arrow(table.cast(pa.schema(fields))), {})
    evaluation = EvaluationSet.from_pairs(data.build_pairs(data.targets[0], data.horizons[0]))
    return check_mismatch(evaluation, 0, spec)


Y, F = draw_series()
RAIN, RAIN_FORECAST = np.exp(Y), np.exp(F)
CHANCE = ndtr((F - 1) / 0.53)
BLOCK_MEANS = np.where(np.arange(600) % 6, np.nan, pd.Series(F).rolling(6).mean().shift(-5))
ENSEMBLE = {"kind": "ensemble", "column": None, "members": ["f", "g"]}
QUANTILES = {"kind": "quantiles", "column": None, "quantiles": {0.4: "f", 0.6: "g"}}


@pytest.mark.parametrize("threshold", [None, 1])
@pytest.mark.parametrize(
    ("outcome", "forecast", "model", "expected"),
    [
        (15 + 5 * Y, 289 + 5 * F, {}, "in kelvin, and the outcomes in Celsius"),
        (15 + 5 * Y, 289 + 5 * F, ENSEMBLE, "in kelvin"),
        (59 + 9 * Y, 15 + 5 * F, QUANTILES, "in Celsius, and the outcomes in Fahrenheit"),
        (RAIN, RAIN_FORECAST / 1000, {}, "times 1e+03"),
        (RAIN, RAIN_FORECAST * 10, {}, "times 0.1"),
        (Y, -F, {}, "times -1"),
        (RAIN, RAIN_FORECAST * 3.6, {"units": ("m/s", "km/h")}, "units 'km/h'"),
        (Y, np.roll(F, -1), {}, "1 row later"),
        (Y, np.roll(F, -24), {"horizon": 24}, "24 rows later"),
        (
            RAIN,
            RAIN_FORECAST + np.roll(RAIN_FORECAST, 1) + np.roll(RAIN_FORECAST, 2),
            {"horizon": 3},
            "accumulated",
        ),
        (F, BLOCK_MEANS, {}, "mean of the 6 rows"),
    ],
)
def test_mismatch_of_quantity_is_named(outcome, forecast, model, expected, threshold):
    assert expected in find_doubt(outcome, forecast, threshold, **model).message


@pytest.mark.parametrize(
    ("forecast", "kind", "field"),
    [
        (1 - CHANCE, "probability", "complement"),
        (CHANCE, "percent", "kind"),
        (CHANCE < 0.5, "alert", "column"),
        (np.roll(CHANCE, -1), "probability", "at"),
    ],
)
def test_mismatch_of_probability_names_field(forecast, kind, field):
    assert find_doubt(Y, forecast, 1, kind=kind).field == f"models[0].{field}"


def test_own_faults_are_doubted_in_under_one_percent_of_runs():
    doubts = []
    for seed in range(36):
        memory, skill = (0, 0.7, 0.98)[seed % 3], (0.05, 0.5, 0.8, 0.98)[seed % 4]
        y, f = draw_series(seed, 3000 if seed % 5 else 150, memory, skill)
        chance, lead = ndtr((f - 1) / np.sqrt(1 - skill**2)), {"horizon": 2}
        doubts += [
            find_doubt(y, f, **lead),
            find_doubt(15 + 5 * y, 25 + 5 * f, **lead),
            find_doubt(15 + 5 * y, 59 + 5 * f),
            find_doubt(5000 + 900 * y, 5273 + 900 * f),
            find_doubt(y, 3 * f),
            find_doubt(np.exp(y), 2 * np.exp(f), **lead),
            find_doubt(np.exp(y), np.exp(f) + 15, units=("mm", "kg m-2")),
            find_doubt(np.exp(y), 2 * np.exp(np.roll(y, 1)), **lead),
            find_doubt(y, np.roll(f, 1)),
            find_doubt(y, np.where(np.arange(len(y)) % 6, np.nan, f)),
            find_doubt(y, chance, 1, kind="probability"),
            find_doubt(y, chance**0.1, 1, kind="probability"),
            find_doubt(y, 10 * chance, 1, kind="percent"),
            find_doubt(y, np.roll(y, 1) > 1, 1, kind="alert"),
        ]
    flagged = {index: doubt.message for index, doubt in enumerate(doubts) if doubt}
    assert len(flagged) < 0.01 * len(doubts), flagged


def test_spikes_at_forecast_hour_are_not_taken_for_shift():
    level, _ = draw_series(row_count=400)
    spikes = 3 * (np.arange(400) % 10 == 0)
    outcome = np.c_[level + spikes, level + 1].ravel()
    assert find_doubt(outcome, np.c_[level, np.full(400, np.nan)].ravel()) is None


def test_audit_doubts_only_mismatched_model():
    table = {"y": 15 + 5 * Y, "f": 288.15 + 5 * F, "g": 15 + 5 * F}
    models = [MODEL, MODEL | {"name": "converted", "column": "g"}]
    result = audit(table, row_order=True, event={"column": "y", "threshold": 20}, models=models)
    kelvin, converted = result.horizons[0].models
    assert (kelvin.verdict, kelvin.doubt_code) == ("inconclusive", "input_mismatch")
    assert (kelvin.next_step.action, converted.doubt) == ("check_inputs", None)
