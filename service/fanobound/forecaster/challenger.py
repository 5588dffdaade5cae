"""The saved challenger, as Python users hold it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import pyarrow as pa

from fanobound.alignment.audit_data import AuditData
from fanobound.errors import InputError, format_list
from fanobound.forecaster import serialization
from fanobound.forecaster.prediction import StartTime, predict_table
from fanobound.forecaster.state import FittedState
from fanobound.forecaster.training import fit_state
from fanobound.spec.challenger import ChallengerDescription, ChallengerHorizon, check_can_save
from fanobound.spec.fields import as_list
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import AuditResultData, HorizonResult
from fanobound.tables.load import load
from fanobound.tables.options import ReadOptions


@dataclass(frozen=True, eq=False)
class SavedChallenger:
    """A forecaster that was fitted to all the rows of an audit."""

    description: ChallengerDescription
    spec: AuditSpec = field(repr=False)
    state: FittedState = field(repr=False)

    @classmethod
    def fit(cls, data: AuditData, spec: AuditSpec, result: AuditResultData) -> Self:
        """Return the audit's challenger. Note in `result` where it falls short of that result."""
        check_can_save(spec)
        state = fit_state(data, spec)
        names = [*as_list(spec.series), *as_list(spec.time), *as_list(spec.lead_column)]
        names += [*as_list(spec.as_of), *spec.where, *(e.name for e in state.schema.encoders)]
        for inputs in (
            model.event_model.inputs for model in state.lead_models if model.event_model
        ):
            if inputs.thresholds is None:
                names.append(str(spec.events[inputs.event_index].threshold))
        description = ChallengerDescription(
            version=result.version,
            event=result.event,
            loss=spec.loss_name,
            inputs={name: str(data.table.get_type(name)) for name in names},
            known_ahead=spec.known_ahead,
            horizons=[_describe_horizon(horizon, state, spec) for horizon in result.horizons],
            data=result.data,
        )
        for horizon in description.horizons:
            if (horizon.saved_error or 0) > (
                inf if (high := horizon.challenger_error.high) is None else high
            ):
                result.add_note(
                    "At horizon "
                    f"{horizon.horizon}{f' for {horizon.event}' if horizon.event else ''}, the "
                    f"saved challenger's cross-validated error is {horizon.saved_error:.3g}, "
                    f"above the audit's {horizon.challenger_error.value:.3g}: not all of the "
                    "audit's models can be saved.",
                    "saved_challenger_worse",
                    "save_challenger",
                )
        request = spec.model_dump(exclude_unset=True, exclude={"dataset", "gate", "tags"})
        return cls(description, AuditSpec.model_validate(request), state)

    def predict(
        self,
        table: Any,
        *,
        start: StartTime | None = None,
        options: ReadOptions | Mapping[str, Any] | None = None,
    ) -> pa.Table:
        """Return forecasts at every horizon, from each series' newest row that has an observable.

        Args:
            table: Rows like the audit's own, in any form that `fanobound.load` reads.
            start: Forecast from every row at this time or later instead.
            options: How to read `table`.
        """
        table, names = load(table, ReadOptions.from_fields(options)), self.description.inputs
        if missing := [name for name in names if name not in table.schema.names]:
            raise InputError(
                f"The rows have no column {format_list(map(repr, missing))}. The challenger needs "
                f"{format_list(map(repr, names), 30)}.",
                "unknown_column",
            )
        return predict_table(self.state, self.spec, table, start)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the challenger to `path` atomically, as one safetensors file."""
        documents = {
            "description": self.description.model_dump_json(),
            "spec": self.spec.model_dump_json(exclude_unset=True),
        }
        with TemporaryDirectory(dir=Path(path).parent) as directory:
            (file := Path(directory, "file")).write_bytes(
                serialization.encode_file(self.state, documents)
            )
            file.replace(path)


def load_challenger(path: str | os.PathLike[str]) -> SavedChallenger:
    """Return the challenger that was saved at `path`. No code in the file is run."""
    state, header = serialization.decode_file(path := Path(path))
    try:
        description = ChallengerDescription.model_validate_json(header["description"])
        return SavedChallenger(description, AuditSpec.model_validate_json(header["spec"]), state)
    except serialization.DECODING_ERRORS as error:
        raise serialization.build_damaged_error(path, error) from error


def _describe_horizon(
    result: HorizonResult, state: FittedState, spec: AuditSpec
) -> ChallengerHorizon:
    errors = [
        model.validation_error
        for lead in state.lead_models
        if (model := lead.event_model) and lead.horizon == result.horizon
        if spec.events[model.inputs.event_index].name == result.event
    ]
    return ChallengerHorizon(
        horizon=result.horizon,
        event=result.event,
        challenger_error=result.observed.challenger_error,
        saved_error=errors[0] if len(errors) == 1 else None,
        backtests={model.name: model.backtest for model in result.models if model.backtest},
    )
