"""Audit spec files in JSON, YAML or TOML, and the files that they refer to."""

import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from fanobound.errors import InputError, format_field_path
from fanobound.spec.fields import CHOOSE
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import AuditResultData

_STRING_SCALAR = re.compile(r"(?i)yes|no|on|off|[-+]?0\d+|\d+[-:]\d.*")


def read_spec(path: str | os.PathLike[str]) -> AuditSpec:
    """Return the spec in the file at `path`, whose suffix selects the format."""
    path = Path(path)
    if not (parse := _PARSERS.get(path.suffix.lower())):
        message = f"The spec {path} must end in one of {', '.join(_PARSERS)}."
        raise InputError(message, "unsupported_format")
    try:
        fields = parse(path.read_text(encoding="utf-8-sig"))
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"The spec {path} cannot be read: {error}", "invalid_spec") from error
    if not isinstance(fields, dict):
        raise InputError(f"The spec {path} must hold named fields, such as event.", "invalid_spec")
    if "dataset" in fields:
        message = f"Leave dataset out of the spec {path}: the data is a separate argument."
        raise InputError(message, "inapplicable_field", "dataset")
    if paths := list(_find_placeholders(fields)):
        message = f"The spec {path} is still marked {CHOOSE} at: {', '.join(paths)}."
        raise InputError(message, "unresolved_placeholder", paths[0])
    return AuditSpec.model_validate(fields)


def write_yaml(fields: dict[str, Any]) -> str:
    """Return `fields` as YAML, in flow style for innermost collections but not the top level."""
    style = None if any(isinstance(value, list | dict) for value in fields.values()) else False
    return yaml.safe_dump(
        fields, sort_keys=False, allow_unicode=True, default_flow_style=style, width=100
    )


def _find_placeholders(value: object, steps: tuple[int | str, ...] = ()) -> Iterator[str]:
    """Yield the field path of each `CHOOSE` in `value`, which is at the path `steps`."""
    if value == CHOOSE:
        yield format_field_path(steps)
    # No request is deeper, and YAML's aliases can nest without end.
    elif isinstance(value, dict | list) and len(steps) < 5:
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _find_placeholders(inner, (*steps, step))


def find_dataset_files(spec: AuditSpec, directory: Path) -> dict[str, Path]:
    """Return the paths of the spec's datasets that are files, directories or globs.

    They are resolved against `directory`, which holds the spec file.
    """
    return {name: directory / name for name in spec.other_datasets if _is_path(directory / name)}


def _is_path(path: Path) -> bool:
    return path.exists() or any(wildcard in str(path) for wildcard in "*?[")


def read_baseline_file(spec: AuditSpec, directory: Path) -> AuditResultData | None:
    """Return the gate's baseline if it names a file in `directory` with a result or its job."""
    if not spec.baseline_audit or not (path := directory / spec.baseline_audit).is_file():
        return None
    try:
        saved = json.loads(path.read_bytes())
        return AuditResultData.model_validate(saved.get("result", saved))
    except (ValueError, AttributeError) as error:
        message = f"The baseline {path} is not an audit's result from fanobound check --json."
        raise InputError(message, "invalid_baseline", "gate.baseline") from error


def _reject_duplicate_keys(keys: Iterable[object]) -> None:
    """Raise on a duplicate key: both parsers would keep the last, and could drop a gate's rule."""
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is given twice.")


def _build_json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _reject_duplicate_keys(key for key, _ in pairs)
    return dict(pairs)


class _YamlLoader(yaml.SafeLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """YAML 1.1 would read the location 012 as 10, and the column No as false."""
        if kind is yaml.ScalarNode and _STRING_SCALAR.fullmatch(value):
            return self.DEFAULT_SCALAR_TAG
        return super().resolve(kind, value, implicit)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _reject_duplicate_keys(
            key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)
        )
        return super().construct_mapping(node, deep)


def parse_yaml(text: str) -> object:
    """Return the value of YAML `text`, with duplicate keys rejected and codes kept as strings."""
    return yaml.load(text, _YamlLoader)


_PARSERS: dict[str, Callable[[str], object]] = {
    ".json": lambda text: json.loads(text, object_pairs_hook=_build_json_object),
    ".yaml": parse_yaml,
    ".yml": parse_yaml,
    ".toml": tomllib.loads,
}
