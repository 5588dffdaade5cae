"""The search for lags that would lower the error."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fanobound.advice.ablation import WeightedRows
from fanobound.advice.baseline import BaselineRegression
from fanobound.advice.regression import StepwiseRegression
from fanobound.advice.terms import ColumnTerms, Reader, Term
from fanobound.alignment.features import Feature
from fanobound.alignment.pairs import Pairs
from fanobound.spec.fields import MAX_VARIABLES
from fanobound.spec.leads import Duration, parse_lead
from fanobound.spec.request import AuditSpec
from fanobound.timeline.positions import compute_median_step, to_duration
from fanobound.timeline.timeline import Timeline

_LAG_STEPS = dict.fromkeys([1, 2, 3, 4, 6, 12, 24, 7, *range(1, 33), 48, 64, 96, 128, 168, 256])
"""The lags to try, in time steps, in descending order of prior probability."""
_MAX_CANDIDATES = 200
"""Bounds the number of lags times the number of observables."""
_MAX_LAGS = 4


@dataclass(frozen=True, eq=False)
class Lag:
    """One observable, `span` before the issue time."""

    column: ColumnTerms
    span: Duration
    earlier: Reader
    """The row one span before each issue row, or -1."""

    def to_variable(self, timeline: Timeline) -> Feature:
        return self.column.variable.apply_lag(timeline.build_lookback(self.span), self.span)

    def build_terms(self) -> list[Term]:
        """Return terms for the lagged value and for its absolute change since then."""
        column, earlier = self.column, self.earlier
        values = column.variable.values
        basic_terms = column.build_basic_terms(
            lambda rows: np.where(earlier(rows) < 0, np.nan, values[earlier(rows)])
        )
        if column.variable.is_categorical:
            return basic_terms[:4]
        lagged, current = basic_terms[0].evaluate_rows, column.basic_terms[0].evaluate_rows
        return [*basic_terms, Term(lambda rows: np.abs(current(rows) - lagged(rows)))]


def list_candidate_lags(baseline: BaselineRegression) -> list[Lag]:
    """Return the lags that the request could add and that at least half of the pairs have."""
    spec, pairs = baseline.ablation.spec, baseline.ablation.pairs
    columns = [c for c in baseline.columns if c.variable.lag is None and c.basic_terms]
    has_lags = (spec.time or spec.row_order) and not spec.has_whole_past
    if not (has_lags and columns and _count_allowed_lags(spec)):
        return []
    declared = set(map(parse_lead, spec.lags))
    spans = [span for span in _list_spans(pairs) if span not in declared]
    lags = []
    for span in spans[: max(_MAX_LAGS, _MAX_CANDIDATES // len(columns))]:
        earlier = Term(partial(_find_earlier_rows, pairs.timeline, span)).evaluate_rows
        if np.mean(earlier(baseline.ablation.train) >= 0) >= 0.5:
            lags += [Lag(column, span, earlier) for column in columns]
    return lags


def select_lags(
    baseline: BaselineRegression, lags: list[Lag]
) -> tuple[tuple[Lag, ...], StepwiseRegression]:
    """Return the lags that a stepwise regression selects, or else the first, and that model."""
    lag_of = {term: lag for lag in lags for term in lag.build_terms()}
    max_count = _count_allowed_lags(baseline.ablation.spec)
    regression = baseline.regression.select_terms(list(lag_of), max_count, batch_size=1)
    if regression is baseline.regression:
        regression = regression.add_terms(list(lag_of)[:1])
    selected = dict.fromkeys(lag_of[term] for term in regression.terms if term in lag_of)
    return tuple(selected), regression


def _count_allowed_lags(spec: AuditSpec) -> int:
    """Return how many lags can be added without exceeding `MAX_VARIABLES`."""
    max_count = (MAX_VARIABLES - len(spec.full_state or [])) // len(spec.observables or [""])
    return min(_MAX_LAGS, max_count - 1 - len(spec.lags))


def _find_earlier_rows(timeline: Timeline, span: Duration, rows: WeightedRows) -> np.ndarray:
    """Return `Timeline.build_lookback` for `rows` only."""
    times = timeline.grid.to_times(timeline.ticks[rows.issue]).shift_by(span, -1)
    return timeline.locate_rows(timeline.get_series(rows.issue).astype(np.int32), times)


def _list_spans(pairs: Pairs) -> list[Duration]:
    """Return `_LAG_STEPS` as durations, up to a tenth of the timeline."""
    timeline = pairs.timeline
    time_step = compute_median_step(timeline)
    steps = [step for step in _LAG_STEPS if step * time_step <= timeline.grid.last_tick / 10]
    if pairs.lead.unit == "business days":
        return [Duration.from_amount(step, "business days") for step in steps]
    return [to_duration(timeline.grid, step * time_step) for step in steps]
