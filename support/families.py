"""Synthetic rare-event problems whose true event probability is known for every row."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.special import entr, expit, ndtr


@dataclass(frozen=True)
class Problem:
    """Aligned rows: `event[i]` is the outcome for the columns' values at index `i`."""

    columns: list[np.ndarray]
    event: np.ndarray
    probability: np.ndarray

    def to_table(self) -> dict[str, np.ndarray]:
        return {
            **dict(zip(self.get_column_names(), self.columns, strict=True)),
            "event": self.event,
        }

    def get_column_names(self) -> list[str]:
        return [f"x{i}" for i in range(len(self.columns))]


Family = Callable[[np.random.Generator, int], Problem]
Formula = Callable[[np.ndarray], np.ndarray]


def compute_normalized_limits(probability: np.ndarray, miss_cost: float = 1.0) -> np.ndarray:
    """Return the normalized Fano bound and minimum error, independently of the library's code."""

    def compute_risk(p: np.ndarray) -> np.ndarray:
        return np.minimum(p, (1 - p) / miss_cost) * (1 + miss_cost) / 2

    risks = compute_risk(probability)
    fano = invert_binary_entropy(float(compute_binary_entropy(risks).mean()))
    return np.array([fano, risks.mean()]) / compute_risk(probability.mean())


def compute_binary_entropy(p: np.ndarray | float) -> np.ndarray:
    """Return the binary entropy of `p`, in bits."""
    return (entr(p) + entr(1 - p)) / np.log(2)


def invert_binary_entropy(bits: float) -> float:
    """Return the probability in [0, 0.5] whose binary entropy is `bits`."""
    return brentq(lambda p: compute_binary_entropy(p) - np.clip(bits, 0, 1), 0, 0.5, xtol=1e-15)


def generate_red_noise(
    rng: np.random.Generator, columns: int, rows: int, autocorrelation: float = 0.9
) -> np.ndarray:
    """Return independent AR(1) series of unit variance, with shape (columns, rows)."""
    innovations = rng.standard_normal((columns, rows + 1000))
    return lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], innovations)[:, 1000:]


def draw_events(
    rng: np.random.Generator, columns: np.ndarray | list, probability: np.ndarray
) -> Problem:
    """Return a problem whose events are Bernoulli draws from `probability`."""
    return Problem(list(columns), rng.random(len(probability)) < probability, probability)


def make_logistic_family(
    columns: int, score: Formula, rate: float = 0.025, transform: Formula = np.positive
) -> Family:
    """Return a family with log-odds `score`, shifted to the base rate `rate`.

    The table holds `transform` of the variables that `score` receives.
    """

    def draw_problem(rng: np.random.Generator, rows: int) -> Problem:
        reference_scores = score(np.random.default_rng(0).standard_normal((columns, 20_000)))
        shift = brentq(lambda shift: expit(reference_scores + shift).mean() - rate, -500, 500)
        x = generate_red_noise(rng, columns, rows)
        return draw_events(rng, transform(x), expit(score(x) + shift))

    return draw_problem


def make_probability_family(columns: int, probability: Formula) -> Family:
    """Return a family whose event probability is `probability` of AR(1) columns."""

    def draw_problem(rng: np.random.Generator, rows: int) -> Problem:
        x = generate_red_noise(rng, columns, rows)
        return draw_events(rng, x, probability(x))

    return draw_problem


def make_crossing_family(
    columns: int, relevant: int, lead: int, autocorrelation: float = 0.95
) -> Family:
    """Return a family whose event is a sum of columns above 2σ after `lead` rows, in episodes."""

    def draw_problem(rng: np.random.Generator, rows: int) -> Problem:
        x = generate_red_noise(rng, columns, rows + lead, autocorrelation)
        total, correlation = x[:relevant].sum(axis=0) / np.sqrt(relevant), autocorrelation**lead
        probability = ndtr((correlation * total[:rows] - 2) / np.sqrt(1 - correlation**2))
        return Problem(list(x[:, :rows]), total[lead:] >= 2, probability)

    return draw_problem


def draw_noise(rng: np.random.Generator, rows: int) -> Problem:
    """Return a problem whose events are independent of its columns."""
    x = generate_red_noise(rng, 13, rows, 0.98)
    return Problem(list(x[1:]), x[0] >= 2, np.full(rows, ndtr(-2)))


def make_lagged_family(score: Formula) -> Family:
    """Return a family of six lags of a smooth series.

    `score` receives the series' standardized level, slope and curvature.
    """

    def draw_problem(rng: np.random.Generator, rows: int) -> Problem:
        series = generate_red_noise(rng, 1, rows + 1000)[0]
        for _ in range(2):
            series = lfilter([1], [1, -0.9], series)
        x = np.stack([series[1000 - lag : len(series) - lag] for lag in range(6)])
        parts = np.stack([x[0], x[0] - x[1], x[0] - 2 * x[1] + x[2]])
        return draw_events(rng, x, expit(score(parts / parts.std(axis=1, keepdims=True))))

    return draw_problem


