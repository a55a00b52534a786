"""Puts constants in place of the operators with which Micro decodes compressed weights."""

from __future__ import annotations

from tucano import ops
from tucano.formats.tflite.compression import decoded
from tucano.formats.tflite.schema import DECODE
from tucano.ir import Model, Tensor, Value, constant


def decode_weights(model: Model) -> None:
    """An operator that cannot be decoded stays, and binds the model."""
    for op in [op for op in model.ops() if isinstance(op, ops.CustomOp) and op.code == DECODE]:
        pairs = zip(op.inputs[::2], op.inputs[1::2], op.outputs, strict=False)
        tensors = [tensor for pair in pairs if (tensor := _decoded(*pair)) is not None]
        if len(tensors) != len(op.outputs):
            model.bound_by = "its weights are compressed for Micro by a method that tucano lacks"
            continue
        for value, tensor in zip(op.outputs, tensors, strict=True):
            value.replace_uses(
                constant(tensor, name=value.name, quantization=value.type.quantization)
            )
        assert op.graph is not None
        op.graph.erase(op)


def _decoded(encoded: Value | None, ancillary: Value | None, result: Value) -> Tensor | None:
    if encoded is None or encoded.constant is None:
        return None
    if ancillary is None or ancillary.constant is None:
        return None
    return decoded(encoded.constant, ancillary.constant, result.type)
