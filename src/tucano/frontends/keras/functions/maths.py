"""Products and statistics, as far as `keras.ops` and TensorFlow agree on them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from string import ascii_letters
from typing import Any

import numpy as np

from tucano.errors import UnsupportedError
from tucano.frontends.keras.calls import EXPORT_INSTEAD
from tucano.frontends.keras.functions.arrays import axis_list
from tucano.frontends.keras.functions.promotion import promoted, real
from tucano.frontends.keras.layers.core import einsum as einsum_of_two
from tucano.frontends.tensorflow.lower.registry import tf_op
from tucano.ir import Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder


def reduce(b: Builder, op: str, x: Value, axis: Any = None, keepdims: Any = False) -> Value:
    axes = axis if isinstance(axis, Value) else b.vector(axis_list(x, axis))
    return tf_op(b, op, x, axes, keep_dims=bool(keepdims))


def variance(b: Builder, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    x = real(b, x)
    return reduce(b, "Mean", b.square(x - reduce(b, "Mean", x, axis, True)), axis, keepdims)


def deviation(b: Builder, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    return b.sqrt(variance(b, x, axis, keepdims))


def moments(b: Builder, x: Value, axes: Any, keepdims: bool = False) -> list[Value]:
    return [reduce(b, "Mean", x, axes, keepdims), variance(b, x, axes, keepdims)]


def logsumexp(b: Builder, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    largest = reduce(b, "Max", x, axis, True)
    shift = b.select(tf_op(b, "IsFinite", largest), largest, 0)
    y = b.log(reduce(b, "Sum", b.exp(x - shift), axis, True)) + shift
    return y if keepdims else b.squeeze(y, *axis_list(x, axis))


def norm(
    b: Builder, x: Value, order: Any = None, axis: Any = None, keepdims: bool = False
) -> Value:
    x = real(b, x)
    if order in (None, "euclidean", "fro"):
        return b.sqrt(reduce(b, "Sum", b.square(x), axis, keepdims))
    if len(axis_list(x, axis)) > 1 or isinstance(order, str) or order <= 0:
        raise UnsupportedError(f"a norm of order {order} over these axes", EXPORT_INSTEAD)
    if order == 2:
        return norm(b, x, None, axis, keepdims)
    if order in (1, math.inf):
        return reduce(b, "Sum" if order == 1 else "Max", b.abs(x), axis, keepdims)
    return b.pow(reduce(b, "Sum", b.pow(b.abs(x), order), axis, keepdims), 1 / order)


def matmul(b: Builder, x: Any, y: Any, adj_x: bool = False, adj_y: bool = False) -> Value:
    x, y = promoted(b, x, y)
    if y.rank == 1:
        return b.squeeze(matmul(b, x, y[:, None]), -1)
    if x.rank == 1:
        return b.squeeze(matmul(b, x[None], y), -2)
    return tf_op(b, "BatchMatMulV2", x, y, adj_x=bool(adj_x), adj_y=bool(adj_y))


def tensordot(b: Builder, x: Any, y: Any, axes: Any = 2) -> Value:
    x, y = promoted(b, x, y)
    if isinstance(axes, int):
        axes = range(x.rank - axes, x.rank), range(axes)
    left, right = list(ascii_letters[: x.rank]), list(ascii_letters[x.rank : x.rank + y.rank])
    for first, second in zip(np.ravel(axes[0]).tolist(), np.ravel(axes[1]).tolist(), strict=True):
        right[normalize_axis(second, y.rank)] = left[normalize_axis(first, x.rank)]
    free = [letter for letter in left + right if letter not in left or letter not in right]
    return einsum_of_two(b, f"{''.join(left)},{''.join(right)}->{''.join(free)}", x, y)


def einsum(b: Builder, equation: str, operands: Sequence[Any]) -> Value:
    """Of any number of operands, from left to right, and with the result implied if need be."""
    inputs, arrow, result = equation.replace(" ", "").partition("->")
    dots = "..." * ("..." in inputs)
    if not arrow:
        once = (letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1)
        result = dots + "".join(sorted(once))
    terms, values = inputs.split(","), promoted(b, *operands)
    while len(terms) > 2:
        pair, later = terms[0] + terms[1], "".join(terms[2:]) + result
        kept = dots + "".join(c for c in dict.fromkeys(pair) if c.isalpha() and c in later)
        values[:2] = [einsum_of_two(b, f"{terms[0]},{terms[1]}->{kept}", *values[:2])]
        terms[:2] = [kept]
    return einsum_of_two(b, f"{','.join(terms)}->{result}", *values)
