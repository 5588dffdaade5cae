"""Cross-validates the sequence model once for all the leads of an audit's target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from fanobound.alignment.audit_data import AuditData
from fanobound.alignment.events import EventTarget
from fanobound.alignment.features import Feature
from fanobound.alignment.pairs import Pairs
from fanobound.estimators.cache import KeyedCache
from fanobound.estimators.classifier.blas import limit_blas_threads
from fanobound.estimators.sample import Sample
from fanobound.estimators.sequence.mixture import INITIAL_PARAMETERS, LogisticMixture
from fanobound.estimators.sequence.model import CONTEXT_ROWS, SequenceModel
from fanobound.estimators.sequence.reader import SequenceReader
from fanobound.estimators.sequence.screening import MemoryTest
from fanobound.estimators.task import MAX_TRAINING_ROWS
from fanobound.runtime.threads import map_in_threads
from fanobound.schema import ProgressCallback, ignore_progress
from fanobound.spec.leads import Duration
from fanobound.spec.request import AuditSpec
from fanobound.splitters import PurgedKFold, Splitter, compute_gap
from fanobound.timeline.blocks import choose_blocks

_MAX_TRAINING_ROWS, _MAX_TRAINING_FORECASTS, _RUN_COUNT = 250_000, 2_500_000, 50
"""A larger table is sampled in runs of rows. More rows would be seen too seldom."""
_MAX_CACHED_FORECASTS, _CHUNK_FORECASTS = 2_500_000, 400_000
"""Rows times leads. A forecast takes 144 bytes in the cache, and about 1 kB while it is made."""
MIN_EPISODES_FOR_LABELS = 200
"""With fewer, the labels may not reveal a pattern that the quantity shows clearly."""
_TESTED_ROWS = 50_000


class SequenceForecasts(NamedTuple):
    """Out-of-fold forecasts. Their parameters are NaN at a row that no fold tests."""

    distribution: LogisticMixture
    subsample_distribution: LogisticMixture
    """From networks that learned from a quarter of the rows, for the learning curve."""


@dataclass(eq=False)
class SequenceForecaster:
    """Thread-safe. Nothing is read or fitted before it is needed."""

    data: AuditData
    spec: AuditSpec
    target: EventTarget
    splitter: Splitter | None = None
    """By default, purged folds. An `ExpandingWindow` gives a backtest."""
    observables: Sequence[Feature] | None = None
    """By default, the request's."""
    leads: Sequence[Pairs] | None = None
    """The pairs at each lead. By default, at all the request's leads."""

    def __post_init__(self) -> None:
        self._fits: KeyedCache[_FoldModels] = KeyedCache()
        self._tests: KeyedCache[tuple[SequenceReader, np.ndarray, MemoryTest]] = KeyedCache()
        self._by_lead: KeyedCache[SequenceForecaster] = KeyedCache()

    def predict_out_of_fold(
        self, pairs: Pairs, rows: np.ndarray, progress: ProgressCallback = ignore_progress
    ) -> SequenceForecasts:
        """Return the forecasts of the pairs at `rows`, ascending rows of `pairs.train`."""
        # At lead 0 the outcome's own column may be hidden, which needs a separate model.
        is_hidden = self.data.features.is_outcome_hidden(self.target, pairs.lead)

        def fit_models() -> _FoldModels:
            leads = sorted(self._iter_leads(is_hidden), key=lambda each: each.lead.length)
            return _FoldModels(
                leads, self._build_reader(leads), self.splitter, self.spec.seed, progress
            )

        with limit_blas_threads():
            return self._fits.get_or_compute(is_hidden, fit_models).predict_rows(pairs, rows)

    def get_present_forecaster(self, lead: Duration) -> "SequenceForecaster":
        """Return a quicker forecaster for `lead` alone, from the present and any listed lags."""

        def build_forecaster() -> SequenceForecaster:
            is_hidden = self.data.features.is_outcome_hidden(self.target, lead)
            pairs = next(each for each in self._iter_leads(is_hidden) if each.lead == lead)
            spec = self.spec.model_copy(update={"history": self.spec.lags})
            return replace(self, spec=spec, leads=[pairs])

        return self._by_lead.get_or_compute(lead, build_forecaster)

    def predict_logits(
        self, pairs: Pairs, rows: np.ndarray, progress: ProgressCallback = ignore_progress
    ) -> np.ndarray:
        """Return the event's log-odds under both of those forecasts: shape (2, rows)."""
        rule, forecasts = pairs.target.rule, self.predict_out_of_fold(pairs, rows, progress)
        threshold, sign, is_strict = 0.5, 1, False
        if rule:
            thresholds = np.broadcast_to(rule.row_thresholds, len(pairs.timeline))
            threshold = thresholds[
                rows if rule.is_shared else pairs.issue_lookback.get_source_rows(rows)
            ]
            sign, is_strict = rule.sign, "=" not in rule.operator
        probability = [
            f.compute_exceedance(threshold, sign, is_strict=is_strict) for f in forecasts
        ]
        return logit(np.clip(probability, 1e-8, 1 - 1e-8)).astype(np.float32)

    def has_memory(self, pairs: Pairs, sample: Sample, probability: np.ndarray) -> bool:
        """Return whether the past, if allowed, explains the errors of `probability` on `sample`."""
        if not self.spec.has_whole_past:
            return False
        is_hidden = self.data.features.is_outcome_hidden(self.target, pairs.lead)

        def build_test() -> tuple[SequenceReader, np.ndarray, MemoryTest]:
            reader = self._build_reader([first := next(self._iter_leads(is_hidden))])
            # The sample of a huge table holds few rows of each run.
            rows = sample_runs(
                first, _TESTED_ROWS * (1 if len(first.timeline) <= MAX_TRAINING_ROWS else 4)
            )
            return reader, rows, MemoryTest(reader.read_rows(rows))

        reader, tested_rows, test = self._tests.get_or_compute(is_hidden, build_test)
        issue_rows = reader.get_issue_rows(pairs, sample.rows)
        index = issue_rows.searchsorted(tested_rows).clip(max=len(issue_rows) - 1)
        residuals = sample.weight[index] * (sample.event[index] - probability[index])
        if test.is_significant(residuals * (issue_rows[index] == tested_rows)):
            return True
        is_scarce = (
            bool(pairs.target.rule) and len(pairs.train.onset_rows) < MIN_EPISODES_FOR_LABELS
        )
        return is_scarce and test.is_quantity_significant(reader.count_steps(pairs.lead))

    def _iter_leads(self, is_hidden: bool) -> Iterator[Pairs]:
        data, seen = self.data, set()
        requested = (p for horizon in data.horizons for p in data.build_pairs(self.target, horizon))
        for pairs in self.leads or requested:
            if (
                pairs.lead not in seen
                and data.features.is_outcome_hidden(self.target, pairs.lead) == is_hidden
            ):
                seen.add(pairs.lead)
                yield pairs

    def _build_reader(self, leads: Sequence[Pairs]) -> SequenceReader:
        features, observables = self.data.features, self.observables
        if observables is None:
            observables = features.get_observables(self.target, leads[0].lead)
        return SequenceReader(leads, observables, features, self.spec)


