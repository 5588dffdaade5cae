"""The reference forecasts: climatology and persistence."""

import threading
from weakref import WeakKeyDictionary

import numpy as np

from fanobound.alignment.events import Outcomes
from fanobound.alignment.features import shift_backward
from fanobound.alignment.forecasts import Forecast
from fanobound.alignment.pairs import Pairs
from fanobound.estimators.climatology import cross_validate_climatology
from fanobound.losses import CostWeightedError
from fanobound.scoring.scorer import ForecastsByLead, Scorer
from fanobound.spec.leads import ZERO
from fanobound.spec.model import ForecastSpec
from fanobound.spec.result import Reference

_CLIMATOLOGY = ForecastSpec(name="climatology", kind="probability", column="climatology")
_PERSISTENCE = ForecastSpec(name="persistence", kind="alert", column="persistence")

_cache: WeakKeyDictionary[Outcomes, Forecast | None] = WeakKeyDictionary()
"""Horizons that have the same outcomes have the same climatology."""
_cache_lock = threading.Lock()


class References:
    """The reference forecasts at each lead of a horizon, shared by all its groups."""

    def __init__(self, leads: list[Pairs], costs: CostWeightedError, zone: str | None) -> None:
        self._leads, self._costs = leads, costs
        self._seasonal = [
            _fit_seasonal(pairs, costs, zone) if len(pairs.scored) else None for pairs in leads
        ]
        self._persistence: list[Forecast] | None = None

    def choose_climatology(self, scorer: Scorer) -> ForecastsByLead:
        """Return the seasonal climatology, or the base rate where that has the lower loss."""
        evaluation = scorer.evaluation_set
        rate = np.broadcast_to(evaluation.event_count / len(evaluation), len(evaluation.timeline))
        alert = np.broadcast_to(rate[0] > self._costs.alert_above, len(rate))
        constant = [Forecast(_CLIMATOLOGY, rate, alert)] * len(self._leads)
        seasonal = [forecast or constant[0] for forecast in self._seasonal]
        trivial = scorer.bootstrap.trivial_losses.sum() * (1 + 1e-9)
        is_better = any(self._seasonal) and scorer.sum_losses(seasonal).sum() <= trivial
        return seasonal if is_better else constant

    def collect_forecasts(self, scorer: Scorer) -> dict[Reference, ForecastsByLead]:
        """Return climatology, and persistence if every lead has it."""
        if self._persistence is None:
            self._persistence = list(filter(None, map(_build_persistence, self._leads)))
        references: dict[Reference, ForecastsByLead] = {
            "climatology": self.choose_climatology(scorer)
        }
        if len(self._persistence) == len(self._leads):
            references["persistence"] = self._persistence
        return references


def _fit_seasonal(pairs: Pairs, costs: CostWeightedError, zone: str | None) -> Forecast | None:
    def fit_rows(known: np.ndarray) -> Forecast | None:
        p = cross_validate_climatology(pairs.timeline, pairs.outcomes.is_event, known, zone)
        return None if p is None else Forecast(_CLIMATOLOGY, p, p > costs.alert_above)

    if pairs.target.event.onset:
        return fit_rows(pairs.is_paired)
    with _cache_lock:
        if pairs.outcomes not in _cache:
            _cache[pairs.outcomes] = fit_rows(pairs.outcomes.is_observed)
        return _cache[pairs.outcomes]


def _build_persistence(pairs: Pairs) -> Forecast | None:
    """Return the outcome last known at issue time, or else the majority outcome."""
    now, scored = pairs.target.latest_known, pairs.scored
    known = shift_backward(pairs.issue_lookback, now.is_observed, False)
    if (pairs.lead == ZERO and now is pairs.target.current) or not scored.take_values(known).any():
        return None
    alert = shift_backward(pairs.issue_lookback, now.is_event, False)
    alert[~known] = 2 * len(scored.event_rows) > len(scored)
    return Forecast(_PERSISTENCE, alert, alert)
