"""The keys and words that a schema knows, so that a scenario may have them in any letter case."""

import dataclasses
import typing
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from netanom.core.arguments import alternatives
from netanom.core.plugins import load_class
from netanom.core.section import Section
from netanom.experiment.scenario.schema import PluginConfig


def section_among(types: Iterable[Any]) -> type[Section] | None:
    """Return the first of some types that is a scenario table, or None."""
    for candidate in types:
        if isinstance(candidate, type) and issubclass(candidate, Section):
            return candidate
    return None


def vocabulary(schema: type[Section], skipped_tables: Collection[str] = ()) -> dict[str, list[str]]:
    """Return every dotted key of a schema and of its built-in plug-ins, with the fixed words that the key takes.

    Args:
        schema: A scenario or one of its tables.
        skipped_tables: Tables whose keys are not wanted. Skipping one saves importing its built-in classes.
    """
    annotations: dict[str, Any] = {key: field.annotation for key, field in schema.model_fields.items()}
    if issubclass(schema, PluginConfig):
        for name in schema.built_in:
            for field in dataclasses.fields(load_class(name, schema.built_in)):
                annotations[field.name] = field.type

    words = {}
    for key, annotation in annotations.items():
        words[key] = [word for word in alternatives(annotation) if isinstance(word, str)]
    for key, annotation in annotations.items():
        table = section_among([annotation, *typing.get_args(annotation)])
        if table is not None and key not in skipped_tables:
            for inner_key, inner_words in vocabulary(table).items():
                words[f"{key}.{inner_key}"] = inner_words
    if issubclass(schema, PluginConfig):
        words[schema.naming_key] = list(schema.built_in)
    return words


def respelled(scenario: Mapping[str, Any], schema: type[Section]) -> dict[str, Any]:
    """Return a scenario with netanom's own keys and words in lower case. Names of files, nodes and classes stay.

    >>> from netanom.experiment.network.schema import NetworkScenario
    >>> respelled({"Detector": {"Name": ["PCA", "My.py:Svm"], "threshold": "Q", "C": 1}}, NetworkScenario)
    {'detector': {'name': ['pca', 'My.py:Svm'], 'threshold': 'q', 'C': 1}}
    """
    in_lower_case = [table for table in ("detector", "attack") if str(scenario.get(table, "")).islower()]
    return _respell_table(scenario, vocabulary(schema, in_lower_case), prefix="")


def _respell_table(table: Mapping[str, Any], known: Mapping[str, list[str]], prefix: str) -> dict[str, Any]:
    respelled_table = {}
    for key, value in table.items():
        lower = str(key).lower()
        # A table that has both "Volume" and "volume" keeps them apart, so that one is refused as unknown.
        if prefix + lower in known and (key == lower or lower not in table):
            respelled_table[lower] = _respell_value(value, known, prefix + lower)
        else:
            respelled_table[key] = value
    return respelled_table


def _respell_value(value: Any, known: Mapping[str, list[str]], key: str) -> Any:
    if isinstance(value, Mapping):
        return _respell_table(value, known, f"{key}.")
    if isinstance(value, list):
        return [_respell_value(item, known, key) for item in value]
    if isinstance(value, str) and value.lower() in known[key]:
        return value.lower()
    return value
