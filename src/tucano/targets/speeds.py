"""How fast each kind of processor is in each type, roughly: for choosing between precisions."""

from __future__ import annotations

from typing import NamedTuple

from tucano import ops
from tucano.ir import DType, Op
from tucano.ops.work import multiply_adds

# XNNPACK takes these in float and not on 8 bits, where they also cut its graph in two.
_ONLY_FAST_IN_FLOAT = (
    ops.Gelu, ops.Softmax, ops.Rsqrt, ops.Sqrt, ops.SquaredDifference, ops.Exp, ops.Log, ops.Div,
    ops.Prelu, ops.Abs, ops.Extremum, ops.AveragePool2D,
)  # fmt: skip
# Depthwise layers reuse little of what they load.
_DEPTHWISE_FACTOR = 4.0


class Speeds(NamedTuple):
    """Nanoseconds. The triples are for 8-bit, 16-bit and float activations."""

    processor: str
    multiply_adds: tuple[float, float, float]
    elements: tuple[float, float, float]
    # For each element that changes its type, each byte of weights, and each op.
    conversion: float
    byte: float
    call: float
    # The ops whose 8-bit kernel is no faster than one for 16 bits.
    slow_on_8_bits: tuple[type[Op], ...] = ()

    def products(self, op: Op, dtype: DType) -> float:
        """For all multiply-adds of the op."""
        time = multiply_adds(op) * self.multiply_adds[_column(dtype)]
        return time * _DEPTHWISE_FACTOR if isinstance(op, ops.DepthwiseConv2D) else time

    def element(self, kind: type[Op], dtype: DType) -> float:
        is_slow = dtype.bits == 8 and issubclass(kind, self.slow_on_8_bits)
        return self.elements[1 if is_slow else _column(dtype)]


def _column(dtype: DType) -> int:
    return 2 if dtype.is_float else int(dtype.bits > 8)


# One core with XNNPACK, which takes nothing on 16 bits.
PHONE = Speeds(
    "a phone's CPU", (0.01, 0.3, 0.03), (0.2, 3, 0.4), 0.2, 0.05, 300, _ONLY_FAST_IN_FLOAT
)
# It computes in floats whatever the types, and rounds where they are integers.
GPU_SPEEDS = Speeds("a GPU", (0.003, 0.3, 0.003), (0.1, 3, 0.05), 0.05, 0.02, 5000)
# A Cortex-M with CMSIS-NN, which has no fast kernels for floats.
MICROCONTROLLER = Speeds("a Cortex-M", (5, 12, 50), (80, 100, 100), 100, 1, 5000)
# An Ethos-U takes twice as long on 16 bits, and leaves floats to the microcontroller.
NPU = Speeds("an Ethos-U", (0.03, 0.06, 50), (1, 2, 100), 1, 0.5, 2000)
