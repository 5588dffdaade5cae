"""The limits are those of the scored pairs, however these differ from the rest."""

import numpy as np
import pytest

from fanobound import audit
from support.families import compute_normalized_limits
from support.shifts import SHIFT_SPEC, SHIFTS, simulate_shift

ORDERED_LIMITS = ("fano_bound", "renyi_bound", "minimum_error", "challenger_error")


@pytest.mark.parametrize("name", ["rarer", "less noisy", "noisier", "reversed"])
def test_minimum_error_matches_scored_rows_after_shift(name):
    table = simulate_shift(name, np.random.default_rng(0), 40_000, 0.4)
    (horizon,) = audit(table, SHIFT_SPEC, miss_cost=3).horizons
    _, expected = compute_normalized_limits(table["ideal"][-16_000:], 3)
    assert horizon.observed.minimum_error.normalized == pytest.approx(expected, abs=0.06)
    assert horizon.models[0].verdict in ("near_limit", "skilful")


@pytest.mark.parametrize("seed", range(8))
def test_limits_are_ordered_in_every_entry_and_group(seed):
    rng = np.random.default_rng(seed)
    table = simulate_shift(rng.choice(list(SHIFTS)), rng, 6000, rng.uniform(0.1, 1))
    table["site"] = (table["x1"] > 0) + 2 * rng.integers(2, size=6000)
    start = int(rng.integers(5000))
    result = audit(
        table,
        SHIFT_SPEC,
        period={"from": start, "to": int(rng.integers(5700, 6000))},
        miss_cost=float(np.exp(rng.uniform(-1, 3))),
        group_by=["site"],
    )
    for entry in (result.horizons[0], *result.horizons[0].groups):
        values = [getattr(entry.observed, name).value or 0 for name in ORDERED_LIMITS]
        assert (np.diff(values) > -1e-12).all(), (entry.group, values)
