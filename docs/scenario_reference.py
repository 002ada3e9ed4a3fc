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
    return "\n".join([title, "", "| Key | Default | Meaning |", "|---|---|---|", *rows])


def rows_of(section, without=()):
    for key, field in sorted(section.model_fields.items(), key=lambda item: item[0] == "options"):
        if key not in without and not is_section(field.annotation):
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            timed = any(getattr(note, "func", None) is format_duration for note in field.metadata)
            choices = typing.get_args(field.annotation) if typing.get_origin(field.annotation) is typing.Literal else ()
            text = field.description + (f" One of {', '.join(f'`{c}`' for c in choices)}." if choices else "")
            yield row(key, format_duration(default) if timed and default else default, text)


def is_section(annotation):
    return isinstance(annotation, type) and issubclass(annotation, Section)


def docstrings(kind):
    """The docstring under each field of a dataclass, inherited ones included."""
    found = {}
    for base in reversed(kind.__mro__):
        if dataclasses.is_dataclass(base):
            for field, text in itertools.pairwise(ast.parse(textwrap.dedent(inspect.getsource(base))).body[0].body):
                if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                    found[field.target.id] = text.value.value
    return found


def blocks():
    yield INTRODUCTION
    yield table("## Top level", rows_of(Scenario))
    for schema in (NetworkScenario, LabelStudy.schema):
        for name, field in schema.model_fields.items():
            if not is_section(section := field.annotation):
                continue
            yield table(f"## [{name}]", rows_of(section))
            if name == "network":
                yield table("Each of the `events`:", rows_of(Event))
            for choice in section.built_in if issubclass(section, PluginConfig) else ():
                kind = load_class(choice, section.built_in)
                rows = [row(f.name, f.default, docstrings(kind)[f.name]) for f in dataclasses.fields(kind)]
                heading = f"### {choice}\n\n" + " ".join(inspect.getdoc(kind).partition("\n\n")[0].split())
                yield table(heading, rows) if rows else heading


if __name__ == "__main__":
    print("\n\n".join(blocks()))
