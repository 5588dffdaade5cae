"""Job submission, periodic maintenance and the optional worker of one process."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from fanobound.errors import InputError
from fanobound.jobs.inputs import JobInputs
from fanobound.jobs.kinds import JobKind
from fanobound.jobs.process_pool import ProcessPool
from fanobound.jobs.queues import SHORT_QUEUE, QueueClient, QueueMessage, select_queue
from fanobound.jobs.runner import Runner
from fanobound.jobs.worker import Worker
from fanobound.schema import Request
from fanobound.store import datasets, jobs, schema
from fanobound.store.database import CONNECTION_ERRORS, Row
from fanobound.store.heartbeats import Heartbeat
from fanobound.store.ids import generate_id
from fanobound.store.records import IdempotencyRecord, hash_label
from fanobound.store.store import Store

log = logging.getLogger(__name__)

MAINTENANCE_INTERVAL = 1
PRELOAD_TIMEOUT = 3


def _start_thread(target: Callable[..., None], *args: object) -> None:
    threading.Thread(target=target, args=args, daemon=True).start()


class Engine:
    """Accepts jobs for `store`, sends heartbeats, and optionally runs a worker."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.process_pool = ProcessPool(store.settings)
        self.ready = threading.Event()
        self.listeners: list[Callable[[str], object]] = []
        """Called with the id of each job that ends in this process."""
        self._queues = store.database.retry_at_startup(lambda: QueueClient(store.database))
        self._heartbeat = Heartbeat(store)
        self._worker: Worker | None = None
        self._state_lock = threading.Lock()
        self._stopped = threading.Event()

    def submit(self, project: str, kind: JobKind, request: Request, key: str | None) -> Row:
        """Validate and queue a job and return its row, or the row under the idempotency `key`."""
        store, id = self.store, generate_id(kind.name)
        request_json = request.model_dump_json(exclude_unset=True)
        idempotency = IdempotencyRecord.from_job(key, kind.name, request_json)
        with store.database.engine.connect() as connection:
            if existing := idempotency.find_existing(connection, schema.jobs, project):
                return existing

        store.reserve.require_room()
        inputs = JobInputs(store, project, kind, request)
        tables, entry_count = inputs.build_schema_tables(), 0
        if kind.check_columns:
            self.process_pool.call(project, kind.check_columns, request, tables)
        if check := kind.select_data_check(tables):
            # A dataset that is deleted concurrently is rejected below.
            with store.scratch.create_directory() as directory, suppress(FileNotFoundError):
                task_input = inputs.fetch_task_input(id, request_json, directory)
                entry_count = self.process_pool.call(project, check, task_input)
        queue = select_queue(kind.estimate_seconds(request, tables, entry_count))
        labels = kind.build_labels(request) + [hash_label("reads", i) for i in inputs.ids]

        with store.database.begin_write(project) as connection:
            if existing := idempotency.find_existing(connection, schema.jobs, project):
                return existing
            if deleted_ids := inputs.find_deleted(connection):
                raise InputError(f"{deleted_ids.pop()} has just been deleted.", "not_found")
            if kind.needs_storage(request):
                datasets.check_quota(store, connection, project)
            values = {"id": id, "project": project, "kind": kind.name, "request": request_json}
            job = jobs.insert_job(store, connection, idempotency, labels, **values)
            runner_count = 1 if queue is SHORT_QUEUE else kind.count_runners(request)
            message = QueueMessage(id, queue.name, runner_count=runner_count)
            self._queues.enqueue_message(connection, project, message)
        if self._worker:
            self._worker.notify_queue(queue.name)
        return job

    def start(self, work: bool) -> None:
        """Start the background threads, and a worker if `work`. `ready` is set after warm-up."""
        log.info("Warming up. A first start compiles, and jobs are slower until it has")
        self.store.database.retry_at_startup(self._heartbeat.send_heartbeat)
        self._run_periodically(self._heartbeat.send_heartbeat)
        self._run_periodically(lambda: datasets.delete_orphaned_blobs(self.store))
        _start_thread(self._retry_until_success, self.process_pool.warm_up)
        _start_thread(self._finish_startup, work)

    def _finish_startup(self, work: bool) -> None:
        # A longer preload is compiling. Do not wait for it: a job compiles only what it uses.
        self.process_pool.ready.wait(PRELOAD_TIMEOUT)
        if work:
            self._retry_until_success(self._start_worker)
        self.process_pool.ready.wait()
        log.info("Ready")
        self.ready.set()

    def _start_worker(self) -> None:
        with self._state_lock:
            if not self._stopped.is_set():
                runner = Runner(self.store, self._queues, self.process_pool, self.listeners)
                self._worker = Worker(self.store, runner)
                self._run_periodically(self._worker.recover_workflows)

    def _retry_until_success(self, operation: Callable[[], None]) -> None:
        while not self._stopped.is_set():
            try:
                return operation()
            except Exception:
                if not self._stopped.is_set():
                    log.exception("Startup failed, and will be retried")
                self._stopped.wait(5)

    def _run_periodically(self, operation: Callable[[], None]) -> None:
        """Run `operation` on its own thread, so that hung storage cannot block heartbeats."""

        def run_loop() -> None:
            while not self._stopped.wait(MAINTENANCE_INTERVAL):
                try:
                    operation()
                except Exception as error:
                    log.warning(
                        "Maintenance failed", exc_info=not isinstance(error, CONNECTION_ERRORS)
                    )

        _start_thread(run_loop)

    def stop(self) -> None:
        """Stop the worker, the child processes and the heartbeat."""
        with self._state_lock:
            self._stopped.set()
        if self._worker:
            self._worker.stop()
        self.process_pool.close()
        with suppress(*CONNECTION_ERRORS):
            self._heartbeat.delete_entry()
