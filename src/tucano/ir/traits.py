"""What an op class declares about how it is quantized."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias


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
