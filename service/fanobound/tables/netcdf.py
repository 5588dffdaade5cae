"""Read NetCDF as a long table: a row per point of its dimensions, a column per variable."""

import math
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, product
from pathlib import Path

import netCDF4
import numpy as np
import pyarrow as pa

from fanobound.errors import InputError, LimitError, format_list
from fanobound.schema import Diagnostic
from fanobound.tables.cf_conventions import decode_variable, describe_unit
from fanobound.tables.detection import select_table
from fanobound.tables.options import Reading, ReadLimits, ReadOptions
from fanobound.tables.source import CHUNK_CELLS, Columns, Source, map_by_name, wrap_errors
from fanobound.tables.writing import write_typed

_PIVOTED_DIMENSION = re.compile(
    r"(?i)(ens(emble)?_?)?(members?|number)|ens(emble)?|reali[sz]ations?"
    r"|(thresholds?|quantiles?|percentiles?)|categor(y|ies)"
)
_DAMAGED = "The NetCDF file is damaged or truncated, or is HDF5 of another kind."
_RANGE_NOTE = "Values of {!r} outside its valid range are blank: {:,} of them."
# The C library is not thread-safe.
_LIBRARY_LOCK = threading.Lock()


def convert_netcdf(path: Path, target: Path, options: ReadOptions, limits: ReadLimits) -> Reading:
    """Write the NetCDF file at `path` as Parquet at `target`, and return how it was read."""
    with _LIBRARY_LOCK, wrap_errors(_DAMAGED):
        _reject_external_links(path)
        with netCDF4.Dataset(path.resolve()) as dataset:
            dataset.set_auto_chartostring(False)
            dataset.set_auto_maskandscale(False)
            if dataset.disk_format == "NETCDF3":
                _reject_truncated(dataset, path)
            groups = ({"/": dataset} if dataset.variables else {}) | dataset.groups
            group = groups[select_table(options.sheet, groups, ["/"])]
            table = _LongTable(group, options.variables, limits)
            reading = Reading(format="netcdf", sheet=options.sheet, diagnostics=table.notes)
            source = Source(reading, table.iter_chunks, dict, table.units)
            write_typed(source, target, options, limits)
    for name, counts in table.invalid_counts.items():
        if count := sum(counts.values()):
            reading.diagnostics.append(Diagnostic(_RANGE_NOTE.format(name, count), "values_masked"))
    return reading


