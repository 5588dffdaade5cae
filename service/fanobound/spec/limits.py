"""The limits as they are reported."""

from typing import Literal

from fanobound.schema import ErrorRate, Estimate, Result
from fanobound.spec.scores import EconomicValue

EstimatorName = Literal["histogram", "learned"]


class Limits(Result):
    """How well any model could do with one set of variables."""

    estimator: EstimatorName
    conditional_entropy: Estimate = Estimate()
    fano_bound: ErrorRate = ErrorRate()
    renyi_bound: ErrorRate = ErrorRate()
    minimum_error: ErrorRate = ErrorRate()
    hellman_bound: ErrorRate = ErrorRate()
    challenger_error: ErrorRate = ErrorRate()
    """The error of the estimator's own alerts, out of sample."""
    still_learning: bool = False
    """True while more rows or effort would lower the estimate: read the limits as "at most"."""
    gain_from_twice_the_rows: ErrorRate | None = None
    """While still learning, how far the minimum error is expected to fall."""
    economic_value: list[EconomicValue] = []
    """The challenger's: what is within reach at other costs."""
    warning: str | None = None
    """Why these limits cannot be relied on. No verdict is drawn from them."""
    warning_code: str | None = None
