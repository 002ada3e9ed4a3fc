"""Checking one setting against its schema, and the message for a key that is wrong.

A *schema* is the pydantic class that lists a scenario's keys. Pydantic does the checking, and this file turns its list
of errors into one sentence. `sweep.py` calls it for each combination of the swept values.
"""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from netanom.core.errors import InputError, suggest
from netanom.core.section import Section
from netanom.experiment.scenario.schema import PluginConfig
from netanom.experiment.scenario.spelling import vocabulary

Schema = TypeVar("Schema", bound=Section)

# For a union, pydantic puts the name of each alternative into the path of its error.
_TYPE_NAMES = ("int", "str", "float", "bool")
_SHOULD_BE = "Input should be "


def validated(scenario: Mapping[str, Any], schema: type[Schema], folder: Path) -> Schema:
    """Return one setting as an instance of its schema.

    Args:
        scenario: The keys, with one value each.
        schema: A scenario or one of its tables.
        folder: Where relative paths start.

    Raises:
        InputError: With a message that names the key at fault.
    """
    try:
        return schema.model_validate(scenario, context={"folder": folder})
    except ValidationError as failure:
        raise InputError(_explain(failure, schema)) from None


def _explain(failure: ValidationError, schema: type[Section]) -> str:
    """Turn pydantic's list of errors into one message."""
    errors = failure.errors()
    # A misspelt key comes first, as it often causes the other errors.
    unknown_keys = [error for error in errors if error["type"] == "extra_forbidden"]
    error = (unknown_keys or errors)[0]
    words = [word for word in error["loc"] if isinstance(word, str) and word.isidentifier()]
    key = ".".join(word for word in words if word not in _TYPE_NAMES)

    if error["type"] == "extra_forbidden":
        tables = words[:-1]
        as_typed = str(error["loc"][-1])
        return unknown_key(".".join([*tables, as_typed]), vocabulary(schema))
    if error["type"] == "missing":
        return f"{key} is missing. Give it a value."
    if error["type"] == "model_type":
        return f"{key} must be a table of keys, such as [{key}] opens."
    if error["type"] == "value_error":  # One of netanom's own validators raised it.
        reason = str(error["ctx"]["error"])
        if not key or f"{key}." in reason:
            return reason
        return f"{key}: {reason}"

    # A value that fits no alternative of a union has an error for each of them.
    demands = [other["msg"].removeprefix(_SHOULD_BE) for other in errors if other["input"] is error["input"]]
    demand = " or ".join(dict.fromkeys(demands))
    demand = demand[0].lower() + demand[1:]
    if error["msg"].startswith(_SHOULD_BE):
        demand = f"it should be {demand}"
    return f"{key} is {error['input']!r}, but {demand}."


def unknown_key(key: str, known: Collection[str]) -> str:
    """Suggest the same word in another table, or else the nearest word in the same table."""
    table, _, word = key.rpartition(".")
    same_table = []
    for other in known:
        other_table, _, other_word = other.rpartition(".")
        if other_word == word:
            return f'Unknown key "{key}". Did you mean "{other}"?'
        if other_table == table:
            same_table.append(other_word)
    return f'Unknown key "{key}". {suggest(word, same_table)}'


def refuse_unused_keys(scenario: Mapping[str, Any], configs: Sequence[Section]) -> None:
    """Refuse a key that none of the named detectors or schemes takes, since it would do nothing in silence.

    Args:
        scenario: The keys as they were written.
        configs: The validated settings of its sweep.
    """
    for table_name, table in scenario.items():
        choices: list[Any] = [getattr(config, table_name, None) for config in configs]
        if not isinstance(table, Mapping) or not isinstance(choices[0], PluginConfig):
            continue
        accepted = {key for choice in choices for key in choice.accepted_keys}
        for key in table:
            if key not in accepted:
                raise InputError(_unused_key(table_name, key, choices, vocabulary(type(configs[0]))))


def _unused_key(table: str, key: str, choices: list[PluginConfig], known: Collection[str]) -> str:
    """The message for a key of `table` that none of the `choices`, its detectors or schemes, takes."""
    names = " or ".join(dict.fromkeys(choice.label for choice in choices))
    if any(key in choice.fixed_keys for choice in choices):
        return f"{table}.{key} cannot be set on an object. Set it as you make {names}, or pass the class."
    if f"{table}.{key}" in known:
        return f"{table}.{key} does not apply to {names}. Remove it."
    # Suggest only keys that would work: those of other tables, and those of the named classes.
    in_other_tables = [other for other in known if not other.startswith(f"{table}.")]
    accepted = sorted({f"{table}.{other}" for choice in choices for other in choice.accepted_keys})
    return unknown_key(f"{table}.{key}", [*in_other_tables, *accepted])
