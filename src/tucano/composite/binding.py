"""Holds a call to its op's definition: makes tensors of literals, and completes the attributes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from tucano.composite.specs import MisfitError, is_list
from tucano.composite.values import (
    attribute_value,
    choose_dtype,
    for_body,
    literal_tensor,
    natural_dtype,
)
from tucano.errors import UsageError, suggestion
from tucano.formats.tensorflow.op_defs import REQUIRED, Argument, OpDef, find_op_def
from tucano.ir import DType, Tensor


class Call(NamedTuple):
    """`inputs` has a tensor, or a list of them, for each argument. `op_def` may be unknown."""

    op_def: OpDef | None
    inputs: list[Any]
    attributes: dict[str, Any]

    @property
    def operands(self) -> list[Any]:
        return [x for item in self.inputs for x in (item if isinstance(item, list) else [item])]

    def on(self, operands: Sequence[Any]) -> Call:
        """The same call with other tensors."""
        rest = iter(operands)
        inputs = [
            [next(rest) for _ in item] if isinstance(item, list) else next(rest)
            for item in self.inputs
        ]
        return self._replace(inputs=inputs)


class Tensors(Protocol):
    """One kind of tensor: the converter's or TensorFlow's."""

    def dtype_of(self, x: Any) -> DType | None:
        """None for a literal."""

    def constant(self, tensor: Tensor) -> Any: ...

    def apply(self, call: Call) -> list[Any]:
        """The flat results of one of TensorFlow's ops."""


def leaves(x: Any) -> Iterator[Any]:
    """The items in nested lists and tuples. Anything else is its own only leaf."""
    if isinstance(x, list | tuple):
        for item in x:
            yield from leaves(item)
    else:
        yield x


def bind(
    tensors: Tensors, op_def: OpDef, inputs: Sequence[Any], attributes: Mapping[str, Any]
) -> Call:
    """Only the attributes that the results will tell may still be missing from the call."""
    binder = _Binder(tensors, op_def, {})
    for name, value in attributes.items():
        if name not in op_def.attributes:
            cause = f"{op_def.name} has no attribute {name!r}"
            raise UsageError(cause, suggestion(name, op_def.attributes))
        if value is not None or op_def.attributes[name].kind == "shape":
            binder.set(name, value)
    if op_def.name == "Const" and {"value", "dtype"} <= binder.attributes.keys():
        value, dtype = for_body(attributes["value"]), binder.attributes["dtype"]
        binder.set("value", _literal(value, dtype))
    bound = binder.arguments(op_def.inputs, inputs, "input")
    of_results = {n for a in op_def.outputs for n in (a.type_attr, a.number_attr, a.type_list_attr)}
    for name, definition in op_def.attributes.items():
        if name not in binder.attributes and definition.default is not REQUIRED:
            binder.set(name, definition.default)
        elif name not in binder.attributes and name not in of_results:
            raise missing_attribute(op_def, name)
    return Call(op_def, bound, binder.attributes)


def checked_attribute(op_def: OpDef, name: str, given: Any) -> Any:
    """What a user gave, as the value that a node holds. It must fit the definition."""
    definition = op_def.attributes[name]
    if not definition.accepts(value := attribute_value(definition.kind, given)):
        cause = f"the attribute {name!r} of {op_def.name} must be {definition}"
        raise MisfitError(name, f"{cause}, not {value!r:.60}")
    return value


def missing_attribute(op_def: OpDef, name: str) -> MisfitError:
    """The error for a call that leaves out a required attribute."""
    return MisfitError(name, f"{op_def.name} needs its attribute {name!r}, which has no default")


def bind_results(tensors: Tensors, call: Call, returned: Any) -> list[Any]:
    """What a body has returned, as a tensor or a list for each output. Completes the call."""
    many = isinstance(returned, list | tuple)
    if (op_def := call.op_def) is None:
        return [as_tensor(tensors, x) for x in (returned if many else [returned])]
    outputs = op_def.outputs
    if len(outputs) == 1 and (is_list(outputs[0]) or not isinstance(returned, tuple)):
        results = [returned]
    elif many:
        results = list(returned)
    else:
        results = [] if returned is None else [returned]
    if len(results) != len(outputs) or (outputs and returned is None):
        count = 0 if returned is None else len(results)
        cause = f"{op_def.name} has {len(outputs)} outputs, but its function returns {count}"
        raise MisfitError(outputs[0].name if outputs else "", cause)
    return _Binder(tensors, op_def, call.attributes).arguments(outputs, results, "output")


