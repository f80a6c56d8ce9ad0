"""The errors that the command reports without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A setting or a file is wrong. The command exits with 2."""


class Stopped(Exception):
    """A signal stopped a study, which was saved first. The command exits with 128 + signal."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word closest to a misspelt one, or nothing."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
