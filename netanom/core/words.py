"""Small helpers for text: counting in messages, and comparing names."""

import re
import unicodedata


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, in the plural where needed.

    >>> counted(1, "missing bin"), counted(2016, "missing bin")
    ('1 missing bin', '2,016 missing bins')
    """
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def comparable(name: str) -> str:
    """Return a form that the spellings of one name share. It ignores case, spacing, Unicode form and a final point.

    >>> comparable(" New  York.")
    'new york'
    """
    words = unicodedata.normalize("NFKC", name).casefold().split()
    return " ".join(words).rstrip(".")


def simplified(name: object) -> str:
    """Return a name without case, spaces or punctuation, to compare with the headings that netanom knows.

    >>> simplified(" Source_Node ")
    'sourcenode'
    """
    return re.sub(r"[\W_]+", "", str(name).casefold())
