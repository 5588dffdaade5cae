"""Errors and references in words: in trivial errors for an event, in its units for a quantity."""

from fanobound.spec.target import get_loss_title
from fanobound.verdicts.evidence import HorizonEvidence, ModelEvidence


def format_error(horizon: HorizonEvidence, normalized: float | None) -> str:
    """Return an error or a difference, given in trivial errors, as a sentence shows it."""
    if not horizon.spec.target:
        return f"{normalized or 0:z.2f}"
    value = (normalized or 0) * horizon.bootstrap.trivial_error[0]
    return f"{value:z,.0f}" if 100 <= abs(value) < 1e9 else f"{value:z#.3g}"


def get_error_title(horizon: HorizonEvidence) -> str:
    """Return the name of the mean loss."""
    spec = horizon.spec
    if spec.target:
        return get_loss_title(spec.loss_name, spec.target)
    return "Brier score" if spec.loss_name == "brier" else "error"


def get_reference_title(horizon: HorizonEvidence) -> str:
    """Return the name of the forecast that a model must beat."""
    return horizon.reference.replace("seasonal_naive", "the seasonal naive forecast")


def describe_error(evidence: ModelEvidence) -> str:
    """Return the clause that states a model's error."""
    horizon = evidence.horizon
    unit = {"cost": " of the trivial error", "brier": " of the base rate's"}.get(
        horizon.spec.loss_name, ""
    )
    return (
        f"Its {get_error_title(horizon)} is "
        f"{format_error(horizon, evidence.error.normalized)}{unit}"
    )


def describe_excess(evidence: ModelEvidence) -> str:
    """Return the sentences that set a model's error against the minimum."""
    horizon, excess, limits = evidence.horizon, evidence.excess, evidence.horizon.limits
    minimum = format_error(horizon, limits.minimum_error.normalized)
    interval = f"{horizon.spec.confidence * 100:g}% interval"
    ends = [end or 0 for end in (excess.normalized, excess.normalized_low, excess.normalized_high)]
    if not horizon.spec.target:
        return (
            f"{describe_error(evidence)}, against an estimated minimum of "
            f"{'at most ' * limits.still_learning}{minimum} (excess {ends[0]:z.2f}, {interval} "
            f"{ends[1]:z.2f} to {ends[2]:z.2f})."
        )
    value, low, high = (min(max(end / (evidence.error.normalized or 1), 0), 1) for end in ends)
    removed = "removed" if horizon.spec.has_inputs else "removed by post-processing alone"
    if value < 0.005:
        return f"{describe_error(evidence)}, and at most {high:.0%} of it can be {removed}."
    return (
        f"{describe_error(evidence)}. About {minimum} is within reach, so about {value:.0%} can be "
        f"{removed} ({interval} {low:.0%} to {high:.0%})."
    )
