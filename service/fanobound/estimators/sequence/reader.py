"""Reads an audit's columns as the arrays of a sequence model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fanobound.alignment.feature_set import FeatureSet
from fanobound.alignment.features import Feature, shift_forward
from fanobound.alignment.pairs import Pairs
from fanobound.estimators.sequence.data import SequenceData, SequenceTask
from fanobound.spec.leads import DAY, ZERO, Duration
from fanobound.spec.request import AuditSpec
from fanobound.timeline.positions import compute_median_step, to_local_datetimes, to_tick_count

_WEEK, _YEAR = 7 * DAY, 365.2425 * DAY
_HARMONICS = {DAY: 3, _WEEK: 1, _YEAR: 1}
_MAX_KNOWN_LEVELS = 12


class SequenceReader:
    """The task of the pairs `leads`, which share a target, and its data at any timeline rows."""

    def __init__(
        self,
        leads: Sequence[Pairs],
        observables: Sequence[Feature],
        features: FeatureSet,
        spec: AuditSpec,
    ) -> None:
        first, self._spec = leads[0], spec
        target, self._timeline, timeline = first.target, first.timeline, first.timeline
        # An incident may follow the last row of its series, so no row's label shows it.
        has_own_labels = target.quantity is None and all(p.is_indexed_by_issue for p in leads)
        self._labels = [pairs.outcomes for pairs in leads if has_own_labels]
        self._target = target
        column, delay = target.event.column, spec.get_delay(target.event.column)
        self._step = compute_median_step(timeline)
        self._skips_weekends = any(pairs.lead.unit == "business days" for pairs in leads)
        delay_steps = self.count_steps(delay)
        if spec.has_whole_past:
            # The model scales each series itself, so it takes the first version of each column.
            by_name = {f.name: f for f in reversed(observables)}
            if features.is_outcome_hidden(target, first.lead):
                outcome = next(f for f in features.current_observables if f.name == column)
                by_name[outcome.name], delay_steps = self._lag_one_row(outcome), 1
            observables = [
                f
                for name, f in reversed(by_name.items())
                if name not in (*spec.known_ahead, spec.series)
            ]
        self._numeric = [f for f in observables if not f.is_categorical]
        self._categorical = [f for f in observables if f.is_categorical]
        self._known_ahead = [c for feature in features.known_ahead for c in _list_columns(feature)]
        # Without observables a pair needs no issue row, so its valid row takes that role.
        self._uses_valid_row = not (observables or first.is_indexed_by_issue)
        self._is_scheduled = np.broadcast_to(True, len(timeline))
        if spec.has_whole_past and first.forecasts and first.scored is not first.train:
            schedule = np.logical_and.reduce(first.schedules).astype(np.float16)
            self._is_scheduled = self._align_values(first, schedule) > 0
        self._guidance = [self._read_guidance(pairs, features) for pairs in leads]
        self._is_target = [
            [
                self._align_values(pairs, mask.astype(np.float16)) > 0
                for mask in pairs.train_requirements.values()
            ]
            for pairs in leads
        ]

        grid, names = timeline.grid, [f.name for f in self._numeric]
        has_calendar = spec.has_whole_past and grid.origin.kind != "number"
        step = self._step * grid.step * (_YEAR / 12 if grid.origin.kind == "month" else 1)
        span = step * grid.last_tick / self._step
        self._cycles = [c for c in _HARMONICS if has_calendar and 2 * step < c < span / 1.9]
        lengths = (
            [DAY, 2 * DAY, _WEEK - 2 * DAY * self._skips_weekends] if step < _WEEK else [_YEAR]
        )
        self.task = SequenceTask(
            tuple(0 if self._uses_valid_row else self.count_steps(p.lead) for p in leads),
            names.index(column) if column in names else -1,
            (target.rule.sign if target.rule else 1) * bool(target.event.within),
            tuple(round(n / step) for n in lengths if has_calendar and 3 * step < n < span / 4),
            delay_steps,
        )

    def get_issue_rows(self, pairs: Pairs, rows: np.ndarray) -> np.ndarray:
        """Return the timeline rows at which the model forecasts the pairs at `rows`."""
        return rows if self._uses_valid_row else pairs.issue_lookback.get_source_rows(rows)

    def read_rows(self, rows: np.ndarray) -> SequenceData:
        """Return the data at the ascending timeline `rows`."""
        timeline, grid = self._timeline, self._timeline.grid
        ticks, calendar = timeline.ticks[rows].astype(float), []
        if self._cycles or self._skips_weekends:
            local = to_local_datetimes(grid, timeline.ticks[rows], self._spec.time_zone)
            time, days = local.view(np.int64), local.astype("M8[D]")
            for cycle in self._cycles:
                phase = (2 * np.pi * (time % cycle) / cycle).astype(np.float32)
                calendar += [
                    f(k * phase) for k in range(1, _HARMONICS[cycle] + 1) for f in (np.sin, np.cos)
                ]
            if _WEEK in self._cycles:
                calendar += [np.is_busday(days, day) for day in ("Mon", "Fri", "Sat", "Sun")]
            if self._skips_weekends:
                ticks -= (
                    (days.view(np.int64) - np.busday_count("1970-01-01", days)) * DAY / grid.step
                )

        def stack_columns(columns: list[np.ndarray], dtype: type = float) -> np.ndarray:
            return np.array(columns, dtype).reshape(-1, len(rows))

        keys, blank = sorted(set().union(*self._guidance)), np.full(len(rows), np.nan)
        guidance = [
            stack_columns([g[k][rows] if k in g else blank for k in keys]) for g in self._guidance
        ]
        categories = stack_columns([f.get_values(rows) for f in self._categorical])
        known = (
            f.values[rows] if level is None else f.values[rows] == level
            for f, level in self._known_ahead
        )
        target = self._target
        outcomes = [] if target.quantity is not None else self._labels or [target.current]
        labels = [np.where(o.is_observed[rows], o.is_event[rows], np.nan) for o in outcomes]
        quantity = labels[-1] if target.quantity is None else target.quantity[rows].astype(float)
        return SequenceData(
            timeline.get_series(rows),
            np.floor(ticks / self._step + 0.5).astype(np.int64),
            np.where(np.isinf(quantity), np.nan, quantity),
            stack_columns([f.get_values(rows) for f in self._numeric]),
            np.nan_to_num(categories, nan=-1).astype(np.int32),
            stack_columns(list(known)),
            stack_columns(calendar, np.float32),
            np.array(guidance),
            np.array(
                [
                    stack_columns([m[rows] for m in masks], bool).all(axis=0)
                    for masks in self._is_target
                ]
            ),
            stack_columns(labels[: len(self._labels)]),
            self._is_scheduled[rows],
            self._spec.has_whole_past,
        )

    def count_steps(self, duration: Duration) -> int:
        """Return `duration` in whole time steps: at least 1, unless it is zero."""
        if duration.unit == "business days":
            duration = Duration(duration.amount * DAY, "microseconds")
        steps = round(to_tick_count(self._timeline.grid, duration) / self._step)
        return max(steps, int(duration != ZERO))

    def _lag_one_row(self, feature: Feature) -> Feature:
        values = np.roll(feature.values, 1)
        values[self._timeline.bounds[:-1].clip(max=len(values) - 1)] = np.nan
        return replace(feature, values=values)

    def _align_values(self, pairs: Pairs, values: np.ndarray) -> np.ndarray:
        return values if self._uses_valid_row else shift_forward(pairs.issue_lookback, values)

    def _read_guidance(
        self, pairs: Pairs, features: FeatureSet
    ) -> dict[tuple[str, int], np.ndarray]:
        """Return each column by issue row, under a key that is the same at every lead."""
        counts: Counter[str] = Counter()
        columns = {}
        for feature in features.get_guidance_features(pairs):
            if not (feature.is_categorical and self._spec.has_whole_past):  # The calendar has it.
                counts[feature.name] += 1
                values = feature.values.astype(np.result_type(feature.values, np.float32))
                columns[feature.name, counts[feature.name]] = self._align_values(pairs, values)
        return columns


def _list_columns(feature: Feature) -> list[tuple[Feature, float | None]]:
    """Return `feature` with each level that gets an indicator, or with None if it is numeric."""
    if not feature.is_categorical:
        return [(feature, None)]
    levels, counts = np.unique(
        feature.values[:: 1 + len(feature.values) // 100_000], return_counts=True
    )
    return [
        (feature, level) for level in levels[np.argsort(-counts, kind="stable")[:_MAX_KNOWN_LEVELS]]
    ]
