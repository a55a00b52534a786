"""Logarithms, inverse and hyperbolic functions, and other arithmetic without a builtin."""

from __future__ import annotations

from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import Value
from tucano.lib import elementary, vectors
from tucano.lib.sizes import as_size
from tucano.ops import Builder

_ERROR = "1e-6 relative"
_EXP_ERROR = "7e-6 relative, from the square of XNNPACK's EXP"


@decomposes("Tan", error="5e-6 relative up to 8192; beyond, that of the runtime's sine")
def tan(b: Builder, x: Value) -> Value:
    return elementary.tan(b, x)


@decomposes("Expm1", error="5e-6 relative; with XNNPACK, infinite from 88.38 on")
def expm1(b: Builder, x: Value) -> Value:
    return elementary.expm1(b, x)


@decomposes("Log1p", error="2e-6 relative")
def log1p(b: Builder, x: Value) -> Value:
    return elementary.log1p(b, x)


@decomposes("Xlogy")
def xlogy(b: Builder, x: Value, y: Value) -> Value:
    return elementary.xlogy(b, x, y)


@decomposes("Xlog1py")
def xlog1py(b: Builder, x: Value, y: Value) -> Value:
    return elementary.xlog1py(b, x, y)


@decomposes("Atan")
def atan(b: Builder, x: Value) -> Value:
    return elementary.atan(b, x)


@decomposes("Asin", error=_ERROR)
def asin(b: Builder, x: Value) -> Value:
    return elementary.asin(b, x)


@decomposes("Acos", error=_ERROR)
def acos(b: Builder, x: Value) -> Value:
    return elementary.acos(b, x)


@decomposes("Cosh", error=_EXP_ERROR)
def cosh(b: Builder, x: Value) -> Value:
    return elementary.cosh(b, x)


@decomposes("Sinh", error=_EXP_ERROR)
def sinh(b: Builder, x: Value) -> Value:
    return elementary.sinh(b, x)


@decomposes("Asinh", error=_ERROR)
def asinh(b: Builder, x: Value) -> Value:
    return elementary.asinh(b, x)


@decomposes("Acosh", error=_ERROR)
def acosh(b: Builder, x: Value) -> Value:
    return elementary.acosh(b, x)


@decomposes("Atanh", error=_ERROR)
def atanh(b: Builder, x: Value) -> Value:
    return elementary.atanh(b, x)


@decomposes("Mod", "TruncateMod")
def truncated_remainder(b: Builder, x: Value, y: Value) -> Value:
    return elementary.truncated_remainder(b, x, y)


@decomposes("ApproximateEqual")
def approximately_equal(b: Builder, x: Value, y: Value, *, tolerance: float) -> Value:
    return b.abs(x - y) <= tolerance


@decomposes("Angle")
def angle(b: Builder, z: Value) -> Value:
    return elementary.angle(b, z)


@decomposes("Cross")
def cross(b: Builder, u: Value, v: Value) -> Value:
    return vectors.cross(b, u, v)


@decomposes("EuclideanNorm")
def euclidean_norm(b: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Value:
    return vectors.euclidean_norm(b, x, axes, keep_dims=keep_dims)


@decomposes("LinSpace")
def linear_space(b: Builder, start: Value, stop: Value, num: Value) -> Value:
    return elementary.linear_space(b, start, stop, count=as_size(b, num))
