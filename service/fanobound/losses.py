"""Loss functions. Each maps a predictive distribution to its best action, and scores actions."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fanobound.predictive import PredictiveDistribution


class Loss(Protocol):
    """A loss of an action, such as an alert or a forecast value, given the outcome."""

    def compute_losses(self, action: np.ndarray, outcome: np.ndarray) -> np.ndarray:
        """Return the loss of each row's `action` when `outcome` follows."""

    def compute_bayes_action(self, distribution: PredictiveDistribution) -> np.ndarray:
        """Return for each row the action with the lowest expected loss under `distribution`."""

    def compute_bayes_risk(self, distribution: PredictiveDistribution) -> np.ndarray:
        """Return for each row the expected loss of the Bayes action."""


@dataclass(frozen=True)
class CostWeightedError:
    """The error of an alert: c⁻ for a miss and c⁺ for a false alarm (Yuan and Lozano-Durán, 2024).

    The costs are scaled so that 1/c⁻ + 1/c⁺ = 2, and no Bayes risk exceeds ½.
    """

    miss_cost: float = 1.0
    """The cost of a miss, in false alarms."""

    @property
    def miss(self) -> float:
        return (1 + self.miss_cost) / 2

    @property
    def false_alarm(self) -> float:
        return self.miss / self.miss_cost

    @property
    def alert_above(self) -> float:
        """The event probability above which an alert is the Bayes action."""
        return 1 / (1 + self.miss_cost)

    def compute_losses(self, action: np.ndarray, outcome: np.ndarray) -> np.ndarray:
        return np.where(outcome, self.miss, self.false_alarm) * (action != outcome)

    def compute_bayes_action(self, distribution: PredictiveDistribution) -> np.ndarray:
        return distribution.mean() > self.alert_above

    def compute_bayes_risk(self, distribution: PredictiveDistribution) -> np.ndarray:
        probability = distribution.mean()
        return np.minimum(self.miss * probability, self.false_alarm * (1 - probability))


@dataclass(frozen=True)
class BrierScore:
    """The squared error of an event probability (Brier, 1950)."""

    def compute_losses(self, action: np.ndarray, outcome: np.ndarray) -> np.ndarray:
        return np.subtract(action, outcome, dtype=float) ** 2

    def compute_bayes_action(self, distribution: PredictiveDistribution) -> np.ndarray:
        return distribution.mean()

    def compute_bayes_risk(self, distribution: PredictiveDistribution) -> np.ndarray:
        return distribution.mean() * (1 - distribution.mean())


def build_event_loss(name: str, miss_cost: float) -> Loss:
    """Return the loss that a request with an event calls `name`."""
    return BrierScore() if name == "brier" else CostWeightedError(miss_cost)


def tabulate_binary_losses(loss: Loss, action: np.ndarray) -> np.ndarray:
    """Return the loss of each action without and with the event: shape (*action.shape, 2)."""
    return loss.compute_losses(action[..., None], np.array([False, True]))
