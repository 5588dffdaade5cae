"""An invalid request produces few validation errors, whatever its size."""

import pytest
from pydantic import ValidationError

from fanobound.information.requests import MaximumEntropyRequest
from fanobound.jobs.kinds import KINDS
from fanobound.spec.request import AuditSpec
from support.calls import SPEC

ITEM_COUNT = 20_000
OVERSIZED_VALUES = [
    [None] * ITEM_COUNT,
    dict.fromkeys(map(str, range(ITEM_COUNT))),
    {"column": [None] * ITEM_COUNT},
]


def get_errors(request_class, data):
    with pytest.raises(ValidationError) as raised:
        request_class.model_validate(data)
    return raised.value.errors()


@pytest.mark.parametrize(
    "request_class", [MaximumEntropyRequest, *(k.request for k in KINDS.values())]
)
def test_error_count_is_bounded_for_every_field(request_class):
    for value in OVERSIZED_VALUES:
        assert len(get_errors(request_class, value)) < 20
        for field in request_class.model_fields:
            assert len(get_errors(request_class, {field: value})) < 20, field


def test_error_count_is_bounded_for_nested_fields():
    model = SPEC["models"][0]
    for models in (
        [model | {"where": OVERSIZED_VALUES[2]}],
        [model | {"members": [None] * 100}] * 200,
    ):
        assert len(get_errors(AuditSpec, SPEC | {"models": models})) < 20


def test_length_is_checked_before_items():
    (error,) = get_errors(AuditSpec, SPEC | {"horizons": [None] * ITEM_COUNT})
    assert error["loc"] == ("horizons",)
    assert "at most 500 items, not 20,000" in error["msg"]
