"""Float ops in terms of others, for which a target may have the integer kernels that they lack."""

from __future__ import annotations

import math

import numpy as np

from tucano import ops
from tucano.decompose import activations, arithmetic, layers
from tucano.ir import DType, Value
from tucano.ir.dims import normalize_axis
from tucano.lib.axes import slice_along
from tucano.ops import Builder
from tucano.passes.optimize.attention import drop_nan_test_of_softmax
from tucano.passes.optimize.matching import is_unclamped, with_number
from tucano.rewrite import rule


@rule
def square_by_multiplying(b: Builder, op: ops.Square) -> Value | None:
    return op.x * op.x if op.x.dtype is DType.FLOAT32 else None


@rule
def negate_by_multiplying(b: Builder, op: ops.Neg) -> Value | None:
    return op.x * -1 if op.x.dtype is DType.FLOAT32 else None


@rule
def add_in_pairs(b: Builder, op: ops.AddN) -> Value | None:
    return arithmetic.add_in_pairs(b, op) if op.data.dtype is DType.FLOAT32 else None


@rule
def divide_by_multiplying(b: Builder, op: ops.Div) -> Value | None:
    if op.x.dtype is not DType.FLOAT32 or op.y.array is None or not op.y.array.all():
        return None
    return b.add(ops.Mul(op.x, 1 / op.y, op.activation))


@rule
def drop_shift_of_logits(b: Builder, op: ops.Softmax) -> Value | None:
    """One number added to all, as transformers' stable softmax does, changes nothing."""
    shift = op.x.producer
    pair = with_number(shift) if isinstance(shift, ops.Add) and is_unclamped(shift) else None
    return b.add(op.replaced(x=pair[0])) if pair and abs(pair[1]) < 1 else None


@rule
def multiply_by_inverse_root(b: Builder, op: ops.Div) -> Value | None:
    """A normalization as PyTorch spells it."""
    root = op.y.producer
    return b.add(ops.Mul(op.x, b.rsqrt(root.x), op.activation)) if type(root) is ops.Sqrt else None


@rule
def square_the_difference(b: Builder, op: ops.SquaredDifference) -> Value | None:
    """A normalization computes the difference anyway."""
    if op.x.dtype is not DType.FLOAT32:
        return None
    difference = op.x - op.y
    return difference * difference


@rule
def spell_out_hard_swish(b: Builder, op: ops.HardSwish) -> Value:
    return activations.hard_swish(b, op)


@rule
def spell_out_prelu(b: Builder, op: ops.Prelu) -> Value:
    return activations.prelu_by_rectifying(b, op)


@rule
def spell_out_l2_normalization(b: Builder, op: ops.L2Normalization) -> Value:
    return activations.l2_normalization(b, op)


@rule
def pool_the_extreme(b: Builder, op: ops.ReduceMax | ops.ReduceMin) -> Value | None:
    shape, axes = op.x.type.static_shape, op.reduced
    if shape is None or not axes or axes[-1] - axes[0] >= len(axes):
        return None
    outer, count = math.prod(shape[: axes[0]]), math.prod(shape[axis] for axis in axes)
    is_least = isinstance(op, ops.ReduceMin)
    rows = b.reshape(-op.x if is_least else op.x, [1, outer, count, -1])
    peaks = b.add(ops.MaxPool2D(rows, 1, count))
    return b.reshape(-peaks if is_least else peaks, b.dims(op.output))


@rule
def slice_at_index(b: Builder, op: ops.Gather) -> Value | None:
    """As a loop reads the input of one step."""
    shape = op.x.type.static_shape
    if shape is None or op.indices.type.shape not in ((), (1,)) or op.batch_dims:
        return None
    axis = normalize_axis(op.axis, len(shape))
    rows = b.reshape(op.x, [math.prod(shape[:axis]), shape[axis], -1])
    index = b.reshape(b.cast(op.indices, DType.INT32), [1])
    begin = b.concat([b.vector([0]), index, b.vector([0])])
    return b.reshape(b.slice(rows, begin, [-1, 1, -1]), b.dims(op.output))


@rule
def multiply_by_each_constant_matrix(b: Builder, op: ops.BatchMatMul) -> Value | None:
    """Dense layers take int8 weights with int16 activations, and an NPU runs them natively."""
    return layers.multiply_each_matrix(b, op) if op.y.constant is not None else None


@rule
def search_the_negation(b: Builder, op: ops.ArgMin) -> Value:
    return b.add(ops.ArgMax(op.x * np.float32(-1), op.axis, op.output_type))


@rule
def mirror_by_slicing(b: Builder, op: ops.MirrorPad) -> Value | None:
    shape, amounts, x = op.x.type.static_shape, op.paddings.array, op.x
    if shape is None or amounts is None or len(shape) > 4:
        return None
    for axis, (size, margins) in enumerate(zip(shape, amounts, strict=True)):
        read = op.evaluate(np.arange(size), margins[None]).tolist()
        spans = [(i, i + 1) for i in read]
        spans[margins[0] : margins[0] + size] = [(0, size)]
        x = b.concat([slice_along(b, x, axis, *span) for span in spans], axis)
    return x


@rule
def cast_by_selecting(b: Builder, op: ops.Cast) -> Value | None:
    if op.x.dtype is not DType.BOOL:
        return None
    return b.add(ops.SelectV2(op.x, b.constant(np.float32(1)), b.constant(np.float32(0))))


@rule
def cast_by_comparing(b: Builder, op: ops.Cast) -> Value | None:
    if op.out_data_type is not DType.BOOL:
        return None
    return b.add(ops.NotEqual(op.x, b.constant(np.float32(0))))


# No runtime has these ops for integers, but for the last, which would only add noise.
EVERYWHERE = [
    drop_nan_test_of_softmax,  # the optimizer leaves it where the target lacks REDUCE_ANY
    square_by_multiplying,
    negate_by_multiplying,
    add_in_pairs,
    divide_by_multiplying,
    drop_shift_of_logits,
]
# These gain nothing where floats are cheap.
WITHOUT_FLOATS = [multiply_by_inverse_root, square_the_difference]
# These gain only where no float may be left.
INTEGER_ONLY = [cast_by_selecting, cast_by_comparing]
# These take more ops, so they are for an op that has no kernel of the type.
WITHOUT_KERNEL = [
    spell_out_hard_swish,
    spell_out_prelu,
    spell_out_l2_normalization,
    pool_the_extreme,
    slice_at_index,
    mirror_by_slicing,
    search_the_negation,
]
