"""Matching of series names between tables."""

import re
from collections import Counter

import numpy as np

from fanobound.schema import Diagnostic


def match_series(names: list[str], known_names: list[str]) -> np.ndarray:
    """Return the index of each of `names` in `known_names` (-1 if absent), then -1 for missing.

    06, 6.0, OSLO and longitude 359 match 6, 6, Oslo and -1, unless that name has an exact match or
    the normalized name is ambiguous.
    """
    exact, name_set = {name: index for index, name in enumerate(known_names)}, set(names)
    unmatched = [
        (_normalize_name(name), index) for name, index in exact.items() if name not in name_set
    ]
    counts = Counter(key for key, _ in unmatched)
    normalized = {key: index for key, index in unmatched if counts[key] == 1}
    indices = [exact.get(name, normalized.get(_normalize_name(name), -1)) for name in names]
    return np.array([*indices, -1], "i4")


def check_similar_names(names: list[str]) -> list[Diagnostic]:
    """Return a note on names that differ only in case or a trailing period: likely typos."""
    first_by_key: dict[str, str] = {}
    for name in names:
        if (other := first_by_key.setdefault(name.casefold().rstrip("."), name)) != name:
            message = f"The series {other!r} and {name!r} have similar names, but were not merged."
            return [Diagnostic(message, "similar_series_names", "series")]
    return []


def _normalize_name(name: str) -> tuple[str | float, ...]:
    """Return a comparison key, with one part for each series column, such as lat and lon."""

    def normalize_part(text: str) -> str | float:
        if not re.fullmatch(r"-?\d{1,15}(\.\d+)?(e[-+]\d+)?", text):
            return text.lstrip("0").casefold()
        # Single precision keeps a longitude to four decimals.
        return round(float(text) + 360 * (-180 <= round(float(text), 4) < 0), 4)

    return tuple(map(normalize_part, name.split(", ")))
