"""A whole audit: read, align, fit, score, judge, advise and gate."""

import threading
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from fanobound.alignment.audit_data import AuditData
from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.alignment.events import EventTarget
from fanobound.alignment.features import SINGLE_PRECISION_ROWS
from fanobound.errors import InputError
from fanobound.estimators.cache import KeyedCache
from fanobound.estimators.classifier.blas import limit_blas_threads
from fanobound.evaluators import Evaluator
from fanobound.evaluators.events import EventEvaluator
from fanobound.evaluators.quantities import QuantityEvaluator
from fanobound.gate.rules import apply_gate
from fanobound.losses import CostWeightedError
from fanobound.runtime.threads import map_in_threads
from fanobound.schema import Diagnostic, ProgressCallback, ignore_progress
from fanobound.scoring.threshold import assign_score_thresholds
from fanobound.spec.leads import Lead
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import AuditResultData, HorizonResult
from fanobound.tables.table import Table
from fanobound.verdicts.conclusion import build_audit_result
from fanobound.verdicts.degradation import select_earlier_pairs
from fanobound.verdicts.evidence import HorizonContext
from fanobound.verdicts.horizon import build_empty_result, build_horizon_result
from fanobound.verdicts.leakage import check_future_observables
from fanobound.verdicts.mismatch import check_mismatch

if TYPE_CHECKING:
    from fanobound.forecaster.challenger import SavedChallenger

_MIN_THREADED_ROWS = 50_000
"""On fewer rows, counting and scoring are mostly Python, and threads would contend for the GIL."""


class Audit:
    """Reads the tables on construction. Its tasks can then be evaluated in any order."""

    def __init__(self, spec: AuditSpec, table: Table, datasets: Mapping[str, Table]) -> None:
        self.spec, self._costs = spec, CostWeightedError(spec.miss_cost)
        self._data = data = AuditData(spec, table, datasets)
        self.tasks = list(product(data.targets, data.horizons))
        """Each event at each horizon."""
        self._is_small = len(data.timeline) < _MIN_THREADED_ROWS
        self._evaluator: Evaluator = (QuantityEvaluator if spec.target else EventEvaluator)(
            data, spec
        )
        self._leaks: KeyedCache[Diagnostic | None] = KeyedCache()

    def check_data(self) -> int:
        """Raise any error about the data without fitting, and return the result's entry count."""
        if not sum(
            len(EvaluationSet.from_pairs(self._data.build_pairs(*task))) for task in self.tasks
        ):
            raise self._data.build_no_pairs_error()
        return self._data.entry_count

    def evaluate_horizons(
        self, indices: Sequence[int], progress: ProgressCallback = ignore_progress
    ) -> list[HorizonResult]:
        """Return the results of the tasks at `indices`, however these are split among calls."""
        fractions, lock = dict.fromkeys(indices, 0.0), threading.Lock()

        def report_progress(index: int, fraction: float) -> None:
            with lock:
                fractions[index] = max(fractions[index], fraction)
                progress(sum(fractions.values()) / len(fractions))

        def evaluate_task(index: int) -> HorizonResult:
            task = self.tasks[index]
            result = self._evaluate_horizon(*task, lambda x: report_progress(index, 0.9 * x))
            report_progress(index, 1)
            return result

        # On a very large table one horizon fills the cores, and two would need twice the memory.
        is_large = len(self._data.timeline) > SINGLE_PRECISION_ROWS
        is_serial = is_large or (self._is_small and self.spec.estimator == "histogram")
        with limit_blas_threads():
            return list((map if is_serial else map_in_threads)(evaluate_task, indices))

    def build_result(
        self, horizons: list[HorizonResult], baseline: AuditResultData | None
    ) -> AuditResultData:
        """Return the whole result. `baseline` is the earlier audit that the gate may name."""
        spec, result = self.spec, build_audit_result(horizons, self._data, self.spec)
        gate = spec.gate and apply_gate(
            spec.gate, result, baseline if spec.baseline_audit else None
        )
        return result.model_copy(update={"gate": gate})

    def fit_challenger(self, result: AuditResultData) -> "SavedChallenger | None":
        """Return the challenger, fitted to all rows; or None, with the cause noted in `result`."""
        from fanobound.forecaster.challenger import SavedChallenger

        try:
            return SavedChallenger.fit(self._data, self.spec, result)
        except InputError as error:
            result.add_note(str(error), "challenger_not_saved", error.field)
            return None

    def export_challenger_forecasts(self) -> pa.Table:
        """Return the challenger's out-of-sample forecasts for every scored pair."""

        def export_task(task: tuple[EventTarget, Lead]) -> list[pa.Table]:
            leads = self._data.build_pairs(*task)
            if not len(evaluation := EvaluationSet.from_pairs(leads)):
                return []
            labels = [pairs.lead.canonical for pairs in leads] if leads[1:] else [task[1]]
            return self._evaluator.fit_horizon(evaluation, ignore_progress).export_forecasts(labels)

        tables = (table for tables in map_in_threads(export_task, self.tasks) for table in tables)
        return pa.concat_tables(tables, promote_options="permissive")

    def _evaluate_horizon(
        self, target: EventTarget, horizon: Lead, progress: ProgressCallback
    ) -> HorizonResult:
        spec, data = self.spec, self._data
        leads = [assign_score_thresholds(p, self._costs) for p in data.build_pairs(target, horizon)]
        if not len(evaluation := EvaluationSet.from_pairs(leads)):
            return build_empty_result(evaluation, spec, horizon=horizon)
        fitted = self._evaluator.fit_horizon(evaluation, progress)
        indices = range(len(evaluation.forecasts))
        find_leak = partial(check_future_observables, data, target, spec)
        context = HorizonContext(
            leak=self._leaks.get_or_compute(target, find_leak),
            missingness_doubts=[fitted.check_missingness(index) for index in indices],
            run_backtest=fitted.collect_backtest_evidence if spec.time or spec.row_order else None,
            model_doubts=[check_mismatch(evaluation, index, spec) for index in indices],
        )

        def evaluate_group(rows_and_label: tuple[np.ndarray, dict[str, str]]) -> HorizonResult:
            rows, label = rows_and_label
            if not len(group := evaluation.select_group([rows] * len(leads))):
                return build_empty_result(group, spec, horizon=horizon, group=label)
            evidence = fitted_by_group.collect_evidence(group, context)
            return build_horizon_result(evidence, [], horizon=horizon, group=label)

        group_results = []
        if groups := data.get_groups(leads[0]):
            fitted_by_group = fitted.add_groups(groups.features)
            run = map if self._is_small else map_in_threads
            group_results = list(run(evaluate_group, zip(groups.rows, groups.labels, strict=True)))
        evidence = fitted.collect_evidence(evaluation, context)
        earlier = select_earlier_pairs(evaluation)
        earlier_evidence = fitted.collect_earlier_evidence(earlier, context) if earlier else None
        advice, worth = fitted.build_advice(evidence, len(self.tasks))
        return build_horizon_result(
            evidence, advice, earlier_evidence, horizon=horizon, groups=group_results, worth=worth
        )
