"""Backtests of the classifier and of the sequence model."""

import numpy as np
import pytest

from fanobound.alignment.audit_data import AuditData
from fanobound.estimators.sequence.forecaster import SequenceForecaster
from fanobound.estimators.stacked_challenger import backtest_challenger
from fanobound.estimators.task import PredictionTask
from fanobound.spec.request import AuditSpec
from fanobound.splitters import ExpandingWindow
from fanobound.tables.load import load

SPLITTER = ExpandingWindow(part_count=2, initial_part_count=1)


def run_backtest(x, model):
    """Return the forecasts of the last 2,000 rows, and their outcomes."""
    table = {f"x{index}": column for index, column in enumerate(x[1:])}
    event = {"column": "level", "threshold": 1.8}
    fields = {"event": event, "observables": list(table), "horizons": [0], "row_order": True}
    spec = AuditSpec.from_fields(fields)
    data = AuditData(spec, load(table | {"level": x[1:].sum(axis=0) / 2 + x[0] / 5}), {})
    (pairs,) = data.build_pairs(target := data.targets[0], 0)
    task = PredictionTask(pairs, data.features.get_observables(target, pairs.lead), [], seed=0)
    if model == "classifier":
        return backtest_challenger(task, SPLITTER).held_out.by_row, task.data.event[2000:]
    logits = SequenceForecaster(data, spec, target, SPLITTER).predict_logits(pairs, np.arange(4000))
    assert np.isnan(logits[:, :2000]).all()
    return 1 / (1 + np.exp(-logits[0, 2000:])), task.data.event[2000:]


@pytest.mark.parametrize("model", ["classifier", "sequence"])
def test_changing_later_rows_changes_no_earlier_backtest_prediction(model):
    x = np.random.default_rng(0).standard_normal((5, 4000))
    changed = np.where(np.arange(4000) < 3000, x, 3 * x[::-1] + 1)
    (before, event), (after, _) = run_backtest(x, model), run_backtest(changed, model)
    np.testing.assert_array_equal(after[:1000], before[:1000])
    assert len(before) == 2000 and (after[1000:] != before[1000:]).any()
    assert np.corrcoef(before, event)[0, 1] > 0.5
