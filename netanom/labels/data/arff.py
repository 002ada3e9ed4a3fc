"""Converts Weka's ARFF format, in which many intrusion datasets are published, to CSV.

SciPy's reader refuses attributes of type string, and does not say which line a row came from, which a cleaned copy of
the file needs.

An ARFF file has a line `@relation NAME`, a line `@attribute NAME TYPE` for each column, the line `@data`, and then rows
of comma-separated values. `%` starts a comment, and `?` is a missing value.
"""

import re

from netanom.core.errors import InputError
from netanom.files.text import decode

# Any byte-order mark, white space and comments, and then "@relation".
_START = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|%[^\r\n]*+)*+@relation\b", re.IGNORECASE)
# Text in single or double quotes, in which a backslash escapes the next character.
_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_ATTRIBUTE_NAME = re.compile(rf"^[ \t]*@attribute[ \t]+({_QUOTED}|[^\s{{]+)", re.IGNORECASE | re.MULTILINE)
_DATA_LINE = re.compile(r"^[ \t]*@data\b.*", re.IGNORECASE | re.MULTILINE)
# A sparse row is written "{0 1.5, 3 tcp}", and a weighted one ends in its weight, as in "1.5,tcp,{2}".
_SPARSE_OR_WEIGHTED = re.compile(r"^[ \t]*\{|,[ \t]*\{[^\n,]*\}[ \t]*$", re.MULTILINE)
_ARFF_SYNTAX = re.compile(
    rf"""
      (?<![^\n,]) [ \t]*+ (?: (?P<quoted>{_QUOTED}) | \?(?![^\s,%]) ) [ \t]*  # A quoted value, or ? for a missing one.
    | %.*                                                                     # A comment.
    | (?<=,) [ \t]+                                                           # Spaces before a value.
    | (?<![ \t]) [ \t]++ (?![^\n,%])                                          # Spaces after a value.
    """,
    re.VERBOSE,
)
"""Everything in a row that CSV writes in another way, or not at all."""


def is_arff(data: bytes) -> bool:
    """Whether a file begins as ARFF does, whatever it is called."""
    return _START.match(data) is not None


def arff_as_csv(data: bytes, name: str) -> bytes:
    r"""Convert an ARFF file to CSV in UTF-8, with every row on the line that it has in the file.

    Args:
        data: The file's bytes.
        name: The file's name, for messages.

    >>> arff_as_csv(b"@relation r\n@attribute 'a b' real\n@attribute c {x}\n@data\n?,'it\\'s' % note\n", "r.arff")
    b'\n\n\n"a b",c\n,"it\'s"\n'
    """
    text = decode(data, name)
    data_line = _DATA_LINE.search(text)
    if data_line is None:
        raise InputError(f"{name} has no @data line, so it holds no rows. Check that the file is whole.")
    declarations = text[: data_line.start()]
    header = ",".join(_ATTRIBUTE_NAME.findall(declarations))
    rows = text[data_line.end() :]
    if any(mark in rows for mark in "'\"?% \t"):  # Most large files have none, and the search takes seconds.
        rows = _ARFF_SYNTAX.sub(_as_csv, rows)
    # Blank lines replace the declarations and the header replaces "@data", so that no row changes its line number.
    table = "\n" * declarations.count("\n") + _ARFF_SYNTAX.sub(_as_csv, header) + rows
    if "{" not in rows:  # This spares most files the search below.
        return table.encode()
    unreadable_row = _SPARSE_OR_WEIGHTED.search(table)
    if unreadable_row:
        line = 1 + table.count("\n", 0, unreadable_row.start())
        raise InputError(f"{name}, line {line} is a sparse or weighted row. Save the table as plain ARFF or CSV.")
    return table.encode()


def _as_csv(match: re.Match[str]) -> str:
    """What takes the place of a match of `_ARFF_SYNTAX`."""
    if not match["quoted"]:
        return ""
    unescaped = re.sub(r"\\([\\'\"%])", r"\1", match["quoted"][1:-1])
    return '"' + unescaped.replace('"', '""') + '"'
