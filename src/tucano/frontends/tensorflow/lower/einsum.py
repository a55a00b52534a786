"""Einsum, whose node has one or two operands and names its result."""

from __future__ import annotations

from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import Value
from tucano.lib.einsum import einsum
from tucano.ops import Builder


@decomposes("Einsum")
def explicit_einsum(b: Builder, xs: list[Value], *, equation: str) -> Value:
    if "->" not in equation or len(xs) > 2:
        raise InvalidModelError(f"the equation {equation!r} does not fit {len(xs)} operands")
    return einsum(b, equation, xs)
