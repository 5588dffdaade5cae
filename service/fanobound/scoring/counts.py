"""Scores of binary decisions, computed from resampled contingency tables."""

from functools import lru_cache

import numpy as np

from fanobound.limits.resampling import RESAMPLE_COUNT, Resampler, divide_or_nan


def resample_counts(counts: np.ndarray, resampler: Resampler) -> np.ndarray:
    """Return bootstrap draws of `counts`, whose shape is (block, ..., forecast, outcome).

    A bootstrap never fills an empty cell, so 12 hits in 12 events would get the interval [1, 1].
    Half the resamples therefore add about one cluster of rows to a cell, as a mid-p interval does:
    an empty cell gets the rule of three.
    """
    totals = counts.sum(axis=0)
    event_cluster_size = _estimate_cluster_size(counts[..., 1:].sum(-2, keepdims=True))
    cluster_sizes = np.where(totals > 0, _estimate_cluster_size(counts), event_cluster_size)
    # A forecast or an outcome that never occurs gets no pseudo-count.
    is_possible = totals.any(axis=-1, keepdims=True) & totals.any(axis=-2, keepdims=True)
    prior = _draw_pseudo_counts(totals.size, resampler.seed).reshape(-1, *totals.shape)
    return resampler.resample_totals(counts) + prior * (cluster_sizes * is_possible)


def compute_contingency_scores(table: np.ndarray) -> dict[str, np.ndarray]:
    """Return the draws of each score, by name, from `table` of shape (draw, alert, event).

    The formulas are in Jolliffe and Stephenson (2012), chapter 3.
    """
    (negatives, misses), (false_alarms, hits) = np.moveaxis(table, 0, -1)
    events, non_events = hits + misses, false_alarms + negatives
    alerts, non_alerts = hits + false_alarms, misses + negatives
    hit_rate = divide_or_nan(hits, events)
    false_alarm_rate = divide_or_nan(false_alarms, non_events)
    determinant = hits * negatives - misses * false_alarms
    with np.errstate(divide="ignore", invalid="ignore"):
        log_incorrect = np.log(false_alarm_rate) + np.log1p(-hit_rate)
        log_correct = np.log(hit_rate) + np.log1p(-false_alarm_rate)
        sedi = (log_incorrect - log_correct) / (log_incorrect + log_correct)
    return {
        "hit_rate": hit_rate,
        "false_alarm_ratio": divide_or_nan(false_alarms, alerts),
        "false_alarm_rate": false_alarm_rate,
        "bias": divide_or_nan(alerts, events),
        "csi": divide_or_nan(hits, events + false_alarms),
        "ets": divide_or_nan(
            determinant, determinant + (misses + false_alarms) * (events + non_events)
        ),
        "hss": divide_or_nan(2 * determinant, events * non_alerts + alerts * non_events),
        "peirce": hit_rate - false_alarm_rate,
        "sedi": sedi,
    }


def compute_economic_values(tables: np.ndarray, cost_loss: np.ndarray) -> np.ndarray:
    """Return the relative economic value (Richardson, 2000), with shape (ratio, draw).

    `tables` has shape (draw, ratio, alert, event), and `cost_loss` holds the cost-loss ratios.
    """
    (negatives, misses), (false_alarms, hits) = np.moveaxis(tables, (0, 1), (-1, -2))
    cost_loss = cost_loss[:, None]
    # Expenses above those of a perfect forecast, which pays the cost once for each event.
    expense = cost_loss * false_alarms + (1 - cost_loss) * misses
    always, never = cost_loss * (false_alarms + negatives), (1 - cost_loss) * (hits + misses)
    return 1 - divide_or_nan(expense, np.minimum(always, never))


@lru_cache(maxsize=64)
def _draw_pseudo_counts(cell_count: int, seed: int) -> np.ndarray:
    """Return pseudo-counts of shape (draw, cell). Draw 0, the original sample, gets zeros."""
    rng, shape = np.random.default_rng([seed, cell_count]), (1 + RESAMPLE_COUNT, cell_count)
    draws = rng.exponential(size=shape) * rng.integers(2, size=shape)
    draws[0] = 0
    draws.flags.writeable = False
    return draws


def _estimate_cluster_size(counts: np.ndarray) -> np.ndarray:
    """Return the rows per cluster: the variance-to-mean ratio across blocks, at least 1."""
    return np.fmax(divide_or_nan(counts.var(axis=0), counts.mean(axis=0)), 1)
