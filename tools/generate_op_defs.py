"""Write formats/tensorflow/op_defs.jsonl from the installed TensorFlow's op registry."""

from __future__ import annotations

import json
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.python.framework import op_def_registry

from tucano.formats.tensorflow.attributes import op_def_from_proto
from tucano.formats.tensorflow.op_defs import REQUIRED, TABLE, Argument, Attribute
from tucano.formats.tensorflow.schema import graph_pb2
from tucano.ir import DType, Tensor

# Ops that are found in saved graphs, though `tf.raw_ops` does not list them.
UNLISTED = [
    "AudioMicrofrontend",
    "HostConst",
    "_FusedBatchNormEx",
    "_FusedConv2D",
    "_FusedDepthwiseConv2dNative",
    "_FusedMatMul",
]


def table() -> str:
    names = sorted({*dir(tf.raw_ops), *dir(gen_xla_ops), *UNLISTED})
    return "".join(row(proto) for proto in map(op_def_registry.get, names) if proto)


def row(proto: Any) -> str:
    op = op_def_from_proto(graph_pb2.OpDef.FromString(proto.SerializeToString()))
    sides = [[argument_row(argument) for argument in side] for side in (op.inputs, op.outputs)]
    attributes = {name: attribute_row(attribute) for name, attribute in op.attributes.items()}
    fields = [op.name, *sides, attributes, op.stateful]
    return json.dumps(fields, separators=(",", ":"), default=plain) + "\n"


def argument_row(argument: Argument) -> list[Any]:
    fields = [argument.name, argument.dtype or "", *argument[2:]]
    while not fields[-1]:
        fields.pop()
    return fields


def attribute_row(attribute: Attribute) -> dict[str, Any]:
    absent = {"default": attribute.default is REQUIRED, "choices": not attribute.choices}
    absent["minimum"] = attribute.minimum is None
    return {key: value for key, value in attribute._asdict().items() if not absent.get(key)}


def plain(value: DType | Tensor) -> Any:
    return value.name if isinstance(value, DType) else [value.dtype, value.numpy().tolist()]


if __name__ == "__main__":
    TABLE.write_text(table(), "utf-8", newline="\n")
