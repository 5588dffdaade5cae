"""Pairs a model's errors with those in an earlier audit of the same outcomes."""

from math import isclose

import numpy as np

from fanobound.errors import InputError
from fanobound.limits.block_losses import BlockBootstrap, BlockLossEstimator
from fanobound.limits.resampling import Resampler
from fanobound.losses import build_event_loss
from fanobound.schema import ErrorRate
from fanobound.spec.leads import parse_horizon
from fanobound.spec.result import AuditResultData, BlockCounts, HorizonResult, ModelResult


def _build_error(cause: str) -> InputError:
    remedy = "Audit the earlier model again with this request, and use that as the baseline."
    return InputError(f"{cause} {remedy}", "incomparable_baseline", "gate.baseline")


def require_comparable(result: AuditResultData, earlier: AuditResultData) -> None:
    """Raise `InputError` unless the two audits have the same loss and thresholds."""
    for field in ("loss", "miss_cost", "target"):
        if len(values := {getattr(audit, field): None for audit in (earlier, result)}) > 1:
            before, after = (f"{x:g}" if isinstance(x, float) else x for x in values)
            raise _build_error(f"The baseline audit has {field} {before}, and this one {after}.")
    current, previous = (
        {(t.event, t.series): t.value for t in audit.thresholds} for audit in (result, earlier)
    )
    if current.keys() != previous.keys() or not all(
        isclose(current[name], previous[name]) for name in current
    ):
        raise _build_error(
            f"The baseline audit has other thresholds: its event is {earlier.event}, and this "
            f"one's is {result.event}."
        )


def find_baseline_model(
    earlier: AuditResultData, horizon: HorizonResult, name: str
) -> tuple[HorizonResult, ModelResult] | None:
    """Return the model of the same name at the same horizon, or the baseline's only model."""
    has_one_model = (
        len({model.name for previous in earlier.horizons for model in previous.models}) == 1
    )
    lead = parse_horizon(horizon.horizon)
    for whole in earlier.horizons:
        if whole.event == horizon.event and parse_horizon(whole.horizon) == lead:
            parts = (
                previous for previous in (whole, *whole.groups) if previous.group == horizon.group
            )
            return next(
                ((p, m) for p in parts for m in p.models if has_one_model or m.name == name), None
            )
    return None


def restore_bootstrap(
    result: AuditResultData, horizon: HorizonResult, blocks: BlockCounts
) -> BlockBootstrap:
    """Return the block bootstrap that produced `horizon`, whose `blocks` are given."""
    resampler = Resampler(len(blocks.pairs), result.confidence, result.seed)
    if result.target:
        trivial = min((baseline.block_errors for baseline in horizon.baselines), key=sum)
        return BlockBootstrap(np.array(blocks.pairs), np.array(trivial), resampler)
    counts = np.column_stack([np.subtract(blocks.pairs, blocks.events), blocks.events])
    return BlockLossEstimator(counts, build_event_loss(result.loss, result.miss_cost), resampler)


def estimate_paired_difference(
    result: AuditResultData,
    horizon: HorizonResult,
    model: ModelResult,
    earlier_horizon: HorizonResult,
    earlier: ModelResult,
) -> ErrorRate:
    """Return the model's error minus the earlier one's, resampled over the same blocks."""
    current, previous = horizon.blocks, earlier_horizon.blocks
    if not (current and previous and model.block_errors and earlier.block_errors):
        return ErrorRate()
    if current.fingerprint != previous.fingerprint:
        raise _build_error(
            f"At horizon {horizon.horizon}, the baseline audit has other times or outcomes: "
            f"{earlier_horizon.pairs:,} pairs and {earlier_horizon.events:,} events, against "
            f"{horizon.pairs:,} and {horizon.events:,} here."
        )
    difference = np.subtract(model.block_errors, earlier.block_errors)
    difference[np.isclose(model.block_errors, earlier.block_errors, 1e-9, 0)] = 0
    return restore_bootstrap(result, horizon, current).estimate_difference(difference)
