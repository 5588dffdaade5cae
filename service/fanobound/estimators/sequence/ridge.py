"""Ridge regressions of several targets that share most of their features."""

from collections.abc import Iterator, Sequence

import numpy as np

_PENALTIES = (100.0, 1.0, 3e-2, 1e-3, 1e-5)
"""On the lags, as fractions of a feature's sum of squares. The validation rows choose one."""
_HUBER_LIMIT, _HUBER_STEPS = 1.8, 2
"""In mean absolute residuals: about 1.4 standard deviations, as usual for Huber's loss."""


def fit_ridge(
    shared: np.ndarray,
    lag_count: int,
    extras: Sequence[np.ndarray],
    targets: np.ndarray,
    weights: np.ndarray,
    is_validation: np.ndarray,
    is_robust: bool,
) -> Iterator[np.ndarray]:
    """Yield each target's coefficients of `shared` and then of its own `extras`.

    Arrays are shaped (variables, rows), and `targets` may hold NaN. The first `lag_count` shared
    features are lags. Rows where `is_validation` is true only choose the penalty. `is_robust`
    replaces the squared loss by Huber's.
    """
    root = np.sqrt(weights * ~is_validation, dtype=np.float32)
    shared_gram, size = _compute_gram(shared * root), len(shared)
    for extra, target in zip(extras, targets, strict=True):
        is_known = np.isfinite(target)
        # No outlier may decide a least-squares fit.
        limit = 2 * np.quantile(np.abs(target[is_known]), 0.998) if is_known.any() else 0
        target = np.where(is_known, target.clip(-limit, limit), 0).astype(np.float32)
        train_weights, own = root**2 * is_known, np.vstack([extra, target])
        cross, own_gram = shared @ (own * train_weights).T, _compute_gram(own * root * is_known)
        known_gram = shared_gram - _compute_gram(shared.compress(~is_known, 1) * root[~is_known])
        moments = np.block([[known_gram, cross], [cross.T, own_gram]])
        gram, right_side = moments[:-1, :-1], moments[:-1, -1]
        squares = np.append(np.diag(shared_gram), np.diag(own_gram)[:-1]) + 1e-9
        is_lag, base_penalty = np.arange(len(gram)) < lag_count, 1e-5 + 1 / len(target)
        systems = [gram + np.diag(squares * (base_penalty + p * is_lag)) for p in _PENALTIES]
        candidates = np.array([np.linalg.solve(a, right_side) for a in systems], np.float32)
        errors = candidates[:, :size] @ shared + candidates[:, size:] @ extra - target
        index = (np.abs(errors) ** (2 - is_robust) @ (weights * is_validation * is_known)).argmin()
        coefficients = candidates[index]
        for _ in range(_HUBER_STEPS * is_robust):
            residuals = target - coefficients[:size] @ shared - coefficients[size:] @ extra
            limit = _HUBER_LIMIT * np.abs(residuals) @ train_weights / (train_weights.sum() + 1)
            excess = (residuals - residuals.clip(-limit, limit)) * train_weights
            adjusted = right_side - np.append(shared @ excess, extra @ excess)
            coefficients = np.linalg.solve(systems[index], adjusted).astype(np.float32)
        yield coefficients


def _compute_gram(features: np.ndarray) -> np.ndarray:
    """Return the sums of products, added in blocks so that single precision suffices."""
    blocks = (features[:, start : start + 2048] for start in range(0, features.shape[1], 2048))
    return sum((block @ block.T for block in blocks), np.zeros((len(features),) * 2))
