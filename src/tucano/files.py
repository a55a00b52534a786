"""Paths that stay inside a model, outputs that are written whole, and progress bars."""

from __future__ import annotations

import errno
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from tucano.errors import InvalidModelError, UsageError

T = TypeVar("T")

_RECOGNIZED_BYTES = 1 << 14


def require_inside(file: Path, graph_file: Path) -> None:
    """A model's file may be a link, but only to the folder of its graph, or of what that links to.

    A download cache keeps all of a model's files as links into one folder.
    """
    homes = graph_file.parent.resolve(), graph_file.resolve().parent
    if not any(map(Path(os.path.realpath(file)).is_relative_to, homes)):
        remedy = "Put the file itself in the model's folder."
        raise InvalidModelError("this path leads outside the model", remedy, file=file)


def require_generated(path: Path, recognizes: Callable[[str], bool]) -> None:
    """A file that the user did not name is replaced only if its start shows that we wrote it."""
    if not os.path.lexists(path):
        return
    if path.is_file() and not path.is_symlink():
        with open(path, encoding="utf-8", errors="replace") as file:
            if recognizes(file.read(_RECOGNIZED_BYTES)):
                return
    cause = "an output would replace this file, which is not as tucano wrote it"
    raise UsageError(cause, "Choose another name for the output, or remove this file.", file=path)


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """Yield an unused path of the destination's name. What is made there replaces it on success.

    Whatever else is made beside it, such as a C header, is moved along with it.
    """
    destination = destination.resolve()
    stage = destination.parent / f".tucano-{os.urandom(6).hex()}"
    try:
        if destination.exists() and not (destination.is_file() or destination.is_dir()):
            raise UsageError("a device or a pipe is not replaced", "Name a file.", file=destination)
        destination.parent.mkdir(parents=True, exist_ok=True)
        stage.mkdir()
        yield stage / destination.name
        for made in sorted(stage.iterdir()):
            _move_into_place(made, destination.parent / made.name)
    except OSError as error:
        raise _explained(error, destination, stage) from error
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _explained(error: OSError, destination: Path, stage: Path) -> UsageError:
    """Sources are read while the output is being made, so the fault may be theirs."""
    reason = error.strerror or error
    if isinstance(error.filename, str):
        file = Path(os.path.realpath(error.filename))
        if not (file.is_relative_to(stage) or destination.is_relative_to(file)):
            return UsageError(f"cannot be used: {reason}", "Check the path.", file=error.filename)
    remedy = "Free some space." if error.errno == errno.ENOSPC else "Choose another path."
    return UsageError(f"cannot be written: {reason}", remedy, file=destination)


def _move_into_place(made: Path, destination: Path) -> None:
    if not (made.is_dir() and destination.is_dir()):
        os.replace(made, destination)
        return
    # No portable call swaps two folders. The old one waits outside the stage, so that a kill
    # between the two renames leaves it whole under this name.
    old = destination.with_name(f"{destination.name}.old-{os.urandom(3).hex()}")
    try:
        os.rename(destination, old)
        os.rename(made, destination)
    finally:
        if destination.exists():
            shutil.rmtree(old, ignore_errors=True)
        else:
            os.rename(old, destination)


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Show a bar on a terminal once the loop has taken a second."""
    if sys.stderr is None or not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, delay=1.0, leave=False)
