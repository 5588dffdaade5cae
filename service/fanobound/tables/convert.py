"""Convert any supported file to typed Parquet."""

import shutil
import tempfile
from pathlib import Path

from fanobound.errors import InputError
from fanobound.schema import Diagnostic
from fanobound.tables.columnar import is_canonical_parquet, iter_parquet_batches, read_parquet
from fanobound.tables.delimited import read_text
from fanobound.tables.detection import decompress_file, detect_binary_format, detect_text_format
from fanobound.tables.json_documents import read_json
from fanobound.tables.options import Reading, ReadLimits, ReadOptions
from fanobound.tables.source import NO_ROWS
from fanobound.tables.text_blocks import build_encoding_error, ensure_utf8
from fanobound.tables.workbooks import read_workbook
from fanobound.tables.writing import write_typed

_ENCODING_NOTE = "The text was read as {}. If names look wrong, set the option encoding."


def convert_to_parquet(
    source: Path, target: Path, *, name: str, options: ReadOptions, limits: ReadLimits
) -> Reading:
    """Write `source` as Parquet at `target`, atomically, and return how it was read.

    `name` is the original file name, used only as a hint of the format.
    """
    limits.enforce_limit("upload_bytes", source.stat().st_size)
    with tempfile.TemporaryDirectory(dir=target.parent) as directory:
        output = Path(directory, "typed.parquet")
        path, compression = decompress_file(source, output.parent, limits)
        try:
            reading = _convert_decompressed(path, output, name, options, limits)
        except UnicodeDecodeError:
            raise build_encoding_error("one encoding throughout") from None
        output.replace(target)
    reading.compression = compression
    return reading


def _convert_decompressed(
    path: Path, target: Path, name: str, options: ReadOptions, limits: ReadLimits
) -> Reading:
    match options.format or detect_binary_format(path):
        case "parquet":
            if is_canonical_parquet(path, limits) and not options.parses_text:
                if not sum(batch.num_rows for batch in iter_parquet_batches(path, limits)):
                    raise InputError(NO_ROWS, "no_rows")
                shutil.copyfile(path, target)
                return Reading(format="parquet")
            source = read_parquet(path, limits)
        case "netcdf":
            from fanobound.tables.netcdf import convert_netcdf

            return convert_netcdf(path, target, options, limits)
        case "excel":
            source = read_workbook(path, options, limits)
        case _:
            path, encoding = ensure_utf8(path, target.parent, options.encoding)
            is_json = (options.format or detect_text_format(path, name)) == "json"
            source = (read_json if is_json else read_text)(path, options, limits)
            source.reading.encoding = encoding
            if encoding != "utf-8" and not options.encoding:
                message = _ENCODING_NOTE.format(encoding.replace("cp", "Windows-"))
                note = Diagnostic(message, "encoding_assumed", "encoding")
                source.reading.diagnostics.append(note)
    return write_typed(source, target, options, limits)
