"""List, describe, download, run and delete saved challengers."""

import shutil
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Body
from fastapi.responses import FileResponse

from fanobound.jobs import subprocess_tasks
from fanobound.jobs.inputs import get_input_dataset
from fanobound.problems import build_not_found_error
from fanobound.resources import Challenger, Page
from fanobound.spec.challenger import ForecastRequest
from fanobound.store import challengers, datasets
from fanobound.tables.export import MEDIA_TYPES
from fanobound.tables.options import ExportFormat
from fanobound_api.access import Project
from fanobound_api.bodies import JsonRoute
from fanobound_api.problems import declare_errors
from fanobound_api.routes import examples
from fanobound_api.routes.parameters import PagingQuery, ScratchDirectory

router = APIRouter(prefix="/v1/challengers", tags=["Challengers"], route_class=JsonRoute)

_FILE_TYPE = "application/octet-stream"


@router.get("", name="list_challengers")
def list_challengers(project: Project, paging: PagingQuery) -> Page[Challenger]:
    """Return the project's challengers, newest first. An audit with `save_challenger` adds one."""
    return challengers.list_challengers(project.store, project.name, paging)


@router.get("/{id}", name="describe_challenger", responses=declare_errors(404))
def describe_challenger(project: Project, id: str) -> Challenger:
    """Return a challenger's inputs, and what its audit measured at each horizon."""
    row = challengers.get_challenger(project.store, project.name, id)
    return challengers.describe_challenger(row)


@router.get(
    "/{id}/file",
    name="download_challenger",
    response_class=FileResponse,
    responses={200: {"content": {_FILE_TYPE: {}}}} | declare_errors(404),
)
async def download_challenger(
    project: Project, id: str, directory: ScratchDirectory
) -> FileResponse:
    """Return the safetensors file that `fanobound predict` and `load_challenger` read."""
    row = await to_thread.run_sync(challengers.get_challenger, project.store, project.name, id)
    target = directory / "download"

    def copy_file() -> None:
        # A copy outlives a deletion during the response.
        try:
            source = datasets.fetch_file(project.store, row, directory, challengers.get_challenger)
            shutil.copyfile(source, target)
        except FileNotFoundError as error:
            raise build_not_found_error("challenger", id) from error

    await project.run_in_thread(copy_file, size=row.size)
    return FileResponse(target, media_type=_FILE_TYPE, filename=f"{id}.safetensors")


@router.post(
    "/{id}/forecasts",
    name="forecast_with_challenger",
    response_class=FileResponse,
    responses={200: {"content": {m: {} for m in MEDIA_TYPES.values()}}}
    | declare_errors(404, 408, 413, 415, 507),
)
async def create_forecasts(
    project: Project,
    id: str,
    request: Annotated[ForecastRequest, Body(examples=[examples.FORECASTS])],
    directory: ScratchDirectory,
    format: ExportFormat = "json",
) -> FileResponse:
    """Return forecasts at every audited horizon from each series' newest row, without a job."""
    store, target = project.store, directory / "forecasts"
    row = await to_thread.run_sync(challengers.get_challenger, store, project.name, id)
    dataset = None
    if request.dataset:
        dataset = await to_thread.run_sync(get_input_dataset, store, project.name, request.dataset)

    def write_forecasts() -> None:
        file = datasets.fetch_file(store, row, directory, challengers.get_challenger)
        rows_file = datasets.fetch_file(store, dataset, directory) if dataset else None
        arguments = file, request, rows_file, target, format, store.settings.read
        try:
            project.call_subprocess(subprocess_tasks.write_forecasts, *arguments)
        except FileNotFoundError as error:
            is_deleted = dataset and file.exists()
            raise build_not_found_error(
                *(("dataset", request.dataset or "") if is_deleted else ("challenger", id))
            ) from error

    await project.run_in_thread(write_forecasts, size=(dataset or row).size)
    return FileResponse(target, media_type=MEDIA_TYPES[format])


@router.delete("/{id}", name="delete_challenger", status_code=204, responses=declare_errors(404))
async def delete_challenger(project: Project, id: str) -> None:
    """Delete the challenger's file. The result of its audit stays readable."""
    await project.run_in_thread(challengers.delete_challenger, project.store, project.name, id)
