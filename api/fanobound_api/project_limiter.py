"""Limits concurrent work for each project, so that no project can starve the others."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from anyio import CapacityLimiter, to_thread

T = TypeVar("T")

TOTAL_QUOTAS = 3
"""The number of projects that can use their whole quota at once."""


class ProjectLimiter:
    """A project first queues for its own thread quota, so it never gets far ahead of another."""

    def __init__(self, quota: int) -> None:
        self._quota = quota
        self._total = CapacityLimiter(TOTAL_QUOTAS * quota)
        self._by_project: WeakValueDictionary[str, CapacityLimiter] = WeakValueDictionary()

    async def run_in_thread(self, project: str, function: Callable[..., T], *args: Any) -> T:
        """Return `function(*args)`, run in a thread once `project` and the total both have
        capacity.
        """
        async with self._by_project.setdefault(project, CapacityLimiter(self._quota)):
            return await to_thread.run_sync(partial(function, *args), limiter=self._total)
