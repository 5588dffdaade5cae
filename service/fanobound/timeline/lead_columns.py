"""Parsing of a column of leads: numbers, durations or text."""

import re

import numpy as np
import pyarrow as pa

from fanobound.errors import InputError, LimitError
from fanobound.spec.fields import MAX_HORIZONS
from fanobound.spec.leads import Duration, parse_lead, parse_unit
from fanobound.tables.table import Table
from fanobound.tables.values import read_category_column


def read_leads(table: Table, name: str, unit: str | None) -> tuple[np.ndarray, list[Duration]]:
    """Return each row's lead index (-1 if missing), and the distinct leads of column `name`.

    `unit` is the unit of plain numbers in the column, such as `h`. Durations have their own.
    """
    if pa.types.is_duration(table.get_type(name)) or pa.types.is_time(table.get_type(name)):
        kind = pa.time64 if pa.types.is_time(table.get_type(name)) else pa.duration
        micros = table.read_column(name).cast(kind("us"), safe=False).cast(pa.int64())
        table, unit = table.to_single_column(name, micros), "us"
    codes, levels = read_category_column(table, name)
    if len(levels) > MAX_HORIZONS:
        message = f"Column {name!r} has {len(levels):,} distinct leads"
        raise LimitError(f"{message}; the limit is {MAX_HORIZONS}.")

    def parse_level(text: str) -> Duration:
        try:
            if re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", text):
                return parse_unit(unit or "1").multiply_by(float(text))
            return parse_lead(text.removeprefix("+"))
        except ValueError as error:
            message = f"Column {name!r} should hold leads. {error}"
            raise InputError(message, "invalid_duration") from None

    return codes, [parse_level(level) for level in levels]
