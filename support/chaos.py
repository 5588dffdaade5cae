"""Chaotic systems with process noise, whose true limits are estimated by ensemble simulation.

If the full state is observed, an ensemble started from it is the Bayes-optimal forecast.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from support.families import compute_normalized_limits

Rule = Callable[[np.ndarray], np.ndarray]
"""A function from and to arrays of shape (variables, runs)."""

BASE_RATE = 0.03
_RUN_COUNT, _SPIN_UP = 50, 500


@dataclass(frozen=True)
class ChaoticSystem:
    """The event is a high value of the first variable, `lead` rows later."""

    rule: Rule
    variables: int
    noise: float
    lead: int
    start: float = 0.1

    @property
    def names(self) -> list[str]:
        return [f"x{i}" for i in range(self.variables)]

    def advance_states(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the states one noisy step after `x`."""
        return self.rule(x) + self.noise * rng.standard_normal(x.shape, np.float32)

    def generate_table(self, rng: np.random.Generator, rows: int) -> dict[str, np.ndarray]:
        """Return concatenated runs, with time gaps between them so that no pair spans two runs."""
        length, trajectory = rows // _RUN_COUNT, []
        x = self.start + 0.01 * rng.standard_normal((self.variables, _RUN_COUNT), np.float32)
        for _ in range(_SPIN_UP + length):
            trajectory.append(x := self.advance_states(x, rng))
        columns = np.stack(trajectory[_SPIN_UP:], axis=2).reshape(self.variables, -1).astype(float)
        row = np.arange(length * _RUN_COUNT)
        return dict(zip(self.names, columns, strict=True)) | {"t": row + row // length * 100}

    def make_spec(self, table: dict[str, np.ndarray]) -> dict[str, Any]:
        """Return the audit spec for `table`, with an event of base rate `BASE_RATE`."""
        event = {"column": "x0", "threshold": float(np.quantile(table["x0"], 1 - BASE_RATE))}
        return {"time": "t", "event": event, "observables": self.names, "horizons": [self.lead]}

    def estimate_limits(self, table: dict[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """Return the true normalized Fano bound and minimum error."""
        states = np.stack([table[name] for name in self.names]).astype(np.float32)
        threshold = self.make_spec(table)["event"]["threshold"]
        ensemble = np.stack([self._simulate_target(states, rng) for _ in range(8)])
        probability = (ensemble >= threshold).mean(axis=0)
        is_uncertain = np.abs(ensemble - threshold).min(axis=0) < 3 * ensemble.std(axis=0)
        hits = [
            self._simulate_target(states[:, is_uncertain], rng) >= threshold for _ in range(200)
        ]
        probability[is_uncertain] = np.mean(hits, axis=0)
        return compute_normalized_limits(probability)

    def _simulate_target(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        for _ in range(self.lead):
            x = self.advance_states(x, rng)
        return x[0]


def make_rk4_map(tendency: Rule, step: float, count: int) -> Rule:
    """Return the map that takes `count` classical Runge–Kutta steps of size `step`."""

    def apply_steps(x: np.ndarray) -> np.ndarray:
        for _ in range(count):
            stages = [tendency(x)]
            for fraction in (0.5, 0.5, 1):
                stages.append(tendency(x + fraction * step * stages[-1]))
            x = x + step / 6 * (stages[0] + 2 * (stages[1] + stages[2]) + stages[3])
        return x

    return apply_steps


def _compute_lorenz_96_rate(x: np.ndarray) -> np.ndarray:
    site = np.arange(len(x))
    return x[site - 1] * (x[(site + 1) % len(x)] - x[site - 2]) - x + 10


def _compute_lorenz_84_rate(state: np.ndarray) -> np.ndarray:
    y, z, x = state
    return np.stack([x * y - 4 * x * z - y + 1, 4 * x * y + x * z - z, 2 - y**2 - z**2 - x / 4])


def _compute_rossler_rate(state: np.ndarray) -> np.ndarray:
    z, x, y = state
    return np.stack([0.2 + z * (x - 5.7), -y - z, x + 0.2 * y])


def _compute_thomas_rate(x: np.ndarray) -> np.ndarray:
    return np.sin(np.roll(x, -1, axis=0)) - 0.12 * x


def _step_ikeda(state: np.ndarray) -> np.ndarray:
    x, y = state
    angle = 0.4 - 6 / (1 + x**2 + y**2)
    cos, sin = 0.9 * np.cos(angle), 0.9 * np.sin(angle)
    return np.stack([1 + x * cos - y * sin, x * sin + y * cos])


def _step_tent_maps(x: np.ndarray) -> np.ndarray:
    folded = 1 - 1.8 * np.abs(x)
    return 0.85 * folded + 0.15 * np.roll(folded, 1, axis=0)


def _step_neural_network(x: np.ndarray) -> np.ndarray:
    coupling = np.random.default_rng(3).standard_normal((len(x), len(x)), np.float32)
    return 3 * len(x) ** -0.5 * coupling @ np.tanh(x)


def _step_mackey_glass(x: np.ndarray) -> np.ndarray:
    return np.vstack([0.7 * x[0] + 0.6 * x[-1] / (1 + x[-1] ** 10), x[:-1]])


def _compute_kuramoto_sivashinsky_rate(u: np.ndarray) -> np.ndarray:
    """On a ring of length 22, by finite differences that conserve energy."""
    width = 22 / len(u)
    left, right = np.roll(u, 1, axis=0), np.roll(u, -1, axis=0)
    second = (left - 2 * u + right) / width**2
    fourth = (np.roll(second, 1, axis=0) - 2 * second + np.roll(second, -1, axis=0)) / width**2
    return -(left + u + right) * (right - left) / (6 * width) - second - fourth - 0.01 * u


def _step_rotors(state: np.ndarray) -> np.ndarray:
    speed, angle = np.split(state, 2)
    speed = 0.4 * speed + 4 * np.sin(angle) + 0.5 * np.sin(angle - np.roll(angle, 1, axis=0))
    return np.vstack([speed, (angle + speed) % (2 * np.pi)])


DEVELOPMENT = {
    "Lorenz 96, 12 sites": ChaoticSystem(
        make_rk4_map(_compute_lorenz_96_rate, 0.04, 3), 12, 0.08, 5
    ),
    "Lorenz 96, 36 sites": ChaoticSystem(
        make_rk4_map(_compute_lorenz_96_rate, 0.05, 1), 36, 0.05, 8
    ),
    "Rössler": ChaoticSystem(make_rk4_map(_compute_rossler_rate, 0.05, 4), 3, 0.004, 60),
    "Ikeda map": ChaoticSystem(_step_ikeda, 2, 0.003, 7),
    "coupled tent maps": ChaoticSystem(_step_tent_maps, 5, 0.003, 4),
    "random neural network": ChaoticSystem(_step_neural_network, 16, 0.01, 4),
    "kicked rotors": ChaoticSystem(_step_rotors, 4, 0.01, 3),
}
"""The systems on which the estimators were tuned."""

HELD_OUT = {
    "Lorenz 84": ChaoticSystem(make_rk4_map(_compute_lorenz_84_rate, 0.05, 4), 3, 0.01, 15),
    "Thomas, 5 variables": ChaoticSystem(make_rk4_map(_compute_thomas_rate, 0.5, 2), 5, 0.03, 8),
    "Mackey–Glass": ChaoticSystem(_step_mackey_glass, 9, 0.004, 20, start=0.8),
    "Kuramoto–Sivashinsky": ChaoticSystem(
        make_rk4_map(_compute_kuramoto_sivashinsky_rate, 0.2, 5), 16, 0.03, 12
    ),
}
"""The held-out systems, on which the estimators were not tuned."""
