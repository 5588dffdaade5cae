"""The formulas of Yuan and Lozano-Durán (arXiv:2401.16512), and two bounds beside them.

Each limit is a function of the mean of a concave function of the risk I = min(c⁻p, c⁺(1 − p)):
of I itself, of its binary entropy, or of its Rényi entropy of order 2. Entropies are in bits.
"""

import numpy as np

from fanobound.losses import CostWeightedError
from fanobound.runtime.compiled import jit_loop

RISK, ENTROPY, RENYI = range(3)


def tabulate_measures(
    probability: np.ndarray, costs: CostWeightedError, pair_count: float
) -> np.ndarray:
    """Return each probability's proper loss for each measure: shape (probabilities, 2, 3).

    The loss is the measure's tangent at the probability, so its expectation equals the measure
    where the probability is correct, and exceeds it elsewhere. For the risk, it is the cost of the
    decision.
    """
    floor = 1e-3 / pair_count  # Keeps the entropy's derivative finite at 0 and 1.
    table = np.empty((len(probability), 2, 3))
    _fill_measures(probability, costs.miss, costs.false_alarm, floor, table)
    return table


@jit_loop
def _fill_measures(
    probability: np.ndarray, miss: float, false_alarm: float, floor: float, table: np.ndarray
) -> None:
    for state, p in enumerate(probability):
        alert = miss * p > false_alarm * (1 - p)
        risk = false_alarm * (1 - p) if alert else miss * p
        purity = 1 - 2 * risk * (1 - risk)
        log_error = np.log2(max(risk, floor))
        log_correct = np.log2(1 - risk)
        renyi = np.log2(purity)
        derivative = (2 - 4 * risk) / (purity * np.log(2))
        for outcome in range(2):
            cost = false_alarm * (1 - outcome) if alert else miss * outcome
            table[state, outcome, RISK] = cost
            table[state, outcome, ENTROPY] = -(cost * log_error + (1 - cost) * log_correct)
            table[state, outcome, RENYI] = derivative * (cost - risk) - renyi


@jit_loop
def accumulate_measures(
    table: np.ndarray,
    state: np.ndarray,
    event: np.ndarray,
    weight: np.ndarray,
    block: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each row's weighted entry of `table` to `sums`, whose shape is (blocks, 3)."""
    # Neighbouring rows mostly share a block, so their sums stay in registers.
    current, risk, entropy, renyi = 0, 0.0, 0.0, 0.0
    for row in range(len(event) + 1):
        if row == len(event) or block[row] != current:
            sums[current, RISK] += risk
            sums[current, ENTROPY] += entropy
            sums[current, RENYI] += renyi
            if row == len(event):
                break
            current, risk, entropy, renyi = block[row], 0.0, 0.0, 0.0
        index, outcome = state[row], 1 if event[row] else 0
        risk += weight[row] * table[index, outcome, RISK]
        entropy += weight[row] * table[index, outcome, ENTROPY]
        renyi += weight[row] * table[index, outcome, RENYI]


def compute_fano_bound(entropy: np.ndarray) -> np.ndarray:
    """Return the inverse of the binary entropy, in bits, on [0, ½]."""
    # Topsøe's inequality starts Newton's method on the left, from where it cannot overshoot.
    power = entropy.clip(0, 1) ** np.log(4)
    bound = power / (2 + 2 * np.sqrt(1 - power))
    _refine_inverse(entropy, bound)
    return bound


@jit_loop
def _refine_inverse(entropy: np.ndarray, bound: np.ndarray) -> None:
    for index, bits in enumerate(entropy):
        x = bound[index]
        for _ in range(50):
            if not 0 < x < 0.5:
                break
            log_error, log_correct = np.log2(x), np.log1p(-x) / np.log(2)
            step = (bits + x * log_error + (1 - x) * log_correct) / (log_correct - log_error)
            x = min(x + max(step, 0.0), 0.5)
            if step < 1e-9 * x:
                break
        bound[index] = x


def compute_renyi_bound(renyi_entropy: np.ndarray) -> np.ndarray:
    """Return the inverse of −log₂(x² + (1 − x)²) on [0, ½]."""
    return (1 - np.sqrt(np.exp2(1 - np.clip(renyi_entropy, 0, 1)) - 1)) / 2


def compute_bounds(means: np.ndarray, trivial_error: np.ndarray) -> dict[str, np.ndarray]:
    """Return the limits by field name, in their proven order, from `means` of shape (..., 3)."""
    entropy = np.clip(means[..., ENTROPY], 0, 1)
    minimum = np.clip(means[..., RISK], 0, trivial_error)
    fano = np.minimum(compute_fano_bound(entropy), minimum)
    return {
        "conditional_entropy": entropy,
        "fano_bound": fano,
        "renyi_bound": np.clip(compute_renyi_bound(means[..., RENYI]), fano, minimum),
        "minimum_error": minimum,
        "hellman_bound": np.clip(entropy / 2, minimum, trivial_error),
    }
