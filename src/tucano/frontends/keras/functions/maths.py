"""Products and statistics, as far as `keras.ops` and TensorFlow agree on them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD, conformed
from tucano.frontends.keras.arguments import axis_list, counted
from tucano.frontends.keras.promotion import promoted, real
from tucano.ir import Value
from tucano.lib import statistics
from tucano.lib.einsum import dot_general
from tucano.lib.matmul import matmul_with_vectors
from tucano.ops import Builder
from tucano.ops.builder import Sizes

# Takes the builder, a tensor, the axes and whether they stay, as `Builder.sum` does.
Reduction: TypeAlias = Callable[..., Value]
Order: TypeAlias = float | str | None


def _axes(x: Value, axis: Any) -> Sizes:
    return axis if isinstance(axis, Value) else axis_list(x, axis)


def reduce(
    b: Builder, reduction: Reduction, x: Value, axis: Any = None, keepdims: Any = False
) -> Value:
    return reduction(b, x, _axes(x, axis), bool(keepdims))


def variance(b: Builder, x: Any, axis: Any = None, keepdims: bool = False) -> Value:
    return reduce(b, statistics.variance, real(b, x), axis, keepdims)


def deviation(b: Builder, x: Any, axis: Any = None, keepdims: bool = False) -> Value:
    return b.sqrt(variance(b, x, axis, keepdims))


def moments(b: Builder, x: Value, axes: Any, keepdims: bool = False) -> list[Value]:
    return [reduce(b, Builder.mean, x, axes, keepdims), variance(b, x, axes, keepdims)]


def logsumexp(b: Builder, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    return reduce(b, statistics.logsumexp, x, axis, keepdims)


def norm(
    b: Builder, x: Value, order: Order = None, axis: Any = None, keepdims: bool = False
) -> Value:
    x = real(b, x)
    if order in (None, "euclidean", "fro"):
        order = 2
    elif len(axis_list(x, axis)) > 1 or isinstance(order, str) or order <= 0:
        raise UnsupportedError(f"a norm of order {order} over these axes", EXPORT_INSTEAD)
    return statistics.vector_norm(b, x, order, _axes(x, axis), bool(keepdims))


def matmul(b: Builder, x: Any, y: Any, adj_x: bool = False, adj_y: bool = False) -> Value:
    x, y = promoted(b, x, y)
    return matmul_with_vectors(b, x, y, adj_x, adj_y)


def tensordot(b: Builder, x: Any, y: Any, axes: Any = 2) -> Value:
    x, y = promoted(b, x, y)
    if isinstance(conformed("axes", axes, int | list[Any]), int):
        axes = range(x.rank - int(axes), x.rank), range(int(axes))
    of_x, of_y = counted("lists of axes", axes, 2)
    of_x, of_y = axis_list(x, of_x), axis_list(y, of_y)
    return dot_general(b, x, y, zip(of_x, counted("axes", of_y, len(of_x)), strict=True))
