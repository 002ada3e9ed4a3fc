"""Arrays from NumPy's .npy and .npz files and MATLAB's .mat files. Nothing is ever unpickled."""

import io
import math
import zipfile
from typing import Any

import numpy as np

from netanom.core.errors import InputError
from netanom.files.archives import ZIP, check_zip
from netanom.files.text import ExpansionLimit

_NPY = b"\x93NUMPY"
_MAT = b"MATLAB"
_MAT_HDF5_VERSION = 2
"""SciPy's number for MATLAB's format 7.3, which it cannot read."""


def holds_arrays(data: bytes) -> bool:
    """Return whether these are the first bytes of a .npy, .npz or .mat file."""
    is_npz = data.startswith(ZIP) and b".npy" in data[:300]  # A zip file starts with the name of its first entry.
    return is_npz or data.startswith((_NPY, _MAT))


def read_arrays(data: bytes, name: str) -> dict[str, Any]:
    """Return the arrays in a file's bytes, by their names. Messages call the file `name`.

    The one array of a .npy file is called "". MATLAB's sparse arrays stay sparse.
    """
    try:
        if data.startswith(_NPY):
            return {"": _read_npy(data, name)}
        if data.startswith(ZIP):
            archive = zipfile.ZipFile(io.BytesIO(data))
            check_zip(archive, ExpansionLimit(name, len(data)))
            return {entry.removesuffix(".npy"): _read_npy(archive.read(entry), name) for entry in archive.namelist()}
        return _read_mat(data, name)
    except InputError:
        raise
    except Exception as error:  # NumPy and SciPy raise errors of a dozen types on a broken header.
        raise InputError(f"{name} is damaged or cut short ({error}). Save or copy it again.") from None


def _read_npy(data: bytes, name: str) -> Any:
    if b"'|O'" in data[:200]:  # The header's code for the type `object`.
        raise InputError(
            f"{name} holds pickled Python objects, which are refused because loading them can run code. "
            "Save a plain array: numpy.save(path, values.astype(float))."
        )
    return np.load(io.BytesIO(data), allow_pickle=False)


def _read_mat(data: bytes, name: str) -> dict[str, Any]:
    from scipy.io import loadmat, matlab, whosmat

    version, _ = matlab.matfile_version(io.BytesIO(data))
    if version == _MAT_HDF5_VERSION:
        raise InputError(f"{name} is in MATLAB's -v7.3 format. Save it with save(..., '-v7').")

    # One variable at a time, so that each one's size is checked before it is expanded.
    limit = ExpansionLimit(name, len(data))
    arrays = {}
    for _, variable in matlab.varmats_from_mat(io.BytesIO(data)):
        try:
            [(key, shape, kind)] = whosmat(variable)
        except TypeError:  # SciPy cannot list MATLAB's objects, such as a datetime or a table.
            continue
        if kind in ("struct", "function", "object", "opaque") or key.startswith("__"):
            continue
        if kind != "sparse":
            limit.count(8 * math.prod(shape))  # Counted as floats of 8 bytes.
        arrays[key] = loadmat(variable)[key]
    if not arrays:
        raise InputError(f"{name} holds only MATLAB objects or structs. Save a plain matrix, as table2array gives.")
    return arrays
