"""The Jupyter representation of a result."""

from html import escape

from fanobound.report.html import render_report
from fanobound.report.terminal import render_text
from fanobound.spec.result import AuditResultData


def build_mime_bundle(result: AuditResultData) -> dict[str, str]:
    """Return the report by MIME type. An iframe isolates its CSS from the notebook's."""
    frame = (
        f'<iframe sandbox title="Forecast audit" srcdoc="{escape(render_report(result))}" '
        'style="width: 100%; height: 720px; border: 0"></iframe>'
    )
    return {"text/html": frame, "text/plain": render_text(result)}
