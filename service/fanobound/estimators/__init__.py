"""Estimators of the event probability. The one that an audit compares with is the challenger."""

from collections.abc import Sequence
from typing import Protocol

from fanobound.alignment.features import Feature
from fanobound.alignment.pairs import Pairs
from fanobound.estimators.predictions import CrossValPredictions
from fanobound.schema import ProgressCallback, ignore_progress


class Challenger(Protocol):
    """Cross-validates one set of observables. Events and horizons share its cached work."""

    def cross_validate(
        self,
        pairs: Pairs,
        forecast_features: Sequence[Feature],
        progress: ProgressCallback = ignore_progress,
    ) -> CrossValPredictions:
        """Return out-of-fold predictions for the training pairs of `pairs`.

        Observables are read at a pair's issue row, and `forecast_features` at the pair's row.
        """
