"""XLA's ops in TensorFlow graphs, as `tf.compiler.tf2xla` and older JAX exports write them."""

from __future__ import annotations

from typing import TypeVar

import numpy as np
from google.protobuf.message import DecodeError, Message

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.formats.tensorflow.schema import xla_pb2
from tucano.frontends.tensorflow.lower.einsum import Labels, Term, einsum, sum_of_products
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers, tf_op
from tucano.ir import DType, Value
from tucano.lib import stablehlo
from tucano.lib.sizes import constant_ints
from tucano.ops import Builder

M = TypeVar("M", bound=Message)


def _parsed(kind: type[M], dimension_numbers: str) -> M:
    try:
        return kind.FromString(dimension_numbers.encode(errors="surrogateescape"))
    except DecodeError as error:
        raise InvalidModelError("its dimension numbers are damaged") from error


def _permute(b: Builder, x: Value, order: list[int]) -> Value:
    if sorted(order) != list(range(x.rank)):
        raise InvalidModelError(f"the dimension numbers {order} do not fit {x.type}")
    return b.transpose(x, order)


@lowers("XlaDynamicUpdateSlice")
def dynamic_update_slice(b: Builder, x: Value, update: Value, begin: Value) -> Value:
    return b.add(ops.DynamicUpdateSlice(x, update, begin))


@decomposes("XlaDynamicSlice")
def dynamic_slice(b: Builder, x: Value, begin: Value, size: Value) -> Value:
    return stablehlo.dynamic_slice(b, x, begin, size)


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
    numbers = _parsed(xla_pb2.DotDimensionNumbers, dimension_numbers)
    x_inner, y_inner = [*numbers.lhs_contracting_dimensions], [*numbers.rhs_contracting_dimensions]
    x_batch, y_batch = [*numbers.lhs_batch_dimensions], [*numbers.rhs_batch_dimensions]
    shared = dict(zip(y_batch + y_inner, x_batch + x_inner, strict=True))
    left: Labels = list(range(x.rank))
    right: Labels = [shared.get(axis, x.rank + axis) for axis in range(y.rank)]
    free = [label for label in left + right if label not in shared.values()]
    x, y = (b.cast(side, preferred_element_type or x.dtype) for side in (x, y))
    return sum_of_products(b, [Term(x, left), Term(y, right)], [*x_batch, *free])


@decomposes("XlaPad")
def pad(b: Builder, x: Value, filler: Value, *amounts: Value) -> Value:
    low, high, interior = (constant_ints(amount, "the padding") for amount in amounts)
    return stablehlo.pad(b, x, filler, low, high, interior)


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
    n = _parsed(xla_pb2.ConvolutionDimensionNumbers, dimension_numbers)
    orders = [
        [n.input_batch_dimension, *n.input_spatial_dimensions, n.input_feature_dimension],
        [
            *n.kernel_spatial_dimensions,
            n.kernel_input_feature_dimension,
            n.kernel_output_feature_dimension,
        ],
        [n.output_batch_dimension, *n.output_spatial_dimensions, n.output_feature_dimension],
    ]
    dtype = preferred_element_type or x.dtype
    x, weights = (
        _permute(b, b.cast(v, dtype), o) for v, o in ((x, orders[0]), (weights, orders[1]))
    )
    x = stablehlo.pad(
        b, x, None, [0, *pads[::2], 0], [0, *pads[1::2], 0], [0, *(gap - 1 for gap in gaps), 0]
    )

    extra = [1] * (x.rank == 3)
    x, weights = b.expand_dims(x, *extra), b.expand_dims(weights, *[0] * len(extra))
    window = {"strides": [1, *extra, *strides, 1], "dilations": [1, *extra, *dilations, 1]}
    y = b.squeeze(tf_op(b, "Conv", x, weights, padding="VALID", **window), *extra)
    return _permute(b, y, np.argsort(orders[2]).tolist())


@decomposes("XlaGather")
def gather(b: Builder, x: Value, starts: Value, sizes: Value, *, dimension_numbers: str) -> Value:
    numbers = _parsed(xla_pb2.GatherDimensionNumbers, dimension_numbers)
    return stablehlo.gather(
        b,
        x,
        starts,
        constant_ints(sizes, "the size of the blocks"),
        offset_dims=numbers.offset_dims,
        collapsed_slice_dims=numbers.collapsed_slice_dims,
        start_index_map=numbers.start_index_map,
        index_vector_dim=numbers.index_vector_dim,
        operand_batching_dims=numbers.operand_batching_dims,
        start_indices_batching_dims=numbers.start_indices_batching_dims,
    )
