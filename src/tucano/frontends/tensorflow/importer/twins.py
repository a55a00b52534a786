"""Finds the signatures that are one function under several keys, as Keras 3 exports them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tucano.formats.tensorflow.attributes import FunctionName
from tucano.formats.tensorflow.program import Program
from tucano.formats.tensorflow.schema.graph_pb2 import FunctionDef
from tucano.frontends.tensorflow.importer.cuts import Cut
from tucano.frontends.tensorflow.importer.input_types import declared_type
from tucano.ir.dims import plain_dims


def first_twins(program: Program, cuts: Sequence[Cut]) -> dict[str, str]:
    """For each key, the first one that computes the same from the same inputs."""
    first: dict[Hashable, str] = {}
    return {cut.key: first.setdefault(_identity(program, cut), cut.key) for cut in cuts}


def _identity(program: Program, cut: Cut) -> Hashable:
    """Each signature has placeholders and a wrapper of its own, so their names must not count."""
    callers = {name for name, _ in cut.body.outputs}
    if len(callers) != 1 or cut.constants or (call := cut.nodes[callers.pop()]).controls:
        return cut.key
    called = call.attributes.get("f") if call.op.endswith("PartitionedCall") else None
    if not isinstance(called, FunctionName) or called.attributes:
        return cut.key
    if (function := program.library.functions.get(called.name)) is None:
        return cut.key
    keys = {given.port: given.key for given in cut.inputs}
    if not keys.keys() <= set(call.inputs):
        return cut.key
    inputs = []
    for key, port, given_shape, required in cut.inputs:
        dtype, shape, _ = declared_type(program, cut.nodes[port[0]], port[1])
        inputs.append((key, dtype, shape and plain_dims(shape), given_shape, required))
    operands = [keys.get(port, port) for port in call.inputs]
    outputs = cut.output_keys, [index for _, index in cut.body.outputs]
    return _nameless(function), repr((inputs, operands, outputs))


def _nameless(function: FunctionDef) -> bytes:
    copy = FunctionDef(node_def=function.node_def, ret=function.ret)
    copy.control_ret.update(function.control_ret)
    copy.signature.CopyFrom(function.signature)
    copy.signature.name = ""
    for node in copy.node_def:
        node.ClearField("experimental_debug_info")
        if "_gradient_op_type" in node.attr:
            del node.attr["_gradient_op_type"]
    return copy.SerializeToString(deterministic=True)
