"""Reads a request's body within limits of size and time, and parses JSON strictly."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

MAX_JSON_BYTES = 8 * 2**20
"""For every body but an upload, which is streamed and has limits of its own."""
MAX_JSON_VALUES = 500_000
"""Once parsed, a value takes up to 30 times its bytes."""
MIN_BYTES_PER_SECOND = 1000
_CHUNK_BYTES, _PAUSE_SECONDS = 2**18, 0.01
"""A large body is scanned in chunks, so that one client cannot block the event loop."""


def limit_body_size(receive: Receive) -> Receive:
    """Return `receive`, wrapped to raise 413 once the body exceeds `MAX_JSON_BYTES`."""
    byte_count = 0

    async def receive_with_limit() -> Message:
        nonlocal byte_count
        message = await receive()
        byte_count += len(message.get("body", b""))
        if byte_count > MAX_JSON_BYTES:
            detail = f"The body exceeds {MAX_JSON_BYTES:,} bytes. Tables go to /v1/datasets."
            raise HTTPException(413, detail)
        return message

    return receive_with_limit


def limit_idle_time(receive: Receive, idle_seconds: float) -> Receive:
    """Return `receive`, wrapped to raise 408 when the body stalls for `idle_seconds`.

    Waiting reduces the timeout and received bytes restore it, so a body that is slower than
    `MIN_BYTES_PER_SECOND` also times out.
    """
    timeout, is_complete = idle_seconds, False

    async def receive_with_timeout() -> Message:
        nonlocal timeout, is_complete
        start = time.monotonic()
        try:
            async with asyncio.timeout(None if is_complete else timeout):
                message = await receive()
        except TimeoutError:
            detail = f"The body stalled for {idle_seconds:g} seconds. Send the request again."
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        credit = len(message.get("body", b"")) / MIN_BYTES_PER_SECOND
        timeout = min(idle_seconds, timeout - (time.monotonic() - start) + credit)
        is_complete = not message.get("more_body")
        return message

    return receive_with_timeout


class JsonRoute(APIRoute):
    """A route that rejects JSON with duplicate keys or more than `MAX_JSON_VALUES` values."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        handler = super().get_route_handler()

        async def handle_strictly(request: Request) -> Response:
            return await handler(_JsonRequest(request.scope, request.receive))

        return handle_strictly


class _JsonRequest(Request):
    async def json(self) -> Any:
        body, value_count = await self.body(), 0
        for start in range(0, len(body), _CHUNK_BYTES):
            await asyncio.sleep(_PAUSE_SECONDS if start else 0)
            # One of these bytes precedes every value but the first.
            value_count += sum(body.count(byte, start, start + _CHUNK_BYTES) for byte in b",[{")
            if value_count > MAX_JSON_VALUES:
                raise HTTPException(422, f"A request holds at most {MAX_JSON_VALUES:,} values.")
        return json.loads(body, object_pairs_hook=_reject_duplicate_keys)


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise HTTPException(422, f"The field {name[:100]!r} is given twice. Give it once.")
    return fields
