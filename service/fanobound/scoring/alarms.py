"""Episodes warned of, as in seizure prediction: only an alert issued before the onset counts.

Alerts are given for each lead of an evaluation set, as the ascending timeline rows of their pairs.
"""

from functools import cached_property, reduce

import numpy as np
from scipy.special import betaincinv

from fanobound.alignment.episodes import MAX_GAP_STEPS, mask_run_starts
from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.limits.resampling import Resampler, divide_or_nan, merge_intervals
from fanobound.schema import Estimate
from fanobound.spec.leads import Lead
from fanobound.spec.result import Alarms, Episode
from fanobound.timeline.positions import format_positions, to_duration
from fanobound.timeline.timeline import mask_ranges

MAX_LISTED_EPISODES = 1000
_STRIDE_SAMPLE_SIZE = 100_000

Alerts = list[np.ndarray]


class AlarmCounter:
    """Counts alarms for the episodes whose onset some evaluated pair could have covered."""

    def __init__(self, evaluation: EvaluationSet, resampler: Resampler) -> None:
        self._evaluation = evaluation
        self._resampler = resampler
        self._timeline = evaluation.timeline
        onsets = [pairs.covering_ranges[0] for pairs in evaluation.lead_pairs]
        covering_counts = [
            np.diff(s.count_rows_before(np.array(r)), axis=0)[0]
            for s, r in zip(evaluation.subsets, onsets, strict=True)
        ]
        episodes = evaluation.lead_pairs[0].target.episodes
        indices = np.flatnonzero(np.any(covering_counts, axis=0))
        indices = indices[np.argsort(episodes.start[indices], kind="stable")]
        self._ranges = [(starts[indices], stops[indices]) for starts, stops in onsets]
        self._series, self._onset = episodes.series[indices], episodes.start[indices]
        self._rows = evaluation.union

    @property
    def episode_count(self) -> int:
        return len(self._onset)

    def count_alarms(self, alerts: Alerts, challenger: Alerts, *, lists_warned: bool) -> Alarms:
        """Return the alarms of `alerts`, beside those of as many alerts of the `challenger`."""
        warning = self._compute_warning_times(alerts)
        caught, rows = ~np.isnan(warning), reduce(np.union1d, alerts)
        false_alarms = self._count_false_runs(rows)
        missed, warned = (
            np.flatnonzero(mask)[:MAX_LISTED_EPISODES] for mask in (~caught, caught & lists_warned)
        )
        return Alarms(
            episodes=len(caught),
            caught=np.count_nonzero(caught),
            caught_share=self._estimate_fraction(caught),
            median_warning=self._format_ticks(np.median(warning[caught])) if caught.any() else None,
            false_alarms=false_alarms,
            false_alarm_every=self._format_mean_interval(false_alarms),
            time_in_alert=sum(map(len, alerts)) / len(self._evaluation),
            chance_share=self._compute_chance_fraction(rows),
            challenger_share=self._estimate_fraction(
                ~np.isnan(self._compute_warning_times(challenger))
            ),
            missed=self._list_episodes(missed, warning),
            warned=self._list_episodes(warned, warning),
        )

    def _compute_warning_times(self, alerts: Alerts) -> np.ndarray:
        """Return the ticks from the first alert to each onset; NaN where there was no alert."""
        warning = np.full(len(self._onset), np.nan)
        for pairs, rows, (starts, stops) in zip(
            self._evaluation.lead_pairs, alerts, self._ranges, strict=True
        ):
            first = np.searchsorted(rows, starts)
            caught = first < np.searchsorted(rows, stops)
            ahead = self._onset[caught] - pairs.get_issue_positions(rows[first[caught]])
            warning[caught] = np.fmax(warning[caught], ahead)
        return warning

    def _count_false_runs(self, rows: np.ndarray) -> int:
        first = mask_run_starts(self._rows.count_rows_before(rows), self._timeline.get_series(rows))
        # Pairs that were dropped, as those within an event may be, end a run too.
        first[1:] |= np.diff(rows) > 1.5 * self._strides[0]
        first[1:] |= np.diff(self._timeline.ticks[rows]) > MAX_GAP_STEPS * self._strides[1]
        starts, stops = (
            np.searchsorted(rows, ends)
            for ends in self._evaluation.lead_pairs[-1].covering_ranges[1]
        )
        is_true = mask_ranges(starts, stops, len(rows))
        return int(np.count_nonzero(first) - len(np.unique(np.cumsum(first)[is_true])))

    def _compute_chance_fraction(self, rows: np.ndarray) -> float:
        """Return the fraction caught, averaged over circular shifts of each series' alerts.

        An onset that k pairs could cover is missed if they all lie in one interval between alerts.
        """
        ends = self._rows.count_rows_before(self._timeline.bounds)
        series, position = self._timeline.get_series(rows), self._rows.count_rows_before(rows)
        pairs = np.diff(ends)
        last = np.diff(series, append=-1) != 0
        following = np.roll(position, -1)
        following[last] = position[np.roll(last, 1)] + pairs[series[last]]
        width = len(self._rows) + 1
        gaps = np.sort(series * width + following - position - 1)
        total = np.append(0, np.cumsum(gaps % width))
        starts, stops = map(self._rows.count_rows_before, self._ranges[-1])
        k = np.maximum(stops - starts, 1)
        long, end = (np.searchsorted(gaps, self._series * width + at) for at in (k, width))
        missed = (total[end] - total[long] - (end - long) * (k - 1)) / pairs[self._series]
        return float(np.mean(np.where(np.isin(self._series, series[last]), 1 - missed, 0)))

    @cached_property
    def _strides(self) -> tuple[float, float]:
        """From one pair to the next in its series: the median rows, and the mean ticks."""
        rows = self._rows.get_first_rows(_STRIDE_SAMPLE_SIZE)
        same = np.diff(self._timeline.get_series(rows)) == 0
        if not same.any():
            return 1.0, 1.0
        steps, ticks = np.diff(rows)[same], np.diff(self._timeline.ticks[rows])[same]
        median = float(np.median(steps))
        ticks = ticks[steps <= 1.5 * median]
        # An outage is not observed time, unless a list of incidents covers it.
        if not self._evaluation.lead_pairs[0].target.event.dataset:
            ticks = ticks[ticks <= MAX_GAP_STEPS * np.median(ticks)]
        return median, float(ticks.mean())

    def _format_mean_interval(self, false_alarms: int) -> Lead | None:
        if not false_alarms:
            return None
        duration = len(self._rows) * self._strides[1]
        return to_duration(self._timeline.grid, duration / false_alarms).rounded.canonical

    def _estimate_fraction(self, caught: np.ndarray) -> Estimate:
        """Return at least the Clopper–Pearson interval, since the resamples may all agree."""
        resampler, hits, count = self._resampler, np.count_nonzero(caught), len(caught)
        block = self._evaluation.get_block_indices(
            self._ranges[-1][0].clip(max=len(self._timeline) - 1)
        )
        totals = (
            resampler.resample_totals(np.bincount(block, x, resampler.blocks))
            for x in (caught, None)
        )
        tail = (1 - resampler.confidence) / 2
        exact = Estimate(
            value=hits / count,
            low=betaincinv(hits, count - hits + 1, tail) if hits else 0,
            high=betaincinv(hits + 1, count - hits, 1 - tail) if hits < count else 1,
        )
        return merge_intervals(exact, resampler.estimate_interval(divide_or_nan(*totals)))

    def _format_ticks(self, ticks: float) -> Lead:
        return to_duration(self._timeline.grid, ticks).canonical

    def _list_episodes(self, indices: np.ndarray, warning: np.ndarray) -> list[Episode]:
        names = self._timeline.series_names
        onsets = format_positions(self._timeline.grid, self._onset[indices])
        leads = {x: self._format_ticks(x) for x in np.unique(warning[indices]) if not np.isnan(x)}
        return [
            Episode(series=names[series] if names else None, onset=onset, warning=leads.get(ahead))
            for series, onset, ahead in zip(
                self._series[indices], onsets, warning[indices], strict=True
            )
        ]
