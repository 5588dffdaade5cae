"""Fits the challenger for a horizon, and collects the evidence on any subset of its pairs."""

from typing import Protocol

import pyarrow as pa

from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.alignment.features import Feature
from fanobound.schema import Diagnostic, ProgressCallback
from fanobound.spec.leads import Lead
from fanobound.spec.result import Advice, FeatureImportance
from fanobound.verdicts.evidence import HorizonContext, HorizonEvidence


class FittedHorizon(Protocol):
    """The cross-validated challenger and the references of one target at one horizon."""

    def check_missingness(self, model_index: int) -> Diagnostic | None:
        """Return a doubt if the blanks of the model at `model_index` depend on the outcome."""

    def collect_evidence(self, subset: EvaluationSet, context: HorizonContext) -> HorizonEvidence:
        """Return the evidence on `subset`: all the scored pairs, or those of a group."""

    def collect_earlier_evidence(
        self, earlier: EvaluationSet, context: HorizonContext
    ) -> HorizonEvidence:
        """Return the evidence on `earlier`, training pairs that precede the scored period."""

    def collect_backtest_evidence(self, subset: EvaluationSet) -> HorizonEvidence | None:
        """Return the evidence on the later pairs of `subset`, with a backtested challenger."""

    def add_groups(self, features: list[Feature]) -> "FittedHorizon":
        """Return the fit that serves the groups, which `features` tell apart."""

    def build_advice(
        self, evidence: HorizonEvidence, task_count: int
    ) -> tuple[list[Advice], list[FeatureImportance]]:
        """Return the advice and the observables' importance, if the request asks for them."""

    def export_forecasts(self, labels: list[Lead]) -> list[pa.Table]:
        """Return the challenger's forecasts of the scored pairs, for each lead under its label."""


class Evaluator(Protocol):
    """Made once for an audit, so that its horizons share their work."""

    def fit_horizon(self, evaluation: EvaluationSet, progress: ProgressCallback) -> FittedHorizon:
        """Return the fit for the pairs of `evaluation`, which is not empty."""
