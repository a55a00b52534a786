"""`lite.experimental.authoring`, which tries to convert a tf.function when it is first called."""

from __future__ import annotations

import copy
import re
import sys
from collections.abc import Container, Iterator
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any

from tucano.compat._options import OpsSet, TargetSpec, names
from tucano.compat.lite import TFLiteConverter
from tucano.errors import TucanoError, UnsupportedError, UsageError

__all__ = ["CompatibilityError", "compatible"]


class CompatibilityError(UnsupportedError):
    """A function with `raise_exception` does not convert as its options say."""


def compatible(
    target: Any = None,
    converter_target_spec: Any = None,
    *,
    converter_allow_custom_ops: bool | None = None,
    raise_exception: bool = False,
) -> Any:
    """Decorate a tf.function or such a method, with or without options."""
    decorate = partial(
        _Compatible,
        spec=converter_target_spec or TargetSpec(),
        allow_custom_ops=bool(converter_allow_custom_ops),
        raises=raise_exception,
    )
    return decorate if target is None else decorate(target)


class _Compatible:
    def __init__(self, function: Any, *, spec: Any, allow_custom_ops: bool, raises: bool) -> None:
        if not hasattr(function, "get_concrete_function"):
            raise UsageError("only a tf.function can be checked", "Put @tf.function below this.")
        update_wrapper(self, function, updated=())
        self._function, self._owner = function, function
        self._spec, self._allow_custom_ops, self._raises = spec, allow_custom_ops, raises
        # Empty until the first call. A method's bound copies share it.
        self._logs: list[list[str]] = []

    def __get__(self, instance: object, owner: type | None = None) -> _Compatible:
        if instance is None:
            return self
        bound = copy.copy(self)
        bound._function, bound._owner = self._function.__get__(instance, owner), instance
        return bound

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._logs:
            log = list(self._findings(self.get_concrete_function(*args, **kwargs)))
            self._logs.append(log)
            for message in log:
                print(message)
            if log and self._raises:
                raise CompatibilityError("\n".join(log))
        return self._function(*args, **kwargs)

    def get_concrete_function(self, *args: Any, **kwargs: Any) -> Any:
        return self._function.get_concrete_function(*args, **kwargs)

    def get_compatibility_log(self) -> list[str]:
        """What the first call has printed."""
        if not self._logs:
            raise UsageError("the function has not been checked yet", "Call it first.")
        return self._logs[0]

    def _findings(self, concrete: Any) -> Iterator[str]:
        converter = TFLiteConverter([concrete], self._owner)
        converter.allow_custom_ops = self._allow_custom_ops
        ops = names(self._spec.supported_ops)
        # With Flex, the result tells which ops need it, and the rest can be judged too.
        converter.target_spec = copy.copy(self._spec)
        converter.target_spec.supported_ops = ops | {OpsSet.SELECT_TF_OPS.name}
        try:
            result = converter._convert().result
        except TucanoError as error:
            yield f"COMPATIBILITY ERROR: {error}"
            yield from _locations(concrete, re.findall(r"^  (\w+) x\d", error.cause, re.MULTILINE))
            return
        flex = result.needs.get("the Flex delegate", [])
        if flex and OpsSet.SELECT_TF_OPS.name not in ops:
            yield f"COMPATIBILITY WARNING: {', '.join(flex)} would need SELECT_TF_OPS"
            yield from _locations(concrete, flex)
        for placement in result.placements:
            for left in placement.left:
                yield f"COMPATIBILITY WARNING: {placement.engine} leaves {left}"


def _locations(concrete: Any, kinds: Container[str]) -> Iterator[str]:
    """For each op of these kinds, the lines of the user's code that made it."""
    libraries = Path(sys.modules["tensorflow"].__file__ or "").parent, Path(__file__).parents[1]
    for op in concrete.graph.get_operations():
        if op.type in kinds:
            frames = dict.fromkeys((frame.filename, frame.lineno) for frame in op.traceback or ())
            own = [f for f in frames if not any(map(Path(f[0]).is_relative_to, libraries))]
            yield "\n".join(
                [f"Op: tf.{op.type}", *(f"  - {file}:{line}" for file, line in own[-3:])]
            )
