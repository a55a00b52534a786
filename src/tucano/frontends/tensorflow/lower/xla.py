"""XLA's ops in TensorFlow graphs, as `tf.compiler.tf2xla` and older JAX exports write them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.frontends.tensorflow.lower.convolution import spread
from tucano.frontends.tensorflow.lower.einsum import Labels, Term, einsum, sum_of_products
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers, tf_op
from tucano.ir import DType, Value
from tucano.lib.sizes import constant_ints
from tucano.ops import Builder, Size

_FIELD_NUMBERS = range(1, 13)


@cache
def _integer_lists() -> Any:
    """A message class that reads any of XLA's dimension numbers, whose fields are all integers."""
    from google.protobuf import descriptor_pb2, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="integer_lists.proto", syntax="proto3")
    fields = file.message_type.add(name="IntegerLists").field
    for number in _FIELD_NUMBERS:
        fields.add(name=f"f{number}", number=number, type="TYPE_INT64", label="LABEL_REPEATED")
    return message_factory.GetMessages([file])["IntegerLists"]


def _dimension_numbers(serialized: str, *numbers: int) -> list[list[int]]:
    """The fields with these numbers. A single integer that is zero is an empty list."""
    from google.protobuf.message import DecodeError

    try:
        message = _integer_lists().FromString(serialized.encode(errors="surrogateescape"))
    except DecodeError as error:
        raise InvalidModelError("its dimension numbers are damaged") from error
    return [list(getattr(message, f"f{number}")) for number in numbers]


def _permute(b: Builder, x: Value, order: list[int]) -> Value:
    if sorted(order) != list(range(x.rank)):
        raise InvalidModelError(f"the dimension numbers {order} do not fit {x.type}")
    return b.transpose(x, order)


@lowers("XlaDynamicUpdateSlice")
def dynamic_update_slice(b: Builder, x: Value, update: Value, begin: Value) -> Value:
    return b.add(ops.DynamicUpdateSlice(x, update, begin))


@decomposes("XlaDynamicSlice")
def dynamic_slice(b: Builder, x: Value, begin: Value, size: Value) -> Value:
    last = b.cast(b.shape_of(x), size.dtype) - size
    return b.slice(x, b.clip(begin, 0, last), size)


@decomposes("XlaEinsum")
def einsum_of_two(b: Builder, x: Value, y: Value, *, equation: str) -> Value:
    return einsum(b, [x, y], equation=equation)


@decomposes("XlaDot", "XlaDotV2")
def dot(
    b: Builder,
    x: Value,
    y: Value,
    *,
    dimension_numbers: str,
    preferred_element_type: DType | None = None,
) -> Value:
    x_inner, y_inner, x_batch, y_batch = _dimension_numbers(dimension_numbers, 1, 2, 3, 4)
    shared = dict(zip(y_batch + y_inner, x_batch + x_inner, strict=True))
    left: Labels = list(range(x.rank))
    right: Labels = [shared.get(axis, x.rank + axis) for axis in range(y.rank)]
    free = [label for label in left + right if label not in shared.values()]
    x, y = (b.cast(side, preferred_element_type or x.dtype) for side in (x, y))
    return sum_of_products(b, [Term(x, left), Term(y, right)], [*x_batch, *free])


def _pad(b: Builder, x: Value, filler: Value | None, amounts: Sequence[Sequence[int]]) -> Value:
    """For each axis: before, after, and between the elements. A negative amount crops."""
    for axis, (_, _, between) in enumerate(amounts):
        if between:
            x = spread(b, x, axis, between + 1, filler)[*[slice(None)] * axis, :-between]
    x = b.pad(x, [(max(before, 0), max(after, 0)) for before, after, _ in amounts], filler)
    return x[tuple(slice(max(-a, 0) or None, min(z, 0) or None) for a, z, _ in amounts)]


@decomposes("XlaPad")
def pad(b: Builder, x: Value, filler: Value, *amounts: Value) -> Value:
    known = [constant_ints(amount, "the padding") for amount in amounts]
    if {len(side) for side in known} != {x.rank}:
        raise InvalidModelError(f"the paddings {known} do not fit {x.type}")
    return _pad(b, x, filler, list(zip(*known, strict=True)))


