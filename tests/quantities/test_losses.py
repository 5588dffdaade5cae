"""The losses and scores of a quantity, against closed forms and a peer library."""

import numpy as np
import pytest
import scores
import xarray as xr
from scipy.stats import norm
from sklearn.metrics import mean_pinball_loss

from fanobound.estimators.blending import cross_fit_correction
from fanobound.limits.resampling import Resampler
from fanobound.predictive import Ensemble, Quantiles
from fanobound.quantity_losses import AbsoluteError, Crps, PinballLoss, SquaredError
from fanobound.scoring.quantity_scores import QuantityScorer

LOSSES = [AbsoluteError(), SquaredError(), PinballLoss((0.1, 0.5, 0.8)), Crps()]


def compute_scores(forecast, outcome):
    block = np.arange(len(outcome)) * 20 // len(outcome)
    scorer = QuantityScorer(outcome, np.full(len(outcome), 2.0), block, Resampler(20))
    return {name: score.value for name, score in scorer.score_forecast(forecast)[0].scores.items()}


def test_ensemble_scores_match_peer_with_blank_members():
    rng = np.random.default_rng(0)
    members, outcome = rng.gamma(2, size=(400, 9)), rng.gamma(2, size=400)
    members[:, 3:][rng.random((400, 6)) < 0.2] = np.nan
    actual = compute_scores(Ensemble(np.sort(members)), outcome)
    arrays = xr.DataArray(members, dims=["row", "member"]), xr.DataArray(outcome, dims="row")
    for name, method in (("crps", "ecdf"), ("fair_crps", "fair")):
        expected = scores.probability.crps_for_ensemble(*arrays, "member", method=method)
        assert actual[name] == pytest.approx(float(expected))
    mean, median = arrays[0].mean("member"), arrays[0].median("member")
    assert actual["rmse"] == pytest.approx(float(scores.continuous.rmse(mean, arrays[1])))
    assert actual["bias"] == pytest.approx(float(scores.continuous.mean_error(mean, arrays[1])))
    assert actual["mae"] == pytest.approx(float(scores.continuous.mae(median, arrays[1])))
    assert actual["mase"] == pytest.approx(actual["mae"] / 2)
    assert actual["wape"] == pytest.approx(actual["mae"] / outcome.mean())


def test_quantile_scores_match_peer_and_interval_score():
    rng, levels = np.random.default_rng(0), np.array([0.1, 0.5, 0.9])
    values, outcome = np.sort(rng.normal(size=(400, 3))), rng.normal(size=400)
    actual = compute_scores(Quantiles(levels, values), outcome)
    pinball = [
        mean_pinball_loss(outcome, x, alpha=q) for q, x in zip(levels, values.T, strict=True)
    ]
    assert actual["pinball"] == pytest.approx(np.mean(pinball))
    lower, median, upper = values.T
    outside = (lower - outcome).clip(0) + (outcome - upper).clip(0)
    interval_score = upper - lower + 2 / 0.2 * outside
    assert actual["wis"] == pytest.approx(
        np.mean(abs(outcome - median) / 2 + 0.1 * interval_score) / 1.5
    )
    assert actual["coverage_80"] == np.mean(outside == 0)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (AbsoluteError(), np.sqrt(2 / np.pi)),
        (SquaredError(), 1),
        (PinballLoss((0.9,)), norm.pdf(norm.ppf(0.9))),
        (Crps(), 1 / np.sqrt(np.pi)),
    ],
)
def test_bayes_risk_of_standard_normal_matches_closed_form(loss, expected):
    levels = (np.arange(4000) + 0.5) / 4000
    for normal in (Ensemble(norm.ppf(levels)[None]), Quantiles(levels, norm.ppf(levels)[None])):
        assert loss.compute_bayes_risk(normal) == pytest.approx([expected], rel=0.01)
        assert normal.cdf(1.0) == pytest.approx([norm.cdf(1)], abs=1e-3)


def test_fano_bound_is_attained_by_normal_and_laplace_errors():
    assert SquaredError().compute_fano_bound(norm(scale=3).entropy()) == pytest.approx(9)
    assert AbsoluteError().compute_fano_bound(np.log(2 * 3 * np.e)) == pytest.approx(3)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_correction_recovers_bias_and_slope_in_any_unit(loss, unit):
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=(2, 20_000))
    action = unit * (signal[:, None] + norm.ppf(loss.levels or [0.5]))
    outcome, terms = unit * (1.5 * signal + 2 + noise), [np.ones(1), unit * signal[:, None]]
    block = np.arange(20_000) // 200
    _, (shift, slope) = cross_fit_correction(loss, action, terms, outcome, np.ones(20_000), block)
    assert (shift / unit, slope) == pytest.approx((2, 0.5), abs=0.1)
