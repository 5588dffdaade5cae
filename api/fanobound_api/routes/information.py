"""Maximum entropy, and the distributions of a dataset's columns."""

from typing import Annotated

from fastapi import APIRouter, Body, Response

from fanobound.information.requests import MaximumEntropyRequest
from fanobound.information.results import MaximumEntropyResult
from fanobound.jobs import subprocess_tasks
from fanobound.jobs.kinds import DISTRIBUTIONS
from fanobound_api.access import Project
from fanobound_api.bodies import JsonRoute
from fanobound_api.problems import declare_errors
from fanobound_api.routes import examples
from fanobound_api.routes.jobs import add_job_routes

router = APIRouter(tags=["Information"], route_class=JsonRoute)

add_job_routes(
    router,
    "/v1/distributions",
    DISTRIBUTIONS,
    "Entropy, moment fits and relative entropy of a dataset's columns, in nats.",
    examples.DISTRIBUTIONS,
)


@router.post(
    "/v1/maximum-entropy",
    name="maximum_entropy",
    response_model=MaximumEntropyResult,
    responses=declare_errors(413, 415),
)
async def solve_maximum_entropy(
    project: Project,
    request: Annotated[MaximumEntropyRequest, Body(examples=[examples.MAXIMUM_ENTROPY])],
) -> Response:
    """Return the maximum-entropy distribution with the given expectations, without a job."""
    result = await project.run_in_subprocess(subprocess_tasks.solve_maximum_entropy, request)
    return Response(result, media_type="application/json")
