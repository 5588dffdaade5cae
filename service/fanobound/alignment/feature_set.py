"""The features that the challenger may use."""

from dataclasses import replace

import numpy as np

from fanobound.alignment.events import EventTarget
from fanobound.alignment.features import Feature, apply_precision, read_feature
from fanobound.alignment.forecasts import MIN_PLAUSIBLE_ERROR, Forecast
from fanobound.alignment.pairs import Pairs
from fanobound.alignment.series_scaling import scale_from_thresholds, standardize_by_series
from fanobound.errors import assign_field
from fanobound.runtime.threads import map_in_threads
from fanobound.spec.leads import ZERO, Duration, parse_lead
from fanobound.spec.request import AuditSpec
from fanobound.tables.table import Table
from fanobound.timeline.positions import find_rows_after
from fanobound.timeline.timeline import Timeline


class FeatureSet:
    """The features of an audit. Each column is read once, for all events and horizons."""

    def __init__(self, table: Table, spec: AuditSpec, timeline: Timeline) -> None:
        self._table, self._spec, self._timeline = table, spec, timeline
        observables, full_state = spec.observables or [], spec.full_state or []
        fields = dict.fromkeys(full_state, "full_state") | dict.fromkeys(observables, "observables")

        def read_feature_column(name: str) -> Feature:
            with assign_field(fields.get(name, "candidates")):
                return read_feature(table, name, spec, timeline)

        names = dict.fromkeys([*observables, *full_state, *spec.candidates])
        by_name = {feature.name: feature for feature in map_in_threads(read_feature_column, names)}
        self.current_observables = [by_name[name] for name in observables]
        with assign_field("history"):
            self._lags = [(timeline.build_lookback(lag), lag) for lag in map(parse_lead, spec.lags)]
        self._observables: dict[tuple, list[Feature]] = {}
        with assign_field("known_ahead"):
            prompt = spec.model_copy(update={"delay": None})
            self.known_ahead = [read_feature(table, n, prompt, timeline) for n in spec.known_ahead]
        self.candidates = [by_name[name] for name in spec.candidates]
        self.hidden_state = [by_name[name] for name in full_state if name not in observables]
        """The rest of the full state."""

    def read_unrounded(self) -> list[Feature]:
        """Return the observables at issue time, without the rounding of `precision`."""
        if self._spec.precision is None:
            return self.current_observables
        overrides = {"precision": None, "estimator": "auto", "full_state": None}
        spec = self._spec.model_copy(update=overrides)
        return [
            read_feature(self._table, v.name, spec, self._timeline)
            for v in self.current_observables
        ]

    def is_outcome_hidden(self, target: EventTarget, lead: Duration) -> bool:
        """Return whether the event's column is observed but is the outcome itself at `lead`."""
        spec, column = self._spec, target.event.column or ""
        is_outcome = lead == ZERO == spec.get_delay(column) and spec.get_precision(column) is None
        return is_outcome and bool(spec.models) and column in (spec.observables or [])

    def get_observables(self, target: EventTarget, lead: Duration) -> list[Feature]:
        """Return the observables and their lags, to be read at a pair's issue row.

        Events share one list unless their thresholds differ by series.
        """
        rule, quantities = target.rule, {target.event.column or ""}
        hidden = target.event.column if self.is_outcome_hidden(target, lead) else None
        key = target if rule and not rule.is_shared else None, hidden
        if key not in self._observables:
            current = self.current_observables + self._scale_by_series(
                self.current_observables, quantities, target
            )
            visible = [v for v in current if v.name != hidden]
            if hidden and not visible:
                visible = [Feature(hidden, np.zeros(len(self._timeline), np.float32))]
            self._observables[key] = visible + [
                v.apply_lag(*lag) for lag in self._lags for v in current
            ]
        return self._observables[key]

    def get_forecast_features(self, pairs: Pairs) -> list[Feature]:
        """Return the features that are read at the row that indexes a pair.

        At an issue row, `known_ahead` adds its value at the valid time and its sum up to that.
        """
        features = self.get_guidance_features(pairs)
        for feature in self.known_ahead:
            features.append(feature)
            if pairs.is_indexed_by_issue:
                rows, timeline = np.arange(len(self._timeline)), self._timeline
                valid = pairs.get_valid_positions(rows)
                stops = find_rows_after(timeline, timeline.get_series(rows), valid)
                features.append(replace(feature, values=feature.values[stops - 1]))
                sums = np.nancumsum(feature.values, dtype=float)
                features.append(Feature(feature.name, sums[stops - 1] - sums))
        return features

    def get_guidance_features(self, pairs: Pairs) -> list[Feature]:
        """Return the guidance or, if the request names no inputs, the models' forecasts."""
        spec = self._spec
        forecasts = pairs.guidance if spec.has_inputs else _drop_outcome_copies(pairs)
        features = [apply_precision(Feature(f.name, f.values), spec) for f in forecasts]
        quantities = {f.name for f in forecasts if f.model.kind == "value"}
        features += self._scale_by_series(features, quantities, pairs.target)
        for guidance in pairs.guidance:
            if guidance.model.kind != "value" and spec.get_precision(guidance.name) is None:
                features += _compute_mean_and_std(guidance)
        if spec.observables and pairs.forecasts and pairs.scored is not pairs.train:
            # A model that runs at one hour of the day knows that hour, so the challenger must too.
            is_scheduled = np.logical_and.reduce(pairs.schedules)
            if not is_scheduled.all():
                features.append(Feature("schedule", is_scheduled.astype(np.float32), True))
        return features

    def _scale_by_series(
        self, features: list[Feature], quantities: set[str], target: EventTarget
    ) -> list[Feature]:
        """Return `features` standardized within each series, if a model knows its series.

        A threshold by series implies that it does. `quantities` names the features to which the
        event's threshold applies.
        """
        spec, timeline, rule = self._spec, self._timeline, target.rule
        thresholds = rule.row_thresholds if rule and not rule.is_shared else None
        if thresholds is None and not spec.observes_series:
            return []
        scaled = (
            scale_from_thresholds(feature, timeline, thresholds)
            if thresholds is not None and feature.name in quantities
            else standardize_by_series(feature, timeline)
            for feature in features
            if not feature.is_categorical and spec.get_precision(feature.name) is None
        )
        return [feature for feature in scaled if feature]


def _drop_outcome_copies(pairs: Pairs) -> list[Forecast]:
    """Return the forecasts without copies of the outcome, which make all others improvable."""
    train, min_error_count = pairs.train, MIN_PLAUSIBLE_ERROR * len(pairs.train.event_rows)
    if len(pairs.forecasts) < 2:
        return pairs.forecasts
    event = train.take_values(pairs.outcomes.is_event)
    plausible = [
        f
        for f in pairs.forecasts
        if np.count_nonzero(train.take_values(f.alert) != event) >= min_error_count
    ]
    return plausible or pairs.forecasts


def _compute_mean_and_std(guidance: Forecast) -> list[Feature]:
    """Return the members' mean and standard deviation, which are informative even where no member
    reaches a rare event.
    """
    if guidance.read_members is None:
        return []
    count = total = squares = np.zeros(1)
    for member in guidance.read_members():
        filled = np.nan_to_num(member.astype(float))
        count, total, squares = count + ~np.isnan(member), total + filled, squares + filled**2
    count = np.where(count, count, np.nan)
    std = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    return [Feature(guidance.name, total / count), Feature(guidance.name, std)]
