"""Activation functions that are more than one op, or that work along any axes."""

from __future__ import annotations

from collections.abc import Sequence

from tucano import ops
from tucano.ir import Value
from tucano.ir.dims import normalize_axis
from tucano.lib.sizes import product
from tucano.ops import Builder

SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


def elu(b: Builder, x: Value, alpha: float = 1.0) -> Value:
    """`x` where it is positive, else `alpha * (exp(x) - 1)`."""
    y = b.add(ops.Elu(x))
    return y if alpha == 1 else b.select(x > 0, y, y * alpha)


def celu(b: Builder, x: Value, alpha: float = 1.0) -> Value:
    """`x` where it is positive, else `alpha * (exp(x / alpha) - 1)`."""
    return b.relu(x) + elu(b, b.minimum(x, 0) / alpha) * alpha


def selu(b: Builder, x: Value) -> Value:
    """The ELU that is scaled to keep a mean of zero and a variance of one."""
    return b.add(ops.LeakyRelu(elu(b, x), SELU_ALPHA)) * SELU_SCALE


def softsign(b: Builder, x: Value) -> Value:
    """`x / (|x| + 1)`"""
    return x / (b.abs(x) + 1)


def silu(b: Builder, x: Value, beta: float | Value = 1.0) -> Value:
    """`x * sigmoid(beta * x)`, also called swish."""
    return x * b.sigmoid(x if beta == 1 else x * beta)


def mish(b: Builder, x: Value) -> Value:
    """`x * tanh(softplus(x))`"""
    return x * b.tanh(b.add(ops.Softplus(x)))


def log_sigmoid(b: Builder, x: Value) -> Value:
    """In a form that stays finite far below zero."""
    return -b.add(ops.Softplus(-x))


def glu(b: Builder, x: Value, axis: int = -1) -> Value:
    """The first half of an axis, gated by the sigmoid of the second."""
    signal, gate = b.split(x, 2, normalize_axis(axis, x.rank))
    return signal * b.sigmoid(gate)


def softmax(b: Builder, x: Value, axes: Sequence[int], *, log: bool = False) -> Value:
    """Over these axes together, which are counted from the first; with `log`, its logarithm."""
    kind = ops.LogSoftmax if log else ops.Softmax
    order = [*(a for a in range(x.rank) if a not in axes), *axes]
    moved = b.transpose(x, order)
    if len(axes) == 1:
        y = b.add(kind(moved))
    else:
        sizes = b.dims(moved)
        rows = b.reshape(moved, [*sizes[: -len(axes)], product(sizes[-len(axes) :])])
        y = b.reshape(b.add(kind(rows)), sizes)
    return b.transpose(y, [order.index(a) for a in range(x.rank)])


def sparsemax(b: Builder, x: Value, axis: int = -1) -> Value:
    """The projection onto the simplex."""
    rows = b.move_axis(x, axis, -1)
    count = b.dim(rows, -1)
    ordered, _ = b.add_all(ops.TopK(rows, b.scalar(count)))
    totals = b.add(ops.Cumsum(ordered, b.constant(x.rank - 1)))
    cut = b.max((totals - 1) / b.cast(b.range(count + 1, 1), x.dtype), -1, keep_dims=True)
    return b.move_axis(b.relu(rows - cut), -1, axis)
