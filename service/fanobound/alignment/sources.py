"""Readers that align forecasts in any table layout with the timeline."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from fanobound.alignment.columns import get_column_field, get_forecast_columns
from fanobound.alignment.features import shift_backward, shift_forward
from fanobound.alignment.forecast_values import describe_repairs, read_forecast_columns
from fanobound.alignment.long_tables import pivot_to_wide
from fanobound.alignment.time_matching import (
    compute_period_offset,
    has_varying_leads,
    is_between_steps,
    mask_superseded,
    round_down_times,
)
from fanobound.errors import InputError, LimitError, assign_field
from fanobound.schema import Diagnostic
from fanobound.spec.fields import MAX_HORIZONS, as_list
from fanobound.spec.leads import DAY, ZERO, Duration, parse_horizon, parse_lead
from fanobound.spec.model import ForecastSpec
from fanobound.spec.request import AuditSpec
from fanobound.tables.table import Table
from fanobound.timeline.lead_columns import read_leads
from fanobound.timeline.positions import to_duration
from fanobound.timeline.row_keys import RowKeys, read_keys
from fanobound.timeline.series import match_series
from fanobound.timeline.time_columns import read_times
from fanobound.timeline.time_grid import TimeGrid
from fanobound.timeline.timeline import Timeline
from fanobound.timeline.times import Times


class InlineSource:
    """One lead's forecasts, stored on the rows of the outcomes. `field` is their request path.

    They are not cached, so that memory does not grow with the number of horizons.
    """

    def __init__(
        self, model: ForecastSpec, field: str, table: Table, spec: AuditSpec, timeline: Timeline
    ) -> None:
        self.model, self.field, self._table, self._timeline = model, field, table, timeline
        self.unit = table.get_unit(get_forecast_columns(model, table)[0])
        self._missing, self.leads = spec.missing, [_get_single_lead(model, spec)]

    def has_lead(self, lead: Duration) -> bool:
        """Return whether there are forecasts at `lead`."""
        return lead in self.leads

    def read_columns(self, lead: Duration, by_issue: bool) -> Iterator[np.ndarray]:
        """Yield each forecast column by the row that indexes its pair. NaN is no forecast."""
        model, timeline = self.model, self._timeline
        for name, values in read_forecast_columns(self._table, model, self.field, self._missing):
            with assign_field(get_column_field(model, self.field)):
                values = timeline.align_column(values, name)
            if lead != ZERO and by_issue != (model.at == "issue"):
                values = (shift_forward if by_issue else shift_backward)(
                    timeline.build_lookback(lead), values
                )
            yield values

    def compute_unmatched_fraction(self, lead: Duration, by_issue: bool) -> float:
        """Return the fraction of the forecasts that match no outcome."""
        return 0.0

    def find_mismatch(self, lead: Duration) -> InputError | None:
        """Return an error if no forecast at `lead` matches an outcome."""
        if all(np.isnan(column).all() for column in self._read_raw_columns()):
            message = f"Model {self.model.name!r} at horizon {lead.canonical} has only blanks."
            return InputError(message, "empty_column", get_column_field(self.model, self.field))
        return None

    def iter_diagnostics(self) -> Iterator[Diagnostic]:
        """Yield diagnostics on incomplete forecasts."""
        return describe_repairs(self._table, self.model, self.field, self._read_raw_columns())

    def _read_raw_columns(self) -> Iterator[np.ndarray]:
        return (
            values
            for _, values in read_forecast_columns(
                self._table, self.model, self.field, self._missing
            )
        )


class JoinedSource:
    """A long table of series, time, lead and forecast, joined to the outcomes by time."""

    def __init__(
        self,
        model: ForecastSpec,
        field: str,
        table: Table,
        keys: RowKeys,
        spec: AuditSpec,
        timeline: Timeline,
    ) -> None:
        self.model, self.field, self._table, self._timeline = model, field, table, timeline
        self.unit = table.get_unit(get_forecast_columns(model, table)[0])
        self._keys, self._times, self._series = keys, keys.times, keys.series
        self.diagnostics: list[Diagnostic] = []
        self._columns = [
            values for _, values in read_forecast_columns(table, model, field, spec.missing)
        ]
        self._has_forecast = ~np.logical_and.reduce([np.isnan(values) for values in self._columns])
        time_types = [table.get_type(name) for name in as_list(model.time or spec.time)]
        self._has_dates = len(time_types) == 1 and pa.types.is_date(time_types[0])
        self._issued: Times | None = None
        self._lead_codes: np.ndarray | None = None
        if model.issue_time:
            with assign_field(f"{field}.issue_time"):
                self._issued = timeline.grid.align_times(read_times(table, model.issue_time, spec))
        elif model.horizon_column:
            with assign_field(f"{field}.horizon_column"):
                self._lead_codes, self._leads = read_leads(
                    table, model.horizon_column, model.horizon_unit
                )
        else:
            self._leads = [_get_single_lead(model, spec)]

    @property
    def has_varying_leads(self) -> bool:
        """Whether the issue times vary within a step of the outcomes."""
        if self._issued is None:
            return False
        rows = np.flatnonzero(self._has_forecast & self._issued.is_present & self._times.is_present)
        return has_varying_leads(self._issued, self._keys, rows, self._timeline.grid)

    def group_leads(self) -> None:
        """Round the leads up to whole steps, keeping each outcome's latest forecast in a step."""
        if (issued := self._issued) is None:
            return
        grid, rows = self._timeline.grid, np.flatnonzero(self._has_forecast & issued.is_present)
        self._issued = round_down_times(issued, grid)
        if np.array_equal(self._issued.values[rows], issued.values[rows]):
            return
        keys = [self._issued.values, self._times.values, self._series]
        is_old = mask_superseded(issued.values[rows], [k[rows] for k in keys if k is not None])
        self._has_forecast[rows[is_old]] = False
        message = (
            f"Issue times vary, so the leads of {self.model.name!r} are rounded up to the "
            f"outcomes' step of {to_duration(grid, 1).canonical}."
        )
        if is_old.any():
            message += f" {is_old.sum():,} forecasts are replaced by a later one in the same step."
        self.diagnostics.append(Diagnostic(message, "leads_grouped", f"{self.field}.issue_time"))

    @cached_property
    def leads(self) -> list[Duration]:
        """The leads that have forecasts."""
        if self._issued is not None:
            is_complete = self._has_forecast & self._issued.is_present & self._times.is_present
            issued, valid = self._issued.take_rows(is_complete), self._times.take_rows(is_complete)
            with assign_field(f"{self.field}.issue_time"):
                return _infer_leads(issued, valid, self._timeline.grid, self.model)
        if self._lead_codes is None:
            return self._leads
        used = np.unique(self._lead_codes[self._has_forecast & (self._lead_codes >= 0)])
        return [self._leads[index] for index in used if self._leads[index].amount >= 0]

    def has_lead(self, lead: Duration) -> bool:
        if self._issued is None and self._lead_codes is None:
            return lead in self._leads
        return bool(len(self._find_rows(lead)))

    def read_columns(self, lead: Duration, by_issue: bool) -> Iterator[np.ndarray]:
        """Each of the model's columns by the row of its pair, NaN where there is no forecast."""
        rows = self._find_rows(lead)
        timeline_rows = self._locate_rows(lead, rows, by_issue)
        description = f"forecasts from model {self.model.name!r} at horizon {lead.canonical}"
        for values in (column[rows] for column in self._columns):
            with assign_field(f"{self.field}.where"):
                source = self._timeline.find_sources(
                    timeline_rows, values, description, self._table, rows
                )
            yield np.append(values, values.dtype.type(np.nan))[source]

    def compute_unmatched_fraction(self, lead: Duration, by_issue: bool) -> float:
        timeline_rows = self._locate_rows(lead, self._find_rows(lead), by_issue)
        return np.count_nonzero(timeline_rows < 0) / max(len(timeline_rows), 1)

    def find_mismatch(self, lead: Duration) -> InputError | None:
        """Why none of its forecasts at this horizon meets an outcome, if none does."""
        rows = self._find_rows(lead)
        subject = f"Model {self.model.name!r} at horizon {lead.canonical}"
        if not len(rows):
            field = get_column_field(self.model, self.field)
            return InputError(f"{subject} has only blanks.", "empty_column", field)
        if (self._locate_rows(lead, rows, by_issue=False) >= 0).any():
            return None
        if self._series is not None and (self._series[rows] < 0).all():
            message = f"{subject} has no series that the outcomes have: see series."
            message += self._table.describe_reading()
            return InputError(message, "unknown_series", f"{self.field}.series")
        valid = self._get_pair_times(lead, rows, by_issue=False)
        return InputError(
            f"{subject}: 0 of its {len(rows):,} forecasts match any of the "
            f"{len(self._timeline):,} outcomes. One forecast is for time "
            f"{valid.format_time(int(valid.is_present.argmax()))}; one outcome is at "
            f"{self._timeline.describe_row(0)}. Times must be equal to be paired: check them, "
            "their zones, and at.",
            "unmatched_times",
            f"{self.field}.time",
        )

    def iter_diagnostics(self) -> Iterator[Diagnostic]:
        yield from self.diagnostics
        yield from describe_repairs(self._table, self.model, self.field, self._columns)
        name, grid, times = self.model.name, self._timeline.grid, self._times
        is_past = np.zeros(1, bool)
        if self._issued is not None:
            is_past = times.is_present & (self._issued.values > times.values)
        elif self._lead_codes is not None:
            is_past = np.array([*(s.amount < 0 for s in self._leads), False])[self._lead_codes]
        if count := np.count_nonzero(is_past & self._has_forecast):
            message = f"{count:,} forecasts of {name!r} have a negative horizon, and are left out."
            yield Diagnostic(message, "negative_lead", self.field)
        if times.kind == "month" and any(
            self._get_period_offset(lead, self._find_rows(lead)) for lead in self.leads
        ):
            message = (
                f"{name!r} and the outcomes date each quarter or year by different months, so they "
                "are paired by calendar period."
            )
            yield Diagnostic(message, "periods_matched", f"{self.field}.time")
        is_subdaily = times.kind == "timestamp" and grid.step < DAY
        if is_subdaily and self._has_dates and self.model.at != "issue":
            message = (
                f"The times of {name!r} are dates, so each forecast is paired with the outcome at "
                "midnight alone. If it is for the whole day, aggregate the outcomes by date."
            )
            yield Diagnostic(message, "dates_paired_at_midnight", f"{self.field}.time")

    def _find_rows(self, lead: Duration) -> np.ndarray:
        if self._issued is not None:
            expected = self._issued.shift_by(lead).values
            if expected.dtype.kind == "f":
                matches = (
                    np.abs(expected - self._times.values) <= self._timeline.grid.max_rounding_error
                )
            else:
                matches = (expected == self._times.values) & self._times.is_present
        elif self._lead_codes is not None:
            matches = np.isin(
                self._lead_codes,
                [i for i, candidate in enumerate(self._leads) if candidate == lead],
            )
        else:
            matches = np.array(lead in self._leads)
        return np.flatnonzero(matches & self._has_forecast)

    def _get_pair_times(self, lead: Duration, rows: np.ndarray, by_issue: bool) -> Times:
        times, is_issue = self._times.take_rows(rows), self.model.at == "issue"
        if offset := self._get_period_offset(lead, rows):
            times = times.shift_by(Duration(offset, "months"))
        return times.shift_by(lead, is_issue - by_issue)

    def _get_period_offset(self, lead: Duration, rows: np.ndarray) -> int:
        if self._times.kind != "month":
            return 0
        valid = self._times.take_rows(rows).shift_by(lead, self.model.at == "issue")
        return compute_period_offset(valid, self._timeline.grid)

    def _locate_rows(self, lead: Duration, rows: np.ndarray, by_issue: bool) -> np.ndarray:
        series = None if self._series is None else self._series[rows]
        return self._timeline.locate_rows(series, self._get_pair_times(lead, rows, by_issue))


