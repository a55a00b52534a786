"""Calls of ops and of Composites. An engine carries them out: the converter's, or TensorFlow."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from inspect import Parameter
from typing import Any, NamedTuple, Protocol

from tucano.composite.binding import (
    Call,
    Tensors,
    as_tensor,
    bind,
    bind_results,
    leaves,
    missing_attribute,
)
from tucano.composite.definition import Composite, composite_names, find_composite
from tucano.composite.locations import users_code
from tucano.composite.specs import implied_names, is_list
from tucano.composite.stock import stock_op
from tucano.composite.values import for_body
from tucano.errors import UsageError, listing, suggestion
from tucano.formats.tensorflow.op_defs import OpDef, op_names
from tucano.ir import DType

# The arguments that `tf.raw_ops` knows by other names than the graph does.
_REDUCTIONS = ("All", "Any", "EuclideanNorm", "Max", "Mean", "Min", "Prod", "Sum")
PYTHON_NAMES: dict[str, dict[str, str]] = {
    **{op: {"reduction_indices": "axis"} for op in _REDUCTIONS},
    "ExpandDims": {"dim": "axis"},
    "Select": {"t": "x", "e": "y"},
    "Split": {"split_dim": "axis"},
    "SplitV": {"split_dim": "axis"},
    "Squeeze": {"squeeze_dims": "axis"},
    "Where": {"input": "condition"},
}


class Engine(Tensors, Protocol):
    """What carries out the calls that a body makes."""

    # Those of the conversion, if there is one. They take the place of ops with their names.
    composites: Mapping[str, Composite]

    def own_dtype(self, dtype: DType) -> Any:
        """A dtype as a body is to see it."""

    def expand(self, composite: Composite, call: Call) -> list[Any]:
        """For each output, a tensor or a list of them. The engine gets them from `run_body`."""


class _Running(NamedTuple):
    engine: Engine | None = None
    # The Composites that are being expanded, from the outermost.
    path: tuple[Composite, ...] = ()


_running = ContextVar("running", default=_Running())  # noqa: B039 (it is immutable)


@contextmanager
def _changed(**fields: Any) -> Iterator[None]:
    token = _running.set(_running.get()._replace(**fields))
    try:
        yield
    finally:
        _running.reset(token)


def running_engine() -> Engine | None:
    """The engine of the body that is being run, if one is."""
    return _running.get().engine


def expand_call(engine: Engine, composite: Composite, call: Call) -> list[Any]:
    """Have the engine expand a Composite, which must not reach itself on the way."""
    path = _running.get().path
    names = [entered.op_name for entered in path]
    if composite.op_name in names:
        cycle = " -> ".join([*names[names.index(composite.op_name) :], composite.op_name])
        remedy = "Define it by other ops, with a loop if need be."
        raise UsageError(f"a Composite reaches itself: {cycle}", remedy)
    with _changed(path=(*path, composite)):
        return engine.expand(composite, call)


def run_body(engine: Engine, composite: Composite, call: Call) -> list[Any]:
    """Run the user's function, and hold what it returns to the outputs."""
    names = composite.keywords(call.op_def, len(call.inputs), call.attributes)
    with composite.blamed():
        for name in names.values():
            if call.op_def is not None and name not in call.attributes:
                raise missing_attribute(call.op_def, name)
        keywords = {k: for_body(call.attributes[n], engine.own_dtype) for k, n in names.items()}
        args, kwargs = composite.arguments(call.on(call.operands).inputs, keywords)
        with _changed(engine=engine), users_code(composite.place()):
            returned = composite.function(*args, **kwargs)
        return bind_results(engine, call, returned)


def find_op(name: str, composites: Mapping[str, Composite], near: Composite | None = None) -> Any:
    """The Composite, or else the definition of TensorFlow's op, that `raw_ops.NAME` means."""
    if found := composites.get(name) or stock_op(name) or find_composite(name, near):
        return found
    remedy = suggestion(name, [*op_names(), *composite_names()])
    raise UsageError(f"there is no op or Composite called {name!r}", remedy)


