"""A pool of child processes. Work in one can be killed at any time, and a crash is isolated."""

import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from statistics import fmean
from typing import Any, ParamSpec, TypeVar

import psutil

from fanobound.errors import InputError
from fanobound.problems import OperationError
from fanobound.schema import ProgressCallback, ignore_progress
from fanobound.settings import Settings

P = ParamSpec("P")
R = TypeVar("R")

PROGRESS_INTERVAL = 0.1
"""Seconds between a child's progress reports."""
MAX_IDLE_PROCESSES = 6
MAX_MEMORY_GROWTH = 300 * 2**20
"""A child whose resident memory has grown by more is replaced, to release that memory."""

LOW_PRIORITY = 15
"""A niceness that gets 1/30 of the default CPU weight. One project may run dozens of threads."""
ACTIVITY_WINDOW = 10
"""A project counts as active for this long after its last work, as an audit follows an upload."""

_progress = 0.0


def report_progress(fraction: float) -> None:
    """Set the completed `fraction` that this child process reports to its parent."""
    global _progress
    _progress = fraction


class ChildCrashError(OperationError):
    """A child process crashed, was killed or ran out of memory."""

    def __init__(self) -> None:
        super().__init__(
            "The child process crashed or was killed, most likely because the machine ran "
            "out of memory. Submit a smaller request, or give the service more memory.",
            "crashed",
        )


