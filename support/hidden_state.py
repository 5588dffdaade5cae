"""Partly observed systems whose ideal forecast, from the whole past, is known by filtering."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import lfilter

RUN_COUNT, BURN_IN_STEPS, MEMBER_COUNT, MISS_COST = 10, 200, 200, 3
Simulation = tuple[dict[str, np.ndarray], int, np.ndarray]
"""Columns of shape (steps, runs), including the quantity `y`; the lead; and the ideal forecast's
draws of `y` one lead after each step, of shape (steps, runs, members)."""


class Problem(NamedTuple):
    table: dict[str, np.ndarray]
    request: dict[str, Any]
    minimum_error: float
    """The ideal forecast's realized error, over the trivial error."""


def simulate_regimes(rng: np.random.Generator, shape: tuple[int, int]) -> Simulation:
    """An autoregression whose mean follows a hidden Markov chain, under the forward algorithm."""
    transition = np.array([[0.985, 0.015, 0], [0.015, 0.97, 0.015], [0.05, 0, 0.95]])
    means, runs = np.array([0, 0.3, 1.2]), shape[1]

    def draw_states(probabilities: np.ndarray) -> np.ndarray:
        uniform = rng.random((*probabilities.shape[:-1], 1))
        return (uniform > probabilities.cumsum(axis=-1)[..., :-1]).sum(axis=-1)

    state, belief = np.zeros(runs, int), np.full((runs, 3), 1 / 3)
    shocks, beliefs = np.empty(shape), np.empty((*shape, 1, 3))
    for step in range(shape[0]):
        state = draw_states(transition[state])
        shocks[step] = means[state] + 0.7 * rng.standard_normal(runs)
        belief = belief * np.exp(-(((shocks[step, :, None] - means) / 0.7) ** 2) / 2)
        beliefs[step, :, 0] = belief = belief / belief.sum(axis=1, keepdims=True) @ transition
    y = lfilter([1], [1, -0.3], shocks, axis=0)
    following = means[draw_states(beliefs.repeat(MEMBER_COUNT, axis=2))]
    return {"y": y}, 1, _add_noise(rng, 0.3 * y, 0.7) + following


def simulate_self_exciting_counts(rng: np.random.Generator, shape: tuple[int, int]) -> Simulation:
    """Poisson counts whose rate is a sum of a fast and a slow average of their past."""
    fast = slow = rate = np.ones(shape[1])
    y, rates = np.empty((2, *shape))
    for step in range(shape[0]):
        y[step] = rng.poisson(rate)
        fast, slow = 0.6 * fast + 0.4 * y[step], 0.97 * slow + 0.03 * y[step]
        rates[step] = rate = 0.08 + 0.45 * fast + 0.51 * slow
    return {"y": y}, 1, rng.poisson(rates[..., None], (*shape, MEMBER_COUNT))


def simulate_transport_delay(rng: np.random.Generator, shape: tuple[int, int]) -> Simulation:
    """A nonlinear function of two inputs, 30 and 9 steps earlier."""
    x, w = lfilter([0.71], [1, -0.7], rng.standard_normal((2, *shape)), axis=1)
    mean = np.logaddexp(0, 2 * np.roll(x, 30, 0)) * (1 + np.tanh(np.roll(w, 9, 0)) / 2)
    y = mean + 0.5 * rng.standard_normal(shape)
    return {"y": y, "x": x, "w": w}, 3, _add_noise(rng, np.roll(mean, -3, 0), 0.5)


def simulate_battery(rng: np.random.Generator, shape: tuple[int, int]) -> Simulation:
    """Imports rise as a hidden charge, a clipped sum of sun less load, runs out."""
    load = np.exp(lfilter([0.35], [1, -0.7], rng.standard_normal(shape), axis=0))
    sun, charge = 2.5 * rng.random(shape), np.zeros(shape[1])
    mean = np.array(
        [3 * np.exp(-(charge := (charge + x / 2).clip(0, 10)) / 1.5) for x in sun - load]
    )
    y = np.roll(mean, 1, 0) + 0.6 * rng.standard_normal(shape)
    return {"y": y, "load": load, "sun": sun}, 1, _add_noise(rng, mean, 0.6)


def simulate_neuron(rng: np.random.Generator, shape: tuple[int, int]) -> Simulation:
    """A noisy FitzHugh-Nagumo voltage, without its recovery variable, under a particle filter."""

    def advance_states(states: np.ndarray) -> np.ndarray:
        v, w = states
        change = np.array([v - v**3 / 3 - w + 0.3, 0.08 * (v + 0.7 - 0.8 * w)])
        return states + 0.4 * change + 0.03 * rng.standard_normal(states.shape, np.float32)

    state, particles = np.zeros((2, shape[1])), np.zeros((2, shape[1], MEMBER_COUNT), np.float32)
    y, members = np.empty(shape), np.empty((*shape, MEMBER_COUNT))
    runs = np.arange(shape[1])[:, None]
    for step in range(shape[0]):
        state, particles = advance_states(state), advance_states(particles)
        y[step] = state[0] + 0.3 * rng.standard_normal(shape[1])
        weights = (np.exp(-(((y[step, :, None] - particles[0]) / 0.3) ** 2) / 2) + 1e-300).cumsum(1)
        positions = runs + (np.arange(MEMBER_COUNT) + rng.random(runs.shape)) / MEMBER_COUNT
        indices = np.searchsorted((runs + weights / weights[:, -1:]).ravel(), positions)
        forecast = particles = particles.reshape(2, -1)[:, indices]
        for _ in range(6):
            forecast = advance_states(forecast)
        members[step] = forecast[0] + 0.3 * rng.standard_normal(forecast[0].shape)
    return {"y": y}, 6, members


SYSTEMS: dict[str, Callable[[np.random.Generator, tuple[int, int]], Simulation]] = {
    "hidden regimes": simulate_regimes,
    "self-exciting counts": simulate_self_exciting_counts,
    "transport delay": simulate_transport_delay,
    "battery": simulate_battery,
    "neuron": simulate_neuron,
}


def build_problem(name: str, row_count: int, seed: int = 0) -> Problem:
    """Return runs of a system that follow each other in `t`, with about 4% events."""
    length = row_count // RUN_COUNT
    shape = BURN_IN_STEPS + length, RUN_COUNT
    columns, lead, members = SYSTEMS[name](np.random.default_rng(seed), shape)
    y = columns["y"][BURN_IN_STEPS:]
    threshold = float(np.quantile(y, 0.96))
    event = y[lead:] >= threshold
    alert = (members[BURN_IN_STEPS:-lead] >= threshold).mean(axis=2) > 1 / (1 + MISS_COST)
    cost = MISS_COST * np.sum(event & ~alert) + np.sum(alert & ~event)
    table = {key: column[BURN_IN_STEPS:].T.ravel() for key, column in columns.items()}
    table["t"] = (np.arange(RUN_COUNT)[:, None] * (length + 500) + np.arange(length)).ravel()
    request = {"time": "t", "event": {"column": "y", "threshold": threshold}, "horizons": [lead]}
    request |= {"observables": list(columns), "miss_cost": MISS_COST}
    return Problem(table, request, cost / (MISS_COST * event.sum()))


def _add_noise(rng: np.random.Generator, mean: np.ndarray, std: float) -> np.ndarray:
    return mean[..., None] + std * rng.standard_normal((*mean.shape, MEMBER_COUNT), np.float32)
