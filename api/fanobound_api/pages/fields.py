"""The controls of the audit form, and the conversion between request values and their text."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from fanobound.errors import InputError
from fanobound.gate.spec_file import parse_yaml, write_yaml
from fanobound.resources import Dataset
from fanobound.spec.target import LOSS_TITLES

Widget = Literal["text", "value", "values", "pairs", "flag", "choice", "table", "column", "columns"]

MAX_YAML_LENGTH = 100_000
"""Characters per input. PyYAML parses about this many per second."""


@dataclass(frozen=True)
class Control:
    """The form control for one request field."""

    name: str
    """Its path in the request, such as `gate.min_skill`."""
    label: str
    widget: Widget
    help: str = ""
    choices: dict[str, str] = field(default_factory=dict)
    """For a choice: each value and its label."""
    default: str = ""
    """Describes the default, which applies while the control is empty."""
    advanced: bool = False
    """Collapsed until it has a value or an error."""
    external: bool = False
    """Expanded if its event or model is in another table."""

    def parse_texts(self, texts: list[str]) -> Any:
        """Return the value of the posted `texts`, or None if all are empty."""
        if not (texts := [text for text in texts if text.strip()]):
            return None
        match self.widget:
            case "text":
                return texts[0].strip()
            case "values":
                is_bracketed = texts[0].lstrip().startswith("[")
                return parse_value(texts[0] if is_bracketed else f"[{texts[0]}]")
            case "pairs":
                pairs = (line.partition(":") for line in texts[0].splitlines() if line.strip())
                return {name.strip(): value.strip() for name, _, value in pairs}
            case "flag":
                return True
            case "columns":
                return [parse_value(text) for text in texts]
            case _:
                return parse_value(texts[0])

    def format_value(self, value: Any) -> list[str] | None:
        """Return the texts that represent `value`, or None if the control cannot represent it."""
        match self.widget, value:
            case "text", str():
                texts = [value]
            case "value", _:
                texts = [format_inline(value)]
            case "values", list():
                texts = [format_inline(value)[1:-1] or "[]"]
            case "pairs", dict():
                texts = ["\n".join(f"{name}: {text}" for name, text in value.items())]
            case "flag", True:
                texts = ["on"]
            case "columns", list():
                texts = [encode_option(item) for item in value]
            case (("choice" | "table" | "column"), _):
                texts = [encode_option(value)]
            case _:
                return None
        # A browser drops the line breaks of a single-line input.
        is_single_line = self.widget == "pairs" or all(text.isprintable() for text in texts)
        with suppress(InputError):
            return texts if is_single_line and self.parse_texts(texts) == value else None
        return None

    def list_options(
        self, dataset: Dataset, tables: dict[str, Dataset], selected: list[str]
    ) -> dict[str, str]:
        """Return each option's label by value, always including the `selected` values.

        Columns come from `dataset`. `tables` holds the other datasets by id.
        """
        labels = self.choices
        if self.widget == "table":
            labels = {id: table.name for id, table in tables.items()}
        elif self.widget in ("column", "columns"):
            labels = {column.name: column.name for column in dataset.columns}
        options = {encode_option(value): label for value, label in labels.items()}
        unlisted = [text for text in selected if text and text not in options]
        return options | {text: _format_label(text) for text in unlisted}


def _format_label(text: str) -> str:
    """Return the label of an option that is not one column, such as the list year, month, day."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        return ", ".join(map(str, value if isinstance(value, list) else [value]))
    return text


def encode_option(value: Any) -> str:
    """Return `value` as the value of an HTML option. JSON can represent any request value."""
    return json.dumps(value)


def format_inline(value: Any) -> str:
    """Return `value` as one line of YAML."""
    return _dump_value([value], _dump_flow_style).strip()[1:-1]


def format_yaml(values: dict[str, Any]) -> str:
    """Return `values` as a YAML document."""
    return _dump_value(values, write_yaml)


def _dump_flow_style(value: Any) -> str:
    return yaml.safe_dump(
        value, default_flow_style=True, width=MAX_YAML_LENGTH, sort_keys=False, allow_unicode=True
    )


def _dump_value(value: Any, dump: Callable[[Any], str]) -> str:
    """Return `dump(value)`, or JSON for a long value: it is valid YAML and has no length limit."""
    text = json.dumps(value, default=str)
    if len(text) > MAX_YAML_LENGTH / 4:
        return text
    # The copy shares no objects, so it is written without aliases.
    return dump(json.loads(text))


