"""Finds the floats in which a last bit, or the sign of a zero, decides a result.

A step is an op such as a floor or a comparison. What lies ahead of one must be computed as the
source computes it, unless it is noisy: behind a layer with learned weights, whose sums no two
kernels round alike.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import numpy as np

from tucano import ops
from tucano.ir import Array, Op, Value
from tucano.ir.traits import SameScale
from tucano.ops import Activation
from tucano.rewrite.flow import Flow, holds_floats

_STEPS = (
    ops.Rounding, ops.FloorMod, ops.Comparison, ops.Atan2, ops.Cast, ops.Bucketize, ops.Range,
    ops.Where, ops.ArgReduction, ops.TopK, ops.Unique,
)  # fmt: skip
# A filter or a colour matrix that someone wrote down has few different weights, or short ones.
_FEW_WEIGHTS = 16
_SHORT_BITS = 12
_MOST_WEIGHTS_READ = 1 << 20
_SAMPLE = 1 << 12
_NEVER = -1


def is_step(op: Op) -> bool:
    """Whether the smallest change of a float operand can change its result by much."""
    if not isinstance(op, _STEPS) or not holds_floats(op.data):
        return False
    if isinstance(op, ops.Atan2):
        return not (op.y.uniform or 0) > 0  # the cut is along the negative axis
    return not (isinstance(op, ops.Cast) and holds_floats(op.output))


def tests_finiteness(op: Op) -> bool:
    """Whether it is the comparison in IsInf, IsFinite or IsNan, or one like them."""
    if not isinstance(op, ops.Comparison) or not op.x.dtype.is_float:
        return False
    return op.x is op.y or any(abs(x.uniform or 0) == math.inf for x in op.operands)


def is_short(array: Array) -> bool:
    """Whether all are small multiples of one power of two, so that sums of them do not round."""
    array = array.astype(np.float64)
    _, exponent = np.frexp(np.abs(array).max(initial=0))
    multiples = np.ldexp(array, _SHORT_BITS - exponent)
    return bool((multiples == np.rint(multiples)).all())


def is_learned_layer(op: Op | None) -> bool:
    """Whether it sums products with weights that look trained."""
    if isinstance(op, ops.Affine):
        return _are_learned(op.weights)
    if isinstance(op, ops.BatchMatMul):
        return _are_learned(op.x) or _are_learned(op.y)
    return isinstance(op, ops.Cell)


def _are_learned(weights: Value) -> bool:
    if isinstance(stored := weights.producer, ops.Recoding | ops.FakeQuant):
        return stored.x.constant is not None
    if (tensor := weights.constant) is None:
        return False
    if weights.type.quantization or tensor.size > _MOST_WEIGHTS_READ:
        return True
    flat = tensor.numpy().ravel().real
    sample = flat[flat != 0][:_SAMPLE].astype(np.float64)
    return len(set(sample.tolist())) > _FEW_WEIGHTS and not is_short(sample)


def _settles(op: Op | None) -> bool:
    """Whether it gives exact numbers other than zero, whatever it is given."""
    if isinstance(op, ops.Extremum):
        return any(x.constant is not None and x.uniform != 0 for x in op.operands)
    if isinstance(op, ops.Clamp):
        return op.high is not None
    clamps = isinstance(op, ops.Arithmetic) and op.activation not in (0, Activation.RELU)
    return clamps or isinstance(op, ops.Rounding)


def noisy_values(
    flow: Flow,
    region: set[Value],
    origins: Iterable[Value],
    settles: Callable[[Op | None], bool] = _settles,
) -> set[Value]:
    """The values of the region in which each element carries the rounding errors of the origins."""

    def needs(value: Value) -> int:
        op = value.producer
        if settles(op):
            return _NEVER
        if value in flow.passed or (op and isinstance(op.quantization, SameScale)):
            return sum(source.uniform != 0 for source in flow.sources(value))
        return 1

    return flow.after(origins, region, needs)


def exact_values(flow: Flow, steps: Iterable[Op]) -> set[Value]:
    """The values ahead of these steps that may be exact in the source."""
    operands = [x for op in steps for x in op.operands]
    learned: set[Value] = set()

    def passes(value: Value) -> bool:
        if is_learned_layer(value.producer):
            learned.add(value)
        return value not in learned

    noisy = noisy_values(flow, flow.before(operands, passes), learned)
    return flow.before(operands, lambda value: value not in noisy) - noisy


def signed_zeros(flow: Flow, steps: Iterable[Op], exact: set[Value]) -> set[Value]:
    """The values whose zeros give their signs to an angle, or to an infinity ahead of a step."""
    angles = [x for op in steps if isinstance(op, ops.Atan2) for x in op.operands]
    divisors = [value.producer.y for value in exact if isinstance(value.producer, ops.Div)]
    return flow.before(angles + divisors, lambda value: not is_learned_layer(value.producer))


def is_power_of_two(number: float) -> bool:
    """Whether it is one, so that to multiply or divide by it rounds nothing."""
    return math.frexp(number)[0] == 0.5
