"""A result as Markdown, short enough for a comment on a pull request."""

import re

from fanobound.report import summary
from fanobound.report.text import escape_control_characters
from fanobound.spec.result import AuditResultData

MAX_ROWS = 60

_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#!@]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_WORD_JOINER = "\u2060"


def render_markdown(result: AuditResultData, title: str = "Forecast audit") -> str:
    """Return the Markdown report of `result`, with at most `MAX_ROWS` table rows."""
    parts = [f"### {_escape_markdown(title)}"]
    if result.gate:
        parts.append(f"**Gate: {result.gate.outcome}.** {_escape_markdown(result.gate.reason)}")
    parts.append(
        _escape_markdown(
            " ".join([summary.build_headline(result), *summary.list_opening_sentences(result)])
        )
    )
    parts.append("\n".join(f"- **Note:** {_escape_markdown(note)}" for note in result.notes))
    header, *rows = summary.build_summary_table(result)
    lines = [header, ["---"] * len(header), *rows[:MAX_ROWS]]
    parts.append("\n".join(f"| {' | '.join(map(_escape_markdown, line))} |" for line in lines))
    if len(rows) > MAX_ROWS:
        parts.append(f"The first {MAX_ROWS} of {len(rows):,} rows.")
    parts.append(_escape_markdown(summary.describe_table(result)))
    parts.append(
        "\n".join(f"- {_escape_markdown(line)}" for line in summary.list_action_lines(result))
    )
    return "\n\n".join(filter(None, parts)) + "\n"


def _escape_markdown(text: str) -> str:
    # Git hosts detect @mentions after rendering Markdown, so a backslash alone is not enough.
    return _MARKUP.sub(r"\\\g<0>", escape_control_characters(text)).replace("@", f"@{_WORD_JOINER}")
