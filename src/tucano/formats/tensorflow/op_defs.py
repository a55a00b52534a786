"""The arguments and attributes of TensorFlow's ops, from a table that is read one op at a time."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tucano.errors import InvalidModelError, listing
from tucano.ir import ArrayTensor, DType, Tensor

T = TypeVar("T")

# Written by tools/generate_op_defs.py.
TABLE = Path(__file__).with_name("op_defs.jsonl")
REQUIRED: Any = object()
# On a node whose op the table lacks: `argument:index` for each output.
OUTPUT_NAMES = "_output_names"
_MOST_RESULTS = 1 << 17
_PYTHON_TYPES: dict[str, type | tuple[type, ...]] = {
    "string": str,
    "int": int,
    "float": (float, int),
    "bool": bool,
    "type": DType,
    "shape": (tuple, type(None)),
    "tensor": Tensor,
}


class Argument(NamedTuple):
    """An input or output. It is a list if `number_attr` or `type_list_attr` names an attribute."""

    name: str
    dtype: DType | None = None
    type_attr: str = ""
    number_attr: str = ""
    type_list_attr: str = ""
    is_ref: bool = False


class Attribute(NamedTuple):
    """`kind` is TensorFlow's word, such as `int` or `list(type)`. No `choices` means any."""

    kind: str
    default: Any = REQUIRED
    choices: Sequence[str] | Sequence[DType] = ()
    minimum: int | None = None

    def accepts(self, value: Any) -> bool:
        kind, _, choices, minimum = self
        if types := _PYTHON_TYPES.get(kind):
            if not isinstance(value, types) or (choices and value not in choices):
                return False
            return minimum is None or not isinstance(value, int) or value >= minimum
        if kind == "func":
            return hasattr(value, "attributes")
        if not isinstance(value, list) or len(value) < (minimum or 0):
            return False
        return all(map(Attribute(kind[5:-1], choices=choices).accepts, value))

    def __str__(self) -> str:
        least = "" if self.minimum is None else f", at least {self.minimum}"
        return (
            f"one of {listing(map(str, self.choices))}"
            if self.choices
            else f"of type {self.kind}{least}"
        )


class OpDef:
    """An op's arguments and attributes. A method's `given` holds the attributes of a node."""

    def __init__(
        self,
        name: str,
        inputs: Sequence[Argument],
        outputs: Sequence[Argument],
        attributes: Mapping[str, Attribute],
        stateful: bool = False,
    ) -> None:
        self.name = name
        self.inputs = inputs
        self.outputs = outputs
        self.attributes = attributes
        self.stateful = stateful
        self.list_inputs = [a for a in inputs if a.number_attr or a.type_list_attr]
        self._lengths = {a.number_attr for a in (*inputs, *outputs)}
        self.function_attributes = [key for key, a in attributes.items() if "func" in a.kind]

    def attribute(self, name: str, given: Mapping[str, Any]) -> Any:
        """The checked value of an attribute, or its default."""
        definition = self.attributes[name]
        value = given.get(name, REQUIRED)
        if value is REQUIRED:
            if (value := definition.default) is REQUIRED:
                raise InvalidModelError(f"{self.name} lacks its attribute {name!r}", _REMEDY)
            return list(value) if isinstance(value, list) else value
        if not definition.accepts(value):
            cause = f"attribute {name!r} of {self.name} must be {definition}, not {value!r:.60}"
            raise InvalidModelError(cause, _REMEDY)
        if name in self._lengths and not 0 <= value <= _MOST_RESULTS:
            cause = f"{self.name} declares {value:,} tensors, and the limit is {_MOST_RESULTS:,}"
            raise InvalidModelError(cause, _REMEDY)
        return value

    def length(self, argument: Argument, given: Mapping[str, Any]) -> int:
        """How many tensors an argument stands for."""
        if argument.type_list_attr:
            return len(self.attribute(argument.type_list_attr, given))
        return int(self.attribute(argument.number_attr, given)) if argument.number_attr else 1

    def result_count(self, given: Mapping[str, Any]) -> int:
        """How many tensors a node gives."""
        return sum(self.length(argument, given) for argument in self.outputs)

    def dtypes(self, arguments: Sequence[Argument], given: Mapping[str, Any]) -> list[DType]:
        """The flat types of `self.inputs` or `self.outputs`."""
        dtypes: list[DType] = []
        for argument in arguments:
            if argument.type_list_attr:
                dtypes += self.attribute(argument.type_list_attr, given)
            else:
                dtype = argument.dtype or self.attribute(argument.type_attr, given)
                dtypes += [dtype] * self.length(argument, given)
        return dtypes

    def group(self, operands: Sequence[T], given: Mapping[str, Any]) -> Sequence[T | list[T]]:
        """A node's flat inputs as one item, or one list, for each argument."""
        surplus = len(operands) - len(self.inputs)
        if not self.list_inputs and not surplus:
            return operands
        groups: list[T | list[T]] = []
        start = 0
        for argument in self.inputs:
            if argument not in self.list_inputs:
                groups += operands[start : start + 1]
                start += 1
                continue
            alone = len(self.list_inputs) == 1
            fewest = self.attributes[argument.number_attr or argument.type_list_attr].minimum or 0
            length = max(surplus + 1, fewest) if alone else self.length(argument, given)
            groups.append(list(operands[start : start + length]))
            start += length
        if start != len(operands):
            cause = f"{self.name} takes {start} inputs, but has {len(operands)}"
            raise InvalidModelError(cause, _REMEDY)
        return groups

    def output_index(self, name: str, given: Mapping[str, Any]) -> int:
        """The flat index at which an output argument starts."""
        index = 0
        for argument in self.outputs:
            if argument.name == name:
                return index
            index += self.length(argument, given)
        raise InvalidModelError(f"{self.name} has no output {name!r}", _REMEDY)


_REMEDY = "The graph is malformed: export it again."


@cache
def _table() -> str:
    return "\n" + TABLE.read_text("utf-8")


@cache
def find_op_def(name: str) -> OpDef | None:
    """The definition of one of TensorFlow's own ops."""
    start = _table().find(f'\n["{name}",') if name.isidentifier() else -1
    if start < 0:
        return None
    _, inputs, outputs, attributes, stateful = json.JSONDecoder().raw_decode(_table(), start + 1)[0]
    return OpDef(
        name,
        [_argument(*row) for row in inputs],
        [_argument(*row) for row in outputs],
        {key: _attribute(**row) for key, row in attributes.items()},
        stateful,
    )


def op_names() -> list[str]:
    """Of all of TensorFlow's own ops."""
    return [line.split('"', 2)[1] for line in _table().splitlines() if line]


def _argument(name: str, dtype: str, *rest: Any) -> Argument:
    return Argument(name, DType[dtype] if dtype else None, *rest)


def _attribute(
    kind: str, default: Any = REQUIRED, choices: Any = (), minimum: int | None = None
) -> Attribute:
    default = default if default is REQUIRED else _default(kind, default)
    choices = [DType[name] for name in choices] if "type" in kind else choices
    return Attribute(kind, default, choices, minimum)


def _default(kind: str, value: Any) -> Any:
    if kind.startswith("list("):
        return [_default(kind[5:-1], element) for element in value]
    if kind == "tensor":
        dtype = DType[value[0]]
        return ArrayTensor(np.array(value[1], dtype.numpy), dtype)
    if kind == "shape" and value is not None:
        return tuple(value)
    return DType[value] if kind == "type" else value
