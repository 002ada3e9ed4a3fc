"""Arrays from NumPy's .npy and .npz and MATLAB's .mat. Nothing is ever unpickled."""

import io
import math
import zipfile
from typing import Any

import numpy as np

from netanom.core.errors import InputError
from netanom.files.archives import ZIP, check_zip
from netanom.files.text import Allowance

_NPY, _MAT = b"\x93NUMPY", b"MATLAB"


def holds_arrays(data: bytes) -> bool:
    """Whether these are the bytes of a .npy, .npz or .mat file."""
    return data.startswith((_NPY, _MAT)) or (data.startswith(ZIP) and b".npy" in data[:300])


def read_arrays(data: bytes, name: str) -> dict[str, Any]:
    """A file's arrays by name. A .npy file's one array is called ""; MATLAB's sparse arrays stay sparse."""
    try:
        if data.startswith(_NPY):
            return {"": _npy(data, name)}
        if not data.startswith(ZIP):
            return _mat(data, name)
        archive = zipfile.ZipFile(io.BytesIO(data))
        check_zip(archive, Allowance(name, len(data)))
        return {key.removesuffix(".npy"): _npy(archive.read(key), name) for key in archive.namelist()}
    except InputError:
        raise
    except Exception as error:  # NumPy and SciPy raise errors of a dozen types on a broken header.
        raise InputError(f"{name} is damaged or cut short ({error}). Save or copy it again.") from None


def _npy(data: bytes, name: str) -> Any:
    if b"'|O'" in data[:200]:
        raise InputError(
            f"{name} holds pickled Python objects, which are refused because loading them can run code. "
            "Save a plain array: numpy.save(path, values.astype(float))."
        )
    return np.load(io.BytesIO(data), allow_pickle=False)


def _mat(data: bytes, name: str) -> dict[str, Any]:
    from scipy.io import loadmat, matlab, whosmat

    if matlab.matfile_version(io.BytesIO(data))[0] == 2:
        raise InputError(f"{name} is in MATLAB's -v7.3 format. Save it with save(..., '-v7').")
    allowance, arrays = Allowance(name, len(data)), {}
    for _, variable in matlab.varmats_from_mat(io.BytesIO(data)):
        try:
            [(key, shape, kind)] = whosmat(variable)
        except TypeError:  # SciPy cannot list MATLAB's objects, such as a datetime or a table.
            continue
        if kind not in ("struct", "function", "object", "opaque") and not key.startswith("__"):
            allowance.spend(0 if kind == "sparse" else 8 * math.prod(shape))
            arrays[key] = loadmat(variable)[key]
    if not arrays:
        raise InputError(f"{name} holds only MATLAB objects or structs. Save a plain matrix, as table2array gives.")
    return arrays
