"""The base of every table in a scenario file."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Section(BaseModel):
    """One value of every key. A field whose type is a list or a tuple is a list by nature; any other sweeps.

    Each field's docstring is its line in the scenario reference.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


def scenario_folder(info: ValidationInfo) -> Path:
    """The folder that relative paths start from: the scenario file's, else the working folder."""
    return Path((info.context or {}).get("folder", ""))


def _locate(path: Path, info: ValidationInfo) -> Path:
    return scenario_folder(info) / path.expanduser()


ScenarioPath = Annotated[Path, AfterValidator(_locate)]
