"""Finds the target that `--target-runtime` names."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from tucano.errors import UsageError
from tucano.targets.litert import LiteRT


def find_target(option: str | None, *, custom_ops: bool = False, flex_ops: bool = False) -> LiteRT:
    """The target for a release's number or a runtime's name; for None, today's LiteRT.

    A name is the `option` of a subclass of `LiteRT`, in any module of this package.
    """
    if option is None:
        return LiteRT(custom_ops=custom_ops, flex_ops=flex_ops)
    if not isinstance(option, str):  # as numbers, 2.1 and 2.10 are the same
        raise UsageError(f"the runtime {option!r} is not a string", 'Write it as "2.3".')
    from tucano.targets.old_release import OldRelease, release_named

    if release := release_named(option):
        return OldRelease(release, option, custom_ops=custom_ops, flex_ops=flex_ops)
    named = _named_targets()
    if option not in named:
        names = ", or ".join(sorted(named))
        remedy = f"Give a release of TensorFlow from 1.5 on, such as 2.3, or {names}."
        raise UsageError(f"{option!r} is not a runtime", remedy)
    return named[option](custom_ops=custom_ops, flex_ops=flex_ops)


def _named_targets() -> dict[str, type[LiteRT]]:
    for file in Path(__file__).parent.glob("[!_]*.py"):
        import_module(f"{__package__}.{file.stem}")
    return {kind.option: kind for kind in _subclasses(LiteRT) if kind.option}


def _subclasses(base: type[LiteRT]) -> Iterator[type[LiteRT]]:
    """Each comes before its own base, whose `option` it may merely have inherited."""
    for kind in base.__subclasses__():
        yield from _subclasses(kind)
        yield kind
