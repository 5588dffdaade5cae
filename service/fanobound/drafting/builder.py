"""Assembly of a draft spec. A field whose wrong value would invalidate the audit is unresolved."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import filterfalse, islice
from typing import Any

import numpy as np

from fanobound.drafting.columns import ColumnSet, Placeholder, match_name
from fanobound.drafting.kinds import is_guidance, is_tracking, is_unrelated
from fanobound.drafting.layout import Layout, claim_constants, infer_layout
from fanobound.drafting.models import Entry, infer_models
from fanobound.drafting.observables import find_leaking_columns, infer_observables
from fanobound.drafting.outcomes import claim_tracked_column, list_quantities
from fanobound.drafting.times import suggest_horizons
from fanobound.errors import format_field_path
from fanobound.gate.spec_file import write_yaml
from fanobound.spec.fields import CHOOSE
from fanobound.tables.table import Table

_THRESHOLD_NAME = ".*(threshold|level|limit|stage).*"
_CDF = re.compile(r"(?:p|cdf_?)(\d+(?:\.\d+)?)")
_OUTCOME_QUESTION = "Which column holds the outcome?"
_SCHEDULED = ".*(holiday|promo).*"
_TARGET_HINT = "The quantity that is forecast. To audit alerts, write event with a threshold."
_THRESHOLD_HINT = "In place of threshold you may write quantile: 0.99, or sigma: 3."

Section = tuple[str, dict[str, Any]]
"""A YAML comment, and the request fields that it describes."""


@dataclass(frozen=True)
class UnresolvedField:
    """A field whose value cannot be inferred from the table."""

    path: str
    """Such as `event.threshold` or `models[0].at`."""
    question: str
    options: list[Any]
    """The likely values, if any. The list is not exhaustive."""


@dataclass(frozen=True)
class Draft:
    """An inferred spec, as request fields and as YAML."""

    fields: dict[str, Any]
    """A request, with CHOOSE at the path of each of the `choices`."""
    choices: list[UnresolvedField]
    comments: dict[str, str]
    """The comment of each section, by the name of the section's first field."""
    text: str
    """The fields and comments as a YAML file."""


def draft_spec(
    table: Table, event: str | None = None, name: str | None = None, *, allow_target: bool = True
) -> Draft:
    """Return the spec inferred from `table`.

    `event` is the column of outcomes. `name` is the dataset name by which a spec refers to the
    table, used if it holds only forecasts. With `allow_target` and no `event`, forecasts of a
    quantity get a `target`, unless something in the table suggests an event.
    """
    if event:
        table.require_column(event)
    fields: dict[str, Any] = {}
    choices, remarks = [], {}
    parts = [f"# A draft. Check each guess, and replace each {CHOOSE}.\n"]
    for comment, section in _infer_sections(
        ColumnSet(table), event, name, allow_target and not event
    ):
        unresolved: list[UnresolvedField] = []
        replaced = _replace_placeholders(section, (), unresolved)
        fields |= replaced
        choices += unresolved
        remarks[next(iter(replaced))] = comment
        questions = dict.fromkeys(map(_format_question, unresolved))
        parts.append(_format_section([comment, *questions], replaced))
    return Draft(fields, choices, remarks, "\n".join(parts))


