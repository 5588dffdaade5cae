"""Inference of the forecast columns, and of the entries of `models` that read them."""

import re
from collections.abc import Iterator
from typing import Any

from fanobound.drafting.columns import ColumnSet, Placeholder, match_name
from fanobound.drafting.kinds import FORECAST, PAST, infer_kind, is_exchangeable, is_near_outcome
from fanobound.drafting.layout import Layout
from fanobound.drafting.outcomes import list_quantities
from fanobound.spec.fields import MAX_MODELS

Entry = dict[str, Any]

_MEMBER = r"(.*[\W_])?(m|e|mem|member|ens|number|reali[sz]ation|sample|sim)|.*ensemble.*"
_LEAD = r"(.*[\W_])?(f|h|lead|step|ahead|horizon|day|d|t\+)"
_QUANTILE = r"(.*[\W_])?(q|quantile|percentile)"
_CLASS = r"(.*?)[\W_]?(cat(egory)?|class|cdf|gt|ge|over|above|exceed.*|thr.*)"
_NUMBERED = re.compile(r"(.*?)[_\-. ]?(\d+(?:\.\d+)?)(min|h|d|w|mo)?")
_INTERVAL = re.compile(r"(.*)-(?:(lo|hi|q)-([\d.]+)|ql([\d.]+)|median)")
"""The names of interval and quantile columns in Nixtla's libraries."""
_OUTPUT_TYPES = ("quantile", "sample", "median", "mean")
"""The output types of a forecast hub, in order of preference."""

_HORIZON = Placeholder("How far ahead is the forecast?")
_CDF_QUESTION = "Which column is the chance of not exceeding the event's threshold?"
_CLASS_QUESTION = "Which column is the event's chance? For that of no event, add complement: true."


def infer_models(columns: ColumnSet, layout: Layout, dataset: str | Placeholder) -> list[Entry]:
    """Return the entries of `models`, and claim their columns.

    `dataset` is the table's name, used if it holds only forecasts.
    """
    if layout.long and (value := columns.claim_column(f"{FORECAST}||value", columns.is_number)):
        entries, is_forecasts_only = list(_infer_long_entries(columns, layout, value)), True
    else:
        entries = [*_infer_interval_entries(columns), *_infer_family_entries(columns, layout)]
        names = list(columns.unclaimed)
        entries += _infer_column_entries(columns, layout, names, is_forecast=False, in_family=False)
        order = {name: index for index, name in enumerate(columns.table.schema.names)}
        entries.sort(key=lambda entry: order.get(str(entry.get("column")), len(order)))
        # Rows with issue times hold forecasts, so a table of one quantity has no outcome.
        quantities = list_quantities(columns) if layout.has_leads and not layout.event else []
        is_forecasts_only = layout.has_leads and len(quantities) == (not entries)
        if is_forecasts_only:
            entries += _infer_column_entries(columns, layout, quantities, True, in_family=False)
    if is_forecasts_only and not layout.event and "time" in layout.fields:
        source = {"dataset": dataset, "time": layout.fields["time"]}
        source |= {"where": layout.where} if layout.where else {}
        entries = [entry | source | entry for entry in entries]
    for entry in entries:
        stem, lead = entry.pop("lead", (None, _HORIZON))
        if layout.needs_horizon:
            entry |= {"name": stem or entry["name"], "horizon": lead}
        entry |= layout.timing
    kept = list(dict.fromkeys(entry["name"] for entry in entries))[:MAX_MODELS]
    return [entry for entry in entries if entry["name"] in kept]


def _infer_long_entries(columns: ColumnSet, layout: Layout, value: str) -> Iterator[Entry]:
    """Yield entries for a long table, with a row for each model, member or quantile."""
    model, member, level, output = map(layout.long.get, ("model", "member", "level", "type"))
    where, output_type = dict(layout.where), "quantile"
    if output:
        types = columns.read_levels(output)
        output_type = next((kind for kind in _OUTPUT_TYPES if kind in types), "")
        where[output] = output_type or Placeholder("Which type of output is to be audited?", types)
    entry: Entry = {"kind": infer_kind(columns, value, layout.event, True), "column": value}
    if member or output_type == "sample":
        entry |= {"kind": "ensemble", "member_column": member or level}
    elif level and output_type == "quantile":
        entry |= {"kind": "quantiles", "level_column": level}
    for name in columns.read_levels(model) if model else ["forecast"]:
        filters = where | ({model: name} if model else {})
        yield {"name": name, **entry, **({"where": filters} if filters else {})}


def _infer_interval_entries(columns: ColumnSet) -> Iterator[Entry]:
    """Yield a quantiles entry for each model that has Nixtla interval columns."""
    by_model: dict[str, dict[float, str]] = {}
    for match in filter(None, map(_INTERVAL.fullmatch, list(columns.unclaimed))):
        model, side, percent, fraction = match.groups()
        level = float(percent or 50) / 100 if not fraction else float(fraction)
        level = {"lo": (1 - level) / 2, "hi": (1 + level) / 2}.get(side, level)
        by_model.setdefault(model, {})[round(level, 6)] = match[0]
        columns.unclaimed.remove(match[0])
    for model, levels in by_model.items():
        if len(levels) > 1:
            yield _build_quantiles_entry(f"{model} quantiles", levels)


