"""Authentication: the project that a request acts for, and the requests that are rejected."""

from ipaddress import ip_address
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from fanobound.problems import HttpError
from fanobound.store import keys, sessions
from fanobound_api.service import ProjectScope, Service, ServiceDependency

SESSION_COOKIE = "fanobound_session"
_CREATE_KEY = "Make a key with `fanobound keys create`."
_PROXY_HEADER_PREFIXES = ("forwarded", "x-forwarded-", "x-real-ip", "via")

_bearer = HTTPBearer(auto_error=False, description="Needed once any API key has been made.")


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address."""
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def needs_keys(service: Service) -> bool:
    """Return whether requests to `service` must present an API key or a session."""
    return not service.is_loopback_only or keys.is_key_required(service.store.database)


def reject_cross_site_request(request: Request) -> None:
    """Raise 403 for a browser request from another origin, unless it follows a link.

    Any web page could otherwise use the browser's session cookie or its loopback access. Programs
    send neither `Sec-Fetch-Site` nor `Origin`.
    """
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        is_allowed = site in ("same-origin", "none") or is_link
    else:
        # Browsers omit Sec-Fetch-Site over plain HTTP. Ignore the scheme: a proxy may add TLS.
        origin = headers.get("origin")
        is_allowed = origin is None or origin.partition("://")[2] == headers.get("host")
    if not is_allowed:
        raise HttpError(403, "The service rejects requests from other web pages.", "cross_site")


def _authenticate_request(
    request: Request,
    service: ServiceDependency,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
) -> ProjectScope:
    """Return the request's project, and store it in `request.state` for the page templates."""
    database, session = service.store.database, request.cookies.get(SESSION_COOKIE)
    if bearer:
        project = keys.find_project(database, bearer.credentials)
    elif project := session and sessions.find_project(database, session):
        reject_cross_site_request(request)
        request.state.signed_in = True
    if not project:
        if needs_keys(service):
            reason = "That API key is unknown or revoked." if bearer else "An API key is needed."
            raise HttpError(401, f"{reason} Send one in the header 'Authorization: Bearer KEY'.")
        _reject_forwarded_request(request)
        _reject_non_loopback_host(request)
        reject_cross_site_request(request)
    request.state.project = project = project or keys.DEFAULT_PROJECT
    _reject_project_mismatch(request, project)
    return ProjectScope(service, project)


def _reject_project_mismatch(request: Request, project: str) -> None:
    """Raise 409 if the page that sent `request` was rendered for another project.

    All tabs share one session cookie. So forms name their page's project in the query, and scripts
    in a header.
    """
    header = unquote(request.headers.get("x-fanobound-project", ""))
    expected = header or request.query_params.get("project")
    if expected and expected != project:
        raise HttpError(
            409,
            f"This page belongs to project {expected[:100]!r}, but the browser is now signed in to "
            f"{project!r}. Nothing was changed. Sign in to the page's project, and try again.",
            "project_mismatch",
        )


def _reject_forwarded_request(request: Request) -> None:
    """Raise 403 for a request with any sign of a reverse proxy, which connects from loopback."""
    headers = request.headers
    is_navigation = "upgrade-insecure-requests" in headers
    if (
        any(name.startswith(_PROXY_HEADER_PREFIXES) for name in headers)
        # Before 1.29.7, nginx adds no header by default, but downgrades the protocol.
        or request.scope["http_version"] == "1.0"
        # A browser always sends this hop-by-hop header, and a proxy drops or replaces it.
        or (is_navigation and headers.get("connection", "").lower() != "keep-alive")
    ):
        detail = "Without API keys, the service rejects forwarded requests and HTTP/1.0."
        raise HttpError(403, f"{detail} {_CREATE_KEY}", "forwarded_request")


def _reject_non_loopback_host(request: Request) -> None:
    """Prevent DNS rebinding, where another site points its own host name at this machine."""
    host = request.headers.get("host", "")
    name, _, port = host.rpartition(":")
    if not is_loopback(name if port.isdecimal() else host):
        detail = "Without API keys, the Host header must be localhost or a loopback address."
        raise HttpError(403, f"{detail} {_CREATE_KEY}", "non_loopback_host")


Project = Annotated[ProjectScope, Depends(_authenticate_request)]
