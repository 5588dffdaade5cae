"""Fits a saved challenger to all the rows of an audit."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from fanobound.alignment.audit_data import AuditData
from fanobound.alignment.features import shift_forward
from fanobound.alignment.pairs import Pairs
from fanobound.alignment.series_scaling import standardize_by_series
from fanobound.alignment.time_matching import round_up_lead
from fanobound.estimators.base import TrainingData
from fanobound.estimators.classifier.blas import limit_blas_threads
from fanobound.estimators.classifier.classifier import fit_stack
from fanobound.estimators.histogram import HistogramClassifier
from fanobound.estimators.sample import sample_pairs
from fanobound.estimators.sequence.data import SequenceTask
from fanobound.estimators.sequence.forecaster import sample_runs
from fanobound.estimators.sequence.mixture import LogisticMixture
from fanobound.estimators.sequence.model import SequenceModel
from fanobound.estimators.task import MAX_TRAINING_ROWS, MAX_TRAINING_VALUES, compute_training_gap
from fanobound.forecaster.events import EventInputs, EventModel, to_logits
from fanobound.forecaster.inputs import ColumnEncoder, InputRows, InputSchema, SeriesScaler
from fanobound.forecaster.sequences import SavedSequenceModel, SequenceInputs
from fanobound.forecaster.state import FittedState, LeadModel
from fanobound.forecaster.time_axis import TimeAxis
from fanobound.losses import build_event_loss
from fanobound.predictive import Bernoulli
from fanobound.runtime.threads import map_in_threads
from fanobound.spec.leads import Duration, Lead
from fanobound.spec.request import AuditSpec
from fanobound.splitters import PurgedKFold

_MAX_SEQUENCE_ROWS, _MAX_SEQUENCE_FORECASTS = 250_000, 2_500_000
_STACKING_FOLD_COUNT = 3
_PRIOR_COEFFICIENTS, _PRIOR_PRECISIONS = np.array([0, 0.5, 0.5]), np.array([2.0, 8.0, 8.0])
"""With few events, the stack stays near the mean of the two log-odds."""


@dataclass(frozen=True)
class _Task:
    horizon: Lead
    pairs: Pairs
    lead: Duration
    """From the issue row to the valid time."""
    hidden_column: str | None


def fit_state(data: AuditData, spec: AuditSpec) -> FittedState:
    """Return the models of every event or target at every lead that has training pairs."""
    timeline, table = data.timeline, data.table
    names = dict.fromkeys([*(spec.observables or []), *spec.known_ahead])
    encoders = [ColumnEncoder.fit(table, name, spec) for name in names]
    schema = InputSchema(TimeAxis.fit(timeline, data.leads, spec), timeline.series_names, encoders)
    inputs, groups = InputRows(schema, spec, table, timeline), _group_tasks(data)
    sequence_models: list[SavedSequenceModel] = []
    lead_models: list[LeadModel] = []
    with limit_blas_threads():
        for tasks in groups:
            sequence_model, models = _fit_group(inputs, tasks, len(sequence_models))
            sequence_models += [sequence_model] if sequence_model else []
            lead_models += models
    lead_models.sort(key=lambda model: data.horizons.index(model.horizon))
    return FittedState(schema, sequence_models, lead_models)


def _group_tasks(data: AuditData) -> list[list[_Task]]:
    """Return the tasks, grouped by the sequence model that serves them."""
    groups: dict[Hashable, list[_Task]] = {}
    for target in data.targets:
        event, rule = target.event, target.rule
        quantity = (event.column, event.within * rule.sign) if rule else target
        for horizon in data.horizons:
            for pairs in data.build_pairs(target, horizon):
                lead = pairs.lead
                hidden = event.column if data.features.is_outcome_hidden(target, lead) else None
                if pairs.forecasts and not pairs.is_indexed_by_issue:
                    lead = round_up_lead(lead, data.timeline.grid)
                if len(pairs.train):
                    task = _Task(horizon, pairs, lead, hidden)
                    groups.setdefault((quantity, hidden), []).append(task)
    return list(groups.values())


def _fit_group(
    inputs: InputRows, tasks: list[_Task], sequence_index: int
) -> tuple[SavedSequenceModel | None, list[LeadModel]]:
    spec = inputs.spec
    has_signal = spec.has_whole_past or (tasks[0].pairs.target.rule and spec.observables)
    uses_sequence = spec.target or (has_signal and spec.estimator != "histogram")
    trainer = _SequenceTrainer(inputs, tasks) if uses_sequence else None

    def fit_task(task: _Task) -> LeadModel:
        event_model = None if spec.target else _fit_event_model(inputs, task, trainer)
        if not trainer:
            return LeadModel(task.horizon, task.lead, None, 0, event_model)
        lead_index = trainer.leads.index(task.lead)
        return LeadModel(task.horizon, task.lead, sequence_index, lead_index, event_model)

    return trainer.model if trainer else None, map_in_threads(fit_task, tasks)


class _SequenceTrainer:
    """Fits the sequence model of `tasks` and, for events, cross-validates it for stacking."""

    def __init__(self, inputs: InputRows, tasks: list[_Task]) -> None:
        spec, axis, timeline = inputs.spec, inputs.schema.axis, inputs.timeline
        by_lead = {task.lead: task.pairs for task in sorted(tasks, key=lambda t: t.lead.length)}
        self.leads, hidden, target = list(by_lead), tasks[0].hidden_column, tasks[0].pairs.target
        max_rows = min(_MAX_SEQUENCE_ROWS, _MAX_SEQUENCE_FORECASTS // len(by_lead))
        self.rows = rows = sample_runs(tasks[0].pairs, max_rows)
        columns = SequenceInputs.from_rows(inputs, hidden, tuple(map(axis.count_steps, by_lead)))
        data, indices = columns.read_rows(rows)
        data = replace(data, is_target=data.is_target.repeat(len(by_lead), axis=0))
        data.quantity[indices] = target.read_values()[rows]
        if target.quantity is None:
            # An incident may follow the last row of its series, so no row's label shows it.
            data = replace(data, labels=np.full(data.is_target.shape, np.nan))
            for labels, pairs in zip(data.labels, by_lead.values(), strict=True):
                known = np.where(pairs.outcomes.is_observed, pairs.outcomes.is_event, np.nan)
                labels[indices] = shift_forward(pairs.issue_lookback, known)[rows]
            data.quantity[:] = data.labels[-1]

        column = target.event.column or ""
        names = [feature.name for feature in columns.observables if not feature.is_categorical]
        is_comparable = column in names and spec.get_precision(column) is None
        task = SequenceTask(
            columns.leads,
            names.index(column) if is_comparable and target.quantity is not None else -1,
            (target.rule.sign if target.rule else 1) * target.event.within,
            axis.seasonal_periods,
            1 if hidden else axis.count_steps(spec.get_delay(column)),
        )
        slices = timeline.slices[rows]
        gap = ceil(timeline.to_slice_count(self.leads[-1]))
        folds = PurgedKFold(gap, _STACKING_FOLD_COUNT).split(np.bincount(slices))
        # An added row belongs with the row before it.
        data_slices = slices[indices.searchsorted(np.arange(len(data)), "right") - 1]
        masks = [np.ones(len(data), bool), *([] if spec.target else folds.is_train[:, data_slices])]
        model, *fold_models = map_in_threads(
            lambda is_training: SequenceModel.fit(data, task, is_training, spec.seed), masks
        )
        self.model, self.out_of_fold = SavedSequenceModel(model, hidden), []
        """For each fold: the rows that it tests, and their distribution at each lead."""
        for fold, fold_model in enumerate(fold_models):
            if (is_test := folds.test_fold[slices] == fold).any():
                distributions = fold_model.predict_distribution(data, indices[is_test])
                self.out_of_fold.append((rows[is_test], distributions))

    def get_out_of_fold(self, lead: Duration) -> list[tuple[np.ndarray, LogisticMixture]]:
        """Return each fold's test rows, and their distribution at `lead`."""
        return [(rows, by_lead[self.leads.index(lead)]) for rows, by_lead in self.out_of_fold]