def parse_value(text: str) -> Any:
    """Return the value of the JSON or YAML `text`. JSON goes first: YAML reads 1e3 as text."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if len(text) > MAX_YAML_LENGTH:
        raise InputError(f"The YAML exceeds {MAX_YAML_LENGTH:,} characters.", "limit_exceeded")
    try:
        # Each alias can double the size of the parsed value.
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise ValueError("put a value that starts with * in quotes")
        return parse_yaml(text)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        reason = str(getattr(error, "problem", None) or error).removesuffix(".")
        raise InputError(f"This cannot be read: {reason}.", "invalid_yaml") from error


_SAME_NAME = "named as above"

EVENT = (
    Control("column", "Column", "column", "What was observed: a quantity, or yes and no."),
    Control(
        "operator",
        "Direction",
        "choice",
        choices={">=": "at or above", ">": "above", "<=": "at or below", "<": "below"},
        default="at or above",
    ),
    Control("threshold", "Threshold", "value", "A number, or a column. Empty for yes and no."),
    Control("quantile", "Or a quantile", "value", "0.98 takes the top 2% of each series."),
    Control("name", "Name", "text", "Needed where there are several events.", advanced=True),
    Control("sigma", "Or standard deviations", "value", "From the mean.", advanced=True),
    Control("within", "At any time within the horizon", "flag", advanced=True),
    Control("onset", "Only events that have not yet begun", "flag", advanced=True),
    Control("dataset", "Or a file of incidents", "table", advanced=True),
    Control("start", "Their start", "column", advanced=True, external=True),
    Control("end", "Their end", "column", default="an instant", advanced=True, external=True),
    Control("series", "Their series", "column", default=_SAME_NAME, advanced=True, external=True),
)
MODEL = (
    Control("name", "Name", "text"),
    Control("column", "Column", "column"),
    Control(
        "kind",
        "It holds",
        "choice",
        choices={
            "probability": "a probability, 0 to 1",
            "percent": "a percentage, 0 to 100",
            "alert": "an alert, yes or no",
            "value": "a forecast of the quantity",
            "score": "a score, higher if likelier",
            "ensemble": "an ensemble",
            "quantiles": "quantiles",
        },
    ),
    Control("horizon", "Horizon", "value", "How far ahead, such as 6h or 1d."),
    Control(
        "at",
        "A row's time is",
        "choice",
        "A wrong choice here gives a wrong audit.",
        choices={"issue": "when it was issued", "valid": "the time it is about"},
    ),
    Control("horizon_column", "Or a column of horizons", "column", advanced=True),
    Control("horizon_unit", "Their unit", "text", "Such as h or d.", advanced=True),
    Control("issue_time", "Or a column of issue times", "column", advanced=True, external=True),
    Control("members", "Ensemble members", "values", "Such as member_*.", advanced=True),
    Control("alert_above", "Alerts above", "value", "The model's own threshold.", advanced=True),
    Control("complement", "It is the probability of no event", "flag", advanced=True),
    Control(
        "event", "Only for the event", "text", "Its name, if there are several.", advanced=True
    ),
    Control("dataset", "In another file", "table", advanced=True),
    Control("time", "Its time", "column", default=_SAME_NAME, advanced=True, external=True),
    Control("series", "Its series", "column", default=_SAME_NAME, advanced=True, external=True),
)
ROWS = (
    Control(
        "time",
        "Time",
        "column",
        "Without one, each row holds a forecast and its outcome.",
        default="none",
    ),
    Control("series", "Series", "column", "The station, site or machine.", default="only one"),
    Control("missing", "Codes for no value", "values", "Such as -999."),
)
TARGET = (
    Control(
        "target.column",
        "Or a quantity",
        "column",
        "Its value is audited, in place of an event.",
        default="none",
    ),
    Control(
        "loss",
        "Loss",
        "choice",
        choices={
            "cost": "event: misses and false alarms",
            "brier": "event: Brier score",
            **{loss: f"quantity: {title}" for loss, title in LOSS_TITLES.items()},
        },
        default="automatic",
    ),
    Control("target.scaled", "Scale each series' losses, as in MASE", "flag"),
)
INPUTS = (
    Control(
        "observables",
        "Observables",
        "columns",
        "What a model may see when it forecasts. They set the limit. Leave out any column that is "
        "known only later.",
    ),
    Control(
        "known_ahead",
        "Known ahead",
        "columns",
        "Columns that are known up to the valid time, such as holidays or a published forecast.",
    ),
    Control(
        "history",
        "History",
        "values",
        "Only these lags, such as 1d, 2d. [] is the present alone.",
        default="the whole past",
    ),
    Control(
        "delay", "Delay", "value", "Until a value is known: 1d, or {rain: 6h}.", default="none"
    ),
    Control("horizons", "Horizons", "values", "Such as 6h, 1d.", default="those of the models"),
    Control("miss_cost", "Cost of a miss", "value", "In false alarms. For an event.", default="1"),
)
REPORT = (
    Control("advice", "Test what would lower the error, which takes longer", "flag"),
    Control("group_by", "Also report by", "values", "Columns, or time.season or time.year_month."),
    Control("period.from", "Score from", "text", "Such as 2024-01-01.", default="the start"),
    Control("period.to", "Score to", "text", default="the end"),
    Control("period.last", "Or only the last", "value", "Such as 30d.", advanced=True),
    Control("tags", "Tags", "pairs", "One on a line, as in team: floods.", advanced=True),
    Control("gate.min_skill", "Gate: minimum skill", "value", "From 0 to 1.", advanced=True),
    Control("gate.max_excess", "Gate: maximum excess", "value", "Such as 0.1.", advanced=True),
    Control(
        "gate.max_degradation",
        "Gate: maximum degradation",
        "value",
        "Needs a period.",
        advanced=True,
    ),
)
AUDIT = (*ROWS, *TARGET, *INPUTS, *REPORT)