def make_categorical_family(levels: int, effect_std: float) -> Family:
    """Return a family with a categorical column, whose effects have this standard deviation."""

    def draw_problem(rng: np.random.Generator, rows: int) -> Problem:
        effect = effect_std * np.random.default_rng(0).standard_normal(levels)
        x, level = generate_red_noise(rng, 3, rows), rng.integers(levels, size=rows)
        names = np.char.add("site ", level.astype(str))
        return draw_events(rng, [*x, names], expit(3 * x[0] + effect[level] - 7.5))

    return draw_problem


def draw_opposite_slopes(rng: np.random.Generator, rows: int) -> Problem:
    """At half of 60 sites a high value raises the risk, and at the others a low one."""
    x, level = generate_red_noise(rng, 3, rows), rng.integers(60, size=rows)
    names = np.char.add("site ", level.astype(str))
    return draw_events(rng, [*x, names], expit(np.where(level % 2, 4, -4) * x[0] - 8))


def draw_informative_missingness(rng: np.random.Generator, rows: int) -> Problem:
    """A sensor fails more often before an event, and then another column matters."""
    x = generate_red_noise(rng, 5, rows)
    failed = x[4] > 1.2
    probability = expit(np.where(failed, 3 * x[1] - 4, 4 * x[0] - 9))
    return draw_events(rng, [np.where(failed, np.nan, x[0]), *x[1:4]], probability)


def draw_logistic_map(rng: np.random.Generator, rows: int) -> Problem:
    """Three steps of the logistic map, then noise."""
    x = rng.beta(0.5, 0.5, (2, rows))
    state = x[0]
    for _ in range(3):
        state = 3.9 * state * (1 - state)
    return draw_events(rng, x, ndtr((state - 0.98) / 0.01))


def draw_henon_map(rng: np.random.Generator, rows: int) -> Problem:
    """The Hénon map's state, and an extreme of it four steps later, with added noise."""
    x = list(rng.uniform(0, 0.1, 2))
    for _ in range(rows + 104):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    trajectory = np.array(x[102:])
    return draw_events(
        rng, [trajectory[:rows], np.array(x[101:-5])], ndtr((-1.15 - trajectory[4:]) / 0.08)
    )


def draw_forecasts(rng: np.random.Generator, rows: int) -> Problem:
    """Models' own forecasts: a true probability, a distorted one, a noisy one and an alert."""
    x = generate_red_noise(rng, 2, rows)
    p = ndtr(2.5 * (x[0] - 2))
    return draw_events(rng, [p, p**0.4, expit(3 * x[0] + x[1] - 6), (x[0] + x[1] > 3) * 1.0], p)


def make_rounded_family(score: Formula) -> Family:
    """Return a family whose columns are integers, with log-odds `score`."""
    return make_probability_family(5, lambda x: expit(score(np.round(x, out=x))))


def _rotate_columns(x: np.ndarray) -> np.ndarray:
    return np.linalg.qr(np.random.default_rng(1).standard_normal((len(x), len(x))))[0] @ x


def _to_cauchy(x: np.ndarray) -> np.ndarray:
    return np.tan(np.pi * (ndtr(x) - 0.5))


def _score_friedman(x: np.ndarray) -> np.ndarray:
    u = ndtr(x)
    return 10 * np.sin(np.pi * u[0] * u[1]) + 20 * (u[2] - 0.5) ** 2 + 10 * u[3] + 5 * u[4]


def _score_spiral(x: np.ndarray) -> np.ndarray:
    return 9 * np.cos(np.arctan2(x[0], x[1]) - 3 * np.hypot(x[0], x[1]))


def _score_bumps(x: np.ndarray) -> np.ndarray:
    centers = np.array([[1, 1, 0], [-1, 0.5, 1], [0, -1.2, -0.8]])[:, :, None]
    return -9 * ((x[:3] - centers) ** 2).sum(axis=1).min(axis=0)


