"""The first step of a new audit: uploading a file or the example."""

import hashlib
from urllib.parse import urlencode

from anyio import to_thread
from fastapi import APIRouter, Request, Response

from fanobound.errors import InputError
from fanobound.store import datasets
from fanobound.store.records import Pagination
from fanobound.systems import river
from fanobound_api import uploads
from fanobound_api.access import Project
from fanobound_api.pages.rendering import redirect_to, render_page
from fanobound_api.routes.datasets import UploadOptions, store_upload

router = APIRouter(prefix="/new", include_in_schema=False)

RECENT_DATASETS = Pagination(limit=8)


async def render_file_page(
    request: Request, project: Project, error: str | None = None
) -> Response:
    """Return the upload page, with status 422 if there is an `error`."""
    recent = await to_thread.run_sync(
        datasets.list_datasets, project.store, project.name, RECENT_DATASETS
    )
    status, prefill = 422 if error else 200, _get_prefill_query(request)
    return render_page(
        request, "new_file.html", status, recent=recent.items, prefill=prefill, error=error
    )


def _get_prefill_query(request: Request) -> dict[str, str]:
    """Return the parameters that prefill the form: an earlier audit, or a forecast dataset."""
    return {k: v for k, v in request.query_params.items() if k in ("audit", "forecasts")}


@router.post("/file")
async def upload_file(request: Request, project: Project) -> Response:
    """Store a file posted without JavaScript, and return a redirect to the form."""
    try:
        async with project.service.upload_tracker.receive_upload(request, project.name) as upload:
            dataset = await store_upload(project, upload, UploadOptions())
    except InputError as error:
        return await render_file_page(request, project, str(error))
    return redirect_to("/new?" + urlencode({"dataset": dataset.id} | _get_prefill_query(request)))


@router.post("/example")
async def upload_example(project: Project) -> Response:
    """Store the example dataset, and return a redirect to its form."""
    content = (await to_thread.run_sync(river.generate_csv)).encode()
    with project.store.scratch.create_directory() as directory:
        (file := directory / "upload").write_bytes(content)
        digest = hashlib.sha256(content).hexdigest()
        upload = uploads.Upload(file, len(content), digest, "river.csv")
        # With its digest as the idempotency key, the example is stored only once.
        dataset = await store_upload(project, upload, UploadOptions(), key=digest)
    return redirect_to(f"/new?dataset={dataset.id}&example=true")
