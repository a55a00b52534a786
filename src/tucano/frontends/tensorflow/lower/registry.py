"""Finds the lowering of a TensorFlow op, and calls it with what it asks for.

A lowering takes the builder, then the node's inputs by position (a list argument as a list), then
by keyword the attributes that it needs. Four keywords are not attributes: `op` is the op's name,
`node` the node's name, `resources` the model's variables and tables, and `options` the user's.
A lowering refuses a node by raising `UnsupportedError`.
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from tucano.errors import UnsupportedError
from tucano.formats.tensorflow.op_defs import OpDef, find_op_def
from tucano.ir import Value
from tucano.ops import Builder

if TYPE_CHECKING:
    from tucano.formats.tensorflow.graph import Body

F = TypeVar("F", bound=Callable[..., Any])

# Which module lowers each op, so that a conversion imports only those that it needs.
INDEX = Path(__file__).with_name("index.json")


class Handle:
    """What flows between nodes and is no tensor of the IR: a variable, a table, a tensor list."""

    # What a message calls it.
    noun = "handle"

    def read(self, b: Builder) -> Value:
        """Its value at this point, for an op on tensors. Only a v1 variable has one."""
        raise UnsupportedError(f"a {self.noun} is used where only a tensor can be converted")

    def as_operand(self, b: Builder) -> Value:
        """What stands for it in a node that stays a TensorFlow op."""
        return self.read(b)


ValueOrHandle: TypeAlias = Value | Handle


def as_value(b: Builder, x: ValueOrHandle) -> Value:
    """A tensor as it is, or what a handle holds at this point."""
    return x.read(b) if isinstance(x, Handle) else x


class Function:
    """A function attribute. Calling it adds its ops to the builder's current graph."""

    name: str
    attributes: Mapping[str, Any]
    # Pruned, and free of v1 control flow.
    body: Body
    # For each node of which more than the first output is used, the last one that is.
    last_output: dict[str, int]

    @property
    def passes_through(self) -> list[int | None]:
        """For each result, the argument that it returns unchanged."""
        raise NotImplementedError

    def __call__(self, b: Builder, arguments: Sequence[ValueOrHandle]) -> list[ValueOrHandle]:
        raise NotImplementedError


class Lowering:
    """A registered function, with the traits that `lowers` or `decomposes` gave it."""

    def __init__(
        self, function: Callable[..., Any], *, handles: bool, decomposes: bool, error: str
    ) -> None:
        self.function = function
        self.handles = handles
        self.decomposes = decomposes
        self.error = error

    @cached_property
    def keywords(self) -> dict[str, bool]:
        """The names that it asks for, and whether it can do without each."""
        parameters = inspect.signature(self.function).parameters.values()
        return {p.name: p.default is not p.empty for p in parameters if p.kind is p.KEYWORD_ONLY}

    def __call__(self, b: Builder, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        results = self.function(b, *inputs, **keywords)
        return [results] if isinstance(results, Value | Handle) else list(results or ())


_lowerings: dict[str, Lowering] = {}


def _register(ops: Sequence[str], **traits: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        lowering = Lowering(function, **traits)
        for op in ops:
            assert op not in _lowerings, f"{op} has two lowerings"
            _lowerings[op] = lowering
        return function

    return register


def lowers(*ops: str, handles: bool = False) -> Callable[[F], F]:
    """Register a lowering. With `handles`, any of its inputs may be a `Handle`; else none is."""
    return _register(ops, handles=handles, decomposes=False, error="")


def decomposes(*ops: str, handles: bool = False, error: str = "") -> Callable[[F], F]:
    """Register a lowering that takes several ops, or an approximation with this `error`.

    Where the target is TensorFlow, it only tells the types, and the node stays as it is.
    """
    return _register(ops, handles=handles, decomposes=True, error=error)


@cache
def _modules() -> dict[str, str]:
    modules: dict[str, str] = json.loads(INDEX.read_bytes())
    return modules


def find_lowering(op: str) -> Lowering | None:
    """The lowering of a TensorFlow op, if it has one. Its module is imported on first use."""
    if op not in _lowerings and op in _modules():
        import_module(f"{__package__}.{_modules()[op]}")
    return _lowerings.get(op)


def all_lowerings() -> Mapping[str, Lowering]:
    """Every lowering by its op's name, whether or not the index lists it."""
    for file in sorted(INDEX.parent.rglob("[!_]*.py")):
        parts = file.relative_to(INDEX.parent).with_suffix("").parts
        import_module(f"{__package__}.{'.'.join(parts)}")
    return _lowerings


def tf_ops(b: Builder, op: str, /, *inputs: Any, **attributes: Any) -> list[Value]:
    """Run the lowering of an op that a file names.

    Attributes that its inputs imply, such as `T`, may be left out.
    """
    lowering, op_def = find_lowering(op), find_op_def(op)
    if lowering is None or op_def is None:
        raise UnsupportedError(f"TensorFlow's {op} has no lowering")
    if unknown := attributes.keys() - op_def.attributes.keys() - lowering.keywords.keys():
        raise TypeError(f"{op} has no attribute {min(unknown)!r}")
    given = {"op": op, **implied_attributes(op_def, inputs), **attributes}
    keywords = {
        name: op_def.attribute(name, given) if name in op_def.attributes else given[name]
        for name in lowering.keywords
        if name in given or name in op_def.attributes
    }
    return lowering(b, inputs, keywords)


def tf_op(b: Builder, op: str, /, *inputs: Any, **attributes: Any) -> Value:
    """The first result of `tf_ops`."""
    return tf_ops(b, op, *inputs, **attributes)[0]


def implied_attributes(op_def: OpDef, inputs: Sequence[Any]) -> dict[str, Any]:
    """The types and lengths that follow from an op's inputs, one item for each argument."""
    implied: dict[str, Any] = {}
    for argument, given in zip(op_def.inputs, inputs, strict=False):
        items = given if isinstance(given, list | tuple) else [given]
        dtypes = [item.dtype for item in items if isinstance(item, Value)]
        if argument.number_attr:
            implied[argument.number_attr] = len(items)
        if argument.type_list_attr:
            implied[argument.type_list_attr] = dtypes
        if argument.type_attr and dtypes:
            implied.setdefault(argument.type_attr, dtypes[0])
    return implied
