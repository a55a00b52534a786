"""Users' files of Composites."""

from __future__ import annotations

import os
import runpy
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tucano.composite.definition import Composite, recorded
from tucano.composite.locations import users_code
from tucano.errors import UsageError


def collect_composites(items: Iterable[Any]) -> list[Composite]:
    """The Composites among the items, and those in the Python files among them."""
    found: dict[str, Composite] = {}
    for item in items:
        if isinstance(item, str | os.PathLike):
            composites = _run_file(Path(item))
        elif isinstance(item, Composite) and item.has_function:
            composites = [item]
        else:
            remedy = "Give a function that is decorated with @Composite(...), or a Python file."
            raise UsageError(f"{item!r:.80} is not a Composite", remedy)
        for composite in composites:
            first = found.setdefault(composite.op_name, composite)
            if not _is_same(first, composite):
                cause = f"{composite.op_name} is also defined at {first.place()}"
                raise UsageError(cause, "Keep one definition.", file=composite.place())
    return list(found.values())


def _is_same(first: Composite, second: Composite) -> bool:
    """A file that is both named and imported by another is run twice."""
    places = {(os.path.realpath(composite.file), composite.line) for composite in (first, second)}
    return first is second or (len(places) == 1 and "<locals>" not in first.function.__qualname__)


def _run_file(path: Path) -> list[Composite]:
    """The Composites that a file makes or imports. Like a script, it may import its neighbours."""
    if not path.is_file():
        raise UsageError("there is no such file", "Name a Python file of Composites.", file=path)
    made: list[Composite] = []
    token, folder = recorded.set(made), str(path.absolute().parent)
    sys.path.insert(0, folder)
    try:
        with users_code(str(path)):
            names = runpy.run_path(str(path), run_name="__composites__")
    finally:
        sys.path.remove(folder)
        recorded.reset(token)
    # Not all that its imports make: they make nothing when they are imported again.
    own = [composite for composite in made if composite.file == str(path)]
    named = [x for x in names.values() if isinstance(x, Composite) and x.has_function]
    if not (composites := list(dict.fromkeys([*own, *named]))):
        remedy = 'Decorate a function with @tucano.Composite("MyOp", ...).'
        raise UsageError("this file defines no Composite", remedy, file=path)
    return composites


def describe_composites(path: str | os.PathLike[str], *, mlir: bool = False) -> str:
    """The op definitions in a file, or with `mlir` its TFR module."""
    composites = collect_composites([path])
    if mlir:
        from tucano.composite.tfr import format_module

        return format_module(composites)
    from tucano.composite.registration import format_registration

    return "\n\n".join(map(format_registration, composites))
