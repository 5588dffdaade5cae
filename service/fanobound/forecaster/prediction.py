"""Forecasts from raw rows, with a fitted state."""

from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa

from fanobound.alignment.revisions import drop_superseded_rows
from fanobound.alignment.row_filters import filter_table
from fanobound.errors import InputError, format_list
from fanobound.estimators.classifier.blas import limit_blas_threads
from fanobound.estimators.sequence.mixture import LogisticMixture
from fanobound.forecaster.inputs import InputRows
from fanobound.forecaster.state import FittedState, LeadModel
from fanobound.forecaster.time_axis import convert_times
from fanobound.losses import CostWeightedError
from fanobound.spec.fields import Period, as_list
from fanobound.spec.request import AuditSpec
from fanobound.tables.table import Table
from fanobound.timeline.positions import get_period_bounds
from fanobound.timeline.row_keys import RowKeys, read_keys

StartTime = float | str | date

_DECILES = tuple(rank / 10 for rank in range(1, 10))
_CHUNK_FORECASTS = 400_000
"""Issue rows times leads. A forecast takes about 1 kB while it is made."""


def list_quantile_levels(spec: AuditSpec) -> list[float]:
    """Return the levels that are forecast for a target: the deciles, and those of the models."""
    levels = {float(level) for model in spec.models for level in model.quantiles or ()}
    return sorted({*_DECILES, *levels})


