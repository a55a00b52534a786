"""Element-wise functions of one operand, activations among them."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from tucano.ir import Array, DType, Op, TensorType, Value
from tucano.ir.traits import FixedOutput, FreeOutput
from tucano.ops.kinds import Rounding
from tucano.ops.versions import by_dtype, dtype_version, highest


class Unary(Op):
    """Keeps the shape. `function` computes it, unless the class has its own `evaluate`."""

    x: Value

    elementwise = True
    function: ClassVar[Any]

    def infer(self) -> TensorType:
        return self.x.type

    def evaluate(self, x: Array) -> Any:
        return type(self).function(x)


def sigmoid(x: Array) -> Array:
    """The logistic function, without overflow for real `x`."""
    return np.asarray(1 / (1 + np.exp(-x)) if x.dtype.kind == "c" else np.exp(-np.logaddexp(0, -x)))


_erfc = np.vectorize(math.erfc, otypes=[np.float64])


class Abs(Unary, builtin="ABS", options="AbsOptions"):
    """|x|. `ComplexAbs` is for complex numbers."""

    function = np.abs
    quantization = FreeOutput()

    def version(self) -> int:
        int16 = 3 if self.x.type.quantization else 4
        return dtype_version(self.x, int8=2, uint8=2, int16=int16, int32=5)


class Neg(Unary, builtin="NEG", options="NegOptions"):
    """-x."""

    function = np.negative
    symbolic_operands = slice(None)
    undefined_on = "Sb"


class Sign(Unary, Rounding, builtin="SIGN", options="SignOptions"):
    """-1, 0 or 1."""

    function = np.sign
    version = by_dtype(int32=2)
    undefined_on = "Sb"


class Square(Unary, builtin="SQUARE", options="SquareOptions"):
    """x * x."""

    function = np.square


class Sqrt(Unary, builtin="SQRT"):
    """The square root."""

    function = np.sqrt
    quantization = FreeOutput()
    version = by_dtype(int8=2, int16=2)


class Rsqrt(Unary, builtin="RSQRT"):
    """1 / sqrt(x)."""

    quantization = FreeOutput()
    version = by_dtype(int8=2, int16=3)

    def evaluate(self, x: Array) -> Any:
        return 1 / np.sqrt(x)


class Exp(Unary, builtin="EXP", options="ExpOptions"):
    """e ** x."""

    function = np.exp
    quantization = FreeOutput()
    version = by_dtype(int8=2, int16=2)


class Log(Unary, builtin="LOG"):
    """The natural logarithm."""

    function = np.log
    quantization = FreeOutput()
    version = by_dtype(int8=2, int16=2)


class Sin(Unary, builtin="SIN"):
    """The sine, of radians."""

    function = np.sin
    version = by_dtype(float16=2)


class Cos(Unary, builtin="COS", options="CosOptions"):
    """The cosine, of radians."""

    function = np.cos
    version = by_dtype(float16=2)


class Floor(Unary, Rounding, builtin="FLOOR"):
    """Rounds down."""

    function = np.floor
    undefined_on = "Sc"


class Ceil(Unary, Rounding, builtin="CEIL"):
    """Rounds up."""

    function = np.ceil
    undefined_on = "Sc"


class Round(Unary, Rounding, builtin="ROUND"):
    """Halves go to the even neighbour."""

    def evaluate(self, x: Array) -> Any:
        return x if self.x.dtype.is_integer else np.rint(x)


class LogicalNot(Unary, builtin="LOGICAL_NOT", options="LogicalNotOptions"):
    """~x, of bools."""

    function = np.logical_not


class ZerosLike(Unary, builtin="ZEROS_LIKE", options="ZerosLikeOptions"):
    """Zeros, or empty strings, of the type and shape of `x`."""

    undefined_on = ""

    def evaluate(self, x: Array) -> Any:
        return np.full_like(x, b"" if x.dtype == object else 0)


class Clamp(Unary):
    """An activation that limits its operand to `low` and `high`."""

    low: ClassVar[int] = 0
    high: ClassVar[int | None] = None
    quantization = FreeOutput()

    def evaluate(self, x: Array) -> Any:
        return np.clip(x, self.low, self.high)


class Relu(Clamp, builtin="RELU"):
    """max(x, 0)."""

    version = by_dtype(int8=2, uint8=2, int16=3)


class Relu6(Clamp, builtin="RELU6"):
    """Limits to [0, 6]."""

    high = 6
    version = by_dtype(int8=2, int16=3)


class ReluN1To1(Clamp, builtin="RELU_N1_TO_1"):
    """Limits to [-1, 1]."""

    low, high = -1, 1


class Relu0To1(Clamp, builtin="RELU_0_TO_1"):
    """Limits to [0, 1]."""

    high = 1


class LeakyRelu(Unary, builtin="LEAKY_RELU", options="LeakyReluOptions"):
    """x above zero, else alpha * x."""

    alpha: float

    quantization = FreeOutput()
    version = by_dtype(int16=2)

    def evaluate(self, x: Array) -> Any:
        return np.where(x > 0, x, x * self.alpha)


class Elu(Unary, builtin="ELU"):
    """x above zero, else exp(x) - 1."""

    quantization = FreeOutput()

    def evaluate(self, x: Array) -> Any:
        return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


class Logistic(Unary, builtin="LOGISTIC"):
    """The sigmoid, 1 / (1 + exp(-x))."""

    function = sigmoid
    quantization = FixedOutput(scale=1 / 256, zero_point=-128)
    version = by_dtype(int8=2, int16=3)
    undefined_on = "Sb"


class Tanh(Unary, builtin="TANH"):
    """The hyperbolic tangent."""

    function = np.tanh
    quantization = FixedOutput(scale=1 / 128, zero_point=0)
    version = by_dtype(int8=2, int16=3)


class HardSwish(Unary, builtin="HARD_SWISH", options="HardSwishOptions"):
    """x * relu6(x + 3) / 6."""

    quantization = FreeOutput()

    def evaluate(self, x: Array) -> Any:
        return x * (np.clip(x + 3, 0, 6) / 6)


class Gelu(Unary, builtin="GELU", options="GeluOptions"):
    """x times the normal distribution function of x, or with `approximate` its form with tanh."""

    approximate: bool = False

    quantization = FreeOutput()
    version = by_dtype(int8=2, uint8=2, float16=3)
    undefined_on = "Sbc"

    def evaluate(self, x: Array) -> Any:
        if self.approximate:
            return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))
        return x * _erfc(-x / math.sqrt(2)) / 2


# These three have no builtin. They are ops so that GELU and its kin can be recognised, and so
# that a TensorFlow target keeps them; `legalize` expands them.


class Erf(Unary):
    """The error function."""

    function = np.vectorize(math.erf, otypes=[np.float64])
    undefined_on = "Sc"


class Erfc(Unary):
    """1 - erf(x), without the cancellation."""

    function = _erfc
    undefined_on = "Sc"


class Softplus(Unary):
    """log(1 + exp(x))."""

    undefined_on = "Sc"

    def evaluate(self, x: Array) -> Any:
        return np.logaddexp(x, 0)


class Cast(Unary, builtin="CAST", options="CastOptions"):
    """A float outside the range of an integer type gives an unspecified value."""

    out_data_type: DType

    symbolic_operands = slice(None)

    @property
    def in_data_type(self) -> DType:
        return self.x.dtype

    def infer(self) -> TensorType:
        return self.x.type.with_dtype(self.out_data_type)

    def evaluate(self, x: Array) -> Any:
        if x.dtype == object and self.x.dtype.is_integer:
            return x  # symbolic sizes
        if self.x.dtype.is_complex and not self.out_data_type.is_complex:
            x = x.real
        return x.astype(self.out_data_type.numpy)

    def version(self) -> int:
        versions = {"uint32": 2, "int8": 3, "uint16": 4, "float16": 5, "float64": 5}
        versions |= {"bfloat16": 7, "int2": 8, "uint4": 8, "float8": 9}
        sides = [dtype_version(side, **versions) for side in (self.x, self.output)]
        return max(*sides, highest((6, self.x.dtype is DType.INT4)))
