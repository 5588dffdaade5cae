"""The HTTP application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from anyio import to_thread
from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from fanobound.resources import Problem
from fanobound_api import problems
from fanobound_api.middleware import RequestMiddleware
from fanobound_api.pages import audits as audit_pages
from fanobound_api.pages import new_audit, new_file, report, sign_in
from fanobound_api.routes import (
    audits,
    challengers,
    datasets,
    health,
    information,
    metrics,
    references,
)
from fanobound_api.routes.parameters import reject_unknown_parameters
from fanobound_api.service import Service

DATABASE_THREADS = 6
"""More threads would only compete with the event loop for the GIL."""

DESCRIPTION = """\
Audits forecasts of rare events against the lowest error that any model could reach.

Upload a table to `/v1/datasets`, or simulate one at `/v1/references/rossler`. Then post its id to
`/v1/audits?wait=60`. Errors are RFC 9457 problems.
"""


def create_app(service: Service) -> FastAPI:
    """Return the FastAPI application that serves the routes and pages of `service`."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        to_thread.current_default_thread_limiter().total_tokens = DATABASE_THREADS
        service.engine.listeners.append(
            lambda job: loop.call_soon_threadsafe(service.notify_waiters, job)
        )
        yield
        service.engine.listeners.clear()

    app = FastAPIOffline(
        title="fanobound",
        version=version("fanobound"),
        description=DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        separate_input_output_schemas=False,
        # Generated clients depend on operation ids, so each route pins its id with `name`.
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(
            [RequestValidationError, HTTPException], problems.handle_error
        ),
    )
    app.state.service = service
    app.add_middleware(RequestMiddleware)
    for routes in (datasets, audits, challengers, references, information, metrics):
        app.include_router(
            routes.router,
            dependencies=[Depends(reject_unknown_parameters)],
            responses=problems.declare_errors(400, 401, 403, 422, 503),
        )
    # Pages accept unknown parameters, since shared links acquire ones such as utm_source.
    for routes in (health, report, audit_pages, new_file, new_audit, sign_in):
        app.include_router(routes.router)
    _add_problem_schema(app.openapi())
    return app


def _add_problem_schema(openapi: dict[str, Any]) -> None:
    """Add the schema that routes refer to. FastAPI would list a response model as plain JSON."""
    schema = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
    openapi["components"]["schemas"] |= schema.pop("$defs") | {"Problem": schema}
