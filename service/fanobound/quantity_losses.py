"""Losses of forecasts of a continuous quantity. Their actions have shape (rows, columns)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fanobound.predictive import Ensemble, PredictiveDistribution, compute_quantiles

_GRID_LEVELS = tuple((np.arange(32) + 0.5) / 32)
"""The quantiles that stand for a continuous distribution. They add about 0.1% to its CRPS."""
_DECILES = tuple(np.arange(1, 10) / 10)


class QuantityLoss(ABC):
    """A `Loss` whose action is the mean, or the quantiles at `levels`."""

    levels: tuple[float, ...]
    """Empty for the mean."""
    power: int = 1
    """The loss is in the quantity's unit to this power."""

    @abstractmethod
    def compute_losses(self, action: np.ndarray, outcome: np.ndarray) -> np.ndarray:
        """Return the loss of each row's `action` when `outcome` follows: shape (rows,)."""

    def compute_bayes_action(self, distribution: PredictiveDistribution) -> np.ndarray:
        """Return the functional of `distribution` that this loss elicits."""
        if not self.levels:
            return distribution.mean()[:, None]
        return compute_quantiles(distribution, self.levels)

    def compute_bayes_risk(self, distribution: PredictiveDistribution) -> np.ndarray:
        """Return the Bayes action's mean loss over a grid of the distribution's quantiles."""
        action = self.compute_bayes_action(distribution)
        outcomes = compute_quantiles(distribution, [(rank + 0.5) / 200 for rank in range(200)]).T
        return np.mean([self.compute_losses(action, outcome) for outcome in outcomes], axis=0)

    def score_distribution(
        self, distribution: PredictiveDistribution, outcome: np.ndarray
    ) -> np.ndarray:
        """Return each row's loss for a forecaster who acts on `distribution`."""
        return self.compute_losses(self.compute_bayes_action(distribution), outcome)

    def compute_fano_bound(self, entropy: np.ndarray) -> np.ndarray | None:
        """Return the lower bound from the conditional differential `entropy` in nats, if any."""
        return None


class SquaredError(QuantityLoss):
    """The squared error, which elicits the mean."""

    levels, power = (), 2

    def compute_losses(self, action: np.ndarray, outcome: np.ndarray) -> np.ndarray:
        return (action[:, 0] - outcome) ** 2

    def compute_fano_bound(self, entropy: np.ndarray) -> np.ndarray:
        """A normal error has the most entropy for its variance (Cover and Thomas, 8.6.6)."""
        return np.exp(2 * entropy) / (2 * np.pi * np.e)


class AbsoluteError(QuantityLoss):
    """The absolute error, which elicits the median."""

    levels = (0.5,)

    def compute_losses(self, action: np.ndarray, outcome: np.ndarray) -> np.ndarray:
        return np.abs(action[:, 0] - outcome)

    def compute_fano_bound(self, entropy: np.ndarray) -> np.ndarray:
        """A Laplace error has the most entropy for its mean absolute value."""
        return np.exp(entropy) / (2 * np.e)


@dataclass
class PinballLoss(QuantityLoss):
    """The pinball loss (Koenker and Bassett, 1978), averaged over `levels`."""

    levels: tuple[float, ...] = _DECILES

    def compute_losses(self, action: np.ndarray, outcome: np.ndarray) -> np.ndarray:
        errors = outcome[:, None] - action
        return (errors @ np.array(self.levels) - np.minimum(errors, 0).sum(axis=1)) / len(
            self.levels
        )


class Crps(QuantityLoss):
    """The continuous ranked probability score of an ensemble's empirical distribution."""

    levels = _GRID_LEVELS

    def compute_losses(self, action: np.ndarray, outcome: np.ndarray) -> np.ndarray:
        return compute_crps(Ensemble(np.sort(action)), outcome)[0]

    def score_distribution(
        self, distribution: PredictiveDistribution, outcome: np.ndarray
    ) -> np.ndarray:
        if isinstance(distribution, Ensemble):
            return compute_crps(distribution, outcome)[0]
        return super().score_distribution(distribution, outcome)


def compute_crps(ensemble: Ensemble, outcome: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's empirical CRPS, and its fair CRPS (Ferro, 2014)."""
    errors = np.nan_to_num(ensemble.members - outcome[:, None], copy=False)
    counts = ensemble.member_counts
    # Half the sum of all distances between members, from their order statistics.
    spread = errors @ (2.0 * np.arange(errors.shape[1]) + 1) - counts * errors.sum(axis=1)
    distance = np.abs(errors, out=errors).sum(axis=1) / counts
    return distance - spread / counts**2, distance - spread / (counts * np.maximum(counts - 1, 1))


def build_quantity_loss(name: str, levels: Sequence[float] = ()) -> QuantityLoss:
    """Return the loss that a request with a target calls `name`. `levels` are for `pinball`."""
    if name == "pinball":
        return PinballLoss(tuple(levels) or _DECILES)
    return {"absolute": AbsoluteError(), "squared": SquaredError(), "crps": Crps()}[name]