def _fit_event_model(
    inputs: InputRows, task: _Task, trainer: _SequenceTrainer | None
) -> EventModel:
    spec, pairs, event_inputs = inputs.spec, task.pairs, _fit_event_inputs(inputs, task)
    observables = inputs.list_observables(task.hidden_column, event_inputs.scalers)
    column_count = max(len(observables) + len(spec.known_ahead), 1)
    sample = sample_pairs(pairs, min(MAX_TRAINING_ROWS, MAX_TRAINING_VALUES // column_count))
    sample = sample.take_rows(pairs.issue_lookback.exists[sample.rows])
    rows = pairs.issue_lookback.get_source_rows(sample.rows)
    columns = event_inputs.read_columns(inputs, rows, task.lead)
    gap = compute_training_gap(pairs, observables)
    data = TrainingData(columns, sample.event, sample.weight, sample.time, gap)
    if spec.estimator == "histogram":
        return EventModel(event_inputs, HistogramClassifier().fit(data), np.array([0.0, 1, 0]))
    stack = fit_stack(data, spec.seed)
    logits = np.stack([to_logits(stack.bin_probabilities)[stack.bins], np.full(len(rows), np.nan)])
    for tested, distribution in trainer.get_out_of_fold(task.lead) if trainer else ():
        _, in_sample, in_fold = np.intersect1d(rows, tested, return_indices=True)
        logits[1, in_sample] = event_inputs.compute_logits(inputs, tested, distribution)[in_fold]
    is_stacked = ~np.isnan(logits[1])
    arrays = logits[:, is_stacked], sample.event[is_stacked], sample.weight[is_stacked]
    coefficients = _fit_coefficients(*arrays)
    stacked = coefficients[0] + coefficients[1:] @ logits if trainer else logits[0]
    loss, error = build_event_loss(spec.loss_name, spec.miss_cost), None
    # Where the sequence model saw only runs of a large table, the two errors are not comparable.
    if (is_scored := pairs.scored.mask[sample.rows]).any() and not np.isnan(stacked).any():
        action = loss.compute_bayes_action(Bernoulli(expit(stacked)))
        losses = loss.compute_losses(action, sample.event)
        error = float(np.average(losses, weights=sample.weight * is_scored))
    return EventModel(event_inputs, stack.model, coefficients, error)


def _fit_event_inputs(inputs: InputRows, task: _Task) -> EventInputs:
    """Return the thresholds, and the scalers of a model that knows its series."""
    spec, target, rule = inputs.spec, task.pairs.target, task.pairs.target.rule
    is_by_series = bool(rule and len(rule.levels) > 1)
    thresholds = np.array([0.5]) if not rule else rule.levels if len(rule.levels) else None
    if rule and is_by_series:
        thresholds = np.append(rule.levels, np.nan)
    scalers = []
    for name in (spec.observables or []) if is_by_series or spec.observes_series else []:
        feature = inputs.read_feature(name)
        if feature.is_categorical or spec.get_precision(name) is not None:
            continue
        means, stds = _compute_moments(inputs, feature.values)
        if is_by_series and thresholds is not None and name == target.event.column:
            scalers.append(SeriesScaler(name, thresholds, stds))
        elif standardize_by_series(feature, inputs.timeline):
            scalers.append(SeriesScaler(name, means, stds))
    return EventInputs(spec.events.index(target.event), thresholds, scalers, task.hidden_column)


def _compute_moments(inputs: InputRows, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each series' mean and standard deviation, then NaN and 1 for a new series."""
    is_known, size = ~np.isnan(values), len(inputs.timeline.bounds)
    series, values = inputs.series[is_known], values[is_known]
    counts = np.bincount(series, minlength=size)
    means = np.bincount(series, values, size) / np.where(counts, counts, np.nan)
    stds = np.sqrt(np.bincount(series, (values - means[series]) ** 2, size) / counts.clip(1))
    return means, np.where(stds > 0, stds, 1)


def _fit_coefficients(logits: np.ndarray, event: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the intercept and non-negative weights of a penalized logistic regression."""
    design = np.vstack([np.ones(len(event)), logits])

    def compute_loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        z, distance = coefficients @ design, coefficients - _PRIOR_COEFFICIENTS
        loss = weight @ (np.logaddexp(0, z) - event * z) + _PRIOR_PRECISIONS @ distance**2 / 2
        return loss, design @ (weight * (expit(z) - event)) + _PRIOR_PRECISIONS * distance

    bounds = [(None, None), (0, None), (0, None)]
    return minimize(compute_loss, _PRIOR_COEFFICIENTS, jac=True, bounds=bounds).x
