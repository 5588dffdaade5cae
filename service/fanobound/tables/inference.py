"""Infer each text column's value format from all its values, one chunk at a time."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fanobound.errors import InputError, assign_field, make_unknown_column_error
from fanobound.schema import Diagnostic
from fanobound.tables.datetime_parsing import INTERVAL
from fanobound.tables.options import Reading, ReadOptions
from fanobound.tables.source import Columns, quote_value
from fanobound.tables.table import KEPT_AS_TEXT, is_text
from fanobound.tables.value_formats import TEXT, Cells, ValueFormat, list_formats


@dataclass(frozen=True)
class TypeCandidates:
    """The value formats that no value of a column has ruled out. The first is in use."""

    remaining: tuple[ValueFormat, ...]
    conflicts: tuple[tuple[ValueFormat, str], ...] = ()
    """Alternatives that also fit, each with a value that it parses differently."""
    note: Diagnostic | None = None
    """Its message continues a sentence that starts with the column's name."""
    extremes: tuple[tuple[float, str], ...] = ()
    """The minimum and maximum of a float column, each with its source text."""

    @property
    def format(self) -> ValueFormat:
        return self.remaining[0]

    @property
    def alternatives(self) -> list[ValueFormat]:
        """The remaining formats that differ from the first only in their convention."""
        family = self.format.convention and self.format.family
        return [fmt for fmt in self.remaining[1:] if fmt.convention and fmt.family == family]

    def parse_cells(self, cells: Cells) -> tuple[pa.Array, "TypeCandidates"]:
        """Return the values of one chunk, and the candidates that this chunk leaves."""
        remaining = list(self.remaining)
        while (values := remaining[0].parse_cells(cells)) is None:
            del remaining[0]
        conflicts = []
        for alternative in TypeCandidates(tuple(remaining)).alternatives:
            other = alternative.parse_cells(cells)
            if other is None or _is_implausible(alternative, other, values):
                remaining.remove(alternative)
            elif (row := pc.index(pc.not_equal(values, other), True).as_py()) >= 0:
                conflicts.append((alternative, cells.clean[row].as_py()))
        note, extremes = _describe_format(cells, remaining[0]), _find_extremes(cells, values)
        return values, TypeCandidates(tuple(remaining), tuple(conflicts), note, extremes)

    def merge_with(self, other: "TypeCandidates") -> "TypeCandidates":
        """Return the candidates that both `self` and `other` leave."""
        remaining = tuple(fmt for fmt in self.remaining if fmt in other.remaining)
        # Conflicts, notes and extremes are valid only for the format that produced them.
        parts = [part for part in (other, self) if part.format is remaining[0]]
        conflicts = {fmt: text for p in parts for fmt, text in p.conflicts if fmt in remaining}
        note = next((part.note for part in parts[::-1] if part.note), None)
        extremes = sorted(extreme for part in parts for extreme in part.extremes)
        del extremes[1:-1]
        return TypeCandidates(remaining, tuple(conflicts.items()), note, tuple(extremes))


class ColumnTypes:
    """The state of type inference for all columns of a table."""

    def __init__(self, options: ReadOptions, units: dict[str, str], parses_text: bool) -> None:
        self.by_column: dict[str, TypeCandidates] = {}
        self.fields: dict[str, pa.Field] = {}
        self._initial, self._decimal = TypeCandidates(list_formats(options)), options.decimal
        self._text_columns = [n.strip() for n in (options.text_columns or "").split(",") if n]
        self._units, self._parses_text = units, parses_text

    def parse_chunk(self, chunk: Columns) -> tuple[Columns, dict[str, TypeCandidates]]:
        """Return the parsed columns and their candidates. Mutates nothing, so it is thread-safe."""
        columns, by_column = dict(chunk), {}
        for name, column in chunk.items():
            if self._parses_text and is_text(column.type) and name not in self._text_columns:
                cells = Cells(column.cast(getattr(column.type, "value_type", column.type)))
                candidates = self.by_column.get(name, self._initial)
                columns[name], by_column[name] = candidates.parse_cells(cells)
        return columns, by_column

    def add_chunk(self, columns: Columns, by_column: dict[str, TypeCandidates]) -> bool:
        """Record a parsed chunk. Return whether it used the same formats as the earlier chunks."""
        is_consistent = True
        for name, column in columns.items():
            unit = self._units.get(name)
            if candidates := by_column.get(name):
                previous = self.by_column.get(name, candidates)
                self.by_column[name] = previous.merge_with(candidates)
                is_consistent &= previous.format is candidates.format is self.by_column[name].format
                unit = "%" if candidates.format.family == "percent" else unit
            self.fields[name] = pa.field(name, column.type, metadata={"unit": unit} if unit else {})
        return is_consistent

    def resolve_types(self, separator: str | None) -> bool:
        """Resolve ambiguous columns from the others. Return whether no column's format changed."""
        for name in self._text_columns:
            if name not in self.fields:
                with assign_field("text_columns"):
                    raise make_unknown_column_error(name, self.fields)
        before = dict(self.by_column)
        proven = {c.format.convention for c in before.values() if not c.alternatives}
        for name, candidates in before.items():
            if candidates.format.convention == "," and "." in proven and not self._decimal:
                # Beside 40.77, "40,5" may be a value and its flag.
                note = Diagnostic("is kept as text: it has decimal commas", KEPT_AS_TEXT, "decimal")
                self.by_column[name] = TypeCandidates((TEXT,), note=note)
            elif candidates.conflicts and candidates.format.convention != self._decimal:
                self.by_column[name] = resolve_ambiguity(candidates, name, proven, separator)
        return all(before[name].format is self.by_column[name].format for name in before)

    def update_reading(self, reading: Reading) -> None:
        """Set the decimal mark and date order on `reading`, and add the notes on columns."""
        used = {self._decimal, *(c.format.convention for c in self.by_column.values())}
        reading.decimal = " and ".join(mark for mark in ",." if mark in used) or None
        reading.date_order = " and ".join(o for o in ("dmy", "mdy", "ymd") if o in used) or None
        for name, candidates in self.by_column.items():
            if note := candidates.note:
                message = f"Column {name!r} {note.message}."
                reading.diagnostics.append(Diagnostic(message, note.code, note.field))


