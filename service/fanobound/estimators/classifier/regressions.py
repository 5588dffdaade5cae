"""Logistic regressions on linear, polynomial and spline bases, with features ordered by rank."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fanobound.estimators.classifier.logistic import fit_logistic
from fanobound.estimators.classifier.sampling import Batch, Transform

_SPLINE_COUNT, _KNOT_COUNT, _CENTER_COUNT = 6, 12, 80
"""These keep a regression near 100 terms. Its cost is quadratic in the number of terms."""


@dataclass(frozen=True)
class Products:
    """One feature for each tuple of indices in `factors`: the product of those input features."""

    factors: list[tuple[int, ...]]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        terms = np.empty((len(self.factors), x.shape[1]), np.float32)
        for term, (first, *others) in zip(terms, self.factors, strict=True):
            term[:] = x[first]
            for other in others:
                term *= x[other]
        return terms


@dataclass(frozen=True)
class SplineBasis:
    """Multiquadric basis functions of each of the first features, followed by `products`."""

    knots: np.ndarray
    scale: np.ndarray
    products: Products

    def __call__(self, x: np.ndarray) -> np.ndarray:
        smoothing = np.gradient(self.knots, axis=1) ** 2
        splines = np.sqrt((x[:_SPLINE_COUNT, None] - self.knots) ** 2 + smoothing) / self.scale
        return np.vstack([splines.reshape(-1, x.shape[1]), self.products(x)])


@dataclass(frozen=True)
class RadialBasis:
    """The features, then `mixing` times the multiquadrics of `axes @ x` around `centers`."""

    axes: np.ndarray
    centers: np.ndarray
    mixing: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.vstack([x, self.mixing @ _compute_multiquadrics(self.centers, self.axes @ x)])


@dataclass(frozen=True)
class LinearModel:
    """Log-odds that are linear in `basis(x)`, or in `x` if there is no basis."""

    intercept: float
    coefficients: np.ndarray
    basis: Transform | None = None

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.intercept + self.coefficients @ (self.basis(x) if self.basis else x)


def fit_ridge_logistic(batch: Batch) -> LinearModel:
    """Return a model with one shared penalty, for many features with small effects."""
    groups = np.zeros(len(batch.x), int)
    return LinearModel(*fit_logistic(batch.x, groups, batch.event, batch.offset))


def fit_sparse_logistic(batch: Batch) -> LinearModel:
    """Return a model with a penalty per feature (automatic relevance determination)."""
    return LinearModel(*fit_logistic(batch.x, np.arange(len(batch.x)), batch.event, batch.offset))


def fit_polynomial(batch: Batch) -> LinearModel:
    """Return a sparse model of linear terms, squares and products of the first features."""
    squares = [(feature, feature) for feature in range(min(len(batch.x), 10))]
    factors = [*list_interactions(list(range(len(batch.x))), 10), *squares]
    model = fit_sparse_logistic(Batch(Products(factors)(batch.x), batch.event, batch.offset))
    used = np.flatnonzero(model.coefficients)
    basis = Products([factors[index] for index in used])
    return LinearModel(model.intercept, model.coefficients[used], basis)


def fit_additive(batch: Batch) -> LinearModel:
    """Return a model with a spline of each of the first features, linear terms and products."""
    ordered = np.sort(batch.x[:_SPLINE_COUNT], axis=1)
    knots = ordered[:, (np.linspace(0.02, 0.98, _KNOT_COUNT) * len(batch)).astype(int), None]
    factors = [f for f in list_interactions(list(range(len(batch.x))), 5) if len(f) < 3]
    scale = ordered.std(axis=1)[:, None, None] + np.float32(1e-3)
    basis = SplineBasis(knots, scale, Products(factors))
    sizes = [_KNOT_COUNT] * len(knots) + [1] * len(factors)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return LinearModel(*fit_logistic(basis(batch.x), groups, batch.event, batch.offset), basis)


def fit_radial(batch: Batch, axes: np.ndarray, rng: np.random.Generator) -> LinearModel:
    """Return a model with linear terms and a multiquadric spline in the subspace of `axes`."""
    # Centers are seeded by k-means++, mostly among the rarer class, which marks the boundary.
    priority = np.abs(batch.event - batch.event.mean()) * rng.random(len(batch))
    points = axes @ batch.x[:, np.argsort(-priority)[:1000]]
    seeds, distances = [0], ((points - points[:, :1]) ** 2).sum(axis=0)
    for uniform in rng.random(int(_CENTER_COUNT * batch.size_factor**0.3) - 1):
        cumulative = distances.cumsum()
        seeds.append(int(cumulative.searchsorted(uniform * cumulative[-1])))
        distances = np.minimum(distances, ((points - points[:, seeds[-1], None]) ** 2).sum(axis=0))
    width = np.float32(3 * float(np.sqrt(distances.mean())) + 1e-3)
    centers = points[:, seeds] / width
    # In this basis, a ridge penalty equals the spline's roughness.
    null_space = np.linalg.svd(np.vstack([np.ones(len(seeds)), centers]))[2][len(centers) + 1 :]
    penalty = -null_space @ _compute_multiquadrics(centers, centers) @ null_space.T
    roughness, vectors = np.linalg.eigh(penalty)
    used = roughness > 1e-5 * roughness.max(initial=0) + 1e-4
    mixing = ((vectors[:, used] / np.sqrt(roughness[used])).T @ null_space).astype(np.float32)
    terms, size = RadialBasis(axes / width, centers, mixing)(batch.x), len(batch.x)
    groups = (np.arange(len(terms)) >= size).astype(int)
    intercept, slopes = fit_logistic(terms, groups, batch.event, batch.offset)
    basis = RadialBasis(axes / width, centers, slopes[None, size:] @ mixing)
    return LinearModel(intercept, np.append(slopes[:size], np.float32(1)), basis)


def _compute_multiquadrics(centers: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return √(1 + squared distance), of shape (centers, points), from one matrix product."""
    left = np.vstack([-2 * centers, (centers**2).sum(axis=0) + 1, np.ones_like(centers[0])]).T
    squares = left @ np.vstack([points, np.ones_like(points[0]), (points**2).sum(axis=0)])
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def list_interactions(features: list[int], pair_limit: int) -> list[tuple]:
    """Return each feature, the pairs among the first `pair_limit`, and the triples of four."""
    pairs = combinations(features[:pair_limit], 2)
    return [*combinations(features, 1), *pairs, *combinations(features[:4], 3)]
