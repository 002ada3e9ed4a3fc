"""Weka's ARFF files, in which many intrusion datasets are published, as CSV."""

import re

from netanom.core.errors import InputError
from netanom.files.text import decode

_START = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|%[^\r\n]*+)*+@relation\b", re.IGNORECASE)
_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"^[ \t]*@attribute[ \t]+({_QUOTED}|[^\s{{]+)", re.IGNORECASE | re.MULTILINE)
_DATA = re.compile(r"^[ \t]*@data\b.*", re.IGNORECASE | re.MULTILINE)
_NOT_CSV = re.compile(
    rf"(?<![^\n,])[ \t]*+(?:({_QUOTED})|\?(?![^\s,%]))[ \t]*|%.*|(?<=,)[ \t]+|(?<![ \t])[ \t]++(?![^\n,%])"
)
"""A quoted value, a missing one, a comment, or spaces around a value."""


def is_arff(data: bytes) -> bool:
    """Whether a file begins as ARFF does, whatever it is called."""
    return _START.match(data) is not None


def arff_as_csv(data: bytes, name: str) -> bytes:
    r"""The same table as CSV, with every row on the line that it has in the file.

    >>> arff_as_csv(b"@relation r\n@attribute 'a b' real\n@attribute c {x}\n@data\n?,'it\\'s' % note\n", "r.arff")
    b'\n\n\n"a b",c\n,"it\'s"\n'
    """
    text = decode(data, name)
    if (start := _DATA.search(text)) is None:
        raise InputError(f"{name} has no @data line, so it holds no rows. Check that the file is whole.")
    head, rows = text[: start.start()], text[start.end() :]
    rows = _NOT_CSV.sub(_as_csv, rows) if any(mark in rows for mark in "'\"?% \t") else rows
    if "{" in rows and (braces := re.search(r"^[ \t]*\{|,[ \t]*\{[^\n,]*\}[ \t]*$", rows, re.MULTILINE)):
        line = 1 + head.count("\n") + rows.count("\n", 0, braces.start())
        raise InputError(f"{name}, line {line} is a sparse or weighted row. Save the table as plain ARFF or CSV.")
    header = _NOT_CSV.sub(_as_csv, ",".join(_ATTRIBUTE.findall(head)))
    return ("\n" * head.count("\n") + header + rows).encode()


def _as_csv(found: re.Match[str]) -> str:
    return '"' + re.sub(r"\\([\\'\"%])", r"\1", found[1][1:-1]).replace('"', '""') + '"' if found[1] else ""
