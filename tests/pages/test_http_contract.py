"""What generated clients depend on: operation ids, and the codes and fields of problems."""

import pytest
from pydantic import BaseModel, ValidationError, model_validator

from fanobound.errors import InputError
from fanobound_api.problems import convert_validation_errors
from support.calls import AUDITS, DATASETS, SPEC

JOB_PATHS = {
    "audit": "/v1/audits",
    "rossler": "/v1/references/rossler",
    "kolmogorov": "/v1/references/kolmogorov",
    "distributions": "/v1/distributions",
}
RELEASED_OPERATION_IDS = {
    "post /v1/datasets": "upload_dataset",
    "get /v1/datasets": "list_datasets",
    "get /v1/datasets/{id}": "describe_dataset",
    "delete /v1/datasets/{id}": "delete_dataset",
    "get /v1/datasets/{id}/data": "download_dataset",
    "get /v1/audits/{id}/metrics": "audit_metrics",
    "get /v1/audits/{id}/report": "audit_report",
    "get /v1/history": "model_history",
    "post /v1/maximum-entropy": "maximum_entropy",
    "get /healthz": "health",
    "get /readyz": "readiness",
    "get /metrics": "metrics",
}
for kind, path in JOB_PATHS.items():
    RELEASED_OPERATION_IDS |= {
        f"post {path}": f"submit_{kind}",
        f"get {path}": f"list_{kind}_jobs",
        f"get {path}/{{id}}": f"read_{kind}",
        f"delete {path}/{{id}}": f"delete_{kind}",
        f"post {path}/{{id}}/cancel": f"cancel_{kind}",
    }


def test_released_operation_ids_are_unchanged(http):
    operation_ids = {
        f"{method} {path}": operation["operationId"]
        for path, operations in http.get("/openapi.json").json()["paths"].items()
        for method, operation in operations.items()
    }
    assert operation_ids.items() >= RELEASED_OPERATION_IDS.items()


@pytest.mark.parametrize(
    ("url", "code", "field"),
    [
        (f"{AUDITS}?limt=1", "unknown_parameter", "limt"),
        (f"{AUDITS}?from=yesterday", "invalid_datetime", "from"),
        (f"{DATASETS}?limit=0", "greater_than_equal", "limit"),
        (f"{DATASETS}?project=storms", "unknown_parameter", "project"),
        (f"{AUDITS}/absent", "not_found", None),
    ],
)
def test_problem_has_code_and_field(http, url, code, field):
    problem = http.get(url).json()
    assert (problem["code"], problem["field"]) == (code, field)


def test_each_field_error_has_code_and_field(http):
    request = SPEC | {"dataset": "absent", "event": {"column": "level", "quantile": 98}, "sed": 1}
    problem = http.post(AUDITS, json=request).json()
    errors = [(error["code"], error["field"]) for error in problem["errors"]]
    assert errors == [("less_than", "event.quantile"), ("extra_forbidden", "sed")]
    assert (problem["code"], problem["field"]) == errors[0]


def test_input_error_in_model_validator_extends_the_field_path():
    class Forecast(BaseModel):
        @model_validator(mode="after")
        def require_column(self):
            raise InputError("column is required.", "missing_field", "column")

    class Request(BaseModel):
        models: list[Forecast]

    with pytest.raises(ValidationError) as raised:
        Request(models=[{}])
    (error,) = convert_validation_errors(raised.value.errors())
    assert (error.code, error.field) == ("missing_field", "models[0].column")
