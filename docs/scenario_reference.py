"""Prints scenario-reference.md from the schema. `make reference` runs it."""

import ast
import dataclasses
import inspect
import itertools
import json
import textwrap
import typing

from netanom.core.plugins import load_class
from netanom.core.section import Section
from netanom.core.units import format_duration
from netanom.experiment.labels.study import LabelStudy
from netanom.experiment.network.schema import Event, NetworkScenario
from netanom.experiment.scenario.schema import PluginConfig, Scenario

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


def row(key, default, text):
    shown = "" if default in (None, (), [], {}) else f"`{json.dumps(default, default=str)}`"
    return f"| `{key}` | {shown} | {' '.join(text.split())} |"


def table(title, rows):
    return "\n".join([f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|", *rows])


def docstrings(kind):
    """The docstring under each field of a class, inherited ones included."""
    found = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("netanom"):
            for field, text in itertools.pairwise(ast.parse(textwrap.dedent(inspect.getsource(base))).body[0].body):
                if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                    found[field.target.id] = text.value.value
    return found


def is_section(annotation):
    return isinstance(annotation, type) and issubclass(annotation, Section)


def rows_of(section, prefix=""):
    for key, field in sorted(section.model_fields.items(), key=lambda item: item[0] == "options"):
        if not is_section(field.annotation):
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            timed = any(getattr(note, "func", None) is format_duration for note in field.metadata)
            choices = typing.get_args(field.annotation) if typing.get_origin(field.annotation) is typing.Literal else ()
            text = docstrings(section)[key] + (f" One of {', '.join(f'`{c}`' for c in choices)}." if choices else "")
            yield row(prefix + key, format_duration(default) if timed and default else default, text)


def plugin_rows(section):
    """The settings of the built-in classes, with those that take one in the same sense named together."""
    takers = {}
    for name in section.built_in:
        kind = load_class(name, section.built_in)
        for field in dataclasses.fields(kind):
            takers.setdefault((field.name, field.default, docstrings(kind)[field.name]), []).append(f"`{name}`")
    return [row(key, default, f"For {', '.join(names)}. {text}") for (key, default, text), names in takers.items()]


def blocks():
    yield INTRODUCTION
    yield table("Top level", rows_of(Scenario))
    for schema in (NetworkScenario, LabelStudy.schema):
        for name, field in schema.model_fields.items():
            if is_section(section := field.annotation):
                events = rows_of(Event, "events.") if name == "network" else ()
                plugins = plugin_rows(section) if issubclass(section, PluginConfig) else ()
                yield table(f"[{name}]", [*rows_of(section), *events, *plugins])


if __name__ == "__main__":
    print("\n\n".join(blocks()))
