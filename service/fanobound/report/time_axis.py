"""A chart axis for the times in a result: numbers, or ISO 8601 dates and times."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from fanobound.report.plot import Tick, choose_ticks, format_tick, to_percent

MAX_TICKS = 5
"""The number of labels that fit on a narrow screen."""

_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400
_MONTH_STEPS = (1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 6000, 24_000)
_SECOND_STEPS = (1, 5, 15, 60, 300, 900, 3600, 10_800, 21_600, _DAY, 2 * _DAY, 7 * _DAY, 14 * _DAY)


class TimeAxis:
    """A linear axis from the minimum to the maximum of `times`."""

    def __init__(self, times: Sequence[str | float]) -> None:
        self._is_dated = _parse_datetime(times[0]) is not None
        numbers = [self._to_number(time) for time in set(times)]
        self._first = min(numbers)
        self._length = max(numbers) - self._first or 1

    def get_position(self, time: str | float) -> float:
        """Return the position of `time`, from 0 at the first time to 1 at the last."""
        return (self._to_number(time) - self._first) / self._length

    @property
    def ticks(self) -> list[Tick]:
        ticks = (((t - self._first) / self._length, label) for t, label in self._iter_ticks())
        return [Tick(to_percent(x), label) for x, label in ticks if 0 <= x <= 1]

    def _to_number(self, time: str | float) -> float:
        instant = _parse_datetime(time)
        return (instant - _EPOCH).total_seconds() if instant else float(time)

    def _iter_ticks(self) -> Iterator[tuple[float, str]]:
        first, last = self._first, self._first + self._length
        if not self._is_dated:
            yield from ((t, format_tick(t)) for t in choose_ticks(first, last, MAX_TICKS))
        elif step := next((s for s in _SECOND_STEPS if self._length / s < MAX_TICKS), None):
            for t in range(int(first // step + 1) * step, int(last) + 1, step):
                instant = _EPOCH + timedelta(seconds=t)
                label = f"{instant:%H:%M}" if step >= 60 else f"{instant:%X}"
                yield t, label if t % _DAY else f"{instant.day} {instant:%b}"
        else:
            step = next(n for n in _MONTH_STEPS if self._length / (n * 30.44 * _DAY) < MAX_TICKS)
            start, end = (_EPOCH + timedelta(seconds=t) for t in (first, last))
            for month in range(12 * start.year, 12 * end.year + 12):
                if month % step == 0:
                    instant = datetime(month // 12, month % 12 + 1, 1)
                    label = f"{instant:%b %Y}" if step < 12 else str(instant.year)
                    yield (instant - _EPOCH).total_seconds(), label


def _parse_datetime(time: str | float) -> datetime | None:
    """Return `time` as a naive datetime, or None if it is a number. A month gives its first day."""
    try:
        float(time)
    except ValueError:
        text = str(time)
        return datetime.fromisoformat(f"{text}-01" if len(text) == 7 else text).replace(tzinfo=None)
    return None
