"""Forecast kinds and table layouts."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri

from fanobound import InputError, audit
from fanobound.alignment.quantiles import compute_exceedance_probability
from fanobound.alignment.thresholds import EventRule

HISTOGRAM = {"estimator": "histogram", "precision": 1}
LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
SPEC = {"time": "day", "event": {"column": "level", "threshold": 1.8}}
RUN = {"dataset": "runs", "issue_time": "issued"}
RAW = {"name": "raw", "column": "raw", "kind": "value", **RUN}
IDEAL = {"name": "ideal", "column": "ideal", "kind": "probability", **RUN}


@pytest.fixture(scope="module")
def tables():
    """A physical model's output at three leads. It runs too high; `ideal` makes the most of it."""
    rng, days = np.random.default_rng(0), pd.date_range("1980-01-01", periods=15_000)
    truth, runs = pd.DataFrame({"day": days, "level": rng.standard_normal(len(days))}), []
    for lead in (1, 2, 3):
        noise_std = 0.1 + lead / 10
        signal = truth.level + noise_std * rng.standard_normal(len(days))
        mean, std = signal / (1 + noise_std**2), noise_std / np.hypot(1, noise_std)
        columns = {"raw": signal + 0.7, "ideal": ndtr((mean - 1.8) / std), "logit": 9 * mean}
        columns |= {f"q{level}": mean + std * ndtri(level) for level in LEVELS}
        runs.append(
            pd.DataFrame({"day": days, "issued": days - pd.Timedelta(days=lead), **columns})
        )
    return truth, pd.concat(runs)


def run_audit(tables, *models, **fields):
    return audit(tables[0], SPEC, models=list(models), datasets={"runs": tables[1]}, **fields)


def compute_probability(quantiles, threshold, operator=">="):
    rule = EventRule(operator, np.array([threshold]), np.array([threshold]))
    return compute_exceedance_probability(LEVELS, np.array(quantiles, float)[:, None], rule)[0]


@pytest.mark.parametrize("threshold", [-4, -1, 0, 0.3, 3.5])
@pytest.mark.parametrize("missing", [[], [0], [1, 4]])
def test_exceedance_recovers_normal_distribution(threshold, missing):
    quantiles = ndtri(LEVELS)
    quantiles[missing] = np.nan
    assert compute_probability(quantiles, threshold) == pytest.approx(ndtr(-threshold))
    assert compute_probability(quantiles, threshold, "<") == pytest.approx(ndtr(threshold))


def test_exceedance_handles_tied_quantiles():
    assert compute_probability([0, 0, 0, 2, 9], 0, ">") == pytest.approx(0.5)
    assert compute_probability([0, 0, 0, 2, 9], 0) >= 0.95
    assert compute_probability([0] * 5, 1) < 1e-9
    assert np.isnan(compute_probability([np.nan] * 5, 1))


def test_long_and_wide_quantiles_give_true_probability(tables):
    truth, runs = tables
    names = {level: f"q{level}" for level in LEVELS}
    long = runs.melt(["day", "issued"], list(names.values()))
    long = long.assign(level=long.variable.str[1:], kind="quantile")
    long = pd.concat([long, long[:5].assign(level="low", kind="category")])
    long_fields = {"dataset": "long", "column": "value", "level_column": "level"}
    models = [
        IDEAL,
        {"name": "wide", "kind": "quantiles", "quantiles": names, **RUN},
        {"name": "long", "kind": "quantiles", "where": {"kind": "quantile"}, **RUN, **long_fields},
    ]
    datasets = {"runs": runs, "long": long}
    (row,) = audit(
        truth, SPEC | HISTOGRAM, models=models, horizons=["2d"], datasets=datasets
    ).horizons
    ideal, *others = (model.scores["brier"].value for model in row.models)
    assert others == pytest.approx([ideal] * 2)


def test_score_threshold_is_fitted_out_of_sample(tables):
    score = {"name": "score", "column": "logit", "kind": "score", **RUN}
    explicit = score | {"name": "told", "alert_above": 9 * 1.8}
    ideal, fitted, explicit = (
        run_audit(tables, IDEAL, score, explicit, horizons=["1d"]).horizons[0].models
    )
    assert explicit.contingency == ideal.contingency
    assert fitted.alert_above == pytest.approx(9 * 1.8, abs=0.7)
    assert fitted.error.normalized == pytest.approx(ideal.error.normalized, abs=0.03)
    assert fitted.scores["roc_auc"].value == pytest.approx(ideal.scores["roc_auc"].value)


