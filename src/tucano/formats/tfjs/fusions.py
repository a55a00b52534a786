"""Turns the ops that only TensorFlow.js has, or that it fuses in its own way, into TensorFlow's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.formats.tensorflow.op_defs import find_op_def
from tucano.formats.tensorflow.schema.graph_pb2 import DT_FLOAT, NodeDef
from tucano.formats.wire import COPY_AGAIN

_FIRST_STEPS = {
    "_FusedConv2D": "Conv2D",
    "_FusedMatMul": "MatMul",
    "FusedDepthwiseConv2dNative": "DepthwiseConv2dNative",
    "_FusedDepthwiseConv2dNative": "DepthwiseConv2dNative",
}
# How many further operands a step takes.
_STEPS = {"BiasAdd": 1, "Add": 1, "Prelu": 1, "FusedBatchNorm": 4} | dict.fromkeys(
    ["Relu", "Relu6", "Elu", "LeakyRelu", "Sigmoid", "Tanh", "Softplus"], 0
)
_LEAKY_ALPHA = 0.2


def unfused(node: NodeDef) -> list[NodeDef]:
    """The nodes that compute the same. The last has its name, and the first its control inputs."""
    if node.op != "Prelu" and node.op not in _FIRST_STEPS:
        return [node]
    operands = [name for name in node.input if name[:1] != "^"]
    steps = [step.decode(errors="replace") for step in node.attr["fused_ops"].list.s]
    steps = [step for step in steps if step != "NoOp"]
    if unknown := set(steps) - _STEPS.keys():
        raise UnsupportedError(f"the fused step {min(unknown)!r} is unknown", node=node.name)
    counts = [2, *(_STEPS[step] for step in steps)]
    if sum(counts) != len(operands):
        cause = f"the fused steps {steps} do not fit {len(operands)} operands"
        raise InvalidModelError(cause, COPY_AGAIN, node=node.name)
    nodes: list[NodeDef] = []
    for op, count in zip([_FIRST_STEPS.get(node.op, node.op), *steps], counts, strict=True):
        inputs = [*(last.name for last in nodes[-1:]), *operands[:count]]
        name, operands = f"{node.name}/unfused_{len(nodes)}", operands[count:]
        nodes += _prelu(node, name, *inputs) if op == "Prelu" else [_step(node, name, op, inputs)]
    nodes[0].input.extend(name for name in node.input if name[:1] == "^")
    nodes[-1].name = node.name
    return nodes


def _step(fused: NodeDef, name: str, op: str, inputs: Sequence[str]) -> NodeDef:
    node, op_def = NodeDef(name=name, op=op, input=inputs), find_op_def(op)
    assert op_def is not None
    node.attr["T"].type = DT_FLOAT
    for key in op_def.attributes.keys() & fused.attr.keys():
        node.attr[key].CopyFrom(fused.attr[key])
    if op == "LeakyRelu":
        alpha = fused.attr.get("leakyrelu_alpha")
        node.attr["alpha"].f = _LEAKY_ALPHA if alpha is None else alpha.f
    if op == "FusedBatchNorm":
        node.attr["is_training"].b = False
    return node


def _prelu(fused: NodeDef, name: str, x: str, alpha: str) -> Iterator[NodeDef]:
    """As Keras spells it."""
    for part, op, inputs in (
        ("above", "Relu", [x]),
        ("negated", "Neg", [x]),
        ("below", "Relu", [f"{name}/negated"]),
        ("slope", "Neg", [alpha]),
        ("scaled", "Mul", [f"{name}/slope", f"{name}/below"]),
        ("sum", "AddV2", [f"{name}/above", f"{name}/scaled"]),
    ):
        yield _step(fused, f"{name}/{part}", op, inputs)
