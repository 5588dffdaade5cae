"""Previews and drafts for the audit form. They read the data, so they run in a subprocess."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fanobound.errors import InputError
from fanobound.report.plot import Plot
from fanobound.resources import FieldError
from fanobound.spec.fields import CHOOSE
from fanobound.tables.table import Table

MAX_ROWS = 5
MAX_COLUMNS = 60
MAX_PLOTS = 4
_HINT_FIELDS = ("missing", "observables", "horizons")
"""A draft's hints for other fields only repeat the form's help."""


@dataclass(frozen=True)
class EventPreview:
    """The plot of an event's column, or only a caption if it cannot be plotted."""

    caption: str
    plot: Plot | None = None


@dataclass(frozen=True)
class Preview:
    """A dataset's first cells by column, and a preview of each event."""

    first_rows: dict[str, list[str]]
    events: list[EventPreview]


@dataclass(frozen=True)
class FormDraft:
    """A spec inferred from a dataset, to prefill the form."""

    spec: dict[str, Any]
    """None marks a value that the user must choose."""
    choices: list[FieldError]
    """The field path and the prompt for each such value."""
    hints: dict[str, str]
    """What to verify in an inferred value, by field."""
    is_forecasts_only: bool

    @property
    def lacks_outcome(self) -> bool:
        return any(choice.field in ("event.column", "target.column") for choice in self.choices)


def build_draft(file: Path, dataset_id: str, event: str | None) -> FormDraft:
    """Return the draft for the Parquet `file`. `event` names the outcome column, if it is known."""
    from fanobound.drafting import draft_spec

    def clear_placeholders(value: Any) -> Any:
        if value in (CHOOSE, [CHOOSE]):
            return None
        if isinstance(value, dict):
            return {name: clear_placeholders(inner) for name, inner in value.items()}
        return [clear_placeholders(item) for item in value] if isinstance(value, list) else value

    inferred = draft_spec(Table.from_parquet(file), event, dataset_id)
    choices = []
    for choice in inferred.choices:
        examples = f" Such as {', '.join(map(str, choice.options))}." * bool(choice.options)
        choices.append(FieldError(field=choice.path, message=choice.question + examples))
    hints = {name: text for name, text in inferred.comments.items() if name in _HINT_FIELDS}
    is_forecasts_only = any("dataset" in model for model in inferred.fields.get("models", []))
    return FormDraft(clear_placeholders(inferred.fields), choices, hints, is_forecasts_only)


def build_preview(file: Path, spec: dict[str, Any]) -> Preview:
    """Return the preview of the Parquet `file`. `spec` may be incomplete or invalid."""
    table = Table.from_parquet(file)
    events = spec.get("event", [])
    events = events if isinstance(events, list) else [events]
    return Preview(
        {name: _format_first_cells(table, name) for name in table.schema.names[:MAX_COLUMNS]},
        [_build_event_preview(table, spec, event) for event in events[:MAX_PLOTS]],
    )


def _format_first_cells(table: Table, name: str) -> list[str]:
    import pyarrow as pa

    head = next(iter(table.read_chunks(name)), pa.array([]))[:MAX_ROWS]
    cells = head.cast(pa.string()).to_pylist()
    if pa.types.is_timestamp(head.type):
        return [re.sub(r"\.0+(?!\d)", "", cell or "") for cell in cells]
    if pa.types.is_duration(head.type):
        return [str(cell.as_py() or "") for cell in head]
    return [cell or "" for cell in cells]


def _build_event_preview(table: Table, spec: dict[str, Any], event: Any) -> EventPreview:
    from pydantic import ValidationError

    from fanobound.report.event_chart import plot_event_preview

    if isinstance(event, dict) and event.get("dataset"):
        return EventPreview("Each row of the other file is an incident.")
    if not isinstance(event, dict) or not event.get("column"):
        return EventPreview("Choose the column that holds the outcome to see it here.")
    try:
        return EventPreview(*plot_event_preview(table, spec, event))
    except ValidationError as error:
        return EventPreview(error.errors()[0]["msg"].removeprefix("Value error, "))
    except InputError as error:
        return EventPreview(str(error))