def test_guidance_defines_limit_for_post_processing(tables):
    result = run_audit(tables, RAW, IDEAL, guidance=[RAW], horizons=["3d"])
    raw, ideal = result.horizons[0].models
    runs = tables[1][-15_000:]
    minimum = np.minimum(runs.ideal, 1 - runs.ideal).mean() / runs.ideal.mean()
    limit = result.horizons[0].observed.minimum_error
    assert minimum - 0.15 < limit.normalized_low < minimum < limit.normalized_high < minimum + 0.15
    assert raw.verdict == "improvable"
    assert ideal.verdict in ("near_limit", "skilful")
    assert (
        run_audit(tables, IDEAL, observables=["level"], horizons=["3d"])
        .horizons[0]
        .models[0]
        .verdict
        == "beats_limit"
    )


def test_guidance_rejects_outcome_column(tables):
    outcome = {"name": "g", "column": "level", "kind": "value", "horizon": "1d", "at": "valid"}
    with pytest.raises(InputError, match="it is the outcome"):
        run_audit(tables, IDEAL, guidance=[outcome])


def test_pooled_horizon_averages_its_leads(tables):
    horizons = ["1d", "2d", {"from": "1d", "to": "2d"}]
    first, second, pooled = run_audit(tables, IDEAL, horizons=horizons, **HISTOGRAM).horizons
    assert (pooled.horizon, pooled.pairs, pooled.episodes) == ("1d to 2d", 30_000, first.episodes)
    for get_metric in (
        lambda row: row.models[0].error.value,
        lambda row: row.models[0].scores["brier"].value,
        lambda row: row.observed.minimum_error.value,
    ):
        assert get_metric(pooled) == pytest.approx((get_metric(first) + get_metric(second)) / 2)
    missed = [
        {episode.onset for episode in row.models[0].alarms.missed}
        for row in (first, second, pooled)
    ]
    assert missed[2] == missed[0] & missed[1]


@pytest.mark.parametrize(
    "kind", [{"kind": "value", "column": "raw"}, {"kind": "ensemble", "members": ["raw"]}]
)
def test_within_uses_and_requires_every_lead(tables, kind):
    truth, runs = tables
    perfect = runs.assign(raw=np.tile(truth.level, 3))
    model = {"name": "m", **RUN, **kind}
    spec = HISTOGRAM | {"event": SPEC["event"] | {"within": True}, "horizons": ["3d"]}
    (row,) = run_audit((truth, perfect), model, **spec).horizons
    assert row.events == (truth.level[1:] >= 1.8).rolling(3).max().sum()
    assert row.models[0].error.value == 0
    incomplete = perfect[(perfect.day - perfect.issued).dt.days != 2]
    with pytest.raises(InputError, match="none at lead 2d"):
        run_audit((truth, incomplete), model, **spec)


def test_unmatched_forecasts_are_noted(tables):
    truth, runs = tables
    result = run_audit((truth[:10_000], runs), IDEAL, horizons=["1d"], **HISTOGRAM)
    assert any(note.startswith("33% of the forecasts of model 'ideal'") for note in result.notes)


def test_pooled_horizon_requires_same_leads_in_all_models(tables):
    truth, runs = tables
    short = runs[(runs.day - runs.issued).dt.days != 2]
    spec = SPEC | HISTOGRAM | {"horizons": [{"from": "1d", "to": "30d"}]}
    datasets = {"runs": runs, "short": short}
    with pytest.raises(InputError, match="lead 2d, which model 'raw' lacks"):
        audit(truth, spec, models=[IDEAL, RAW | {"dataset": "short"}], datasets=datasets)
    result = audit(truth, spec, models=[IDEAL], datasets=datasets)
    assert any("up to 3d" in note for note in result.notes)
    assert result.predictability_horizon == "1d"


def test_pooled_horizon_counts_episodes_of_alternating_leads(tables):
    truth, runs = tables
    every_third_day = runs[(runs.issued - truth.day[0]).dt.days % 3 == 0]
    horizons = [{"from": "1d", "to": "3d"}]
    (row,) = run_audit((truth, every_third_day), IDEAL, horizons=horizons, **HISTOGRAM).horizons
    event = truth.level >= 1.8
    assert (
        row.episodes
        == row.models[0].alarms.episodes
        == (event > event.shift(fill_value=False)).sum()
    )


