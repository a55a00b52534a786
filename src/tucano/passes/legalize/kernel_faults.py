"""Works round operands that kernels refuse, and results in which they differ from TensorFlow."""

from __future__ import annotations

import math

from tucano import ops
from tucano.ir import DType, Op, SplatTensor, Symbol, Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder
from tucano.rewrite import rule
from tucano.rewrite.axes import runs
from tucano.rewrite.bounds import has_epsilon
from tucano.rewrite.operands import broadcast_all, broadcast_shape, with_operands
from tucano.targets.kernels import kernel_of, lacking_dtype

# A short axis holds coordinates, of which there may be no rows; a long one holds time steps.
_MOST_COORDINATES = 8


@rule
def add_required_bias(b: Builder, conv: ops.Conv2D | ops.DepthwiseConv2D) -> Value | None:
    """The writer stores the zeros where it knows how many."""
    if conv.bias is not None or isinstance(conv.channels, int):
        return None
    channels = b.shape_of(conv.weights)[conv.layout.output_axis]
    return b.add(conv.replaced(bias=b.fill([channels], 0, conv.x.dtype)))


@rule
def drop_identity(
    b: Builder, op: ops.Transpose | ops.Padder | ops.Slice | ops.AddN
) -> Value | None:
    """Kernels leave a scalar unwritten or refuse it, and refuse a sum of one term."""
    idle = len(op.inputs) == 1 if isinstance(op, ops.AddN) else op.x.type.shape == ()
    return op.data if idle else None


@rule
def reverse_adjacent_axes(b: Builder, op: ops.Reverse) -> Value | None:
    x, count = op.x, op.axes.type.static_shape
    if count == (1,):
        return None
    if (listed := op.axes.ints) is None or x.type.shape is None:
        for i in range(count[0] if count else 0):
            x = b.add(ops.Reverse(x, op.axes[i : i + 1]))
        return x if count else None
    axes = sorted(normalize_axis(axis, x.rank) for axis in listed)
    groups = runs([axis - i for i, axis in enumerate(axes)])
    if len(groups) == 1 and axes == listed:
        return None
    for group in groups:
        x = b.reverse(x, *(axes[i] for i in group))
    return x


@rule
def split_instead_of_unpacking(b: Builder, op: ops.Unpack) -> list[Value] | None:
    """UNPACK fails on an empty tensor."""
    x = op.x
    may_be_empty = x.type.shape and not x.type.static_shape and op.num <= _MOST_COORDINATES
    if not may_be_empty and lacking_dtype(op) is not DType.INT64:
        return None
    return [b.squeeze(part, op.axis) for part in b.split(x, op.num, op.axis)]


@rule
def broadcast_operands(b: Builder, op: ops.Atan2) -> Value | None:
    first, second = op.x.producer, op.y.producer
    both = isinstance(first, ops.BroadcastTo) and isinstance(second, ops.BroadcastTo)
    if op.x.type.shape == op.y.type.shape and (op.x.type.shape is not None or both):
        return None
    return b.atan2(*broadcast_all(b, op.operands, op.output))


@rule
def restate_selected_shape(b: Builder, op: ops.SelectV2) -> Value | None:
    """Given single elements, the kernel keeps the shape in the file, which for any rank is []."""
    if op.output.type.shape is not None:
        return None
    if all(isinstance(user, ops.Reshape) and user.x is op.output for user in op.output.users):
        return None
    shape = broadcast_shape(b, op.operands)
    return b.add(ops.Reshape(b.add(op.replaced()), shape))


@rule
def spell_out_prelu(b: Builder, op: ops.Prelu) -> Value | None:
    """The kernel broadcasts only the slope."""
    if op.x.type.shape is None or op.x.shape == op.output.type.shape:
        return None
    return b.select(op.x >= 0, op.x, op.x * op.y)


@rule
def floor_the_quotient(b: Builder, op: ops.FloorDiv) -> Value | None:
    """The kernel fails on a zero, and divides in float64, so that 21 // 0.1 is 209 and not 210."""
    if not op.x.dtype.is_float or abs(math.frexp(op.y.uniform or 0)[0]) == 0.5:
        return None
    return b.floor(op.x / op.y)


@rule
def allow_empty_segments(b: Builder, op: ops.SegmentSum) -> Value | None:
    """The kernel fails on ids that skip a value."""
    ids = op.ids.ints
    if ids and len(set(ids)) == ids[-1] + 1 and not lacking_dtype(op):
        return None
    count = b.add(ops.Add(b.max(op.ids), b.constant(1), ops.Activation.RELU))
    return b.add(ops.UnsortedSegmentSum(op.x, op.ids, count))


