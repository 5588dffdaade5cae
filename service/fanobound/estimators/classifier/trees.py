"""Gradient-boosted trees, for thresholds, categories and other discontinuities."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fanobound.estimators.classifier.logistic import fit_intercept
from fanobound.estimators.classifier.sampling import Batch, fastmath_loop
from fanobound.runtime.compiled import jit_helper

_BIN_COUNT = 64
"""Each bin holds about 50 sampled rows. A finer threshold would be determined by noise."""
_MAX_LEAVES = 10
"""Enough for an interaction of three features."""
_RIDGE = 1.0
"""A prior of unit variance on a leaf's log-odds, which keeps that of a pure leaf finite."""


@dataclass(frozen=True)
class Trees:
    """Trees as one list of splits. A split moves the rows above a threshold to a new leaf."""

    splits: np.ndarray
    """The leaf that is split, the new leaf (1 begins a tree) and the feature."""
    values: np.ndarray
    """The threshold, and what is added to the log-odds below and above it."""
    intercept: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        # The compiled loop checks no index, and a saved challenger reads the splits from a file.
        is_valid = self.splits.shape == self.values.shape == (len(self.splits), 3)
        if not (is_valid and ((self.splits[:, 2] >= 0) & (self.splits[:, 2] < len(x))).all()):
            raise ValueError(f"splits of shape {self.splits.shape} do not fit {len(x)} features.")
        total, leaf_index = np.zeros(x.shape[1], np.float32), np.zeros(1024, np.int32)
        _predict_logits(np.ascontiguousarray(x), self.splits, self.values, leaf_index, total)
        return self.intercept + total


class _Workspace(NamedTuple):
    derivatives: np.ndarray
    """Real part: the gradient. Imaginary part: the Hessian. One addition sums both."""
    sums: np.ndarray
    """Sums of `derivatives` by leaf, feature and bin."""
    leaf_index: np.ndarray
    leaf_rows: np.ndarray
    best_split: np.ndarray
    """Each leaf's best split."""
    outputs: np.ndarray


def fit_trees(sample: Batch, tree_count: int, learning_rate: float, min_gain: float) -> Trees:
    """Return up to `tree_count` trees. A split must gain `min_gain`, a chi-square statistic."""
    edges, bins = sample.bin_features(_BIN_COUNT)
    intercept = fit_intercept(sample.event, sample.offset)
    odds = np.exp(sample.offset.astype(float) + intercept)
    splits = np.empty((tree_count * _MAX_LEAVES, 3), np.int32)
    values = np.empty(splits.shape, np.float32)
    workspace = _Workspace(
        derivatives=np.empty(len(sample), complex),
        sums=np.empty((_MAX_LEAVES, len(bins), _BIN_COUNT), complex),
        leaf_index=np.empty(len(sample), np.uint8),
        leaf_rows=np.empty(len(sample) + 1, np.uint32),
        best_split=np.empty((_MAX_LEAVES, 5)),
        outputs=np.empty(_MAX_LEAVES),
    )
    bins = bins.T.copy()
    size = _grow_trees(bins, sample.event, odds, learning_rate, min_gain, workspace, splits, values)
    splits, values = splits[:size], values[:size]
    values[:, 0] = edges[splits[:, 2], values[:, 0].astype(int)]
    return Trees(splits, values, intercept)


