"""Notes on what was dropped, masked or assumed, to be shown beside the verdicts."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from fanobound.alignment.features import Feature
from fanobound.schema import Diagnostic
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import HorizonResult

_MIN_NOTED_FRACTION = 0.02
_MAX_BLANK_FRACTION = 0.2
"""Real sensors lack a tenth of their readings. Twice that may be a wrong missing code."""

_DROP_CAUSES = {
    "no_time": ("have no time or series", "time"),
    "repeated": ("repeat another row's time and series, and were merged with it", "series"),
    "no_outcome": ("have no outcome", "event"),
    "no_issue_row": ("have no row at their issue time", "horizons"),
    "incomplete_window": ("start a window that has a gap or a blank", "horizons"),
    "no_guidance": ("have no guidance", "guidance"),
}
"""Each cause's phrase and field. Rows that the request excludes need no note, and a missing
forecast is noted only where one was due."""


def collect_horizon_notes(horizons: list[HorizonResult], spec: AuditSpec) -> list[Diagnostic]:
    """Return each note once, for the horizon where it concerns the largest fraction."""
    has_events = len({result.event for result in horizons}) > 1
    largest: dict[tuple[str, str | None], tuple[float, Diagnostic]] = {}
    leaks: list[Diagnostic] = []
    for result in horizons:
        event = f" for {result.event}" * has_events
        where = f" at horizon {result.horizon}{event}" * (len(horizons) > 1)
        leaks += islice(_iter_group_leaks(result, where), 1)
        for fraction, message, code, field in _iter_fractions(result, where, spec):
            if fraction > largest.get((code, field), [_MIN_NOTED_FRACTION])[0]:
                note = Diagnostic(message.replace("{}", f"{fraction:.0%}", 1), code, field)
                largest[code, field] = fraction, note
    return [note for _, note in largest.values()] + leaks[:1]


def _iter_fractions(
    result: HorizonResult, where: str, spec: AuditSpec
) -> Iterator[tuple[float, str, str, str]]:
    """Yield a fraction, a message with `{}` in its stead, a code and a field."""
    dropped = (count for cause, count in result.dropped.items() if not cause.startswith("outside"))
    row_count = max(result.pairs + sum(dropped), 1)
    for cause, (phrase, field) in _DROP_CAUSES.items():
        if cause != "repeated" or not _is_long_table(spec):
            fraction = result.dropped.get(cause, 0) / row_count
            yield fraction, f"{{}} of the rows{where} {phrase}.", cause, field
    late_count = result.outcomes_after_forecasts
    message = (
        f"The last {{}} of the pairs{where} have no forecast, since the forecasts stop before the "
        "outcomes do. If none was due, end the audit earlier with period."
    )
    yield late_count / max(result.pairs + late_count, 1), message, "forecasts_stop", "period"
    fraction = result.pairs_without_guidance / max(result.pairs, 1)
    message = f"{{}} of the scored pairs{where} lack guidance, so their limit is too high."
    yield fraction, message, "incomplete_guidance", "guidance"
    for model in result.models:
        name, coverage = repr(model.name), model.coverage
        field = spec.get_model_path(model.name)
        message = f"{{}} of the pairs that were due{where} have no forecast from model {name}."
        yield 0 if coverage.pairs is None else 1 - coverage.pairs, message, "no_forecast", field
        message = (
            f"{{}} of the forecasts of model {name}{where} are for a time or series that the "
            "outcomes do not have."
        )
        yield coverage.unmatched or 0, message, "unmatched_forecasts", field


def _iter_group_leaks(result: HorizonResult, where: str) -> Iterator[Diagnostic]:
    for group in result.groups:
        for model, overall in zip(group.models, result.models, strict=True):
            if model.verdict == "beats_limit" != overall.verdict:
                label = ", ".join(f"{name}={value}" for name, value in (group.group or {}).items())
                message = (
                    f"Model {model.name!r} beats the limit in {label}{where}: look for a leak."
                )
                yield Diagnostic(message, "leak_in_group", "group_by")


def _is_long_table(spec: AuditSpec) -> bool:
    """In a table with a row for each lead or member, outcomes are expected to repeat."""
    fields = ("horizon_column", "issue_time", "member_column", "level_column", "where")
    models = [model for model in spec.models + spec.guidance if not model.dataset]
    return bool(spec.lead_column) or any(getattr(m, field) for m in models for field in fields)


def collect_request_notes(spec: AuditSpec, observables: Sequence[Feature]) -> Iterator[Diagnostic]:
    """Yield notes on observables that are mostly blank, and on models that name no event."""
    for feature in observables:
        fraction = np.isnan(feature.values[:: 1 + len(feature.values) // 10**6]).mean()
        if fraction > _MAX_BLANK_FRACTION:
            message = f"Observable {feature.name!r} has no value in {fraction:.0%} of the rows."
            yield Diagnostic(message, "blank_observable", "observables")
    for name in spec.model_names:
        model = next(model for model in spec.models if model.name == name)
        events = list(filter(model.is_for_event, spec.events))
        targets = {event.column for event in events} if model.is_quantitative else events
        if len(targets) > 1 and not model.event:
            message = (
                f"Model {name!r} is scored against each of the events. If it forecasts only one, "
                "name that as its event."
            )
            yield Diagnostic(message, "ambiguous_event", f"{spec.get_model_path(name)}.event")
