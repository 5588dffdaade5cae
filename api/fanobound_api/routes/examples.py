"""The examples on the docs page. Each works once `dataset` is the id of the example upload."""

from typing import Any

from fanobound.systems import river

_DATASET_ID = "the id from POST /v1/datasets"
_DAYS, _THRESHOLD = 730, 120
"""The threshold is below the manual's, so that a short table has enough episodes."""
_FILE_SCHEMA = {"type": "string", "format": "binary"}

UPLOAD: dict[str, Any] = {
    "required": True,
    "content": {
        "text/csv": {
            "schema": {"type": "string"},
            "example": river.generate_csv(_DAYS, _THRESHOLD),
        },
        "application/octet-stream": {"schema": _FILE_SCHEMA},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"file": _FILE_SCHEMA}, "required": ["file"]}
        },
        "application/json": {
            "schema": {"type": ["object", "array"], "description": "Columns, or records."},
            "example": river.generate_columns(_DAYS, _THRESHOLD),
        },
    },
}
AUDIT = {
    "dataset": _DATASET_ID,
    **river.AUDIT_SPEC,
    "event": {"column": "flow", "threshold": _THRESHOLD},
    "models": river.AUDIT_SPEC["models"][:1],
    "save_challenger": True,
}
# Each duration is long enough for the result's audit to reach a verdict at every horizon.
ROSSLER = {"duration": 100_000, "step": 0.1}
KOLMOGOROV = {"duration": 10_000, "reynolds": 40}
DISTRIBUTIONS = {"dataset": _DATASET_ID, "columns": ["flow"], "moments": 2}
FORECASTS = {"dataset": _DATASET_ID}
MAXIMUM_ENTROPY = {"support": [1, 2, 3, 4, 5, 6], "moments": [4.5]}
