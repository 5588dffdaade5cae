"""Builds the data of a sequence model from input rows, and runs a fitted one on them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fanobound.alignment.features import Feature
from fanobound.estimators.sequence.data import SequenceData
from fanobound.estimators.sequence.mixture import LogisticMixture
from fanobound.estimators.sequence.model import CONTEXT_ROWS, SequenceModel
from fanobound.forecaster.inputs import InputRows
from fanobound.timeline.timeline import mask_ranges


@dataclass(frozen=True)
class SequenceInputs:
    """The columns of a sequence model whose leads are `leads` steps."""

    inputs: InputRows
    observables: list[Feature]
    leads: tuple[int, ...]

    @classmethod
    def from_rows(
        cls, inputs: InputRows, hidden_column: str | None, leads: tuple[int, ...]
    ) -> Self:
        """Return the columns. `hidden_column`, the outcome at lead 0, is read one row late."""
        spec = inputs.spec
        if not spec.has_whole_past:
            return cls(inputs, inputs.list_observables(hidden_column, []), leads)
        features = inputs.list_observables(hidden_column, [])
        if hidden_column:
            feature = inputs.read_feature(hidden_column)
            is_first = np.diff(inputs.series, prepend=-1) != 0
            values = np.where(is_first, np.nan, np.roll(feature.values, 1))
            features.append(replace(feature, values=values))
        excluded = (*spec.known_ahead, spec.series)
        return cls(inputs, [f for f in features if f.name not in excluded], leads)

    def read_rows(self, rows: np.ndarray) -> tuple[SequenceData, np.ndarray]:
        """Return the data at the ascending `rows`, without outcomes, and each row's index in it.

        The model reads the calendar at the valid time, so a blank row is added where that has none.
        """
        inputs, axis, timeline = self.inputs, self.inputs.schema.axis, self.inputs.timeline
        series = inputs.series[rows]
        steps = axis.to_steps(timeline.grid.to_times(timeline.ticks[rows]))
        indices = np.arange(len(rows))
        if axis.cycles:
            series, steps, indices = _add_valid_steps(series, steps, self.leads)

        def stack_columns(columns: list[np.ndarray]) -> np.ndarray:
            stacked = np.full((len(columns), len(steps)), np.nan)
            for target, column in zip(stacked, columns, strict=True):
                target[indices] = column
            return stacked

        known_ahead = []
        for name in inputs.spec.known_ahead:
            values = inputs.read_feature(name).values[rows]
            codes = inputs.encoders[name].common_codes
            known_ahead += [values == code for code in codes] or [values]
        numbers, categories = (
            stack_columns(
                [f.get_values(rows) for f in self.observables if f.is_categorical == flag]
            )
            for flag in (False, True)
        )
        is_target = np.zeros((1, len(steps)), bool)
        is_target[:, indices] = True
        return SequenceData.from_arrays(
            np.full(len(steps), np.nan),
            series=series,
            step=steps,
            observables=numbers,
            categories=np.nan_to_num(categories, nan=-1).astype(np.int32),
            known_ahead=stack_columns(known_ahead),
            calendar=axis.compute_calendar(steps, inputs.spec.time_zone),
            is_target=is_target,
            has_memory=inputs.spec.has_whole_past,
        ), indices


@dataclass(frozen=True)
class SavedSequenceModel:
    """A sequence model, with the column that it may not see at the issue row."""

    model: SequenceModel
    hidden_column: str | None

    def predict_distributions(self, inputs: InputRows, rows: np.ndarray) -> list[LogisticMixture]:
        """Return, for each lead, the forecasts that are issued at the ascending `rows`."""
        leads = self.model.linear.task.leads
        bounds = inputs.timeline.bounds
        series = inputs.series[rows]
        starts = np.maximum(rows - CONTEXT_ROWS, bounds[series])
        # Rows may be denser than steps, so twice as many are read.
        stops = np.minimum(rows + 2 * max(leads) + 1, bounds[series + 1])
        context = starts[0] + np.flatnonzero(
            mask_ranges(starts - starts[0], stops - starts[0], stops[-1] - starts[0])
        )
        data, indices = SequenceInputs.from_rows(inputs, self.hidden_column, leads).read_rows(
            context
        )
        return self.model.predict_distribution(data, indices[context.searchsorted(rows)])


def _add_valid_steps(
    series: np.ndarray, steps: np.ndarray, leads: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the series and steps with each row's valid steps, and the new index of each row."""
    first_step = steps.min()
    keys = (series.astype(np.int64) << 40) + (steps - first_step)
    run_ends = np.flatnonzero(np.append(np.diff(keys) > 1, True))
    steps_to_gap = np.repeat(keys[run_ends], np.diff(run_ends, prepend=-1)) - keys
    near_gap = np.flatnonzero(steps_to_gap < max(leads))
    added = np.unique(
        np.concatenate([keys[near_gap[steps_to_gap[near_gap] < lead]] + lead for lead in leads])
    )
    added = added[keys.take(keys.searchsorted(added), mode="clip") != added]
    merged = np.insert(keys, keys.searchsorted(added), added)
    indices = np.arange(len(keys)) + added.searchsorted(keys)
    return merged >> 40, (merged & (2**40 - 1)) + first_step, indices
