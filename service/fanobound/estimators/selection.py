"""Selects the challengers for a request."""

from collections.abc import Hashable, Sequence
from itertools import product

from fanobound.alignment.audit_data import AuditData
from fanobound.alignment.events import EventTarget
from fanobound.alignment.features import Feature
from fanobound.alignment.pairs import Pairs
from fanobound.estimators import Challenger
from fanobound.estimators.histogram import HistogramChallenger
from fanobound.estimators.sequence.forecaster import SequenceForecaster
from fanobound.estimators.stacked_challenger import StackedChallenger
from fanobound.estimators.warm_start import WarmStartPlan
from fanobound.spec.leads import Duration
from fanobound.spec.request import AuditSpec


class Challengers:
    """An audit's challengers. Tasks with the same features share one, and so its cached work."""

    def __init__(
        self, data: AuditData, spec: AuditSpec, hidden_state: Sequence[Feature] = ()
    ) -> None:
        """The challengers see `hidden_state` in addition to the observables."""
        self._inputs = data.features
        tasks: dict[int, list[tuple[EventTarget, Duration]]] = {}
        for task in product(data.targets, data.leads):
            tasks.setdefault(id(self._inputs.get_observables(*task)), []).append(task)
        self._by_features: dict[int, Challenger] = {}
        for key, shared in tasks.items():
            features = [*self._inputs.get_observables(*shared[0]), *hidden_state]
            histogram = HistogramChallenger(features, data.timeline, 1 / (1 + spec.miss_cost))
            targets, leads = (list(dict.fromkeys(part)) for part in zip(*shared, strict=True))
            by_quantity: dict[Hashable, SequenceForecaster] = {}
            forecasters = {
                target: by_quantity.setdefault(
                    _get_quantity_key(target, spec),
                    SequenceForecaster(data, spec, target, observables=features),
                )
                for target in targets
            }
            stacked = StackedChallenger(
                features, spec.seed, forecasters, histogram, WarmStartPlan(targets, leads)
            )
            self._by_features[key] = histogram if spec.estimator == "histogram" else stacked

    def get_challenger(self, pairs: Pairs) -> Challenger:
        """Return the challenger for the event and lead of `pairs`."""
        return self._by_features[id(self._inputs.get_observables(pairs.target, pairs.lead))]


def _get_quantity_key(target: EventTarget, spec: AuditSpec) -> Hashable:
    """Return a key that is equal for the events that can share one sequence model."""
    if not target.rule or spec.guidance or not spec.has_inputs:  # Forecasts differ by event.
        return target
    return target.event.column, target.event.within * target.rule.sign
