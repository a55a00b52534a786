"""What users call: `tucano.Composite`, and the ops of `tucano.raw_ops`."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper
from typing import Any

from tucano.composite import definition
from tucano.composite.calls import Engine, NamedOp, call_function, call_op, running_engine
from tucano.composite.locations import calling_line
from tucano.errors import TucanoError, UsageError


class Composite(definition.Composite):
    """Defines an op by a function that calls other ops.

    `inputs`, `attrs`, `derived_attrs` and `outputs` are lists of TensorFlow's spec strings. The
    function takes the inputs and then the attrs. With the name alone, it defines an existing op.
    The result can still be called, on TensorFlow's tensors or on NumPy's arrays.
    """

    # AutoGraph leaves alone whatever has this attribute.
    autograph_info__ = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self.has_function:
            composite = self.with_function(*args, **kwargs)
            return update_wrapper(composite, composite.function, updated=())
        arguments = [*args, *kwargs.values()]
        return _with_engine(lambda engine: call_function(engine, self, args, kwargs), arguments)


class RawOp(NamedOp):
    """Called like the op of its name in `tf.raw_ops`."""

    # AutoGraph leaves alone whatever has this attribute.
    autograph_info__ = None

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        def call(engine: Engine) -> Any:
            if args:
                raise UsageError(f"{self} takes its arguments by keyword only")
            return call_op(engine, self.name, keywords)

        return _with_engine(call, list(keywords.values()))


def _with_engine(call: Callable[[Engine], Any], arguments: list[Any]) -> Any:
    """Inside a body, that is the engine which runs it. Elsewhere the arguments choose one."""
    try:
        if (engine := running_engine()) is not None:
            return call(engine)
        from tucano.frontends.tensorflow.composites.direct import call_directly

        return call_directly(call, arguments)
    except TucanoError as error:
        file, line = calling_line()
        error.at(file=f"{file}:{line}")
        raise
