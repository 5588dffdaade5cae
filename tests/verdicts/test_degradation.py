"""A model that decays is told from one that meets a harder season."""

import numpy as np
import pandas as pd
import pytest

from fanobound import audit
from tests.verdicts.rivers import FLOOD_SPEC, OBSERVABLES, make_model_fields, make_river_table

SPEC = FLOOD_SPEC | OBSERVABLES | make_model_fields("ideal") | {"history": []}
SPEC |= {"period": {"last": "500d"}, "gate": {"max_degradation": 0.1}}


@pytest.fixture(scope="module")
def table():
    return make_river_table(site_count=20, noise=0.1)


def is_recent(table):
    return table.day > table.day.max() - pd.Timedelta("501D")


def test_period_last_scores_that_duration_before_the_newest_outcome(table):
    result = audit(table, SPEC)
    assert result.horizons[0].pairs == 20 * 500
    assert result.gate.outcome == "pass"


def test_model_that_loses_half_its_alerts_fails(table):
    is_lost = is_recent(table) & (np.random.default_rng(0).random(len(table)) < 0.5)
    result = audit(table.assign(ideal=table.ideal.mask(is_lost, 0)), SPEC)
    assert result.horizons[0].models[0].degradation.normalized == pytest.approx(0.45, abs=0.1)
    assert result.gate.outcome == "fail"


def test_harder_season_is_not_degradation(table):
    harder = make_river_table(site_count=20, noise=0.6).where(is_recent(table), table)
    (model,) = audit(harder, SPEC).horizons[0].models
    assert model.error.normalized > 0.5
    assert model.degradation.normalized_low <= 0.02
