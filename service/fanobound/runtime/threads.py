"""A thread-pool map whose results do not depend on the number of threads."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fanobound.runtime import machine

T = TypeVar("T")
R = TypeVar("R")

_thread_state = threading.local()


def get_thread_count() -> int:
    """Return FANOBOUND_THREADS, or else the number of cores that this process may use."""
    if configured := os.environ.get("FANOBOUND_THREADS"):
        return max(1, int(configured))
    return machine.get_core_count()


def map_in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return `function` of each item, in order, computed on a thread pool.

    `function` should release the GIL. A nested call runs serially on its caller's thread.
    """
    items = list(items)
    pool_size = 1 if hasattr(_thread_state, "busy") else min(len(items), get_thread_count())
    if pool_size < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(
        pool_size, initializer=setattr, initargs=(_thread_state, "busy", True)
    )
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
