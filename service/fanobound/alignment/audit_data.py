"""The inputs of an audit, read and validated once."""

from collections.abc import Mapping
from copy import copy
from itertools import chain, product
from math import ceil, floor

import numpy as np

from fanobound.alignment.columns import check_columns, get_column_field
from fanobound.alignment.events import EventTarget
from fanobound.alignment.feature_set import FeatureSet
from fanobound.alignment.forecasts import Forecast, read_forecast
from fanobound.alignment.groups import Groups, read_groups
from fanobound.alignment.magnitudes import check_magnitude
from fanobound.alignment.pairs import Pairs, make_pairs
from fanobound.alignment.revisions import drop_superseded_rows
from fanobound.alignment.row_filters import describe_unmatched_values, filter_table
from fanobound.alignment.schedule import get_tick_range
from fanobound.alignment.sources import ForecastSource, group_varying_leads, read_sources
from fanobound.alignment.targets import ContinuousTarget
from fanobound.errors import InputError, LimitError, assign_field, format_list
from fanobound.losses import CostWeightedError
from fanobound.schema import Diagnostic
from fanobound.spec.fields import MAX_HORIZONS, as_list
from fanobound.spec.leads import ZERO, Duration, Lead, parse_horizon, parse_lead
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import DataUsed
from fanobound.tables.table import Table
from fanobound.timeline.positions import (
    compute_median_step,
    get_period_bounds,
    shift_times,
    to_duration,
    to_tick_count,
)
from fanobound.timeline.row_keys import read_timeline

_HINTS = {
    "no_issue_row": ("horizons", "a horizon must equal the time between two rows"),
    "no_forecast": ("models", "a pair needs a forecast from every model, and two of any quantiles"),
    "outside_period": ("period", "the period must hold some of them"),
    "incomplete_window": ("horizons", "a window may have no gap, so use bd if weekends are absent"),
}
"""For each cause of dropped rows: the request field to change, and a hint."""
SourcesByModel = dict[str, list[ForecastSource]]


