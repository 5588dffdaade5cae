"""Terminal output for all commands, and exit code 2 for any error."""

import sys
import traceback
from io import TextIOWrapper
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperGroup

from fanobound.errors import InputError, filter_union_errors, format_field_path
from fanobound.report.text import escape_control_characters

if TYPE_CHECKING:
    from fanobound.spec.result import AuditResultData

ERROR_EXIT_CODE = 2


def print_message(message: str) -> None:
    """Print `message` to stderr, with control characters escaped."""
    typer.echo("\n".join(map(escape_control_characters, message.split("\n"))), err=True)


def print_result(result: "AuditResultData") -> None:
    """Print the terminal report of `result` to stdout."""
    from rich.console import Console

    from fanobound.report.terminal import LOG_WIDTH, print_report

    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    print_report(result, Console(width=None if sys.stdout.isatty() else LOG_WIDTH))


def parse_name_values(option: str, arguments: list[str] | None) -> dict[str, str]:
    """Return the NAME=VALUE `arguments` of a repeated `option` as a dictionary."""
    for text in arguments or []:
        if "=" not in text:
            raise InputError(f"{option} takes NAME=VALUE, not {text!r}.", "invalid_option")
    return dict(text.split("=", 1) for text in arguments or [])


class CommandGroup(TyperGroup):
    """Exits 2 on an exception. Python's exit code 1 would look like a failed gate to CI."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (typer.Exit, typer.TyperException):
            raise
        except Exception as error:
            print_message(f"Error: {_describe_error(error)}")
            raise typer.Exit(ERROR_EXIT_CODE) from error


def _describe_error(error: Exception) -> str:
    from pydantic import ValidationError

    if isinstance(error, ValidationError):
        return "\n".join(map(_format_field_error, filter_union_errors(error.errors())))
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, InputError | OSError):
        return str(error)
    return "fanobound failed unexpectedly.\n" + "".join(traceback.format_exception(error)).rstrip()


def _format_field_error(error: Any) -> str:
    field, message = format_field_path(error["loc"]), error["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else message
