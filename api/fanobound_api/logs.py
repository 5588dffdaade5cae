"""Logs: a line of JSON for each event, or plain text on a terminal."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_RECORD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class _LineFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            name: value for name, value in vars(record).items() if name not in _RECORD_ATTRIBUTES
        }
        if id := request_id.get():
            fields["request_id"] = id
        traceback = self.formatException(record.exc_info) if record.exc_info else None
        timestamp = datetime.fromtimestamp(record.created, UTC)
        if sys.stderr.isatty():
            pairs = "".join(f" {name}={value!r}" for name, value in fields.items())
            line = f"{timestamp.astimezone():%X} {record.getMessage()}{pairs}"
            return f"{line}\n{traceback}" if traceback else line
        standard_fields = {
            "time": timestamp.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        return json.dumps(
            standard_fields | fields | ({"exception": traceback} if traceback else {}), default=str
        )


def configure_logs() -> None:
    """Send logs to stderr: INFO and above for fanobound, WARNING and above for libraries."""
    handler = logging.StreamHandler()
    handler.setFormatter(_LineFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package in ("fanobound", "fanobound_api"):
        logging.getLogger(package).setLevel(logging.INFO)
    # DBOS adds a handler of its own unless its logger has one.
    logging.getLogger("dbos").addHandler(logging.NullHandler())
