"""Upload, describe, list, download and delete tables."""

from pathlib import PurePath
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Query, Request
from fastapi.responses import FileResponse
from pydantic import Field

from fanobound.errors import LimitError
from fanobound.jobs import subprocess_tasks
from fanobound.problems import HttpError, build_not_found_error
from fanobound.resources import Dataset, Page
from fanobound.store import datasets
from fanobound.store.records import IdempotencyRecord
from fanobound.tables.export import MEDIA_TYPES, export_table
from fanobound.tables.options import ExportFormat, ReadOptions
from fanobound_api.access import Project
from fanobound_api.problems import declare_errors
from fanobound_api.routes import examples
from fanobound_api.routes.parameters import IdempotencyKey, PagingQuery, ScratchDirectory
from fanobound_api.uploads import Upload

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])


class UploadOptions(ReadOptions):
    """The query parameters of an upload: the read options and the file name."""

    name: str | None = Field(default=None, max_length=255, pattern=r"^[^\x00-\x1f]*$")
    """The file's name."""


@router.post(
    "",
    name="upload_dataset",
    status_code=201,
    responses=declare_errors(408, 413, 429, 507),
    openapi_extra={"requestBody": examples.UPLOAD},
)
async def upload_dataset(
    request: Request,
    project: Project,
    options: Annotated[UploadOptions, Query()],
    idempotency_key: IdempotencyKey = None,
) -> Dataset:
    """Store a table, and return its dataset.

    The body is the unmodified file: delimited text, JSON, Parquet, Excel or NetCDF, optionally
    gzipped. A form with one file works too.
    """
    try:
        async with project.service.upload_tracker.receive_upload(request, project.name) as upload:
            return await store_upload(project, upload, options, idempotency_key)
    except LimitError as error:
        raise HttpError(413, str(error), error.code, error.field) from error


async def store_upload(
    project: Project, upload: Upload, query: UploadOptions, key: str | None = None
) -> Dataset:
    """Return the dataset made from `upload`, or the existing one for the idempotency `key`."""
    return await project.run_in_thread(_add_dataset, project, upload, query, key, size=upload.size)


def _add_dataset(
    project: Project, upload: Upload, query: UploadOptions, key: str | None
) -> Dataset:
    store, name = project.store, query.name or upload.name or "table"
    options = ReadOptions(**query.model_dump(exclude={"name"}, exclude_none=True))
    idempotency = IdempotencyRecord.from_request(
        key, name, upload.sha256, options.model_dump_json(exclude_none=True)
    )
    if existing := datasets.find_by_idempotency_key(store, project.name, idempotency):
        return existing
    arguments = (upload.file, name, upload.sha256, options, store.settings.read)
    converted = project.call_subprocess(subprocess_tasks.convert_upload, *arguments)
    return datasets.add_dataset(store, project.name, converted, idempotency)


@router.get("", name="list_datasets")
def list_datasets(project: Project, paging: PagingQuery) -> Page[Dataset]:
    """Return the project's datasets, newest first."""
    return datasets.list_datasets(project.store, project.name, paging)


@router.get("/{id}", name="describe_dataset", responses=declare_errors(404))
def describe_dataset(project: Project, id: str) -> Dataset:
    """Return a dataset's columns, size and read options."""
    return datasets.describe_dataset(datasets.get_dataset(project.store, project.name, id))


@router.get(
    "/{id}/data",
    name="download_dataset",
    response_class=FileResponse,
    responses={200: {"content": {m: {} for m in MEDIA_TYPES.values()}}} | declare_errors(404),
)
async def download_dataset(
    project: Project, id: str, directory: ScratchDirectory, format: ExportFormat = "csv"
) -> FileResponse:
    """Return the parsed table. In CSV, text that looks like a formula gets a leading apostrophe."""
    row = await to_thread.run_sync(datasets.get_dataset, project.store, project.name, id)
    target = directory / "download"

    def export_dataset() -> None:
        try:
            source = datasets.fetch_file(project.store, row, directory)
            project.call_subprocess(export_table, source, target, format)
        except FileNotFoundError as error:
            raise build_not_found_error("dataset", id) from error

    await project.run_in_thread(export_dataset, size=row.size)
    name = f"{PurePath(row.name).stem or id}.{format}"
    return FileResponse(target, media_type=MEDIA_TYPES[format], filename=name)


@router.delete("/{id}", name="delete_dataset", status_code=204, responses=declare_errors(404, 409))
async def delete_dataset(project: Project, id: str) -> None:
    """Delete the dataset's file. The results of its audits stay readable."""
    await project.run_in_thread(datasets.delete_dataset, project.store, project.name, id)
