"""Extrapolates the log loss from its change between 25% and 100% of the training rows.

A step is a fourfold increase in the number of rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

_MAX_LOSS = 1.05
"""Keeps the logit finite for a model that is no better than the base rate."""
_DOUBLING_STEPS = 0.3
"""Doubling the rows is half a step, and each step gains about 0.6 of the previous one."""
_EXPECTED_STEPS = 1.5
"""The sum of all later steps, if each gains 0.6 of the previous one."""
_MAX_STEPS = 8.0
"""On chaotic systems that labels alone cannot identify, the truth was up to 7 steps further."""
_SEQUENCE_STEPS, _MIN_SEQUENCE_STEPS, _SEQUENCE_LOSSES = 1.0, 2.0, (0.5, 0.85)
"""A sequence model learns the quantity from every row, and each step gains at most half of the
previous one. The maximum rises to `_MAX_STEPS` over these losses, where it may have just begun."""
_MIN_ABSOLUTE_REDUCTION, _MIN_RELATIVE_REDUCTION = 0.02, 0.2
"""More training is justified above these fractions of the base rate's loss, or of `loss`."""
_NO_SKILL_LOSS = 0.9
"""Above this fraction of the base rate's loss, a reduction is too small to measure."""


@dataclass(frozen=True)
class LearningCurve:
    """Two held-out log losses, as fractions of the base rate's log loss.

    Learning curves are sigmoid, so they are extrapolated on the logit scale. Each reduction is a
    fraction of `loss`.
    """

    loss: float = 1.0
    subsample_loss: float = 1.0
    """After training on 25% of the rows."""
    is_sequence_model: bool = False
    """Whether a sequence model of the quantity is part of the challenger."""

    @property
    def loss_ratio(self) -> float:
        return self.subsample_loss / max(self.loss, 1e-9)

    @property
    def step(self) -> float:
        """The decrease in loss over the last step, on the logit scale."""
        return _to_logit(self.subsample_loss) - _to_logit(self.loss)

    @property
    def doubling_reduction(self) -> float:
        return self._extrapolate_reduction(_DOUBLING_STEPS)

    @property
    def max_doubling_reduction(self) -> float:
        """The reduction from doubling the rows if the curve keeps its current slope."""
        return self._extrapolate_reduction(0.5)

    @property
    def expected_reduction(self) -> float:
        return self._extrapolate_reduction(
            _SEQUENCE_STEPS if self.is_sequence_model else _EXPECTED_STEPS
        )

    @property
    def max_reduction(self) -> float:
        lowest = _MIN_SEQUENCE_STEPS if self.is_sequence_model else _MAX_STEPS
        return self._extrapolate_reduction(
            np.interp(self.loss, _SEQUENCE_LOSSES, (lowest, _MAX_STEPS))
        )

    @property
    def is_improving(self) -> bool:
        relative = self.expected_reduction
        return relative * self.loss > _MIN_ABSOLUTE_REDUCTION or relative > _MIN_RELATIVE_REDUCTION

    @property
    def has_no_skill(self) -> bool:
        """Whether the curve may be flat because it has not yet started to decrease."""
        return self.loss > _NO_SKILL_LOSS

    def _extrapolate_reduction(self, step_count: float) -> float:
        current = _to_logit(self.loss)
        return float(1 - expit(current - step_count * max(self.step, 0)) / expit(current))


FLAT_CURVE = LearningCurve()


def _to_logit(loss: float) -> float:
    return float(logit(np.clip(loss, 1e-4, 1) / _MAX_LOSS))