ForecastSource = InlineSource | JoinedSource


def read_sources(
    role: Literal["models", "guidance"],
    table: Table,
    datasets: Mapping[str, Table],
    spec: AuditSpec,
    timeline: Timeline,
) -> dict[str, list[ForecastSource]]:
    """Return the sources of `spec.models` or `spec.guidance`, grouped by model name."""

    def read_aligned_keys(
        source: Table, time: list[str], series: list[str], add_lead: bool
    ) -> RowKeys:
        keys = read_keys(source, spec, time, series, add_lead=add_lead)
        codes = keys.series
        if codes is not None:
            codes = match_series(keys.series_names, timeline.series_names)[codes]
        return RowKeys(timeline.grid.align_times(keys.times), codes, timeline.series_names)

    sources: dict[str, list[ForecastSource]] = {}
    keys_cache: dict[object, RowKeys] = {}
    for index, model in enumerate(getattr(spec, role)):
        field, entries = f"{role}[{index}]", sources.setdefault(model.name, [])
        is_long = model.member_column or model.level_column
        has_separate_keys = (
            model.dataset or model.time or (spec.lead_column and model.at == "issue")
        )
        if not (
            has_separate_keys or is_long or model.series or model.horizon_column or model.issue_time
        ):
            entries.append(InlineSource(model, field, table, spec, timeline))
            continue
        time, series = as_list(model.time or spec.time), as_list(model.series or spec.series)
        source, wide = datasets[model.dataset] if model.dataset else table, model
        cache_key: object = (model.dataset, tuple(time), tuple(series), not has_separate_keys)
        diagnostics: list[Diagnostic] = []
        if is_long:
            (source, wide, diagnostics) = pivot_to_wide(source, model, field, spec)
            cache_key = index
        if cache_key not in keys_cache:
            with assign_field(f"{field}.time"):
                keys_cache[cache_key] = read_aligned_keys(
                    source, time, series, not has_separate_keys
                )
        entries.append(
            joined := JoinedSource(wide, field, source, keys_cache[cache_key], spec, timeline)
        )
        joined.diagnostics += diagnostics
    return sources


