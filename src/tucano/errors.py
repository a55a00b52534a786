"""The errors that users see."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

_LONGEST_LINE = 600
_NAMES_LISTED = 8
GIVE_SHAPES = "Give the model's input shapes, as in --input NAME=1,224,224,3."


class TucanoError(Exception):
    """A conversion that cannot be done: the cause, what to do about it, and where it arose.

    Write both with the flags of `tucano convert`. `callers` rewords them for Python.
    """

    def __init__(
        self, cause: str, remedy: str = "", *, file: object = None, node: str | None = None
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.file = file
        self.node = node

    def at(self, *, file: object = None, node: str | None = None) -> Self:
        """Add context on the way up. The innermost file and node win."""
        self.file = self.file or file
        self.node = self.node or node
        return self

    def reworded(self, reword: Callable[[str], str]) -> Self:
        """Put the cause and the remedy in the words of another caller."""
        self.cause, self.remedy = reword(self.cause), reword(self.remedy)
        self.args = (self.cause,)
        return self

    def __str__(self) -> str:
        place = f"{printable(str(self.file))}: " if self.file else ""
        if self.node:
            place += f"node {self.node!r}: "
        lines = f"{place}{self.cause}\n{self.remedy}".rstrip().split("\n")
        return "\n".join(printable(line[:_LONGEST_LINE]) for line in lines)


class InvalidModelError(TucanoError):
    """The model is damaged, or is not a model."""


class UnsupportedError(TucanoError):
    """The model is sound, but cannot be converted exactly."""


class UsageError(TucanoError):
    """The arguments do not fit each other or the model."""


class UnknownNameError(UsageError):
    """An argument names a node that the model does not have."""


class VerificationError(TucanoError):
    """Two models that should agree do not, or one of them does not run."""


@contextmanager
def context(*, file: object = None, node: str | None = None) -> Iterator[None]:
    """Name the file or the node in any error raised inside."""
    try:
        yield
    except TucanoError as error:
        error.at(file=file, node=node)
        raise


def printable(text: str) -> str:
    """Escape control characters, so that a name in a model cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def shell_word(text: str) -> str:
    """A flag's value or a file's name, quoted if a shell or the rewording of flags would cut it."""
    from shlex import quote

    word = quote(text)
    return f"'{word}'" if word.startswith("-") else word


def listing(names: Iterable[str]) -> str:
    """A few of the names, quoted."""
    names = list(names)
    more = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    return (", ".join(map(repr, names[:_NAMES_LISTED])) or "none") + more


def in_words(flags: Sequence[str]) -> str:
    """Flags as a sentence lists them."""
    return " and ".join(filter(None, [", ".join(flags[:-1]), *flags[-1:]]))


def suggestion(name: str, real_names: Iterable[str]) -> str:
    """The remedy for a name that does not exist: the nearest real ones."""
    from difflib import get_close_matches

    real_names = list(real_names)
    if len(real_names) > _NAMES_LISTED and (near := get_close_matches(name, real_names, 3, 0.5)):
        return f"The nearest names are {listing(near)}."
    return f"The names are {listing(real_names)}."
