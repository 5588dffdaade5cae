"""Relative entropy from columns of observations (the truth) to a model's columns."""

from functools import reduce

import numpy as np

from fanobound.information import gaussian
from fanobound.information.description import MIN_ROWS
from fanobound.information.results import ColumnComparison, GaussianParts
from fanobound.information.samples import ValueCounts, estimate_relative_entropy, round_to_grid
from fanobound.schema import Diagnostic

MAX_UNCOVERED_FRACTION = 0.05
"""If a larger fraction of the truth is outside the model's support, only a lower bound is given."""
CHUNK_ROWS = 1 << 15
SINGULAR = "singular_covariance"

NamedColumn = tuple[str, np.ndarray]


def compare_columns(truth: NamedColumn, model: NamedColumn) -> ColumnComparison:
    """Return the nonparametric and Gaussian relative entropies between two (name, values) pairs."""
    parts = compare_gaussians([truth], [model])
    row_count = parts.rows
    result = ColumnComparison(
        column=truth[0], model_column=model[0], rows=row_count, gaussian=parts
    )
    if row_count < MIN_ROWS:
        result.add_note(f"The estimate needs at least {MIN_ROWS} complete rows.", "too_few_rows")
        return result
    complete = _find_complete_rows([truth, model])
    truth_counts, model_counts = (ValueCounts.from_column(x[complete]) for _, x in (truth, model))
    if rounded := round_to_grid(model_counts, truth_counts):
        model_counts = rounded
        result.add_note("The model's values were rounded to the truth's grid.", "values_rounded")
    elif model_counts.kind != "discrete" and (rounded := round_to_grid(truth_counts, model_counts)):
        truth_counts = rounded
        result.add_note("The truth's values were rounded to the model's grid.", "values_rounded")
    estimate, uncovered_count = estimate_relative_entropy(truth_counts, model_counts)
    if uncovered_count > MAX_UNCOVERED_FRACTION * row_count and uncovered_count >= 10:
        result.at_least = estimate
    else:
        result.relative_entropy = estimate
    if uncovered_count >= 10:
        result.add_note(
            f"{uncovered_count:,} of the truth's {row_count:,} values lie where the model has "
            "none, so the relative entropy is probably higher than estimated, and may be infinite.",
            "support_mismatch",
        )
    return result


def compare_gaussians(truth: list[NamedColumn], model: list[NamedColumn]) -> GaussianParts:
    """Return the Gaussian signal and dispersion, on the rows that are complete in all columns."""
    complete = _find_complete_rows(truth + model)
    result = GaussianParts(rows=np.count_nonzero(complete))
    if result.rows <= len(truth):
        result.add_note("Too few rows have a value in every column.", "too_few_rows")
        return result
    (mean, covariance), (model_mean, model_covariance) = (
        _compute_mean_and_covariance(columns, complete) for columns in (truth, model)
    )
    if cause := _describe_singularity(model, model_covariance):
        result.add_note(f"{cause}, so the model's Gaussian has no density. Remove it.", SINGULAR)
    elif cause := _describe_singularity(truth, covariance):
        shifts = np.linalg.solve(np.linalg.cholesky(model_covariance), mean - model_mean)
        result.signal = float(gaussian.compute_signal(shifts).sum())
        result.add_note(f"{cause}, so the dispersion is infinite. Remove it.", SINGULAR)
    else:
        parts = gaussian.decompose_relative_entropy(mean - model_mean, covariance, model_covariance)
        (result.signal, result.dispersion), result.relative_entropy = parts, sum(parts)
    if len(truth) < result.rows < 10 * len(truth) ** 2:
        result.add_note(
            "With so few rows per column, the estimates are biased high.", "small_sample"
        )
    return result


def compute_joint_entropy(columns: list[NamedColumn]) -> tuple[float | None, list[Diagnostic]]:
    """Return the entropy of the Gaussian with the columns' covariance, or None and the reason."""
    complete = _find_complete_rows(columns)
    if complete.sum() <= len(columns):
        return None, [Diagnostic("Too few complete rows for a Gaussian entropy.", "too_few_rows")]
    _, covariance = _compute_mean_and_covariance(columns, complete)
    if cause := _describe_singularity(columns, covariance):
        return None, [Diagnostic(f"{cause}, so there is no Gaussian entropy.", SINGULAR, "columns")]
    return gaussian.compute_gaussian_entropy(covariance), []


def _find_complete_rows(columns: list[NamedColumn]) -> np.ndarray:
    return reduce(np.logical_and, (~np.isnan(values) for _, values in columns))


def _compute_mean_and_covariance(
    columns: list[NamedColumn], mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and covariance of the rows in `mask`.

    Chunks avoid a copy of the data. Values are centered on one row, so that a constant column has a
    variance of exactly 0.
    """
    origin = np.array([values[mask.argmax()] for _, values in columns])
    sums, products = np.zeros(len(columns)), np.zeros((len(columns), len(columns)))
    for start in range(0, len(mask), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        chunk = np.array([values[rows][mask[rows]] for _, values in columns]) - origin[:, None]
        sums += chunk.sum(axis=1)
        products += chunk @ chunk.T
    count = np.count_nonzero(mask)
    return origin + sums / count, products / count - np.outer(sums, sums) / count**2


def _describe_singularity(columns: list[NamedColumn], covariance: np.ndarray) -> str | None:
    """Describe the first column that makes `covariance` singular, or return None."""
    stds = np.sqrt(np.maximum(covariance.diagonal(), 0))
    for count, (name, _) in enumerate(columns, 1):
        if stds[count - 1] < 1e-50:
            return f"Column {name!r} is constant"
        correlation = covariance[:count, :count] / np.outer(stds[:count], stds[:count])
        if np.linalg.eigvalsh(correlation)[0] < 1e-10:
            return f"Column {name!r} is a linear combination of those before it"
    return None
