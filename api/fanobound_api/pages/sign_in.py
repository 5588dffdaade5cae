"""Sign-in with an API key, and sign-out."""

import re
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response

from fanobound.store import sessions
from fanobound_api.access import SESSION_COOKIE, needs_keys, reject_cross_site_request
from fanobound_api.pages.rendering import redirect_to, render_page
from fanobound_api.service import Service, ServiceDependency

router = APIRouter(include_in_schema=False, dependencies=[Depends(reject_cross_site_request)])

# Browsers read `//host` and `/\host` as another site, and ignore whitespace within them.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/sign-in")
def show_sign_in(request: Request, service: ServiceDependency) -> Response:
    """Return the sign-in page, or a redirect to the front page if no key is needed."""
    if not needs_keys(service):
        return redirect_to("/")
    return render_page(request, "sign_in.html", next_url="/", error=None)


@router.post("/sign-in")
def sign_in(
    request: Request,
    service: ServiceDependency,
    key: Annotated[str, Form()] = "",
    next_url: Annotated[str, Form()] = "/",
) -> Response:
    """Start a session for `key`, and return a redirect to `next_url` if it is a local path."""
    token = sessions.create_session(service.store.database, key.strip())
    if token is None:
        error = "That API key is unknown or revoked."
        return render_page(request, "sign_in.html", 403, next_url=next_url, error=error)
    _end_session(request, service)
    response = redirect_to(next_url if _LOCAL_PATH.fullmatch(next_url) else "/")
    # The browser knows whether it used TLS, which a proxy may not pass on.
    is_tls = request.headers.get("origin", request.url.scheme).startswith("https")
    response.set_cookie(SESSION_COOKIE, token, httponly=True, samesite="lax", secure=is_tls)
    return response


@router.post("/sign-out")
def sign_out(request: Request, service: ServiceDependency) -> Response:
    """End the session, and return a redirect to the sign-in page."""
    _end_session(request, service)
    response = redirect_to("/sign-in")
    # A cookie change evicts pages from Chromium's back/forward cache, even without JavaScript.
    # The first page after sign-in is evicted only by a second change.
    response.set_cookie(SESSION_COOKIE, "ended", httponly=True)
    response.delete_cookie(SESSION_COOKIE)
    return response


def _end_session(request: Request, service: Service) -> None:
    if token := request.cookies.get(SESSION_COOKIE):
        sessions.delete_session(service.store.database, token)
