"""The options of Flex operators: a FlexBuffer vector of the op's name and its NodeDef."""

from __future__ import annotations

from typing import Any

from flatbuffers import flexbuffers

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.formats.tensorflow.attributes import Attributes, FunctionName, set_attributes
from tucano.formats.tensorflow.op_defs import REQUIRED, find_op_def
from tucano.formats.tensorflow.schema.graph_pb2 import NodeDef
from tucano.ops import CustomOp, TfOp


def encode_flex(op: TfOp) -> bytes:
    """The options of the Flex operator that runs a TensorFlow node."""
    node = NodeDef(name=op.op, op=op.op, input=[""] * len(op.inputs))
    # A SavedModel leaves defaults out, and TensorFlow's converter puts them back.
    known = op_def.attributes if (op_def := find_op_def(op.op)) else {}
    defaults = {name: a.default for name, a in known.items() if a.default is not REQUIRED}
    set_attributes(node.attr, {**defaults, **op.attrs}, op.op)
    builder = flexbuffers.Builder()
    with builder.Vector():
        builder.String(op.op)
        # The runtime asks for a string, and the public method takes nothing but UTF-8.
        data = node.SerializeToString(deterministic=True)
        builder._WriteBlob(data, append_zero=True, type_=flexbuffers.Type.STRING)
    return bytes(builder.Finish())


def decode_flex(op: CustomOp) -> dict[str, Any]:
    """The attributes of a Flex operator's node."""
    try:
        node = NodeDef.FromString(flexbuffers.GetRoot(op.custom_options).AsVector[1].AsStringBytes)
    except Exception as error:  # the parser has no error of its own
        raise InvalidModelError(f"the options of {op.code} are damaged") from error
    # Annotations refer to the graph that the node came from.
    attributes = {name: value for name, value in Attributes(node).items() if name[:1] != "_"}
    if any(isinstance(value, FunctionName) for value in attributes.values()):
        raise UnsupportedError(f"{op.code} calls a function, which a .tflite does not hold")
    return attributes
