"""The ids of datasets, jobs, keys and processes."""

import secrets
import time

ID_PATTERN = r"^[a-z]+_[0-9a-f]{24}$"


def generate_id(kind: str) -> str:
    """Return a new id with the prefix `kind`.

    Ids of one kind sort by creation time, so an id is also a pagination cursor.
    """
    return f"{kind}_{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"
