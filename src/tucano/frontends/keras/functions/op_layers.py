"""The layers in which Keras 2 keeps TensorFlow's functions and nodes."""

from __future__ import annotations

from typing import Any

import numpy as np

from tucano.errors import UnsupportedError
from tucano.formats.tensorflow.op_defs import find_op_def
from tucano.frontends.keras.annotations import EXPORT_INSTEAD, conformed, misfit
from tucano.frontends.keras.arguments import counted, numbers
from tucano.frontends.keras.calls import Call, dtype_named
from tucano.frontends.keras.functions.tensorflow import call_function
from tucano.frontends.keras.registry import layer
from tucano.frontends.tensorflow.lower.registry import tf_ops
from tucano.ir import DType, Value

# These return their very input where they have nothing to do.
_HAND_ON = ("cast", "convert_to_tensor", "add_n", "conj", "real", "round")


@layer("TFOpLambda", "SlicingOpLambda", autocasts=False)
def function_call(c: Call, *arguments: Any, function: str, **named: Any) -> Any:
    named.pop("name", None)
    results = call_function(c, function, arguments, named)
    name, dtype = function.rpartition(".")[2], named.get("dtype")
    if name == "resize" and named.get("method") != "nearest":
        dtype = "float32"
    return c.of_function(results, dtype and dtype_named(dtype), name in _HAND_ON)


@layer("TensorFlowOpLayer", autocasts=False)
def node(
    c: Call,
    inputs: list[Value] | Value,
    *,
    node_def: dict[str, Any],
    constants: dict[str, Any] | None,
) -> Any:
    """What TensorFlow 2.0 to 2.3 made of an op: its NodeDef as JSON, and its constant inputs."""
    from google.protobuf import json_format

    from tucano.formats.tensorflow.attributes import Attributes
    from tucano.formats.tensorflow.schema.graph_pb2 import NodeDef

    try:
        proto = json_format.ParseDict(node_def, NodeDef(), ignore_unknown_fields=True)
    except json_format.ParseError as error:
        raise misfit(f"its node is damaged ({error})") from error
    if (op_def := find_op_def(proto.op)) is None or op_def.function_attributes:
        raise UnsupportedError(f"it holds a {proto.op} node", EXPORT_INSTEAD)
    attributes = {k: v for k, v in Attributes(proto).items() if k in op_def.attributes}
    operands: list[Value] = list(inputs) if isinstance(inputs, list) else [inputs]
    dtypes = op_def.dtypes(op_def.inputs, attributes)
    for index, dtype in enumerate(dtypes):
        if constants and str(index) in constants:
            operands.insert(index, _constant(c, constants[str(index)], dtype))
    counted("operands", operands, len(dtypes))
    return tf_ops(c.b, proto.op, *op_def.group(operands, attributes), **attributes)


def _constant(c: Call, given: Any, dtype: DType) -> Value:
    if dtype is DType.STRING:
        return c.b.constant(np.array(conformed("constant", given, str | list[str])), dtype)
    return c.b.constant(numbers("constant", given), dtype)
