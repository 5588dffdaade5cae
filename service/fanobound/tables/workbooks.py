"""Read Excel and OpenDocument workbooks, and other tables given as rows of typed cells."""

import re
import zipfile
from datetime import datetime, timedelta
from functools import reduce
from itertools import chain
from pathlib import Path

import python_calamine as calamine

from fanobound.schema import Diagnostic
from fanobound.tables.detection import select_table
from fanobound.tables.layout import HEAD_ROWS, Layout
from fanobound.tables.options import Reading, ReadLimits, ReadOptions
from fanobound.tables.row_patterns import is_value
from fanobound.tables.source import CHUNK_CELLS, Columns, Source, format_cell, wrap_errors

_DAMAGED = "The workbook is damaged, truncated or password-protected, or is not a workbook."


def read_workbook(path: Path, options: ReadOptions, limits: ReadLimits) -> Source:
    """Return the selected sheet, or the only one with data, as a `Source`."""
    with wrap_errors(_DAMAGED), path.open("rb") as file:
        if zipfile.is_zipfile(path):
            _check_size(path, limits)
        book = calamine.CalamineWorkbook.from_filelike(file)
        visible_worksheet = (calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible)
        names = [s.name for s in book.sheets_metadata if (s.typ, s.visible) == visible_worksheet]
        names = [name for name in book.sheet_names if name == options.sheet] or names
        grids = {name: _read_sheet(book, name, limits) for name in names}
    name = select_table(options.sheet, list(filter(grids.get, grids)), _find_data_sheets(grids))
    source = read_grid(grids[name], Reading(format="excel", sheet=name), options, limits)
    messages = [f"The sheet {other!r} was not read." for other in grids if other != name]
    source.reading.diagnostics += [Diagnostic(text, "sheet_skipped", "sheet") for text in messages]
    return source


def read_grid(grid: list, reading: Reading, options: ReadOptions, limits: ReadLimits) -> Source:
    """Return `grid`, a list of rows of typed cells, as a `Source`, after detecting its layout."""
    limits.enforce_limit("columns", max(map(len, grid), default=0))
    rows = [list(map(format_cell, row)) for row in grid]
    header_index = None if options.header_line is None else options.header_line - 1
    layout = Layout(rows[:HEAD_ROWS], header_index)
    reading.header_line, reading.diagnostics = layout.header_index + 1, layout.notes
    step = 1 + CHUNK_CELLS // len(layout.names)
    # The last chunk is full-sized, so that it holds the whole footer.
    stops = range(len(rows), layout.start, -step)[::-1]

    def read_chunk(stop: int) -> Columns:
        start, is_last = max(layout.start, stop - step), stop == len(rows)
        return layout.read_columns(rows[start:stop], lambda n: f"Row {start + n + 1}", is_last)

    return Source(reading, lambda: stops, read_chunk)


def _read_sheet(book: calamine.CalamineWorkbook, name: str, limits: ReadLimits) -> list:
    """Return the rows of sheet `name`, with a vertically merged cell repeated in each row."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges or []
    except calamine.MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    last_row, last_column = sheet.end or (0, 0)
    limits.enforce_limit("document_bytes", 8 * last_row * last_column)
    grid = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in merged:
        for row in grid[top + 1 : bottom + 1] if left == right else []:
            row[left : left + 1] = grid[top][left : left + 1]
    _round_drifted_times(grid)
    return grid


def _round_drifted_times(grid: list[list]) -> None:
    """Round, in place, times that accumulated error when filled down, such as 10:59:59.998."""
    for index, column in enumerate(zip(*grid, strict=True)):
        times = {n: c for n, c in enumerate(column) if isinstance(c, datetime) and c.year < 9999}
        shifted = {row: time + timedelta(seconds=0.5) for row, time in times.items()}
        if not any(time.second for time in shifted.values()):
            for row, time in shifted.items():
                grid[row][index] = time.replace(microsecond=0)


def _find_data_sheets(grids: dict[str, list]) -> list[str]:
    """Return the names of the sheets that hold data, not only notes or a small summary."""
    heads = {name: chain(*(row[:50] for row in grid[:200])) for name, grid in grids.items() if grid}
    sizes = {name: sum(map(is_value, map(format_cell, head))) for name, head in heads.items()}
    return [name for name, size in sizes.items() if size > 40 or 4 * size >= max(sizes.values())]


def _check_size(path: Path, limits: ReadLimits) -> None:
    """Check `limits` before loading: a sheet is dense, so one distant cell can cost gigabytes."""
    with zipfile.ZipFile(path) as archive:
        limits.enforce_limit(
            "document_bytes", sum(member.file_size for member in archive.infolist())
        )
        cell_count = 0
        for name in archive.namelist():
            xml = archive.read(name)
            # Columns count in base 26, from A for 1.
            letters = set(re.findall(rb' r="([A-Z]{1,3})\d+"[^<>/]*>', xml))
            widths = (reduce(lambda n, letter: 26 * n + letter - 64, label, 0) for label in letters)
            limits.enforce_limit("columns", width := max(widths, default=0))
            rows = set(re.findall(rb' r="[A-Z]{1,3}(\d{1,10})"[^<>/]*>', xml))
            cell_count += width * max(map(int, rows), default=0)
            limits.enforce_limit("document_bytes", 8 * cell_count)
