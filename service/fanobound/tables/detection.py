"""Detect a file's compression and format from its first bytes, and select a table within it."""

import bz2
import gzip
import lzma
import re
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pyarrow as pa

from fanobound.errors import InputError, format_list
from fanobound.tables.options import Format, ReadLimits
from fanobound.tables.source import NO_ROWS, wrap_errors
from fanobound.tables.text_blocks import FORMAT_HINT

_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh\d1AY": "bzip2",
    rb"\xfd7zXZ": "xz",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"PK\x03\x04": "zip",
}
_FORMATS = {
    rb"PAR1[\0-\x1f]": "parquet",
    rb"CDF[\x01\x02\x05]|\x89HDF": "netcdf",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
}
# Formats that could pass for text, or that forecasters are likely to try.
_UNSUPPORTED_FORMATS = {
    rb"GRIB..[\0-\xff][\x01\x02]": "GRIB",
    rb"(?i)\s*<(\?xml|!doctype|html)": "HTML or XML",
    rb"version https://git-lfs": "a Git LFS pointer",
}
# A title such as "[Station 4]" starts with a bracket too.
_JSON = rb'(\xef\xbb\xbf)?(\s|//[^\n]*\n|```\w*)*+(\{\s*["}]|\[\s*([\[{"\]]|[-\d.e]+\s*,|null))'


def detect_binary_format(path: Path) -> Format | None:
    """Return the binary format of `path`, or None. Raise for a known unsupported format."""
    if description := _match_signature(path, _UNSUPPORTED_FORMATS):
        raise InputError(f"The file is {description}. {FORMAT_HINT}", "unsupported_format")
    return _match_signature(path, _FORMATS)


def detect_text_format(path: Path, name: str) -> Format:
    """Return "json" or "text", from the content of `path` and the file `name`."""
    is_named_json = re.search(r"(?i)\.(nd)?jsonl?(\.\w+)?$", name)
    return _match_signature(path, {_JSON: "json", rb"\s*[\[{]": is_named_json and "json"}) or "text"


def select_table(sheet: str | None, names: Collection[str], likely: list[str]) -> str:
    """Return the requested `sheet` (or JSON key, or NetCDF group), or the only `likely` one."""
    if (name := likely[0] if sheet is None and len(likely) == 1 else sheet) in names:
        return str(name)
    if not names:
        raise InputError(NO_ROWS, "no_rows")
    message = f"The file has tables at {format_list(map(repr, names), 20)}. Set the option sheet."
    raise InputError(message, "multiple_tables" if sheet is None else "unknown_sheet", "sheet")


def decompress_file(path: Path, directory: Path, limits: ReadLimits) -> tuple[Path, str | None]:
    """Return the decompressed file, in `directory`, and its compression, or `path` and None."""
    compression = _match_signature(path, _COMPRESSIONS)
    with wrap_errors(f"The {compression} file is damaged, truncated or encrypted."):
        if not (stream := compression and _open_compressed(path, compression)):
            return path, None
        with stream, (directory / "unpacked").open("wb") as output:
            while chunk := stream.read(2**20):
                limits.enforce_limit("decompressed_bytes", output.tell() + len(chunk))
                output.write(chunk)
    return directory / "unpacked", compression


def _open_compressed(path: Path, compression: str) -> Any:
    """Return a stream of the decompressed content, or None for a workbook (also a zip file)."""
    if compression == "zstd":
        return pa.input_stream(path, "zstd")
    if compression != "zip":
        return {"gzip": gzip, "bzip2": bz2, "xz": lzma}[compression].open(path)
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MAC)", name)]
        if {"[Content_Types].xml", "mimetype"} & set(names):
            return None
        if len(names) != 1:
            raise InputError(f"The zip file holds {len(names)} files. Send one.", "multiple_files")
        return archive.open(names[0])


def _match_signature(path: Path, signatures: dict[bytes, Any]) -> Any:
    """Return the value of the first regex in `signatures` that the file starts with, or None."""
    with path.open("rb") as file:
        prefix = file.read(4096)
    return next((signatures[regex] for regex in signatures if re.match(regex, prefix, re.S)), None)
