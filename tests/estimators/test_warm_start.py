"""Warm starts between horizons and thresholds."""

import numpy as np
import pytest
from scipy.special import ndtr

import fanobound
from fanobound.auditing import Audit
from fanobound.estimators.classifier import classifier
from fanobound.spec.request import AuditSpec
from fanobound.tables.load import load
from support.families import compute_normalized_limits, generate_red_noise

REQUEST = {
    "row_order": True,
    "observables": ["x", "y"],
    "event": {"column": "level", "threshold": 1.5},
}


@pytest.fixture
def full_fits(monkeypatch):
    """Gains one entry for each fit of the label model."""
    calls, fit_label_model = [], classifier.fit_label_model
    monkeypatch.setattr(
        classifier, "fit_label_model", lambda *a: calls.append(1) or fit_label_model(*a)
    )
    return calls


@pytest.fixture(scope="module")
def table():
    x, y = generate_red_noise(np.random.default_rng(0), 2, 60_000, 0.95)
    return {"x": x, "y": y, "level": (x + y) / np.sqrt(2)}


def compute_true_minimum(table, lead, threshold):
    correlation = 0.95**lead
    return compute_normalized_limits(
        ndtr((correlation * table["level"] - threshold) / np.sqrt(1 - correlation**2))
    )[1]


def test_similar_tasks_share_fits_and_keep_accurate_limits(table, full_fits):
    events = [{"name": str(level), "column": "level", "threshold": level} for level in (1, 1.5, 2)]
    result = fanobound.audit(table, REQUEST, event=events, horizons=[1, 2, 3, 4, 5])
    assert len(full_fits) <= 4
    for row in result.horizons:
        expected = compute_true_minimum(table, row.horizon, float(row.event))
        assert row.observed.minimum_error.normalized == pytest.approx(expected, abs=0.05)


def test_dissimilar_horizon_gets_full_fit():
    x, y, noise = np.random.default_rng(0).standard_normal((3, 40_000))
    level = np.roll(x, 1) / 2 + np.roll(2 * np.sin(3 * x) * np.sin(3 * y), 2) + noise / 5
    table = {"x": x, "y": y, "level": level}
    among, alone = (
        fanobound.audit(table, REQUEST, horizons=horizons).horizons[len(horizons) // 2].observed
        for horizons in ([1, 2, 3], [2])
    )
    assert among.fano_bound.normalized == pytest.approx(alone.fano_bound.normalized, abs=0.02)
    assert among.fano_bound.normalized < 0.5


def test_result_does_not_depend_on_task_partition(table):
    def build_audit():
        return Audit(AuditSpec.from_fields(REQUEST, horizons=[1, 2, 3, 4]), load(table), {})

    assert build_audit().evaluate_horizons([2]) == build_audit().evaluate_horizons(range(4))[2:3]
