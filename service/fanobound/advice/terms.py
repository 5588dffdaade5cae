"""Basis functions of a column, for the stepwise regression."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.special import expit, ndtr

from fanobound.advice.ablation import FeatureAblation, WeightedRows
from fanobound.alignment.features import Feature
from fanobound.estimators.task import read_column
from fanobound.splitters import FOLD_COUNT

Reader = Callable[[WeightedRows], np.ndarray]
ValueMap = Callable[[np.ndarray], np.ndarray]

_MAX_LEVELS = 32
"""The number of a category's most frequent levels that get an indicator."""
_NORMAL_SCORES = np.linspace(-3.5, 3.5, 29)
_QUANTILE_ROWS = 8000
_MAX_MAGNITUDE = 1e306


class Term:
    """A basis function of `columns`, with its values cached for each set of rows."""

    def __init__(self, read: Reader, columns: frozenset[str] = frozenset()) -> None:
        self._read, self.columns = read, columns
        self._cache: dict[WeightedRows, np.ndarray] = {}

    def evaluate_rows(self, rows: WeightedRows) -> np.ndarray:
        if rows not in self._cache:
            self._cache[rows] = self._read(rows)
        return self._cache[rows]

    def __mul__(self, other: "Term") -> "Term":
        columns = self.columns | other.columns
        return Term(lambda rows: self.evaluate_rows(rows) * other.evaluate_rows(rows), columns)

    def build_hinge(self, knot: float) -> "Term":
        return Term(lambda rows: np.maximum(self.evaluate_rows(rows) - knot, 0), self.columns)


class ColumnTerms:
    """The basis functions of one variable."""

    def __init__(self, variable: Feature, ablation: FeatureAblation) -> None:
        self.variable, self._train = variable, ablation.train
        self._values = Term(lambda rows: variable.get_values(rows.issue)).evaluate_rows
        sample = variable.get_values(
            ablation.test.issue[:: 1 + len(ablation.test) // _QUANTILE_ROWS]
        )
        self._sorted_values = np.sort(sample[~np.isnan(sample)])
        self._has_missing = len(self._sorted_values) < len(sample)

    @cached_property
    def basic_terms(self) -> list[Term]:
        """The standardized column, its normal scores if it is skewed, and a missing indicator."""
        return self.build_basic_terms(self._values)

    def build_basic_terms(self, values: Reader) -> list[Term]:
        """Return the same functions of other values, such as the lagged column."""
        maps: list[ValueMap] = [*self._maps, np.isnan] if self._has_missing else self._maps
        return [self._build_term(partial(_apply_map, function, values)) for function in maps]

    @cached_property
    def product_terms(self) -> list[Term]:
        """The few terms that are tried in products."""
        if self.variable.is_categorical or not self._maps:
            return self.basic_terms[:6]
        score = self.basic_terms[0].evaluate_rows
        magnitude = self._build_term(lambda rows: np.abs(score(rows)) - np.float32(0.8))
        return [*self.basic_terms, magnitude]

    @cached_property
    def spline_terms(self) -> list[Term]:
        """Hinge and hat functions, with knots densest where the events are."""
        if self.variable.is_categorical or not self._maps:
            return []
        score = self.basic_terms[0].evaluate_rows
        knots = np.unique(np.sort(score(self._train))[:: max(1, len(self._train) // 24)])
        hats = (partial(_evaluate_hat, knots[k : k + 3], score) for k in range(len(knots) - 2))
        return [*map(self.basic_terms[0].build_hinge, knots[1::2]), *map(self._build_term, hats)]

    @cached_property
    def _maps(self) -> list[ValueMap]:
        observed = self._sorted_values
        if not len(observed) or observed[0] == observed[-1]:
            return []
        if self.variable.is_categorical:
            levels, counts = np.unique(observed, return_counts=True)
            return [partial(np.equal, level) for level in levels[np.argsort(-counts)[:_MAX_LEVELS]]]
        ranks = (ndtr(_NORMAL_SCORES) * len(observed)).astype(int)
        quantiles = np.clip(observed[ranks], -_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        knots, knot_index = np.unique(quantiles, return_inverse=True)
        if len(knots) < 2:
            return [partial(np.not_equal, knots[0])]
        scale = np.ptp(knots) / np.ptp(_NORMAL_SCORES)
        standard = partial(_standardize_values, np.median(quantiles), scale)
        if np.corrcoef(standard(quantiles), _NORMAL_SCORES)[0, 1] > 0.995:
            return [standard]
        scores = np.bincount(knot_index, _NORMAL_SCORES) / np.bincount(knot_index)
        return [lambda values: np.interp(values, knots, scores), standard]

    def _build_term(self, read: Reader) -> Term:
        return Term(read, frozenset([self.variable.name]))


def build_intercept() -> Term:
    """Return the term that is 1 on every row."""
    return Term(lambda rows: np.ones(len(rows), np.float32))


def encode_target(variable: Feature, ablation: FeatureAblation) -> Term:
    """Return a target encoding of a category: the challenger's out-of-fold residual by level."""
    codes = Term(lambda rows: read_column(variable, rows.issue)).evaluate_rows
    rows, levels = ablation.test, 1 + max(codes(ablation.test).max(), codes(ablation.train).max())
    cell, p = codes(rows) * FOLD_COUNT + rows.fold, expit(rows.logits)
    residual, variance = (
        np.bincount(cell, rows.weight * values, levels * FOLD_COUNT).reshape(levels, FOLD_COUNT)
        for values in (rows.event - p, p * (1 - p))
    )
    residual, variance = (part.sum(axis=1, keepdims=True) - part for part in (residual, variance))
    effects = np.arcsinh(residual / (variance + 1)).astype(np.float32)
    return Term(lambda rows: effects[codes(rows), rows.fold])


def _apply_map(function: ValueMap, values: Reader, rows: WeightedRows) -> np.ndarray:
    """Return the mapped values, with 0 for a missing one."""
    mapped = function(values(rows)).astype(np.float32, copy=False)
    mapped[np.isnan(mapped)] = 0
    return mapped


def _standardize_values(center: float, scale: float, values: np.ndarray) -> np.ndarray:
    return (np.clip(values, center - 8 * scale, center + 8 * scale) - center) / scale


def _evaluate_hat(knots: np.ndarray, score: Reader, rows: WeightedRows) -> np.ndarray:
    left, peak, right = knots
    rise, fall = (score(rows) - left) / (peak - left), (right - score(rows)) / (right - peak)
    return np.maximum(np.minimum(rise, fall), 0)
