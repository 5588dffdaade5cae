"""Process liveness. Each process increments a counter, so no two clocks are ever compared."""

import time

import sqlalchemy as sa

from fanobound.store.schema import processes
from fanobound.store.store import Store


class Heartbeat:
    """This process's entry in the `processes` table."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._first_seen: dict[tuple[str, int], float] = {}

    def send_heartbeat(self) -> None:
        """Increment this process's counter, and delete the entries of dead processes."""
        database, process_id = self._store.database, self._store.process_id
        # Reset if the database is down, since no other process could send a heartbeat either.
        first_seen, self._first_seen = self._first_seen, {}
        beats = processes.c.beats + 1
        if not database.write(processes.update().filter_by(id=process_id).values(beats=beats)):
            database.write(processes.insert().values(id=process_id, beats=0))
        self._store.scratch.update_mtime()
        dead_ids, now = self._store.scratch.remove_abandoned(), time.monotonic()
        for id, beat_count in database.fetch_rows(sa.select(processes.c.id, processes.c.beats)):
            self._first_seen[id, beat_count] = since = first_seen.get((id, beat_count), now)
            if id in dead_ids or now - since > self._store.settings.heartbeat_timeout:
                database.write(processes.delete().filter_by(id=id, beats=beat_count))

    def delete_entry(self) -> None:
        self._store.database.write(processes.delete().filter_by(id=self._store.process_id))


def list_live_processes(store: Store) -> set[str]:
    """Return the ids of the live processes."""
    return {row.id for row in store.database.fetch_rows(sa.select(processes.c.id))}
