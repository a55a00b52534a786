"""Ops that normalize along the last axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from tucano.ir import Array, Op, TensorType, Value
from tucano.ir.traits import FixedOutput
from tucano.ops.versions import by_dtype


class Normalization(Op):
    """Keeps the shape, and works on each row of the last axis by itself."""

    x: Value

    undefined_on = "Sb"

    def infer(self) -> TensorType:
        return self.x.type


class Softmax(Normalization, builtin="SOFTMAX", options="SoftmaxOptions"):
    """exp(beta * x), divided by its sum over the row."""

    beta: float = 1.0

    quantization = FixedOutput(scale=1 / 256, zero_point=-128)
    version = by_dtype(int8=2, int16=3, float16=4)

    def evaluate(self, x: Array) -> Any:
        e = np.exp(self.beta * (x - x.max(-1, keepdims=True, initial=-np.inf)))
        return e / e.sum(-1, keepdims=True)


class LogSoftmax(Normalization, builtin="LOG_SOFTMAX", options="LogSoftmaxOptions"):
    """log(softmax(x)), without the underflow."""

    quantization = FixedOutput(scale=16 / 256, zero_point=127)
    version = by_dtype(int8=2)

    def evaluate(self, x: Array) -> Any:
        shifted = x - x.max(-1, keepdims=True, initial=-np.inf)
        return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


class L2Normalization(Normalization, builtin="L2_NORMALIZATION", options="L2NormOptions"):
    """Divides each row by its length, or by 1e-6 if that is more."""

    quantization = FixedOutput(scale=1 / 128, zero_point=0)
    version = by_dtype(int8=2)

    def evaluate(self, x: Array) -> Any:
        return x / np.maximum(np.sqrt(np.square(x).sum(-1, keepdims=True)), 1e-6)


class LocalResponseNormalization(
    Normalization,
    builtin="LOCAL_RESPONSE_NORMALIZATION",
    options="LocalResponseNormalizationOptions",
):
    """x / (bias + alpha * s) ** beta, where s sums the squares within `radius` channels."""

    radius: int
    bias: float
    alpha: float
    beta: float

    def evaluate(self, x: Array) -> Any:
        channels = np.arange(x.shape[-1])
        band = (np.abs(channels[:, None] - channels) <= self.radius).astype(x.dtype)
        return x / (self.bias + self.alpha * (np.square(x) @ band)) ** self.beta
