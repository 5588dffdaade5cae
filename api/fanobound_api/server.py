"""Runs the HTTP server, or a standalone worker, until SIGINT or SIGTERM."""

import gc
import logging
import os
import resource
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from types import FrameType

import uvicorn

from fanobound.errors import InputError
from fanobound.jobs.engine import Engine
from fanobound.settings import Settings
from fanobound.store import keys
from fanobound.store.store import Store
from fanobound_api.access import is_loopback
from fanobound_api.app import create_app
from fanobound_api.logs import configure_logs
from fanobound_api.service import Service

log = logging.getLogger(__name__)

GRACE_SECONDS = 10
SHUTDOWN_TIMEOUT_SECONDS = 25
"""Covers the grace periods of requests and jobs, and is under the 30 s that supervisors allow."""


def run_server(settings: Settings, host: str, port: int, run_jobs: bool) -> None:
    """Serve HTTP on `host` and `port`. With `run_jobs`, also run jobs in this process."""
    with _open_store(settings) as store:
        if not is_loopback(host) and not keys.is_key_required(store.database):
            raise InputError(
                f"Anyone could use the service at {host or 'that address'}. Make an API key first, "
                "with `fanobound keys create`, or listen on 127.0.0.1.",
                "api_key_required",
            )
        with _open_listener(host, port) as listener, _start_engine(store, run_jobs) as engine:
            service = Service(engine, is_loopback_only=is_loopback(host))
            server = _Server(service)
            url_host = f"[{host}]" if ":" in host else host
            log.info(f"Listening at http://{url_host}:{listener.getsockname()[1]}")
            gc.freeze()
            # A busy thread releases the GIL to the event loop sooner.
            sys.setswitchinterval(0.001)
            server.run([listener])


def run_worker(settings: Settings) -> None:
    """Run jobs without serving HTTP."""
    with _open_store(settings) as store, _start_engine(store, run_jobs=True):
        threading.Event().wait()


@contextmanager
def _open_store(settings: Settings) -> Iterator[Store]:
    configure_logs()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, _handle_signal)
    # Each upload holds a file and a socket, and the usual limit is only 1,024.
    with suppress(ValueError, OSError):
        hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, 65536), hard_limit))
    with closing(Store(settings)) as store:
        yield store


def _handle_signal(*_: object) -> None:
    _schedule_forced_exit()
    sys.exit(0)


def _schedule_forced_exit() -> None:
    """Start the shutdown timeout. A clean shutdown may hang on the database; no data is lost."""

    def exit_immediately() -> None:
        log.warning(f"Shutdown exceeded {SHUTDOWN_TIMEOUT_SECONDS} seconds; exiting now")
        os._exit(0)

    timer = threading.Timer(SHUTDOWN_TIMEOUT_SECONDS, exit_immediately)
    timer.daemon = True
    timer.start()


@contextmanager
def _start_engine(store: Store, run_jobs: bool) -> Iterator[Engine]:
    engine = Engine(store)
    try:
        engine.start(run_jobs)
        yield engine
    finally:
        # A second signal terminates the process immediately; no data is lost.
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, signal.SIG_DFL)
        engine.stop()


def _open_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        message = f"Cannot listen: {error.strerror}. Choose another --port."
        raise InputError(message, "address_unavailable") from error


class _Server(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        self._service = service
        config = uvicorn.Config(
            create_app(service),
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        super().__init__(config)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Also make requests that are waiting for a job return its current state."""
        self._service.is_stopping = True
        _schedule_forced_exit()
        super().handle_exit(sig, frame)
