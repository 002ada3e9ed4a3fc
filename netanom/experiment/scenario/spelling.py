"""The keys and words that a schema knows, so that a scenario may have them in any letter case, or numbers in quotes.

A *schema* is the pydantic class that lists a scenario's keys, and a *dotted key* names a key with its table, as in
"attack.volume". `respelled` runs before validation, and leaves whatever it does not know for validation to refuse.
"""

import dataclasses
import types
import typing
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from netanom.core.arguments import alternatives
from netanom.core.plugins import load_class
from netanom.core.section import Section
from netanom.experiment.scenario.schema import PluginConfig

Vocabulary = dict[str, list[Any]]
"""For each dotted key, the types and the fixed words that it takes."""


def section_among(candidates: Iterable[Any]) -> type[Section] | None:
    """Return the first of some types that is a scenario table, or None."""
    for candidate in candidates:
        if isinstance(candidate, type) and issubclass(candidate, Section):
            return candidate
    return None


def vocabulary(schema: type[Section], without_plugins: Collection[str] = (), prefix: str = "") -> Vocabulary:
    """Return the keys of a schema and of its built-in plug-ins.

    Args:
        schema: A scenario or one of its tables.
        without_plugins: Tables for which the keys of the built-in classes are not wanted, which saves importing those.
        prefix: The table's own name, with its dot.
    """
    known = {prefix + key: alternatives(field.annotation) for key, field in schema.model_fields.items()}
    if issubclass(schema, PluginConfig) and prefix.rstrip(".") not in without_plugins:
        known[prefix + schema.naming_key] = list(schema.built_in)
        for name in schema.built_in:
            for setting in dataclasses.fields(load_class(name, schema.built_in)):
                known[prefix + setting.name] = alternatives(setting.type)
    for key, field in schema.model_fields.items():
        table = section_among([field.annotation, *typing.get_args(field.annotation)])
        if table is not None:
            known |= vocabulary(table, without_plugins, f"{prefix}{key}.")
    return known


def respelled(scenario: Mapping[str, Any], schema: type[Section]) -> dict[str, Any]:
    """Return a scenario with netanom's own keys and words in lower case, and its numbers without quotes.

    The names of files, nodes and classes stay as they are.

    >>> from netanom.experiment.network.schema import NetworkScenario
    >>> respelled({"Seed": "3", "Detector": {"Name": ["PCA", "My.py:Svm"], "threshold": "Q", "C": 1}}, NetworkScenario)
    {'seed': 3, 'detector': {'name': ['pca', 'My.py:Svm'], 'threshold': 'q', 'C': 1}}
    """
    # A table that is all in lower case needs no respelling of its plug-ins' keys, so their classes are not imported.
    in_lower_case = [table for table in ("detector", "attack") if str(scenario.get(table, "")).islower()]
    return _respell_table(scenario, vocabulary(schema, in_lower_case), prefix="")


def _respell_table(table: Mapping[str, Any], known: Vocabulary, prefix: str) -> dict[str, Any]:
    respelled_table = {}
    for key, value in table.items():
        lower = str(key).lower()
        # A table that has both "Volume" and "volume" keeps them apart, so that one is refused as unknown.
        if prefix + lower in known and (key == lower or lower not in table):
            respelled_table[lower] = _respell_value(value, known, prefix + lower)
        else:
            respelled_table[key] = value
    return respelled_table


def _respell_value(value: Any, known: Vocabulary, key: str) -> Any:
    if isinstance(value, Mapping):
        return _respell_table(value, known, f"{key}.")
    if isinstance(value, list):
        return [_respell_value(item, known, key) for item in value]
    if not isinstance(value, str):
        return value
    if value.lower() in known[key]:
        return value.lower()
    for plain_type in (int, float, bool):
        takes_only_that_type = known[key] in ([plain_type], [plain_type, types.NoneType])
        if takes_only_that_type:
            with suppress(ValidationError):  # Such as a duration, which is text with its unit.
                return TypeAdapter(plain_type).validate_strings(value)
    return value
