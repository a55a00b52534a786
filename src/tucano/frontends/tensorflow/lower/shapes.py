"""Ops that read shapes, make tensors of a shape, or rearrange axes."""

from __future__ import annotations

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.ir import DType, Value
from tucano.ir.dims import open_dims, same_shape
from tucano.lib.arithmetic import conjugate, zero_of
from tucano.lib.axes import along_axis, ranked, squeeze_all
from tucano.lib.sizes import static_size
from tucano.ops import Builder


@lowers("Shape")
def shape(b: Builder, x: Value, *, out_type: DType) -> Value:
    return b.add(ops.ShapeOf(x, out_type))


@lowers("ShapeN")
def shape_n(b: Builder, xs: list[Value], *, out_type: DType) -> list[Value]:
    return [shape(b, x, out_type=out_type) for x in xs]


@lowers("Size")
def size(b: Builder, x: Value, *, out_type: DType) -> Value:
    return b.add(ops.ReduceProd(shape(b, x, out_type=out_type), b.vector([0])))


@lowers("Rank")
def rank(b: Builder, x: Value) -> Value:
    return b.add(ops.Rank(x)) if x.type.shape is None else b.constant(x.rank)


@lowers("EnsureShape")
def ensure_shape(b: Builder, x: Value, *, shape: tuple[int, ...] | None) -> Value:
    if shape is None:
        return x
    x = ranked(b, x, len(shape))
    known = same_shape(x.shape, open_dims(shape))
    if known == x.shape:
        return x
    return b.reshape(x, [d if isinstance(d, int) else b.dim(x, i) for i, d in enumerate(known)])


@lowers("Reshape")
def reshape(b: Builder, x: Value, sizes: Value) -> Value:
    # Old graphs give a vector's length as a scalar.
    return b.reshape(x, b.reshape(sizes, [1]) if sizes.type.shape == () else sizes)


@lowers("ExpandDims")
def expand_dims(b: Builder, x: Value, axis: Value) -> Value:
    return b.expand_dims(x, axis.ints[0]) if axis.ints else b.add(ops.ExpandDims(x, axis))


@lowers("Squeeze")
def squeeze(b: Builder, x: Value, *, squeeze_dims: list[int]) -> Value:
    return b.squeeze(x, *squeeze_dims) if squeeze_dims else squeeze_all(b, x)


@lowers("Transpose")
def transpose(b: Builder, x: Value, permutation: Value) -> Value:
    general = ops.Transpose(x, permutation)
    if permutation.ints is None:
        return b.add(general)
    general.infer()  # checks the permutation
    return b.transpose(x, permutation.ints)


@decomposes("ConjugateTranspose")
def conjugate_transpose(b: Builder, x: Value, order: Value) -> Value:
    return transpose(b, conjugate(b, x), order)


@decomposes("InvertPermutation")
def invert_permutation(b: Builder, x: Value) -> Value:
    positions = b.cast(b.range(b.dim(x, 0)), x.dtype)
    return b.add(ops.ScatterNd(b.expand_dims(b.cast(x, DType.INT32), 1), positions, b.shape_of(x)))


@lowers("ZerosLike")
def zeros_like(b: Builder, x: Value) -> Value:
    if x.type.static_shape is None and x.dtype in (DType.FLOAT32, DType.INT32, DType.INT64):
        return b.add(ops.ZerosLike(x))
    return b.full_like(x, zero_of(x.dtype))


@lowers("OnesLike")
def ones_like(b: Builder, x: Value) -> Value:
    return b.full_like(x, 1)


@lowers("Empty")
def empty(b: Builder, sizes: Value, *, dtype: DType) -> Value:
    return b.fill(sizes, zero_of(dtype), dtype)


@decomposes("BroadcastGradientArgs")
def broadcast_gradient_args(b: Builder, x: Value, y: Value) -> list[Value]:
    """For each of two shapes, the axes on which it has size one; none if the shapes are equal."""
    lengths = [static_size(sizes, 0, "the length of a shape") for sizes in (x, y)]
    x, y = (b.pad(s, [(max(lengths) - n, 0)], 1) for s, n in zip((x, y), lengths, strict=True))
    differ = b.any(b.not_equal(x, y)) | (lengths[0] != lengths[1])
    axes = (b.add(ops.Where(b.equal(sizes, 1) & differ)) for sizes in (x, y))
    return [b.cast(b.reshape(found, [-1]), x.dtype) for found in axes]


@decomposes("ConcatOffset")
def concat_offset(b: Builder, axis: Value, shapes: list[Value]) -> list[Value]:
    """Where each operand of a concatenation begins."""
    length = b.dim(shapes[0], 0)
    on_axis = b.cast(b.equal(b.range(length), axis % length), shapes[0].dtype)
    offsets = [b.full_like(shapes[0], 0)]
    for sizes in shapes[:-1]:
        offsets.append(offsets[-1] + sizes * on_axis)
    return offsets


@lowers("ConcatV2")
def concat(b: Builder, xs: list[Value], axis: Value) -> Value:
    known = next((x for x in xs if x.type.shape is not None), xs[0])
    return along_axis(b, known, axis, lambda at: b.concat(xs, at))


@lowers("Concat")
def concat_axis_first(b: Builder, axis: Value, xs: list[Value]) -> Value:
    return concat(b, xs, axis)


@lowers("ParallelConcat")
def parallel_concat(b: Builder, xs: list[Value]) -> Value:
    return b.concat(xs)


@lowers("Pack")
def pack(b: Builder, xs: list[Value], *, axis: int) -> Value:
    return b.stack(xs, axis)


@lowers("Unpack")
def unpack(b: Builder, x: Value, *, num: int, axis: int) -> list[Value]:
    return b.add_all(ops.Unpack(x, num, axis)) if num else []


@lowers("Split")
def split(b: Builder, axis: Value, x: Value, *, num_split: int) -> list[Value]:
    return [x] if num_split == 1 else b.add_all(ops.Split(axis, x, num_split))


@lowers("SplitV")
def split_v(b: Builder, x: Value, sizes: Value, axis: Value, *, num_split: int) -> list[Value]:
    return [x] if num_split == 1 else b.add_all(ops.SplitV(x, sizes, axis, num_split))
