"""Iterates over the statistics in a result, for tables and metrics."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from pydantic import BaseModel

from fanobound.schema import Estimate
from fanobound.spec.result import HorizonResult

Source = Literal["data", "observed", "full_state", "model", "baseline", "blend"]
_DURATIONS = ("median_warning", "false_alarm_every")
_EVENT_BOUNDS = ("renyi_bound", "hellman_bound")
_EVENT_FIELDS = ("events", "episodes", "base_rate", "trivial_error")


class Statistic(NamedTuple):
    """One scalar estimate in a result, with its source."""

    source: Source
    model: str | None
    """The name of the model or baseline."""
    name: str
    """Its path in the result, such as `decomposition.model`. Scores go by their own names."""
    estimate: Estimate
    verdict: str | None = None


def iter_statistics(horizon: HorizonResult, *, has_target: bool) -> Iterator[Statistic]:
    """Yield the statistics of the data, limits, blend, models and baselines of `horizon`."""
    counts = ("pairs", *(() if has_target else _EVENT_FIELDS), "dropped")
    for name, estimate in _iter_estimates({name: getattr(horizon, name) for name in counts}):
        yield Statistic("data", None, name, estimate)
    for source in ("observed", "full_state", "blend"):
        for name, estimate in _iter_estimates(getattr(horizon, source)):
            if not (has_target and name in _EVENT_BOUNDS):
                yield Statistic(source, None, name, estimate)
    for model in horizon.models:
        for name, estimate in _iter_estimates(model):
            yield Statistic("model", model.name, name, estimate, model.verdict)
    for baseline in horizon.baselines:
        for name, estimate in _iter_estimates(baseline):
            yield Statistic("baseline", baseline.name, name, estimate)


def _iter_estimates(node: object, path: str = "") -> Iterator[tuple[str, Estimate]]:
    """Yield the dotted path and the estimate of each scalar under `node`. Lists are skipped."""
    if isinstance(node, Estimate):
        yield path.removeprefix("scores."), node
    elif isinstance(node, int | float) and not path.endswith(_DURATIONS):
        yield path, Estimate(value=float(node))
    elif isinstance(node, BaseModel | dict):
        for name, child in dict(node).items():
            yield from _iter_estimates(child, f"{path}.{name}" if path else name)
