"""The errors that the command line prints as one message: bad input, and a file that cannot be written."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the file, the place and the fix; the command line prints it and exits 2."""


class WriteError(OSError):
    """A file could not be written, as on a full disk. It takes an errno and a message that names the file."""

    def __str__(self) -> str:
        return str(self.strerror)


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest known one, or else some of the choices.

    >>> suggest("volme", ["scheme", "volume"])
    'Did you mean "volume"?'
    """
    choices = {choice.casefold(): choice for choice in known}
    if nearest := difflib.get_close_matches(name.casefold(), choices, n=1, cutoff=0.5):
        return f'Did you mean "{choices[nearest[0]]}"?'
    return f"Choose from: {listing(choices.values(), 12)}."


def listing(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and how many more there are.

    >>> listing("abcd", 2)
    'a, b and 2 more'
    """
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