class AuditData:
    """The loaded and validated data of an audit, from which pairs are built for any horizon."""

    def __init__(self, spec: AuditSpec, table: Table, datasets: Mapping[str, Table]) -> None:
        check_columns(spec, table, datasets)
        main_name = ", ".join(as_list(getattr(spec, "dataset", None))) or None
        tables = {main_name: table} | {name: datasets[name] for name in spec.other_datasets}
        self.datasets_used = [
            DataUsed(dataset=n, sha256=t.sha256, rows=t.row_count) for n, t in tables.items()
        ]
        selected = filter_table(table, spec.where)
        self._spec, self.table = spec, (table := drop_superseded_rows(selected, spec))
        self.timeline = timeline = read_timeline(table, spec)
        timeline.dropped["outside_where"] = tables[main_name].row_count - selected.row_count
        timeline.dropped["repeated"] += selected.row_count - table.row_count
        self.targets: list[EventTarget] = [
            ContinuousTarget(table, spec, timeline)
            if spec.target
            else EventTarget(event, table, datasets, spec, timeline)
            for event in spec.events
        ]
        self._models = read_sources("models", table, datasets, spec, timeline)
        self._guidance = read_sources("guidance", table, datasets, spec, timeline)
        sources = list(chain(*self._models.values(), *self._guidance.values()))
        group_varying_leads(sources, spec, timeline.grid)
        self._period = get_period_bounds(spec.period, timeline.grid, spec)
        if spec.period and spec.period.last is not None:
            self._period = self._find_last_period(parse_lead(spec.period.last))
        self.horizons = spec.horizon_labels or _list_horizons(self._models or self._guidance)
        with assign_field("horizons"):
            self._leads = {horizon: self._expand_horizon(horizon) for horizon in self.horizons}
        self.leads = list(dict.fromkeys(chain(*self._leads.values())))
        self._check_models()
        with assign_field("group_by"):
            self._groups = read_groups(table, spec, timeline, ZERO) if spec.group_by else None
        group_count = len(self._groups.labels) if self._groups else 1
        self.entry_count = spec.check_size(len(self.horizons), group_count)
        self.features = FeatureSet(table, spec, timeline)
        for feature in self.features.current_observables:
            check_magnitude(feature.values, feature.name, "observables")
        self._table_diagnostics = [
            Diagnostic(("" if name == main_name else f"{name}: ") + d.message, d.code, d.field)
            for name, source in tables.items()
            for d in source.diagnostics
        ]
        for message in describe_unmatched_values(tables[main_name], spec.where):
            self._table_diagnostics.append(Diagnostic(message, "unmatched_value", "where"))

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """What was skipped or assumed while reading the tables."""
        diagnostics = self._table_diagnostics + self.timeline.diagnostics
        diagnostics += chain(*(target.diagnostics for target in self.targets))
        for source in chain(*self._models.values(), *self._guidance.values()):
            diagnostics += source.iter_diagnostics()
        for target in self.targets:
            if ZERO in self.leads and self.features.is_outcome_hidden(target, ZERO):
                message = (
                    f"At lead 0, observable {target.event.column!r} is the outcome itself, so the "
                    "challenger does not see it. If it is known only later, declare its delay."
                )
                diagnostics.append(Diagnostic(message, "observable_is_outcome", "observables"))
        grid = self.timeline.grid
        ticks = self.timeline.ticks
        bounds = np.unique(self.timeline.bounds)
        span = (ticks[bounds[1:] - 1] - ticks[bounds[:-1]]).max()
        if lags := [lag for lag in self._spec.lags if to_tick_count(grid, parse_lead(lag)) > span]:
            message = f"history lists {format_list(lags)}: longer than the record, so always blank."
            diagnostics.append(Diagnostic(message, "lag_too_long", "history"))
        for horizon, leads in self._leads.items():
            if leads[-1].length < parse_horizon(horizon)[1].length:
                message = (
                    f"Horizon {horizon} pools the available leads, up to {leads[-1].canonical}."
                )
                diagnostics.append(Diagnostic(message, "horizon_truncated", "horizons"))
        return diagnostics

    def build_pairs(self, target: EventTarget, horizon: Lead) -> list[Pairs]:
        """Return the pairs of `target` at each lead of `horizon`: one lead, unless it is pooled."""
        spec, leads = self._spec, self._leads[horizon]

        def read_forecasts(models: SourcesByModel, lead: Duration) -> list[Forecast]:
            costs = CostWeightedError(spec.miss_cost)
            return [
                read_forecast(sources, target, lead, self.timeline, costs)
                for sources in _filter_by_event(models, target)
                if any(source.has_lead(other) for source in sources for other in leads)
            ]

        all_pairs = [
            make_pairs(
                self.timeline,
                target,
                lead,
                read_forecasts(self._models, lead),
                read_forecasts(self._guidance, lead),
                self._period,
                has_observables=bool(spec.observables),
                has_inputs=spec.has_inputs,
            )
            for lead in leads
        ]
        return [pairs for pairs in all_pairs if len(pairs.train)] or all_pairs

    def observe_full_state(self) -> tuple["AuditData", AuditSpec]:
        """Return these data and their request, with the full state among the observables."""
        spec, data = self._spec, copy(self)
        observables = list(dict.fromkeys([*(spec.observables or []), *(spec.full_state or [])]))
        data._spec = spec = spec.model_copy(update={"observables": observables})
        data.features = FeatureSet(self.table, spec, self.timeline)
        return data, spec

    def get_groups(self, pairs: Pairs) -> Groups | None:
        """Return the groups of `pairs`, or None without `group_by`."""
        if pairs.is_indexed_by_issue and set(self._spec.group_by) - set(self.table.schema.names):
            return read_groups(self.table, self._spec, self.timeline, pairs.lead)
        return self._groups

    def build_no_pairs_error(self) -> InputError:
        """Return the error to raise if no horizon has a pair, with its most likely cause."""
        sources = chain(*self._models.values(), *self._guidance.values())
        for lead, source in product(self.leads, sources):
            if source.has_lead(lead) and (error := source.find_mismatch(lead)):
                return error
        timeline, pairs = self.timeline, self.build_pairs(self.targets[0], self.horizons[0])[0]
        dropped = timeline.dropped | pairs.count_dropped(pairs.scored.excluded_rows)
        causes = ", ".join(f"{count:,} for {cause}" for cause, count in dropped.items() if count)
        field, hint = _HINTS.get(max(dropped, key=dropped.__getitem__), _HINTS["no_issue_row"])
        step = to_duration(timeline.grid, compute_median_step(timeline)).rounded.canonical
        examples = " and ".join(map(timeline.describe_row, range(min(2, len(timeline)))))
        return InputError(
            f"No horizon has a pair. At horizon {self.horizons[0]}, rows were dropped: {causes}. "
            f"The first rows are at {examples}, and the usual step is {step}; {hint}.",
            "no_pairs",
            field,
        )

    def _find_last_period(self, duration: Duration) -> tuple[float, float]:
        """Return the positions less than `duration` before the newest outcome, up to that one."""
        ticks = self.timeline.ticks
        newest = max(get_tick_range(ticks, t.current.is_observed)[1] for t in self.targets)
        with assign_field("period.last"):
            start = shift_times(self.timeline.grid, np.array([newest]), duration, -1)
        return float(np.floor(start[0] + 1e-6) + 1), float(newest)

    def _expand_horizon(self, horizon: Lead) -> list[Duration]:
        """Return the leads of `horizon`. For a range: the models' leads in it, else all steps."""
        grid, (shortest, longest) = self.timeline.grid, parse_horizon(horizon)
        first, last = to_tick_count(grid, shortest), to_tick_count(grid, longest)
        if shortest == longest:
            return [shortest]
        if sources := self._models or self._guidance:
            available = map(parse_lead, _list_horizons(sources))
            pooled = [s for s in available if shortest.length <= s.length <= longest.length]
            return pooled or [shortest]
        unit = longest.unit
        is_calendar_unit = grid.count_steps(longest) is None and unit in ("months", "business days")
        is_calendar_unit &= shortest == ZERO or shortest.unit == unit
        step = (
            to_tick_count(grid, Duration(1, unit))
            if is_calendar_unit
            else compute_median_step(self.timeline)
        )
        if (last - first) / step >= MAX_HORIZONS:
            raise LimitError(f"Horizon {horizon} pools over {MAX_HORIZONS} leads.")
        counts = range(ceil(first / step - 1e-9), floor(last / step + 1e-9) + 1)
        leads = (
            Duration.from_amount(n, unit) if is_calendar_unit else to_duration(grid, n * step)
            for n in counts
        )
        return list(leads) or [shortest]

    def _check_models(self) -> None:
        all_leads = self.leads
        for name, sources in chain(self._models.items(), self._guidance.items()):
            for target in self.targets:
                entries = [s for s in sources if s.model.is_for_event(target.event)]
                for lead in all_leads if len(entries) > 1 else ():
                    if repeats := [f"{s.field}.horizon" for s in entries if s.has_lead(lead)][1:]:
                        message = f"Model {name!r} has two entries for horizon {lead.canonical}."
                        raise InputError(message, "duplicate_value", repeats[0])
            if not any(source.has_lead(lead) for source in sources for lead in all_leads):
                raise InputError(
                    f"Model {name!r} has no forecast at any of the requested horizons. "
                    f"Its horizons are {format_list(_list_horizons({name: sources}), 20)}.",
                    "missing_lead",
                    "horizons",
                )
        for horizon, leads in self._leads.items():
            for name, sources in self._models.items() if leads[1:] else ():
                served = [any(source.has_lead(lead) for source in sources) for lead in leads]
                if any(served) and not all(served):
                    raise InputError(
                        f"Horizon {horizon} pools lead {leads[served.index(False)].canonical}, "
                        f"which model {name!r} lacks. Pool only leads that all its models have.",
                        "missing_lead",
                        "horizons",
                    )
        if self._spec.observables or self._spec.known_ahead:
            return
        inputs = self._guidance or self._models
        for target, lead in product(self.targets, all_leads):
            if not any(s.has_lead(lead) for s in chain(*_filter_by_event(inputs, target))):
                of_event = f" of event {target.event.name!r}" if self.targets[1:] else ""
                raise InputError(
                    f"No {'guidance' if self._guidance else 'model'} has a forecast{of_event} at "
                    f"horizon {lead.canonical}, and no observables are named. Their horizons are "
                    f"{format_list(_list_horizons(inputs), 20)}.",
                    "missing_lead",
                    "horizons",
                )


def _filter_by_event(models: SourcesByModel, target: EventTarget) -> list[list[ForecastSource]]:
    return [
        [source for source in sources if source.model.is_for_event(target.event)]
        for sources in models.values()
    ]


def _list_horizons(models: SourcesByModel) -> list[Lead]:
    """Return the leads of `models` in ascending order, in the request's notation if it has one."""
    sources = list(chain(*models.values()))
    labels: dict[Duration, Lead] = {
        lead: lead.canonical for source in sources for lead in source.leads
    }
    declared = [source.model.horizon for source in reversed(sources)]
    labels |= {parse_lead(lead): lead for lead in declared if lead is not None}
    if not labels:
        field = get_column_field(sources[0].model, sources[0].field)
        raise InputError("The models' columns hold no forecasts.", "empty_column", field)
    if len(labels) > MAX_HORIZONS:
        message = f"The models have over {MAX_HORIZONS} horizons. Name those to audit."
        raise LimitError(message, field="horizons")
    return [labels[duration] for duration in sorted(labels, key=lambda duration: duration.length)]