def split_keywords(op_def: OpDef, keywords: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The inputs in their order, and the attributes by the graph's names."""
    renamed = {ours: theirs for theirs, ours in PYTHON_NAMES.get(op_def.name, {}).items()}
    given = {renamed.get(name, name): value for name, value in keywords.items()}
    if len(given) < len(keywords):
        raise UsageError(f"{op_def.name} is given one argument under two names")
    known = [*(argument.name for argument in op_def.inputs), *op_def.attributes]
    if "name" not in known:
        given.pop("name", None)
    if unknown := [name for name in given if name not in known]:
        real = [name for name in known if name not in implied_names(op_def)]
        real = [PYTHON_NAMES.get(op_def.name, {}).get(name, name) for name in real]
        remedy = suggestion(unknown[0], real)
        raise UsageError(f"{op_def.name} has no argument {unknown[0]!r}", remedy)
    if missing := [argument.name for argument in op_def.inputs if argument.name not in given]:
        raise UsageError(f"{op_def.name} needs its input {listing(missing)}")
    return [given.pop(argument.name) for argument in op_def.inputs], given


def split_arguments(
    composite: Composite,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    is_tensor: Callable[[Any], bool],
) -> tuple[list[Any], dict[str, Any]]:
    """The inputs and the attributes in a call of the decorated function.

    If the op has no definition, the inputs are the leading arguments that are tensors.
    """
    try:
        given = dict(composite.signature.bind_partial(*args, **kwargs).arguments)
    except TypeError as error:
        raise UsageError(f"in the call of {composite.op_name}: {error}") from None
    values: list[tuple[str, Any]] = []
    for name, parameter in composite.signature.parameters.items():
        if parameter.kind is Parameter.VAR_POSITIONAL:
            values += [(name, item) for item in given.get(name, ())]
        elif parameter.kind is Parameter.VAR_KEYWORD:
            values += given.get(name, {}).items()
        else:
            values.append((name, given.get(name, parameter.default)))
    if (op_def := composite.op_def) is None:
        count = next((i for i, (_, x) in enumerate(values) if not is_tensor(x)), len(values))
        names = {name: name for name, _ in values[count:]}
        if late := [name for name, x in values[count:] if any(map(is_tensor, leaves(x)))]:
            cause = f"{composite.op_name} has no specs, so its tensors must come first and singly"
            raise UsageError(f"{cause}, which {late[0]!r} does not")
    else:
        count = len(op_def.inputs)
        names = {name: name for name in op_def.attributes} | composite.attribute_parameters(op_def)
        if unknown := [name for name, _ in values[count:] if name in given.keys() - names.keys()]:
            raise UsageError(f"{composite.op_name} has no attribute {unknown[0]!r}")
    inputs = [value for _, value in values[:count] if value is not Parameter.empty]
    if len(inputs) < count:
        raise UsageError(f"{composite.op_name} needs {count} inputs, not {len(inputs)}")
    rest = values[count:]
    return inputs, {names[n]: x for n, x in rest if n in names and x is not Parameter.empty}


class NamedOp:
    """What `raw_ops.NAME` is. What the name means is settled when it is called."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"raw_ops.{self.name}"


def call_op(engine: Engine, name: str, keywords: Mapping[str, Any]) -> Any:
    """What `raw_ops.NAME(**keywords)` does."""
    path = _running.get().path
    found = find_op(name, engine.composites, path[-1] if path else None)
    op_def = found if isinstance(found, OpDef) else found.op_def
    if op_def is None:
        return call_function(engine, found, (), keywords)
    bound = bind(engine, op_def, *split_keywords(op_def, keywords))
    if found is not op_def:
        return _returned(op_def, expand_call(engine, found, bound))
    if missing := [key for key in op_def.attributes if key not in bound.attributes]:
        raise missing_attribute(op_def, missing[0])
    return _returned(op_def, group_results(bound, engine.apply(bound)))


def call_function(
    engine: Engine, composite: Composite, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """What calling a decorated function does."""

    def is_tensor(x: Any) -> bool:
        return engine.dtype_of(x) is not None or getattr(x, "ndim", 0) > 0

    inputs, attributes = split_arguments(composite, args, kwargs, is_tensor)
    if (op_def := composite.op_def) is None:
        # Among a node's attributes, a tuple is a shape.
        attributes = {k: list(x) if isinstance(x, tuple) else x for k, x in attributes.items()}
        call = Call(None, [as_tensor(engine, x) for x in inputs], attributes)
    else:
        call = bind(engine, op_def, inputs, attributes)
    return _returned(op_def, expand_call(engine, composite, call))


def group_results(call: Call, flat: Sequence[Any]) -> list[Any]:
    """A tensor, or a list of them, for each output."""
    assert call.op_def is not None
    rest, length = iter(flat), call.op_def.length
    return [
        [next(rest) for _ in range(length(a, call.attributes))] if is_list(a) else next(rest)
        for a in call.op_def.outputs
    ]


def _returned(op_def: OpDef | None, results: list[Any]) -> Any:
    """The results in the form that `tf.raw_ops` gives them."""
    if len(results) < 2:
        return results[0] if results else None
    if op_def is None:
        return tuple(results)
    return _result_class(tuple(argument.name for argument in op_def.outputs))(*results)


@cache
def _result_class(names: tuple[str, ...]) -> Any:
    return namedtuple("Results", names, rename=True)
