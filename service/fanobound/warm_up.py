"""Small jobs that call every compiled loop, so that no request waits for the compiler."""

from itertools import product

import numpy as np
import pyarrow as pa

from fanobound.auditing import Audit
from fanobound.estimators.classifier.network import TrainingConfig, initialize_network
from fanobound.estimators.classifier.sampling import Batch
from fanobound.estimators.classifier.screening import compute_z_scores
from fanobound.estimators.classifier.trees import fit_trees
from fanobound.estimators.regressor.regression import NetworkConfig, RegressionData, fit_regression
from fanobound.estimators.sequence.data import SequenceData, SequenceTask
from fanobound.estimators.sequence.model import SequenceModel
from fanobound.local import audit
from fanobound.spec.request import AuditSpec
from fanobound.tables.load import load

_ROW_COUNT = 3000
_BASE_SPEC = {
    "event": {"column": "level", "sigma": 1.5},
    "observables": ["x", "y", "kind"],
    "estimator": "histogram",
    "precision": 1,
    "horizons": [0],
    "models": [
        {"name": "value", "column": "guess", "kind": "value"},
        {"name": "probability", "column": "chance", "kind": "probability"},
    ],
}
_WINDOW_EVENT = {"column": "level", "sigma": 1.5, "within": True}
_WINDOW_MODEL = {"name": "warner", "column": "chance", "kind": "probability", "at": "issue"}
_LAGS = {"row": 1, "tenths": 0.1, "uneven": 1, "day": "1d"}
"""A lag for each type of time column."""


def warm_up() -> None:
    """Compile, or load from the cache, every loop that an audit can call."""
    _compile_estimators()
    # A loop is compiled separately for writable arrays, which chunked columns produce.
    contiguous = _build_table()
    chunked = pa.concat_tables([contiguous[:100], contiguous[100:]])
    audit(contiguous, _BASE_SPEC)
    audit(contiguous, _BASE_SPEC, observables=["halves"], estimator="auto", precision=None)
    window = {"event": _WINDOW_EVENT, "models": [_WINDOW_MODEL], "horizons": [1]}
    audit(contiguous, _BASE_SPEC | window, time="row", series="site")
    for table, time, series in product((contiguous, chunked), _LAGS, (None, "site")):
        _align_table(table, history=[_LAGS[time]], time=time, series=series)
    for table in (contiguous, chunked):
        _align_table(table, series="site", observables=["level"], estimator="auto", precision=None)


def _compile_estimators() -> None:
    """These go first: a running audit needs them last, and finds them cached by then."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 100), np.float32)
    batch = Batch(x, (x[0] > 1).astype(np.float32), np.zeros(100, np.float32))
    fit_trees(batch, tree_count=1, learning_rate=0.5, min_gain=1.0)(x)
    network = initialize_network(batch, np.ones(2), rng)
    network.train_copy(batch, TrainingConfig(10, 0.1, 1.0, 1.0), rng)(x)
    compute_z_scores(batch, 0.0)
    data = RegressionData(x, x[:1] ** 2)
    fit_regression(data, data, NetworkConfig(depth=2, width=2, steps=1), rng)
    sequences = SequenceData.from_arrays(x[0], observables=x)
    model = SequenceModel.fit(sequences, SequenceTask((1,)), np.ones(100, bool))
    model.predict_distribution(sequences, np.arange(100))[0].quantile(0.5)


def _align_table(table: pa.Table, **fields: object) -> None:
    Audit(AuditSpec.from_fields(_BASE_SPEC, **fields), load(table), {}).check_data()


def _build_table() -> pa.Table:
    rng, row = np.random.default_rng(0), np.arange(_ROW_COUNT)
    x, y, noise = rng.standard_normal((3, _ROW_COUNT))
    return pa.table(
        {
            "row": row,
            "tenths": row / 10,
            "uneven": row + rng.random(_ROW_COUNT) / 2,
            "day": np.datetime64("2000-01-01") + rng.permutation(_ROW_COUNT + 100)[:_ROW_COUNT],
            "site": row // (_ROW_COUNT // 2),
            "x": x,
            "y": y,
            "kind": rng.choice(["a", "b", "c"], _ROW_COUNT),
            "halves": np.sign(x) / 2,
            "level": x * y + noise / 4,
            "guess": x * y,
            "chance": 1 / (1 + np.exp(4 - 3 * x * y)),
        }
    )
