"""Exceptions for invalid input, and helpers that format their messages and field paths."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

_UNION_MEMBER = re.compile(r"bool|int|float|str|constrained-.*|.*\[.*\]")


class InputError(ValueError):
    """Data or a request that cannot be used. The message names the cause and the remedy.

    Attributes:
        code: A stable snake_case identifier of the cause, such as `unknown_column`.
        field: The path of the request field or read option to change, such as
            `models[0].column`. None where no single field is at fault.
    """

    def __init__(self, message: str, code: str = "invalid_input", field: str | None = None) -> None:
        super().__init__(message)
        self.code, self.field = code, field


class LimitError(InputError):
    """Input that exceeds a documented limit."""

    def __init__(
        self, message: str, code: str = "limit_exceeded", field: str | None = None
    ) -> None:
        super().__init__(message, code, field)


@contextmanager
def assign_field(field: str) -> Iterator[None]:
    """Set `field` on an `InputError` that is raised inside the block and has no field yet."""
    try:
        yield
    except InputError as error:
        error.field = error.field or field
        raise


def format_field_path(location: Iterable[int | str]) -> str:
    """Return a pydantic error location as a path like `models[0].kind`, without union tags."""
    parts = (part for part in location if not _UNION_MEMBER.fullmatch(str(part)))
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)
    return path.removeprefix(".")


def filter_union_errors(errors: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Return pydantic's `errors` without the type mismatches of unintended union members.

    Otherwise an invalid threshold in a single event would also report "should be a valid list".
    """

    def is_union_mismatch(error: Mapping[str, Any]) -> bool:
        last_part = "".join(map(str, error["loc"][-1:]))
        return error["type"].endswith("_type") and bool(_UNION_MEMBER.fullmatch(last_part))

    matched = {
        tuple(error["loc"][:length])
        for error in errors
        for length in range(len(error["loc"]) - is_union_mismatch(error))
    }
    return [e for e in errors if not (is_union_mismatch(e) and tuple(e["loc"][:-1]) in matched)]


def format_list(items: Iterable[object], max_items: int = 8) -> str:
    """Return `items` as "a, b and c", or as "a, b and 7 more" if there are too many."""
    texts = [str(item) for item in items]
    if len(texts) > max_items:
        texts = [*texts[: max_items - 1], f"{len(texts) - max_items + 1} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def make_unknown_column_error(name: str, column_names: Iterable[str]) -> InputError:
    """Return the error for the unknown column `name`, which suggests one of `column_names`."""
    by_casefold = {column.casefold(): column for column in column_names}
    if matches := get_close_matches(name.casefold(), by_casefold, n=1):
        hint = f"Did you mean {by_casefold[matches[0]]!r}?"
    else:
        hint = f"The columns are {format_list(map(repr, by_casefold.values()), 30)}."
    return InputError(f"There is no column {name!r}. {hint}", "unknown_column")