DEVELOPMENT: dict[str, Family] = {
    "crossing": make_crossing_family(2, 2, 2),
    "4 of 24": make_crossing_family(24, 4, 1),
    "5 of 100": make_crossing_family(100, 5, 1),
    "sum of 40": make_crossing_family(40, 40, 1),
    "noise": draw_noise,
    "product of 3": make_logistic_family(6, lambda x: 3 * x[0] * x[1] * x[2]),
    "product among 60": make_logistic_family(60, lambda x: 4 * x[7] * x[31]),
    "exclusive or": make_probability_family(
        8, lambda x: 0.002 + 0.8 * ((x[0] * x[1] > 0) & (x[2] > 1.5))
    ),
    "checkerboard": make_logistic_family(5, lambda x: 12 * np.sin(2.5 * x[0]) * np.sin(2.5 * x[1])),
    "squares among 20": make_probability_family(
        20, lambda x: 0.1 * (np.floor(x[4:6] / 0.6).sum(axis=0) % 2)
    ),
    "wave among 50": make_logistic_family(50, lambda x: 6 * np.sin(4 * x[20]) + 3 * x[30] * x[40]),
    "regimes": make_logistic_family(8, lambda x: np.where(x[0] > 0, 4 * x[1], -4 * x[2])),
    "oblique band": make_logistic_family(6, lambda x: -30 * np.abs(x[0] + x[1] - x[2] - 2)),
    "oblique wave": make_logistic_family(
        6, lambda x: 8 * np.sin(2 * (x[0] + x[1] + x[2])) + 2 * x[3]
    ),
    "greatest of 5": make_logistic_family(10, lambda x: 6 * x[:5].max(axis=0)),
    "least of 3": make_logistic_family(12, lambda x: 8 * x[:3].min(axis=0)),
    "shell": make_logistic_family(10, lambda x: 1.2 * (x[:5] ** 2).sum(axis=0)),
    "rotated saddle": make_logistic_family(
        10, lambda x: 4 * x[0] * x[1], transform=_rotate_columns
    ),
    "changing spread": make_probability_family(
        6, lambda x: ndtr((x[0] - 2.2) / (0.4 * np.exp(0.7 * x[1])))
    ),
    "box": make_probability_family(
        6, lambda x: 0.003 + 0.85 * ((x[0] > 1) & (np.abs(x[1]) < 0.4) & (x[2] < 0.3))
    ),
    "spiral": make_logistic_family(4, _score_spiral, rate=0.08),
    "bumps": make_logistic_family(6, _score_bumps),
    "Friedman": make_logistic_family(10, _score_friedman),
    "heavy tails": make_logistic_family(
        6, lambda x: 3 * (x[0] + x[1] - x[2]), transform=_to_cauchy
    ),
    "sum of skewed": make_logistic_family(5, lambda x: np.exp(x[:3]).sum(axis=0), transform=np.exp),
    "ties": make_rounded_family(lambda x: 2 * x[0] * x[1] + 1.5 * x[2] - 7),
    "lag slope": make_lagged_family(lambda x: 2 * x[0] + 4 * x[2] - 9),
    "lag energy": make_lagged_family(lambda x: 2.5 * (x[0] ** 2 + x[1] ** 2) - 18),
    "8 categories": make_categorical_family(8, 2),
    "300 categories": make_categorical_family(300, 2),
    "opposite slopes": draw_opposite_slopes,
    "telling gaps": draw_informative_missingness,
    "logistic map": draw_logistic_map,
    "Hénon map": draw_henon_map,
    "forecasts": draw_forecasts,
    "certain": make_probability_family(4, lambda x: 1.0 * (x[0] + x[1] ** 2 > 5)),
    "very rare": make_logistic_family(5, lambda x: 4 * (x[0] + x[1]), rate=0.003),
    "common": make_logistic_family(6, lambda x: 2 * x[0] * x[1] + 2 * x[2], rate=0.6),
}
"""The families on which the estimators were tuned."""

HELD_OUT: dict[str, Family] = {
    "ellipse among 30": make_logistic_family(30, lambda x: 2 * (x[3] + x[9]) ** 2 + 3 * x[20] ** 2),
    "thin ring": make_logistic_family(
        5, lambda x: -25 * (np.hypot(x[0], x[1]) - 2.2) ** 2 + 2 * x[2]
    ),
    "ratio": make_logistic_family(7, lambda x: 6 * x[0] / (0.5 + x[1] ** 2)),
    "two causes": make_logistic_family(
        16, lambda x: np.maximum(4 * (x[0] + x[1]), 4 * x[2] * x[3] + 2)
    ),
    "staircase": make_logistic_family(6, lambda x: 3 * np.floor(2 * x[0]) - 2 * np.floor(x[1])),
    "chirp": make_logistic_family(4, lambda x: 7 * np.sin(2 * x[0] ** 2) + 3 * x[1]),
    "banana": make_logistic_family(
        8, lambda x: -6 * np.abs(x[1] - x[0] ** 2 + 1) + 3 * x[2], transform=np.exp
    ),
    "pairs": make_logistic_family(12, lambda x: 2.5 * (x[0] * x[1] + x[2] * x[3] + x[4] * x[5])),
    "votes": make_logistic_family(9, lambda x: 4.0 * (x[:6] > 0.7).sum(axis=0)),
    "parity": make_logistic_family(6, lambda x: 4 * np.sign(x[0] * x[1] * x[2]) + 4 * x[3]),
    "fading weights": make_logistic_family(50, lambda x: 4 * 0.7 ** np.arange(50) @ x),
    "rotated corner": make_logistic_family(
        8, lambda x: 7 * np.minimum(x[0], x[1]), transform=_rotate_columns
    ),
    "capped": make_probability_family(5, lambda x: 0.01 + 0.6 * expit(6 * (x[0] - x[1] - 2.6))),
    "lag swing": make_lagged_family(lambda x: 5 * np.abs(x[1]) + x[0] - 11),
    "slow crossing": make_crossing_family(6, 3, 8, autocorrelation=0.99),
}
"""The held-out families, on which the estimators were not tuned."""
