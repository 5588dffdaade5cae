"""The range of magnitudes that the challengers can represent."""

import numpy as np

from fanobound.errors import InputError

_MAX_EXPONENT = 30
"""The challengers clip values at 1e30 and work in single precision, which ends near 1e-38."""


def check_magnitude(values: np.ndarray, name: str, field: str) -> None:
    """Raise `InputError` if the typical non-zero value of column `name` is out of range."""
    sample = np.abs(values[:: 1 + len(values) // 10_000])
    if len(sample := sample[sample > 0]) and abs(np.log10(np.median(sample))) > _MAX_EXPONENT:
        raise InputError(
            f"Column {name!r} has values near {np.median(sample):.0e}. Fitting and sigma need "
            f"magnitudes from 1e-{_MAX_EXPONENT} to 1e{_MAX_EXPONENT}: rescale it to other units.",
            "out_of_range",
            field,
        )
