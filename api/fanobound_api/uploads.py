"""Streams an upload to disk, whether it is the whole body or one part of a form."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from anyio import to_thread
from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from fanobound.errors import InputError
from fanobound.problems import HttpError
from fanobound.store.store import Store

BATCH_BYTES = 2**20
MAX_UPLOADS = 256
"""Concurrent uploads per project. Each holds a file, a thread and up to two batches."""


@dataclass(frozen=True)
class Upload:
    """A received file in scratch storage. `size` is in bytes."""

    file: Path
    size: int
    sha256: str
    name: str | None
    """The file's name in a form."""


class UploadTracker:
    """The uploads in progress in this process, which count against their project's limits."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._sizes_by_project: defaultdict[str, dict[Path, int]] = defaultdict(dict)

    @asynccontextmanager
    async def receive_upload(self, request: Request, project: str) -> AsyncIterator[Upload]:
        """Yield the body of `request` as an upload, whose file is deleted when the block exits."""
        store, sizes = self._store, self._sizes_by_project[project]
        limits = store.settings.read
        max_bytes = max(store.settings.max_storage, limits.upload_bytes)
        limits.enforce_limit("upload_bytes", int(request.headers.get("content-length", 0)))
        await to_thread.run_sync(store.reserve.require_room)

        def record_size(byte_count: int) -> None:
            limits.enforce_limit("upload_bytes", byte_count)
            sizes[directory] = byte_count
            if len(sizes) > MAX_UPLOADS or sum(sizes.values()) > max_bytes:
                detail = f"A project may upload {MAX_UPLOADS} files or {max_bytes:,} bytes at once."
                raise HttpError(429, f"{detail} Wait for some to finish.", "too_many_uploads")

        scratch = ExitStack()
        directory = scratch.enter_context(store.scratch.create_directory())
        try:
            record_size(0)
            yield await _stream_to_file(request, directory / "upload", record_size)
        finally:
            del sizes[directory]
            # Removing gigabytes would block the event loop.
            await to_thread.run_sync(scratch.close)


async def _stream_to_file(
    request: Request, target: Path, record_size: Callable[[int], None]
) -> Upload:
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    is_form = media_type.lower() == b"multipart/form-data"
    form = _FormParser(parameters.get(b"boundary", b"")) if is_form else None
    digest, byte_count = hashlib.sha256(), 0
    with target.open("wb") as file, ThreadPoolExecutor(1) as writer:

        def write_batch(chunks: list[bytes]) -> None:
            for chunk in form.parse_chunks(chunks) if form else chunks:
                digest.update(chunk)
                file.write(chunk)

        # Each batch is hashed and written while the next one arrives.
        pending_write = writer.submit(write_batch, [])
        async for batch in _iter_batches(request.stream()):
            byte_count += sum(map(len, batch))
            record_size(byte_count)
            await asyncio.wrap_future(pending_write)
            pending_write = writer.submit(write_batch, batch)
        await asyncio.wrap_future(pending_write)
        size = file.tell()
    if form and not form.is_complete:
        raise InputError("The form is truncated: its closing boundary is missing.", "invalid_form")
    if not size:
        raise InputError(
            "The upload is empty. Send it with curl --data-binary @FILE.", "empty_file"
        )
    return Upload(target, size, digest.hexdigest(), form.name if form else None)


async def _iter_batches(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[bytes]]:
    batch, size = [], 0
    async for chunk in chunks:
        batch.append(chunk)
        if (size := size + len(chunk)) >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


class _FormParser:
    """An incremental parser for a multipart form that holds one file."""

    def __init__(self, boundary: bytes) -> None:
        self.name: str | None = None
        self.is_complete = False
        self._part_count = 0
        self._header = b""
        self._file_chunks: list[bytes] = []
        if not 0 < len(boundary) <= 200:
            raise InputError("The Content-Type of a form must name its boundary.", "invalid_form")
        self._parser = MultipartParser(
            boundary,
            {
                "on_part_begin": self._begin_part,
                "on_header_value": self._extend_header,
                "on_header_end": self._end_header,
                "on_part_data": lambda data, start, end: self._file_chunks.append(data[start:end]),
                "on_end": lambda: setattr(self, "is_complete", True),
            },
        )

    def parse_chunks(self, chunks: list[bytes]) -> list[bytes]:
        """Return the file's bytes within `chunks` of the body."""
        self._file_chunks = []
        try:
            for chunk in chunks:
                self._parser.write(chunk)
        except FormParserError as error:
            raise InputError(
                f"The body is not a multipart form: {error}", "invalid_form"
            ) from error
        return self._file_chunks

    def _begin_part(self) -> None:
        self._part_count += 1
        if self._part_count > 1:
            raise InputError("A form takes one file. Put options in the query.", "invalid_form")

    def _extend_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _end_header(self) -> None:
        if name := parse_options_header(self._header)[1].get(b"filename"):
            self.name = "".join(filter(str.isprintable, name.decode(errors="replace")))[:255]
        self._header = b""
