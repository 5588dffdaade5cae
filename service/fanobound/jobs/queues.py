"""The durable queues. Each project has a partition, and DBOS schedules partitions fairly."""

import math
from dataclasses import astuple, dataclass

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from fanobound.store.database import Database

APPLICATION = "fanobound"
VERSION = "1"
"""DBOS runs only workflows of its own version, so a new release must keep this one."""
WORKFLOW = "run"
ARGUMENT_NAMES = ("job", "lane", "runner", "runners")
"""The stored names of `QueueMessage`'s fields. Queued jobs hold them, so they must not change."""


@dataclass(frozen=True)
class QueueConfig:
    """A queue for jobs estimated at up to `max_seconds`, so short jobs never wait for long ones."""

    name: str
    max_seconds: float
    project_concurrency: int
    """A worker's maximum of concurrent jobs for one project. Its total maximum is twice that."""
    poll_seconds: float = 0.5


SHORT_QUEUE = QueueConfig("short", 2, 4, poll_seconds=0.1)
QUEUES = (SHORT_QUEUE, QueueConfig("medium", 60, 1), QueueConfig("long", math.inf, 1))


@dataclass(frozen=True)
class QueueMessage:
    """One runner's assignment to a job. A long audit has a message for each runner."""

    job_id: str
    queue_name: str
    runner_index: int = 0
    runner_count: int = 1

    @property
    def id(self) -> str:
        return f"{self.job_id}/{self.runner_index}"


class QueueClient:
    """A DBOS client with the queues registered."""

    def __init__(self, database: Database) -> None:
        DBOS.migrate(database.url.render_as_string(hide_password=False))
        self._client = DBOSClient(
            system_database_engine=database.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
        )
        for queue in QUEUES:
            self._client.register_queue(
                queue.name,
                worker_concurrency=2 * queue.project_concurrency,
                partition_worker_concurrency=queue.project_concurrency,
                polling_interval_sec=queue.poll_seconds,
            )

    def enqueue_message(
        self, connection: sa.Connection, project: str, message: QueueMessage
    ) -> None:
        """Enqueue `message` in the transaction of `connection`, unless its id is already queued."""
        options: EnqueueOptions = {
            "workflow_name": WORKFLOW,
            "workflow_id": message.id,
            "queue_name": message.queue_name,
            "queue_partition_key": project,
            "app_version": VERSION,
        }
        arguments = dict(zip(ARGUMENT_NAMES, astuple(message), strict=True))
        self._client.enqueue_in_transaction(connection, options, **arguments)


def select_queue(seconds: float) -> QueueConfig:
    """Return the queue for a job with an estimated run time of `seconds`."""
    return next(queue for queue in QUEUES if seconds <= queue.max_seconds)
