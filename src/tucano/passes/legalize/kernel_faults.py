"""Works round the operands that the kernels and XNNPACK refuse, and their plain departures."""

from __future__ import annotations

import math

from tucano import ops
from tucano.ir import DType, Op, SplatTensor, Symbol, Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder
from tucano.passes.legalize.cures import cures
from tucano.rewrite.axes import runs
from tucano.rewrite.operands import broadcast_all, broadcast_shape, with_operands
from tucano.targets.kernel_faults import Kernels
from tucano.targets.xnnpack import Xnnpack, zero_ends


@cures(Kernels.absent_bias)
def add_required_bias(b: Builder, conv: ops.Conv2D | ops.DepthwiseConv2D) -> Value:
    channels = b.shape_of(conv.weights)[conv.layout.output_axis]
    return b.add(conv.replaced(bias=b.fill([channels], 0, conv.x.dtype)))


@cures(Kernels.moved_scalar, Kernels.single_term)
def drop_identity(b: Builder, op: ops.Transpose | ops.Padder | ops.Slice | ops.AddN) -> Value:
    return op.data


@cures(Kernels.reversed_axes)
def reverse_adjacent_axes(b: Builder, op: ops.Reverse) -> Value | None:
    x = op.x
    if (listed := op.axes.ints) is None or x.type.shape is None:
        if not (count := op.axes.type.static_shape):
            return None
        for i in range(count[0]):
            x = b.add(ops.Reverse(x, op.axes[i : i + 1]))
        return x
    axes = sorted(normalize_axis(axis, x.rank) for axis in listed)
    for group in runs([axis - i for i, axis in enumerate(axes)]):
        x = b.reverse(x, *(axes[i] for i in group))
    return x


@cures(Kernels.unpacked_tensor)
def split_instead_of_unpacking(b: Builder, op: ops.Unpack) -> list[Value]:
    return [b.squeeze(part, op.axis) for part in b.split(op.x, op.num, op.axis)]


@cures(Kernels.broadcast_angle)
def broadcast_operands(b: Builder, op: ops.Atan2) -> Value:
    return b.atan2(*broadcast_all(b, op.operands, op.output))


@cures(Kernels.selection_of_unknown_rank)
def restate_selected_shape(b: Builder, op: ops.SelectV2) -> Value:
    shape = broadcast_shape(b, op.operands)
    return b.add(ops.Reshape(b.add(op.replaced()), shape))


@cures(Kernels.broadcast_prelu)
def spell_out_prelu(b: Builder, op: ops.Prelu) -> Value:
    from tucano.decompose.activations import prelu_by_selecting

    return prelu_by_selecting(b, op)


@cures(Kernels.floored_floats)
def floor_the_quotient(b: Builder, op: ops.FloorDiv) -> Value:
    return b.floor(op.x / op.y)


@cures(Kernels.empty_segment)
def allow_empty_segments(b: Builder, op: ops.SegmentSum) -> Value:
    count = b.add(ops.Add(b.max(op.ids), b.constant(1), ops.Activation.RELU))
    return b.add(ops.UnsortedSegmentSum(op.x, op.ids, count))


@cures(Kernels.shrunk_stride)
def reset_shrunk_strides(b: Builder, op: ops.StridedSlice) -> Value:
    strides = op.strides.ints or []
    reset = [1 if op.shrink_axis_mask >> i & 1 else stride for i, stride in enumerate(strides)]
    return b.add(op.replaced(strides=b.vector(reset)))


@cures(Xnnpack.end_of_zero)
def keep_empty_slice_from_xnnpack(b: Builder, op: ops.StridedSlice) -> Value:
    """XNNPACK leaves a stride of 2 to the kernel, and the slice is as empty with it."""
    strides = list(op.strides.ints or [])
    for i in zero_ends(op):
        strides[i] = 2
    return b.add(op.replaced(strides=b.vector(strides)))


@cures(Xnnpack.overflowing_bias, quantized=True)
def store_weights_as_int8(b: Builder, op: ops.FullyConnected) -> Value | None:
    from tucano.passes.legalize.fallbacks.weights import recoded

    if op.weights.constant is None:
        return None
    weights = recoded(op.weights, DType.INT8, op.weights.type.quantization)
    return b.add(op.replaced(weights=weights), op.output.type)


@cures(Kernels.reversed_before_empty_axis)
def reverse_by_slicing(b: Builder, op: ops.Reverse) -> Value:
    return reversed_by_slice(op)


