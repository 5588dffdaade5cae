"""Problems whose event probability changes between the history and the scored rows."""

import numpy as np
from scipy.special import expit

from support.families import generate_red_noise

SHIFTS = {
    "unchanged": (lambda x: 3 * x[0] - 6, lambda x: 3 * x[0] - 6),
    "rarer": (lambda x: 3 * x[0] - 4.5, lambda x: 3 * x[0] - 6.5),
    "more frequent": (lambda x: 3 * x[0] - 7, lambda x: 3 * x[0] - 4.5),
    "less noisy": (lambda x: 1.5 * x[0] - 3.5, lambda x: 8 * x[0] - 14),
    "noisier": (lambda x: 8 * x[0] - 14, lambda x: 2.5 * x[0] - 5),
    "other feature": (lambda x: 4 * x[0] - 7.5, lambda x: 4 * x[1] - 7.5),
    "added feature": (lambda x: 3 * x[0] - 6, lambda x: 3 * x[0] + 3 * x[2] - 8),
    "reversed": (lambda x: 4 * x[0] + x[1] - 8, lambda x: x[1] - 4 * x[0] - 8),
    "second tail": (lambda x: 5 * x[0] - 9, lambda x: 5 * np.abs(x[0]) - 10),
}
"""The log-odds of the event in the history and in the scored rows, from three features."""


def simulate_shift(name: str, rng: np.random.Generator, row_count: int, scored_fraction: float):
    """Return a table whose `ideal` column is the true probability in the last, scored, rows."""
    x, time = generate_red_noise(rng, 3, row_count), np.arange(row_count)
    is_scored = time >= (1 - scored_fraction) * row_count
    history, scored = SHIFTS[name]
    probability = expit(np.where(is_scored, scored(x), history(x)))
    return {
        "t": time,
        **{f"x{index}": feature for index, feature in enumerate(x)},
        "event": rng.random(row_count) < probability,
        "ideal": np.where(is_scored, probability, np.nan),
    }


SHIFT_SPEC = {
    "time": "t",
    "event": {"column": "event"},
    "observables": ["x0", "x1", "x2"],
    "history": [],
    "horizons": [0],
    "models": [{"name": "ideal", "column": "ideal", "kind": "probability"}],
}