def parse_text_columns(columns: Columns, options: ReadOptions) -> Columns:
    """Return in-memory `columns` with their text parsed as that of a file would be."""
    types = ColumnTypes(options, {}, parses_text=True)
    types.add_chunk(*types.parse_chunk(columns))
    types.resolve_types(separator=None)
    return types.parse_chunk(columns)[0]


def find_mismatches(cells: Cells, *families: str) -> pa.Array:
    """Return the mask of cells that the best-fitting format of `families` cannot parse."""
    parsers = (f.parser for f in list_formats(ReadOptions()) if f.parser and f.family in families)
    is_null = min((parse(cells.clean).is_null() for parse in parsers), key=lambda b: b.true_count)
    return pc.and_(is_null, cells.clean.is_valid())


def _is_implausible(alternative: ValueFormat, other: pa.Array, values: pa.Array) -> bool:
    """Return whether year-first parsing, as of 31/01/24, spreads a short record over decades."""
    # If every day is 1, a long monthly record is equally likely.
    if alternative.convention != "ymd" or pc.max(pc.day(other)).as_py() in (None, 1):
        return False
    other_span, span = (pc.max(times).as_py() - pc.min(times).as_py() for times in (other, values))
    return other_span > 5 * span


def _find_extremes(cells: Cells, values: pa.Array) -> tuple[tuple[float, str], ...]:
    """Return the minimum and maximum of float `values`, each with its source text."""
    if values.type != pa.float64() or values.null_count == len(values):
        return ()
    extremes = []
    for sign, find in ((1, np.argmin), (-1, np.argmax)):
        numbers = values.fill_null(sign * np.inf).to_numpy()
        extremes.append((numbers[row := find(numbers)], str(cells.trimmed[row])))
    return tuple(extremes)


def _describe_format(cells: Cells, format: ValueFormat) -> Diagnostic | None:
    """Return a note on how `cells` were parsed, without the column's name, or None."""
    if format.family == "percent":
        return Diagnostic("is in percent: 35% is read as 35", "percent_values")
    if format is not TEXT and re.match(INTERVAL, cells.example or ""):
        return Diagnostic("holds intervals, which are read as their start", "interval_values")
    if format is not TEXT:
        return None
    head = [text for text in cells.sample.clean.to_pylist() if text]
    if 2 * sum(bool(re.match(r"\W?(0\b|[1-9])", text)) for text in head) <= len(head):
        return None
    family = "timestamp" if re.search(r"\d[-/]\d", head[-1]) else "number"
    mismatches = cells.clean.filter(find_mismatches(cells, family))
    if not len(mismatches):
        return None
    return Diagnostic(f"is kept as text because of {quote_value(mismatches[0])}", KEPT_AS_TEXT)


def resolve_ambiguity(
    candidates: TypeCandidates, name: str, proven: set[str | None], separator: str | None
) -> TypeCandidates:
    """Return the single format left by the conventions `proven` by other columns, or raise."""
    formats = {f.convention: f for f in (candidates.format, *dict(candidates.conflicts))}
    value, votes = candidates.conflicts[0][1], proven & set(formats)
    example = quote_value(value)
    if "." in formats and len(votes := _filter_marks(value, votes, separator)) != 1:
        message = f"Column {name!r} has numbers such as {example}, whose mark is ambiguous."
        advice = "Read the file with the option decimal set to '.' or ','."
        raise InputError(f"{message} {advice}", "ambiguous_decimal", "decimal")
    if len(votes) != 1:
        words = {"dmy": "day", "mdy": "month", "ymd": "year"}
        choices = " or ".join(f"{o!r} ({word} first)" for o, word in words.items() if o in formats)
        message = f"Column {name!r} has dates such as {example}, whose order is ambiguous."
        advice = f"Read the file with the option date_order set to {choices}."
        raise InputError(f"{message} {advice}", "ambiguous_date_order", "date_order")
    return replace(candidates, remaining=(formats[votes.pop()], TEXT), conflicts=())


def _filter_marks(value: str, proven: set[str | None], separator: str | None) -> set[str | None]:
    """Return the decimal marks possible for 1.234 or 1,234, given those already `proven`."""
    if "," in value:
        # The typed numbers of JSON or a workbook say nothing of how its text is written.
        return proven if separator else proven - {"."}
    if "," in proven:
        return proven if separator in (";", "tab", "|") else set()
    # Semicolons are what spreadsheets write where the point groups thousands.
    return proven if separator == ";" else {"."}
