"""Special functions: Bessel, the inverse error function, and the gamma, beta and zeta families."""

from __future__ import annotations

from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import Value
from tucano.lib import special_functions
from tucano.ops import Builder

_EXP_ERROR = "5e-6 relative; with XNNPACK, infinite from 88.38 on"


@decomposes("BesselI0", error=_EXP_ERROR)
@decomposes("BesselI0e", error="2e-6 relative")
def bessel_i0(b: Builder, x: Value, *, op: str) -> Value:
    return special_functions.bessel_i(b, x, order=0, scaled=op == "BesselI0e")


@decomposes("BesselI1", error=_EXP_ERROR)
@decomposes("BesselI1e", error="2e-6 relative")
def bessel_i1(b: Builder, x: Value, *, op: str) -> Value:
    return special_functions.bessel_i(b, x, order=1, scaled=op == "BesselI1e")


@decomposes("Erfinv", error="1e-6 relative")
def erfinv(b: Builder, x: Value) -> Value:
    return special_functions.erfinv(b, x)


@decomposes("Ndtri", error="1e-6 relative")
def normal_quantile(b: Builder, p: Value) -> Value:
    return special_functions.normal_quantile(b, p)


@decomposes("Lgamma", error="2e-6 relative; near its roots below zero, 1e-5 absolute")
def lgamma(b: Builder, x: Value) -> Value:
    return special_functions.lgamma(b, x)


@decomposes("Digamma", error="2e-6, relative above one")
def digamma(b: Builder, x: Value) -> Value:
    return special_functions.digamma(b, x)


@decomposes("Zeta", error="1e-5 relative")
def hurwitz_zeta(b: Builder, s: Value, q: Value) -> Value:
    return special_functions.hurwitz_zeta(b, s, q)


@decomposes("Polygamma", error="1e-5, relative above one")
def polygamma(b: Builder, n: Value, x: Value) -> Value:
    return special_functions.polygamma(b, n, x)


@decomposes("Igamma", "Igammac", error="2e-5 for a up to 1e4")
def incomplete_gamma(b: Builder, a: Value, x: Value, *, op: str) -> Value:
    return special_functions.incomplete_gamma(b, a, x, upper=op == "Igammac")


@decomposes("Betainc", error="1e-5 for a and b up to 10, and 2e-6 times the larger beyond")
def incomplete_beta(b: Builder, p: Value, q: Value, x: Value) -> Value:
    return special_functions.incomplete_beta(b, p, q, x)
