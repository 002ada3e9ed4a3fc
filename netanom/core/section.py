"""The base class of every table in a scenario file.

A *table* is a part of the TOML file, such as [attack]. Each has a pydantic class with a field for each of its keys.
"""

import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo

from netanom.core.paths import expand_home


class Section(BaseModel):
    """One table of a scenario, with one value for every key.

    A list given for a key is a sweep, unless the key's own type is a list or a tuple. Each field's docstring is its
    line in the scenario reference.

    A key's type also says whether it may name a file: it may if the type mentions `Path` or `Any`. Results show the
    values of those keys without the user's folders, and the values of all other keys exactly as they were given.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,
    )

    def applies(self, key: str) -> bool:
        """Return whether `key` has any effect, given the other values of this table.

        A sweep over a key that does not apply makes one setting, and the key's column is empty there.
        """
        return True

    @classmethod
    def may_name_file(cls, key: Sequence[str]) -> bool:
        """Return whether a key may hold a path. A plug-in's own keys may, as their types are not known.

        Args:
            key: The words of a dotted key, such as ("traffic", "files").
        """
        field = cls.model_fields.get(key[0])
        if field is None:
            return True
        types = _types_in(field.annotation)
        for table in types:
            if len(key) > 1 and isinstance(table, type) and issubclass(table, Section):
                return table.may_name_file(key[1:])
        return Path in types or Any in types


def _types_in(annotation: Any) -> list[Any]:
    """List an annotation and all that is nested in it."""
    types = [annotation]
    for argument in typing.get_args(annotation):
        types += _types_in(argument)
    return types


def scenario_folder(info: ValidationInfo) -> Path:
    """Return the folder that relative paths start from: the scenario file's, or else the working folder."""
    context = info.context or {}
    return Path(context.get("folder", ""))


def _locate(path: Path, info: ValidationInfo) -> Path:
    return scenario_folder(info) / expand_home(path)


ScenarioPath = Annotated[Path, AfterValidator(_locate)]
"""The type of a key that names a file, relative to the scenario's folder."""
