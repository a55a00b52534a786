"""Fallbacks for layers with weights, and for ops that carry their own definition."""

from __future__ import annotations

import itertools
from functools import reduce
from operator import add

import numpy as np

from tucano import ops
from tucano.ir import Quantization, Value
from tucano.ops import Activation, Builder, Padding
from tucano.ops.versions import rank_of
from tucano.passes.legalize.fallbacks.fallback import fallback, quantized_fallback
from tucano.rewrite.rule import Outcome
from tucano.targets.litert import LiteRT
from tucano.targets.micro import Micro

_MOST_UNROLLED = 256


@quantized_fallback
def inline_composite(b: Builder, op: ops.StableHloComposite, target: LiteRT) -> list[Value]:
    return b.inline(op.decomposition_subgraph, op.xs)


@quantized_fallback
def complete_lstm_operands(b: Builder, op: ops.SequenceLstm, target: LiteRT) -> Value | None:
    if len(op.parameters) == len(op.cell.flat()) or target.has_hybrid(type(op)):
        return None
    return b.add(op.replaced(parameters=op.cell.flat()), op.output.type)


@quantized_fallback
def add_zero_bias(b: Builder, op: ops.Svdf, target: LiteRT) -> Value | None:
    if op.bias is not None or not isinstance(target, Micro):
        return None
    memory, time = op.memory.type.quantization, op.time_weights.type.quantization
    grid = Quantization(memory.scale * time.scale) if memory and time else None
    zeros = np.zeros((op.output.type.static_shape or ())[1:], np.int32 if grid else np.float32)
    return b.add(op.replaced(bias=b.constant(zeros, quantization=grid)), op.output.type)


@quantized_fallback
def flatten_dense_input(b: Builder, op: ops.FullyConnected, target: LiteRT) -> Value | None:
    if not op.keep_num_dims or target.has_version("FULLY_CONNECTED", 5):
        return None
    flat = op.replaced(keep_num_dims=False)
    y = b.add(flat, op.output.type.with_shape(flat.infer().shape))
    return b.reshape(y, [*b.dims(op.x)[:-1], b.dim(op.weights, 0)])


@quantized_fallback
def unfuse_transposed_convolution(
    b: Builder, op: ops.TransposeConv, target: LiteRT
) -> Value | None:
    if op.activation and not target.has_version("TRANSPOSE_CONV", 4):
        y = b.add(op.replaced(activation=Activation.NONE), op.output.type)
        return y if op.activation.bounds == (None, None) else b.activate(y, op.activation)
    if op.bias is None or op.is_quantized or target.has_version("TRANSPOSE_CONV", 3):
        return None
    return b.add(op.replaced(bias=None)) + op.bias


@fallback
def convolve_each_group(b: Builder, op: ops.Conv2D, target: LiteRT) -> Value | None:
    groups = op.x.dims(4)[3] // op.weights.dims(4)[3]
    if not isinstance(groups, int) or groups == 1 or target.has_version("CONV_2D", 6):
        return None
    biases = [None] * groups if op.bias is None else b.split(op.bias, groups)
    parts = zip(b.split(op.x, groups, 3), b.split(op.weights, groups), biases, strict=True)
    return b.concat([b.add(op.replaced(x=x, weights=w, bias=bias)) for x, w, bias in parts], 3)


@fallback
def convolve_each_plane(b: Builder, op: ops.Conv3D, target: LiteRT) -> Value | None:
    """The sum, over the filter's depth, of 2-D convolutions with depth as part of the batch."""
    depth, planes, taps = op.x.dims(5)[1], op.output.dims(5)[1], op.weights.dims(5)[0]
    if not (isinstance(depth, int) and isinstance(planes, int) and isinstance(taps, int)):
        return None
    if target.has(ops.Conv3D):
        return None
    batch, _, height, width, channels = b.dims(op.x)
    span = (planes - 1) * op.stride_d + 1
    missing = max(span + (taps - 1) * op.dilation_d_factor - depth, 0)
    margins = [missing // 2, missing - missing // 2] if op.padding is Padding.SAME else [0, 0]
    x = b.pad(b.reshape(op.x, [batch, depth, -1]), [[0, 0], margins, [0, 0]])
    shared = {name: value for name, value in op.attributes.items() if name in ops.Conv2D.fields}
    terms = []
    for tap, weights in enumerate(b.split(op.weights, taps)):
        first = tap * op.dilation_d_factor
        images = b.reshape(x[:, first : first + span : op.stride_d], [-1, height, width, channels])
        filters = b.tflite_weights(b.squeeze(weights, 0), ops.Conv2D.layout)
        conv = ops.Conv2D(images, filters, None if tap else op.bias, **shared)
        terms.append(b.add(conv.replaced(activation=Activation.NONE)))
    y = b.activate(reduce(add, terms), op.activation)
    return b.reshape(y, [batch, planes, *b.dims(y)[1:]])


@quantized_fallback
def transpose_left_matrix(b: Builder, op: ops.BatchMatMul, target: LiteRT) -> Value | None:
    if not op.adj_x:
        return None
    return b.add(op.replaced(x=b.move_axis(op.x, -1, -2), adj_x=False), op.output.type)


@quantized_fallback
def merge_batch_axes(b: Builder, op: ops.BatchMatMul, target: LiteRT) -> Outcome:
    if not target.has(ops.BatchMatMul) or rank_of(op.output) <= 4:
        return None
    from tucano.passes.legalize.ranks.lowering import Limits, lower_rank

    return lower_rank(b, op, Limits(4, 4))


@fallback
def multiply_each_matrix(b: Builder, op: ops.BatchMatMul, target: LiteRT) -> Value | None:
    shape = op.output.type.static_shape
    if target.has(ops.BatchMatMul) or shape is None or 0 in shape:
        return None
    weights = op.y if op.adj_y else b.move_axis(op.y, -1, -2)
    if weights.rank == 2:
        return b.reshape(b.add(ops.FullyConnected(op.x, weights)), shape)
    indices = list(itertools.islice(itertools.product(*map(range, shape[:-2])), _MOST_UNROLLED + 1))
    if len(indices) > _MOST_UNROLLED or None in (op.x.type.static_shape, op.y.type.static_shape):
        return None

    def matrices(x: Value) -> list[Value]:
        """The operand's matrix for each of the result's."""
        parts = b.unstack(b.reshape(x, [-1, *b.dims(x)[-2:]]))
        sizes, found = (x.type.static_shape or ())[:-2], []
        for index in indices:
            flat = 0
            for at, size in zip(index[len(index) - len(sizes) :], sizes, strict=True):
                flat = flat * size + at % size
            found.append(parts[flat])
        return found

    pairs = zip(matrices(op.x), matrices(weights), strict=True)
    return b.reshape(b.concat([b.add(ops.FullyConnected(x, w)) for x, w in pairs]), shape)


FALLBACKS = [
    inline_composite,
    complete_lstm_operands,
    add_zero_bias,
    flatten_dense_input,
    unfuse_transposed_convolution,
    convolve_each_group,
    convolve_each_plane,
    transpose_left_matrix,
    merge_batch_axes,
    multiply_each_matrix,
]
