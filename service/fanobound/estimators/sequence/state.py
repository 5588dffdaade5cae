"""A fitted model as named arrays, so that it can be stored without pickle."""

from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np


def export_arrays(value: Any, name: str = "model") -> Iterator[tuple[str, np.ndarray]]:
    """Yield the dotted name and the array of every field within `value`."""
    if field_types := _get_field_types(type(value)):
        for field in field_types:
            yield from export_arrays(getattr(value, field), f"{name}.{field}")
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from export_arrays(item, f"{name}.{index}")
    else:
        yield name, np.asarray(value)


def import_arrays(value_type: Any, arrays: Mapping[str, np.ndarray], name: str = "model") -> Any:
    """Return the `value_type` that `export_arrays` turned into `arrays`."""
    if get_origin(value_type) is tuple:
        names = takewhile(arrays.__contains__, (f"{name}.{index}" for index in count()))
        return tuple(import_arrays(get_args(value_type)[0], arrays, each) for each in names)
    if field_types := _get_field_types(value_type):
        return value_type(
            *(import_arrays(t, arrays, f"{name}.{f}") for f, t in field_types.items())
        )
    return arrays[name] if value_type is np.ndarray else value_type(arrays[name].item())


def _get_field_types(value_type: type) -> dict[str, Any]:
    is_record = hasattr(value_type, "_fields") or hasattr(value_type, "__dataclass_fields__")
    return get_type_hints(value_type) if is_record else {}