def test_guidance_keeps_coverage_and_leakage_checks(tables):
    truth, runs = tables
    spec = {"guidance": [RAW], "horizons": ["1d"], "gate": {}, **HISTOGRAM}
    stopped = run_audit((truth, runs[runs.day < "2010"]), IDEAL, **spec, period={"to": 2020})
    assert "min_coverage" in stopped.gate.reason
    copied = run_audit((truth, runs.assign(raw=np.tile(truth.level, 3))), RAW, **spec)
    assert "outcome itself" in copied.gate.reason
    partial = run_audit((truth, runs.assign(raw=runs.raw.where(runs.day < "2010"))), IDEAL, **spec)
    assert any("lack guidance" in note for note in partial.notes)


def test_swapped_quantiles_are_rejected(tables):
    swapped = {"name": "q", "kind": "quantiles", "quantiles": {0.05: "q0.95", 0.95: "q0.05"}, **RUN}
    with pytest.raises(InputError, match="which column has which level"):
        run_audit(tables, swapped)


def audit_at_lead_zero(table, *models):
    event = {"column": "y", "threshold": 1}
    return audit(table, HISTOGRAM, event=event, horizons=[0], models=list(models))


@pytest.mark.parametrize("threshold", [{}, {"alert_above": 0}, {"alert_above": 50}])
def test_infinite_logits_are_ranked_as_extremes(threshold):
    y = np.random.default_rng(0).random(2000) < 0.1
    logit = np.where(y, np.inf, np.resize([-np.inf, -3, -0.5], 2000))
    model = {"name": "m", "column": "logit", "kind": "score", **threshold}
    (fitted,) = audit_at_lead_zero({"y": y * 2, "logit": logit}, model).horizons[0].models
    assert (fitted.error.value, fitted.scores["roc_auc"].value) == (0, 1)


def test_single_quantile_counts_as_missing_forecast():
    table = {
        "y": [0, 2.5, 0],
        "low": [-1, np.nan, np.nan],
        "median": [0, 0, 1],
        "high": [1, np.nan, 2],
    }
    levels = {0.1: "low", 0.5: "median", 0.9: "high"}
    result = audit_at_lead_zero(table, {"name": "m", "kind": "quantiles", "quantiles": levels})
    brier = result.horizons[0].models[0].scores["brier"].value
    assert brier == pytest.approx((0.1**2 + 0.5**2) / 2)
    assert "1 of 3 forecasts of model 'm' have only one quantile" in result.notes[0]


def test_long_table_with_single_level_is_rejected(tables):
    medians = tables[1][:10].assign(level=0.5)
    model = RAW | {"kind": "quantiles", "level_column": "level"}
    with pytest.raises(InputError, match="kind value"):
        run_audit((tables[0], medians), model)


def test_incomplete_ensemble_is_noted():
    table = {"y": [0, 2], "a": [0, 2], "b": [0, np.nan], "c": [2, np.nan]}
    result = audit_at_lead_zero(table, {"name": "m", "kind": "ensemble", "members": [*"abc"]})
    assert "1 of 2 forecasts of model 'm' have under half of its 3 members" in result.notes[0]


def test_model_where_skips_parsing_of_excluded_rows():
    table = {"t": [1, 2] * 2, "y": [0, 2] * 2, "by": [*"aabb"], "value": ["no", "yes", "0.5", "3"]}
    models = [
        {"name": name, "kind": kind, "column": "value", "where": {"by": name}}
        for name, kind in (("a", "alert"), ("b", "value"))
    ]
    spec = {"time": "t", "event": {"column": "y", "threshold": 1}, "horizons": [0]}
    (row,) = audit(table, spec | HISTOGRAM, models=models).horizons
    assert (row.pairs, [model.error.value for model in row.models]) == (2, [0, 0])


@pytest.mark.parametrize(
    ("start", "to", "days"),
    [
        ("1d", "3d", [1, 2, 3]),
        ("6h", "2d", [1, 2]),
        ("1d", "70h", [1, 2]),
        ("29d", "1mo", [29, 30]),
    ],
)
def test_pooled_horizon_without_models_includes_every_step(tables, start, to, days):
    spec = SPEC | HISTOGRAM | {"observables": ["level"], "horizons": [{"from": start, "to": to}]}
    assert audit(tables[0][:100], spec).horizons[0].pairs == sum(100 - lead for lead in days)
