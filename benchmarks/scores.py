"""Verification scores with intervals, compared with the `scores` package and scikit-learn."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scores
import xarray as xr
from scipy.special import expit
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

from benchmarks.timing import Comparison, measure_seconds
from fanobound.limits.resampling import Resampler
from fanobound.scoring.scorecard import scorecard
from fanobound.spec.scores import Scorecard

BLOCK_COUNT = 100
ALTERNATIVE_RESAMPLES = 50


def run_comparisons() -> Iterator[Comparison]:
    for row_count in (10_000, 1_000_000):
        rng = np.random.default_rng(0)
        probability = expit(2 * rng.normal(size=row_count) - 5)
        event = rng.random(row_count) < probability
        our_seconds = measure_seconds(partial(score_with_fanobound, event, probability))
        job = f"every score, with 1,000 resamples, {row_count:,} forecasts"
        yield Comparison(
            job,
            f"scores, block bootstrap, {ALTERNATIVE_RESAMPLES} resamples",
            our_seconds,
            measure_seconds(
                partial(score_with_scores, event, probability),
                repeats=3 if row_count < 10**6 else 1,
            ),
            target=50 if row_count == 10**6 else 2,
            note="The alternative gives only the Brier and contingency scores.",
        )
        yield Comparison(
            job,
            "scikit-learn, no intervals",
            our_seconds,
            measure_seconds(partial(score_with_scikit_learn, event, probability)),
            target=2,
        )


def score_with_fanobound(event: np.ndarray, probability: np.ndarray) -> Scorecard:
    block = (np.arange(len(event)) * BLOCK_COUNT // len(event)).astype(np.uint8)
    return scorecard(
        event, probability > 0.5, block, Resampler(BLOCK_COUNT), probability=probability
    )


def score_with_scores(event: np.ndarray, probability: np.ndarray) -> list[xr.DataArray]:
    forecast, observed = scores.processing.block_bootstrap(
        [xr.DataArray(values, dims="time") for values in (probability, event.astype(float))],
        blocks={"time": len(event) // BLOCK_COUNT},
        n_iteration=ALTERNATIVE_RESAMPLES,
    )
    alerts = scores.categorical.BinaryContingencyManager(forecast > 0.5, observed)
    table = alerts.transform(preserve_dims="iteration")
    draws = [
        scores.probability.brier_score(forecast, observed, preserve_dims="iteration"),
        table.hit_rate(),
        table.false_alarm_ratio(),
        table.false_alarm_rate(),
        table.frequency_bias(),
        table.critical_success_index(),
        table.equitable_threat_score(),
        table.heidke_skill_score(),
        table.peirce_skill_score(),
        table.symmetric_extremal_dependence_index(),
    ]
    return [score.quantile([0.025, 0.975]) for score in draws]


def score_with_scikit_learn(event: np.ndarray, probability: np.ndarray) -> list[object]:
    recalibrated = IsotonicRegression().fit_transform(probability, event.astype(float))
    return [
        metrics.confusion_matrix(event, probability > 0.5),
        metrics.brier_score_loss(event, probability),
        metrics.brier_score_loss(event, recalibrated),
        metrics.log_loss(event, probability),
        metrics.roc_auc_score(event, probability),
        metrics.average_precision_score(event, probability),
    ]
