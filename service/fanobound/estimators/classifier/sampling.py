"""Local case-control sampling (Fithian and Hastie, 2014).

Rows whose outcome is easy to predict are mostly dropped, and each retained row carries the offset
in log-odds that corrects for this. A small sample then holds nearly all the information.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fanobound.estimators.base import TrainingData
from fanobound.estimators.classifier.logistic import compute_log_loss, sigmoid
from fanobound.runtime import compiled

Transform = Callable[[np.ndarray], np.ndarray]
"""Maps features to other features, each shaped (features, rows)."""
Predictor = Callable[[np.ndarray], np.ndarray]
"""Maps features, shaped (features, rows), to log-odds."""

# Only flags that cannot change a finite result. With the others, freshly compiled code rounds
# differently from the same code loaded from the cache, and a first audit would not be reproducible.
fastmath_loop = partial(compiled.jit_loop, fastmath={"nnan", "ninf", "nsz"})


@dataclass(frozen=True)
class Batch:
    """The features, outcomes and offsets of a case-control sample."""

    x: np.ndarray
    """Shape (features, rows)."""
    event: np.ndarray
    offset: np.ndarray
    """Added to a row's population log-odds, it gives the log-odds within the sample."""

    def __len__(self) -> int:
        return len(self.event)

    @property
    def size_factor(self) -> float:
        """Scales training budgets: 1 for a fold of typical size, and sublinear in the rows."""
        return max(len(self) / 3600, 0.3) ** 0.7

    def compute_losses(self, logits: np.ndarray) -> np.ndarray:
        return compute_log_loss(self.offset + logits, self.event)

    def bin_features(self, bin_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's quantile bin edges, and the bin of each value."""
        edges = np.sort(self.x, axis=1)[:, np.arange(1, bin_count) * len(self) // bin_count]
        masks = (values > cuts[:, None] for values, cuts in zip(self.x, edges, strict=True))
        return edges, np.stack([mask.view(np.uint8).sum(axis=0, dtype=np.uint8) for mask in masks])

    def filter_rows(self, mask: np.ndarray) -> "Batch":
        return Batch(self.x.compress(mask, axis=1), self.event[mask], self.offset[mask])


class Subsample(NamedTuple):
    """The indices of the sampled rows, with their offsets and inverse sampling probabilities."""

    rows: np.ndarray
    offset: np.ndarray
    weight: np.ndarray

    def to_batch(self, x: np.ndarray, data: TrainingData) -> Batch:
        return Batch(x, data.event[self.rows].astype(np.float32), self.offset)


def apply_temperature(logits: np.ndarray) -> np.ndarray:
    """Return pilot probabilities for sampling, which also cover overconfident predictions."""
    return sigmoid(0.75 * logits)


def draw_subsample(
    data: TrainingData, probability: np.ndarray, size: float, rng: np.random.Generator
) -> Subsample:
    """Return about `size` rows, drawn in proportion to their residual under `probability`."""
    event, weight = data.event, data.weight
    event_rows = np.flatnonzero(event)
    # The constant terms retain rows from every region, in case `probability` is wrong.
    rate = probability.mean()
    if_non_event = probability + np.float32(0.2 * rate)
    if_event = np.float32(1 + 0.25 * (1 - rate)) - probability
    # Rows were already subsampled to one in `weight`, which bounds the inclusion probability.
    max_non_event, max_event = 1 / weight[~event].max(), 1 / weight[event_rows].max()
    strided = slice(None, None, 1 + len(event) // 20_000)
    importance = np.where(event[strided], if_event[strided], if_non_event[strided])
    upper_bound = np.where(event[strided], max_event, max_non_event)
    scale = 1e-6
    for _ in range(20):
        expected_size = np.minimum(scale * importance, upper_bound) @ weight[strided]
        scale = min(scale * (size / strided.step / expected_size), 1e12)
    if_non_event = np.minimum(float(scale) * if_non_event, float(max_non_event))
    if_event = np.minimum(float(scale) * if_event, float(max_event))
    inclusion = if_non_event.copy()
    inclusion[event_rows] = if_event[event_rows]
    rows = np.flatnonzero(rng.random(len(event), np.float32) < inclusion * weight)
    return Subsample(rows, np.log(if_event[rows] / if_non_event[rows]), 1 / inclusion[rows])
