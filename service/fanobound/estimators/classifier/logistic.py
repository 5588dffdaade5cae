"""Logistic regression by Newton's method, with a fixed or an empirical Bayes penalty."""

import numpy as np

_MAX_ITERATIONS = 16
"""Newton's method usually converges within six. The rest let the penalties converge."""
_MAX_HALVINGS = 12
"""A step that must be cut to 1/4,000 of its length is not a descent direction."""
_TOLERANCE = 0.05
"""In nats: a tenth of what one irrelevant coefficient gains by chance."""
_HESSIAN_REUSE_GAIN = 3.0
"""After a step that gains fewer nats, the Hessian has barely changed and is reused."""


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Return the probabilities for `logits`, without overflow."""
    return 1 / (1 + np.exp(np.minimum(-logits, 60)))


def compute_log_loss(logits: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Return each row's loss in nats. `event` may be a frequency."""
    return np.maximum(logits, 0) - event * logits + np.log1p(np.exp(-np.abs(logits)))


def fit_intercept(event: np.ndarray, offset: np.ndarray, weight: np.ndarray | float = 1.0) -> float:
    """Return the maximum likelihood intercept of a model with log-odds `offset`."""
    intercept = -float(np.average(offset, weights=weight * np.ones_like(offset)))
    for _ in range(20):
        p = sigmoid(offset + intercept)
        step = float((weight * (event - p)).sum() / ((weight * p * (1 - p)).sum() + 0.5))
        intercept += min(max(step, -2), 2)
        if abs(step) < 0.01:
            break
    return intercept


class NewtonSolver:
    """The state of a logistic regression solver. `design` has shape (terms, rows)."""

    def __init__(
        self,
        design: np.ndarray,
        event: np.ndarray,
        start: np.ndarray,
        offset: np.ndarray | float = 0.0,
        weight: np.ndarray | float = 1.0,
    ) -> None:
        self._design, self._event, self._offset, self._weight = design, event, offset, weight
        self._set_coefficients(start)

    @property
    def gradient(self) -> np.ndarray:
        """Of the log likelihood."""
        return self._design @ (self._weight * (self._event - sigmoid(self._logits)))

    @property
    def hessian(self) -> np.ndarray:
        """Of the negative log likelihood."""
        p = sigmoid(self._logits)
        scaled = self._design * np.sqrt(self._weight * p * (1 - p) + 1e-9)
        return (scaled @ scaled.T).astype(float)

    def take_step(self, step: np.ndarray, ridge: np.ndarray | float = 0.0) -> float:
        """Take `step`, halved until the penalized loss decreases. Return the nats gained."""
        start = self.coefficients
        start_loss = self._loss + (ridge * start**2).sum() / 2
        for halvings in range(_MAX_HALVINGS):
            self._set_coefficients(start + step / 2**halvings)
            gain = start_loss - self._loss - (ridge * self.coefficients**2).sum() / 2
            if gain > -1e-3:
                break
        return float(gain)

    def _set_coefficients(self, coefficients: np.ndarray) -> None:
        self.coefficients = coefficients
        self._logits = self._offset + coefficients.astype(self._design.dtype) @ self._design
        self._loss = (self._weight * compute_log_loss(self._logits, self._event)).sum(dtype=float)


def fit_ridge(
    design: np.ndarray, event: np.ndarray, weight: np.ndarray, ridge: float, start: np.ndarray
) -> np.ndarray:
    """Return a coefficient for each row of `design`, with L2 penalty `ridge` and no intercept."""
    solver = NewtonSolver(design, event, start, weight=weight)
    for _ in range(2 * _MAX_ITERATIONS):
        gradient = solver.gradient - ridge * solver.coefficients
        step = np.linalg.solve(solver.hessian + ridge * np.eye(len(design)), gradient)
        if gradient @ step / 2 < 5 * _TOLERANCE:  # A step this short cannot overshoot.
            return solver.coefficients + step
        solver.take_step(step, ridge)
    return solver.coefficients


def fit_logistic(
    terms: np.ndarray,
    groups: np.ndarray,
    event: np.ndarray,
    offset: np.ndarray,
    weight: np.ndarray | float = 1.0,
) -> tuple[float, np.ndarray]:
    """Return the intercept and a coefficient for each row of `terms`, of shape (terms, rows).

    Terms with the same value in `groups` share an L2 penalty that maximizes the marginal likelihood
    (MacKay, 1992). Irrelevant groups are pruned.
    """
    means = terms.mean(axis=1)
    design = np.vstack([np.ones_like(offset), terms - means[:, None]])
    groups = np.append(0, groups + 1)
    penalties = np.append(1e-3, np.ones(groups.max()))
    start = np.append(fit_intercept(event, offset, weight), np.zeros(len(terms)))
    solver = NewtonSolver(design, event, start, offset, weight)
    active, gain = np.arange(len(design)), np.inf
    for iteration in range(_MAX_ITERATIONS):
        if gain > _HESSIAN_REUSE_GAIN:
            hessian = solver.hessian
        ridge = penalties[groups[active]]
        # The relative term absorbs float32 rounding errors when terms are collinear.
        covariance = np.linalg.inv(hessian + np.diag(ridge + 1e-6 * hessian.diagonal()))
        gain = solver.take_step(covariance @ (solver.gradient - ridge * solver.coefficients), ridge)
        if (gain < _TOLERANCE and iteration > 1) or iteration == _MAX_ITERATIONS - 1:
            break
        dof = np.bincount(groups[active], 1 - ridge * covariance.diagonal(), len(penalties))
        squared_norm = np.bincount(groups[active], solver.coefficients**2, len(penalties))
        penalties[1:] = np.clip(dof / (squared_norm + 1e-12), 1e-6, 1e9)[1:]
        mask = (dof[groups[active]] > 0.05) | (active == 0)
        if not mask.all():
            active, design, hessian = active[mask], design[mask], hessian[np.ix_(mask, mask)]
            solver = NewtonSolver(design, event, solver.coefficients[mask], offset, weight)
    coefficients = np.bincount(active, solver.coefficients, len(groups))
    return float(coefficients[0] - coefficients[1:] @ means), coefficients[1:].astype(terms.dtype)
