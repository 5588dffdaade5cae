"""Imported by the fork server, so that each child starts with everything loaded and compiled."""

import gc
import logging
import os
import threading
from importlib import import_module

from fanobound.jobs.process_pool import disable_stop_signals

MODULES = (
    "fanobound.auditing",
    "fanobound.drafting",
    "fanobound.forecaster.challenger",
    "fanobound.information.distributions",
    "fanobound.information.maximum_entropy",
    "fanobound.jobs.subprocess_tasks",
    "fanobound.jobs.tasks",
    "fanobound.report.event_chart",
    "fanobound.tables.convert",
    "fanobound.tables.export",
    "fanobound.tables.netcdf",
    "chardet",
    "h5py",
    "scipy.io",
)


def _warm_up() -> None:
    from fanobound.local import audit
    from fanobound.report.html import render_report
    from fanobound.systems.generators import warm_up as warm_up_systems
    from fanobound.warm_up import warm_up as warm_up_audits

    for module in MODULES:
        import_module(module)
    warm_up_audits()
    warm_up_systems()
    # Compiles the report's templates.
    render_report(audit({"x": [0, 1]}, event={"column": "x"}, observables=["x"], horizons=[0]))


def _exit_with_parent(parent_pid: int, finished: threading.Event) -> None:
    while not finished.wait(0.2):
        if os.getppid() != parent_pid:
            os._exit(1)


def _preload_fork_server() -> None:
    disable_stop_signals()
    finished = threading.Event()
    watcher = threading.Thread(target=_exit_with_parent, args=(os.getppid(), finished))
    watcher.start()
    try:
        _warm_up()
    except Exception:
        logging.getLogger(__name__).exception("Warming up failed; the first jobs will be slow")
    finished.set()
    watcher.join()
    # Otherwise each child's garbage collector would touch, and so copy, every page of the heap.
    gc.freeze()


_preload_fork_server()
