"""The sequence model on an audit's data: which information it uses, and its forecasts by pair."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from fanobound.alignment.audit_data import AuditData
from fanobound.estimators.sequence import forecaster
from fanobound.spec.request import AuditSpec
from fanobound.tables.load import load

ROW_COUNT = 4000
GUIDANCE = {"name": "g", "column": "signal", "kind": "value", "horizon": 1, "at": "valid"}


def forecast_pairs(table, **fields):
    """Return the last lead's forecasts and outcomes."""
    event = {"column": "y", "threshold": 1}
    spec = AuditSpec.model_validate({"time": "t", "event": event, "horizons": [1]} | fields)
    data = AuditData(spec, load(table), {})
    (target,) = data.targets
    pairs = data.build_pairs(target, data.horizons[-1])[-1]
    forecasts = forecaster.SequenceForecaster(data, spec, target).predict_out_of_fold(
        pairs, pairs.train.rows
    )
    return forecasts.distribution, target.quantity[pairs.train.rows]


def compute_rmse(table, **fields):
    distribution, outcomes = forecast_pairs(table, **fields)
    return np.sqrt(np.mean((distribution.mean() - outcomes) ** 2))


@pytest.fixture(scope="module")
def table():
    """`y` is `x` four rows earlier, plus noise with a standard deviation of 0.5."""
    x, noise = np.random.default_rng(0).standard_normal((2, ROW_COUNT))
    signal = np.roll(x, 4)
    return pd.DataFrame(
        {"t": np.arange(ROW_COUNT), "x": x, "signal": signal, "y": signal + noise / 2}
    )


@pytest.mark.parametrize(
    ("fields", "is_informed"),
    [
        ({"observables": ["x"]}, True),
        ({"observables": ["x"], "history": []}, False),
        ({"observables": ["x"], "history": [3]}, True),
        ({"observables": ["x"], "delay": 4}, False),
        ({"observables": ["signal"]}, False),
        ({"known_ahead": ["signal"], "horizons": [2, 5], "delay": 1}, True),
        (
            {
                "observables": ["y"],
                "guidance": [GUIDANCE],
            },
            True,
        ),
        (
            {
                "observables": ["y"],
                "horizons": [0],
                "models": [{"name": "m", "column": "x", "kind": "value", "horizon": 0}],
            },
            False,
        ),
    ],
)
def test_forecaster_uses_declared_information_only(table, fields, is_informed):
    expected = 0.5 if is_informed else np.sqrt(1.25)
    assert compute_rmse(table, **fields) == pytest.approx(expected, rel=0.06)


def test_business_day_lead_skips_weekends(table):
    dated = table.assign(t=pd.bdate_range("2000-01-03", periods=ROW_COUNT))
    assert compute_rmse(dated, observables=["x"], horizons=["2bd"]) < 0.54


def test_large_table_is_sampled_and_forecast_in_chunks(table, monkeypatch):
    monkeypatch.setattr(forecaster, "_MAX_TRAINING_ROWS", 3000)
    monkeypatch.setattr(forecaster, "_MAX_CACHED_FORECASTS", 0)
    monkeypatch.setattr(forecaster, "_CHUNK_FORECASTS", 700)
    assert compute_rmse(table, observables=["x"]) < 0.55


def test_quantiles_density_and_cdf_agree(table):
    distribution, outcomes = forecast_pairs(table, observables=["x"])
    levels = np.array([0.001, 0.2, 0.5, 0.97])
    for level, quantile in zip(levels, distribution.compute_quantiles(levels), strict=True):
        assert np.allclose(distribution.cdf(quantile), level, rtol=1e-3)
    log_density = distribution.compute_log_density(outcomes)
    assert -log_density.mean() == pytest.approx(norm.entropy(scale=0.5), abs=0.05)
    counts, outcomes = forecast_pairs(table.assign(y=table.y.round()), observables=["x"])
    assert counts.take_rows(np.arange(100)).compute_log_density(outcomes[:100]) is None
