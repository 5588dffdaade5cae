"""Read options, read limits and the record of how a file was read. Imports no heavy library."""

from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field

from fanobound.errors import LimitError
from fanobound.schema import Request, ResultWithNotes

Format = Literal["text", "json", "parquet", "excel", "netcdf"]
ExportFormat = Literal["parquet", "csv", "json"]
DateOrder = Literal["dmy", "mdy", "ymd"]


def _validate_time_zone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError(f"{name!r} is not a time zone. Write a name such as 'Europe/Helsinki'.")
    return name


TimeZone = Annotated[str, Field(max_length=64), AfterValidator(_validate_time_zone)]


class ReadOptions(Request):
    """Options that resolve ambiguities in a file. None is needed until an error names it."""

    format: Format | None = None
    """The file format. By default it is detected from the content."""
    encoding: str | None = Field(default=None, max_length=40)
    """The encoding of a text file, such as "cp1251". By default Unicode or Windows-1252."""
    separator: str | None = Field(default=None, pattern=r"^(tab|space|[\t -!#-~])$")
    """One character, "tab", or "space" for any run of blanks."""
    header_line: int | None = Field(default=None, ge=0, le=1000)
    """The line, or the sheet's row, that names the columns, counted from 1. 0 means no header."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. The other one then groups thousands."""
    date_order: DateOrder | None = None
    """The order of day, month and year in dates such as 01/02/2024."""
    timezone: TimeZone | None = None
    """The time zone, such as "UTC", of naive times in a column that also has zoned times."""
    time_format: str | None = Field(default=None, max_length=100, pattern="%[Yy]|%G")
    """How times are written, in the codes of `strptime`, such as "%Y-%j %H%M"."""
    text_columns: str | None = None
    """Columns to keep as they are written, separated by commas."""
    sheet: str | None = None
    """The workbook's sheet, the JSON key or the NetCDF group that holds the table."""
    variables: str | None = None
    """The NetCDF variables to read, separated by commas."""

    @property
    def parses_text(self) -> bool:
        """Whether text is parsed as numbers and times even in a format that has types."""
        return bool(self.decimal or self.date_order or self.timezone or self.time_format)


class Reading(ResultWithNotes):
    """How a file was read. Fields that do not apply to its format are null.

    The notes list skipped lines, and columns that were renamed, converted or kept as text.
    """

    format: Format
    compression: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header_line: int | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None


class ReadLimits(Request):
    """Limits on an input file. Exceeding one raises `LimitError`."""

    upload_bytes: int = Field(default=16 * 2**30, gt=0)
    decompressed_bytes: int = Field(default=64 * 2**30, gt=0)
    document_bytes: int = Field(default=256 * 2**20, gt=0)
    """For input that is held in memory: a JSON document or a decompressed workbook."""
    rows: int = Field(default=1_000_000_000, gt=0)
    columns: int = Field(default=5_000, gt=0)
    nesting: int = Field(default=32, gt=0)
    """The maximum nesting depth of JSON."""

    def enforce_limit(self, limit: str, amount: int) -> None:
        """Raise `LimitError` if `amount` exceeds the field named `limit`."""
        if amount > (maximum := getattr(self, limit)):
            advice = _UNITS_AND_ADVICE[limit]
            raise LimitError(f"The file is past the limit of {maximum:,} {advice}")


_UNITS_AND_ADVICE = {
    "upload_bytes": "bytes. Send it as Parquet or gzip, or with fewer columns.",
    "decompressed_bytes": "bytes once decompressed. Leave out some rows or columns.",
    "document_bytes": "bytes for a JSON document or an unpacked workbook. Save it as Parquet, CSV "
    "or JSON Lines, which are read in chunks.",
    "rows": "rows. Split it by series or by period.",
    "columns": "columns. Leave out those that are not needed.",
    "nesting": "levels of nesting. Send a list of flat records.",
}
