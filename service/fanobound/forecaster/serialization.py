"""The file of a saved challenger: safetensors, with JSON in its header. Loading runs no code."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from safetensors.numpy import save

from fanobound.errors import InputError, LimitError
from fanobound.estimators import histogram
from fanobound.estimators.classifier import (
    classifier,
    features,
    label_model,
    network,
    pipelines,
    random_effects,
    regressions,
    stacking,
    trees,
)
from fanobound.estimators.sequence.data import SequenceTask
from fanobound.estimators.sequence.features import HistoryEncoder, Standardizer
from fanobound.estimators.sequence.linear import LinearModel
from fanobound.estimators.sequence.model import SequenceModel
from fanobound.estimators.sequence.transforms import ColumnTransform
from fanobound.forecaster.events import EventInputs, EventModel
from fanobound.forecaster.inputs import ColumnEncoder, InputSchema, SeriesScaler
from fanobound.forecaster.sequences import SavedSequenceModel
from fanobound.forecaster.state import FittedState, LeadModel
from fanobound.forecaster.time_axis import TimeAxis
from fanobound.spec.leads import Duration
from fanobound.timeline.jitter import JitterGrid
from fanobound.timeline.time_grid import TimeGrid
from fanobound.timeline.times import Times

FORMAT, FORMAT_VERSION = "fanobound.challenger", 1
MAX_FILE_BYTES = 512 * 2**20

_TYPES: dict[str, Any] = {"SequenceLinearModel": LinearModel} | {
    record_type.__name__: record_type
    for record_type in (
        *(FittedState, LeadModel, EventModel, EventInputs, SavedSequenceModel),
        *(InputSchema, ColumnEncoder, SeriesScaler),
        *(TimeAxis, TimeGrid, JitterGrid, Times, Duration),
        *(SequenceModel, SequenceTask, HistoryEncoder, Standardizer, ColumnTransform),
        *(histogram.HistogramModel, classifier.BaseRateModel, classifier.StackedModel),
        *(label_model.LabelModel, stacking.StackedEnsemble, stacking.FittedPipeline),
        *(features.FeatureEncoder, features.Indicator, features.Scaler),
        *(pipelines.FeatureSelector, pipelines.AxisProjection, random_effects.RandomEffects),
        *(regressions.LinearModel, regressions.Products, regressions.SplineBasis),
        *(regressions.RadialBasis, network.Network, trees.Trees),
    )
}
"""All that a file can instantiate. These names, and their fields' names, are part of the format."""
_NAMES = {record_type: name for name, record_type in _TYPES.items()}


def encode_file(state: FittedState, documents: dict[str, str]) -> bytes:
    """Return the file of `state`, with the JSON `documents` in its header."""
    arrays: dict[str, np.ndarray] = {}
    header = documents | {"state": json.dumps(_encode_value(state, arrays), separators=(",", ":"))}
    header |= {"format": FORMAT, "format_version": str(FORMAT_VERSION)}
    content = save(arrays, header | {"sha256": _compute_checksum(header, arrays)})
    _check_size(len(content), "The challenger")
    return content


def decode_file(path: Path) -> tuple[FittedState, dict[str, str]]:
    """Return the state and the header of the file at `path`, or raise `InputError`."""
    _check_size(path.stat().st_size, path.name)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            _check_format(header, path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header.pop("sha256", None) != _compute_checksum(header, arrays):
            raise ValueError("its checksum does not match its contents")
        state = _decode_value(json.loads(header["state"]), arrays)
        if not isinstance(state, FittedState):
            raise TypeError("it holds no fitted state")
    except InputError:
        raise
    except (safetensors.SafetensorError, OSError, *DECODING_ERRORS) as error:
        raise build_damaged_error(path, error) from error
    return state, header


DECODING_ERRORS = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


def build_damaged_error(path: Path, cause: Exception) -> InputError:
    """Return the error for a file that cannot be decoded."""
    message = f"{path.name} is damaged, or is not a saved challenger: {str(cause)[:200]}."
    return InputError(message, "damaged_file")


def _check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        message = f"{name} has {size:,} bytes; a saved challenger's limit is {MAX_FILE_BYTES:,}."
        raise LimitError(message, "file_too_large")


def _check_format(header: dict[str, str], path: Path) -> None:
    if header.get("format") != FORMAT:
        raise ValueError(f"its format is not {FORMAT!r}")
    if (version := int(header["format_version"])) > FORMAT_VERSION:
        raise InputError(
            f"{path.name} has format version {version}, and this fanobound reads up to version "
            f"{FORMAT_VERSION}. Upgrade fanobound.",
            "unsupported_version",
        )


def _compute_checksum(header: dict[str, str], arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.name}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _encode_value(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Return `value` as JSON data, in which an object has one key: its type. Fill `arrays`."""
    if isinstance(value, np.ndarray | np.generic):
        arrays[name := str(len(arrays))] = np.array(value, order="C")
        return {"array" if isinstance(value, np.ndarray) else "scalar": name}
    if type(value) in _NAMES:
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {_NAMES[type(value)]: {n: _encode_value(getattr(value, n), arrays) for n in names}}
    if type(value) in (list, tuple):
        items = [_encode_value(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f"{type(value).__qualname__} is not among the types that can be saved.")


def _decode_value(data: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(data, list):
        return [_decode_value(item, arrays) for item in data]
    if not isinstance(data, dict):
        return data
    ((type_name, content),) = data.items()
    if type_name in ("array", "scalar"):
        return arrays[content] if type_name == "array" else arrays[content][()]
    if type_name in ("tuple", "float"):
        return tuple(_decode_value(content, arrays)) if type_name == "tuple" else float(content)
    value = _TYPES[type_name](**{name: _decode_value(v, arrays) for name, v in content.items()})
    # A third axis would broadcast to more rows than the compiled loops were given.
    if isinstance(value, HistoryEncoder) and value.transforms.ndim != 2:
        raise ValueError(f"transforms has shape {value.transforms.shape}")
    return value
