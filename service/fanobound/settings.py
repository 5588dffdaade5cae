"""The service's configuration."""

from pathlib import Path

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from fanobound.runtime import machine
from fanobound.tables.options import ReadLimits


class Settings(BaseSettings):
    """Each field is read from the environment variable FANOBOUND_<NAME>."""

    model_config = SettingsConfigDict(
        env_prefix="FANOBOUND_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        hide_input_in_errors=True,
        frozen=True,
    )

    data_dir: Path = Path("fanobound-data")
    """Holds scratch files, and the database and datasets unless their URLs are set."""
    database_url: SecretStr | None = None
    blob_url: str | None = Field(default=None, pattern=r"^s3://")

    max_queued_jobs: PositiveInt = 1000
    """The maximum number of unfinished jobs in one project."""
    max_storage: ByteSize = ByteSize(100 * 10**9)
    """The maximum total size of one project's datasets and challengers."""
    job_seconds: PositiveFloat = 24 * 3600
    job_memory: ByteSize = ByteSize(machine.get_memory_bytes() * 3 // 4)
    read: ReadLimits = ReadLimits()
    idle_seconds: PositiveFloat = 30
    """The read timeout of a request body."""

    heartbeat_timeout: PositiveFloat = 30
    """Seconds without a heartbeat before a process counts as dead and its jobs are requeued."""
