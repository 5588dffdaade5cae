"""The middleware that gives each request an id, body limits, a log line and metrics."""

import logging
import re
import secrets
import time

from prometheus_client import Counter, Histogram
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fanobound_api import bodies, problems
from fanobound_api.logs import request_id

log = logging.getLogger(__name__)

_UPLOAD_PATHS = ("/v1/datasets", "/new/file")
_UNLOGGED_ROUTES = ("/healthz", "/readyz", "/metrics")
_METHODS = ("GET", "HEAD", "POST", "DELETE")
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "SAMEORIGIN",
}

REQUEST_COUNT = Counter("fanobound_requests", "Requests answered.", ["method", "route", "status"])
REQUEST_SECONDS = Histogram("fanobound_request_seconds", "Time to answer.", ["method", "route"])


class RequestMiddleware:
    """ASGI middleware that also converts unhandled exceptions to problem responses."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, start, status = Request(scope), time.perf_counter(), None
        header = request.headers.get("x-request-id", "")
        id = header if re.fullmatch(r"[\w.-]{1,100}", header, re.ASCII) else secrets.token_hex(8)
        token = request_id.set(id)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update({"X-Request-ID": id} | _SECURITY_HEADERS)
            await send(message)

        try:
            settings = scope["app"].state.service.store.settings
            receive = bodies.limit_idle_time(receive, settings.idle_seconds)
            receive = receive if scope["path"] in _UPLOAD_PATHS else bodies.limit_body_size(receive)
            await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            if status is not None:
                raise
            await (await problems.handle_error(request, error))(scope, receive, send_with_headers)
        finally:
            _record_request(scope, status or 499, time.perf_counter() - start)
            request_id.reset(token)


def _record_request(scope: Scope, status: int, seconds: float) -> None:
    """Update the metrics and log the request, omitting query and headers: they may hold secrets."""
    method = scope["method"] if scope["method"] in _METHODS else "other"
    route = getattr(scope.get("route"), "path", "other")
    REQUEST_COUNT.labels(method, route, status).inc()
    REQUEST_SECONDS.labels(method, route).observe(seconds)
    if route not in _UNLOGGED_ROUTES:
        fields = {"method": method, "path": scope["path"][:200], "status": status}
        log.info("Request", extra=fields | {"seconds": round(seconds, 4)})
