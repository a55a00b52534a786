"""The layers in which Keras 2 keeps TensorFlow's functions and nodes."""

from __future__ import annotations

from typing import Any

import numpy as np

from tucano.errors import UnsupportedError
from tucano.formats.tensorflow.op_defs import find_op_def
from tucano.frontends.keras.calls import EXPORT_INSTEAD, Call, dtype_named
from tucano.frontends.keras.functions.tensorflow import call_function
from tucano.frontends.keras.registry import layer
from tucano.frontends.tensorflow.lower.registry import tf_ops
from tucano.ir import Value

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
def node(c: Call, inputs: Any, *, node_def: dict[str, Any], constants: dict[str, Any]) -> Any:
    """What TensorFlow 2.0 to 2.3 made of an op: its NodeDef as JSON, and its constant inputs."""
    from google.protobuf import json_format

    from tucano.formats.tensorflow.attributes import Attributes
    from tucano.formats.tensorflow.schema.graph_pb2 import NodeDef

    try:
        proto = json_format.ParseDict(node_def, NodeDef(), ignore_unknown_fields=True)
    except json_format.ParseError as error:
        raise ValueError(str(error)) from error
    if (op_def := find_op_def(proto.op)) is None or op_def.function_attributes:
        raise UnsupportedError(f"it holds a {proto.op} node", EXPORT_INSTEAD)
    attributes = {k: v for k, v in Attributes(proto).items() if k in op_def.attributes}
    operands: list[Value] = list(inputs) if isinstance(inputs, list) else [inputs]
    dtypes = op_def.dtypes(op_def.inputs, attributes)
    for index in sorted(map(int, constants or {})):
        operands.insert(index, c.b.constant(np.array(constants[str(index)]), dtypes[index]))
    return tf_ops(c.b, proto.op, *op_def.group(operands, attributes), **attributes)
