"""Paired intervals and blocks, when events are few, seasonal, or in independent series."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from fanobound import audit
from fanobound.advice.significance import compute_sign_flip_p_value
from fanobound.limits.resampling import Resampler
from support.families import generate_red_noise


def estimate_paired_difference(differences):
    return Resampler(len(differences)).estimate_paired_ratio(
        np.array(differences, float), np.ones(len(differences))
    )


def test_paired_interval_is_robust_to_one_outlier_block():
    assert estimate_paired_difference([200] + [1] * 20 + [-1] * 2 + [0] * 30).low > 0


def test_paired_interval_includes_zero_with_few_nonzero_blocks():
    assert estimate_paired_difference([5] * 4 + [0] * 96).low == 0
    assert estimate_paired_difference([5] * 8 + [0] * 92).low > 0


@pytest.mark.parametrize("blocks", [10, 100])
def test_paired_interval_has_nominal_error_rate_on_heavy_tails(blocks):
    actual = [
        estimate_paired_difference(item)
        for item in np.random.default_rng(0).standard_cauchy((1000, blocks))
    ]
    assert 0.03 < np.mean([not item.low <= 0 <= item.high for item in actual]) < 0.07


@pytest.mark.parametrize("seed", range(6))
def test_sign_flip_p_value_matches_exact_enumeration(seed):
    gain = np.random.default_rng(seed).normal(0.9, 1, 14)
    exact = np.mean(np.array(list(product([-1, 1], repeat=14))) @ gain >= gain.sum() - 1e-9)
    assert compute_sign_flip_p_value(gain) == pytest.approx(exact, rel=0.35)


def compare_models(table, **fields):
    models = [{"name": name, "column": name, "kind": "alert"} for name in ("good", "bad")]
    spec = {"event": {"column": "event"}, "horizons": [0], "estimator": "histogram", "precision": 1}
    (row,) = audit(table, spec, models=models, **fields).horizons
    return row, row.models[1].comparisons[0]


def test_comparison_is_significant_when_events_fall_in_one_season():
    x, *noise = generate_red_noise(np.random.default_rng(0), 3, 8760)
    level = x + 4 * np.exp(-(((np.arange(8760) - 4800) / 700) ** 2))
    table = {"event": level > 4, "good": level + noise[0] / 5 > 4, "bad": level + noise[1] > 4}
    row, comparison = compare_models(table)
    assert row.models[1].doubt is None
    assert comparison.difference.low > 0
    error_rates = [np.mean(table[name] != table["event"]) for name in ("bad", "good")]
    assert comparison.brier.value == pytest.approx(error_rates[0] - error_rates[1])


@pytest.mark.parametrize("is_synchronized", [False, True])
def test_series_are_separate_blocks_only_if_events_are_unsynchronized(is_synchronized):
    rng = np.random.default_rng(0)
    lifetimes = rng.choice([180, 200, 220], 90) if is_synchronized else rng.integers(170, 230, 90)
    table = pd.concat(
        pd.DataFrame({"unit": unit, "left": np.arange(n)[::-1]}) for unit, n in enumerate(lifetimes)
    )
    table = table.assign(event=table.left < 20, good=table.left < 22, bad=table.left < 30)
    row, comparison = compare_models(table.reset_index(drop=True), series="unit")
    assert (row.blocks.events == [20] * 90) != is_synchronized
    assert is_synchronized or comparison.difference.low > 0
