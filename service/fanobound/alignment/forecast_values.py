"""Validated forecast columns, by the rows of their table. NaN means no forecast."""

from collections.abc import Iterable, Iterator

import numpy as np

from fanobound.alignment.columns import get_column_field, get_forecast_columns
from fanobound.alignment.features import SINGLE_PRECISION_ROWS, read_quantity
from fanobound.alignment.row_filters import mask_unmatched_rows
from fanobound.errors import InputError, assign_field, format_list
from fanobound.schema import Diagnostic
from fanobound.spec.model import ForecastSpec
from fanobound.tables.missing import MissingCodes
from fanobound.tables.table import Table
from fanobound.tables.values import read_label_column, read_numeric_column

PROBABILITY_TOLERANCE = 2e-7
"""The rounding error that float32, or taking a complement, may add to a probability."""


def read_forecast_columns(
    table: Table, model: ForecastSpec, field: str, missing: MissingCodes
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and values of each column of `model`, whose request path is `field`."""
    table = mask_unmatched_rows(table, model, field)
    for name in get_forecast_columns(model, table):
        with assign_field(get_column_field(model, field)):
            if model.kind == "alert":
                yield name, read_label_column(table, name, missing)
            elif model.kind in ("probability", "percent"):
                yield name, _read_probabilities(table, name, model, field, missing)
            elif model.kind == "score":
                yield (
                    name,
                    _clip_infinite_scores(
                        read_quantity(table, name, missing, allow_infinite=True), model
                    ),
                )
            else:
                yield name, read_quantity(table, name, missing)


def describe_repairs(
    table: Table, model: ForecastSpec, field: str, columns: Iterable[np.ndarray]
) -> Iterator[Diagnostic]:
    """Yield notes on expanded patterns, crossing quantiles, and too few members or quantiles."""
    if model.kind not in ("ensemble", "quantiles"):
        return
    names, field = get_forecast_columns(model, table), get_column_field(model, field)
    if model.members and not set(names) <= set(model.members):
        # A name without a number, such as ens_mean, is the likeliest not to be a member.
        listed = format_list(map(repr, sorted(names, key=lambda name: name[-1].isdigit())))
        message = f"The {len(names)} members of model {model.name!r} are {listed}."
        yield Diagnostic(message, "pattern_expanded", field)
    value_counts, highest, is_crossed = np.zeros(1, np.int16), np.array(np.nan), np.zeros(1, bool)
    for column in columns:
        value_counts = value_counts + ~np.isnan(column)
        if model.quantiles:
            is_crossed, highest = is_crossed | (column < highest), np.fmax(highest, column)
    if is_crossed.any():
        message = (
            f"In {is_crossed.sum():,} forecasts of model {model.name!r}, a quantile is below that "
            "of a lower level. For an event's probability it is raised to that one."
        )
        yield Diagnostic(message, "quantiles_crossed", field)
    max_count, forecast_count = int(value_counts.max()), np.count_nonzero(value_counts)
    if model.kind == "ensemble":
        is_incomplete = (value_counts > 0) & (2 * value_counts < max_count)
        problem = f"under half of its {max_count} members, so their probabilities are coarse"
    else:
        is_incomplete = value_counts == 1
        problem = "only one quantile, which gives no probability, and are left out"
    if count := np.count_nonzero(is_incomplete):
        message = (
            f"{count:,} of {forecast_count:,} forecasts of model {model.name!r} have {problem}."
        )
        yield Diagnostic(message, "incomplete_forecasts", field)


def _read_probabilities(
    table: Table, name: str, model: ForecastSpec, field: str, missing: MissingCodes
) -> np.ndarray:
    maximum = 100 if model.kind == "percent" else 1
    if maximum == 1 and table.get_unit(name) == "%":
        message = f"Column {name!r} is written in per cent, so its kind is 'percent'."
        raise InputError(message, "kind_mismatch", f"{field}.kind")
    dtype = np.float32 if table.row_count > SINGLE_PRECISION_ROWS else np.float64
    values = read_numeric_column(table, name, missing, dtype, bounded=True)
    values = values / maximum if maximum > 1 else values
    if (
        is_outside := (values < -PROBABILITY_TOLERANCE) | (values > 1 + PROBABILITY_TOLERANCE)
    ).any():
        row = int(is_outside.argmax())
        raise InputError(
            f"Column {name!r} has {values[row] * maximum:g} in row {table.row_number(row)}, "
            f"outside 0 to {maximum}. "
            + ("For percentages, use kind: 'percent'. " if maximum == 1 else "")
            + "If it means no value, add it to missing.",
            "out_of_range",
        )
    values = np.clip(values, 0, 1) if ((values < 0) | (values > 1)).any() else values
    return 1 - values if model.complement else values


def _clip_infinite_scores(scores: np.ndarray, model: ForecastSpec) -> np.ndarray:
    """Return `scores` with infinite logits just beyond the finite ones: only order matters."""
    if not np.isinf(scores).any():
        return scores
    finite = np.append(scores[np.isfinite(scores)], model.alert_above or 0)
    low, high = float(finite.min()), float(finite.max())
    margin = max(abs(low), abs(high)) / 10 or 1
    return scores.clip(low - margin, high + margin)
