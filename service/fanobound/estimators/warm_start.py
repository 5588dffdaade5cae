"""Reuses the predictions of one task for nearby horizons and thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fanobound.alignment.events import EventTarget
from fanobound.alignment.pairs import Pairs, make_pairs
from fanobound.estimators.classifier.stacking import OutOfFoldLogits
from fanobound.spec.leads import Duration

_MAX_LEAD_DIFFERENCE = 0.005
"""As a fraction of the timeline. A source's gap covers only the source's lead, so its training
rows may overlap this fraction of another lead's test outcomes."""
_MAX_UNCOVERED_FRACTION = 0.005
"""Of the pairs for which no source has a prediction, as at the ends of a series."""


@dataclass(frozen=True, eq=False)
class WarmStart:
    """The out-of-fold predictions of a task that needed only the label model."""

    logits: np.ndarray
    """By issue row; NaN where the task had no pair."""
    noise_variance: float
    loss_ratio: float


class WarmStartPlan:
    """Thresholds start from the median one; leads bisect between the shortest and the longest.

    The plan depends only on the request, and has no cycles.
    """

    def __init__(self, events: Sequence[EventTarget], spans: Sequence[Duration]) -> None:
        self._events = sorted(events, key=lambda event: len(event.current.event_rows))
        self._spans = sorted(spans, key=lambda span: span.length)

    def __bool__(self) -> bool:
        return len(self._events) * len(self._spans) > 1

    def list_sources(self, pairs: Pairs) -> list[Pairs]:
        """Return the pairs of the tasks that the task of `pairs` may start from."""
        event, timeline = pairs.target, pairs.timeline
        same_column = [other for other in self._events if other.event.column == event.event.column]
        tasks = [(same_column[len(same_column) // 2], pairs.lead)]
        if tasks[0][0] is event or not event.event.column:
            tasks = [(event, span) for span in self._find_bracket(pairs.lead)]
        offsets = [
            timeline.to_slice_count(span) - timeline.to_slice_count(pairs.lead) for _, span in tasks
        ]
        if np.abs(offsets).max(initial=0) > _MAX_LEAD_DIFFERENCE * len(timeline.rows_in_slice):
            return []
        period = (-np.inf, np.inf)
        return [
            make_pairs(timeline, *task, [], [], period, has_observables=True, has_inputs=True)
            for task in tasks
        ]

    def _find_bracket(self, span: Duration) -> list[Duration]:
        index, low, high = self._spans.index(span), 0, len(self._spans) - 1
        if index in (low, high):
            return []
        while (middle := (low + high) // 2) != index:
            low, high = (middle, high) if middle < index else (low, middle)
        return [self._spans[low], self._spans[high]]


def align_warm_starts(starts: list[WarmStart], issue_rows: np.ndarray) -> OutOfFoldLogits | None:
    """Return the log-odds of `starts` at `issue_rows`, or None if too many are missing."""
    logits = np.stack([start.logits.take(issue_rows) for start in starts], dtype=np.float32)
    is_missing = np.isnan(logits)
    if is_missing.all(axis=0).mean() > _MAX_UNCOVERED_FRACTION:
        return None
    for output, mask in zip(logits, is_missing, strict=True):
        median = np.nanmedian(output[:: 1 + len(output) // 999])
        output[mask] = np.nan_to_num(np.fmin.reduce(logits[:, mask], axis=0), nan=median)
    noise, ratio = max(s.noise_variance for s in starts), max(s.loss_ratio for s in starts)
    return OutOfFoldLogits.from_warm_start(logits, noise, ratio)
