"""The base of every table in a scenario file."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Section(BaseModel):
    """One value of every key. A list given for a key is a sweep, unless the key's own type is a list or a tuple.

    Each field's docstring is its line in the scenario reference.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,
    )

    def applies(self, key: str) -> bool:
        """Whether `key` has any effect, given the other values of this table.

        A sweep over a key that does not apply makes one setting, and the key's column is empty there.
        """
        return True


def scenario_folder(info: ValidationInfo) -> Path:
    """The folder that relative paths start from: the scenario file's, else the working folder."""
    return Path((info.context or {}).get("folder", ""))


def _locate(path: Path, info: ValidationInfo) -> Path:
    return scenario_folder(info) / path.expanduser()


ScenarioPath = Annotated[Path, AfterValidator(_locate)]
