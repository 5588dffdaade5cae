"""The pairs of one event and lead: the inputs at issue time, and the outcome."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from fanobound.alignment.events import EventTarget, Outcomes
from fanobound.alignment.features import shift_backward
from fanobound.alignment.forecasts import Forecast
from fanobound.alignment.schedule import get_tick_range, infer_schedule
from fanobound.alignment.subsets import Subset
from fanobound.alignment.time_matching import round_up_lead
from fanobound.spec.leads import ZERO, Duration
from fanobound.timeline.positions import shift_times
from fanobound.timeline.timeline import Lookback, Timeline

Requirements = dict[str, np.ndarray]
"""Masks of the rows that meet each requirement, keyed by the cause reported for other rows."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """The pairs at one lead, indexed by timeline row: the valid row, or the issue row if
    `is_indexed_by_issue`.
    """

    timeline: Timeline
    lead: Duration
    target: EventTarget
    outcomes: Outcomes
    issue_lookback: Lookback
    forecasts: list[Forecast]
    guidance: list[Forecast]
    period: tuple[float, float]
    """The first and last positions of the rows that may be scored."""
    pair_requirements: Requirements
    train_requirements: Requirements
    score_requirements: Requirements
    """The three sets of requirements are cumulative."""

    @property
    def is_indexed_by_issue(self) -> bool:
        """Whether a pair is indexed by its issue row."""
        return self.target.is_indexed_by_issue(self.lead)

    @cached_property
    def train(self) -> Subset:
        """The challenger's training pairs, whether or not a model has a forecast."""
        return self.select_rows(_intersect_masks(self.is_paired, *self.train_requirements.values()))

    @cached_property
    def scored(self) -> Subset:
        """The pairs on which the models are scored."""
        mask = _intersect_masks(self.train.mask, *self.score_requirements.values())
        return self.train if mask is self.train.mask else self.select_rows(mask)

    def select_rows(self, rows: np.ndarray) -> Subset:
        """Return the subset of `rows`, a mask or ascending indices."""
        return Subset(self.timeline, self.outcomes, self.lead, rows)

    def count_dropped(self, rows: np.ndarray) -> dict[str, int]:
        """Return how many of `rows` are not scored, counting each under its first cause."""
        causes = {}
        # Count outside_period first, so that the other counts refer to the period.
        requirements = self.pair_requirements | self.train_requirements | self.score_requirements
        for cause, mask in sorted(
            requirements.items(), key=lambda item: item[0] != "outside_period"
        ):
            is_met = mask[rows]
            causes[cause], rows = len(rows) - int(np.count_nonzero(is_met)), rows[is_met]
        return causes

    def get_valid_positions(self, rows: np.ndarray) -> np.ndarray:
        """Return the valid time positions of `rows`; for a window, its end."""
        ticks = self.timeline.ticks[rows]
        return (
            shift_times(self.timeline.grid, ticks, self.lead) if self.is_indexed_by_issue else ticks
        )

    def get_issue_positions(self, rows: np.ndarray) -> np.ndarray:
        """Return the issue time positions of `rows`."""
        ticks = self.timeline.ticks[rows]
        return (
            ticks
            if self.is_indexed_by_issue
            else shift_times(self.timeline.grid, ticks, self.lead, -1)
        )

    @cached_property
    def is_paired(self) -> np.ndarray:
        """The mask of the pairs, disregarding missing forecasts and the period."""
        return reduce(np.logical_and, self.pair_requirements.values())

    @cached_property
    def schedules(self) -> list[np.ndarray]:
        """For each model, the mask of the rows at which it is scheduled to forecast."""
        issue_offset = ZERO if self.is_indexed_by_issue else self.lead
        event = self.outcomes.is_event
        return [
            infer_schedule(self.timeline, f.has_forecast, self.is_paired, event, issue_offset)
            for f in self.forecasts
        ]

    @cached_property
    def due_masks(self) -> list[np.ndarray]:
        """For each model, the pairs on its schedule, in every series and through the period."""
        (first, last), ticks = self._due_bounds, self.timeline.ticks
        possible = _intersect_masks(self.is_paired, (ticks >= first) & (ticks <= last))
        return [_intersect_masks(possible, schedule) for schedule in self.schedules]

    @property
    def missing_guidance_count(self) -> int:
        """The number of scored pairs that lack some guidance."""
        is_missing = [
            np.isnan(self.scored.take_values(guidance.values)) for guidance in self.guidance
        ]
        return int(np.count_nonzero(np.any(is_missing, axis=0)))

    @cached_property
    def _due_bounds(self) -> tuple[float, float]:
        """The period, with an open end replaced by the first or last forecast of any model."""
        forecast_bounds = get_tick_range(
            self.timeline.ticks, reduce(np.logical_or, (f.has_forecast for f in self.forecasts))
        )
        first, last = np.where(np.isfinite(self.period), self.period, forecast_bounds).tolist()
        return first, last

    @cached_property
    def covering_ranges(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The row ranges whose alerts would cover each episode's onset, and each run."""
        target, within = self.target, self.target.event.within
        return [
            episodes.find_covering_rows(
                self.timeline,
                self.lead,
                target.slack,
                by_issue=self.is_indexed_by_issue,
                within=within,
            )
            for episodes in (target.episodes.to_onsets(), target.runs)
        ]


def _intersect_masks(rows: np.ndarray, *requirements: np.ndarray) -> np.ndarray:
    """Return the intersection, or `rows` itself if equal: a mask of a huge table takes 0.1 GB."""
    remaining = reduce(np.logical_and, requirements, rows)
    return rows if np.count_nonzero(remaining) == np.count_nonzero(rows) else remaining


def make_pairs(
    timeline: Timeline,
    target: EventTarget,
    lead: Duration,
    forecasts: list[Forecast],
    guidance: list[Forecast],
    period: tuple[float, float],
    *,
    has_observables: bool,
    has_inputs: bool,
) -> Pairs:
    """Return the pairs of `target` at `lead`. `period` bounds the scored valid time positions.

    The flags say whether the request has observables, and whether it has observables or guidance.
    """
    by_issue, outcomes = target.is_indexed_by_issue(lead), target.compute_outcomes(lead)
    now, latest = target.current, target.latest_known
    # A forecast may be issued between two rows. Without one, such a horizon is a mistake.
    issue_lag = round_up_lead(lead, timeline.grid) if forecasts or guidance else lead
    issue = timeline.build_lookback(ZERO if by_issue else issue_lag)
    pair_requirements = {"no_outcome": outcomes.is_observed}
    if by_issue:
        pair_requirements = {
            "no_outcome": now.is_observed | outcomes.is_observed,
            "incomplete_window": outcomes.is_observed,
        }
    if target.event.onset:
        pair_requirements["no_issue_row"] = shift_backward(issue, latest.is_observed, False)
        pair_requirements["already_in_event"] = ~shift_backward(issue, latest.is_event, False)
    elif has_observables and not by_issue:
        pair_requirements["no_issue_row"] = issue.exists
    train_requirements = {}
    if guidance:
        # Rows without guidance would only displace the training rows that show its effect.
        train_requirements["no_guidance"] = reduce(
            np.logical_or, (f.has_forecast for f in guidance + forecasts)
        )

    score_requirements = {}
    if np.isfinite(period).any():
        ends = np.array(period)
        if by_issue:
            ends[np.isfinite(ends)] = shift_times(timeline.grid, ends[np.isfinite(ends)], lead, -1)
        period = ends[0], ends[1]
        score_requirements["outside_period"] = (timeline.ticks >= ends[0]) & (
            timeline.ticks <= ends[1]
        )
    if forecasts:
        has_forecast = reduce(np.logical_and, (f.has_forecast for f in forecasts))
        if (reduce(np.logical_and, pair_requirements.values()) > has_forecast).any():
            (score_requirements if has_inputs else train_requirements)["no_forecast"] = has_forecast
    return Pairs(
        timeline,
        lead,
        target,
        outcomes,
        issue,
        forecasts,
        guidance,
        period,
        pair_requirements,
        train_requirements,
        score_requirements,
    )