@rule
def avoid_faulty_strides(b: Builder, op: ops.StridedSlice) -> Value | None:
    """A shrunk axis with a negative stride reads garbage.

    XNNPACK reads an end of 0 as no end, but leaves strides other than 1 to the kernel.
    """
    strides, ends = op.strides.ints or [], op.end.ints
    unused = op.end_mask | op.ellipsis_mask | op.new_axis_mask
    safe = list(strides)
    for i, stride in enumerate(strides):
        if op.shrink_axis_mask >> i & 1:
            safe[i] = 1
        elif stride == 1 and ends and ends[i] == 0 and not (unused >> i & 1 or op.offset):
            safe[i] = 2
    return None if safe == strides else b.add(op.replaced(strides=b.vector(safe)))


@rule
def reverse_by_slicing(b: Builder, op: ops.Reverse) -> Value | None:
    """The kernel crashes if an axis after the reversed ones is empty."""
    if not op.axes.ints or not (shape := op.x.type.shape):
        return None
    axes = {normalize_axis(axis, len(shape)) for axis in op.axes.ints}
    if not any(isinstance(shape[i], Symbol) for i in {*range(min(axes), len(shape))} - axes):
        return None
    return op.x[tuple(slice(None, None, -1 if i in axes else None) for i in range(len(shape)))]


@rule
def merge_outputs_apart(b: Builder, op: ops.BidirectionalSequenceLstm) -> Value | None:
    """The kernel writes merged batch-major results to the wrong places."""
    if op.time_major or not op.merge_outputs:
        return None
    return b.concat(b.add_all(op.replaced(merge_outputs=False)), 2)


@rule
def cast_top_indices(b: Builder, op: ops.TopK) -> list[Value] | None:
    if op.index_type in (DType.INT32, DType.INT16):
        return None
    values, indices = b.add_all(op.replaced(index_type=DType.INT32))
    return [values, b.cast(indices, op.index_type)]


@rule
def extreme_of_nothing(b: Builder, op: ops.ReduceMax | ops.ReduceMin) -> Value | None:
    """The kernel gives the largest finite number, where TensorFlow gives infinity."""
    if not op.x.dtype.is_float or 0 not in (op.x.type.shape or ()):
        return None
    extreme = -math.inf if isinstance(op, ops.ReduceMax) else math.inf
    return b.full_like(b.sum(op.x, op.axes, op.keep_dims), extreme)


def _empty_like(b: Builder, x: Value) -> Value | None:
    shape = x.type.static_shape
    if x.constant is not None or shape is None or 0 not in shape:
        return None
    return b.constant(SplatTensor(x.dtype, shape, b"" if x.dtype is DType.STRING else 0))


@rule
def skip_empty_tensors(b: Builder, op: Op) -> Value | list[Value] | None:
    """Many kernels fail on them."""
    for x in (*op.inputs, *op.outputs):
        if x is not None and x.type.shape and 0 in x.type.shape:
            break
    else:
        return None
    if kernel_of(op) is None or op.effect:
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


@rule
def keep_infinity_at_zero(b: Builder, op: ops.Rsqrt) -> Value | None:
    """XNNPACK's RSQRT gives NaN there."""
    return None if has_epsilon(op.x) else b.pow(op.x, -0.5)


@rule
def multiply_steps(b: Builder, op: ops.Range) -> Value | None:
    """The kernel adds step to step, so that a long range of fractions drifts."""
    if not op.output.dtype.is_float or (op.delta.uniform or 0.5) % 1 == 0:
        return None
    return range_by_products(b, op)


def range_by_products(b: Builder, op: ops.Range) -> Value:
    """As TensorFlow computes a range of floats."""
    start, limit, delta = (b.reshape(bound, []) for bound in op.operands)
    count = b.cast(b.ceil(b.abs((limit - start) / delta)), DType.INT32)
    return start + b.cast(b.range(count), start.dtype) * delta


@rule
def propagate_nan(b: Builder, op: ops.Extremum) -> Value | None:
    """The kernel gives its second operand when one of them is NaN."""
    if op.x.constant is not None or op.y.constant is None or not op.x.dtype.is_float:
        return None
    return b.add(op.replaced(x=op.y, y=op.x), op.output.type)


# No working .tflite needs these, unless the optimizer has changed it.
ALWAYS = [
    add_required_bias, drop_identity, reverse_adjacent_axes, broadcast_operands,
    avoid_faulty_strides, cast_top_indices,
]  # fmt: skip
# These give TensorFlow's results, where a kernel differs or fails for some inputs.
LIKE_TENSORFLOW = [
    skip_empty_tensors, split_instead_of_unpacking, spell_out_prelu, floor_the_quotient,
    allow_empty_segments, reverse_by_slicing, merge_outputs_apart, extreme_of_nothing,
    restate_selected_shape, multiply_steps,
]  # fmt: skip
