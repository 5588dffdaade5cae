"""Inference of a column's forecast kind from its name and values."""

import re

import numpy as np

from fanobound.drafting.columns import ColumnSet, Placeholder, match_name

FORECAST = (
    r".*(forecast|fcst|pred(?!ictor)|y.?hat|model|ens(emble)?.?mean).*"
    r"|.*(hour|day|week).?ahead.*|(.*[\W_]|auto)?"
    r"(fc|gfs|ecmwf|ifs|s?arimax?|ets|lstm|prophet|persistence|naive|xgb(oost)?|lightgbm|lgbm)"
    r"([\W_\d].*)?"
)
PAST = ".*(lag|prev|past|last|yesterday|roll).*"
_PROBABILITY = r"pop([\W_\d].*)?|.*(prob|chance).*"
_OTHER_FRACTION = r"(.*[\W_])?(pit|rh|humidity|rate|ratio|fraction|cloud.*|moisture|sd|std|spread)"


def infer_kind(
    columns: ColumnSet, name: str, event: str | None, is_forecast: bool
) -> str | Placeholder | None:
    """Return the forecast kind of column `name`, a placeholder if ambiguous, or None if none.

    `event` is the column of outcomes. `is_forecast` asserts a forecast whatever the name.
    """
    is_forecast |= match_name(FORECAST, name)
    is_binary = bool(event and columns.is_label(event))
    is_alert = match_name(".*(alert|alarm|warning).*", name) or (is_forecast and is_binary)
    if is_alert and columns.is_label(name):
        return "alert"
    if not columns.is_number(name) or match_name(_OTHER_FRACTION, name):
        return None
    if match_name(".*(score|logit).*", name):
        return "score"
    is_probability, (low, high) = match_name(_PROBABILITY, name), columns.get_range(name)
    if columns.is_fraction(name) and (is_probability or not (event and columns.is_fraction(event))):
        return "probability"
    if is_probability and low >= 0 and 1 < high <= 100:
        return "percent"
    if is_forecast and is_guidance(name, columns):
        return "score" if is_binary else "value"
    if is_probability or match_name(r"p\d.*", name) or (is_forecast and is_binary):
        options = ["percent", "score"] if is_binary else ["percent", "score", "value"]
        return Placeholder(f"What does {name!r} hold?", options)
    return "value" if is_forecast or (event and is_tracking(columns, name, event)) else None


def is_guidance(name: str, columns: ColumnSet) -> bool:
    """Return whether `name` forecasts another column, as temperature_forecast does temperature."""
    words = set(re.split(r"[\W_]+", name.casefold())) - {name.casefold()}
    return bool({"guidance", "nwp", *map(str.casefold, columns.unclaimed)} & words)


def is_near_outcome(columns: ColumnSet, names: list[str], event: str | None) -> bool:
    """Return whether the first and last of `names` have a lower MAE than the outcome's mean."""
    if not event or not np.less(*columns.get_range(event)) or columns.is_label(event):
        return False
    truth = columns.read_values(event)
    errors = (_compute_mae(truth, columns.read_values(name)) for name in (names[0], names[-1]))
    return max(errors) < _compute_mae(truth, np.nanmean(truth))


def is_tracking(columns: ColumnSet, name: str, outcome: str) -> bool:
    """Return whether column `name` has under 60% of the MAE of the mean of column `outcome`.

    A lag of the outcome, or a copy, shifted or not, does not count.
    """
    if name == outcome or match_name(PAST, name) or columns.is_label(outcome):
        return False
    values, truth = columns.read_values(name), columns.read_values(outcome)
    if not (is_paired := np.isfinite(values - truth)).any():
        return False
    changes = np.abs(np.diff(truth)) > 0
    for shifted in (values[1:] == truth[:-1], values[:-1] == truth[1:]):
        if shifted[changes].sum() > 0.9 * (changes & is_paired[1:]).sum():
            return False
    truth = np.where(is_paired, truth, np.nan)
    return 0 < _compute_mae(truth, values) < 0.6 * _compute_mae(truth, np.nanmean(truth))


def is_unrelated(columns: ColumnSet, name: str, outcome: str) -> bool:
    """Return whether column `name` has over three times the MAE of the mean of `outcome`."""
    truth = columns.read_values(outcome)
    error = _compute_mae(truth, columns.read_values(name))
    return error > 3 * _compute_mae(truth, np.nanmean(truth))


def is_exchangeable(columns: ColumnSet, names: list[str]) -> bool:
    """Return whether `names` differ equally, like ensemble members and unlike successive leads."""
    if len(names) < 5:
        return False
    second, third, last = (columns.read_values(names[index]) for index in (1, 2, -1))
    return 0.8 < _compute_mae(second, last) / max(_compute_mae(second, third), 1e-300) < 1.2


def _compute_mae(first: np.ndarray, second: np.ndarray | float) -> float:
    errors = np.abs(first - second)
    return float(np.nanmean(errors)) if np.isfinite(errors).any() else np.inf
