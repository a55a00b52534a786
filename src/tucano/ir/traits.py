"""What an op class declares about its LiteRT kernel and about how it is quantized."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from tucano.ir.dtypes import DType
from tucano.ir.types import TensorType

_PLAIN = {
    "f16": DType.FLOAT16, "f32": DType.FLOAT32, "f64": DType.FLOAT64, "c64": DType.COMPLEX64,
    "i8": DType.INT8, "i16": DType.INT16, "i32": DType.INT32, "i64": DType.INT64,
    "u8": DType.UINT8, "u16": DType.UINT16, "u32": DType.UINT32, "u64": DType.UINT64,
    "c128": DType.COMPLEX128, "bool": DType.BOOL, "str": DType.STRING,
}  # fmt: skip
_QUANTIZED = {"q8": DType.INT8, "qu8": DType.UINT8, "q16": DType.INT16}


class Kernel:
    """The types of the main operand that the stock kernel runs, and its greatest ranks.

    `q8`, `qu8` and `q16` have a scale; `i8`, `u8` and `i16` are plain integers. `max_rank` is
    today's limit, `portable_rank` that of the older 2.x releases.
    """

    __slots__ = ("max_rank", "plain", "portable_rank", "quantized")

    def __init__(self, types: str, max_rank: int | None = None, portable_rank: int | None = None):
        names = types.split()
        self.plain = frozenset(_PLAIN[name] for name in names if name not in _QUANTIZED)
        self.quantized = frozenset(_QUANTIZED[name] for name in names if name in _QUANTIZED)
        self.max_rank = max_rank
        self.portable_rank = portable_rank or max_rank

    def runs(self, type: TensorType) -> bool:
        return type.dtype in (self.quantized if type.quantization else self.plain)


class FreeOutput(NamedTuple):
    """Every float operand and result has parameters of its own."""


class SameScale(NamedTuple):
    """The kernel works on raw integers: all float operands and results share their parameters."""


class FixedOutput(NamedTuple):
    """The kernel dictates the result's parameters. These are int8's; uint8's zero is 128 more."""

    scale: float
    zero_point: int
    int16_scale: float = 1 / 32768


class Weighted(NamedTuple):
    """`weights` are symmetric, per index of `axis` if there is one; `bias` is at their product."""

    axis: int | None
    weights: str = "weights"


class Recurrent(NamedTuple):
    """Weights are symmetric and per tensor; state and intermediates follow the op's own scheme."""


Quantizable: TypeAlias = FreeOutput | SameScale | FixedOutput | Weighted | Recurrent
