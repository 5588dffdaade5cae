"""The binary target: whether an event is in progress at each row, or follows it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fanobound.alignment.delays import find_latest_known
from fanobound.alignment.episodes import Episodes
from fanobound.alignment.features import read_quantity, shift_backward
from fanobound.alignment.incidents import read_incidents
from fanobound.alignment.magnitudes import check_magnitude
from fanobound.alignment.thresholds import EventRule, check_event_fraction, read_rule
from fanobound.alignment.windows import compute_window_outcomes, detect_gaps
from fanobound.errors import InputError, assign_field
from fanobound.schema import Diagnostic
from fanobound.spec.event import Event
from fanobound.spec.leads import ZERO, Duration, parse_lead
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import Threshold
from fanobound.tables.table import Table
from fanobound.tables.values import read_label_column
from fanobound.timeline.positions import (
    compute_median_step,
    find_rows_after,
    find_rows_from,
    shift_times,
    to_tick_count,
)
from fanobound.timeline.timeline import Timeline, mask_ranges


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Boolean arrays by timeline row: the label, and whether it is observed."""

    is_event: np.ndarray
    is_observed: np.ndarray

    @cached_property
    def event_rows(self) -> np.ndarray:
        """The ascending indices of the event rows."""
        return np.flatnonzero(self.is_event)


