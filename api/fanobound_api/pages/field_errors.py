"""Assigns each field error to a control of the audit form, by its field path."""

import re

from fanobound.resources import FieldError
from fanobound_api.pages.form import EXTRA, AuditForm


def map_errors_to_controls(form: AuditForm, errors: list[FieldError]) -> dict[str, str]:
    """Return the first message for each control by name, and under "" one that fits no control."""
    messages: dict[str, str] = {}
    for error in errors:
        name = _find_control(form, error.field)
        # A message that is not shown at its field's own control must name the field.
        needs_path = error.field not in ("", name) and (not name or name.endswith(EXTRA))
        messages.setdefault(
            name, f"{error.field}: {error.message}" if needs_path else error.message
        )
    return messages


def _find_control(form: AuditForm, field: str) -> str:
    """Return the name of the control that holds the path `field`, or an empty string."""
    # The form always lists events, while a request may give a single one.
    path = re.sub(r"^event(?![\w\[])", "event[0]", field) + "."
    group = next(group for group in form.iter_groups() if path.startswith(group.prefix))
    relative_path = path.removeprefix(group.prefix)
    for control in group.controls:
        if relative_path.startswith((f"{control.name}.", f"{control.name}[")):
            return group.prefix + control.name
    is_extra = relative_path.strip(".") and (group.prefix or group.get_text(EXTRA))
    return group.prefix + EXTRA if is_extra else ""
