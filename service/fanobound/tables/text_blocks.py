"""Transcode a text file to UTF-8, and read it in blocks of whole lines."""

import codecs
import re
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fanobound.errors import InputError, LimitError

Block = tuple[bytes, int, bool]
"""Whole lines, the line number of the first, and whether they end the file."""

BLOCK_BYTES = 2 * 2**20
MAX_LINE_BYTES = 8 * 2**20
FORMAT_HINT = "Send CSV, JSON, Parquet, Excel or NetCDF."
_WIDE_ENCODINGS = [f"utf-{bits}{end}" for bits in (16, 32) for end in ("", "-le", "-be")]
_ENCODINGS = ["ascii", "utf-8", "cp1252", *_WIDE_ENCODINGS]
"""With more code pages allowed, chardet mistakes a third of Windows-1252 tables for Cyrillic."""
_DETECTION_BYTES = 16 * 2**20
_SAMPLE_BYTES = 2**17
_LAST_BLOCK_BYTES = 2**14


def build_encoding_error(encoding: str) -> InputError:
    """Return the error for a file that cannot be decoded as `encoding`."""
    message = (
        f"The file is not text in {encoding}. {FORMAT_HINT} If it is text, save it "
        "as UTF-8, or set the read option encoding, e.g. 'cp1251' or 'shift_jis'."
    )
    return InputError(message, "invalid_encoding", "encoding")


def ensure_utf8(path: Path, temp_directory: Path, encoding: str | None) -> tuple[Path, str]:
    """Return the path of a UTF-8 version with LF or CRLF line ends, and the original encoding.

    A copy is written to `temp_directory` only if `path` does not already qualify.
    """
    from chardet import detect

    with path.open("rb") as file:
        prefix = file.read(_DETECTION_BYTES + 1)
    detected = detect(prefix, max_bytes=_DETECTION_BYTES, include_encodings=_ENCODINGS)
    if not re.match("text/|.*octet-stream", mime_type := str(detected["mime_type"])):
        raise InputError(f"The file is {mime_type}. {FORMAT_HINT}", "unsupported_format")
    encoding = encoding or (detected["encoding"] or "ascii").replace("ascii", "utf-8")
    if encoding == "utf-8" and not re.search(rb"\r[^\n]", prefix[:_SAMPLE_BYTES]):
        return path, encoding
    copy = temp_directory / "utf-8"
    try:
        with path.open(encoding=encoding) as text, copy.open("w", encoding="utf-8") as output:
            shutil.copyfileobj(text, output)
    except (ValueError, LookupError):
        raise build_encoding_error(repr(encoding)) from None
    return copy, codecs.lookup(encoding).name


def read_head(path: Path, min_lines: int, max_lines: int) -> str:
    """Return enough lines to pass any preamble, but few of a very wide table."""
    lines: list[bytes] = []
    with path.open("rb") as file:
        while len(lines) < max_lines and (line := _read_line(file)):
            lines.append(line)
            if line.startswith(b"#"):
                min_lines += 1
            elif len(lines) >= min_lines + 200 * (file.tell() < _SAMPLE_BYTES):
                break
    return b"".join(lines).decode("utf-8-sig")


def iter_blocks(path: Path, skip_lines: int, size: int, *, quoted: bool) -> Iterator[Block]:
    """Yield blocks of about `size` bytes after `skip_lines` lines. The last block is short.

    If `quoted`, no block ends inside a quoted field.
    """
    end, line, is_last = path.stat().st_size, skip_lines + 1, False
    with path.open("rb") as file:
        start = sum(map(len, islice(file, skip_lines)))
        while not is_last:
            file.seek(start)
            before_last = end - start - _LAST_BLOCK_BYTES
            text = file.read(min(size, before_last) if before_last > 0 else -1) + _read_line(file)
            if quoted and b'"' in text and count_byte(text, b'"') % 2:
                # A lone quote, as in 5", opens nothing, so the search for a closing one is bounded.
                lines = file.readlines(_SAMPLE_BYTES)
                closing = next((i for i in range(len(lines)) if lines[i].count(b'"') % 2), -1)
                text += b"".join(lines[: closing + 1])
            start += len(text)
            yield text, line, (is_last := start >= end)
            line += count_byte(text, b"\n")


def count_byte(block: bytes, byte: bytes) -> int:
    """Return the number of occurrences of `byte`, several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(byte)))


def _read_line(file: BinaryIO) -> bytes:
    if len(line := file.readline(MAX_LINE_BYTES + 1)) > MAX_LINE_BYTES:
        raise LimitError(f"A line is past the limit of {MAX_LINE_BYTES:,} bytes. Is this a table?")
    return line
