"""Builds timelines of caught and missed episodes: one strip per model and horizon."""

from collections.abc import Sequence
from typing import NamedTuple

from fanobound.report.plot import Tick, to_percent
from fanobound.report.summary import select_evenly
from fanobound.report.time_axis import TimeAxis
from fanobound.spec.result import Alarms, Episode, HorizonResult

MAX_STRIPS = 10
RESOLUTION = 500
"""The number of bins along a strip. Episodes in the same bin share a marker."""


class Strip(NamedTuple):
    """The positions of one model's caught and missed episodes at one horizon, in percent."""

    model: str
    horizon: HorizonResult
    alarms: Alarms
    caught: list[float]
    missed: list[float]
    width: float
    """Below 100 if the result's episode lists are truncated."""

    @property
    def is_truncated(self) -> bool:
        return len(self.alarms.warned) + len(self.alarms.missed) < self.alarms.episodes


def build_strips(
    horizons: Sequence[HorizonResult], best_model: str
) -> tuple[list[Strip], list[Tick]]:
    """Return at most `MAX_STRIPS` strips for one event, `best_model` first, and the axis ticks."""
    alarmed = [h for h in horizons if any(m.alarms and m.alarms.episodes for m in h.models)]
    model_count = max((len(horizon.models) for horizon in alarmed), default=1)
    max_count = MAX_STRIPS // model_count
    selected = select_evenly(alarmed, max_count) if max_count > 1 else alarmed[:1]
    rows = [
        (model.name, horizon, model.alarms)
        for horizon in selected
        for model in sorted(horizon.models, key=lambda model: model.name != best_model)
        if model.alarms
    ][:MAX_STRIPS]
    times = [episode.onset for *_, alarms in rows for episode in (*alarms.warned, *alarms.missed)]
    if not times:
        return [], []
    times += [end for h in selected for end in (h.start, h.end) if end is not None]
    axis = TimeAxis(times)
    return [_build_strip(*row, axis) for row in rows], axis.ticks


def _build_strip(model: str, horizon: HorizonResult, alarms: Alarms, axis: TimeAxis) -> Strip:
    def get_positions(episodes: list[Episode]) -> list[float]:
        bins = {round(axis.get_position(episode.onset) * RESOLUTION) for episode in episodes}
        return [to_percent(index / RESOLUTION) for index in sorted(bins)]

    caught, missed = get_positions(alarms.warned), get_positions(alarms.missed)
    # Past the end of a truncated list, the other list alone would be misleading.
    ends = [100.0]
    if len(alarms.warned) < alarms.caught:
        ends.append(max(caught, default=0))
    if len(alarms.missed) < alarms.episodes - alarms.caught:
        ends.append(max(missed, default=0))
    end = min(ends)
    caught, missed = ([x for x in marks if x <= end] for marks in (caught, missed))
    return Strip(model, horizon, alarms, caught, missed, end)