def _infer_family_entries(columns: ColumnSet, layout: Layout) -> Iterator[Entry]:
    """Yield entries for columns that differ only in a number: class, level, member or lead."""
    event = layout.event
    families: dict[tuple[str, bool], dict[str, float]] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, columns.unclaimed)):
        if columns.is_number(match[0]):
            families.setdefault((match[1], bool(match[3])), {})[match[0]] = float(match[2])
    for (stem, has_unit), numbers in families.items():
        names = list(numbers)
        # Lags of the outcome also have a low error, but are not forecasts.
        is_lag = match_name(PAST, stem) or stem == event
        is_accurate = (has_unit or len(names) >= 5) and is_near_outcome(columns, names, event)
        is_forecast = match_name(f"{FORECAST}|{_LEAD}", stem) or (is_accurate and not is_lag)
        entry = not has_unit and _infer_joint_entry(columns, layout, stem, numbers, is_forecast)
        if entry:
            columns.unclaimed = [name for name in columns.unclaimed if name not in numbers]
            yield entry
        elif len(names) > 1 and not is_lag:
            yield from _infer_column_entries(columns, layout, names, is_forecast, in_family=True)


def _infer_joint_entry(
    columns: ColumnSet, layout: Layout, stem: str, numbers: dict[str, float], is_forecast: bool
) -> Entry | None:
    """Return the entry if the columns form one forecast; None otherwise, as for several leads."""
    names = list(numbers)
    are_fractions = all(low >= 0 and high <= 1 for low, high in map(columns.get_range, names))
    if are_fractions and layout.is_verif and stem in ("p", "cdf"):
        return _build_probability_entry("probability", names, _CDF_QUESTION) | {"complement": True}
    if len(names) == 1:
        return None
    if are_fractions and (class_match := re.fullmatch(_CLASS, stem, re.IGNORECASE)):
        entry = _build_probability_entry(class_match[1] or stem, names, _CLASS_QUESTION)
        return entry | _parse_lead_suffix(class_match[1], layout, True)

    # p10 and p90 are percentiles, unless they lie between 0 and 1.
    scale = 100 if max(numbers.values()) > 1 else 1
    short_stems = ["x"] * layout.is_verif + ["p"] * (not are_fractions) + [""] * (scale == 1)
    levels = {round(number / scale, 6): name for name, number in numbers.items()}
    if (match_name(_QUANTILE, stem) or stem in short_stems) and min(levels) > 0 and max(levels) < 1:
        return _build_quantiles_entry(stem or "quantiles", levels)

    may_be_leads = layout.needs_horizon and (
        match_name(_LEAD, stem) or not is_exchangeable(columns, names)
    )
    if match_name(_MEMBER, stem) or (is_forecast and not may_be_leads):
        prefix = names[0].rstrip("0123456789")
        exact = [name for name in columns.table.schema.names if name.startswith(prefix)] == names
        members = [f"{prefix}*"] if exact else names
        return {"name": stem or "ensemble", "kind": "ensemble", "members": members}
    return None


def _infer_column_entries(
    columns: ColumnSet, layout: Layout, names: list[str], is_forecast: bool, in_family: bool
) -> Iterator[Entry]:
    """Yield an entry for each of `names` that holds a forecast by itself."""
    for name in names:
        # In a table with Nixtla's cutoff column, every other named column is a model.
        nixtla = layout.timing.get("issue_time") == "cutoff" and not match_name(r"column_\d+", name)
        if kind := infer_kind(columns, name, layout.event, is_forecast or nixtla):
            columns.unclaimed.remove(name)
            lead = _parse_lead_suffix(name, layout, in_family)
            yield {"name": name, "kind": kind, "column": name} | lead


def _parse_lead_suffix(name: str, layout: Layout, in_family: bool) -> Entry:
    """Return the model name and horizon in a column name such as lstm_6h, under "lead"."""
    if not (match := _NUMBERED.fullmatch(name)):
        return {}
    stem, number, unit = match.groups()
    if layout.dated and (unit or match_name(r"(.*[\W_])?day", stem)):
        return {"lead": (stem, number + (unit or "d"))}
    if not layout.dated and not unit and (in_family or match_name(f"p|{_LEAD}", stem)):
        return {"lead": (stem, float(number) if "." in number else int(number))}
    # With dates, the 24 of p24 could be hours, days or a threshold.
    options = [f"{number}{unit}" for unit in "hd" if layout.dated]
    return {"lead": (in_family and stem, Placeholder(_HORIZON.text, options))}


def _build_probability_entry(name: str, columns: list[str], question: str) -> Entry:
    return {"name": name, "kind": "probability", "column": Placeholder(question, columns)}


def _build_quantiles_entry(name: str, levels: dict[float, str]) -> Entry:
    return {"name": name, "kind": "quantiles", "quantiles": dict(sorted(levels.items()))}