class _LongTable:
    def __init__(self, group: netCDF4.Dataset, requested: str | None, limits: ReadLimits) -> None:
        self.notes: list[Diagnostic] = []
        self.invalid_counts: dict[str, dict[str, int]] = defaultdict(dict)
        """Counts of out-of-range values by variable and slice, since a slice may be read twice."""
        self.available = group.variables
        self.units: dict[str, str] = {}
        self.sizes = {d.name: d.size for v in self.available.values() for d in v.get_dims()}
        self.pivoted = {name for name in self.sizes if _PIVOTED_DIMENSION.fullmatch(name)}
        self.dimensions, self.variables = self._select_variables(requested)
        row_count = self._get_size(self.dimensions)
        self.width = sum(self._get_size(self._get_column_dims(v)) for v in self.variables)
        try:
            limits.enforce_limit("rows", row_count)
            limits.enforce_limit("columns", self.width)
            cell_count = row_count * (self.width + len(self.dimensions))
            limits.enforce_limit("decompressed_bytes", 8 * cell_count)
        except LimitError as error:
            shape = " × ".join(f"{self.sizes[name]:,} {name}" for name in self.dimensions)
            message = f"{error} It has {shape}: see the option variables."
            raise LimitError(message, field="variables") from None

    def iter_chunks(self) -> Iterator[Columns]:
        """Yield hyperslabs in row order. They are read here, on the thread that holds the lock."""
        max_rows, steps = max(1, CHUNK_CELLS // self.width), {}
        for name in reversed(self.dimensions):
            steps[name] = max(1, min(max_rows, self.sizes[name]))
            max_rows //= max(1, self.sizes[name])
        for corner in product(*(range(0, self.sizes[n], steps[n]) for n in self.dimensions)):
            starts = zip(self.dimensions, corner, strict=True)
            yield self._read_chunk({n: range(self.sizes[n])[i : i + steps[n]] for n, i in starts})

    def _is_usable(self, variable: netCDF4.Variable) -> bool:
        """Return whether `variable` can be a column. An unreadable one is skipped with a note."""
        if variable.name in self.pivoted or (variable.dtype == "S1" and not variable.ndim):
            return False
        with suppress(ValueError, TypeError, IndexError, pa.ArrowException):
            decode_variable(variable, tuple(slice(1) for _ in variable.dimensions), self.notes)
            if len(set(variable.dimensions)) == variable.ndim:
                return True
        message = f"{variable.name!r} is not read: its type or attributes fit no column."
        self.notes.append(Diagnostic(message, "column_skipped"))
        return False

    def _select_variables(self, requested: str | None) -> tuple[list[str], list[netCDF4.Variable]]:
        """Return the row dimensions and the variables to read, given the option `variables`."""
        usable = {name: v for name, v in self.available.items() if self._is_usable(v)}
        bounds = {str(getattr(variable, "bounds", "")) for variable in usable.values()}
        names = [name.strip() for name in requested.split(",")] if requested else []
        if unknown := [name for name in names if name not in usable]:
            choices = format_list(map(repr, usable), 50)
            message = f"There is no variable {unknown[0]!r}. There are {choices}."
            raise InputError(message, "unknown_variable", "variables")
        data = [usable[name] for name in names or usable if names or name not in bounds]
        if not any(map(self._get_row_dims, data)):
            raise InputError("No NetCDF variable varies along a dimension.", "no_variables")
        dimensions = max(map(self._get_row_dims, data), key=lambda d: (self._get_size(d), len(d)))
        if names:
            largest = self._get_size(dimensions)
            dimensions = list(dict.fromkeys(chain(dimensions, *map(self._get_row_dims, data))))
            if self._get_size(dimensions) > max(100 * largest, 10**6):
                raise LimitError(
                    f"Together, {names} would make {self._get_size(dimensions):,} rows, mostly "
                    "copies. Choose some that share their dimensions with the option variables.",
                    field="variables",
                )
        coordinates = {n for v in data for n in str(getattr(v, "coordinates", "")).split()}
        chosen = []
        for name, variable in usable.items():
            if names and name not in {*names, *coordinates, *dimensions}:
                continue
            if set(self._get_row_dims(variable)) <= set(dimensions):
                chosen.append(variable)
            elif name not in bounds and name not in self.sizes:
                message = f"{name!r} has other dimensions, so needs the option variables."
                self.notes.append(Diagnostic(message, "column_skipped", "variables"))
        return dimensions, sorted(chosen, key=lambda variable: variable.name not in dimensions)

    def _get_row_dims(self, variable: netCDF4.Variable) -> list[str]:
        """Return the dimensions of `variable` that become rows."""
        return [name for name in _get_dimensions(variable) if name not in self.pivoted]

    def _get_column_dims(self, variable: netCDF4.Variable) -> list[str]:
        """Return the dimensions of `variable` that are pivoted to columns."""
        return [name for name in _get_dimensions(variable) if name in self.pivoted]

    def _get_size(self, dimensions: list[str]) -> int:
        return math.prod(self.sizes[name] for name in dimensions)

    def _list_members(self, dimension: str) -> list[tuple[int, str]]:
        """Return the index and label of each column that a pivoted `dimension` produces."""
        variable, labels = self.available.get(dimension), np.arange(self.sizes[dimension])
        if variable is not None and _get_dimensions(variable) == (dimension,):
            labels = np.asarray(decode_variable(variable, (), [])[0])
        return list(enumerate(str(label).removesuffix(".0") for label in labels))

    def _read_chunk(self, ranges: dict[str, range]) -> Columns:
        shape = list(map(len, ranges.values()))
        indices = dict(zip(ranges, np.indices(shape, sparse=True), strict=True))

        def expand_rows(values: np.ndarray) -> np.ndarray:
            return np.broadcast_to(values, shape).ravel()

        unlabeled = [name for name in ranges if name not in self.available]
        pairs = [(n, pa.array(expand_rows(indices[n] + ranges[n].start))) for n in unlabeled]
        for variable in self.variables:
            parts = {n: ranges.get(n, range(self.sizes[n])) for n in variable.dimensions}
            slices = tuple(slice(part.start, part.stop) for part in parts.values())
            values, invalid_count = decode_variable(variable, slices, [])
            self.invalid_counts[variable.name][str(slices)] = invalid_count
            names, pivoted = _get_dimensions(variable), self._get_column_dims(variable)
            index = np.arange(len(values)).reshape([len(parts[name]) for name in names])
            for member in product(*map(self._list_members, pivoted)):
                selector = indices | {n: i for n, (i, _) in zip(pivoted, member, strict=True)}
                name = "_".join([variable.name, *(label for _, label in member)])
                self.units[name] = describe_unit(variable)
                pairs.append((name, values.take(expand_rows(index[*map(selector.get, names)]))))
        return map_by_name(pairs, self.notes)


def _get_dimensions(variable: netCDF4.Variable) -> tuple[str, ...]:
    """Return the dimensions of `variable`, without the string length of a character array."""
    return variable.dimensions[:-1] if variable.dtype == "S1" else variable.dimensions


def _reject_truncated(dataset: netCDF4.Dataset, path: Path) -> None:
    """Raise if a classic file is truncated, since the library would read the lost data as zeros."""
    from scipy.io import netcdf_file

    if sum(v.size * v.dtype.itemsize for v in dataset.variables.values()) > path.stat().st_size:
        raise InputError(_DAMAGED, "corrupt_file")
    if dataset.data_model != "NETCDF3_64BIT_DATA":
        netcdf_file(path, mmap=True).close()


def _reject_external_links(path: Path) -> None:
    """Raise if an HDF5 file references other local files, whose content would be exposed."""
    import h5py

    def is_external(name: str, link: object) -> bool | None:
        if not isinstance(link, h5py.HardLink):
            return True
        item = file[name]
        return (isinstance(item, h5py.Dataset) and bool(item.external or item.is_virtual)) or None

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            if file.visititems_links(is_external):
                message = "The NetCDF file links to other data. Save it as one self-contained file."
                raise InputError(message, "external_link")
