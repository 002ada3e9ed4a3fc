"""The errors that the command line prints as one message, and helpers for writing such messages."""

import difflib
import re
from collections.abc import Iterable

# "user:secret@host", with or without a scheme. `Path` turns the "//" of an address into "/".
_LOGIN = re.compile(r":(/*)\S{1,512}@(?=[\w\[])")
# The values in "?user=me&token=secret".
_QUERY_VALUE = re.compile(r"""([?&]\w+=)[^\s&'"]+""")


class InputError(ValueError):
    """Bad input. The message names the file, the place and the fix; the command line prints it and exits with 2.

    Messages quote what the user gave, which may be an address with a password in it. It is hidden here.
    """

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


class WriteError(OSError):
    """A file could not be written, as on a full disk. It takes an errno and a message that names the file."""

    def __str__(self) -> str:
        return str(self.strerror)


def without_passwords(text: str) -> str:
    """Hide the login and the query values of every address in a text.

    >>> without_passwords("http://me:secret@host:9090/api?token=secret is not a file.")
    'http://***@host:9090/api?token=*** is not a file.'
    """
    text = _LOGIN.sub(r":\1***@", text)
    return _QUERY_VALUE.sub(r"\1***", text)


def suggest(name: str, known: Iterable[str]) -> str:
    """Return the sentence that follows an unknown name: the nearest known name, or else some of the choices.

    >>> suggest("volme", ["scheme", "volume"])
    'Did you mean "volume"?'
    """
    choices = {choice.casefold(): choice for choice in known}
    nearest = difflib.get_close_matches(name.casefold(), choices, n=1, cutoff=0.5)
    if nearest:
        return f'Did you mean "{choices[nearest[0]]}"?'
    return f"Choose from: {listing(choices.values(), 12)}."


def listing(names: Iterable[object], most: int = 5) -> str:
    """Join the first `most` names, and say how many more there are.

    >>> listing("abcd", 2)
    'a, b and 2 more'
    """
    texts = [str(name) for name in names]
    shown = ", ".join(texts[:most])
    if len(texts) <= most:
        return shown
    return f"{shown} and {len(texts) - most:,} more"
