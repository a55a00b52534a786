import tensorflow as tf

from tests.support import random_array
from tests.support.lowering import check, raw
from tucano.formats.tensorflow.attributes import set_attributes
from tucano.formats.tensorflow.schema.graph_pb2 import NodeDef
from tucano.ir import DType

WEIGHTS, VECTOR = random_array([3, 2, 2, 4]), random_array([4], low=0.1)
WINDOW = {"strides": [1, 2, 1, 1], "padding": "SAME"}


def test_padding_and_resizing_convolutions():
    def function(x):
        shared = {"input": x, "filter": WEIGHTS, "paddings": [[0, 0], [1, 2], [2, 0], [0, 0]]}
        return [
            raw.FusedPadConv2D(mode="REFLECT", **shared, **WINDOW),
            raw.FusedResizeAndPadConv2D(size=[8, 6], mode="SYMMETRIC", **shared, **WINDOW),
        ]

    check(function, random_array([1, 4, 3, 2]))


def fused(op, inputs, steps, **attributes):
    """An op that has no Python wrapper. The inputs after the second are those of the steps."""
    attributes = {"T": DType.FLOAT32, "num_args": len(inputs) - 2, "fused_ops": steps, **attributes}
    if op == "_FusedConv2D":
        attributes |= {"TArgs": [DType.FLOAT32] * attributes["num_args"], "num_host_args": 0}
    node = NodeDef()
    set_attributes(node.attr, attributes, op)
    protos = {
        k: tf.compat.v1.AttrValue.FromString(v.SerializeToString()) for k, v in node.attr.items()
    }
    inputs = [tf.convert_to_tensor(x) for x in inputs]
    return inputs[0].graph.create_op(op, inputs, name="fused", attrs=protos).outputs[0]


def test_what_the_remapper_fuses():
    def function(x):
        leaky = {"steps": ["BiasAdd", "LeakyRelu"], "leakyrelu_alpha": 0.3}
        return [
            fused("_FusedConv2D", [x, WEIGHTS, *[VECTOR] * 4], ["FusedBatchNorm", "Elu"], **WINDOW),
            fused("_FusedConv2D", [x, WEIGHTS, VECTOR], **leaky, **WINDOW),
            fused("_FusedMatMul", [tf.reshape(x, [-1, 2]), WEIGHTS[0, 0], VECTOR], **leaky),
        ]

    check(function, random_array([1, 4, 3, 2]))
