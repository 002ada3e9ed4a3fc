"""Prints scenario-reference.md from the schemas. `make reference` runs it.

A key's row holds its default and the docstring under its field.
"""

import ast
import dataclasses
import inspect
import itertools
import json
import textwrap
import typing
from collections import defaultdict

from netanom.core.plugins import load_class
from netanom.core.units import Duration, format_duration
from netanom.experiment.labels.schema import LabelScenario
from netanom.experiment.network.schema import NetworkScenario
from netanom.experiment.scenario.schema import PluginConfig, Scenario
from netanom.experiment.scenario.spelling import section_among

INTRODUCTION = """\
# Scenario reference

<!-- Generated from the schema by `make reference`. -->

A scenario is a TOML file. `netanom init NAME` copies a bundled one, and `--set KEY=VALUE` changes a key for one run;
with no value, it takes the key out.

- A list where one value is expected sweeps that key, and the key becomes a column of the results. Several lists
  give every combination. `files`, `flows` and `events` are lists by nature and never sweep.
- A key that only some of the named detectors or schemes take applies to those alone.
- Paths start from the scenario file's folder; for a bundled scenario, from the working folder.
- Durations are text such as `"5min"`, `"6h"` or `"7d"`. Rates are text such as `"213.33 Mbit/s"`, or a number of
  Mbit/s.
- A scenario with a `[labels]` table is a label scenario, and takes no other table."""


def field_docstrings(owner):
    """Return the docstring under each field of a class, inherited fields included. Only the source has them."""
    docstrings = {}
    for base in reversed(owner.__mro__):
        if not base.__module__.startswith("netanom"):
            continue
        definition = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0]
        for statement, following in itertools.pairwise(definition.body):
            if isinstance(statement, ast.AnnAssign) and isinstance(following, ast.Expr):
                docstrings[statement.target.id] = " ".join(following.value.value.split())
    return docstrings


def is_duration(annotation):
    """Return whether `Duration` is anywhere in a type. Its values are held in seconds, and written with a unit."""
    parser = typing.get_args(Duration)[1]
    return annotation == parser or any(map(is_duration, typing.get_args(annotation)))


def shown_default(default, annotation):
    """Return a default as a scenario would have it, or nothing for a key that is unset by default."""
    if default in (None, (), [], {}):
        return ""
    if is_duration(annotation) and not isinstance(default, str):
        default = format_duration(default)
    return f"`{json.dumps(default, default=str)}`"


def key_rows(section, prefix=""):
    """Yield a row for each key of a table. The keys of a list of tables, such as `events`, follow that list."""
    docstrings = field_docstrings(section)
    for key in sorted(section.model_fields, key=lambda key: key == "options"):
        field = section.model_fields[key]
        default = None
        if not field.is_required():
            default = field.get_default(call_default_factory=True)
        meaning = docstrings[key]
        arguments = typing.get_args(field.annotation)
        if typing.get_origin(field.annotation) is typing.Literal:
            meaning += f" One of {', '.join(f'`{word}`' for word in arguments)}."
        yield f"| `{prefix}{key}` | {shown_default(default, field.rebuild_annotation())} | {meaning} |"
        listed_table = section_among(arguments)
        if listed_table is not None:
            yield from key_rows(listed_table, f"{key}.")


def plugin_rows(section):
    """Yield a row for each setting of the built-in classes. Classes that take it in the same sense share the row."""
    classes_by_setting = defaultdict(list)
    for name in section.built_in:
        plugin = load_class(name, section.built_in)
        docstrings = field_docstrings(plugin)
        for field in dataclasses.fields(plugin):
            default = shown_default(field.default, field.type)
            classes_by_setting[field.name, default, docstrings[field.name]].append(f"`{name}`")
    for (key, default, meaning), names in classes_by_setting.items():
        yield f"| `{key}` | {default} | For {', '.join(names)}. {meaning} |"


def print_table(title, section):
    print(f"\n## {title}\n")
    print("| Key | Default | Meaning |")
    print("|---|---|---|")
    for row in key_rows(section):
        print(row)
    if issubclass(section, PluginConfig):
        for row in plugin_rows(section):
            print(row)


def main():
    print(INTRODUCTION)
    print_table("Top level", Scenario)
    for schema in (NetworkScenario, LabelScenario):
        for name, field in schema.model_fields.items():
            if section_among([field.annotation]):
                print_table(f"[{name}]", field.annotation)


if __name__ == "__main__":
    main()
