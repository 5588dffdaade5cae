"""The probability of an event at one lead, from a classifier and a sequence model."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from fanobound.alignment.thresholds import EventRule
from fanobound.estimators.base import FittedModel
from fanobound.estimators.sequence.mixture import LogisticMixture
from fanobound.estimators.task import read_column
from fanobound.forecaster.inputs import InputRows, SeriesScaler
from fanobound.spec.event import Event
from fanobound.spec.leads import ZERO, Duration
from fanobound.tables.values import read_label_column

_MIN_PROBABILITY = 1e-7


@dataclass(frozen=True)
class EventInputs:
    """How one event's inputs and thresholds are read."""

    event_index: int
    """Among the request's events."""
    thresholds: np.ndarray | None
    """By series, the last for a new series; 0.5 for a label. None if a column holds them."""
    scalers: list[SeriesScaler]
    hidden_column: str | None
    """The observable that is the outcome itself at lead 0."""

    def get_event(self, inputs: InputRows) -> Event:
        return inputs.spec.events[self.event_index]

    def read_thresholds(self, inputs: InputRows) -> np.ndarray:
        """Return the threshold at each row; NaN where there is none."""
        if self.thresholds is None:
            return inputs.read_numbers(str(self.get_event(inputs).threshold))
        return inputs.get_series_values(self.thresholds)

    def read_columns(self, inputs: InputRows, rows: np.ndarray, lead: Duration) -> list[np.ndarray]:
        """Return the classifier's columns for the forecasts that are issued at `rows`."""
        event, spec = self.get_event(inputs), inputs.spec
        observables = inputs.list_observables(self.hidden_column, self.scalers)
        columns = [read_column(feature, rows) for feature in observables]
        if self.thresholds is None:
            thresholds = self.read_thresholds(inputs)[rows]
            pairs = zip(observables, columns, strict=True)
            columns += [thresholds, *(c - thresholds for f, c in pairs if f.name == event.column)]
        valid_rows = inputs.find_valid_rows(lead)[rows] if spec.known_ahead else rows
        for feature in map(inputs.read_feature, spec.known_ahead):
            blank = 0 if feature.is_categorical else np.nan
            columns.append(np.where(valid_rows < 0, blank, read_column(feature, valid_rows)))
            if event.within:
                columns.append(read_column(feature, rows))
        return columns or [np.zeros(len(rows))]

    def compute_logits(
        self, inputs: InputRows, rows: np.ndarray, distribution: LogisticMixture
    ) -> np.ndarray:
        """Return the event's log-odds under the `distribution` that is issued at `rows`."""
        operator, thresholds = self.get_event(inputs).operator, self.read_thresholds(inputs)[rows]
        sign, is_strict = 1 if ">" in operator else -1, "=" not in operator
        return to_logits(distribution.compute_exceedance(thresholds, sign, is_strict=is_strict))

    def mask_undefined(self, inputs: InputRows) -> np.ndarray:
        """Return the rows that have no threshold or, with `onset`, are in an event already."""
        event = self.get_event(inputs)
        thresholds = self.read_thresholds(inputs)
        table = inputs.table
        if not (event.onset and event.column in table.schema.names and event.column):
            return np.isnan(thresholds)
        if event.is_label:
            labels = read_label_column(table, event.column, inputs.spec.missing)
            values = inputs.timeline.align_column(labels, event.column)
        else:
            values = inputs.read_numbers(event.column)
        is_event = EventRule(event.operator, np.empty(0), thresholds).is_event(values)
        if (delay := inputs.spec.get_delay(event.column)) != ZERO:
            is_event = inputs.apply_delay(is_event.astype(float), delay) == 1
        return np.isnan(thresholds) | is_event


@dataclass(frozen=True)
class EventModel:
    """A weighted sum of the log-odds of `classifier` and of a sequence model."""

    inputs: EventInputs
    classifier: FittedModel
    coefficients: np.ndarray
    """The intercept, the classifier's weight and the sequence model's."""
    validation_error: float | None = None
    """Its mean loss out of fold, on the audit's scored pairs."""

    def predict_probability(
        self,
        inputs: InputRows,
        rows: np.ndarray,
        lead: Duration,
        distribution: LogisticMixture | None,
    ) -> np.ndarray:
        """Return the probability for each of the issue `rows`; NaN where it is undefined."""
        columns = self.inputs.read_columns(inputs, rows, lead)
        probability = self.classifier.predict_distribution(columns).mean()
        if distribution:
            logits = to_logits(probability), self.inputs.compute_logits(inputs, rows, distribution)
            probability = expit(self.coefficients[0] + self.coefficients[1:] @ np.array(logits))
        return np.where(self.inputs.mask_undefined(inputs)[rows], np.nan, probability)


def to_logits(probability: np.ndarray) -> np.ndarray:
    """Return finite log-odds."""
    return logit(np.clip(probability, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY, dtype=float))
