"""Tables in which one planted column, among uninformative ones, has a known importance."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from support.families import generate_red_noise

BASE_RATE = 0.025
AUTOCORRELATION = 0.9


@dataclass(frozen=True)
class PlantedFeature:
    """An event occurs when 2·x0 + strength·effect(cause, x1) + red noise exceeds a threshold.

    The column `planted` is `transform(cause)`. It lowers the normalized minimum error by `gain`.
    """

    effect: Callable[[np.ndarray, np.ndarray], np.ndarray]
    transform: Callable[[np.ndarray], np.ndarray] = field(default=np.positive)
    gain: float = 0.15

    def generate_table(
        self, seed: int, rows: int = 50_000, observables: int = 2
    ) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(seed)
        cause, noise, *x = generate_red_noise(rng, 2 + max(observables, 2), rows, AUTOCORRELATION)
        level = 2 * x[0] + self.strength * self.effect(cause, x[1]) + noise
        return {
            "event": level > self._compute_threshold_and_gain(self.strength)[0],
            "planted": self.transform(cause),
            **{f"x{index}": column for index, column in enumerate(x[:observables])},
            **make_uninformative_columns(rng, x[0]),
        }

    @cached_property
    def strength(self) -> float:
        if not self.gain:
            return 0.0
        return brentq(
            lambda strength: self._compute_threshold_and_gain(strength)[1] - self.gain,
            0.1,
            4,
            xtol=1e-3,
        )

    def _compute_threshold_and_gain(self, strength: float) -> tuple[float, float]:
        """Return the event's threshold and the gain, by quadrature over x0, x1 and the cause."""
        axes = np.ix_(*(np.linspace(-5, 5, points) for points in (60, 20, 100)))
        w0, w1, w_cause = (w / w.sum() for w in (np.exp(-(axis**2) / 2) for axis in axes))
        level, weight = 2 * axes[0] + strength * self.effect(axes[2], axes[1]), w0 * w1 * w_cause
        threshold = brentq(
            lambda t: (weight * ndtr(level - t)).sum() - BASE_RATE, -30, 30, xtol=1e-3
        )
        conditional = ndtr(level - threshold)
        marginal = (conditional * w_cause).sum(axis=2, keepdims=True)
        error_reduction = np.minimum(marginal, 1 - marginal) - np.minimum(
            conditional, 1 - conditional
        )
        return threshold, (weight * error_reduction).sum() / BASE_RATE


def make_uninformative_columns(
    rng: np.random.Generator, observable: np.ndarray
) -> dict[str, np.ndarray]:
    """Return 20 uninformative columns, of the kinds that most often cause false discoveries."""
    rows = len(observable)
    x = generate_red_noise(rng, 15, rows, AUTOCORRELATION)
    slow = generate_red_noise(rng, 3, rows, 0.999)
    columns = [
        *x[:8],
        *slow[:2],
        np.exp(2 * x[8]),
        np.where(x[9] > 0.5, np.nan, x[10]),
        1.0 * (x[11] > 2),
        _to_category(slow[2], 6),
        _to_category(x[12], 200),
        observable + 0.3 * x[13],
        observable**2,
        x[14].cumsum(),
        np.arange(rows, dtype=float),
        np.sin(np.arange(rows) / 1400),
    ]
    return {f"useless{index}": column for index, column in enumerate(columns)}


def _to_level(cause: np.ndarray, levels: int) -> np.ndarray:
    return np.minimum((ndtr(cause) * levels).astype(int), levels - 1)


def _to_category(cause: np.ndarray, levels: int) -> np.ndarray:
    return np.char.add("kind ", _to_level(cause, levels).astype(str))


def _make_categorical(levels: int) -> PlantedFeature:
    effects = np.random.default_rng(0).standard_normal(levels)
    return PlantedFeature(
        lambda c, _: effects[_to_level(c, levels)], partial(_to_category, levels=levels)
    )


SHAPES = {
    "straight": PlantedFeature(lambda c, _: c),
    "skewed": PlantedFeature(lambda c, _: c, lambda c: np.exp(2 * c)),
    "U-shaped": PlantedFeature(lambda c, _: c**2),
    "wave": PlantedFeature(lambda c, _: np.sin(4 * c)),
    "product with an observable": PlantedFeature(lambda c, x: c * x),
    "exclusive or": PlantedFeature(lambda c, x: np.sign(c * x)),
    "8 categories": _make_categorical(8),
    "100 categories": _make_categorical(100),
    "half missing": PlantedFeature(
        lambda c, _: np.where(np.sin(7 * c) > 0, 0, c),
        lambda c: np.where(np.sin(7 * c) > 0, np.nan, c),
    ),
    "rare flag": PlantedFeature(lambda c, _: 1.0 * (c > 1.7), lambda c: c > 1.7),
    "nothing": PlantedFeature(lambda c, _: c, gain=0),
}


def make_advice_spec(table: dict[str, np.ndarray], *, advice: bool = True) -> dict:
    """Return the audit spec for `table`. With `advice`, all other columns are candidates."""
    observables = [name for name in table if name.startswith("x")]
    candidates = [name for name in table if name not in ("event", *observables)]
    spec = {"event": {"column": "event"}, "horizons": [0], "row_order": True}
    advice_fields = {"advice": True, "candidates": candidates} if advice else {}
    return spec | {"observables": observables} | advice_fields
