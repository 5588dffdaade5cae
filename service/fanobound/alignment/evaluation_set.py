"""The pairs that are scored together."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from fanobound.alignment.events import EventTarget
from fanobound.alignment.forecasts import Forecast
from fanobound.alignment.pairs import Pairs
from fanobound.alignment.subsets import Subset
from fanobound.spec.leads import ZERO, parse_lead
from fanobound.timeline.blocks import Blocks, choose_blocks, choose_series_blocks
from fanobound.timeline.positions import find_rows_after, find_rows_from, format_positions
from fanobound.timeline.timeline import Timeline


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    """The scored pairs of one lead or several pooled leads, in all groups or in one."""

    lead_pairs: list[Pairs]
    subsets: list[Subset]
    """The scored pairs of each lead."""
    group_rows: list[np.ndarray] | None = None
    """For each lead, all rows of the group, scored or not."""

    @classmethod
    def from_pairs(cls, leads: list[Pairs]) -> "EvaluationSet":
        """Return the set of all scored pairs of `leads`."""
        return cls(leads, [pairs.scored for pairs in leads])

    def select_group(self, rows: list[np.ndarray]) -> "EvaluationSet":
        """Return the set restricted to a group, given its `rows` at each lead."""
        lead_rows = zip(self.lead_pairs, rows, strict=True)
        return EvaluationSet(
            self.lead_pairs, [p.select_rows(r[p.scored.mask[r]]) for p, r in lead_rows], rows
        )

    def __iter__(self) -> Iterator[tuple[Pairs, Subset]]:
        return zip(self.lead_pairs, self.subsets, strict=True)

    def __len__(self) -> int:
        return sum(map(len, self.subsets))

    @property
    def timeline(self) -> Timeline:
        return self.lead_pairs[0].timeline

    @property
    def target(self) -> EventTarget:
        return self.lead_pairs[0].target

    @property
    def forecasts(self) -> list[Forecast]:
        """Each model, at the first lead."""
        return self.lead_pairs[0].forecasts

    def format_time_range(self) -> list[float | str]:
        """Return the first and last valid times, as numbers or ISO 8601 times."""
        ends = [
            pairs.get_valid_positions(subset.boundary_rows) for pairs, subset in self if len(subset)
        ]
        positions = np.concatenate(ends).astype(float)
        return format_positions(self.timeline.grid, np.array([positions.min(), positions.max()]))

    def select_pairs(self, masks: Iterable[np.ndarray]) -> "EvaluationSet":
        """Return the set restricted to each lead's mask of timeline rows."""
        leads = zip(self.lead_pairs, self.subsets, masks, strict=True)
        subsets = [
            pairs.select_rows(subset.rows[mask[subset.rows]]) for pairs, subset, mask in leads
        ]
        return EvaluationSet(self.lead_pairs, subsets, self.group_rows)

    def gather_values(self, by_row: Iterable[np.ndarray]) -> np.ndarray:
        """Return a value for each pair, from each lead's values by timeline row."""
        parts = [s.take_values(values) for s, values in zip(self.subsets, by_row, strict=True)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @cached_property
    def is_event(self) -> np.ndarray:
        """Whether each pair is an event."""
        return self.gather_values(pairs.outcomes.is_event for pairs in self.lead_pairs)

    @cached_property
    def block_indices(self) -> np.ndarray:
        """The bootstrap block index of each pair."""
        if self.blocks.series_blocks is None:
            return self.blocks.slice_blocks[
                self.gather_values(pairs.timeline.slices for pairs in self.lead_pairs)
            ]
        return np.concatenate(
            [np.repeat(self.blocks.series_blocks, s.series_counts[0]) for s in self.subsets]
        )

    def get_block_indices(self, rows: np.ndarray) -> np.ndarray:
        """Return the bootstrap block index of each of the timeline `rows`."""
        if self.blocks.series_blocks is None:
            return self.blocks.slice_blocks[self.timeline.slices[rows]]
        return self.blocks.series_blocks[self.timeline.get_series(rows)]

    def count_outcomes(self, subset: Subset) -> np.ndarray:
        """Return the non-event and event counts of `subset`, with shape (blocks, 2)."""
        block, (pairs, events) = self.blocks.slice_blocks, subset.slice_counts
        if self.blocks.series_blocks is not None:
            block, (pairs, events) = self.blocks.series_blocks, subset.series_counts
        return np.column_stack(
            [np.bincount(block, x, len(self.blocks)) for x in (pairs - events, events)]
        )

    @property
    def event_count(self) -> int:
        """The number of event pairs."""
        return sum(len(subset.event_rows) for subset in self.subsets)

    @cached_property
    def union(self) -> Subset:
        """The rows that any lead scores. Pooled leads forecast the same outcomes."""
        if len(self.lead_pairs) == 1:
            return self.subsets[0]
        return self.lead_pairs[0].select_rows(
            reduce(np.union1d, (subset.rows for subset in self.subsets))
        )

    @cached_property
    def episode_count(self) -> int:
        """The number of runs of event pairs. Runs that `merge` joins count once."""
        onsets, target = self.union.onset_rows, self.lead_pairs[0].target
        if parse_lead(target.event.merge) == ZERO:
            return len(onsets)
        merged = target.episodes
        find_rows = find_rows_from if self.lead_pairs[0].is_indexed_by_issue else find_rows_after
        ends = find_rows(self.timeline, merged.series, merged.end)
        return len(np.unique(np.searchsorted(ends, onsets, side="right")))

    @property
    def dropped_counts(self) -> dict[str, int]:
        """The number of rows without a scored pair, by first cause."""
        causes: Counter[str] = Counter()
        for index, pairs in enumerate(self.lead_pairs):
            rows = self.group_rows[index] if self.group_rows else pairs.scored.excluded_rows
            causes.update({} if self.group_rows else self.timeline.dropped)
            causes.update(pairs.count_dropped(rows))
        return {cause: int(count) for cause, count in causes.items() if count}

    @cached_property
    def blocks(self) -> Blocks:
        """The bootstrap blocks, of time or of series."""
        timeline, by_slice = self.timeline, sum(subset.slice_counts for subset in self.subsets)
        time_blocks = (
            self.subsets[0].time_blocks
            if len(self.lead_pairs) == 1
            else choose_blocks(
                np.asarray(by_slice), timeline.to_slice_count(self.lead_pairs[-1].lead)
            )
        )
        if len(timeline.series_names) < 2:
            return time_blocks
        onsets = self.union.onset_rows
        by_series = np.sum([subset.series_counts for subset in self.subsets], axis=0)
        is_age = timeline.grid.origin.kind == "number"
        return choose_series_blocks(
            time_blocks, by_series, np.asarray(by_slice)[0], timeline.slices[onsets], aging=is_age
        )
