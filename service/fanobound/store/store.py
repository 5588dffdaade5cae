"""The entry point to persistent storage."""

from fanobound.settings import Settings
from fanobound.store.blobs import LocalBlobs, S3Blobs
from fanobound.store.database import Database
from fanobound.store.ids import generate_id
from fanobound.store.reserve import DiskReserve
from fanobound.store.scratch import Scratch


class Store:
    """One process's database, blob storage and scratch directory. Opening it runs migrations."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.process_id = generate_id("process")
        self.staged_blob_ids: set[str] = set()
        """The ids of the blobs that this process is uploading."""
        directory, url = settings.data_dir.resolve(), settings.blob_url
        self.reserve = DiskReserve(directory)
        self.reserve.release_if_needed()
        self.database = Database(settings)
        self.database.apply_migrations()
        self.blobs = S3Blobs(url) if url else LocalBlobs(directory / "datasets")
        self.scratch = Scratch(directory / "scratch", self.process_id)
        self.reserve.try_allocate()

    def close(self) -> None:
        self.scratch.close()
        self.database.engine.dispose()
