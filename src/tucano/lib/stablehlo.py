"""The general pad, convolution, window reduction, gather, scatter and random bits of StableHLO.

Most arguments have the names of its attributes. Its dot product is `einsum.dot_general`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.ir import DType, Value
from tucano.lib import bitwise, philox, threefry
from tucano.lib.axes import dilate
from tucano.lib.convolution import convolve
from tucano.lib.scatter import overwrite_rows
from tucano.lib.windows import Sliding
from tucano.ops import Builder, Size
from tucano.ops.stablehlo import windows_last

# The one op of a region, which says how two elements become one.
Combiner: TypeAlias = type[ops.StableHloElementwise]


class _Builtins(NamedTuple):
    on_numbers: type[ops.Binary]
    on_bools: type[ops.Binary]
    on_axes: type[ops.Reduction]
    on_segments: type[ops.UnsortedSegment]


_BUILTINS: dict[Combiner, _Builtins] = {
    ops.StableHloAdd: _Builtins(ops.Add, ops.LogicalOr, ops.Sum, ops.UnsortedSegmentSum),
    ops.StableHloMultiply: _Builtins(
        ops.Mul, ops.LogicalAnd, ops.ReduceProd, ops.UnsortedSegmentProd
    ),
    ops.StableHloMaximum: _Builtins(
        ops.Maximum, ops.LogicalOr, ops.ReduceMax, ops.UnsortedSegmentMax
    ),
    ops.StableHloMinimum: _Builtins(
        ops.Minimum, ops.LogicalAnd, ops.ReduceMin, ops.UnsortedSegmentMin
    ),
}


def combine(b: Builder, combiner: Combiner, x: Value, y: Value) -> Value:
    """An element-wise StableHLO op, by ordinary builtins."""
    if combiner is ops.StableHloShiftLeft:
        return bitwise.left_shift(b, x, y)
    if combiner is ops.StableHloAnd:
        return x & y if x.dtype is DType.BOOL else bitwise.bitwise_and(b, x, y)
    builtins = _BUILTINS[combiner]
    kind = builtins.on_bools if x.dtype is DType.BOOL else builtins.on_numbers
    return b.add(kind(x, y))


def _reducible(combiner: Combiner, dtype: DType) -> Combiner:
    """One that builtins can reduce by. Bools are reduced as the numbers 0 and 1."""
    if dtype is DType.BOOL:
        is_any = combiner in (ops.StableHloAdd, ops.StableHloMaximum)
        return ops.StableHloMaximum if is_any else ops.StableHloMinimum
    if combiner not in _BUILTINS:
        raise UnsupportedError(f"no op can reduce by {combiner.builtin}")
    return combiner


def _as_number(b: Builder, x: Value) -> Value:
    return b.cast(x, DType.INT32) if x.dtype is DType.BOOL else x


def _permuted(b: Builder, x: Value, order: Sequence[int]) -> Value:
    if sorted(order) != list(range(x.rank)):
        raise InvalidModelError(f"the dimension numbers {list(order)} do not fit {x.type}")
    return b.transpose(x, order)


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def pad(
    b: Builder,
    x: Value,
    filler: Value | None,
    low: Sequence[int],
    high: Sequence[int],
    interior: Sequence[int],
) -> Value:
    """Zeros, or a scalar filler, around and between the elements. A negative edge crops."""
    if {len(low), len(high), len(interior)} != {x.rank}:
        raise InvalidModelError(f"the paddings {[low, high, interior]} do not fit {x.type}")
    edges = list(zip(low, high, strict=True))
    x = dilate(b, x, [between + 1 for between in interior], filler)
    x = b.pad(x, [(max(before, 0), max(after, 0)) for before, after in edges], filler)
    crops = [slice(max(-before, 0) or None, min(after, 0) or None) for before, after in edges]
    return x[tuple(crops)]


def dynamic_slice(b: Builder, x: Value, start: Value, sizes: Value) -> Value:
    """The start is clamped so that the slice fits."""
    last = b.cast(b.shape_of(x), sizes.dtype) - sizes
    return b.slice(x, b.clip(start, 0, last), sizes)


def convolution(
    b: Builder,
    x: Value,
    weights: Value,
    *,
    input_axes: Sequence[int],
    kernel_axes: Sequence[int],
    output_axes: Sequence[int],
    window_strides: Sequence[int],
    padding: Sequence[int],
    lhs_dilation: Sequence[int],
    rhs_dilation: Sequence[int],
) -> Value:
    """In any layout. If `x` has more features than the kernel takes, they are in groups.

    The input's and the output's axes are listed as batch, spatial, feature; the kernel's as
    spatial, input, output. `padding` has before and after for each spatial axis in turn.
    """
    if not 3 <= x.rank <= 5:
        raise UnsupportedError("it does not have one to three spatial axes")
    lengths = {len(window_strides), len(padding) / 2, len(lhs_dilation), len(rhs_dilation)}
    if lengths != {x.rank - 2}:
        raise InvalidModelError(f"the window does not fit {x.type}")
    x, weights = _permuted(b, x, input_axes), _permuted(b, weights, kernel_axes)
    interior = [rate - 1 for rate in lhs_dilation]
    x = pad(b, x, None, [0, *padding[::2], 0], [0, *padding[1::2], 0], [0, *interior, 0])
    y = convolve(b, x, weights, Sliding(window_strides, dilations=rhs_dilation))
    return _permuted(b, y, _inverse(output_axes))


def reduce_window(
    b: Builder,
    x: Value,
    initial: Value,
    combiner: Combiner,
    window_dimensions: Sequence[Size],
    window_strides: Sequence[Size],
    window_dilations: Sequence[Size],
) -> Value:
    """Each window that lies inside `x`, combined with the scalar `initial`. Call `pad` first."""
    dtype = x.dtype
    combiner, x = _reducible(combiner, dtype), _as_number(b, x)
    window = zip(window_dimensions, window_strides, window_dilations, strict=True)
    # One axis at a time: gather the windows along it, and reduce them.
    for axis, (extent, stride, rate) in enumerate(window):
        if extent != 1 or stride != 1:
            room = b.maximum(b.scalar(b.dim(x, axis) - (extent - 1) * rate), 0)
            starts = b.expand_dims(b.range(room, 0, stride), 1)
            windows = b.gather(x, starts + b.range(extent) * rate, axis)
            x = b.add(_BUILTINS[combiner].on_axes(windows, b.vector([axis + 1])))
    return b.cast(combine(b, combiner, x, _as_number(b, initial)), dtype)


def _index_vectors(b: Builder, indices: Value, index_vector_dim: int) -> Value:
    """Along the last axis, in a signed type that holds both them and any size."""
    fits_int32 = indices.dtype.limits[1] <= DType.INT32.limits[1]
    indices = b.cast(indices, DType.INT32 if fits_int32 else DType.INT64)
    if index_vector_dim == indices.rank:
        return indices[..., None]
    return b.move_axis(indices, index_vector_dim, -1)


def gather(
    b: Builder,
    x: Value,
    indices: Value,
    slice_sizes: Sequence[int],
    *,
    offset_dims: Sequence[int],
    collapsed_slice_dims: Sequence[int],
    start_index_map: Sequence[int],
    index_vector_dim: int,
    operand_batching_dims: Sequence[int] = (),
    start_indices_batching_dims: Sequence[int] = (),
) -> Value:
    """A slice at each index vector, which is clamped so that the slice fits."""
    dropped = [*collapsed_slice_dims, *operand_batching_dims]
    if not len(slice_sizes) == len(offset_dims) + len(dropped) == x.rank:
        raise InvalidModelError(f"blocks of {list(slice_sizes)} do not fit {x.type}")
    starts = _index_vectors(b, indices, index_vector_dim)
    batch = b.dims(starts)[:-1]
    for given in start_indices_batching_dims:  # each is one more coordinate, which counts along it
        axis = given - 1 if given > index_vector_dim else given
        ramp = b.reshape(b.range(batch[axis]), [-1] + [1] * (len(batch) - axis))
        starts = b.concat([starts, b.broadcast_to(b.cast(ramp, starts.dtype), [*batch, 1])], -1)

    # The indexed axes go first, and the others are cut to the slice.
    indexed = [*start_index_map, *operand_batching_dims]
    order = indexed + [axis for axis in range(x.rank) if axis not in indexed]
    x = _permuted(b, x, order)
    ends = [
        None if axis in indexed or size == slice_sizes[axis] else slice_sizes[axis]
        for axis, size in zip(order, x.shape, strict=True)
    ]
    x = x[tuple(slice(end) for end in ends)]

    slices = _slices_at(b, x, starts, batch, [slice_sizes[axis] for axis in indexed])
    kept = [axis for axis in order if axis not in dropped]
    slices = b.reshape(slices, [*batch, *(slice_sizes[axis] for axis in kept)])
    places = [offset_dims[sorted(kept).index(axis)] for axis in kept]
    return _permuted(b, slices, _inverse(windows_last(slices.rank, places)))


def _slices_at(
    b: Builder, x: Value, starts: Value, batch: Sequence[Size], extents: Sequence[int]
) -> Value:
    """Slices of these extents along the leading axes, at the clamped starts."""
    depth = len(extents)
    if not depth:
        return b.broadcast_to(x, [*batch, *b.dims(x)])
    limits = b.vector([b.dim(x, axis) - extent for axis, extent in enumerate(extents)])
    corners = b.cast(b.clip(starts, 0, b.cast(limits, starts.dtype)), DType.INT32)
    coordinates = b.reshape(corners, [*batch, *[1] * depth, depth])
    for axis, extent in enumerate(extents):
        if extent != 1:
            steps = b.reshape(b.range(extent), [extent] + [1] * (depth - axis))
            coordinates += steps * np.eye(depth, dtype=np.int32)[axis]
    return b.add(ops.GatherNd(x, coordinates))


def scatter(
    b: Builder,
    x: Value,
    indices: Value,
    updates: Value,
    combiner: Combiner | None,
    *,
    update_window_dims: Sequence[int],
    inserted_window_dims: Sequence[int],
    scatter_dims_to_operand_dims: Sequence[int],
    index_vector_dim: int,
) -> Value:
    """`x`, combined with a window of `updates` at each index vector. What is outside is dropped.

    Without a combiner, updates replace, and the last one wins.
    """
    shape, order = b.dims(updates), windows_last(updates.rank, update_window_dims)
    batch = [shape[axis] for axis in order if axis not in update_window_dims]
    window = [shape[axis] for axis in update_window_dims]
    for axis in inserted_window_dims:
        window.insert(axis, 1)
    components = b.unstack(_index_vectors(b, indices, index_vector_dim), -1)
    starts = dict(zip(scatter_dims_to_operand_dims, components, strict=True))
    positions = b.broadcast_to(_window_positions(b, x, starts, window), [*batch, *window])
    positions = b.transpose(b.reshape(positions, [shape[axis] for axis in order]), _inverse(order))

    positions, old, new = (b.reshape(tensor, [-1]) for tensor in (positions, x, updates))
    if combiner is None:
        return b.reshape(overwrite_rows(b, old, positions, new), b.dims(x))
    count = b.scalar(b.dim(old, 0))
    ids = b.concat([b.range(count), positions])
    reduce = _BUILTINS[_reducible(combiner, x.dtype)].on_segments
    combined = b.add(reduce(_as_number(b, b.concat([old, new])), ids, count))
    return b.reshape(b.cast(combined, x.dtype), b.dims(x))


def _window_positions(
    b: Builder, x: Value, starts: dict[int, Value], window: Sequence[Size]
) -> Value:
    """Where each element of each window lies in the flattened `x`, or -1 outside it, as int32.

    It broadcasts to the batch of starts and then the window.
    """
    # A position that wraps round is outside, and is masked.
    dtype = next((start.dtype for start in starts.values()), DType.INT32)
    flat, inside = b.constant(0, dtype), b.constant(True)
    for axis, (extent, size) in enumerate(zip(window, b.dims(x), strict=True)):
        offsets = b.cast(b.range(extent), dtype)
        along = b.expand_dims(offsets, *[-1] * (len(window) - 1 - axis))
        if axis in starts:
            along = b.expand_dims(starts[axis], *[-1] * len(window)) + along
        limit = b.cast(b.scalar(size), dtype)
        flat = flat * limit + along
        inside = inside & (along >= 0) & (along < limit)
    return b.cast(b.select(inside, flat, -1), DType.INT32)


def rng_bit_generator(
    b: Builder, state: Value, shape: Sequence[int], dtype: DType, *, by_threefry: bool
) -> tuple[Value, Value]:
    """The next state, and random integers of 32 or 64 bits, by Threefry or else by Philox.

    The state is a vector of uint64: the key, the counter, and perhaps the counter's upper half.
    """
    if state.type.shape not in ((2,), (3,)):
        raise UnsupportedError(f"the state of a random generator is {state.type}")
    key, counter, *upper = b.unstack(state)
    count = math.prod(shape) * dtype.bits // 32
    if by_threefry:
        blocks = -(-count // 2)
        words = threefry.random_words(b, key, counter, b.range(blocks))
    else:
        blocks = -(-count // 4)
        # Without an upper half, the key stands in for it.
        whole = b.stack([counter, upper[0] if upper else key])
        words = philox.random_words(b, key, whole, b.range(blocks))
    words = b.reshape(words, [-1])[:count]
    if dtype.bits == 64:
        words = b.reshape(words, [-1, 2])
    bits = b.reshape(bitwise.bitcast(b, words, dtype), shape)
    return b.stack([key, counter + blocks, *upper]), bits
