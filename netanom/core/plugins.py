"""Plug-ins: loading a class by its name, and sending a user's own code to workers.

A *plug-in* is a class that a scenario names, such as a detector or a chaff scheme. It is built in, or it stands in a
user's file. A *worker* is another process or machine that runs tasks. It may lack that file, so the user's code is
pickled with the objects that use it.
"""

import hashlib
import io
import os
import pickle
import site
import sys
import sysconfig
from collections.abc import Mapping
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from netanom.core.errors import InputError, suggest
from netanom.core.extras import EXTRAS, require
from netanom.core.paths import expand_home

_INSTALLED_FOLDERS = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    Path(__file__).parents[1],
)

_imported_by_plugin: dict[str, list[str]] = {}
"""For the module of each plug-in file that was loaded, the user's other modules that it imported."""


def load_class(name: str, built_in: Mapping[str, str], folder: Path = Path()) -> Any:
    """Return the class, or the function, that a scenario names.

    Args:
        name: A built-in name, "my_file.py:MyClass" or "package.module:Class".
        built_in: For each built-in name, its "package.module:Class".
        folder: Where the path of a file starts.

    >>> load_class("ratio", {"ratio": "fractions:Fraction"})
    <class 'fractions.Fraction'>
    """
    location = built_in.get(name.casefold(), name)
    source, _, class_name = location.rpartition(":")
    if not source or not class_name.isidentifier():
        raise InputError(f'"{name}" is not built in. {suggest(name, built_in)} Name your own as "my_file.py:MyClass".')
    try:
        module = _load_module(source, folder)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name in EXTRAS:
            require(error.name, f'"{name}"')
        raise InputError(f"{source} could not be loaded: {type(error).__name__}: {error}") from error
    if not hasattr(module, class_name):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise InputError(f'{source} has no "{class_name}". {suggest(class_name, classes)}')
    return getattr(module, class_name)


def _load_module(source: str, folder: Path) -> ModuleType:
    """Import a module by its name, or run a Python file as a module, once for each version of its text."""
    if not source.endswith(".py"):
        return import_module(source)

    path = (folder / expand_home(source)).resolve()
    text = path.read_bytes()
    name = "netanom_plugin_" + hashlib.sha256(bytes(path) + text).hexdigest()[:16]
    if name in _imported_by_plugin:
        return sys.modules[name]

    # Forget what earlier plug-ins imported, so that a module that they share is noted for this one too.
    for imported in _imported_by_plugin.values():
        for other in imported:
            sys.modules.pop(other, None)

    module = ModuleType(name)
    module.__file__ = str(path)
    sys.modules[name] = module
    loaded_before = set(sys.modules)
    sys.path.insert(0, str(path.parent))  # The file may import others that lie beside it.
    invalidate_caches()
    try:
        exec(compile(text, path, "exec"), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    new_modules = set(sys.modules) - loaded_before
    _imported_by_plugin[name] = [other for other in new_modules if _is_users_module(sys.modules[other])]
    return module


def is_built_in(plugin: object) -> bool:
    """Return whether an object's class is netanom's own. A user's subclass of one is not."""
    return type(plugin).__module__.startswith("netanom.")


def is_installed(file: str) -> bool:
    """Return whether a source file belongs to Python, a library or netanom, and so is not the user's own."""
    return any(file.startswith(f"{folder}{os.sep}") for folder in _INSTALLED_FOLDERS)


def fast_method(plugin: object, name: str, *stands_for: str) -> Any:
    """Return a plug-in's method that does the work of its other methods faster, or None if it has none.

    A subclass that overrides one of those other methods does not inherit the fast one, which would ignore the change.

    Args:
        plugin: A detector or a scheme.
        name: The fast method, such as "fit_many".
        stands_for: The methods whose work it does, such as "fit".
    """
    for base in type(plugin).__mro__:
        if name in vars(base):
            return getattr(plugin, name)
        if any(method in vars(base) for method in stands_for):
            return None
    return None


def pack_own_code(plugin: object) -> list[Path]:
    """Make the user's modules behind an object travel inside its pickle, and return their files.

    Workers then need neither those files nor a shared disk. They import installed packages as usual.
    """
    pickler = _OwnCodePickler(io.BytesIO())
    try:
        pickler.dump(plugin)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"Your own class holds something that cannot be copied ({error}). Make it later.") from None
    names = set(pickler.own_modules)
    for name in pickler.own_modules:
        names.update(_imported_by_plugin.get(name, ()))
    return sorted(Path(str(sys.modules[name].__file__)) for name in names if name in sys.modules)


class _OwnCodePickler(cloudpickle.Pickler):
    """Notes each of the user's modules that a pickle reaches, and has cloudpickle copy its code from then on."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.own_modules: set[str] = set()

    def reducer_override(self, pickled: Any) -> Any:
        module = pickled
        if isinstance(pickled, type | FunctionType):
            module = sys.modules.get(pickled.__module__)
        is_imported_module = isinstance(module, ModuleType) and sys.modules.get(module.__name__) is module
        if is_imported_module and _is_users_module(module):
            cloudpickle.register_pickle_by_value(module)
            self.own_modules.add(module.__name__)
        return super().reducer_override(pickled)


def _is_users_module(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    return file is not None and not is_installed(file) and Path(file).is_file()
