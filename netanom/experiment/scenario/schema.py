"""What every scenario has, and the tables that name a detector or a scheme."""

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
    columns: ClassVar[Mapping[str, str]] = {}
    """The names that the result tables use, each with the key that fills it, if one does."""

    seed: Annotated[int, Field(ge=0)] = 0
    """Every random draw derives from it."""
    repeats: Annotated[int, Field(ge=1, le=10_000)] = 1
    """How often the whole scenario runs, with fresh random draws each time."""


class PluginConfig(Section):
    """A table that names a class. Keys beyond its own fields are that class's settings.

    A key that the class does not take is set aside, as another class in the same sweep may take it.
    """

    model_config = ConfigDict(extra="allow")

    built_in: ClassVar[Mapping[str, str]]
    naming_key: ClassVar[str]

    options: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for your own class, passed on as they are."""

    _plugin: Any = PrivateAttr()
    _maker: Any = PrivateAttr(None)
    _keys: tuple[str, ...] = PrivateAttr(())

    @property
    def label(self) -> str:
        """The name of the choice, as tables show it."""
        return label_of(getattr(self, self.naming_key))

    @property
    def is_built_in(self) -> bool:
        """Whether the table names one of netanom's own classes."""
        choice = getattr(self, self.naming_key)
        return isinstance(choice, str) and choice.casefold() in self.built_in

    @property
    def fixed_keys(self) -> tuple[str, ...]:
        """Where the table holds an object, the settings that it was given when it was made."""
        return () if self._maker else settings_of(type(getattr(self, self.naming_key)))

    @property
    def plugin(self) -> Any:
        """The instance, with its settings."""
        return self._plugin

    @property
    def accepted_keys(self) -> tuple[str, ...]:
        """The table's own keys, and the settings of the class that it names."""
        return (*(key for key in type(self).model_fields if key != "options"), *self._keys)

    def applies(self, key: str) -> bool:
        return key in self.accepted_keys

    def packed(self) -> list[Path]:
        """Ready the user's code behind this choice for workers, and return its files."""
        return pack_own_code((self._maker, self._plugin))

    @model_validator(mode="after")
    def _build(self, info: ValidationInfo) -> Self:
        choice, ours = getattr(self, self.naming_key), self.is_built_in
        if isinstance(choice, str):
            choice = load_class(choice, self.built_in, scenario_folder(info))
        if not (inspect.isclass(choice) or inspect.isfunction(choice)):
            self._plugin = self._accept(copy.deepcopy(choice))
            return self
        self._maker = choice
        self._keys = (*settings_of(choice), *(() if ours else ("options",)))
        settings = {key: value for key, value in (self.model_extra or {}).items() if key in self._keys}
        try:
            instance = choice(**settings, **({} if ours else self.options))
        except ValidationError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"{choice.__name__} could not be made: {type(error).__name__}: {error}") from error
        self._plugin = self._accept(instance)
        return self

    def _accept(self, plugin: Any) -> Any:
        """The object as the simulation will use it, or an error that says what it lacks."""
        return plugin


def label_of(value: Any) -> Any:
    """How a value appears in a table: as it was typed, or by its name if it is an object or an absolute path."""
    if isinstance(value, str | Path):
        return portable(value)
    return value if isinstance(value, int | float) else getattr(value, "__name__", type(value).__name__)


def settings_of(maker: Any) -> tuple[str, ...]:
    """The keyword arguments of a class or function."""
    if dataclasses.is_dataclass(maker):
        return tuple(field.name for field in dataclasses.fields(maker) if field.init)
    parameters = inspect.signature(maker).parameters.values()
    return tuple(p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
