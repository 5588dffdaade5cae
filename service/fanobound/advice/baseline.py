"""The baseline that a new column must improve on: a regression on the current observables."""

from itertools import combinations

import numpy as np

from fanobound.advice.ablation import FeatureAblation, WeightedRows
from fanobound.advice.regression import StepwiseRegression
from fanobound.advice.terms import ColumnTerms, Term, build_intercept

_DETAILED_COLUMNS = 10
"""This many observables get spline terms and products; any others get only their basic terms."""


class BaselineRegression:
    """The candidate terms of the observables, and the regression that is selected from them."""

    def __init__(self, ablation: FeatureAblation) -> None:
        self.ablation = ablation
        self.columns = [ColumnTerms(variable, ablation) for variable in ablation.observables]
        """Including their lags."""
        ranked = sorted(self.columns, key=lambda c: -_measure_association(c, ablation.train))
        leading, others = ranked[:_DETAILED_COLUMNS], ranked[_DETAILED_COLUMNS:]

        challenger = Term(lambda rows: rows.logits)
        self.interaction_terms = [challenger, *(term for c in leading for term in c.product_terms)]
        """The terms that a new column is multiplied by, to detect two-way interactions."""
        self.interaction_terms += [term for column in others for term in column.basic_terms[:1]]

        main_effects = [term for column in leading for term in column.basic_terms[:1]]
        self.products = [left * right for left, right in combinations(main_effects, 2)]
        """The same, for three-way interactions."""

        terms = [term for column in ranked for term in (*column.basic_terms, *column.product_terms)]
        terms += [term for column in leading for term in column.spline_terms]
        for first, second in combinations(leading, 2):
            terms += [a * b for a in first.product_terms for b in second.product_terms]
        self.terms = list(dict.fromkeys(terms))
        """All candidate terms of the observables."""

        knots = np.unique(np.quantile(ablation.train.logits, [0.3, 0.7]).astype(np.float32))
        initial = [build_intercept(), challenger, *map(challenger.build_hinge, knots)]
        initial += [
            term for c in leading if not c.variable.is_categorical for term in c.basic_terms
        ]
        self.regression = StepwiseRegression(ablation, initial).select_terms(self.terms)
        """The challenger with its residual patterns corrected, so that no new column gets credit.
        """
        self.gain = self.regression.compute_gain()


def _measure_association(column: ColumnTerms, rows: WeightedRows) -> float:
    """Return a value proportional to the column's largest correlation with the challenger."""
    forecast = rows.logits - rows.logits.mean()
    terms = (term.evaluate_rows(rows) for term in column.product_terms)
    return max((abs(x @ forecast) / (x.std() + 1e-6) for x in terms), default=0)
