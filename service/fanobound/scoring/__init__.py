"""Standard forecast verification scores, with confidence intervals."""
