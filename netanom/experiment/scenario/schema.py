"""The keys that every scenario has, and the base class of the tables that name a detector or a scheme.

Each study subclasses `Scenario` in its own `schema.py`. A *plug-in* is the object that such a table describes, whether
its class is built in or the user's own. `PluginConfig` makes it as soon as the table is validated.
"""

import copy
import dataclasses
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import ConfigDict, Field, PrivateAttr, ValidationError, ValidationInfo, model_validator

from netanom.core.errors import InputError
from netanom.core.paths import portable
from netanom.core.plugins import load_class, pack_own_code
from netanom.core.section import Section, scenario_folder


class Scenario(Section):
    """The top level of a scenario. Each kind of study adds its tables in a subclass."""

    reserved_columns: ClassVar[Mapping[str, str]] = {}
    """The column names that the results use, each with the key that fills it, or "" if no key does."""

    seed: Annotated[int, Field(ge=0)] = 0
    """Every random draw derives from it."""
    repeats: Annotated[int, Field(ge=1, le=10_000)] = 1
    """How often the whole scenario runs, with fresh random draws each time."""


class PluginConfig(Section):
    """A table that names a class, such as [detector]. The keys beyond its own fields are that class's settings.

    From Python, the table may hold a class, a function that makes an object, or a ready object. A key that the class
    does not take is set aside, as another class in the same sweep may take it.
    """

    model_config = ConfigDict(extra="allow")

    built_in: ClassVar[Mapping[str, str]]
    """For each built-in name, its "package.module:Class"."""
    naming_key: ClassVar[str]
    """The field that names the class."""

    options: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for your own class, passed on as they are."""

    _plugin: Any = PrivateAttr()
    _factory: Any = PrivateAttr(None)  # The class or function that made the plug-in; None for a ready object.
    _factory_keys: tuple[str, ...] = PrivateAttr(())

    @property
    def plugin(self) -> Any:
        """The object that the table describes, with its settings."""
        return self._plugin

    @property
    def label(self) -> str:
        """Its name, as the result tables show it."""
        return label_of(getattr(self, self.naming_key))

    @property
    def is_built_in(self) -> bool:
        """Whether the table names one of netanom's own classes."""
        choice = getattr(self, self.naming_key)
        return isinstance(choice, str) and choice.casefold() in self.built_in

    @property
    def accepted_keys(self) -> tuple[str, ...]:
        """The table's own keys, and the settings of the class that it names."""
        own_keys = [key for key in type(self).model_fields if key != "options"]
        return (*own_keys, *self._factory_keys)

    @property
    def fixed_keys(self) -> tuple[str, ...]:
        """The settings of a ready object. They were given when it was made, and the scenario cannot change them."""
        if self._factory is not None:
            return ()
        return _parameters_of(type(getattr(self, self.naming_key)))

    def applies(self, key: str) -> bool:
        return key in self.accepted_keys

    def pack_code(self) -> list[Path]:
        """Make the user's code behind this table ready to be sent to workers, and return its files."""
        return pack_own_code((self._factory, self._plugin))

    @model_validator(mode="after")
    def _build(self, info: ValidationInfo) -> Self:
        """Make the plug-in from the name, class, function or object that the table holds."""
        choice = getattr(self, self.naming_key)
        if isinstance(choice, str):
            choice = load_class(choice, self.built_in, scenario_folder(info))
        if inspect.isclass(choice) or inspect.isfunction(choice):
            self._plugin = self._accept(self._make(choice))
        else:
            self._plugin = self._accept(copy.deepcopy(choice))  # The user's own object must stay as it is.
        return self

    def _make(self, factory: Any) -> Any:
        """Call a class or function with those of the table's keys that it takes."""
        self._factory = factory
        self._factory_keys = _parameters_of(factory)
        options = {}
        if not self.is_built_in:
            self._factory_keys += ("options",)
            options = self.options
        settings = {key: value for key, value in (self.model_extra or {}).items() if key in self._factory_keys}
        try:
            return factory(**settings, **options)
        except ValidationError:
            raise  # Pydantic reports it under the key at fault.
        except (Exception, SystemExit) as error:
            raise InputError(f"{factory.__name__} could not be made: {type(error).__name__}: {error}") from error

    def _accept(self, plugin: Any) -> Any:
        """Return the object as the study will use it, or raise an error that says what it lacks. For subclasses."""
        return plugin


def label_of(value: Any) -> Any:
    """Return how a value that may be a file or an object appears in a table.

    >>> label_of("/home/me/mine.py:Svm"), label_of(dict), label_of({}), label_of(0.5)
    ('mine.py:Svm', 'dict', 'dict', 0.5)
    """
    if isinstance(value, str | Path):
        return portable(value)
    if isinstance(value, int | float):
        return value
    return getattr(value, "__name__", type(value).__name__)


def _parameters_of(factory: Any) -> tuple[str, ...]:
    """List the keyword arguments of a class or function."""
    if dataclasses.is_dataclass(factory):
        return tuple(field.name for field in dataclasses.fields(factory) if field.init)
    by_keyword = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    parameters = inspect.signature(factory).parameters.values()
    return tuple(parameter.name for parameter in parameters if parameter.kind in by_keyword)
