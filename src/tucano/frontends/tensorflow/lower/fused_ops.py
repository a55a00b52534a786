"""The fused ops that TensorFlow's graph optimizers leave in a graph, taken apart again.

A node names the ops that it stands for, so those after the first are lowered by name.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.frontends.tensorflow.lower.convolution import conv, depthwise_conv_2d
from tucano.frontends.tensorflow.lower.matmul import mat_mul
from tucano.frontends.tensorflow.lower.registry import lowers, tf_op
from tucano.frontends.tensorflow.lower.windows import sliding_of
from tucano.ir import Value
from tucano.lib import resize
from tucano.lib.convolution import convolve
from tucano.ops import Builder

_ACTIVATIONS = "Elu", "Relu", "Relu6", "Sigmoid", "Softplus", "Tanh"
# How many further operands a step takes.
_OPERAND_COUNTS = {"Add": 1, "BiasAdd": 1, "FusedBatchNorm": 4}


@lowers("FusedPadConv2D")
def pad_and_conv_2d(
    b: Builder,
    x: Value,
    paddings: Value,
    weights: Value,
    *,
    mode: str,
    strides: list[int],
    padding: str,
) -> Value:
    padded = b.add(ops.MirrorPad(x, paddings, ops.MirrorMode[mode]))
    return convolve(b, padded, weights, sliding_of(2, strides, padding))


@lowers("FusedResizeAndPadConv2D")
def resize_pad_and_conv_2d(
    b: Builder,
    x: Value,
    size: Value,
    paddings: Value,
    weights: Value,
    *,
    resize_align_corners: bool,
    mode: str,
    strides: list[int],
    padding: str,
) -> Value:
    x = b.cast(resize.bilinear(b, x, size, align_corners=resize_align_corners), x.dtype)
    return pad_and_conv_2d(b, x, paddings, weights, mode=mode, strides=strides, padding=padding)


def _apply_steps(
    b: Builder,
    y: Value,
    steps: list[str],
    operands: list[Value],
    epsilon: float,
    alpha: float,
    data_format: str = "NHWC",
) -> Value:
    attributes: dict[str, dict[str, Any]] = {name: {} for name in (*_ACTIVATIONS, "Add")} | {
        "BiasAdd": {"data_format": data_format},
        "FusedBatchNorm": {"data_format": data_format, "epsilon": epsilon, "is_training": False},
        "LeakyRelu": {"alpha": alpha},
    }
    if unknown := set(steps) - attributes.keys() - {"GeluExact", "GeluApproximate"}:
        raise UnsupportedError(f"the fused step {min(unknown)!r} is unknown")
    if sum(_OPERAND_COUNTS.get(step, 0) for step in steps) != len(operands):
        raise InvalidModelError(f"the fused steps {steps} do not fit {len(operands)} operands")
    for step in steps:
        if step.startswith("Gelu"):
            y = b.add(ops.Gelu(y, approximate=step == "GeluApproximate"))
        else:
            count = _OPERAND_COUNTS.get(step, 0)
            y, operands = tf_op(b, step, y, *operands[:count], **attributes[step]), operands[count:]
    return y


@lowers("_FusedConv2D", "_FusedDepthwiseConv2dNative")
def fused_conv_2d(
    b: Builder,
    x: Value,
    weights: Value,
    operands: list[Value],
    *_host_operands: list[Value],
    op: str,
    strides: list[int],
    padding: str,
    dilations: list[int],
    data_format: str,
    fused_ops: list[str],
    epsilon: float,
    leakyrelu_alpha: float,
    explicit_paddings: list[int] | None = None,
    filter_format: str = "HWIO",
) -> Value:
    if filter_format != "HWIO" or not x.dtype.is_float:
        raise UnsupportedError(f"{x.dtype} filters in {filter_format} exist only on GPUs")
    build = partial(conv, op="Conv2D") if op == "_FusedConv2D" else depthwise_conv_2d
    y = build(
        b,
        x,
        weights,
        strides=strides,
        padding=padding,
        dilations=dilations,
        explicit_paddings=explicit_paddings or [],
        data_format=data_format,
    )
    return _apply_steps(b, y, fused_ops, operands, epsilon, leakyrelu_alpha, data_format)


@lowers("_FusedMatMul")
def fused_mat_mul(
    b: Builder,
    x: Value,
    weights: Value,
    operands: list[Value],
    *,
    transpose_a: bool,
    transpose_b: bool,
    fused_ops: list[str],
    epsilon: float,
    leakyrelu_alpha: float,
) -> Value:
    y = mat_mul(b, x, weights, op="MatMul", transpose_a=transpose_a, transpose_b=transpose_b)
    return _apply_steps(b, y, fused_ops, operands, epsilon, leakyrelu_alpha)