class _FoldModels:
    def __init__(
        self,
        leads: Sequence[Pairs],
        reader: SequenceReader,
        splitter: Splitter | None,
        seed: int,
        progress: ProgressCallback,
    ) -> None:
        self._reader, self._timeline = reader, leads[0].timeline
        self._leads, row_count = [pairs.lead for pairs in leads], len(self._timeline)
        rows = sample_runs(leads[0], min(_MAX_TRAINING_ROWS, _MAX_TRAINING_FORECASTS // len(leads)))
        data, time = reader.read_rows(rows), self._timeline.slices[rows]
        # The top decile stands in for the events, whose autocorrelation time sets the gap.
        is_known = np.isfinite(data.quantity) & data.is_target.any(axis=0)
        is_known |= not is_known.any()
        is_high = is_known & (
            data.quantity > np.quantile(np.nan_to_num(data.quantity[is_known]), 0.9)
        )
        is_high = is_high if is_high.any() else is_known & (data.quantity > 0)
        slice_count = len(self._timeline.rows_in_slice)
        counts = np.array(
            [np.bincount(time[mask], minlength=slice_count) for mask in (is_known, is_high)]
        )
        span = self._timeline.to_slice_count(self._leads[-1])
        splitter = splitter or PurgedKFold(
            compute_gap(span, choose_blocks(counts, span).autocorrelation_time)
        )
        self._folds = folds = splitter.split(counts[0])
        fractions = np.zeros(len(folds))

        def fit_fold(fold: int) -> SequenceModel:
            def report_progress(fraction: float) -> None:
                fractions[fold] = fraction
                progress(float(fractions.mean()))

            model = SequenceModel.fit(
                data, reader.task, folds.is_train[fold][time], 8 * seed + fold, report_progress
            )
            report_progress(1)
            return model

        self._models = map_in_threads(fit_fold, range(len(folds)))
        is_small = row_count * len(leads) <= _MAX_CACHED_FORECASTS
        self._cached = (
            self._predict_parameters(np.arange(row_count), slice(None)) if is_small else None
        )

    def predict_rows(self, pairs: Pairs, rows: np.ndarray) -> SequenceForecasts:
        rows, index = self._reader.get_issue_rows(pairs, rows), self._leads.index(pairs.lead)
        if self._cached is None:
            unique_rows, inverse = np.unique(rows, return_inverse=True)
            by_network = self._predict_parameters(unique_rows, slice(index, index + 1))[:, 0].take(
                inverse, -1
            )
        else:
            by_network = self._cached[:, index].take(rows, -1)
        transforms = np.array([model.linear.transform for model in self._models]).T
        fold = self._folds.test_fold[self._timeline.slices[rows]].clip(0)
        return SequenceForecasts(*(LogisticMixture(each, transforms, fold) for each in by_network))

    def _predict_parameters(self, rows: np.ndarray, leads: slice) -> np.ndarray:
        shape = 2, len(self._leads[leads]), *INITIAL_PARAMETERS.shape, len(rows)
        parameters, timeline = np.full(shape, np.nan), self._timeline
        chunk = rows // min(_CHUNK_FORECASTS // len(self._leads), 100_000)

        def predict_chunk(indices: np.ndarray) -> None:
            start = max(rows[indices[0]] - CONTEXT_ROWS, 0)
            stop = min(rows[indices[-1]] + max(self._reader.task.leads) + 1, len(timeline))
            data = self._reader.read_rows(np.arange(start, stop))
            folds = self._folds.test_fold[timeline.slices[rows[indices]]]
            for fold in np.unique(folds[folds >= 0]):
                model, tested = self._models[fold], indices[folds == fold]
                networks = model.weights, model.subsample_weights
                parameters[..., tested] = model.predict_parameters(
                    data, rows[tested] - start, networks
                )[:, leads]

        map_in_threads(
            predict_chunk,
            np.split(np.arange(len(rows)), np.flatnonzero(np.diff(chunk)) + 1) if len(rows) else [],
        )
        return parameters


def sample_runs(pairs: Pairs, max_rows: int) -> np.ndarray:
    """Return up to `max_rows` timeline rows, in runs that are spread over the training pairs."""
    row_count, mask = len(pairs.timeline), pairs.train.mask
    if row_count <= max_rows:
        return np.arange(row_count)
    length = max_rows // _RUN_COUNT
    occupied = np.flatnonzero(np.logical_or.reduceat(mask, np.arange(0, row_count, length)))
    # Random runs, since evenly spaced ones could fall at the same time in every series.
    starts = np.sort(np.random.default_rng(0).permutation(occupied)[:_RUN_COUNT]) * length
    rows = (starts[:, None] + np.arange(length)).ravel()
    return rows[rows < row_count]
