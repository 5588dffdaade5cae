"""Renders a result as a short table with explanations, for a terminal or a log."""

from io import StringIO

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from fanobound.report import summary
from fanobound.report.text import escape_control_characters
from fanobound.spec.result import AuditResultData

MAX_ROWS = 60
LOG_WIDTH = 120

_STYLES = {
    **dict.fromkeys(["pass", "near limit", "skilful"], "green"),
    **dict.fromkeys(["fail", "no skill", "improvable"], "red"),
    "beats limit": "magenta",
    "inconclusive": "yellow",
}


def print_report(result: AuditResultData, console: Console) -> None:
    """Print the text report of `result` to `console`."""

    def print_line(line: str, style: str = "") -> None:
        console.print(Text(escape_control_characters(line), style), soft_wrap=True)

    print_line(summary.build_headline(result), "bold")
    for line in summary.list_opening_sentences(result):
        print_line(line)
    for note in result.notes:
        print_line(f"Note: {note}", "yellow")
    header, *rows = summary.build_summary_table(result)
    columns = [Column(name, overflow="fold") for name in header]
    table = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for *cells, status in rows[:MAX_ROWS]:
        texts = [Text(escape_control_characters(cell)) for cell in cells]
        table.add_row(*texts, Text(status, _STYLES.get(status, "")))
    console.print(Padding(table, (1, 0), expand=False))
    if len(rows) > MAX_ROWS:
        print_line(f"The first {MAX_ROWS} of {len(rows):,} rows.", "dim")
    print_line(summary.describe_table(result), "dim")
    console.print()
    for line in summary.list_action_lines(result):
        print_line(f"- {line}")
    if gate := result.gate:
        console.print()
        print_line(f"Gate: {gate.outcome}. {gate.reason}", _STYLES[gate.outcome])


def render_text(result: AuditResultData) -> str:
    """Return the text report of `result`, without colour and `LOG_WIDTH` columns wide."""
    text = StringIO()
    console = Console(file=text, width=LOG_WIDTH, color_system=None, force_jupyter=False)
    print_report(result, console)
    return text.getvalue()