def as_tensor(tensors: Tensors, x: Any, dtype: DType | None = None) -> Any:
    """A tensor stays as it is, a literal becomes a constant, and a list of tensors is stacked."""
    if tensors.dtype_of(x) is not None:
        return x
    if inner := _dtype_within(tensors, x):
        pack = find_op_def("Pack")
        assert pack is not None
        parts = [as_tensor(tensors, item, inner) for item in x]
        return tensors.apply(bind(tensors, pack, [parts], {}))[0]
    return tensors.constant(_literal(x, dtype))


def _literal(x: Any, dtype: DType | None) -> Tensor:
    try:
        return literal_tensor(x, dtype or natural_dtype(x))
    except (TypeError, ValueError):
        has_open_size = any(item is None for item in leaves(x))
        remedy = "For a size that is not known, use raw_ops.Shape." if has_open_size else ""
        cause = f"{x!r:.60} is no tensor" + (f" of {dtype}" if dtype else "")
        raise UsageError(cause, remedy) from None


def _dtype_within(tensors: Tensors, x: Any) -> DType | None:
    return next(filter(None, map(tensors.dtype_of, leaves(x))), None)


class _Binder:
    def __init__(self, tensors: Tensors, op_def: OpDef, attributes: dict[str, Any]) -> None:
        self.tensors = tensors
        self.op_def = op_def
        self.attributes = attributes

    def set(self, name: str, value: Any) -> None:
        self.attributes[name] = checked_attribute(self.op_def, name, value)

    def arguments(
        self, arguments: Sequence[Argument], given: Sequence[Any], side: str
    ) -> list[Any]:
        """A type comes from the first tensor that has it, and only without one from a literal."""
        pairs = [(a, self._items(a, x, side)) for a, x in zip(arguments, given, strict=True)]
        for argument, _ in pairs:
            if (name := argument.type_attr) and name not in self.attributes:
                sharing = [x for a, items in pairs if a.type_attr == name for x in items]
                dtype = _dtype_within(self.tensors, sharing)
                if dtype := dtype or choose_dtype(self.op_def.attributes[name], sharing):
                    self.set(name, dtype)
        bound = [self._tensors(argument, items, side) for argument, items in pairs]
        return [xs if is_list(a) else xs[0] for a, xs in zip(arguments, bound, strict=True)]

    def _misfit(self, argument: Argument, side: str, what: str, remedy: str = "") -> MisfitError:
        cause = f"the {side} {argument.name!r} of {self.op_def.name}{what}"
        return MisfitError(argument.name, cause, remedy)

    def _items(self, argument: Argument, given: Any, side: str) -> list[Any]:
        if not is_list(argument):
            return [given]
        if not isinstance(given, list | tuple):
            raise self._misfit(argument, side, " must be a list of tensors")
        if argument.number_attr and argument.number_attr not in self.attributes:
            self.set(argument.number_attr, len(given))
        if (argument.number_attr or argument.type_list_attr) in self.attributes:
            length = self.op_def.length(argument, self.attributes)
            if len(given) != length:
                raise self._misfit(argument, side, f" must be {length} tensors, not {len(given)}")
        return list(given)

    def _tensors(self, argument: Argument, items: list[Any], side: str) -> list[Any]:
        shared = argument.dtype or self.attributes.get(argument.type_attr)
        expected = self.attributes.get(argument.type_list_attr) or [shared] * len(items)
        try:
            bound = [as_tensor(self.tensors, x, d) for x, d in zip(items, expected, strict=True)]
        except UsageError as error:
            raise self._misfit(argument, side, f": {error.cause}", error.remedy) from None
        actual = [self.tensors.dtype_of(x) for x in bound]
        for have, want in zip(actual, expected, strict=True):
            if want and have is not want:
                raise self._misfit(argument, side, f" must be {want}, not {have}")
        if argument.type_list_attr:
            self.set(argument.type_list_attr, actual)
        return bound
