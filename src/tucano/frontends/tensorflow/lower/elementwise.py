"""Element-wise arithmetic, comparison, selection and casts."""

from __future__ import annotations

import math

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.ir import DType, Value
from tucano.ops import Builder

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


@lowers("AddN", "AccumulateNV2")
def add_n(b: Builder, xs: list[Value]) -> Value:
    if len(xs) > 2:
        return b.add(ops.AddN(xs))
    return xs[0] + xs[1] if xs[1:] else xs[0]


@lowers("Reciprocal", "Inv")
def reciprocal(b: Builder, x: Value) -> Value:
    return 1 / x


@lowers("Round", "Rint")
def round_to_even(b: Builder, x: Value) -> Value:
    return x if x.dtype.is_integer else b.round(x)


@decomposes("TruncateDiv")
def truncate_div(b: Builder, x: Value, y: Value) -> Value:
    quotient = x / y
    if not x.dtype.is_float:
        return quotient
    return b.select(quotient < 0, b.ceil(quotient), b.floor(quotient))


@lowers("Conj")
def conjugate(b: Builder, x: Value) -> Value:
    if not x.dtype.is_complex:
        return x
    return b.add(ops.Complex(b.add(ops.Real(x)), -b.add(ops.Imag(x))))


@lowers("SquaredDifference")
def squared_difference(b: Builder, x: Value, y: Value) -> Value:
    if x.dtype.is_complex:
        difference = x - y
        return difference * conjugate(b, difference)
    return b.add(ops.SquaredDifference(x, y))


@decomposes("DivNoNan")
def div_no_nan(b: Builder, x: Value, y: Value) -> Value:
    return b.select(b.equal(y, 0), 0, x / y)


@decomposes("MulNoNan")
def mul_no_nan(b: Builder, x: Value, y: Value) -> Value:
    return b.select(b.equal(y, 0), 0, x * y)


@decomposes("Xdivy")
def xdivy(b: Builder, x: Value, y: Value) -> Value:
    return b.select(b.equal(x, 0), 0, x / y)


@lowers("ClipByValue")
def clip_by_value(b: Builder, x: Value, low: Value, high: Value) -> Value:
    return b.clip(x, low, high)


@decomposes("IsNan")
def is_nan(b: Builder, x: Value) -> Value:
    return b.not_equal(x, x)


@decomposes("IsInf")
def is_inf(b: Builder, x: Value) -> Value:
    return b.equal(b.abs(x), math.inf)


@decomposes("IsFinite")
def is_finite(b: Builder, x: Value) -> Value:
    return b.abs(x) < math.inf


@lowers("Equal", "NotEqual")
def equal(b: Builder, x: Value, y: Value, *, op: str, incompatible_shape_error: bool) -> Value:
    try:
        return b.equal(x, y) if op == "Equal" else b.not_equal(x, y)
    except InvalidModelError:
        if incompatible_shape_error or x.dtype is not y.dtype:
            raise
        return b.constant(op == "NotEqual")


@lowers("Select")
def select(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    shapes = condition.type.shape, x.type.shape
    if None not in shapes and condition.rank in (0, x.rank):
        return b.select(condition, x, y)
    return b.add(ops.Select(condition, x, y))


@lowers("Cast")
def cast(b: Builder, x: Value, *, DstT: DType, Truncate: bool) -> Value:
    narrows = x.dtype.kind in "fc" and DstT.kind in "fc" and DstT.bits < x.dtype.bits
    if Truncate and narrows:
        raise UnsupportedError("a cast that truncates instead of rounding has no builtin form")
    return b.cast(x, DstT)


@lowers("Bitcast")
def bitcast(b: Builder, x: Value, *, type: DType) -> Value:
    return x if x.dtype is type else b.add(ops.Bitcast(x, type))


@lowers("ToBool")
def to_bool(b: Builder, x: Value) -> Value:
    """A scalar is true unless it is zero or empty; any other tensor, unless it has no elements."""
    if x.rank:
        return b.prod(b.shape_of(x)) > 0
    if x.dtype is DType.STRING:
        return b.not_equal(x, b.constant(b"", DType.STRING))
    return x if x.dtype is DType.BOOL else b.not_equal(x, 0)


@lowers("Bucketize")
def bucketize(b: Builder, x: Value, *, boundaries: list[float]) -> Value:
    return b.add(ops.Bucketize(x, tuple(boundaries)))


@lowers("LeakyRelu")
def leaky_relu(b: Builder, x: Value, *, alpha: float) -> Value:
    return b.add(ops.LeakyRelu(x, alpha))


@decomposes("Selu")
def selu(b: Builder, x: Value) -> Value:
    return b.add(ops.LeakyRelu(b.add(ops.Elu(x)), _SELU_ALPHA)) * _SELU_SCALE


@decomposes("Softsign")
def softsign(b: Builder, x: Value) -> Value:
    return x / (b.abs(x) + 1)


# Gradients, which models that differentiate themselves have. `y` is the function's result.


@decomposes("SeluGrad")
def selu_grad(b: Builder, dy: Value, y: Value) -> Value:
    return dy * b.select(y < 0, y + _SELU_SCALE * _SELU_ALPHA, _SELU_SCALE)


@decomposes("SigmoidGrad")
def sigmoid_grad(b: Builder, y: Value, dy: Value) -> Value:
    return dy * y * (1 - y)


@decomposes("TanhGrad")
def tanh_grad(b: Builder, y: Value, dy: Value) -> Value:
    return dy * (1 - b.square(y))


@decomposes("SqrtGrad")
def sqrt_grad(b: Builder, y: Value, dy: Value) -> Value:
    return dy * 0.5 / conjugate(b, y)


@decomposes("RsqrtGrad")
def rsqrt_grad(b: Builder, y: Value, dy: Value) -> Value:
    y = conjugate(b, y)
    return (dy * y) * (y * y) * -0.5
