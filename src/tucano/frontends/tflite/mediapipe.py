"""Gives MediaPipe's custom operators their classes.

Other libraries use some of the same names, so an operator whose types, options or stored shapes
are not as MediaPipe's kernel has them stays a custom op.
"""

from __future__ import annotations

import struct
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.formats.tflite.custom_options import read_flexbuffer_map
from tucano.ir import DType, Model
from tucano.ops import Activation, Builder, Padding, mediapipe
from tucano.rewrite import Rule, apply_rules

_CLASSES = {kind.code: kind for kind in ops.MediaPipeOp.__subclasses__()}
# The layers store the runtime's own C structs, of int32 fields.
_PADDINGS = {1: Padding.SAME, 2: Padding.VALID}
_ACTIVATIONS = {
    0: Activation.NONE,
    1: Activation.RELU,
    2: Activation.RELU_N1_TO_1,
    3: Activation.RELU6,
}
_NUMBERS: dict[str, Any] = {"int": int, "float": float}


def read_mediapipe_ops(model: Model, spared: Container[str]) -> None:
    """Replace each such operator, unless its name is among the `spared` ones."""

    def classify(b: Builder, op: ops.CustomOp) -> Any:
        known = None if op.code in spared else _classified(op)
        return known and b.add_all(known, [y.type for y in op.outputs], folding=False)

    if not any(op.name in _CLASSES for op in model.ops()):
        return
    notes = len(model.notes)
    apply_rules(model, [Rule(classify, (ops.CustomOp,), quantized=False)], folding=False)
    del model.notes[notes:]


def _classified(op: ops.CustomOp) -> ops.MediaPipeOp | None:
    kind = _CLASSES.get(op.code)
    if kind is None or op.stored_version != kind.code_version:
        return None
    if not len(op.inputs) == len(op.operands) == len(kind.operand_names):
        return None
    tensors = *op.operands, *op.outputs
    if any(x.dtype is not DType.FLOAT32 or x.type.shape is None for x in tensors):
        return None
    with suppress(InvalidModelError, KeyError, TypeError, ValueError):
        for attributes in _readings(kind, op):
            known = kind.create(op.inputs, attributes)
            if _fits_operands(known) and _has_stored_shapes(known, op):
                return known
    return None


def _readings(kind: type[ops.MediaPipeOp], op: ops.CustomOp) -> Iterator[dict[str, Any]]:
    """The attributes that the options may stand for."""
    padding, stride_w, stride_h, *rest = struct.unpack_from(
        "<6i", op.custom_options.ljust(24, b"\0")
    )
    steps = {"padding": _PADDINGS.get(padding), "stride_h": stride_h, "stride_w": stride_w}
    window = {"filter_height": rest[1], "filter_width": rest[0]}
    has_steps = padding in _PADDINGS and min(stride_h, stride_w) > 0
    if kind is mediapipe.Convolution2DTransposeBias:
        if has_steps and not rest[0]:  # only some runtimes apply an activation
            yield from (steps | {"fills_strides": fills} for fills in (False, True))
    elif kind is mediapipe.MaxPoolingWithArgmax2D:
        if has_steps and min(window.values()) > 0:
            yield steps | window | {"activation": _ACTIVATIONS[rest[2]]}
    elif kind is mediapipe.MaxUnpooling2D:
        if has_steps and [stride_w, stride_h] == rest[:2]:  # else the kernel writes out of bounds
            yield window
    elif (options := read_flexbuffer_map(op.custom_options)) is not None:
        yield {name: _attribute(kind, name, options) for name in kind.attribute_names}


def _attribute(kind: type[ops.MediaPipeOp], name: str, options: dict[str, Any]) -> Any:
    if (number := _NUMBERS.get(kind.fields[name][0])) is None:
        return tuple(map(int, options[name]))
    return number(options.get(name, 0))


def _fits_operands(op: ops.MediaPipeOp) -> bool:
    if "matrix" in op.operand_names and op.operand("matrix").shape[-2:] != (4, 4):
        return False
    if isinstance(op, mediapipe.TransformLandmarks):
        return op.x.shape[-1] in (2, 3)
    if isinstance(op, mediapipe.Landmarks2TransformMatrix):
        count, used = (
            op.x.dims(3)[1],
            (op.left_rotation_idx, op.right_rotation_idx, *op.subset_idxs),
        )
        are_inside = isinstance(count, int) and 0 <= min(used) <= max(used) < count
        sizes = op.output_height, op.output_width, op.scale_x, op.scale_y, len(op.subset_idxs)
        return are_inside and min(sizes) > 0
    return True


def _has_stored_shapes(known: ops.MediaPipeOp, op: ops.CustomOp) -> bool:
    return all(
        found == stored
        for type, y in zip(known.result_types(), op.outputs, strict=True)
        for found, stored in zip(type.shape or (), y.shape, strict=True)
        if isinstance(found, int) and isinstance(stored, int)
    )
