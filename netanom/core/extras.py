"""The optional parts of an installation, and the message for one that is missing."""

from importlib.util import find_spec

from netanom.core.errors import InputError

EXTRAS = {"torch": "labels", "distributed": "cluster"}
"""For each optional library, the extra of netanom that installs it."""


def require(library: str, job: str) -> None:
    """Raise an `InputError` that names the extra to install, unless the library is there.

    Args:
        library: A key of `EXTRAS`.
        job: What needs the library, as the subject of a sentence.
    """
    if find_spec(library) is None:
        extra = EXTRAS[library]
        raise InputError(
            f"{job} needs the {extra} extra, and {library} is not installed. "
            f'In a clone of netanom, run: pip install ".[{extra}]"'
        )
