"""Files that are ready to be stored. Imports no database: child processes create these."""

from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from fanobound.store.ids import generate_id
from fanobound.tables.options import Reading


@dataclass(frozen=True)
class NewDataset:
    """A Parquet file and its metadata. `size` is in bytes."""

    file: Path
    """The Parquet file, in a scratch directory."""
    name: str
    row_count: int
    size: int
    schema: pa.Schema
    sha256: str
    reading: Reading | None = None
    id: str = field(default_factory=lambda: generate_id("dataset"))


@dataclass(frozen=True)
class NewChallenger:
    """The file of a saved challenger, in a scratch directory. `size` is in bytes."""

    file: Path
    size: int
    sha256: str
    description: str
    """A `ChallengerDescription` as JSON."""
    id: str = field(default_factory=lambda: generate_id("challenger"))
