"""The engine that runs a body in TensorFlow, where each Composite is a marked tf.function."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import tensorflow as tf
from google.protobuf import text_format

from tucano.composite import Composite
from tucano.composite.binding import Call, leaves
from tucano.composite.calls import PYTHON_NAMES, run_body
from tucano.composite.dtypes import as_dtype
from tucano.composite.specs import implied_names
from tucano.composite.values import for_body
from tucano.errors import UnsupportedError
from tucano.formats.tensorflow.attributes import set_attribute
from tucano.formats.tensorflow.schema.graph_pb2 import AttrValue, NameAttrList
from tucano.formats.tensorflow.tensors import tensor_to_proto
from tucano.frontends.tensorflow.composites.tensor import is_of_tensorflow
from tucano.ir import DType, Tensor


class TensorFlowEngine:
    def __init__(self, composites: Mapping[str, Composite]) -> None:
        self.composites = composites

    def own_dtype(self, dtype: DType) -> Any:
        return tf.as_dtype(str(dtype))

    def dtype_of(self, x: Any) -> DType | None:
        if not is_of_tensorflow(x):
            return None
        if (dtype := as_dtype(x.dtype)) is None:
            raise UnsupportedError(f"tensors of {x.dtype} have no TFLite type")
        return dtype

    def constant(self, tensor: Tensor) -> Any:
        return tf.constant(tensor.numpy(), self.own_dtype(tensor.dtype))

    def apply(self, call: Call) -> list[Any]:
        op_def = call.op_def
        assert op_def is not None
        given = {argument.name: x for argument, x in zip(op_def.inputs, call.inputs, strict=True)}
        for name in call.attributes.keys() - implied_names(op_def):
            given[name] = self._attribute(call.attributes[name])
        names = PYTHON_NAMES.get(op_def.name, {})
        results = getattr(tf.raw_ops, op_def.name)(**{names.get(k, k): x for k, x in given.items()})
        return list(leaves(results)) if op_def.outputs else []

    def _attribute(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return text_format.MessageToString(tensor_to_proto(value))
        return for_body(value, self.own_dtype)

    def expand(self, composite: Composite, call: Call) -> list[Any]:
        operands = [tf.convert_to_tensor(x) for x in call.operands]
        return list(_marked_function(_Variant(self, composite, call))(*operands))


def implements(name: str, call: Call) -> str:
    """The op's name and attributes, as `experimental_implements` takes them."""
    marker = NameAttrList(name=name)
    for key, value in call.attributes.items():
        kind = call.op_def.attributes[key].kind if call.op_def else ""
        # Without specs, an attribute may be any Python value. A graph holds only some.
        if kind or _is_plain(value):
            proto = AttrValue()
            set_attribute(proto, value if kind else _dtype_or(value), kind)
            marker.attr[key].CopyFrom(proto)
    return text_format.MessageToString(marker, as_one_line=True)


def _dtype_or(value: Any) -> Any:
    return value if isinstance(value, str | list) else as_dtype(value) or value


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return len(set(map(type, value))) < 2 and all(
            isinstance(item, int | float | str | bytes) for item in value
        )
    return isinstance(value, int | float | str | bytes) or as_dtype(value) is not None


def call_key(composite: Composite, call: Call) -> tuple[object, ...]:
    """Equal for the calls of which the body can tell no difference but in the tensors."""
    structure = repr(call.on([0] * len(call.operands)).inputs)
    others = "" if call.op_def else repr(call.attributes)
    return composite, implements(composite.op_name, call), structure, others


def body_function(engine: TensorFlowEngine, composite: Composite, call: Call) -> Callable[..., Any]:
    def body(*operands: Any) -> Sequence[Any]:
        return run_body(engine, composite, call.on(operands))

    body.__name__ = re.sub(r"\W", "_", composite.op_name, flags=re.ASCII)
    return body


class _Variant:
    def __init__(self, engine: TensorFlowEngine, composite: Composite, call: Call) -> None:
        self.key = *call_key(composite, call), tuple(engine.composites.values())
        self.marker = implements(composite.op_name, call)
        self.body = body_function(engine, composite, call.on([None] * len(call.operands)))

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Variant) and self.key == other.key


@lru_cache(256)
def _marked_function(variant: _Variant) -> Any:
    """Cached, so that an eager loop does not trace the body at each step."""
    return tf.function(variant.body, autograph=False, experimental_implements=variant.marker)