def group_varying_leads(sources: list[ForecastSource], spec: AuditSpec, grid: TimeGrid) -> None:
    """Round the leads of all `sources` to whole steps if any vary, so that they stay comparable.

    A request that names a horizon between two steps selects exact leads.
    """
    joined = [source for source in sources if isinstance(source, JoinedSource)]
    if any(source.has_varying_leads for source in joined):
        leads = (lead for horizon in spec.horizon_labels for lead in parse_horizon(horizon))
        if not any(is_between_steps(lead, grid) for lead in leads):
            for source in joined:
                source.group_leads()


def _get_single_lead(model: ForecastSpec, spec: AuditSpec) -> Duration:
    if model.horizon is None:
        return parse_horizon(spec.horizon_labels[0])[0]
    return parse_lead(model.horizon)


def _infer_leads(
    issued: Times, valid: Times, grid: TimeGrid, model: ForecastSpec
) -> list[Duration]:
    leads = valid.values - issued.values
    if len(leads) and (leads < 0).all():
        raise InputError(
            f"Model {model.name!r} has every issue_time after the row's own time, as "
            f"{issued.format_time(0)} is after {valid.format_time(0)}. Swap time and issue_time.",
            "invalid_range",
        )
    unit = {"number": "number", "timestamp": "microseconds", "month": "months"}[valid.kind]
    if valid.kind == "timestamp" and len(leads) and not (leads % DAY).any():
        start, end = issued.dates, valid.dates
        weekdays = np.unique(end.view(np.int64) % 7)
        if len(weekdays) == 5 and np.is_busday(start).all() and np.is_busday(end).all():
            leads, unit = np.busday_count(start, end), "business days"
    distinct = pa.array(leads[leads >= 0]).unique()[: 100 * MAX_HORIZONS].to_pylist()
    durations = {Duration.from_amount(grid.snap_length(lead), unit) for lead in distinct}  # type: ignore[arg-type]
    if len(durations) > MAX_HORIZONS:
        raise LimitError(
            f"Model {model.name!r} has over {MAX_HORIZONS} different leads. Name the horizons.",
            field="horizons",
        )
    return list(durations)
