"""A report gets sent around, and an absolute path names its owner and shows how a machine is laid out."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from netanom.experiment.store.result import Result

_ROOT = r"(?:/|~[\w.-]*[/\\]|[A-Za-z]:[/\\]|\\\\)"
_FOLDERS = re.compile(rf"""(?<![^\s"'(=\[]){_ROOT}(?:[^\s/\\"']+[/\\])+""")
_PASSWORD = re.compile(r"(?<=://)[^/\s]+@")
_NODE_COLUMNS = {"flow", "node", "source", "target", "worst_target", "label"}


def without_paths(results: Sequence[Result]) -> list[Result]:
    """The runs with each absolute path cut to its file's name, or to as much as tells it from the others."""
    paths = {text for result in results for text in _texts(result.record["scenario"]) if re.match(_ROOT, text)}
    parts = {path: re.split(r"[/\\]+", path.rstrip("/\\")) for path in paths}
    short = {}
    for path in sorted(paths, key=len, reverse=True):
        own, others = parts[path], [each for each in parts.values() if each != parts[path]]
        count = next(n for n in range(1, len(own) + 1) if all(each[-n:] != own[-n:] for each in others))
        short[path] = "/".join(own[-count:]).lstrip("/")

    def cut(text: str) -> str:
        for path, name in short.items():
            text = text.replace(path, name) if name else text
        return _PASSWORD.sub("", _FOLDERS.sub("", text))

    return [
        replace(result, record=_mapped(result.record, cut), tables={n: _cut_table(t, cut) for n, t in result.items()})
        for result in results
    ]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _cut_table(table: pd.DataFrame, cut: Callable[[str], str]) -> pd.DataFrame:
    for name, kind in table.dtypes.items():
        if kind.kind not in "iufb" and name not in _NODE_COLUMNS:
            texts = (text for text in table[name].unique() if isinstance(text, str))
            if changed := {text: cut(text) for text in texts if cut(text) != text}:
                table = table.assign(**{str(name): table[name].replace(changed)})
    return table
