"""A progress bar for functions with a `progress` callback. Imports rich lazily."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fanobound.report.text import escape_control_characters

if TYPE_CHECKING:
    from fanobound.schema import ProgressCallback


@contextmanager
def progress_bar(label: str) -> Iterator["ProgressCallback"]:
    """Yield a callback that draws the completed fraction on stderr, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress as Bars

    with Bars(console=Console(stderr=True), transient=True) as bars:
        task = bars.add_task(escape(escape_control_characters(label)), total=1)
        yield lambda fraction: bars.update(task, completed=fraction)
