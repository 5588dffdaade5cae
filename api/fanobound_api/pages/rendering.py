"""Renders templates as responses. Pages share the report's layout, macros and styles."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader

from fanobound.report.html import get_template_environment
from fanobound.resources import Problem

SCRIPT = (files(__package__) / "script.js").read_text(encoding="utf-8")

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    f"script-src 'sha256-{b64encode(sha256(SCRIPT.encode()).digest()).decode()}'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'"
)


def accepts_html(request: Request) -> bool:
    """Return whether `request` names text/html, as only a browser's navigation does."""
    return "text/html" in request.headers.get("accept", "")


def render_template(request: Request, template: str, **context: Any) -> str:
    """Return the HTML of `template`, given `context` and the request's project and path."""
    project = getattr(request.state, "project", None)
    signed_in = getattr(request.state, "signed_in", False)
    shared = {"project": project, "signed_in": signed_in, "path": request.url.path}
    # Every form that writes appends this to its action.
    shared["project_query"] = urlencode({"project": project})
    return _get_environment().get_template(template).render(shared | context)


def build_html_response(html: str, status: int = 200) -> HTMLResponse:
    """Return a response with `html` and the pages' Content-Security-Policy."""
    return HTMLResponse(html, status, {"Content-Security-Policy": _CONTENT_SECURITY_POLICY})


def render_page(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    """Return the response for `template`, rendered with `context`."""
    return build_html_response(render_template(request, template, **context), status)


def redirect_to(url: str) -> RedirectResponse:
    """Return a 303 redirect to `url`, so that reloading the next page does not repost a form."""
    return RedirectResponse(url, 303)


def render_problem_page(request: Request, problem: Problem) -> HTMLResponse:
    """Return the error page for `problem`, or a page that leads to sign-in for status 401."""
    if problem.status != 401:
        return render_page(request, "problem.html", problem.status, problem=problem)
    url = request.url.path + (f"?{request.url.query}" if request.url.query else "")
    # The browser keeps a form that it posted for as long as this page stays open.
    template = "signed_out.html" if request.method == "POST" else "sign_in.html"
    return render_page(request, template, 401, next_url=url, error=None)


@cache
def _get_environment() -> Environment:
    shared = get_template_environment()
    assert shared.loader
    overlay = shared.overlay(loader=ChoiceLoader([PackageLoader(__package__), shared.loader]))
    overlay.globals = {**shared.globals, "script": SCRIPT}
    return overlay
