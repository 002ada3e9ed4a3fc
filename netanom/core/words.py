"""Words: as messages count them, and as names are compared."""

import re
import unicodedata


def counted(count: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "missing bin"), counted(2016, "missing bin")
    ('1 missing bin', '2,016 missing bins')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def comparable(name: str) -> str:
    """A name as it compares with other spellings of itself: case, spacing, Unicode form and a last point aside.

    >>> comparable(" New  York.")
    'new york'
    """
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def simplified(name: object) -> str:
    """A name without case, spaces or punctuation, to compare with the names that we expect.

    >>> simplified(" Source_Node ")
    'sourcenode'
    """
    return re.sub(r"[\W_]+", "", str(name).casefold())
