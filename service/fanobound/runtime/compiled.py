"""The numba decorators, and a disk cache that is always writable and never stale.

numba stamps a cached function with its own source file only, although functions and constants from
other files are compiled into it. Here the stamp covers all that its file imports, transitively.
"""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any, Self

from numba import njit
from numba.core import caching
from numba.extending import register_jitable

jit_loop: Callable[..., Any] = partial(
    njit, cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False
)
"""The decorator for compiled loops. They cannot allocate arrays, which halves the compile time."""
jit_helper = register_jitable(no_cfunc_wrapper=True)
"""The decorator for a function that only loops call. It is compiled with its caller's options."""

_PACKAGE_ROOT = Path(str(resources.files("fanobound")))
_IMPORT_PATTERN = re.compile(
    rb"^(?:from|import) fanobound([\w.]*)(?: import (\([^)]*\)|.*))?", re.M
)


class _CacheLocator(caching._CacheLocator):
    """The cache locator for this package's functions. Other packages keep numba's own locators."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        self._py_file, self._line = file, function.__code__.co_firstlineno

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> Self | None:
        return cls(function, file) if Path(file).is_relative_to(_PACKAGE_ROOT) else None

    def get_cache_path(self) -> str:
        return str(_find_cache_directory() / Path(self._py_file).parent.relative_to(_PACKAGE_ROOT))

    def get_source_stamp(self) -> str:
        return _compute_stamp(Path(self._py_file))

    def get_disambiguator(self) -> str:
        """Return part of the cache files' names, so that concurrent versions share no file."""
        return f"{self._line}-{self.get_source_stamp()}"


@cache
def _find_cache_directory() -> Path:
    """Return the first writable cache directory, or else a new temporary one."""
    for directory in _iter_cache_directories():
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
            return directory
    return Path(tempfile.mkdtemp(prefix="fanobound-"))


def _iter_cache_directories() -> Iterator[Path]:
    if configured := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(configured, "fanobound")
    yield _PACKAGE_ROOT / "__pycache__" / "compiled"
    with suppress(RuntimeError):  # The user has no home directory.
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fanobound")
    # Cached code is executed, so a directory that another user owns or can write is skipped.
    with suppress(OSError, AttributeError):
        directory = Path(tempfile.gettempdir(), f"fanobound-{os.getuid()}")
        directory.mkdir(0o700, exist_ok=True)
        if directory.lstat().st_uid == os.getuid() and not directory.lstat().st_mode & 0o022:
            yield directory


@cache
def _compute_stamp(file: Path) -> str:
    """Return a hash of `file` and of the package's files that it imports, transitively."""
    files = [file]
    for path in files:
        files += [imported for imported in _scan_source(path)[1] if imported not in files]
    digests = sorted(_scan_source(path)[0] for path in files)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


@cache
def _scan_source(file: Path) -> tuple[bytes, set[Path]]:
    """Return the hash of `file`, and the package's files that it imports at its top level."""
    source, imported = file.read_bytes(), set()
    for module, names in _IMPORT_PATTERN.findall(source):
        module_path = _PACKAGE_ROOT.joinpath(*module.decode().split("."))
        if module_path.is_dir():
            files = [f"{name}.py" for name in ("__init__", *re.findall(r"\w+", names.decode()))]
            imported |= {module_path / name for name in files if (module_path / name).is_file()}
        else:
            imported.add(module_path.with_suffix(".py"))
    return hashlib.sha256(source).digest(), imported


caching.CacheImpl._locator_classes.insert(0, _CacheLocator)
