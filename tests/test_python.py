"""The public Python names."""

import pytest

import fanobound
from fanobound.spec.keywords import AuditFields


def test_every_spec_field_is_typed_keyword():
    assert list(AuditFields.__annotations__) == list(fanobound.AuditSpec.model_fields)


def test_every_public_name_loads_and_has_docstring():
    assert all(getattr(fanobound, name).__doc__ for name in fanobound.__all__)


def test_audit_accepts_read_option_named_in_error(tmp_path):
    path = tmp_path / "days.csv"
    path.write_text("day,x\n" + "".join(f"0{day}/02/2024,{day % 2}\n" for day in range(1, 10)))
    spec = {"time": "day", "event": {"column": "x"}, "observables": ["x"], "horizons": ["1d"]}
    with pytest.raises(fanobound.InputError, match="date_order"):
        fanobound.audit(path, spec)
    assert fanobound.audit(path, spec, options={"date_order": "dmy"}).horizons[0].pairs == 8