@fastmath_loop
def _grow_trees(
    bins: np.ndarray,
    event: np.ndarray,
    odds: np.ndarray,
    learning_rate: float,
    min_gain: float,
    workspace: _Workspace,
    splits: np.ndarray,
    values: np.ndarray,
) -> int:
    """Grow trees until `splits` is full or no split gains enough. Return the number of splits."""
    derivatives, sums, leaf_index, leaf_rows, best_split, outputs = workspace
    row_count, size = len(bins), 0
    for _ in range(len(splits) // _MAX_LEAVES):
        for row in range(row_count):
            p = odds[row] / (1 + odds[row])
            derivatives[row] = complex(event[row] - p, p * (1 - p))
            leaf_index[row] = 0
        _fill_histogram(bins, derivatives, leaf_index, np.uint8(0), leaf_rows, sums[0])
        _find_best_split(sums[0], best_split[0])
        if best_split[0, 0] < min_gain:
            break
        outputs[:] = 0.0
        for new_leaf in range(1, _MAX_LEAVES):
            leaf = 0
            for other in range(new_leaf):
                if best_split[other, 0] > best_split[leaf, 0]:
                    leaf = other
            if best_split[leaf, 0] < min_gain:
                break
            feature, edge = int(best_split[leaf, 1]), int(best_split[leaf, 2])
            below, above = learning_rate * best_split[leaf, 3], learning_rate * best_split[leaf, 4]
            splits[size, 0], splits[size, 1], splits[size, 2] = leaf, new_leaf, feature
            values[size, 0] = edge
            values[size, 1], values[size, 2] = below - outputs[leaf], above - outputs[leaf]
            outputs[leaf], outputs[new_leaf] = below, above
            size += 1
            balance = 0
            for row in range(row_count):
                is_in_leaf = leaf_index[row] == leaf
                is_moved = is_in_leaf & (bins[row, feature] > edge)
                leaf_index[row] += is_moved * (new_leaf - leaf)
                balance += 2 * is_moved - is_in_leaf
            # Only the smaller child is counted. The larger one follows by subtraction.
            small, large = (new_leaf, leaf) if balance < 0 else (leaf, new_leaf)
            _copy_or_subtract(sums[leaf], sums[large], False)
            _fill_histogram(bins, derivatives, leaf_index, np.uint8(small), leaf_rows, sums[small])
            _copy_or_subtract(sums[small], sums[large], True)
            _find_best_split(sums[leaf], best_split[leaf])
            _find_best_split(sums[new_leaf], best_split[new_leaf])
        for leaf in range(_MAX_LEAVES):
            outputs[leaf] = np.exp(outputs[leaf])
        for row in range(row_count):
            odds[row] *= outputs[leaf_index[row]]
    return size


@jit_helper
def _copy_or_subtract(source: np.ndarray, target: np.ndarray, subtract: bool) -> None:
    for i in range(source.shape[0]):
        for j in range(_BIN_COUNT):
            target[i, j] = target[i, j] - source[i, j] if subtract else source[i, j]


@jit_helper
def _fill_histogram(
    bins: np.ndarray,
    derivatives: np.ndarray,
    leaf_index: np.ndarray,
    leaf: np.uint8,
    leaf_rows: np.ndarray,
    sums: np.ndarray,
) -> None:
    leaf_size = 0
    for row in range(len(leaf_index)):
        leaf_rows[leaf_size] = row
        leaf_size += leaf_index[row] == leaf
    sums[:] = 0
    for row in leaf_rows[:leaf_size]:
        derivative = derivatives[row]
        for feature in range(bins.shape[1]):
            sums[feature, bins[row, feature]] += derivative


@jit_helper
def _find_best_split(sums: np.ndarray, best_split: np.ndarray) -> None:
    """Write the gain, the feature, the last bin below, and the Newton step on either side."""
    total = 0j
    for edge in range(_BIN_COUNT):
        total += sums[0, edge]
    best_score = parent_score = total.real**2 / (total.imag + _RIDGE)
    for feature in range(len(sums)):
        below = 0j
        for edge in range(_BIN_COUNT - 1):
            below += sums[feature, edge]
            above = total - below
            left, right = below.imag + _RIDGE, above.imag + _RIDGE
            if below.real**2 * right + above.real**2 * left > best_score * left * right:
                best_score = below.real**2 / left + above.real**2 / right
                best_split[1], best_split[2] = feature, edge
                best_split[3] = min(max(below.real / left, -4.0), 4.0)
                best_split[4] = min(max(above.real / right, -4.0), 4.0)
    best_split[0] = best_score - parent_score


@fastmath_loop
def _predict_logits(
    x: np.ndarray, splits: np.ndarray, values: np.ndarray, leaf_index: np.ndarray, total: np.ndarray
) -> None:
    """Apply one split at a time to many rows, which is branch-free and therefore vectorized."""
    for start in range(0, len(total), len(leaf_index)):
        part = total[start : start + len(leaf_index)]
        for k in range(len(splits)):
            leaf, new_leaf = splits[k, 0], splits[k, 1]
            column = x[splits[k, 2]][start : start + len(part)]
            threshold, below, above = values[k, 0], values[k, 1], values[k, 2]
            if new_leaf == 1:
                leaf_index[:] = 0
            for row in range(len(part)):
                current, is_above = leaf_index[row], column[row] > threshold
                part[row] += (above if is_above else below) if current == leaf else np.float32(0)
                leaf_index[row] = new_leaf if (current == leaf) & is_above else current
