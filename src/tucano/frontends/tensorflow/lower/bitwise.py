"""Bitwise ops without a builtin."""

from __future__ import annotations

from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import Value
from tucano.lib import bitwise
from tucano.ops import Builder


@decomposes("BitwiseAnd")
def bitwise_and(b: Builder, x: Value, y: Value) -> Value:
    return bitwise.bitwise_and(b, x, y)


@decomposes("BitwiseOr")
def bitwise_or(b: Builder, x: Value, y: Value) -> Value:
    return bitwise.bitwise_or(b, x, y)


@decomposes("Invert")
def invert(b: Builder, x: Value) -> Value:
    return bitwise.invert(b, x)


@decomposes("LeftShift")
def left_shift(b: Builder, x: Value, shift: Value) -> Value:
    return bitwise.left_shift(b, x, shift)


@decomposes("PopulationCount")
def population_count(b: Builder, x: Value) -> Value:
    return bitwise.population_count(b, x)
