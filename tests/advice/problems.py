"""Small problems, and accessors for their advice."""

import numpy as np
from scipy.special import ndtr

import fanobound
from support.families import generate_red_noise

PAIRED = {"event": {"column": "event"}, "horizons": [0], "history": []}


def build_two_cause_table(seed=0, rows=30_000):
    """The event is 2a + 2b + noise > 5. `a_alone` and `ideal` are its exact probabilities."""
    a, b, noise, other = generate_red_noise(np.random.default_rng(seed), 4, rows, 0.5)
    return {
        "a": a,
        "b": b,
        "other": other,
        "level": 2 * a + 2 * b + noise,
        "event": 2 * a + 2 * b + noise > 5,
        "ideal": ndtr(2 * a + 2 * b - 5),
        "a_alone": ndtr((2 * a - 5) / np.sqrt(5)),
    }


def compute_normalized_error(table, probability, miss_cost=1):
    """Return the cost-weighted error of the Bayes decisions, over the trivial error."""
    alert, event = probability > 1 / (1 + miss_cost), table["event"]
    cost = miss_cost * np.sum(event & ~alert) + np.sum(alert & ~event)
    return cost / min(miss_cost * event.sum(), (~event).sum())


def audit_with_advice(table, **fields):
    return fanobound.audit(table, PAIRED | fields, advice=True).horizons[0]


def build_model(name, kind="probability", **fields):
    return {"name": name, "column": name, "kind": kind, **fields}


def get_advice(horizon, action, **fields):
    matches = (a for a in horizon.advice if all(getattr(a, k) == v for k, v in fields.items()))
    (advice,) = (item for item in matches if item.action == action)
    return advice


def list_recommended(horizon):
    return [item.column or item.action for item in horizon.advice if item.recommended]
