"""A scenario against its schema: the spelling of its keys and words, and what is said when one is wrong."""

import dataclasses
import types
import typing
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from netanom.core.errors import InputError, suggest
from netanom.core.plugins import load_class
from netanom.core.section import Section
from netanom.experiment.scenario.schema import PluginConfig
from netanom.network.routing import Routing

Schema = TypeVar("Schema", bound=Section)


def kinds(annotation: Any) -> list[Any]:
    """The plain types in an annotation, and the words of a `Literal`."""
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return kinds(members[0])
    if origin in (typing.Union, types.UnionType):
        return [kind for member in members for kind in kinds(member)]
    return list(members) if origin is typing.Literal else [origin or annotation]


def section_among(kinds: list[Any]) -> type[Section] | None:
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)), None)


def vocabulary(schema: type[Section], plain: Collection[str] = ()) -> dict[str, list[str]]:
    """Every dotted key of a schema and of its built-in detectors and schemes, with the words that it takes.

    The sections named in `plain` are left out, which saves loading their built-ins.
    """
    annotations: dict[str, Any] = {name: field.annotation for name, field in schema.model_fields.items()}
    names: dict[str, list[str]] = {}
    if issubclass(schema, PluginConfig):
        classes = [load_class(name, schema.built_in) for name in schema.built_in]
        annotations |= {field.name: field.type for each in classes for field in dataclasses.fields(each)}
        names[schema.naming_key] = list(schema.built_in)
    words = {name: [kind for kind in kinds(each) if isinstance(kind, str)] for name, each in annotations.items()}
    for name, annotation in annotations.items():
        if name not in plain and (inner := section_among([annotation, *typing.get_args(annotation)])):
            words |= {f"{name}.{key}": its for key, its in vocabulary(inner).items()}
    return words | names


def respelled(scenario: Mapping[str, Any], schema: type[Section]) -> dict[str, Any]:
    """The scenario with our own keys and words in our letter case. Names of files, nodes and classes stay.

    >>> from netanom.experiment.network.schema import NetworkScenario
    >>> respelled({"Detector": {"Name": ["PCA", "My.py:Svm"], "threshold": "Q", "C": 1}}, NetworkScenario)
    {'detector': {'name': ['pca', 'My.py:Svm'], 'threshold': 'q', 'C': 1}}
    """
    plain = [name for name in ("detector", "attack") if str(scenario.get(name, "")).islower()]
    return _respelled(scenario, vocabulary(schema, plain), "")


def _respelled(table: Mapping[str, Any], known: Mapping[str, list[str]], place: str) -> dict[str, Any]:
    def spelled(value: Any, key: str) -> Any:
        if isinstance(value, Mapping):
            return _respelled(value, known, f"{key}.")
        if isinstance(value, list):
            return [spelled(item, key) for item in value]
        return value.lower() if isinstance(value, str) and value.lower() in known[key] else value

    clean = {}
    for key, value in table.items():
        ours = str(key).lower()
        if place + ours in known and (key == ours or ours not in table):
            key, value = ours, spelled(value, place + ours)
        clean[key] = value
    return clean


def with_graph(network: Mapping[str, Any]) -> Mapping[str, Any]:
    """A [network] table in which a topology that `load_network` returned is replaced by its graph."""
    topology = network.get("topology")
    if isinstance(network.get("routing"), Routing):
        raise InputError("routing takes a matrix or its file. Give what load_network returned as the topology.")
    if not isinstance(topology, Routing):
        return network
    if topology.graph is None:
        raise InputError("This network came from a routing matrix, so it is no topology. Give that matrix as routing.")
    return {**network, "topology": topology.graph}


def validated(scenario: Mapping[str, Any], schema: type[Schema], folder: Path) -> Schema:
    """One setting, or an `InputError` that names the key at fault."""
    if isinstance(scenario, Mapping) and isinstance(network := scenario.get("network"), Mapping):
        scenario = {**scenario, "network": with_graph(network)}
    try:
        return schema.model_validate(scenario, context={"folder": folder})
    except ValidationError as failure:
        # A misspelt key explains other complaints, and of a union's complaints the last is the most specific.
        errors = failure.errors()
        error = next((e for e in errors if e["type"] == "extra_forbidden"), errors[0])
        words = [word for word in error["loc"] if isinstance(word, str) and word.isidentifier()]
        key = ".".join(word for word in words if word not in ("int", "str", "float", "bool"))
        if error["type"] == "extra_forbidden":
            raise _unknown(key, list(vocabulary(schema))) from None
        if error["type"] == "missing":
            raise InputError(f"{key} is missing. Give it a value.") from None
        if error["type"] == "model_type":
            raise InputError(f"{key} must be a table of keys, such as [{key}] opens.") from None
        if error["type"] == "value_error":
            reason = str(error["ctx"]["error"])
            raise InputError(reason if not key or f"{key}." in reason else f"{key}: {reason}") from None
        demands = " or ".join(
            dict.fromkeys(e["msg"].removeprefix("Input should be ") for e in errors if e["input"] is error["input"])
        )
        verb = "it should be " if error["msg"].startswith("Input should be ") else ""
        shown = repr(error["input"])
        raise InputError(f"{key} is {shown}, but {verb}{demands[0].lower()}{demands[1:]}.") from None


def _unknown(key: str, known: list[str]) -> InputError:
    table, _, word = key.rpartition(".")
    if elsewhere := [other for other in known if other.rpartition(".")[2] == word]:
        return InputError(f'Unknown key "{key}". Did you mean "{elsewhere[0]}"?')
    siblings = [other.rpartition(".")[2] for other in known if other.rpartition(".")[0] == table]
    return InputError(f'Unknown key "{key}". {suggest(word, siblings)}')


def refuse_idle_keys(scenario: Mapping[str, Any], configs: list[Any]) -> None:
    """A key that no named detector or scheme takes would silently do nothing."""
    for name, table in scenario.items():
        choices = [choice for config in configs if isinstance(choice := getattr(config, name, None), PluginConfig)]
        taken = {key for choice in choices for key in choice.accepted_keys}
        for key in table if choices and isinstance(table, Mapping) else ():
            if key not in taken:
                raise _idle(name, key, choices, vocabulary(type(configs[0])))


def _idle(table: str, key: str, choices: list[PluginConfig], known: Collection[str]) -> InputError:
    """It suggests keys of the named choices and of other tables, never those of another detector or scheme."""
    named = " or ".join(dict.fromkeys(choice.label for choice in choices))
    others = [other for other in known if not other.startswith(f"{table}.")]
    if any(key in choice.fixed_keys for choice in choices):
        return InputError(f"{table}.{key} cannot be set on an object. Set it as you make {named}, or pass the class.")
    if f"{table}.{key}" in known:
        return InputError(f"{table}.{key} does not apply to {named}. Remove it.")
    taken = sorted({f"{table}.{other}" for choice in choices for other in choice.accepted_keys})
    return _unknown(f"{table}.{key}", [*others, *taken])
