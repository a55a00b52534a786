"""What Python callers are told names their arguments, and not the command's flags."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import partial, wraps
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from tucano.errors import TucanoError

if TYPE_CHECKING:
    from tucano.cli.rewording import Mention

P = ParamSpec("P")
R = TypeVar("R")

# The attributes of results that are lists of messages, and those that hold such results.
_MESSAGES = "warnings", "notices", "unsupported", "skipped"
_PARTS = ("verification",)


def reworded(text: str, wording: Callable[[Mention], str] | None = None) -> str:
    """A message for a caller of `tucano.convert`, or in another `wording` of its flags."""
    if "--" not in text:
        return text
    from tucano.cli.rewording import as_argument, reword

    return reword(text, wording or as_argument)


@contextmanager
def rewording_errors(wording: Callable[[Mention], str] | None = None) -> Iterator[None]:
    """Reword any error raised inside."""
    try:
        yield
    except TucanoError as error:
        error.reworded(partial(reworded, wording=wording))
        raise


def for_python(function: Callable[P, R]) -> Callable[P, R]:
    """A function of `api` as the package offers it, with its errors and messages reworded."""

    @wraps(function)
    def public(*args: P.args, **kwargs: P.kwargs) -> R:
        with rewording_errors():
            result = function(*args, **kwargs)
        _reword_messages(result)
        return result

    public.__module__ = "tucano"  # where pickle looks for it
    return public


def _reword_messages(result: object) -> None:
    if not is_dataclass(result):
        return
    for name in _MESSAGES:
        messages = getattr(result, name, [])
        messages[:] = map(reworded, messages)
    for name in _PARTS:
        _reword_messages(getattr(result, name, None))
