"""Limits BLAS to one thread."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial

import scipy.linalg  # noqa: F401  Loads the BLAS library that numba calls.
from threadpoolctl import ThreadpoolController

_get_controller = cache(ThreadpoolController)
_lock, _exit_stack, _user_count = threading.Lock(), ExitStack(), 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread within the context.

    Its threads would compete with ours, and make the summation order depend on the core count. The
    limit is process-wide, and only the thread that set it may reset it, so a dedicated thread holds
    it while any context is open.
    """
    global _user_count
    limit = partial(_get_controller().limit, limits=1, user_api="blas")
    with _lock:
        if not _user_count:
            owner_thread, setting = _exit_stack.enter_context(ThreadPoolExecutor(1)), ExitStack()
            owner_thread.submit(lambda: setting.enter_context(limit())).result()
            _exit_stack.callback(owner_thread.submit, setting.close)
        _user_count += 1
    try:
        with limit():  # The caller's thread may have changed the setting first.
            yield
    finally:
        with _lock:
            _user_count -= 1
            if not _user_count:
                _exit_stack.close()
