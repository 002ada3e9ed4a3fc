"""Words: as messages count them, and as names are compared."""

import re


def counted(count: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "missing bin"), counted(2016, "missing bin")
    ('1 missing bin', '2,016 missing bins')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def simplified(name: object) -> str:
    """A name without case, spaces or punctuation, to compare with the names that we expect.

    >>> simplified(" Source_Node ")
    'sourcenode'
    """
    return re.sub(r"[\W_]+", "", str(name).casefold())
