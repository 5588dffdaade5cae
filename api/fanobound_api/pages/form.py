"""Lossless conversion between an audit request and its form.

Common fields have controls. All other fields are shown as YAML, so the form can express any request
that the API accepts.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self

from fanobound.errors import InputError
from fanobound.resources import FieldError
from fanobound_api.pages import fields
from fanobound_api.pages.fields import Control

EXTRA = "extra"
"""The name of a group's YAML input, for fields without a control."""
UNRESOLVED = "unresolved"
"""The name of a group's list of controls whose values could not be inferred from the file."""
MAX_CARDS = 30
"""A longer list of events or models is easier to edit as YAML."""

LIST_CONTROLS = {"event": fields.EVENT, "models": fields.MODEL, "guidance": fields.MODEL}
_SECTIONS = ("event", "target", "period", "gate")

FormData = Mapping[str, list[str]]


@dataclass
class ControlGroup:
    """The controls of one event, one model or the audit itself.

    `prefix` is the group's path in the request, such as `models[0].`, and `texts` holds
    each control's posted values by name.
    """

    prefix: str
    controls: Sequence[Control]
    texts: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def from_spec(cls, prefix: str, controls: Sequence[Control], values: dict[str, Any]) -> Self:
        """Return the group that displays `values`, with those that no control can hold as YAML."""
        group, remaining = cls(prefix, controls), deepcopy(values)
        for control in controls:
            parent_name, _, name = control.name.rpartition(".")
            parent = remaining.get(parent_name, {}) if parent_name else remaining
            if not isinstance(parent, dict) or name not in parent:
                continue
            texts = [] if parent[name] is None else control.format_value(parent[name])
            if texts is not None:
                group.texts[control.name] = texts
                del parent[name]
                if parent_name and not parent:
                    del remaining[parent_name]
        group.texts[EXTRA] = [fields.format_yaml(remaining)] if remaining else []
        return group

    @classmethod
    def from_posted(cls, prefix: str, controls: Sequence[Control], posted: FormData) -> Self:
        """Return the group with the texts that were posted under `prefix`."""
        names = [EXTRA, UNRESOLVED, *(control.name for control in controls)]
        return cls(prefix, controls, {name: posted.get(prefix + name, []) for name in names})

    def get_text(self, name: str) -> str:
        """Return the text of control `name`, or an empty string."""
        return "".join(self.texts.get(name, []))

    @property
    def is_empty(self) -> bool:
        return not any(self.get_text(name) for name in self.texts if name != UNRESOLVED)

    @property
    def table(self) -> str:
        """The id of the dataset that holds its columns, unless that is the audit's own."""
        return self.get_text("dataset").strip('"')

    def parse_values(self, errors: list[FieldError]) -> dict[str, Any]:
        """Return the group's request fields. Unparsable ones go to `errors` instead."""

        @contextmanager
        def collect_error(name: str) -> Iterator[None]:
            try:
                yield
            except InputError as error:
                errors.append(FieldError(field=self.prefix + name, message=str(error)))

        values: dict[str, Any] = {}
        with collect_error(EXTRA):
            values = _parse_mapping(self.get_text(EXTRA))
        for control in self.controls:
            with collect_error(control.name):
                if (value := control.parse_texts(self.texts.get(control.name, []))) is not None:
                    _set_path(values, control.name, value)
        order = {control.name: index for index, control in enumerate(self.controls)}
        return dict(sorted(values.items(), key=lambda item: order.get(item[0], len(order))))


