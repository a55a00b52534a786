"""NumPy's functions on shapes and indices, as far as `keras.ops` and TensorFlow agree on them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tucano.errors import UnsupportedError
from tucano.frontends.keras.calls import EXPORT_INSTEAD
from tucano.frontends.keras.functions.promotion import integers, promoted, tensor
from tucano.frontends.tensorflow.lower.registry import tf_op, tf_ops
from tucano.ir import DType, Value
from tucano.ir.dims import normalize_axis
from tucano.lib.sizes import as_size, product
from tucano.ops import Builder


def axis_list(x: Value, axis: Any) -> list[int]:
    return list(range(x.rank)) if axis is None else np.ravel(axis).astype(int).tolist()


def flattened_without(b: Builder, x: Value, axis: int | None) -> tuple[Value, int]:
    """No axis stands for that of the flattened tensor."""
    return (b.reshape(x, [-1]), 0) if axis is None else (x, normalize_axis(axis, x.rank))


def get_item(b: Builder, x: Value, key: Any) -> Value:
    def item(part: Any) -> Any:
        if isinstance(part, dict):
            part = slice(part["start"], part["stop"], part["step"])
        if isinstance(part, slice):
            return slice(*map(item, (part.start, part.stop, part.step)))
        if part is None or part is ... or type(part) is int:
            return part
        index = tensor(b, part)
        if index.rank or not index.dtype.is_integer:
            raise UnsupportedError("a tensor is indexed by an array", EXPORT_INSTEAD)
        return as_size(b, index)

    return b.index(x, tuple(map(item, key if isinstance(key, list) else [key])))


def reshape(b: Builder, x: Value, shape: Any) -> Value:
    return b.reshape(x, integers(b, [shape] if isinstance(shape, int) else shape))


def transpose(b: Builder, x: Value, order: Sequence[int] | None = None) -> Value:
    return b.transpose(x, range(x.rank)[::-1] if order is None else list(order))


def squeeze(b: Builder, x: Value, axis: Any = None) -> Value:
    return tf_op(b, "Squeeze", x, squeeze_dims=[] if axis is None else axis_list(x, axis))


def expand_dims(b: Builder, x: Value, axis: Any) -> Value:
    axes = axis_list(x, axis)
    return b.expand_dims(x, *sorted(normalize_axis(a, x.rank + len(axes)) for a in axes))


def concatenate(b: Builder, xs: Sequence[Any], axis: int = 0) -> Value:
    return tf_op(b, "ConcatV2", promoted(b, *xs), b.constant(axis))


def stack(b: Builder, xs: Sequence[Any], axis: int = 0) -> Value:
    return tf_op(b, "Pack", promoted(b, *xs), axis=axis)


def unstack(b: Builder, x: Value, num: int | None = None, axis: int = 0) -> list[Value]:
    if num is None:
        return b.unstack(x, normalize_axis(axis, x.rank))
    return tf_ops(b, "Unpack", x, num=num, axis=axis)


def split(b: Builder, x: Value, parts: Any, axis: int = 0) -> list[Value]:
    """Into that many parts, or parts of those sizes."""
    if isinstance(parts, int):
        return tf_ops(b, "Split", b.constant(axis), x, num_split=parts)
    sizes = integers(b, parts)
    return tf_ops(b, "SplitV", x, sizes, b.constant(axis), num_split=sizes.shape[0])


def split_at(b: Builder, x: Value, places: Any, axis: int = 0) -> list[Value]:
    if isinstance(places, int):
        return split(b, x, places, axis)
    bounds, before = [None, *map(int, places), None], [slice(None)] * normalize_axis(axis, x.rank)
    return [x[*before, start:stop] for start, stop in itertools.pairwise(bounds)]


def repeat(b: Builder, x: Value, repeats: Any, axis: int | None = None) -> Value:
    x, axis = flattened_without(b, x, axis)
    sizes = b.dims(x)
    if not isinstance(repeats, Value) and np.size(repeats) > 1:
        return b.gather(x, np.repeat(np.arange(len(repeats)), repeats), axis)
    if (count := as_size(b, integers(b, repeats))) == 1:
        return x
    rows = b.reshape(x, [product(sizes[: axis + 1]), 1, product(sizes[axis + 1 :])])
    sizes[axis] *= count
    return b.reshape(b.tile(rows, [1, count, 1]), sizes)


def pad(b: Builder, x: Value, amounts: Any, mode: str = "constant", filler: Any = None) -> Value:
    pairs = integers(b, amounts)
    pairs = b.broadcast_to(pairs, [x.rank, 2]) if pairs.constant is not None else pairs
    if mode.lower() != "constant":
        return tf_op(b, "MirrorPad", x, pairs, mode=mode.upper())
    if filler is None or (value := tensor(b, filler, x.dtype)).uniform == 0:
        return tf_op(b, "Pad", x, pairs)
    return tf_op(b, "PadV2", x, pairs, value)


def roll(b: Builder, x: Value, shift: Any, axis: Any = None) -> Value:
    if axis is None:
        return b.reshape(roll(b, b.reshape(x, [-1]), shift, 0), b.dims(x))
    axes = axis_list(x, axis)
    return tf_op(b, "Roll", x, b.broadcast_to(integers(b, shift), [len(axes)]), b.vector(axes))


def where(b: Builder, condition: Any, x: Any, y: Any) -> Value:
    return b.select(tensor(b, condition, DType.BOOL), *promoted(b, x, y))


def one_hot(b: Builder, ids: Value, depth: Any, axis: int, on: Value, off: Value) -> Value:
    axis = normalize_axis(axis, ids.rank + 1)
    ids = ids if ids.dtype is DType.INT64 else b.cast(ids, DType.INT32)
    return tf_op(b, "OneHot", ids, integers(b, depth), on, off, axis=axis)


def sort(b: Builder, x: Value, axis: int | None = -1, descending: bool = False) -> list[Value]:
    """The values, and where they came from."""
    x, axis = flattened_without(b, x, axis)
    rows = b.move_axis(x, axis, -1)
    if x.dtype.kind in "ub" or (x.dtype.is_integer and x.dtype.bits < 32):  # to be negated
        rows = b.cast(rows, DType.INT32 if x.dtype.bits < 32 else DType.INT64)
    values, places = tf_ops(b, "TopKV2", rows if descending else -rows, b.scalar(b.dim(x, axis)))
    values = b.cast(values if descending else -values, x.dtype)
    return [b.move_axis(y, -1, axis) for y in (values, places)]
