"""The members of a fold's ensemble: screening models first, then models of the best features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fanobound.estimators.classifier import regressions
from fanobound.estimators.classifier.logistic import fit_intercept
from fanobound.estimators.classifier.network import Network, TrainingConfig, initialize_network
from fanobound.estimators.classifier.sampling import Batch, Predictor, Transform
from fanobound.estimators.classifier.screening import compute_z_scores, estimate_sensitivity
from fanobound.estimators.classifier.stacking import FittedPipeline, StackedEnsemble
from fanobound.estimators.classifier.trees import fit_trees

_MAX_FEATURES = 24
"""For nonlinear models. 1,000 events cannot identify a nonlinear function of more."""
_MAX_AXES = 5
"""About 80 radial basis functions cannot cover more dimensions."""

# A step uses 64 rows, so training takes 20 to 30 epochs. Screening is fast and strongly penalized,
# to select inputs. Fine-tuning is slower, to keep them. Retraining on selected inputs is the least
# penalized, to fit detail.
_SCREENING = TrainingConfig(step_count=1500, learning_rate=0.05, decay=3.0, sparsity=25.0)
_FINE_TUNING = TrainingConfig(step_count=1200, learning_rate=0.02, decay=2.0, sparsity=25.0)
_RETRAINING = TrainingConfig(step_count=1800, learning_rate=0.04, decay=0.7, sparsity=15.0)


@dataclass(frozen=True)
class Pipeline:
    """A feature transform, or None for the identity, and a function that fits a model after it."""

    transform: Transform | None
    fit_model: Callable[[Batch], Predictor]

    def fit(self, batch: Batch) -> FittedPipeline:
        x = np.ascontiguousarray(self.transform(batch.x) if self.transform else batch.x, np.float32)
        return FittedPipeline(self.transform, self.fit_model(Batch(x, batch.event, batch.offset)))


@dataclass(frozen=True)
class FeatureSelector:
    """The features at `indices`, then the log-odds of `model` if given, all standardized."""

    indices: np.ndarray
    model: Predictor | None = None
    mean: np.ndarray | float = 0.0
    std: np.ndarray | float = 1.0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        selected = np.vstack([x[self.indices], self.model(x)]) if self.model else x[self.indices]
        return (selected - self.mean) / self.std


@dataclass(frozen=True)
class AxisProjection:
    """The projection of the output of `selector` on `axis`, then its features unstandardized."""

    selector: FeatureSelector
    axis: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.vstack([self.axis @ self.selector(x), x[self.selector.indices]])


def build_pipelines(
    batch: Batch, previous: StackedEnsemble | None, rng: np.random.Generator
) -> list[Pipeline]:
    """Return the pipelines of the round after `previous`, or of the first round."""
    return _build_refinement(batch, previous, rng) if previous else _build_screening(batch, rng)


def _build_screening(batch: Batch, rng: np.random.Generator) -> list[Pipeline]:
    linear = regressions.fit_ridge_logistic(batch)
    z_scores = compute_z_scores(batch, fit_intercept(batch.event, batch.offset))
    selected = _select_top(z_scores, -np.inf)
    input_scale, summary = np.clip(z_scores[selected] / 5, 0.3, 1) ** 2, None
    if len(selected) < len(z_scores):
        # The linear model summarizes the features that were not selected.
        input_scale, summary = np.append(input_scale, 1), linear
    network = initialize_network(batch, input_scale, rng)
    train = partial(network.train_copy, config=_SCREENING, rng=rng)
    boost = partial(fit_trees, tree_count=25, learning_rate=0.4, min_gain=8.0)
    return [
        Pipeline(_fit_selector(batch, selected, summary), train),
        Pipeline(_fit_selector(batch, _select_top(z_scores, 2.5, 12), linear), boost),
        Pipeline(None, lambda _: linear),
    ]


def _build_refinement(
    batch: Batch, previous: StackedEnsemble, rng: np.random.Generator
) -> list[Pipeline]:
    """Return models of the features that `previous` depends on, or that explain its residuals."""
    logits = previous(batch.x)
    gradients = estimate_sensitivity(batch, previous, logits, rng)
    influence = np.sqrt((gradients**2).mean(axis=1))
    # A feature is relevant if it changes the log-odds by 0.15 and by 6% of the largest influence,
    # or if its z-score exceeds 3.5, as that of 1 irrelevant feature in 4,000 does.
    relevance = influence / max(0.15, 0.06 * influence.max())
    relevance = np.maximum(relevance, compute_z_scores(batch, logits) / 3.5)
    selected, plausible = _select_top(relevance, 1), _select_top(relevance, 0.6)
    selector, axes = _fit_selector(batch, selected), _find_principal_axes(gradients[selected])
    ranked = (previous.members[index] for index in np.argsort(-previous.weights, kind="stable"))
    best, network = next((m, m.model) for m in ranked if isinstance(m.model, Network))
    new_network = initialize_network(batch, np.ones(len(selected)), rng)
    products = regressions.Products(regressions.list_interactions(selected.tolist(), 4))
    boost_residuals = partial(fit_trees, tree_count=40, learning_rate=0.4, min_gain=8.0)
    # Pipelines are fitted on different threads, so each needs a separate generator.
    rngs = rng.spawn(3)
    retrain = partial(new_network.train_copy, config=_RETRAINING, rng=rngs[0])
    return [
        Pipeline(selector, retrain),
        Pipeline(best.transform, partial(network.train_copy, config=_FINE_TUNING, rng=rngs[1])),
        Pipeline(selector, partial(regressions.fit_radial, axes=axes, rng=rngs[2])),
        Pipeline(AxisProjection(selector, axes[0]), regressions.fit_additive),
        Pipeline(products, partial(fit_trees, tree_count=60, learning_rate=0.3, min_gain=3.0)),
        Pipeline(_fit_selector(batch, plausible, best), boost_residuals),
        Pipeline(FeatureSelector(selected), regressions.fit_polynomial),
        Pipeline(FeatureSelector(plausible), regressions.fit_sparse_logistic),
        Pipeline(None, regressions.fit_ridge_logistic),
    ]


def _select_top(scores: np.ndarray, threshold: float, max_count: int = _MAX_FEATURES) -> np.ndarray:
    """Return the indices of the scores above `threshold`, highest first, and at least one."""
    order = np.argsort(-scores, kind="stable")[:max_count]
    return order[: max(1, int((scores[order] > threshold).sum()))]


def _fit_selector(
    batch: Batch, indices: np.ndarray, model: Predictor | None = None
) -> FeatureSelector:
    x = FeatureSelector(indices, model)(batch.x)
    std = x.std(axis=1, keepdims=True) + np.float32(1e-3)
    return FeatureSelector(indices, model, x.mean(axis=1, keepdims=True), std)


def _find_principal_axes(gradients: np.ndarray) -> np.ndarray:
    """Return the directions in which the log-odds change fastest, scaled by that change."""
    power, directions = np.linalg.eigh(gradients @ gradients.T + 1e-6 * np.eye(len(gradients)))
    lengths = np.sqrt(power.clip(0) / power[-1])
    top = _select_top(lengths, 0.05, _MAX_AXES)
    return (directions[:, top] * lengths[top]).T.astype(np.float32)
