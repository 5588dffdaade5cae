"""Audits forecasts of events and quantities against the lowest error that any model could reach."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fanobound.client import Client as Client
    from fanobound.client import JobFailed as JobFailed
    from fanobound.client import ServiceError as ServiceError
    from fanobound.errors import InputError as InputError
    from fanobound.errors import LimitError as LimitError
    from fanobound.forecaster.challenger import SavedChallenger as SavedChallenger
    from fanobound.forecaster.challenger import load_challenger as load_challenger
    from fanobound.gate.spec_file import read_spec as read_spec
    from fanobound.information.distributions import distributions as distributions
    from fanobound.information.maximum_entropy import maximum_entropy as maximum_entropy
    from fanobound.local import audit as audit
    from fanobound.report.html import render_report as render_report
    from fanobound.report.metrics import flat_metrics as flat_metrics
    from fanobound.result import AuditResult as AuditResult
    from fanobound.spec.request import AuditSpec as AuditSpec
    from fanobound.systems.generators import kolmogorov as kolmogorov
    from fanobound.systems.generators import rossler as rossler
    from fanobound.tables.load import load as load
    from fanobound.tables.options import ReadOptions as ReadOptions
    from fanobound.testing import assert_passes as assert_passes
    from fanobound.tracking import log_to_mlflow as log_to_mlflow

# Names are imported on first use, so that the client and `--help` never load the numerical code.
_MODULE_BY_NAME = {
    "AuditResult": "result",
    "AuditSpec": "spec.request",
    "Client": "client",
    "InputError": "errors",
    "JobFailed": "client",
    "LimitError": "errors",
    "ReadOptions": "tables.options",
    "SavedChallenger": "forecaster.challenger",
    "ServiceError": "client",
    "assert_passes": "testing",
    "audit": "local",
    "distributions": "information.distributions",
    "flat_metrics": "report.metrics",
    "kolmogorov": "systems.generators",
    "load": "tables.load",
    "load_challenger": "forecaster.challenger",
    "log_to_mlflow": "tracking",
    "maximum_entropy": "information.maximum_entropy",
    "read_spec": "gate.spec_file",
    "render_report": "report.html",
    "rossler": "systems.generators",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'fanobound' has no attribute {name!r}")
    return getattr(import_module(f"fanobound.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