@dataclass
class AuditForm:
    """The audit's own control group, and a group for each event, model and guidance forecast."""

    audit: ControlGroup
    lists: dict[str, list[ControlGroup]]

    @classmethod
    def from_spec(cls, spec: dict[str, Any]) -> Self:
        """Return the form that displays the request fields `spec`."""
        # A null section, such as `target`, would conflict with the controls of its fields.
        remaining = {k: v for k, v in spec.items() if v is not None or k not in _SECTIONS}
        lists = {}
        for name, controls in LIST_CONTROLS.items():
            entries = remaining.get(name, [])
            entries = entries if isinstance(entries, list) else [entries]
            if len(entries) > MAX_CARDS:
                entries = []
            else:
                remaining.pop(name, None)
            lists[name] = [
                ControlGroup.from_spec(f"{name}[{index}].", controls, entry)
                for index, entry in enumerate(entries)
            ]
        return cls(ControlGroup.from_spec("", fields.AUDIT, remaining), lists)

    @classmethod
    def from_posted(cls, posted: FormData) -> Self:
        """Return the form that was posted, after applying the button that edits it."""
        lists = {}
        # A request has an event or a target, so each button moves the column to the other.
        if "use_target" in posted:
            column = posted.get("event[0].column", [])
            posted = {**posted, "target.column": column, "remove": ["event[0]."], "loss": []}
        elif "use_event" in posted:
            event = {"event[0].column": posted.get("target.column", []), f"event[0].{EXTRA}": []}
            posted = {**posted, **event, **{control.name: [] for control in fields.TARGET}}
        for name, controls in LIST_CONTROLS.items():
            prefixes = [f"{name}[{index}]." for index in range(MAX_CARDS)]
            groups = [
                ControlGroup.from_posted(prefix, controls, posted)
                for prefix in prefixes
                if prefix + EXTRA in posted and prefix not in posted.get("remove", [])
            ]
            if name in posted.get("add", []):
                table = [fields.encode_option(id) for id in posted.get("table", []) if id]
                # An entry from a file replaces any empty entry.
                groups = [group for group in groups if not (table and group.is_empty)]
                groups.append(ControlGroup("", controls, {"dataset": table}))
            renumbered = zip(prefixes, groups, strict=False)
            lists[name] = [replace(group, prefix=prefix) for prefix, group in renumbered]
        return cls(ControlGroup.from_posted("", fields.AUDIT, posted), lists)

    def to_spec(self) -> tuple[dict[str, Any], list[FieldError]]:
        """Return the request fields, and an error for each control that cannot be parsed."""
        errors: list[FieldError] = []
        spec = self.audit.parse_values(errors)
        for name, groups in self.lists.items():
            if entries := [group.parse_values(errors) for group in groups]:
                if name in spec:
                    errors.append(FieldError(field=EXTRA, message=_describe_duplicate(name)))
                spec[name] = entries[0] if name == "event" and len(entries) == 1 else entries
        leading = [name for name in ("time", "series", "event", "target") if name in spec]
        return {name: spec[name] for name in (*leading, *spec)}, errors

    def mark_unresolved(self, paths: Collection[str]) -> None:
        """Mark the controls at `paths` as needing the user's choice."""
        for group in self.iter_groups():
            group.texts[UNRESOLVED] = [
                c.name for c in group.controls if group.prefix + c.name in paths
            ]

    def iter_groups(self) -> Iterator[ControlGroup]:
        """Yield every group, the audit's own last."""
        yield from (group for groups in self.lists.values() for group in groups)
        yield self.audit


def _parse_mapping(text: str) -> dict[str, Any]:
    values = fields.parse_value(text) if text.strip() else None
    if values is None:
        return {}
    if not isinstance(values, dict):
        raise InputError("Write each field on a line of its own, as in seed: 1.", "invalid_yaml")
    return values


def _set_path(values: dict[str, Any], path: str, value: Any) -> None:
    parent_name, _, name = path.rpartition(".")
    parent = values.setdefault(parent_name, {}) if parent_name else values
    if not isinstance(parent, dict) or name in parent:
        raise InputError(_describe_duplicate(path), "duplicate_field")
    parent[name] = value


def _describe_duplicate(name: str) -> str:
    return f"{name} is given both in the form and among the other fields. Remove one of the two."
