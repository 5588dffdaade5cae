"""One column's distribution: its moments, its entropy, and the information in each moment."""

import numpy as np

from fanobound.information import samples
from fanobound.information.fits import EventThreshold, Fit, MomentFitter
from fanobound.information.requests import Tail
from fanobound.information.results import ColumnDistribution, MomentFit
from fanobound.information.samples import ValueCounts

MIN_ROWS = 20
MAX_ROW_CONTRIBUTION = 0.25
"""A moment is unstable if one row contributes more than this fraction of it."""


def resolve_threshold(event: Tail, column: np.ndarray) -> EventThreshold | None:
    """Return the threshold that `event` sets on `column`, or None if it is undefined."""
    observed = column[~np.isnan(column)]
    if event.threshold is not None:
        return EventThreshold(event.threshold, event.operator)
    if not len(observed) or observed.min() == observed.max():
        return None
    if event.sigma is None:
        return EventThreshold(float(np.quantile(observed, event.quantile or 0)), event.operator)
    offset = (1 if ">" in event.operator else -1) * event.sigma * observed.std()
    return EventThreshold(float(observed.mean() + offset), event.operator)


def describe_column(
    name: str, column: np.ndarray, moments: int, event: EventThreshold | None
) -> ColumnDistribution:
    """Return the statistics of `column` and its maximum entropy fits of up to `moments` moments."""
    sample = ValueCounts.from_column(column)
    row_count = sample.row_count
    result = ColumnDistribution(column=name, rows=row_count, missing=len(column) - row_count)
    if not row_count:
        result.add_note("The column has no values.", "empty_column")
        return result
    fitter = MomentFitter(sample, max(moments, 4))
    result.kind, result.mean, result.standard_deviation = sample.kind, fitter.mean, fitter.std
    if event:
        result.event_threshold = event.threshold
        result.event_probability = int(sample.counts @ event.is_event(sample.values)) / row_count
    if result.kind == "discrete":
        result.entropy = samples.compute_shannon_entropy(sample)
    if not fitter.std:
        result.add_note("The column is constant, so no distribution is fitted.", "constant_column")
        return result
    result.skewness, result.flatness = fitter.moments[2:4].tolist()
    if row_count < MIN_ROWS:
        result.add_note(f"Fits need at least {MIN_ROWS} rows.", "too_few_rows")
        return result

    if result.kind != "discrete":
        result.interval = (fitter.mean + fitter.std * fitter.interval).tolist()
    fits = _fit_moments(fitter, moments, event, result)
    if result.kind == "continuous":
        # No distribution has more entropy than a fit to its moments.
        result.entropy = min(samples.estimate_differential_entropy(sample), float(fits[-1].entropy))
    elif result.kind == "mixed":
        message = (
            f"{sample.counts.max() / row_count:.0%} of the rows equal {sample.mode:g}, so there is "
            "no differential entropy. To describe the other rows, add that value to missing."
        )
        result.add_note(message, "point_mass", "missing")
    result.fits = [
        MomentFit(
            moments=len(fit.multipliers),
            entropy=fit.entropy,
            information_added=_subtract_entropies(previous_entropy, fit.entropy),
            information_missing=_subtract_entropies(fit.entropy, result.entropy),
            event_probability=fit.event_probability,
            multipliers=fit.multipliers.tolist(),
            log_normalizer=fit.log_normalizer,
        )
        for previous_entropy, fit in zip([None, *(f.entropy for f in fits)], fits, strict=False)
    ]
    result.non_gaussianity = result.fits[1].information_added if len(fits) > 1 else None
    return result


def _fit_moments(
    fitter: MomentFitter, max_order: int, event: EventThreshold | None, result: ColumnDistribution
) -> list[Fit]:
    """Return the fits with 2, 4, … `max_order` moments, and add their caveats to `result`."""
    fits, is_discrete, distinct_count = [], result.kind == "discrete", len(fitter.sample.values)
    if is_discrete:
        result.add_note(f"The fits use the {distinct_count} distinct values.", "discrete_support")
        max_order = min(max_order, distinct_count)  # A fit of that order reproduces the sample.
    fit_order = fitter.fit_discrete if is_discrete else fitter.fit_continuous
    for order in range(2, max_order + 1, 2):
        if (fit := fit_order(order, event)) is None:
            result.add_note(f"The {order}-moment fit did not converge.", "not_converged", "moments")
            break
        fits.append(fit)
    for order in (len(fit.multipliers) for fit in fits):
        if (contribution := fitter.compute_max_contribution(order)) > MAX_ROW_CONTRIBUTION:
            message = (
                f"One row makes up {contribution:.0%} of moment {order}, so the fits with {order} "
                "or more moments describe this sample only. The tails are too heavy, or the rows "
                "too few, to estimate that moment."
            )
            result.add_note(message, "unstable_moment", "moments")
            break
    if at_boundary := [str(len(fit.multipliers)) for fit in fits if fit.has_boundary_mass]:
        message = (
            f"With {' or '.join(at_boundary)} moments, the fit has to concentrate probability at "
            "an end of its interval, and so depends on that interval. The first fit's "
            "information_missing measures the column's distance from a Gaussian."
        )
        result.add_note(message, "boundary_mass", "moments")
    return fits


def _subtract_entropies(greater: float | None, lesser: float | None) -> float | None:
    return None if greater is None or lesser is None else max(greater - lesser, 0.0)