@decomposes("XlaConv", "XlaConvV2")
def conv(
    b: Builder,
    x: Value,
    weights: Value,
    *geometry: Value,
    dimension_numbers: str,
    preferred_element_type: DType | None = None,
    batch_group_count: int = 1,
) -> Value:
    if batch_group_count != 1 or not 3 <= x.rank <= 5:
        raise UnsupportedError("it has batch groups, or not one to three spatial axes")
    strides, pads, gaps, dilations = (constant_ints(v, "the window") for v in geometry[:4])
    if {len(strides), len(pads) / 2, len(gaps), len(dilations)} != {x.rank - 2}:
        raise InvalidModelError(f"the window does not fit {x.type}")
    orders = []
    for fields in (7, 11, 8), (6, 3, 4), (9, 12, 10):  # input, filter and result, channels last
        numbers = _dimension_numbers(dimension_numbers, *fields)
        orders.append([axis for axes in numbers for axis in axes or [0]])
    dtype = preferred_element_type or x.dtype
    x, weights = (
        _permute(b, b.cast(v, dtype), o) for v, o in ((x, orders[0]), (weights, orders[1]))
    )
    spatial = zip(pads[::2], pads[1::2], (gap - 1 for gap in gaps), strict=True)
    x = _pad(b, x, None, [(0, 0, 0), *spatial, (0, 0, 0)])

    extra = [1] * (x.rank == 3)
    x, weights = b.expand_dims(x, *extra), b.expand_dims(weights, *[0] * len(extra))
    window = {"strides": [1, *extra, *strides, 1], "dilations": [1, *extra, *dilations, 1]}
    y = b.squeeze(tf_op(b, "Conv", x, weights, padding="VALID", **window), *extra)
    return _permute(b, y, np.argsort(orders[2]).tolist())


@decomposes("XlaGather")
def gather(b: Builder, x: Value, starts: Value, sizes: Value, *, dimension_numbers: str) -> Value:
    """A block of `sizes` at each of `starts`, which are clamped so that the block fits."""
    offset_axes, collapsed, mapped, vector_axes, x_batch, starts_batch = _dimension_numbers(
        dimension_numbers, 1, 2, 3, 4, 5, 6
    )
    block, vector_axis = constant_ints(sizes, "the size of the blocks"), sum(vector_axes)
    dropped = len(collapsed) + len(x_batch)
    if not len(block) == len(offset_axes) + dropped == x.rank:
        raise InvalidModelError(f"blocks of {block} do not fit {x.type}")
    last = starts.rank == vector_axis
    starts = starts[..., None] if last else b.move_axis(starts, vector_axis, -1)
    outer = b.dims(starts)[:-1]
    for axis in starts_batch:  # each is one more coordinate, which counts along that axis
        axis -= axis > vector_axis
        ramp = b.reshape(b.range(outer[axis]), [-1] + [1] * (len(outer) - axis))
        starts = b.concat([starts, b.broadcast_to(b.cast(ramp, starts.dtype), [*outer, 1])], -1)
    mapped += x_batch
    order = mapped + [axis for axis in range(x.rank) if axis not in mapped]
    x = _permute(b, x, order)
    whole = [axis in mapped or x.shape[i] == block[axis] for i, axis in enumerate(order)]
    x = x[tuple(slice(None if whole[i] else block[axis]) for i, axis in enumerate(order))]

    limits: list[Size] = [b.dim(x, i) - block[axis] for i, axis in enumerate(mapped)]
    corners = b.cast(b.clip(starts, 0, b.cast(b.vector(limits), starts.dtype)), DType.INT32)
    extents = [block[axis] for axis in mapped]
    corners = b.reshape(corners, [*outer, *[1] * len(mapped), len(mapped)])
    for i, extent in enumerate(extents):
        if extent != 1:
            steps = b.reshape(b.range(extent), [extent] + [1] * (len(mapped) - i))
            corners += steps * np.eye(len(mapped), dtype=np.int32)[i]
    kept = [axis for axis in order if axis not in collapsed + x_batch]
    y = b.reshape(b.add(ops.GatherNd(x, corners)), [*outer, *(block[axis] for axis in kept)])

    batch, offsets = iter(range(len(outer))), iter(len(outer) + np.argsort(kept))
    return _permute(
        b, y, [int(next(offsets if a in offset_axes else batch)) for a in range(y.rank)]
    )
