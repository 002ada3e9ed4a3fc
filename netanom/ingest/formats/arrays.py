"""Traffic in arrays: .npy, .npz, .mat, or straight from Python."""

from typing import Any

import numpy as np
import pandas as pd

from netanom.core.errors import InputError, listing, suggest
from netanom.core.units import parse_duration
from netanom.ingest.formats.headings import as_unit, new_series
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Block, Kind, Samples, TimeBase, check_size, check_values, numbered_series
from netanom.ingest.times import Times, parse_times
from netanom.ingest.zones import in_zone

# The names of the arrays that may give the rows' times, and of those that may give the columns' names and kind.
_TIMES = ("time", "times", "timestamp", "timestamps")
_NAMES: dict[str, Kind | None] = {"columns": None, "names": None, "flows": "flows", "links": "links"}


def read_traffic_arrays(arrays: dict[str, Any], name: str, options: TrafficOptions) -> Samples:
    """Read an array of bins x columns, or of bins x nodes x nodes, as samples.

    Other arrays in the file may describe it, under names such as "time", "columns", "unit" and "bin".

    Args:
        arrays: The arrays of a file, by their names.
        name: What messages call the file.
        options: The `[traffic]` table.
    """
    values = _as_matrix(_traffic_array(arrays, name, options.sheet), name)
    metadata = {}  # The arrays that may describe the traffic: those that are dense and short enough.
    for key, array in arrays.items():
        if not hasattr(array, "toarray") and 0 < np.size(array) <= max(values.shape):  # A sparse one has `toarray`.
            metadata[key.casefold()] = np.ravel(array)

    def place(row: int, column: int | None = None) -> str:
        if column is None:
            return f"{name}, row {row}"
        return f"{name}, row {row}, column {column} (from 0)"

    times = Times(np.arange(len(values), dtype=float), TimeBase("rows"))
    for key in _TIMES:
        if key in metadata and metadata[key].size < values.size:
            cells: Any = metadata[key]
            if cells.dtype.kind not in "iufM":  # They are neither numbers nor datetimes.
                cells = _texts(cells)
            _check_length(len(cells), len(values), key, "rows", name)
            times = in_zone(parse_times(pd.Series(cells), options, place), options.timezone, place)

    unit = None
    if "unit" in metadata:
        unit = as_unit(_texts(metadata["unit"])[0])
    series = numbered_series(values.shape[1], new_series("", unit, None, options))
    kind = None
    for key, own_kind in _NAMES.items():
        if key in metadata and metadata[key].dtype.kind in "USO":
            _check_length(len(metadata[key]), values.shape[1], key, "columns", name)
            series = tuple(new_series(text, unit, None, options) for text in _texts(metadata[key]))
            kind = own_kind

    interval = None
    if "bin" in metadata and metadata["bin"].dtype.kind in "US":
        interval = parse_duration(_texts(metadata["bin"])[0])
    block = Block(series, times.seconds, values, interval=interval, end_stamped=options.stamps == "end", place=place)
    check_values(block)
    blocks = (block,) if values.size else ()
    return Samples(name, blocks, times.base, kind=kind)


def _traffic_array(arrays: dict[str, Any], name: str, wanted: str | None) -> Any:
    """The array of traffic: the one that the user names, or the only table of numbers."""
    if len(arrays) == 1:
        return next(iter(arrays.values()))
    if wanted is not None:
        if wanted not in arrays:
            raise InputError(f'{name} has no array "{wanted}". {suggest(wanted, arrays)}')
        return arrays[wanted]
    tables = []
    for key, array in arrays.items():
        holds_numbers = array.dtype.kind in "iuf"
        long_axes = sum(length > 1 for length in array.shape)
        if holds_numbers and long_axes > 1:
            tables.append(key)
    if len(tables) != 1:
        raise InputError(
            f"{name} holds {'several tables' if tables else 'no table'} of numbers "
            f"({listing(tables or arrays)}). Name the traffic in traffic.sheet."
        )
    return arrays[tables[0]]


def _as_matrix(array: Any, name: str) -> Any:
    """Bins x columns of floats."""
    if hasattr(array, "toarray"):
        check_size(array.shape[0], array.shape[1], name)
        array = array.toarray()
    if np.ma.isMaskedArray(array):
        array = np.ma.filled(array.astype(float), np.nan)
    array = np.asarray(array)
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} holds {array.dtype.name} values, not numbers. Save an array of floats.")
    if array.ndim == 3 and array.shape[0] == array.shape[1] != array.shape[2]:
        array = np.moveaxis(array, 2, 0)  # MATLAB users put time last.
    if array.ndim == 3 and array.shape[1] == array.shape[2]:
        array = array.reshape(len(array), array.shape[1] ** 2)
    if array.ndim != 2:
        raise InputError(f"{name} has the shape {array.shape}. Give bins x columns, or bins x nodes x nodes.")
    return array.astype(float, copy=False)


def _texts(array: Any) -> list[str]:
    """An array's entries as strings. MATLAB wraps each text of a cell array in an array of its own."""
    texts = []
    for wrapped in array:
        cell = np.ravel(wrapped)[0] if np.size(wrapped) else ""
        if isinstance(cell, bytes):
            cell = cell.decode(errors="replace")
        texts.append(str(cell).strip())
    return texts


def _check_length(found: int, expected: int, key: str, what: str, name: str) -> None:
    if found != expected:
        raise InputError(
            f'{name}: "{key}" has {found:,} entries, but the traffic has {expected:,} {what}. '
            "Save the traffic as bins x columns."
        )
