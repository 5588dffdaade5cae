"""Conclusions across horizons: the best lead, and how far ahead skill lasts."""

from fanobound.spec.leads import POOLED_SEPARATOR, Lead, parse_horizon
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import HorizonResult


def find_best_lead(horizons: list[HorizonResult], tolerance: float) -> Lead | None:
    """Return the horizon with the lowest normalized Fano bound, if below 1 − `tolerance`."""
    bounds = {
        (bound, index): result.horizon
        for index, result in enumerate(_sort_reliable(horizons))
        if (bound := result.observed.fano_bound.normalized) is not None and bound < 1 - tolerance
    }
    return bounds[min(bounds)] if bounds else None


def describe_predictability(
    horizons: list[HorizonResult], spec: AuditSpec
) -> tuple[Lead | None, str]:
    """Return the last lead at which anything surely beats climatology, and that in words."""
    results = _sort_reliable(horizons)
    reference = "the naive forecast" if spec.target else "climatology"
    events = dict.fromkeys(result.event for result in horizons)
    sentences = [
        f"For {event}: " * (len(events) > 1)
        + _describe_event([result for result in results if result.event == event], reference)
        for event in events
    ]
    last = next((result.horizon for result in results[::-1] if result.beats_climatology), None)
    # Skill in pooled leads may all lie in the shortest.
    return last.split(POOLED_SEPARATOR)[0] if isinstance(last, str) else last, " ".join(sentences)


def _describe_event(results: list[HorizonResult], reference: str) -> str:
    if not results:
        return (
            "No horizon has a limit reliable enough to say how far ahead the outcome can be "
            "forecast."
        )
    skilful = [index for index, result in enumerate(results) if result.beats_climatology]
    if not skilful:
        return f"At none of these horizons did anything surely beat {reference}."
    last, *later = results[skilful[-1] :]
    start = f"{reference.capitalize()} can be beaten at horizon {last.horizon}"
    if not later:
        return f"{start}, the longest that could be judged; skill may last longer."
    return f"{start}. From {later[0].horizon} on, nothing tried surely beats it."


def _sort_reliable(horizons: list[HorizonResult]) -> list[HorizonResult]:
    results = [result for result in horizons if result.observed.warning is None]
    return sorted(results, key=lambda result: parse_horizon(result.horizon)[0].length)