def predict_table(
    state: FittedState, spec: AuditSpec, table: Table, start: StartTime | None
) -> pa.Table:
    """Return the forecasts from `table`, sorted by series, issue time and horizon."""
    if not table.row_count:
        raise InputError("The table has no rows.", "empty_table")
    table = drop_superseded_rows(filter_table(table, spec.where), spec)
    keys = read_keys(table, spec, spec.time, spec.series, add_lead=True)
    inputs = InputRows(state.schema, spec, table, state.schema.build_timeline(keys, table))
    rows, models = _select_issue_rows(inputs, start), state.lead_models
    chunk_size, parts = max(_CHUNK_FORECASTS // len(models), 1), []
    with limit_blas_threads():
        for chunk in np.split(rows, range(chunk_size, len(rows), chunk_size)):
            by_model = [m.predict_distributions(inputs, chunk) for m in state.sequence_models]
            parts.append([_predict_lead(model, inputs, chunk, by_model) for model in models])
    values = {
        name: np.vstack([np.column_stack([lead[name] for lead in part]) for part in parts]).ravel()
        for name in parts[0][0]
    }
    if np.isnan(next(iter(values.values()))).all():
        _check_future_rows(inputs, rows, models)
    source_rows = inputs.timeline.find_table_rows()[rows]
    columns = _build_key_columns(state, inputs, keys, rows, source_rows)
    columns |= {name: pa.array(column, mask=np.isnan(column)) for name, column in values.items()}
    if (probability := values.get("probability")) is not None:
        is_alert = probability > CostWeightedError(spec.miss_cost).alert_above
        columns["alert"] = pa.array(is_alert, mask=np.isnan(probability))
    forecasts = pa.table(columns)
    if spec.time:
        return forecasts
    return forecasts.take(np.argsort(source_rows.repeat(len(models)), kind="stable"))


def _select_issue_rows(inputs: InputRows, start: StartTime | None) -> np.ndarray:
    """Return each series' newest row with an observable, or all rows from `start` to that one."""
    spec, timeline = inputs.spec, inputs.timeline
    is_selected = np.ones(len(timeline), bool)
    if spec.time or spec.row_order:
        rows = np.flatnonzero(_mask_observed(inputs))
        newest = np.full(len(timeline.bounds) - 1, -1)
        newest[inputs.series[rows]] = rows
        compare = np.equal if start is None else np.less_equal
        is_selected = compare(np.arange(len(timeline)), newest[inputs.series])
    if not is_selected.any():
        message = "No row has a value of any observable, so there is nothing to forecast from."
        raise InputError(message, "no_valid_rows")
    if start is not None:
        is_selected &= timeline.ticks >= _parse_start(start, inputs) - 1e-6
        if not is_selected.any():
            raise InputError(
                f"No row with observables is at {start} or later.", "no_valid_rows", "from"
            )
    return np.flatnonzero(is_selected)


def _mask_observed(inputs: InputRows) -> np.ndarray:
    """Return the rows that are not merely future rows, which hold `known_ahead` alone."""
    spec, table, timeline = inputs.spec, inputs.table, inputs.timeline
    excluded = {*spec.known_ahead, *as_list(spec.series), *as_list(spec.time)}
    names = [name for name in spec.observables or [] if name not in excluded]
    names = names or [e.column for e in spec.events if e.column and e.column in table.schema.names]
    is_observed = np.full(len(timeline), not names)
    for name in names:
        if name in inputs.encoders and inputs.encoders[name].levels is None:
            values = inputs.read_feature(name).values
        else:  # A level that is new is an observation too.
            is_null = table.read_column(name).is_null(nan_is_null=True).to_numpy()
            values = timeline.align_column(np.where(is_null, np.nan, 1), name)
        is_observed |= ~np.isnan(values)
    return is_observed


def _parse_start(start: StartTime, inputs: InputRows) -> float:
    """Return the position of `start` on the timeline's grid."""
    grid, bound = inputs.timeline.grid, start.isoformat() if isinstance(start, date) else start
    try:
        if inputs.spec.time_unit and str(bound).replace(".", "", 1).isdecimal():
            bound = float(bound)
        return get_period_bounds(Period.from_fields({"from": bound}), grid, inputs.spec)[0]
    except ValueError as error:
        message = f"from is {start!r}. Write a time such as {grid.origin.format_time(0)}."
        raise InputError(message, "invalid_time", "from") from error


def _predict_lead(
    model: LeadModel, inputs: InputRows, rows: np.ndarray, by_model: list[list[LogisticMixture]]
) -> dict[str, np.ndarray]:
    """Return the forecast columns of one lead for the issue `rows`; NaN where it has no inputs."""
    index, spec = model.sequence_index, inputs.spec
    distribution = None if index is None else by_model[index][model.lead_index]
    columns = {}
    if model.event_model:
        arguments = inputs, rows, model.lead, distribution
        columns = {"probability": model.event_model.predict_probability(*arguments)}
    elif distribution:
        levels = list_quantile_levels(spec)
        quantiles = dict(zip(levels, distribution.compute_quantiles(levels), strict=True))
        columns = {
            "forecast": distribution.mean() if spec.loss_name == "squared" else quantiles[0.5]
        }
        columns |= {f"q{level:.6g}": values for level, values in quantiles.items()}
    is_missing = _mask_missing_future(inputs, rows, model)
    return {name: np.where(is_missing, np.nan, values) for name, values in columns.items()}


def _mask_missing_future(inputs: InputRows, rows: np.ndarray, model: LeadModel) -> np.ndarray:
    """Return which of `rows` have no `known_ahead` value at their valid time."""
    if not (names := inputs.spec.known_ahead):
        return np.zeros(len(rows), bool)
    valid_rows = inputs.find_valid_rows(model.lead)[rows]
    is_blank = [np.isnan(inputs.read_feature(name).values[valid_rows]) for name in names]
    return (valid_rows < 0) | np.all(is_blank, axis=0)


def _check_future_rows(inputs: InputRows, rows: np.ndarray, models: list[LeadModel]) -> None:
    if all(_mask_missing_future(inputs, rows, model).all() for model in models):
        raise InputError(
            f"The challenger reads {format_list(map(repr, inputs.spec.known_ahead))} up to the "
            f"valid time, but no row at a valid time has a value. After "
            f"{inputs.timeline.describe_row(int(rows[-1]))}, add rows that hold those columns and "
            "leave the observables blank.",
            "missing_future_rows",
            "known_ahead",
        )


def _build_key_columns(
    state: FittedState, inputs: InputRows, keys: RowKeys, rows: np.ndarray, source_rows: np.ndarray
) -> dict[str, pa.Array]:
    """Return the series, times, horizon and event name, by issue row and model.

    `rows` are timeline rows, and `source_rows` the same in the table.
    """
    spec, table, models = inputs.spec, inputs.table, state.lead_models
    repeated, columns = source_rows.repeat(len(models)), {}
    if len(names := as_list(spec.series)) == 1:
        series = table.read_column(names[0]).take(repeated).combine_chunks()
        columns["series"] = (
            series.dictionary_decode() if pa.types.is_dictionary(series.type) else series
        )
    elif keys.series is not None:
        columns["series"] = pa.array(keys.series_names).take(keys.series[repeated])
    time_type = table.get_type(names[0]) if len(names := as_list(spec.time)) == 1 else None
    issue_times = keys.times.take_rows(source_rows)
    zone = getattr(time_type, "tz", None)
    zone = spec.time_zone or (None if zone == "UTC" else zone)
    by_lead = [state.schema.axis.add_lead(issue_times, m.lead, zone).values for m in models]
    if issue_times.values.dtype.kind == "f":
        # 0.1 + 0.2 must equal the 0.3 of the table, or a join on the valid time would fail.
        table_times = keys.times.values[inputs.timeline.find_table_rows()]
        for values, model in zip(by_lead, models, strict=True):
            valid_rows = inputs.find_valid_rows(model.lead)[rows]
            values[valid_rows >= 0] = table_times[valid_rows[valid_rows >= 0]]
    valid_times = replace(issue_times, values=np.column_stack(by_lead).ravel())
    columns["issue_time"] = convert_times(keys.times.take_rows(repeated), time_type, spec)
    columns["valid_time"] = convert_times(valid_times, time_type, spec)
    labels = [model.horizon for model in models]
    is_text = any(isinstance(label, str) for label in labels)
    model_indices = np.tile(np.arange(len(models)), len(source_rows))
    columns["horizon"] = pa.array(list(map(str, labels)) if is_text else labels).take(model_indices)
    event_names = [m.event_model and m.event_model.inputs.get_event(inputs).name for m in models]
    if any(event_names):
        columns["event_name"] = pa.array(event_names).take(model_indices)
    return columns
