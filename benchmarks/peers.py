"""Gradient boosting from other libraries, on the challenger's columns and folds."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss

from fanobound.alignment.audit_data import AuditData
from fanobound.auditing import Audit
from fanobound.estimators.base import TrainingData
from fanobound.estimators.task import PredictionTask
from fanobound.runtime.threads import get_thread_count
from fanobound.spec.limits import Limits
from fanobound.spec.request import AuditSpec
from fanobound.tables.load import load
from support.families import invert_binary_entropy

PEERS: dict[str, Callable[[], Any]] = {
    "CatBoost": lambda: CatBoostClassifier(
        thread_count=get_thread_count(), verbose=False, allow_writing_files=False
    ),
    "LightGBM": lambda: LGBMClassifier(
        n_estimators=400,
        learning_rate=0.03,
        num_leaves=15,
        min_child_samples=50,
        reg_lambda=10,
        colsample_bytree=0.7,
        subsample=0.7,
        subsample_freq=1,
        n_jobs=get_thread_count(),
        verbose=-1,
    ),
}


@dataclass(frozen=True)
class Score:
    log_loss: float
    """Held out, in nats."""
    limits: np.ndarray
    """The normalized Fano bound and minimum error that it gives."""
    seconds: float
    """Of CPU time."""


def build_training_data(table: Any, request: Mapping[str, Any]) -> TrainingData:
    record = AuditData(AuditSpec.from_fields(request), load(table), {})
    (event,), (horizon,) = record.targets, record.horizons
    (pairs,) = record.build_pairs(event, horizon)
    return PredictionTask(
        pairs, record.features.get_observables(event, pairs.lead), [], seed=0
    ).data


def score_peer(name: str, data: TrainingData) -> Score:
    """Return the peer's score. Its limits come from its held-out error and log loss."""
    x, event, folds = np.column_stack(data.columns), data.event, data.split()
    p, start = np.empty(len(event)), time.process_time()
    for train, test in folds.iter_indices(data.time):
        p[test] = PEERS[name]().fit(x[train], event[train]).predict_proba(x[test])[:, 1]
    cpu_seconds, nats = time.process_time() - start, log_loss(event, p)
    limits = np.array([invert_binary_entropy(nats / np.log(2)), np.mean((p > 0.5) != event)])
    return Score(nats, np.minimum(limits / min(event.mean(), 1 - event.mean()), 1), cpu_seconds)


def score_challenger(table: Any, request: Mapping[str, Any]) -> tuple[Score, Limits]:
    start = time.process_time()
    audit = Audit(AuditSpec.from_fields(request), load(table), {})
    observed, cpu_seconds = audit.evaluate_horizons([0])[0].observed, time.process_time() - start
    forecasts = audit.export_challenger_forecasts()
    nats = log_loss(forecasts["event"].to_numpy(), forecasts["probability"].to_numpy())
    limits = np.array([observed.fano_bound.normalized, observed.minimum_error.normalized])
    return Score(nats, limits, cpu_seconds), observed


def format_minimum_error(observed: Limits) -> str:
    minimum = observed.minimum_error
    interval = f"{minimum.normalized_low:.2f} to {minimum.normalized_high:.2f}"
    return f"{'at most ' * observed.still_learning}{minimum.normalized:.2f} ({interval})"
