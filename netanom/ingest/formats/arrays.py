"""Traffic in arrays: .npy, .npz, .mat, or straight from Python."""

from typing import Any

import numpy as np
import pandas as pd

from netanom.core.errors import InputError, listing, suggest
from netanom.core.units import parse_duration
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.formats.headings import as_unit
from netanom.ingest.options import TrafficOptions
from netanom.ingest.raw_table import RawTable, check_size
from netanom.ingest.times.parsing import parse_times

_TIMES = ("time", "times", "timestamp", "timestamps")
_NAMES = ("columns", "names", "flows", "links")


def read_traffic_arrays(arrays: dict[str, Any], name: str, options: TrafficOptions, columns: ColumnMap) -> RawTable:
    """Bins x columns, or bins x nodes x nodes. Arrays named time, columns, unit and bin may describe it."""
    values = _as_table(_choose(arrays, name, options.sheet), name)
    beside = {key.casefold(): np.ravel(array) for key, array in arrays.items() if not hasattr(array, "toarray")}
    beside = {key: array for key, array in beside.items() if 0 < array.size <= max(values.shape)}
    exact = options.counters and values.dtype.kind in "iu"
    part = RawTable(
        name,
        values.astype(np.longdouble if exact else np.float64, copy=False),
        None,
        lambda row, column: f"{name}, row {row}" + ("" if column is None else f", column {column} (from 0)"),
    )
    if key := next((key for key in _TIMES if key in beside and values.size > beside[key].size), None):
        times = beside[key] if beside[key].dtype.kind in "iufM" else _texts(beside[key])
        _check_length(len(times), len(values), key, "rows", name)
        part.times = parse_times(pd.Series(times), options, lambda row: part.place(row, None))
    if key := next((key for key in _NAMES if key in beside and beside[key].dtype.kind in "USO"), None):
        part.columns = tuple(_texts(beside[key]))
        _check_length(len(part.columns), values.shape[1], key, "columns", name)
        part.kind = "flows" if key == "flows" else "links" if key == "links" else None
    elif columns.targets:
        part.columns = tuple(str(position + 1) for position in range(values.shape[1]))
    if columns.targets and part.columns:
        part.keep(np.array([columns.target(column) is not None for column in part.columns]))
    if "unit" in beside:
        part.units = (as_unit(_texts(beside["unit"])[0]),)
    if "bin_seconds" in beside and beside["bin_seconds"].dtype.kind in "iuf":
        part.bin_seconds = float(beside["bin_seconds"][0])
    elif "bin" in beside and beside["bin"].dtype.kind in "US":
        part.bin_seconds = parse_duration(_texts(beside["bin"])[0])
    return part


def _choose(arrays: dict[str, Any], name: str, wanted: str | None) -> Any:
    if len(arrays) == 1:
        return next(iter(arrays.values()))
    if wanted is not None:
        if wanted not in arrays:
            raise InputError(f'{name} has no array "{wanted}". {suggest(wanted, arrays)}')
        return arrays[wanted]
    tables = [key for key, array in arrays.items() if array.dtype.kind in "iuf" and sum(n > 1 for n in array.shape) > 1]
    if len(tables) != 1:
        raise InputError(
            f"{name} holds {'several tables' if tables else 'no table'} of numbers "
            f"({listing(tables or arrays)}). Name the traffic in traffic.sheet."
        )
    return arrays[tables[0]]


def _as_table(array: Any, name: str) -> Any:
    if hasattr(array, "toarray"):
        check_size(array.shape[0], array.shape[1], name)
        array = array.toarray()
    if np.ma.isMaskedArray(array):
        array = np.ma.filled(array.astype(float), np.nan)
    array = np.asarray(array)
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} holds {array.dtype.name} values, not numbers. Save an array of floats.")
    if array.ndim == 3 and array.shape[1] != array.shape[2] and array.shape[0] == array.shape[1]:
        array = np.moveaxis(array, 2, 0)  # MATLAB users put time last.
    if array.ndim == 3 and array.shape[1] == array.shape[2]:
        return array.reshape(len(array), array.shape[1] ** 2)
    if array.ndim != 2:
        raise InputError(f"{name} has the shape {array.shape}. Give bins x columns, or bins x nodes x nodes.")
    return array


def _texts(array: Any) -> list[str]:
    """MATLAB wraps each text of a cell array in an array of its own."""
    cells = [np.ravel(cell)[0] if np.size(cell) else "" for cell in array]
    return [(cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip() for cell in cells]


def _check_length(found: int, expected: int, key: str, what: str, name: str) -> None:
    if found != expected:
        raise InputError(
            f'{name}: "{key}" has {found:,} entries, but the traffic has {expected:,} {what}. '
            "Save the traffic as bins x columns."
        )
