"""Real `fanobound serve` and `fanobound worker` processes on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

import httpx2

PROGRAM = Path(sys.executable).with_name("fanobound")
STARTUP_TIMEOUT = 900
"""Long enough for a first start, which compiles."""


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def build_environment(settings):
    """Return the environment with `settings`, without the caller's service or cloud settings."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name == "FANOBOUND_THREADS" or not name.startswith(("FANOBOUND_", "AWS_", "DBOS"))
    }
    # Without credentials, an S3 client would query the cloud's metadata endpoint.
    inherited |= {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_METADATA_ENDPOINT": "http://127.0.0.1:1",
    }
    return inherited | {name: str(value) for name, value in settings.items()}


def wait_until(condition, timeout=120):
    """Poll `condition` until it is truthy and return its value, or raise `TimeoutError`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still false after {timeout} s: {condition}")
        time.sleep(0.05)
    return value


class Process:
    """A `fanobound` process that can be killed and restarted with the same arguments."""

    def __init__(self, data_dir, *arguments, **settings):
        self.data_dir = Path(data_dir)
        self.command = [PROGRAM, *arguments, "--data-dir", data_dir]
        self.settings = settings
        self._log = TemporaryFile("a+b")  # noqa: SIM115

    def start(self, until="Ready"):
        """Start the process, and return once it has logged the message `until`."""
        log_offset = len(self.log)
        self.process = subprocess.Popen(
            self.command,
            env=build_environment(self.settings),
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )
        if until:
            self.wait_for(until, log_offset)
        return self

    def wait_for(self, message, log_offset=0):
        def has_logged():
            assert self.process.poll() is None, f"The process ended:\n{self.log}"
            return f'"message": "{message}' in self.log[log_offset:]

        wait_until(has_logged, STARTUP_TIMEOUT)

    @property
    def log(self):
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def kill(self):
        """Kill only the main process: its children must detect that themselves."""
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        for line in self.log.splitlines():
            if '"level": "info"' not in line:
                print(line, file=sys.stderr)
        self._log.close()


class Server(Process):
    def __init__(self, data_dir, *arguments, **settings):
        port = find_free_port()
        super().__init__(data_dir, "serve", "--port", str(port), *arguments, **settings)
        self.url = f"http://127.0.0.1:{port}"

    def client(self, key=None, **options):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        options = {"timeout": 300, "trust_env": False} | options
        return httpx2.Client(base_url=self.url, headers=headers, **options)


@contextmanager
def run_server(data_dir, *arguments, **settings):
    """Yield a ready `Server`. `settings` are environment variables."""
    with Server(data_dir, *arguments, **settings) as server:
        yield server
