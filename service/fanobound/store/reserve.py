"""Disk space reserved for startup and deletion, which both need to write."""

import os
import shutil
from pathlib import Path

from fanobound.problems import DISK_FULL, OperationError

RESERVE_BYTES = 4 * 2**20
"""Twice the maximum size of SQLite's write-ahead log."""
MIN_FREE_BYTES = 2**20


class DiskReserve:
    """A placeholder file in `directory` that is deleted when the disk is full."""

    def __init__(self, directory: Path) -> None:
        self._file = directory / "reserve"

    def try_allocate(self) -> bool:
        """Create the file if it is missing. Return whether the disk also has space for new work."""
        is_allocated = self._file.exists() and self._file.stat().st_size == RESERVE_BYTES
        if self._get_free_bytes() < MIN_FREE_BYTES + (0 if is_allocated else RESERVE_BYTES):
            return False
        if not is_allocated:
            # Random, since a file system that compresses would allocate no space for zeros.
            self._file.write_bytes(os.urandom(RESERVE_BYTES))
        return True

    def require_room(self) -> None:
        """Raise `disk_full` if the disk has no space for new work."""
        if not self.try_allocate():
            raise OperationError(DISK_FULL, "disk_full")

    def release_if_needed(self) -> None:
        if self._file.exists() and self._get_free_bytes() < MIN_FREE_BYTES:
            self._file.unlink(missing_ok=True)

    def _get_free_bytes(self) -> int:
        return shutil.disk_usage(self._file.parent).free
