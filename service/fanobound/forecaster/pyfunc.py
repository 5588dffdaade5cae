"""A saved challenger as an MLflow pyfunc model. MLflow imports this module to load it."""

import re
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fanobound.forecaster.challenger import SavedChallenger, load_challenger
from fanobound.forecaster.prediction import list_quantile_levels
from fanobound.spec.fields import as_list

_MLFLOW_TYPES = {
    "timestamp|date": "datetime",
    "u?int": "long",
    "double|float|half": "double",
    "bool": "boolean",
}


@dataclass(frozen=True)
class _PyfuncModel:
    challenger: SavedChallenger

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        start = (params or {}).get("from") or None
        return self.challenger.predict(model_input, start=start).to_pandas(date_as_object=False)


def _load_pyfunc(path: str) -> _PyfuncModel:
    """MLflow's entry point."""
    return _PyfuncModel(load_challenger(path))


def log_challenger(challenger: SavedChallenger, run_id: str, artifact_path: str) -> None:
    """Log `challenger` as the pyfunc model `runs:/<run_id>/<artifact_path>`."""
    import mlflow.pyfunc

    with TemporaryDirectory() as directory:
        challenger.save(file := Path(directory, "challenger.safetensors"))
        mlflow.pyfunc.save_model(
            model_directory := str(Path(directory, "model")),
            loader_module=__name__,
            data_path=str(file),
            signature=_build_signature(challenger),
            pip_requirements=[f"fanobound=={version('fanobound')}", "pandas"],
        )
        mlflow.MlflowClient().log_artifacts(run_id, model_directory, artifact_path)


def _build_signature(challenger: SavedChallenger) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    spec, description = challenger.spec, challenger.description
    inputs = {
        name: next(
            (t for pattern, t in _MLFLOW_TYPES.items() if re.match(pattern, arrow_type)), "string"
        )
        for name, arrow_type in description.inputs.items()
    }
    is_numeric = challenger.state.schema.axis.grid.origin.kind == "number" or spec.time_unit
    time_type = inputs.get(next(iter(as_list(spec.time)), ""), "long") if is_numeric else "datetime"
    labels = {type(horizon.horizon) for horizon in description.horizons}
    outputs = {}
    if spec.series:
        outputs["series"] = inputs[spec.series] if isinstance(spec.series, str) else "string"
    outputs |= {"issue_time": time_type, "valid_time": time_type}
    outputs["horizon"] = "string" if str in labels else "double" if float in labels else "long"
    if spec.target:
        names = ["forecast", *(f"q{level:.6g}" for level in list_quantile_levels(spec))]
        outputs |= dict.fromkeys(names, "double")
    else:
        outputs |= {"event_name": "string"} if spec.events[0].name else {}
        outputs |= {"probability": "double", "alert": "boolean"}
    input_schema, output_schema = (
        Schema([ColSpec(t, n) for n, t in columns.items()]) for columns in (inputs, outputs)
    )
    return ModelSignature(
        input_schema, output_schema, ParamSchema([ParamSpec("from", "string", "")])
    )
