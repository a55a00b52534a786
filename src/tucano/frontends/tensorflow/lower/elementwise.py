"""Element-wise arithmetic, comparison, selection and casts."""

from __future__ import annotations

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.ir import DType, Value
from tucano.lib import arithmetic
from tucano.ops import Builder


@lowers("AddN", "AccumulateNV2")
def add_n(b: Builder, xs: list[Value]) -> Value:
    return arithmetic.add_n(b, xs)


@lowers("Reciprocal", "Inv")
def reciprocal(b: Builder, x: Value) -> Value:
    return 1 / x


@lowers("Round", "Rint")
def round_to_even(b: Builder, x: Value) -> Value:
    return arithmetic.round_to_even(b, x)


@decomposes("TruncateDiv")
def truncate_div(b: Builder, x: Value, y: Value) -> Value:
    return arithmetic.truncate_div(b, x, y)


@lowers("Conj")
def conjugate(b: Builder, x: Value) -> Value:
    return arithmetic.conjugate(b, x)


@lowers("SquaredDifference")
def squared_difference(b: Builder, x: Value, y: Value) -> Value:
    return arithmetic.squared_difference(b, x, y)


@decomposes("DivNoNan")
def div_no_nan(b: Builder, x: Value, y: Value) -> Value:
    return arithmetic.div_no_nan(b, x, y)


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
    return arithmetic.is_nan(b, x)


@decomposes("IsInf")
def is_inf(b: Builder, x: Value) -> Value:
    return arithmetic.is_inf(b, x)


@decomposes("IsFinite")
def is_finite(b: Builder, x: Value) -> Value:
    return arithmetic.is_finite_strictly(b, x)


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