def _infer_sections(
    columns: ColumnSet, event: str | None, name: str | None, allow_target: bool
) -> Iterator[Section]:
    """Yield the sections of the draft in file order. Parameters are as in `draft_spec`."""
    layout = infer_layout(columns, event)
    dataset = name or Placeholder("Which dataset holds these forecasts?")
    constants = claim_constants(columns, layout)
    if not layout.event and not layout.long:
        layout.event = claim_tracked_column(columns, layout)
    forecasts = infer_models(columns, layout, dataset)
    has_threshold = any(match_name(_THRESHOLD_NAME, name) for name in constants)
    is_target = allow_target and bool(forecasts) and not has_threshold
    is_target &= all(entry["kind"] in ("value", "quantiles", "ensemble") for entry in forecasts)
    if any("dataset" in entry for entry in forecasts):
        yield from _infer_hub_sections(layout, forecasts, is_target)
        return
    layout.event = layout.event or columns.claim_column("value", columns.is_number)
    quantities = list_quantities(columns)
    if not layout.event and len(quantities) == 1:
        layout.event = columns.claim_column(".*", lambda name: name in quantities)
    guidance = [entry for entry in forecasts if is_guidance(entry["name"], columns)]
    guidance *= len(guidance) < len(forecasts)
    models = [entry for entry in forecasts if entry not in guidance]
    known_ahead = _claim_known_ahead(columns, layout, models)
    models = [entry for entry in models if entry.get("column") not in known_ahead]
    leaking = find_leaking_columns(columns, layout)
    paired = "time" not in layout.fields or layout.event in leaking
    has_models = bool(models) and not known_ahead
    observables = infer_observables(columns, layout, leaking, paired, has_models=has_models)

    if layout.fields:
        yield _describe_pairing(layout), layout.fields
    if layout.where:
        yield "Only these rows are audited.", {"where": layout.where}
    # Inferred first, since reading the event's column adds to `columns.codes`.
    event_section = _infer_event(columns, layout, constants)
    if is_target := is_target and "threshold" in event_section[1]["event"]:
        event_section = _TARGET_HINT, {"target": {"column": event_section[1]["event"]["column"]}}
    if missing := _infer_missing_codes(columns):
        comment = "These lie far from all other values, and seem to mean no value."
        yield comment, {"missing": missing}
    yield event_section
    if observables:
        comment = "What a model may see when it forecasts. Remove any column that is known later"
        comment += ", such as the outcome." if paired and not layout.event else "."
        comment += f" Left out for that reason: {', '.join(leaking)}." * bool(leaking)
        yield comment, {"observables": observables}
    if known_ahead:
        yield "Known in advance, up to the valid time.", {"known_ahead": known_ahead}
    if paired and not (models and layout.timing):
        comment = "Each row is taken to hold both what was known and the outcome that followed."
        yield comment, {"horizons": [0]}
    elif not models:
        examples = suggest_horizons(columns.table, layout.fields)
        yield "The leads to audit.", {"horizons": [Placeholder("How far ahead?", examples)]}
    if guidance:
        yield "Forecasts of other things, which a model may see.", {"guidance": guidance}
    if models:
        advice = " To learn how good any model could be, list what they see as observables."
        yield "The forecasts to audit." + advice * (not observables), {"models": models}
    if not is_target:
        yield "The cost of a miss, in false alarms.", {"miss_cost": 1}


def _claim_known_ahead(columns: ColumnSet, layout: Layout, models: list[Entry]) -> list[str]:
    """Return the calendar's columns, and those of `models` that forecast another quantity.

    Such a column is far from the outcome, which another model tracks.
    """
    if "time" not in layout.fields or "lead_column" in layout.fields:
        return []
    names, event = [entry["column"] for entry in models if entry["kind"] == "value"], layout.event
    known_ahead = []
    if event and any(is_tracking(columns, name, event) for name in names):
        known_ahead = [name for name in names if is_unrelated(columns, name, event)]
    while name := columns.claim_column(_SCHEDULED):
        known_ahead.append(name)
    return known_ahead


def _describe_pairing(layout: Layout) -> str:
    if "time" not in layout.fields:
        return "No column of times pairs the rows."
    sentences = {
        "time": "Pairs are made by time.",
        "as_of": "The latest version of each row is used.",
        "series": "They never cross from one series to another.",
        "lead_column": "A row's time is that of the run, and its outcome came one lead later.",
    }
    return " ".join(sentence for name, sentence in sentences.items() if name in layout.fields)


