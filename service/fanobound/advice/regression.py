"""A forward stepwise logistic regression: a cheap surrogate for refitting the challenger.

Terms are selected by score tests, with variances estimated from sums over time blocks.
"""

from collections.abc import Sequence

import numpy as np

from fanobound.advice.ablation import FeatureAblation, Gain, WeightedRows
from fanobound.advice.terms import Term
from fanobound.estimators.base import predict_by_fold
from fanobound.estimators.classifier.logistic import fit_ridge, sigmoid

MAX_NEW_TERMS = 12
"""The default number of terms that a selection may add."""

_RIDGE = 0.02
_TERMS_PER_ROUND = 6
_SHORTLIST = 40


class StepwiseRegression:
    """A ridge logistic regression on `terms`, fitted when it is constructed."""

    def __init__(
        self,
        ablation: FeatureAblation,
        terms: Sequence[Term],
        warm_start: "StepwiseRegression | None" = None,
    ) -> None:
        """Fit `terms`, starting from their coefficients in `warm_start`."""
        self.ablation, self.terms = ablation, list(terms)
        self._x = _evaluate_terms(terms, ablation.train).astype(float)
        previous = warm_start.coefficient_by_term if warm_start else {}
        initial = np.array([previous.get(term, 0.0) for term in terms])
        rows = ablation.train
        self._coefficients = fit_ridge(self._x, rows.event, rows.weight, _RIDGE, initial)
        self.coefficient_by_term: dict = dict(zip(terms, self._coefficients, strict=True))

    def add_terms(self, terms: Sequence[Term]) -> "StepwiseRegression":
        return StepwiseRegression(self.ablation, [*self.terms, *terms], self) if terms else self

    def select_terms(
        self,
        choices: Sequence[Term],
        max_count: int = MAX_NEW_TERMS,
        batch_size: int = _TERMS_PER_ROUND,
    ) -> "StepwiseRegression":
        """Return a model with up to `max_count` significant terms from `choices` added."""
        regression, size = self, len(self.terms) + max_count
        candidates = _evaluate_terms(choices, self.ablation.train)
        while choices and (remaining := size - len(regression.terms)):
            selected = regression._rank_terms(candidates, min(remaining, batch_size))
            if not selected:
                break
            regression = regression.add_terms([choices[index] for index in selected])
        return regression

    def compute_gain(self) -> Gain:
        """Return the gain of the out-of-fold predictions over the challenger's."""
        train, test = self.ablation.train, self.ablation.test
        x = _evaluate_terms(self.terms, test)

        def predict_fold(fold: int, rows: np.ndarray) -> np.ndarray:
            weight = train.weight * self.ablation.is_train[fold]
            coefficients = fit_ridge(self._x, train.event, weight, _RIDGE, self._coefficients)
            return coefficients.astype(np.float32) @ x[:, rows[0] : rows[-1] + 1]

        logits = predict_by_fold(test.fold, predict_fold, chunk_size=len(test))
        return self.ablation.compute_gain(logits, test)

    def _rank_terms(self, candidates: np.ndarray, max_count: int) -> list[int]:
        """Return the indices of up to `max_count` significant candidates, selected greedily."""
        rows = self.ablation.train
        p = sigmoid(self._coefficients @ self._x)
        sqrt_weight = np.sqrt(rows.weight * (p * (1 - p) + 1e-7))
        design = self._x * sqrt_weight
        hessian = design @ design.T + _RIDGE * np.eye(len(design))
        basis = np.linalg.inv(np.linalg.cholesky(hessian)) @ design
        basis, orthogonal = basis.astype(np.float32), candidates * sqrt_weight.astype(np.float32)
        projection = orthogonal @ basis.T
        orthogonal -= projection @ basis
        residual = (rows.weight * (rows.event - p) / sqrt_weight).astype(np.float32)
        gradient, hessian = orthogonal @ residual, np.einsum("ij,ij->i", orthogonal, orthogonal)
        # The floor excludes a term whose orthogonal part is only float32 rounding error.
        floor = 10 * _RIDGE + 1e-6 * np.einsum("ij,ij->i", projection, projection)
        shortlist = np.argsort(-(gradient**2) / (hessian + floor))[:_SHORTLIST]

        # Each selected term is projected out of the rest, to avoid selecting collinear terms.
        orthogonal, floor = orthogonal[shortlist], floor[shortlist]
        sums = np.add.reduceat(orthogonal * residual, rows.block_starts, axis=1).astype(float)
        gram = (orthogonal @ orthogonal.T).astype(float)
        # Noise exceeds this in under 1 search in 20.
        critical_value = 2 * np.log(10 * len(candidates))
        selected = []
        for _ in range(max_count):
            score, hessian = sums.sum(axis=1) ** 2, gram.diagonal().clip(0) + floor
            variance = np.maximum(sums.var(axis=1) * sums.shape[1], hessian)
            expected_gain = np.where(score > critical_value * variance, score / hessian, 0)
            best = int(expected_gain.argmax())
            if not expected_gain[best]:
                break
            selected.append(int(shortlist[best]))
            loading = gram[:, best] / gram[best, best]
            sums -= np.outer(loading, sums[best])
            gram -= np.outer(loading, gram[best])
        return selected


def _evaluate_terms(terms: Sequence[Term], rows: WeightedRows) -> np.ndarray:
    values = [term.evaluate_rows(rows) for term in terms]
    return np.array(values, np.float32).reshape(len(terms), len(rows))
