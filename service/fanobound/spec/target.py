"""A continuous quantity as the subject of a request."""

from fanobound.schema import Name, Request

KINDS_BY_LOSS = {
    "cost": ("probability", "percent", "alert", "score", "value", "ensemble", "quantiles"),
    "brier": ("probability", "percent", "alert", "ensemble", "quantiles"),
    "absolute": ("value", "ensemble", "quantiles"),
    "squared": ("value", "ensemble"),
    "pinball": ("ensemble", "quantiles"),
    "crps": ("value", "ensemble"),
}
"""The kinds of forecast that each loss can score."""
EVENT_LOSSES = ("cost", "brier")
LOSS_TITLES = {"absolute": "MAE", "squared": "MSE", "pinball": "pinball loss", "crps": "CRPS"}


class Target(Request):
    """A quantity whose value is forecast, in place of an event."""

    column: Name
    scaled: bool = False
    """True divides each series' losses by those of its one-step naive forecast, as in MASE."""


def get_loss_title(loss: str, target: Target) -> str:
    """Return the name of a mean `loss` of `target`, as a sentence uses it."""
    return "scaled " * target.scaled + LOSS_TITLES[loss]
