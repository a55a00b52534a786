"""Activation functions. Those without attributes that are one op are in `one_to_one`."""

from __future__ import annotations

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.ir import Value
from tucano.lib import activations
from tucano.ops import Builder


@lowers("LeakyRelu")
def leaky_relu(b: Builder, x: Value, *, alpha: float) -> Value:
    return b.add(ops.LeakyRelu(x, alpha))


@decomposes("Selu")
def selu(b: Builder, x: Value) -> Value:
    return activations.selu(b, x)


@decomposes("Softsign")
def softsign(b: Builder, x: Value) -> Value:
    return activations.softsign(b, x)
