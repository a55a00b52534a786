"""The functions that have an op class but no builtin."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tucano import ops
from tucano.decompose.table import decomposition
from tucano.ir import Value
from tucano.ops import Builder

# The greatest error in float32, over all results that are normal numbers.
APPROXIMATIONS = {
    "Erf": "1e-6 relative",
    "Erfc": "1e-5 relative",
    "Softplus": "4e-6 relative; 3e-7 absolute where it feeds only Tanh, as in Mish",
}

# A minimax fit of atanh(erf(x)) / x in x * x, highest power first. It grows without bound.
_ERF = (
    1.4185219460e-07, -5.6684751759e-06, 8.7637325171e-05, -6.1978465432e-04, -1.9183080625e-04,
    1.0276905579e-01, 1.1283792743,
)  # fmt: skip
# A minimax fit of erfc(x) * exp(x * x) as the continued fraction k / (x + c + k / (x + c + ...)).
_ERFC = (
    (0.5641183077501186, -0.004173255399297915),
    (0.5604968079811851, 0.9328951984179525),
    (-3.699507389247083, 4.195293113926539),
    (11.247495566959833, -0.15304881115571137),
)
# The same for log(1 + x) / x on [0, 1], less a constant.
_LOG1P = ((2.1616275360, 2.8655486656), (-0.9270926586, 1.8133102786))
_LOG1P_CONSTANT = 0.0818293755


def _continued_fraction(x: Value, terms: Sequence[tuple[float, float]]) -> Value:
    """What the first numerator is divided by."""
    denominator = x + terms[-1][1]
    for (numerator, _), (_, shift) in zip(terms[:0:-1], terms[-2::-1], strict=True):
        denominator = x + shift + numerator / denominator
    return denominator


@decomposition
def erf(b: Builder, op: ops.Erf) -> Value:
    square = b.square(op.x)
    total = square * _ERF[0] + _ERF[1]
    for coefficient in _ERF[2:]:
        total = total * square + coefficient
    return b.tanh(total * op.x)


@decomposition
def erfc(b: Builder, op: ops.Erfc) -> Value:
    size = b.abs(op.x)
    tail = b.exp(math.log(_ERFC[0][0]) - b.square(op.x)) / _continued_fraction(size, _ERFC)
    return b.select(op.x < 0, 2 - tail, tail)


@decomposition
def softplus(b: Builder, op: ops.Softplus) -> Value:
    x = op.x
    if all(isinstance(user, ops.Tanh) for user in op.output.users):
        return b.relu(x) - b.log(b.sigmoid(b.abs(x)))
    # Not LOG, whose error near 1 would be all there is far below zero.
    small = b.exp(-b.abs(x))
    ratio = _LOG1P[0][0] / _continued_fraction(small, _LOG1P) + _LOG1P_CONSTANT
    return b.relu(x) + small * ratio
