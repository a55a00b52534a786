"""Finds the line of the user's Python that an error is about."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

from tucano.errors import TucanoError, UsageError

_LIBRARIES = frozenset({"tucano", "tensorflow", "numpy", "contextlib", "functools", "runpy"})


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _first_of_user(frames: Iterable[tuple[FrameType, int]]) -> tuple[str, int]:
    for frame, line in frames:
        if _package(frame) not in _LIBRARIES:
            return frame.f_code.co_filename, line
    return "<unknown>", 0


def calling_line() -> tuple[str, int]:
    """The file and the line from which the user's code has called ours."""
    return _first_of_user(traceback.walk_stack(inspect.currentframe()))


def came_through(error: BaseException, package: str) -> bool:
    """Whether code of this top-level package is in the error's traceback."""
    return any(_package(frame) == package for frame, _ in traceback.walk_tb(error.__traceback__))


class InternalError(RuntimeError):
    """A bug of ours, on its way out through the user's code."""


@contextmanager
def own_code(doing: str) -> Iterator[None]:
    """For work that a body has asked for. An error of Python's in it is not the body's fault."""
    try:
        yield
    except (TucanoError, MemoryError, InternalError):
        raise
    except Exception as error:
        bug = InternalError(f"{type(error).__name__}: {error}")
        bug.add_note(f"while {doing}")
        raise bug from error


@contextmanager
def users_code(otherwise: str) -> Iterator[None]:
    """Report whatever goes wrong inside at the innermost line that is the user's."""
    try:
        yield
    except (MemoryError, InternalError):
        raise
    except Exception as error:
        file, line = _first_of_user(reversed(list(traceback.walk_tb(error.__traceback__))))
        place = f"{file}:{line}" if line else otherwise
        if isinstance(error, TucanoError):
            error.at(file=place)
            raise
        if isinstance(error, SyntaxError):
            place = f"{error.filename}:{error.lineno}" if error.lineno else place
            raise UsageError(f"SyntaxError: {error.msg}", file=place) from error
        text = str(error).strip().partition("\n")[0]
        raise UsageError(f"{type(error).__name__}: {text}", file=place) from error
