"""A temporary directory for each process. Other processes remove it if its owner is killed."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def lock_directory(directory: Path, blocking: bool = True) -> Iterator[None]:
    """Hold an exclusive lock on `directory`. The OS releases it if the process dies."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


class Scratch:
    """The directory `root / process_id`, locked while this process lives."""

    def __init__(self, root: Path, process_id: str) -> None:
        self._directory = root / process_id
        self._lock = ExitStack()
        root.mkdir(exist_ok=True)
        with lock_directory(root):
            self._directory.mkdir()
            self._lock.enter_context(lock_directory(self._directory))

    @contextmanager
    def create_directory(self) -> Iterator[Path]:
        """Yield a new temporary subdirectory."""
        with TemporaryDirectory(dir=self._directory, ignore_cleanup_errors=True) as name:
            yield Path(name)

    def update_mtime(self) -> None:
        """Update the mtime that a container's health check reads, since a worker has no port."""
        os.utime(self._directory)

    def remove_abandoned(self) -> list[str]:
        """Remove the unlocked directories, and return the ids of their dead processes."""
        dead_ids = []
        with lock_directory(self._directory.parent):
            for directory in self._directory.parent.iterdir():
                with suppress(OSError), lock_directory(directory, blocking=False):
                    shutil.rmtree(directory)
                    dead_ids.append(directory.name)
        return dead_ids

    def close(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)
        self._lock.close()
