"""`tucano.OpHint`, which marks a region of a TensorFlow graph while that is being built."""

from __future__ import annotations

import json
import uuid
from collections.abc import Hashable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from tucano.errors import UsageError
from tucano.frontends.tensorflow.hints import INPUT_INDICES, UUID, marks


class HintUsageError(UsageError, ValueError):
    """Also a ValueError, which is what TensorFlow's functions raise."""


class _Side:
    """Numbers the inputs of a hint, or its outputs."""

    def __init__(self, prefix: str, attribute: str) -> None:
        self.prefix, self.attribute = prefix, attribute
        self._used: set[int] = set()
        # For each tag: its index, its aggregate, and how many tensors bear it.
        self._tags: dict[Hashable, tuple[int, str, int]] = {}

    def place(
        self, tag: Hashable, aggregate: str | None, index: int | None
    ) -> tuple[int, int | None]:
        """The next tensor's index, and its place in the aggregate."""
        if tag is None and aggregate is None:
            return self._take(index), None
        if tag is None or aggregate is None:
            raise HintUsageError("a tag and an aggregate go together", "Give both, or neither.")
        if aggregate not in marks.AGGREGATES:
            raise HintUsageError(
                f"there is no aggregate {aggregate!r}", "Use first, last or stack."
            )
        own, how, length = self._tags.get(tag) or (self._take(index), aggregate, 0)
        if index not in (None, own) or aggregate != how:
            raise HintUsageError(f"the tag {tag!r} already has the index {own} and is a {how!r}")
        self._tags[tag] = own, how, length + 1
        return own, length

    def _take(self, index: int | None) -> int:
        if index is None:
            index = next(i for i in count() if i not in self._used)
        if index in self._used:
            raise HintUsageError(f"the index {index} is already in use")
        if not 0 <= index < marks.MOST_OPERANDS:
            raise HintUsageError(f"an index is from 0 to {marks.MOST_OPERANDS - 1}, not {index}")
        self._used.add(index)
        return index


class OpHint:
    """Marks the tensors that enter and leave a region, which can then become one op.

    The graph computes what it did. Keyword arguments are the op's options: numbers, booleans,
    strings, or lists of them. A hint of `level` 2 encloses a loop with hints in its body.
    """

    FUNCTION_NAME_ATTR = marks.NAME
    FUNCTION_UUID_ATTR = UUID
    FUNCTION_INPUT_INDEX_ATTR = marks.INPUT_INDEX
    FUNCTION_OUTPUT_INDEX_ATTR = marks.OUTPUT_INDEX
    FUNCTION_SORT_INDEX_ATTR = marks.SORT_INDEX
    FUNCTION_AGGREGATE_ATTR = marks.AGGREGATE
    FUNCTION_LEVEL_ATTR = marks.LEVEL
    CHILDREN_INPUTS_MAPPINGS = marks.CHILDREN
    TFLITE_INPUT_INDICES = INPUT_INDICES
    AGGREGATE_FIRST = "first"
    AGGREGATE_LAST = "last"
    AGGREGATE_STACK = "stack"

    def __init__(
        self,
        function_name: str,
        level: int = 1,
        children_inputs_mappings: Mapping[str, Sequence[Mapping[str, int]]] | None = None,
        **kwargs: Any,
    ) -> None:
        self._name, self._uuid = function_name, uuid.uuid4().hex
        self._shared: dict[str, Any] = {
            marks.NAME: function_name,
            UUID: self._uuid,
            marks.LEVEL: level,
        }
        if level != 1:
            if not marks.is_mapping_of_children(children_inputs_mappings):
                fields = "\n".join(f"  {key}: {', '.join(v)}" for key, v in marks.LINKS.items())
                cause = f"a hint of level {level} needs children_inputs_mappings"
                raise HintUsageError(cause, f"It maps these keys to lists of dicts:\n{fields}")
            self._shared[marks.CHILDREN] = json.dumps(children_inputs_mappings)
        elif children_inputs_mappings is not None:
            raise HintUsageError("a hint of level 1 has no children", "Give it level=2.")
        self._options = {marks.OPTION_PREFIX + k: _as_array(k, v) for k, v in kwargs.items()}
        self._inputs = _Side("InputHint", marks.INPUT_INDEX)
        self._outputs = _Side("OutputHint", marks.OUTPUT_INDEX)

    def add_input(
        self,
        arg: Any,
        tag: Hashable = None,
        name: str | None = None,
        aggregate: str | None = None,
        index_override: int | None = None,
    ) -> Any:
        """The tensor for the region to use in place of `arg`.

        Tensors with one `tag` make one operand: the "first" or "last" of them, or their "stack".
        """
        return self._mark(self._inputs, arg, name, tag, aggregate, index_override)

    def add_output(
        self,
        arg: Any,
        tag: Hashable = None,
        name: str | None = None,
        aggregate: str | None = None,
        index_override: int | None = None,
    ) -> Any:
        """The tensor for the rest of the graph to use in place of `arg`."""
        return self._mark(self._outputs, arg, name, tag, aggregate, index_override)

    def add_inputs(self, *args: Any, names: Sequence[str] | None = None) -> list[Any]:
        return [self.add_input(arg, name=name) for arg, name in _named(args, names)]

    def add_outputs(self, *args: Any, names: Sequence[str] | None = None) -> list[Any]:
        return [self.add_output(arg, name=name) for arg, name in _named(args, names)]

    def _mark(
        self,
        side: _Side,
        arg: Any,
        name: str | None,
        tag: Hashable,
        aggregate: str | None,
        index_override: int | None,
    ) -> Any:
        import tensorflow as tf

        index, sort = side.place(tag, aggregate, index_override)
        tensor = tf.identity(arg, f"{side.prefix}-{self._name}-{self._uuid}-{index}-{sort}-{name}")
        if tf.executing_eagerly():  # there is no graph to mark
            return tensor
        attributes = self._shared | {side.attribute: index}
        if sort is not None:
            attributes |= {marks.SORT_INDEX: sort, marks.AGGREGATE: aggregate}
        if side is self._outputs:
            attributes |= self._options
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                proto = tf.compat.v1.AttrValue(tensor=tf.make_tensor_proto(value))
            elif isinstance(value, str):
                proto = tf.compat.v1.AttrValue(s=value.encode())
            else:
                proto = tf.compat.v1.AttrValue(i=value)
            tensor.op._set_attr(key, proto)  # TensorFlow has no public way
        return tensor


def _named(args: Sequence[Any], names: Sequence[str] | None) -> list[tuple[Any, str | None]]:
    if names is not None and len(names) != len(args):
        raise HintUsageError(f"there are {len(names)} names for {len(args)} tensors")
    return [(arg, names[i] if names else None) for i, arg in enumerate(args)]


def _as_array(name: str, value: Any) -> Any:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, NotImplementedError):  # ragged, or a symbolic tensor
        array = np.asarray(None)
    if array.dtype.kind == "U":
        return np.asarray(np.char.encode(array), object)
    if array.dtype.kind not in "biufS":
        cause = f"the option {name!r} is not a number, a boolean, a string or a list of them"
        raise HintUsageError(cause, "Pass a tensor through add_input.")
    return array.astype({"f": np.float32, "S": object}.get(array.dtype.kind, array.dtype))