def reversed_by_slice(op: ops.Reverse) -> Value:
    """The result of a reversal along constant axes, as a slice with strides of -1."""
    rank = op.x.rank
    axes = {normalize_axis(axis, rank) for axis in op.axes.ints or ()}
    return op.x[tuple(slice(None, None, -1 if axis in axes else None) for axis in range(rank))]


@cures(Kernels.merged_directions)
def merge_outputs_apart(b: Builder, op: ops.BidirectionalSequenceLstm) -> Value:
    return b.concat(b.add_all(op.replaced(merge_outputs=False)), 2)


@cures(Kernels.top_index_type)
def cast_top_indices(b: Builder, op: ops.TopK) -> list[Value]:
    values, indices = b.add_all(op.replaced(index_type=DType.INT32))
    return [values, b.cast(indices, op.index_type)]


@cures(Kernels.extreme_of_nothing)
def extreme_of_nothing(b: Builder, op: ops.ReduceMax | ops.ReduceMin) -> Value:
    extreme = -math.inf if isinstance(op, ops.ReduceMax) else math.inf
    return b.full_like(b.sum(op.x, op.axes, op.keep_dims), extreme)


def _empty_like(b: Builder, x: Value) -> Value | None:
    shape = x.type.static_shape
    if x.constant is not None or shape is None or 0 not in shape:
        return None
    return b.constant(SplatTensor(x.dtype, shape, b"" if x.dtype is DType.STRING else 0))


@cures(Kernels.empty_tensor)
def skip_empty_tensors(b: Builder, op: Op) -> Value | list[Value] | None:
    if op.effect:
        return None
    if all(results := [_empty_like(b, y) or _filled(b, op, y) for y in op.outputs]):
        return [y for y in results if y]
    if isinstance(op, ops.Concatenation):
        xs = [x for x in op.xs if x.type.shape is None or x.shape[op.axis] != 0]
        return b.concat(xs, op.axis) if 0 < len(xs) < len(op.xs) else None
    known = {i: empty for i, x in enumerate(op.inputs) if x and (empty := _empty_like(b, x))}
    return b.add_all(with_operands(op, known)) if known else None


def _filled(b: Builder, op: Op, y: Value) -> Value | None:
    """An empty result whose open sizes are those of operands."""
    places = {d: (x, i) for x in op.operands for i, d in enumerate(x.type.shape or ())}
    shape = y.type.shape or ()
    if isinstance(op, ops.Fill | ops.Cast | ops.BroadcastTo | ops.Tile):
        return None  # they run, and an older target makes its FILL of them
    if 0 not in shape or any(isinstance(d, Symbol) and d not in places for d in shape):
        return None
    sizes = [d if isinstance(d, int) else b.dim(*places[d]) for d in shape]
    return b.fill(sizes, b.constant(b"" if y.dtype is DType.STRING else 0, y.dtype))


@cures(Xnnpack.reciprocal_root_of_zero)
def keep_infinity_at_zero(b: Builder, op: ops.Rsqrt) -> Value:
    return b.pow(op.x, -0.5)


@cures(Kernels.fractional_steps)
def multiply_steps(b: Builder, op: ops.Range) -> Value:
    return range_by_products(b, op)


def range_by_products(b: Builder, op: ops.Range) -> Value:
    """As TensorFlow computes a range of floats."""
    start, limit, delta = (b.reshape(bound, []) for bound in op.operands)
    count = b.cast(b.ceil(b.abs((limit - start) / delta)), DType.INT32)
    return start + b.cast(b.range(count), start.dtype) * delta


@cures(Kernels.nan_in_extremum)
def propagate_nan(b: Builder, op: ops.Extremum) -> Value | None:
    """A constant goes first, so that a NaN comes second."""
    if op.x.constant is not None or op.y.constant is None:
        return None
    return b.add(op.replaced(x=op.y, y=op.x), op.output.type)


CURES = [
    skip_empty_tensors, split_instead_of_unpacking, spell_out_prelu, floor_the_quotient,
    allow_empty_segments, reverse_by_slicing, merge_outputs_apart, extreme_of_nothing,
    restate_selected_shape, multiply_steps, add_required_bias, drop_identity,
    reverse_adjacent_axes, broadcast_operands, reset_shrunk_strides,
    keep_empty_slice_from_xnnpack, cast_top_indices, store_weights_as_int8,
]  # fmt: skip
# The optimizer would undo these.
LAST_CURES = [propagate_nan, keep_infinity_at_zero]
