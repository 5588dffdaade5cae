"""The parts of a long audit. Runners claim them one at a time; completed ones survive a crash."""

from importlib.metadata import version

import sqlalchemy as sa

from fanobound.store.database import Row
from fanobound.store.jobs import check_result_size
from fanobound.store.schema import jobs, parts
from fanobound.store.store import Store

VERSION = version("fanobound")


def create_parts(store: Store, job: str, part_count: int) -> None:
    """Create `part_count` parts of `job`, unless they exist or the job has ended.

    Parts of another fanobound version are replaced, so that a result never mixes two versions.
    """
    with store.database.begin_write(job) as connection:
        running = sa.select(jobs.c.id).filter_by(id=job, status="running").with_for_update()
        existing = sa.select(parts.c.number).filter_by(job=job, version=VERSION).limit(1)
        if connection.scalar(running) and not connection.execute(existing).first():
            connection.execute(parts.delete().filter_by(job=job))
            statement = parts.insert().values(job=job, version=VERSION)
            connection.execute(statement, [{"number": number} for number in range(part_count)])


def claim_part(store: Store, job: str, runner_index: int) -> int | None:
    """Return the number of this runner's interrupted part, else of the first free one, or None."""
    is_claimable = (parts.c.runner == runner_index) | parts.c.runner.is_(None)
    first_number = sa.select(sa.func.min(parts.c.number)).where(
        is_claimable, parts.c.seconds.is_(None)
    )
    with store.database.begin_write(job) as connection:
        number = connection.scalar(first_number.where(parts.c.job == job))
        part = parts.update().filter_by(job=job, number=number)
        connection.execute(part.values(runner=runner_index))
    return number


def complete_part(store: Store, job: str, number: int, output: str, seconds: float) -> None:
    """Store the JSON `output` of part `number` and its run time in `seconds`."""
    part = parts.update().filter_by(job=job, number=number)
    store.database.write(part.values(output=check_result_size(output), seconds=seconds))


def list_part_states(store: Store, job: str) -> list[Row]:
    """Return each part's `runner` and `seconds`, which is None until the part is complete."""
    return store.database.fetch_rows(sa.select(parts.c.runner, parts.c.seconds).filter_by(job=job))


def get_outputs(store: Store, job: str) -> list[str] | None:
    """Return the outputs of all parts in order, or None if any is incomplete."""
    query = sa.select(parts.c.output).filter_by(job=job).order_by(parts.c.number)
    part_outputs = [row.output for row in store.database.fetch_rows(query)]
    return part_outputs if part_outputs and all(part_outputs) else None
