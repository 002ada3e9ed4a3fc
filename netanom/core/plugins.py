"""Classes by name: built in, from a user's Python file, or from an installed package."""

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

INSTALLED = tuple(
    f"{folder}{os.sep}"
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        Path(__file__).parents[1],
    )
)
"""Code under these folders is netanom's or a library's; any other is the user's own."""

_IMPORTED_BY: dict[str, list[str]] = {}
"""For each plug-in file's module, the user's other modules that it brought in."""


def load_class(name: str, built_in: Mapping[str, str], folder: Path = Path()) -> Any:
    """The class behind a built-in name, "my_file.py:MyClass" (relative to `folder`) or "package.module:Class".

    >>> load_class("ratio", {"ratio": "fractions:Fraction"})
    <class 'fractions.Fraction'>
    """
    source, _, attribute = built_in.get(name.casefold(), name).rpartition(":")
    if not source or not attribute.isidentifier():
        raise InputError(f'"{name}" is not built in. {suggest(name, built_in)} Name your own as "my_file.py:MyClass".')
    try:
        module = _load_file(folder / Path(source).expanduser()) if source.endswith(".py") else import_module(source)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name in EXTRAS:
            require(error.name, f'"{name}"')
        raise InputError(f"{source} could not be loaded: {type(error).__name__}: {error}") from error
    if not hasattr(module, attribute):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise InputError(f'{source} has no "{attribute}". {suggest(attribute, classes)}')
    return getattr(module, attribute)


def is_built_in(plugin: object) -> bool:
    """Whether an object's class is netanom's own. A user's subclass of one is not."""
    return type(plugin).__module__.startswith("netanom.")


def fast_method(plugin: object, name: str, *stands_for: str) -> Any:
    """A method that does the work of others faster; None if there is none, or a subclass has rewritten those."""
    for base in type(plugin).__mro__:
        if name in vars(base):
            return getattr(plugin, name)
        if vars(base).keys() & set(stands_for):
            break
    return None


def pack_own_code(plugin: object) -> list[Path]:
    """Make the user's modules behind an object travel inside its pickle, and return their files.

    Workers then need neither those files nor a shared disk. Installed packages are left to be imported.
    """
    packer = _Packer(io.BytesIO())
    try:
        packer.dump(plugin)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"Your own class holds something that cannot be copied ({error}). Make it later.") from None
    names = packer.modules | {other for name in packer.modules for other in _IMPORTED_BY.get(name, ())}
    return sorted(Path(str(sys.modules[name].__file__)) for name in names if name in sys.modules)


class _Packer(cloudpickle.Pickler):
    """Notes every module of the user's that a pickle reaches, and has it pickled by value from then on."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()

    def reducer_override(self, thing: Any) -> Any:
        module = sys.modules.get(thing.__module__) if isinstance(thing, type | FunctionType) else thing
        if isinstance(module, ModuleType) and sys.modules.get(module.__name__) is module and _is_own(module):
            cloudpickle.register_pickle_by_value(module)
            self.modules.add(module.__name__)
        return super().reducer_override(thing)


def _is_own(module: ModuleType | None) -> bool:
    file = getattr(module, "__file__", None)
    return file is not None and not file.startswith(INSTALLED) and Path(file).is_file()


def _load_file(path: Path) -> ModuleType:
    """Run a file once for each version of its text, with its folder on the import path meanwhile."""
    path = path.resolve()
    text = path.read_bytes()
    name = "netanom_plugin_" + hashlib.sha256(bytes(path) + text).hexdigest()[:16]
    if name not in _IMPORTED_BY:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        # Forget what earlier plug-ins imported, so that a shared module counts for this one too.
        for other in {other for others in _IMPORTED_BY.values() for other in others}:
            sys.modules.pop(other, None)
        before = set(sys.modules)
        sys.path.insert(0, str(path.parent))
        invalidate_caches()
        try:
            exec(compile(text, path, "exec"), vars(module))
        finally:
            sys.path.remove(str(path.parent))
        _IMPORTED_BY[name] = [other for other in set(sys.modules) - before if _is_own(sys.modules[other])]
    return sys.modules[name]
