"""Runs queue messages as DBOS workflows, and recovers those of dead workers."""

import logging
import threading
from contextlib import suppress
from typing import Any

from dbos import DBOS, DBOSPortableJSONSerializer, error

from fanobound.jobs.queues import APPLICATION, ARGUMENT_NAMES, VERSION, WORKFLOW, QueueMessage
from fanobound.jobs.runner import Runner
from fanobound.problems import OperationError
from fanobound.store import heartbeats
from fanobound.store.database import create_engine
from fanobound.store.store import Store

log = logging.getLogger(__name__)

MAX_RECOVERIES = 20
GRACE_SECONDS = 5
_ABORTED_STATUSES = ["ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]


class Worker:
    """The DBOS executor. DBOS is a singleton, so a process has at most one."""

    def __init__(self, store: Store, runner: Runner) -> None:
        self._store, self._runner = store, runner
        self._running: set[QueueMessage] = set()
        self._changed = threading.Condition()
        self._engine = create_engine(store.database.url, durable=False)
        DBOS(
            config={
                "name": APPLICATION,
                "application_version": VERSION,
                "executor_id": store.process_id,
                "system_database_url": store.database.url.render_as_string(),
                "system_database_engine": self._engine,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "use_listen_notify": False,
                "log_level": "WARNING",
            }
        )

        @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=MAX_RECOVERIES)
        def run_workflow(**arguments: Any) -> None:
            message = QueueMessage(*(arguments[name] for name in ARGUMENT_NAMES))
            DBOS.run_step({"name": WORKFLOW}, self._run_message, message)

        try:
            DBOS.launch()
        except Exception:
            DBOS.destroy(destroy_registry=True)
            raise

    def _run_message(self, message: QueueMessage) -> None:
        with self._changed:
            self._running.add(message)
        try:
            self._runner.run(message)
        finally:
            with self._changed:
                self._running.discard(message)
                self._changed.notify_all()
        # DBOS frees the slot shortly after this returns, and would then idle until it polls.
        threading.Timer(0.02, self.notify_queue, [message.queue_name]).start()

    def notify_queue(self, queue_name: str) -> None:
        """Make DBOS poll `queue_name` now."""
        if not self._runner.stopping.is_set():
            with suppress(error.DBOSException):
                DBOS.wake_queue(queue_name)

    def recover_workflows(self) -> None:
        """Requeue the workflows of dead workers, and fail the jobs that keep crashing them."""
        # In this order, a worker that starts in between does not count as dead.
        executor_ids = {
            workflow.executor_id
            for workflow in _list_workflows(["PENDING"])
            if workflow.executor_id
        }
        live_ids = heartbeats.list_live_processes(self._store) | {self._store.process_id}
        if dead_ids := sorted(executor_ids - live_ids):
            log.warning("Taking over from dead workers", extra={"workers": dead_ids})
            DBOS.recover_workflows(dead_ids)
        finished = _list_workflows(["SUCCESS", *_ABORTED_STATUSES])
        for workflow in finished:
            if workflow.status in _ABORTED_STATUSES:
                detail = "The job was aborted, since its workers kept crashing. Submit it again."
                job_id = workflow.workflow_id.partition("/")[0]
                self._runner.fail_job(job_id, OperationError(detail, "crashed"))
        if finished:
            DBOS.delete_workflows([workflow.workflow_id for workflow in finished])

    def stop(self) -> None:
        """Shut down. Jobs that do not end within `GRACE_SECONDS` stay queued for another worker."""
        with self._changed:
            self._changed.wait_for(lambda: not self._running, GRACE_SECONDS)
            self._runner.stopping.set()
            self._changed.wait_for(lambda: not self._running, GRACE_SECONDS)
        DBOS.destroy()
        self._engine.dispose()


def _list_workflows(statuses: list[str]) -> list[Any]:
    return DBOS.list_workflows(status=statuses, limit=5000, load_input=False, load_output=False)