class EventTarget:
    """One event of the request, with its labels, threshold and episodes in the data."""

    def __init__(
        self,
        event: Event,
        table: Table,
        datasets: Mapping[str, Table],
        spec: AuditSpec,
        timeline: Timeline,
    ) -> None:
        self.event, self._timeline = event, timeline
        self._table, self._missing = table, spec.missing
        self._field = field = next(
            f for f, e in spec.events_by_field.items() if e.name == event.name
        )
        with assign_field(f"{field}.slack"):
            self.slack = to_tick_count(timeline.grid, parse_lead(event.slack))
        with assign_field(f"{field}.merge"):
            self._merge_gap = to_tick_count(timeline.grid, parse_lead(event.merge))
        self.rule: EventRule | None = None
        self.diagnostics: list[Diagnostic] = []
        self._incidents: Episodes | None = None
        self._has_gap, self._is_regular = np.empty(0, bool), True
        if event.within or event.dataset:
            self._has_gap, self._is_regular = detect_gaps(timeline)
        with assign_field(f"{field}.{'start' if event.dataset else 'column'}"):
            source = datasets[event.dataset] if event.dataset else None
            self.current = (
                self._read_column_outcomes()
                if source is None
                else self._read_incident_outcomes(source, spec)
            )
        """Whether the event is in progress at each row."""
        self.latest_known = self.current
        """The same, as far as it is known at each row's time."""
        if (delay := spec.get_delay(event.column)) != ZERO:
            latest = find_latest_known(timeline, delay)
            self.latest_known = Outcomes(
                *(
                    shift_backward(latest, mask, False)
                    for mask in (self.current.is_event, self.current.is_observed)
                )
            )

    @cached_property
    def quantity(self) -> np.ndarray | None:
        """The thresholded values by timeline row, or None for a label. Read on first use."""
        return self._read_quantity() if self.rule else None

    @property
    def unit(self) -> str:
        """The unit that the table declares for the event's column, or an empty string."""
        return self._table.get_unit(self.event.column) if self.event.column else ""

    def read_values(self) -> np.ndarray:
        """Return the event's quantity, or else its label, by timeline row. NaN is unknown."""
        if self.rule:
            return self._read_quantity()
        return np.where(self.current.is_observed, self.current.is_event, np.float32("nan"))

    @cached_property
    def runs(self) -> Episodes:
        """The uninterrupted runs of the event."""
        if self._incidents:
            return self._incidents
        return Episodes.from_rows(self._timeline, self.current.event_rows, self.current.is_observed)

    @cached_property
    def episodes(self) -> Episodes:
        """The runs, joined across gaps of at most `event.merge`."""
        return (
            self.runs.merge_gaps(self._merge_gap)
            if self._merge_gap or self._incidents
            else self.runs
        )

    @property
    def thresholds(self) -> list[Threshold]:
        """The thresholds, as a result reports them."""
        return (
            self.rule.to_thresholds(self.event.name, self._timeline.series_names)
            if self.rule
            else []
        )

    def is_indexed_by_issue(self, lead: Duration) -> bool:
        """Return whether pairs at `lead` are indexed by issue row, as outcomes may have no row."""
        return lead != ZERO and (self.event.within or not self._is_regular)

    def compute_outcomes(self, lead: Duration) -> Outcomes:
        """Return the outcomes at `lead`, by the row that indexes each pair."""
        timeline = self._timeline
        if not self.is_indexed_by_issue(lead):
            return self.current
        if self._incidents is None:
            return Outcomes(
                *compute_window_outcomes(
                    timeline, lead, self.current.is_event, self.current.is_observed, self._has_gap
                )
            )
        incidents = self._incidents
        rows = incidents.find_covering_rows(
            timeline, lead, 0, by_issue=True, within=self.event.within
        )
        is_event, last = mask_ranges(*rows, len(timeline)), timeline.ticks[timeline.bounds[1:] - 1]
        is_observed = shift_times(timeline.grid, timeline.ticks, lead) <= timeline.repeat_by_series(
            last
        )
        if self.event.within:
            # A machine's failure, its last incident, is often logged after its last reading.
            is_final = (np.diff(incidents.series, append=-1) != 0) & (
                incidents.end >= last[incidents.series]
            )
            is_observed |= mask_ranges(rows[0][is_final], rows[1][is_final], len(timeline))
        return Outcomes(is_event & is_observed, is_observed)

    def describe_event(self) -> str:
        """Return the event's definition as text."""
        event, rule = self.event, self.rule
        if rule is None:
            text = "an incident" if event.dataset else f"{event.column} is true"
        elif rule.is_shared:
            text = f"{event.column} {event.operator} {rule.levels[0]:.6g}"
        else:
            level = event.threshold if isinstance(event.threshold, str) else None
            text = f"{event.column} {event.operator} " + (level or "each series' own threshold")
        text += " at any time within the horizon" if event.within else ""
        text += ", unless it has begun at issue time" if event.onset else ""
        return f"{event.name} ({text})" if event.name else text

    def _read_quantity(self) -> np.ndarray:
        name = self.event.column or ""
        values = read_quantity(self._table, name, self._missing)
        check_magnitude(values, name, f"{self._field}.column")
        return self._timeline.align_column(values, name)

    def _read_column_outcomes(self) -> Outcomes:
        event, table, timeline = self.event, self._table, self._timeline
        name = event.column or ""
        if not self._is_regular:
            raise InputError(
                "With within, the rows need a regular time step, since a gap may hide an event. "
                "If no gap does, list the events in a separate table, and set event.dataset.",
                "irregular_time_step",
                f"{self._field}.within",
            )
        if event.is_label:
            values = timeline.align_column(read_label_column(table, name, self._missing), name)
        else:
            values = self._read_quantity()
        is_observed = ~np.isnan(values)
        if not is_observed.any():
            raise InputError(
                f"Column {name!r} has no values, so there are no outcomes.", "empty_column"
            )
        if event.is_label:
            return Outcomes(values == 1, is_observed)
        self.rule = rule = read_rule(event, self._field, values, table, self._missing, timeline)
        if (lacks_threshold := is_observed & np.isnan(rule.row_thresholds)).any():
            is_observed = is_observed & ~lacks_threshold
            cause = ", since their series is too short or constant" * (event.threshold is None)
            message = (
                f"{lacks_threshold.sum():,} rows have no threshold{cause}, and so no outcome; "
                f"the first is at {timeline.describe_row(int(lacks_threshold.argmax()))}."
            )
            self.diagnostics.append(Diagnostic(message, "no_threshold", f"{self._field}.threshold"))
        is_event = rule.is_event(values)
        self.diagnostics += check_event_fraction(
            event, self._field, is_event.sum(), is_observed.sum()
        )
        return Outcomes(is_event, is_observed)

    def _read_incident_outcomes(self, table: Table, spec: AuditSpec) -> Outcomes:
        timeline = self._timeline
        step = compute_median_step(self._timeline) if self._is_regular else 0
        incidents, self.diagnostics = read_incidents(
            self.event, self._field, table, spec, timeline, step
        )
        if self.event.within or not self._is_regular:
            self._incidents = incidents
        starts = find_rows_from(timeline, incidents.series, incidents.start)
        stops = find_rows_after(timeline, incidents.series, incidents.end)
        order = np.argsort(starts, kind="stable")
        is_event = mask_ranges(starts[order], stops[order], len(timeline))
        return Outcomes(is_event, np.ones(len(timeline), bool))
