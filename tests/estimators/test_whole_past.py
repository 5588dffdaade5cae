"""Audits with `history` left out: their limits, and when they pay for the sequence model."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fanobound
from fanobound.estimators.sequence.model import SequenceModel
from support.families import generate_red_noise
from support.hidden_state import build_problem

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
LABEL = {"time": "t", "event": {"column": "event"}, "observables": ["x"], "horizons": [0]}
ROW_COUNT = 8000


@pytest.fixture
def fits(monkeypatch):
    """Gains one entry for each fit of a sequence model."""
    calls, fit = [], SequenceModel.fit
    monkeypatch.setattr(SequenceModel, "fit", lambda *a: calls.append(1) or fit(*a))
    return calls


@pytest.fixture
def noise():
    x = np.random.default_rng(0).standard_normal(ROW_COUNT)
    return pd.DataFrame({"t": np.arange(ROW_COUNT), "x": x})


def estimate_minimum(table, request, **fields):
    return fanobound.audit(table, request, **fields).horizons[0].observed.minimum_error


def test_limit_is_near_that_of_the_ideal_forecast():
    table, request, truth = build_problem("transport delay", 12_000)
    minimum = estimate_minimum(table, request)
    assert minimum.normalized == pytest.approx(truth, abs=0.1)
    assert truth - 0.15 < minimum.normalized_low < truth + 0.02
    assert estimate_minimum(table, request, history=[]).normalized > 0.9


def test_result_does_not_depend_on_thread_count(monkeypatch, fits):
    table, request, _ = build_problem("self-exciting counts", 2000)
    estimates = []
    for threads in ("1", "3"):
        monkeypatch.setenv("FANOBOUND_THREADS", threads)
        estimates.append(estimate_minimum(table, request))
    assert estimates[0] == estimates[1] and len(fits) == 10


def test_horizons_thresholds_and_groups_share_one_cross_validation(fits):
    table, request, _ = build_problem("transport delay", 6000)
    events = [{"name": str(level), "column": "y", "threshold": level} for level in (2.5, 3.5)]
    table["half"] = np.where(np.arange(6000) % 2, "odd", "even")
    result = fanobound.audit(table, request, event=events, horizons=[1, 3, 5], group_by=["half"])
    assert len(fits) == 5
    assert all(row.observed.minimum_error.normalized < 0.5 for row in result.horizons)


def test_problem_without_memory_fits_no_sequence_model(fits):
    rng = np.random.default_rng(0)
    (x,) = generate_red_noise(rng, 1, 30_000)
    table = {"t": np.arange(30_000), "x": x, "event": rng.random(30_000) < expit(3 * x - 4)}
    assert estimate_minimum(table, LABEL) == estimate_minimum(table, LABEL, history=[])
    assert not fits


def test_binary_observable_with_memory_is_not_merely_counted(noise):
    flag = (noise.x > 0).astype(float)
    table = noise.assign(x=flag, event=flag.rolling(3).sum() == 3)
    assert estimate_minimum(table, LABEL).normalized < 0.05


def test_calendar_is_known(noise):
    time = pd.date_range("2020-01-01", periods=ROW_COUNT, freq="h")
    table = noise.assign(t=time, event=(time.hour > 20) & (noise.x > -1))
    assert estimate_minimum(table, LABEL).normalized < 0.1
    assert estimate_minimum(table, LABEL, history=[]).normalized > 0.9


def test_series_is_known(noise):
    site, t = np.divmod(noise.t, ROW_COUNT // 8)
    table = noise.assign(t=t, site=site, event=(site == 3) & (noise.x > -1))
    assert estimate_minimum(table, LABEL, series="site").normalized < 0.1


@pytest.mark.parametrize("history", [None, []])
@pytest.mark.parametrize("within", [False, True])
def test_known_ahead_is_read_at_the_valid_time(noise, history, within):
    table = noise.assign(holiday=noise.x > 1.7, other=noise.x[::-1].to_numpy())
    table["event"] = table.holiday
    fields = {"observables": ["other"], "known_ahead": ["holiday"], "history": history}
    event = {"column": "event", "within": within}
    assert estimate_minimum(table, LABEL | fields, event=event, horizons=[3]).normalized < 0.05