def _infer_event(columns: ColumnSet, layout: Layout, constants: list[str]) -> Section:
    if layout.event and columns.is_label(layout.event):
        return "A yes/no label.", {"event": {"column": layout.event}}
    levels: list[Any] = [name for name in constants if match_name(_THRESHOLD_NAME, name)]
    column = layout.event
    cdf_matches = list(filter(None, map(_CDF.fullmatch, columns.table.schema.names)))
    if layout.is_verif and cdf_matches:
        # A probability refers to one threshold, so no other threshold is valid for it.
        levels += [float(match[1]) for match in cdf_matches]
    elif column and columns.is_number(column):
        upper_quantiles = np.nanquantile(columns.read_values(column), [0.9, 0.99])
        levels += dict.fromkeys(float(f"{level:.2g}") for level in upper_quantiles)
    candidates = filterfalse(columns.is_nominal, columns.unclaimed)
    event = {
        "column": column or Placeholder(_OUTCOME_QUESTION, list(islice(candidates, 30))),
        "threshold": Placeholder("What level makes an event?", levels),
        **({"operator": ">"} if layout.is_verif else {}),
    }
    return f"{_THRESHOLD_HINT} If the column is a yes/no label, remove threshold.", {"event": event}


def _infer_missing_codes(columns: ColumnSet) -> list[float] | dict[str, list[float]]:
    """Return the missing-value codes: by column if one column's code is in another's range."""
    by_column = {
        name: sorted(int(code) if code % 1 == 0 and abs(code) < 1e15 else code for code in codes)
        for name, codes in columns.codes.items()
        if codes
    }
    codes = sorted({code for column_codes in by_column.values() for code in column_codes})
    ranges = [columns.get_range(name) for name in list(columns.codes)]
    overlaps = any(low <= code <= high for low, high in ranges for code in codes)
    return by_column if overlaps else codes


def _infer_hub_sections(layout: Layout, models: list[Entry], is_target: bool) -> Iterator[Section]:
    """Yield a spec for the table of outcomes, which a forecast hub keeps in a separate file."""
    time = Placeholder("Which column holds the outcomes' times?", ["target_end_date", "date"])
    shared = {key: layout.fields[key] for key in ("series", "time_unit") if key in layout.fields}
    yield (
        "This table holds forecasts alone, so check the table of outcomes with this spec. If that "
        "has several targets, add where to pick one; if revisions, as_of.",
        {"time": time} | shared,
    )
    column = Placeholder(_OUTCOME_QUESTION, ["observation", "value"])
    event = {"column": column, "threshold": Placeholder("What level makes an event?")}
    yield (
        (_TARGET_HINT, {"target": {"column": column}})
        if is_target
        else (_THRESHOLD_HINT, {"event": event})
    )
    yield "The forecasts to audit.", {"models": models}


def _replace_placeholders(value: Any, path: tuple[Any, ...], choices: list[UnresolvedField]) -> Any:
    """Return a copy of `value` with CHOOSE for each placeholder, and append those to `choices`."""
    if isinstance(value, dict):
        return {k: _replace_placeholders(v, (*path, k), choices) for k, v in value.items()}
    if isinstance(value, list):
        return [_replace_placeholders(v, (*path, i), choices) for i, v in enumerate(value)]
    if isinstance(value, Placeholder):
        choices.append(UnresolvedField(format_field_path(path), value.text, value.options))
    return CHOOSE if isinstance(value, Placeholder) else value


def _format_question(choice: UnresolvedField) -> str:
    options = ", ".join(map(str, choice.options))
    is_complete = not options or "valid" in choice.options
    return choice.question if is_complete else f"{choice.question} Such as: {options}."


def _format_section(comments: list[str], fields: dict[str, Any]) -> str:
    printable = ("".join(c if c.isprintable() else " " for c in comment) for comment in comments)
    lines = "".join(f"# {line}\n" for text in printable for line in textwrap.wrap(text, 98))
    return lines + write_yaml(fields)
