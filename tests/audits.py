"""Factories of small audits and synthetic results, for tests of the code that consumes results."""

from functools import cache

import numpy as np

from fanobound.result import AuditResult
from fanobound.schema import ErrorRate
from fanobound.spec.limits import Limits
from fanobound.spec.result import (
    Coverage,
    Decomposition,
    HorizonResult,
    ModelResult,
)

MARKUP_NAME = '<script>x</script>"&amp; | *b* [red]`c` [a](http://b.invalid) @all \x1b[2J\n=1+1'
"""A name that is markup in HTML, XML, Markdown, rich and a terminal."""


@cache
def make_forecast_table(rows=30_000):
    """Return a table in which `x` determines the probability of `event`, with four forecasts."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    ideal = 1 / (1 + np.exp(6 - 4 * x))
    event = (rng.random(rows) < ideal).astype(int)
    return {
        "x": x,
        "event": event,
        "ideal": ideal,
        "shuffled": rng.permutation(ideal),
        "eager": ideal**0.2,
        "leaking": event.astype(float),
    }


def make_audit_spec(*columns, **fields):
    """Return a spec for the forecast table, with a probability model for each of `columns`."""
    return {
        "event": {"column": "event"},
        "observables": ["x"],
        "horizons": [0],
        "models": [{"name": name, "column": name, "kind": "probability"} for name in columns],
    } | fields


@cache
def make_quantity_table(rows=1500):
    """Return a table in which the next step's `load` is normal around `ideal`, with std 100.

    `first` and `second` add independent noise to it, and `decayed` has a bias in the last 300 rows.
    """
    rng, step = np.random.default_rng(0), np.arange(rows)
    x, noise, first, second = rng.normal(size=(4, rows))
    ideal = 5000 + 400 * x
    return {
        "step": step,
        "x": x,
        "load": np.roll(ideal + 100 * noise, 1),
        "ideal": ideal,
        "first": ideal + 100 * first,
        "second": ideal + 100 * second,
        "decayed": ideal + 300 * (step >= rows - 301),
        "low": ideal - 128,
        "high": ideal + 128,
    }


def make_target_spec(*columns, **fields):
    """Return a spec for the quantity table, with a value model for each of `columns`."""
    entry = {"kind": "value", "horizon": 1, "at": "issue"}
    return {
        "time": "step",
        "target": {"column": "load"},
        "observables": ["x"],
        "history": [],
        "models": [{"name": name, "column": name, **entry} for name in columns],
    } | fields


def make_error_rate(value, low=None, high=None):
    """Return an error rate with the normalized `value`, for a trivial error of 0.1."""
    low, high = value - 0.01 if low is None else low, value + 0.01 if high is None else high
    return ErrorRate(
        value=value / 10,
        low=low / 10,
        high=high / 10,
        normalized=value,
        normalized_low=low,
        normalized_high=high,
    )


def make_model_result(name="m", **fields):
    """Return a model result that is near the limit, unless `fields` override it."""
    decomposition = Decomposition(irreducible=0.04, model=0.001)
    defaults = {
        "verdict": "near_limit",
        "explanation": f"About {name}.",
        "coverage": Coverage(events=1, quiet=1),
        "error": make_error_rate(0.41),
        "excess": make_error_rate(0.01),
        "behind_challenger": make_error_rate(0),
        "decomposition": decomposition,
        "fano_decomposition": decomposition,
    }
    error = fields.get("error", defaults["error"])
    if error.normalized is not None and error.normalized_low is not None:
        bounds = {
            "value": error.normalized,
            "low": error.normalized_high,
            "high": error.normalized_low,
        }
        defaults["skill"] = {key: 1 - normalized for key, normalized in bounds.items()}
    return ModelResult(name=name, **defaults | fields)


def make_horizon_result(lead=1, models=None, warning=None, **fields):
    """Return a horizon result of 10,000 pairs. `warning` is that of its limits."""
    limits = Limits(
        estimator="learned",
        fano_bound=make_error_rate(0.2),
        minimum_error=make_error_rate(0.4),
        warning=warning,
    )
    defaults = {
        "pairs": 10_000,
        "events": 1000,
        "episodes": 500,
        "dropped": {"no_outcome": 7},
        "base_rate": 0.1,
        "trivial_error": 0.1,
        "observed": limits,
        "models": [make_model_result()] if models is None else models,
    }
    return HorizonResult(horizon=lead, **defaults | fields)


def make_audit_result(*horizons, **fields):
    """Return an audit result with `horizons`, by default one."""
    defaults = {
        "version": "0",
        "data": [{"dataset": "d", "sha256": "ab" * 32, "rows": 10_007}],
        "event": "flow >= 200",
        "thresholds": [{"value": 200}],
        "observables": ["flow"],
        "history": [],
        "miss_cost": 1,
        "confidence": 0.95,
        "tolerance": 0.05,
        "seed": 0,
    }
    return AuditResult(horizons=list(horizons or [make_horizon_result()]), **defaults | fields)


def make_station_groups(lead=1, count=12, broken=None):
    """Return a horizon with `count` station groups. Station `broken` has an improvable model."""
    improvable = make_model_result(
        verdict="improvable", error=make_error_rate(1.3), behind_challenger=make_error_rate(0.9)
    )
    groups = [
        make_horizon_result(
            lead, [improvable] if n == broken else None, group={"site": f"station {n}"}, pairs=800
        )
        for n in range(count)
    ]
    return make_horizon_result(lead, groups=groups)
