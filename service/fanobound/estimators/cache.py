"""A cache for work that several horizons or events share."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

T = TypeVar("T")


class KeyedCache(Generic[T]):
    """A thread-safe cache that computes each value once.

    A value must depend on its key alone, or results would depend on thread scheduling.
    """

    def __init__(self) -> None:
        self._values: dict[Hashable, T] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def get_or_compute(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._values:
                # Other threads block on this key, so it runs on a new thread with all cores.
                with ThreadPoolExecutor(1) as pool:
                    self._values[key] = pool.submit(compute).result()
            return self._values[key]
