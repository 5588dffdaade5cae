"""Runs a job from its queue message to its stored result. Idempotent after a crash at any step."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace

from fanobound.jobs import tasks
from fanobound.jobs.inputs import JobInputs
from fanobound.jobs.kinds import KINDS
from fanobound.jobs.process_pool import ChildCrashError, ChildProcess, ProcessPool
from fanobound.jobs.queues import QueueClient, QueueMessage
from fanobound.jobs.tasks import TaskInput, TaskOutput
from fanobound.problems import StorageError, convert_to_problem
from fanobound.store import challengers, datasets, jobs, listings, parts
from fanobound.store.database import CONNECTION_ERRORS, Row
from fanobound.store.records import IdempotencyRecord
from fanobound.store.store import Store

log = logging.getLogger(__name__)

MAX_CRASHES = 3
"""The number of child crashes after which a job fails."""
STORAGE_TIMEOUT = 600
"""Seconds that a job waits for blob storage. Finite, since this worker may be misconfigured."""
POLL_INTERVAL = 0.25


class WorkerShutdown(BaseException):
    """Not an `Exception`, so that DBOS records no outcome and another worker takes the message."""


class _NoWorkLeft(Exception):
    """The job was cancelled or deleted, or its remaining parts belong to other runners."""


class Runner:
    """Runs jobs in `pool`, and calls each of `listeners` with the id of a job that ends."""

    def __init__(
        self,
        store: Store,
        queues: QueueClient,
        pool: ProcessPool,
        listeners: list[Callable[[str], object]],
    ) -> None:
        self.stopping = threading.Event()
        self._store, self._queues, self._pool, self._listeners = store, queues, pool, listeners

    def run(self, message: QueueMessage) -> None:
        """Retry the job until it has ended. While the database is down, even a failure waits."""
        store, job_id = self._store, message.job_id
        output, crash_count, storage_deadline = None, 0, math.inf
        failure: Exception | None = None
        with ExitStack() as scratch:
            while True:
                try:
                    if failure:
                        return self.fail_job(job_id, failure)
                    if not (job := jobs.start_job(store, job_id)):
                        return None
                    output = output or self._compute_output(job, message, scratch)
                    # Storing moves the output's files, so check first that it can succeed.
                    if output.datasets and jobs.filter_unfinished(store, job_id):
                        store.blobs.check_access()
                    pending, output = output, None if output.datasets else output
                    return self._store_output(job, pending)
                except _NoWorkLeft:
                    return None
                except CONNECTION_ERRORS:
                    log.warning("The database cannot be reached", extra={"job": job_id})
                except StorageError as error:
                    log.warning(f"The storage cannot be reached. {error}", extra={"job": job_id})
                    storage_deadline = min(storage_deadline, time.monotonic() + STORAGE_TIMEOUT)
                    failure = error if time.monotonic() > storage_deadline else None
                except ChildCrashError as error:
                    crash_count += 1
                    failure = error if crash_count == MAX_CRASHES else None
                except Exception as error:
                    if failure:
                        raise
                    failure = error
                    self._wait_or_stop(0)
                    continue
                self._wait_or_stop(1)

    def fail_job(self, job_id: str, error: Exception) -> None:
        """Mark the job as failed with `error`, unless it has already ended."""
        problem = convert_to_problem(error)
        if jobs.fail_job(self._store, job_id, problem):
            self._notify_listeners(job_id, "failed", error if problem.status >= 500 else None)

    def _compute_output(self, job: Row, message: QueueMessage, scratch: ExitStack) -> TaskOutput:
        store, kind, is_split = self._store, KINDS[job.kind], message.runner_count > 1
        if is_split and not self._join_job(job.project, message):
            raise _NoWorkLeft
        inputs = JobInputs(store, job.project, kind, kind.request.model_validate_json(job.request))
        scratch.close()
        directory = scratch.enter_context(store.scratch.create_directory())
        task_input = inputs.fetch_task_input(job.id, job.request, directory)
        with self._pool.acquire_process(job.project) as child:
            child.on_progress = self._build_progress_callback(job.id)
            if is_split:
                return self._run_parts(child, task_input, message)
            return child.call(kind.task, task_input)

    def _join_job(self, project: str, message: QueueMessage) -> bool:
        """Return whether this runner has work. If parts are unclaimed, enqueue another runner."""
        states = parts.list_part_states(self._store, message.job_id)
        has_unclaimed = not states or any(part.runner is None for part in states)
        next_message = replace(message, runner_index=message.runner_index + 1)
        if has_unclaimed and next_message.runner_index < message.runner_count:
            with self._store.database.begin_write() as connection:
                self._queues.enqueue_message(connection, project, next_message)
        return has_unclaimed or any(part.runner == message.runner_index for part in states)

    def _run_parts(
        self, child: ChildProcess, task_input: TaskInput, message: QueueMessage
    ) -> TaskOutput:
        """Run parts until none is left. The runner that completes the last one merges them."""
        store, job_id = self._store, message.job_id
        parts.create_parts(store, job_id, child.call(tasks.count_audit_parts, task_input))
        while (number := parts.claim_part(store, job_id, message.runner_index)) is not None:
            seconds = [part.seconds for part in parts.list_part_states(store, job_id)]
            if not seconds:
                raise _NoWorkLeft
            durations, part_count = [s for s in seconds if s is not None], len(seconds)
            child.seconds_left = store.settings.job_seconds - sum(durations)
            child.on_progress = self._build_progress_callback(job_id, len(durations), part_count)
            start = time.monotonic()
            output = child.call(tasks.run_audit_part, task_input, number, part_count)
            parts.complete_part(store, job_id, number, output, time.monotonic() - start)
            jobs.update_progress(store, job_id, (len(durations) + 1) / part_count)
            self._wait_or_stop(0)
        if not (outputs := parts.get_outputs(store, job_id)):
            raise _NoWorkLeft
        return child.call(tasks.join_audit_parts, task_input, outputs)

    def _build_progress_callback(
        self, job_id: str, done_count: int = 0, part_count: int = 1
    ) -> Callable[[float], None]:
        """Return a callback that stores the job's progress, and raises if it is cancelled."""
        next_poll = time.monotonic() + POLL_INTERVAL

        def on_progress(fraction: float) -> None:
            nonlocal next_poll
            self._wait_or_stop(0)
            if time.monotonic() >= next_poll:
                with suppress(*CONNECTION_ERRORS):
                    if not jobs.filter_unfinished(self._store, job_id):
                        raise _NoWorkLeft
                    jobs.update_progress(self._store, job_id, (done_count + fraction) / part_count)
                next_poll = time.monotonic() + POLL_INTERVAL

        return on_progress

    def _store_output(self, job: Row, output: TaskOutput) -> None:
        """Store the result and the files that it refers to in one transaction."""
        store = self._store
        values = {"result": output.result, "headline": output.headline, "gate": output.gate}
        with (
            datasets.stage_blobs(store, [*output.datasets, *output.challengers]),
            store.database.begin_write(job.project) as connection,
        ):
            if not jobs.end_job(connection, job.id, "succeeded", progress=1, **values):
                raise _NoWorkLeft
            listings.insert_verdicts(connection, job.id, output.models)
            for new_dataset in output.datasets:
                datasets.insert_dataset(
                    store, connection, job.project, new_dataset, IdempotencyRecord()
                )
            for new_challenger in output.challengers:
                challengers.insert_challenger(store, connection, job, new_challenger)
        self._notify_listeners(job.id, "succeeded")

    def _notify_listeners(self, job_id: str, status: str, cause: Exception | None = None) -> None:
        for listener in self._listeners:
            listener(job_id)
        level = logging.ERROR if cause else logging.INFO
        log.log(level, "Job ended", exc_info=cause, extra={"job": job_id, "status": status})

    def _wait_or_stop(self, seconds: float) -> None:
        if self.stopping.wait(seconds):
            raise WorkerShutdown