class ChildProcess:
    """One child process, forked from the fork server if `is_preloaded`, and otherwise spawned."""

    def __init__(self, settings: Settings, is_preloaded: bool) -> None:
        self.is_preloaded, self.is_low_priority = is_preloaded, False
        self.on_progress: ProgressCallback = ignore_progress
        """Called with each progress report. It may raise to abort the work."""
        self.seconds_left = settings.job_seconds
        self._settings = settings
        context: Any = multiprocessing.get_context("forkserver" if is_preloaded else "spawn")
        self._pipe, child_pipe = context.Pipe()
        self._process = context.Process(target=_serve_calls, args=(child_pipe,), daemon=True)
        self._process.start()
        child_pipe.close()
        self._psutil_process = psutil.Process(self._process.pid)
        self._initial_memory = self._get_memory()

    def call(self, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Return `function(*args, **kwargs)`, run in the child under the time and memory limits."""
        try:
            succeeded, outcome = self._send_and_receive((function, args, kwargs))
        except BaseException:
            self.kill()
            raise
        if not succeeded:
            raise ChildCrashError() if isinstance(outcome, MemoryError) else outcome
        return outcome

    def _send_and_receive(self, work: object) -> tuple[bool, Any]:
        deadline = time.monotonic() + self.seconds_left
        try:
            self._pipe.send(work)
            while isinstance(reply := self._pipe.recv() if self._pipe.poll(1) else 0.0, float):
                self._check_limits(deadline)
                self.on_progress(reply)
        except (EOFError, ConnectionError) as error:
            raise ChildCrashError from error
        self.seconds_left = deadline - time.monotonic()
        return reply

    def _check_limits(self, deadline: float) -> None:
        seconds, memory = self._settings.job_seconds, self._settings.job_memory
        if time.monotonic() > deadline:
            raise InputError(
                f"The task took longer than the limit of {seconds:g} seconds. Submit a smaller "
                "request, or raise FANOBOUND_JOB_SECONDS.",
                "time_limit_exceeded",
            )
        if self._get_memory() > memory:
            raise InputError(
                f"The task needed more memory than the limit of {memory.human_readable()}. "
                "Submit a smaller request, or raise FANOBOUND_JOB_MEMORY.",
                "memory_limit_exceeded",
            )

    def _get_memory(self) -> int:
        try:
            return self._psutil_process.memory_info().rss
        except psutil.Error:
            return 0

    def lower_priority(self) -> None:
        """Renice every thread: on Linux each has its own priority. Only root could undo it."""
        self.is_low_priority = True
        with suppress(psutil.Error, OSError):
            for thread in self._psutil_process.threads():
                os.setpriority(os.PRIO_PROCESS, thread.id, LOW_PRIORITY)

    @property
    def is_reusable(self) -> bool:
        # An idle child sends nothing, so its pipe is readable only at EOF, after it has died.
        if self._pipe.closed or self._pipe.poll():
            return False
        return self._get_memory() - self._initial_memory < MAX_MEMORY_GROWTH

    def kill(self) -> None:
        with suppress(psutil.Error):
            self._psutil_process.kill()
        self._process.join(5)
        self._pipe.close()


class ProcessPool:
    """Reusable child processes, forked from a server that has imported and compiled everything."""

    def __init__(self, settings: Settings) -> None:
        self.ready = threading.Event()
        self._settings = settings
        self._idle: list[ChildProcess] = []
        self._busy: dict[ChildProcess, str] = {}
        self._last_seen: dict[str, float] = {}
        self._lock = threading.Lock()
        self._closed = False

    def warm_up(self) -> None:
        """Start the fork server, which compiles on a first start.

        Until then, children are spawned.
        """
        start_fork_server()
        preloaded = [self._start_process(is_preloaded=True) for _ in range(2)]
        with self._lock:
            spawned, self._idle = self._idle, preloaded
            self.ready.set()
        for child in spawned:
            child.kill()

    @contextmanager
    def acquire_process(self, project: str) -> Iterator[ChildProcess]:
        """Yield a child process for the exclusive use of `project`."""
        with self._lock:
            is_low_priority = self._adjust_priorities(project)
        child = self._pop_or_start(is_low_priority)
        with self._lock:
            self._busy[child] = project
        if is_low_priority:
            child.lower_priority()
        try:
            yield child
        finally:
            child.on_progress, child.seconds_left = ignore_progress, self._settings.job_seconds
            with self._lock:
                del self._busy[child]
                idle_count = len(self._list_idle(child.is_low_priority))
                is_current = child.is_preloaded == self.ready.is_set()
                if is_kept := idle_count < MAX_IDLE_PROCESSES and is_current and child.is_reusable:
                    self._idle.append(child)
            if not is_kept:
                child.kill()

    def call(self, project: str, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Return `function(*args, **kwargs)`, run in a child process on behalf of `project`."""
        with self.acquire_process(project) as child:
            return child.call(function, *args, **kwargs)

    def _adjust_priorities(self, requester: str) -> bool:
        """Lower the priority of the projects that use more than the mean number of children.

        Return whether `requester` is one of them.
        """
        now, counts = time.monotonic(), Counter([requester, *self._busy.values()])
        self._last_seen |= dict.fromkeys(counts, now)
        active = [name for name, seen in self._last_seen.items() if now - seen < ACTIVITY_WINDOW]
        mean = fmean(max(1, counts[name]) for name in active)
        for child, project in self._busy.items():
            if counts[project] > mean:
                child.lower_priority()
        return counts[requester] > mean

    def _list_idle(self, is_low_priority: bool) -> list[ChildProcess]:
        return [child for child in self._idle if child.is_low_priority == is_low_priority]

    def _pop_or_start(self, is_low_priority: bool) -> ChildProcess:
        with self._lock:
            for child in reversed(self._list_idle(is_low_priority)):
                self._idle.remove(child)
                if child.is_reusable:
                    return child
                child.kill()
        return self._start_process(is_preloaded=self.ready.is_set())

    def _start_process(self, is_preloaded: bool) -> ChildProcess:
        if not self._closed:
            child = ChildProcess(self._settings, is_preloaded)
            if not self._closed:
                return child
            child.kill()
        raise OperationError("The service is stopping. Try again.", "shutting_down")

    def close(self) -> None:
        """Kill every descendant: Python joins its children at exit, while they wait for it.

        That includes the fork server, which holds a pending fork request while it warms up.
        """
        self._closed = True
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()


def start_fork_server() -> None:
    """Start the fork server without waiting for it.

    Call it early, so that preloading ends sooner.
    """
    forkserver.set_forkserver_preload(["fanobound.jobs.preload"])
    forkserver.ensure_running()


def disable_stop_signals() -> None:
    """Ignore SIGINT and SIGTERM, which reach the process group and would look like a crash."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)


def _serve_calls(pipe: Connection) -> None:
    disable_stop_signals()
    is_working, lock = threading.Event(), threading.Lock()
    threading.Thread(target=_send_progress, args=(pipe, is_working, lock), daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            function, args, kwargs = pipe.recv()
            report_progress(0)
            is_working.set()
            reply = _try_call(function, *args, **kwargs)
            with lock:
                is_working.clear()
                pipe.send(reply)


def _send_progress(pipe: Connection, is_working: threading.Event, lock: threading.Lock) -> None:
    """Send the progress to the parent periodically, and exit when the parent has exited."""
    parent = multiprocessing.parent_process()
    with suppress(ConnectionError):
        while parent and parent.is_alive():
            parent.join(PROGRESS_INTERVAL)
            with lock:
                if is_working.is_set():
                    pipe.send(float(_progress))
    os._exit(1)


def _try_call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[bool, Any]:
    try:
        return True, function(*args, **kwargs)
    except (InputError, OSError) as error:
        return False, error
    except MemoryError:
        return False, MemoryError()
    except Exception:
        # A library's own exception may not survive pickling.
        return False, RuntimeError(traceback.format_exc())
