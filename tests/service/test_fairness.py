"""One project's load does not delay another project."""

import threading

import anyio
import psutil

from fanobound.jobs.process_pool import LOW_PRIORITY
from fanobound_api.project_limiter import ProjectLimiter
from support.calls import KOLMOGOROV, LONG_SIMULATION, expect_success, fetch_all_items, wait_for_job

MEDIUM = LONG_SIMULATION | {"duration": 1500}


def test_idle_project_bypasses_queue_and_gets_cpu_priority(empty_deployment):
    first, second = empty_deployment.create_key("busy"), empty_deployment.create_key("idle")
    with (
        empty_deployment.create_server() as server,
        server.client(first) as busy,
        server.client(second) as idle,
    ):

        def count_low_priority():
            children = psutil.Process(server.process.pid).children(recursive=True)
            return sum(child.nice() == LOW_PRIORITY for child in children)

        backlog = [expect_success(busy.post(KOLMOGOROV, json=LONG_SIMULATION)) for _ in range(5)]
        for job in (backlog[0], expect_success(busy.post(KOLMOGOROV, json=MEDIUM))):
            wait_for_job(busy, KOLMOGOROV, job, lambda job: job["progress"] > 0)
        assert count_low_priority() == 0

        job = expect_success(idle.post(KOLMOGOROV, json=LONG_SIMULATION))
        wait_for_job(idle, KOLMOGOROV, job, lambda job: job["progress"] > 0)
        assert len(fetch_all_items(busy, KOLMOGOROV, status="queued")) == 4
        assert count_low_priority() == 2


def test_idle_project_bypasses_queued_uploads():
    limiter, release, started = ProjectLimiter(quota=2), threading.Event(), []

    def block_upload():
        started.append("busy")
        release.wait(60)

    async def run_uploads():
        async with anyio.create_task_group() as tasks:
            for _ in range(20):
                tasks.start_soon(limiter.run_in_thread, "busy", block_upload)
            while len(started) < 2:
                await anyio.sleep(0.01)
            await limiter.run_in_thread("idle", started.append, "idle")
            release.set()

    anyio.run(run_uploads)
    assert started == ["busy"] * 2 + ["idle"] + ["busy"] * 18
