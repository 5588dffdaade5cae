"""Whether a cross-validated gain could have been had by a model that saw only earlier rows."""

from fanobound.spec.result import BacktestResult
from fanobound.verdicts.evidence import ModelEvidence


def check_gain(evidence: ModelEvidence, gain: float) -> BacktestResult | None:
    """Return the backtest of a cross-validated `gain` in trivial errors, if one can be run."""
    if (tested := evidence.horizon.backtest) is None:
        return None
    behind = tested.models[evidence.index].behind_challenger
    # On a long record, a gain can be surely positive and still too small to matter.
    is_real = (behind.low or 0) > 0 and (behind.normalized or 0) > evidence.tolerance
    agrees = is_real or discount_gain(evidence, gain, behind.normalized) >= gain / 2
    start = tested.evaluation.format_time_range()[0]
    return BacktestResult(start=start, pairs=len(tested.evaluation), gain=behind, agrees=agrees)


def discount_gain(evidence: ModelEvidence, gain: float, backtest_gain: float | None) -> float:
    """Return `gain`, less what the challenger loses when it cannot train on later rows."""
    return gain - max((evidence.behind_challenger.normalized or 0) - (backtest_gain or 0), 0)
