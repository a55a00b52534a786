"""NumPy's functions on shapes and indices, as far as `keras.ops` and TensorFlow agree on them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD, conformed, misfit
from tucano.frontends.keras.arguments import Steps, axis_list, flattened_without, numbers
from tucano.frontends.keras.promotion import integers, promoted, tensor
from tucano.ir import DType, Value
from tucano.ir.dims import normalize_axis
from tucano.lib import axes
from tucano.lib.sizes import as_size, static_size
from tucano.lib.sorting import top_k
from tucano.ops import Builder


def get_item(b: Builder, x: Value, key: Any) -> Value:
    def item(part: Any) -> Any:
        if isinstance(part, dict) and part.keys() >= {"start", "stop", "step"}:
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


def transpose(b: Builder, x: Value, axes: Sequence[int] | None = None) -> Value:
    return b.transpose(x, range(x.rank)[::-1] if axes is None else list(axes))


def squeeze(b: Builder, x: Value, axis: Any = None) -> Value:
    named = [] if axis is None else axis_list(x, axis)
    return b.squeeze(x, *named) if named else axes.squeeze_all(b, x)


def expand_dims(b: Builder, x: Value, axis: Any) -> Value:
    new = axis_list(x, axis)
    return b.expand_dims(x, *sorted(normalize_axis(a, x.rank + len(new)) for a in new))


def concatenate(b: Builder, xs: Sequence[Any], axis: int = 0) -> Value:
    if not (parts := promoted(b, *xs)):
        raise misfit("it has no inputs")
    return b.concat(parts, normalize_axis(axis, parts[0].rank))


def stack(b: Builder, xs: Sequence[Any], axis: int = 0) -> Value:
    return b.stack(promoted(b, *xs), axis)


def unstack(b: Builder, x: Value, num: int | None = None, axis: int = 0) -> list[Value]:
    if num is None:
        return b.unstack(x, normalize_axis(axis, x.rank))
    return b.add_all(ops.Unpack(x, num, axis)) if num else []


def split(b: Builder, x: Value, parts: Any, axis: int = 0) -> list[Value]:
    """Into that many parts, or parts of those sizes."""
    if isinstance(parts, int):
        return b.split(x, parts, axis)
    sizes = integers(b, parts)
    count = static_size(sizes, 0, "the number of parts")
    return [x] if count == 1 else b.add_all(ops.SplitV(x, sizes, b.constant(axis), count))


def split_at(b: Builder, x: Value, indices_or_sections: Steps, axis: int = 0) -> list[Value]:
    places = indices_or_sections
    if isinstance(places, int):
        return split(b, x, places, axis)
    bounds, before = [None, *places, None], [slice(None)] * normalize_axis(axis, x.rank)
    return [x[*before, start:stop] for start, stop in itertools.pairwise(bounds)]


def repeat(b: Builder, x: Value, repeats: Any, axis: int | None = None) -> Value:
    x, axis = flattened_without(b, x, axis)
    if not isinstance(repeats, Value) and numbers("repeats", repeats).size > 1:
        if min(repeats := conformed("repeats", repeats, list[int])) < 0:
            raise misfit(f"it cannot repeat {repeats!r:.60} times")
        return b.gather(x, np.repeat(np.arange(len(repeats)), repeats), axis)
    return axes.repeat_elements(b, x, axis, as_size(b, integers(b, repeats)))


def pad(b: Builder, x: Value, amounts: Any, mode: str = "constant", filler: Any = None) -> Value:
    pairs = integers(b, amounts)
    pairs = b.broadcast_to(pairs, [x.rank, 2]) if pairs.constant is not None else pairs
    if conformed("mode", mode.lower(), Literal["constant", "reflect", "symmetric"]) != "constant":
        return b.add(ops.MirrorPad(x, pairs, ops.MirrorMode[mode.upper()]))
    if filler is None or (value := tensor(b, filler, x.dtype)).uniform == 0:
        return b.add(ops.Pad(x, pairs))
    return b.add(ops.PadV2(x, pairs, value))


def roll(b: Builder, x: Value, shift: Any, axis: Any = None) -> Value:
    if axis is None:
        return b.reshape(roll(b, b.reshape(x, [-1]), shift, 0), b.dims(x))
    named = axis_list(x, axis)
    return axes.roll(b, x, b.broadcast_to(integers(b, shift), [len(named)]), b.vector(named))


def where(b: Builder, condition: Any, x: Any, y: Any) -> Value:
    return b.select(tensor(b, condition, DType.BOOL), *promoted(b, x, y))


def one_hot(b: Builder, ids: Value, depth: Any, axis: int, on: Value, off: Value) -> Value:
    axis = normalize_axis(axis, ids.rank + 1)
    ids = ids if ids.dtype is DType.INT64 else b.cast(ids, DType.INT32)
    return b.add(ops.OneHot(ids, integers(b, depth), on, off, axis))


def sort(b: Builder, x: Value, axis: int | None = -1, descending: bool = False) -> list[Value]:
    """The values, and where they came from."""
    x, axis = flattened_without(b, x, axis)
    return top_k(b, x, b.dim(x, axis), axis, greatest=descending)
