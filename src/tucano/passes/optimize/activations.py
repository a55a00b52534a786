"""Activations that a model spells out in arithmetic: GELU, hard-swish, PReLU and leaky ReLU."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tucano import ops
from tucano.ir import Array, Op, Value
from tucano.ops import Activation, Builder
from tucano.passes.optimize.clamps import OPEN, Bounds, as_clamp, known_bounds
from tucano.passes.optimize.matching import (
    WIDE_FLOATS,
    as_linear,
    fits_in,
    has_type_of,
    is_unclamped,
    with_number,
)
from tucano.rewrite import rule

# Models round constants such as the root of two. This much moves a result by under 1e-5.
_TOLERANCE = 2e-5
_DEEPEST = 6
_GATES = ops.Erf, ops.Erfc, ops.Tanh, ops.Logistic, ops.Clamp, ops.Extremum, ops.Add
_ROOT_HALF = math.sqrt(0.5)
_TANH_ARGUMENT = [0, math.sqrt(2 / math.pi), 0, 0.044715 * math.sqrt(2 / math.pi)]
_SIGMOID_ARGUMENT = [2 * coefficient for coefficient in _TANH_ARGUMENT]


def _close(found: Sequence[float] | Array | None, wanted: Sequence[float]) -> bool:
    if found is None or len(found) != len(wanted):
        return False
    return all(math.isclose(a, z, rel_tol=_TOLERANCE) for a, z in zip(found, wanted, strict=True))


def _polynomial(value: Value, x: Value, depth: int = _DEEPEST) -> Array | None:
    """The coefficients of the value as a polynomial in `x`, the constant term first."""
    if value is x:
        return np.array([0.0, 1.0])
    if value.constant is not None:
        return None if (number := value.uniform) is None else np.array([float(number)])
    op = value.producer
    return _polynomial_of(op, x, depth - 1) if op and depth and is_unclamped(op) else None


def _polynomial_of(op: Op, x: Value, depth: int = _DEEPEST) -> Array | None:
    if not isinstance(op, ops.Arithmetic | ops.Neg | ops.Square | ops.Pow):
        return None
    if (p := _polynomial(op.operands[0], x, depth)) is None:
        return None
    if isinstance(op, ops.Unary):
        return -p if isinstance(op, ops.Neg) else np.convolve(p, p)
    if (q := _polynomial(op.y, x, depth)) is None:
        return None
    if isinstance(op, ops.Mul):
        return np.convolve(p, q)
    if isinstance(op, ops.Div):
        return p / q if len(q) == 1 and q[0] else None
    if isinstance(op, ops.Pow):
        return np.convolve(np.convolve(p, p), p) if q.tolist() == [3] else None
    total = np.zeros(max(len(p), len(q)))
    total[: len(p)] += p
    total[: len(q)] += q if isinstance(op, ops.Add) else -q
    return total


def _peel(value: Value) -> tuple[Value, float, float]:
    """The value as core * scale + shift, with numbers for the two."""
    scale, shift = 1.0, 0.0
    for _ in range(_DEEPEST):
        op = value.producer
        if not isinstance(op, ops.Arithmetic) or not is_unclamped(op):
            break
        if with_number(op) is None or (linear := as_linear(op)) is None:
            break
        shift += 0 if linear.shift is None else scale * linear.shift.flat[0]
        scale *= 1 if linear.scale is None else linear.scale.flat[0]
        value = linear.x
    return value, scale, shift


def _gated(gate: Value, scale: float, shift: float, x: Value) -> tuple[Op, float] | None:
    """The activation and the factor whose product is x * (gate * scale + shift)."""
    op = gate.producer
    if isinstance(op, ops.Erf | ops.Tanh) and _close([shift], [scale]):
        wanted = _TANH_ARGUMENT if isinstance(op, ops.Tanh) else [0, _ROOT_HALF]
        matches = _close(_polynomial(op.x, x), wanted)
        return (ops.Gelu(x, isinstance(op, ops.Tanh)), 2 * scale) if matches else None
    if shift or op is None:
        return None
    if isinstance(op, ops.Erfc):
        return (ops.Gelu(x), 2 * scale) if _close(_polynomial(op.x, x), [0, -_ROOT_HALF]) else None
    if isinstance(op, ops.Logistic):
        matches = _close(_polynomial(op.x, x), _SIGMOID_ARGUMENT)
        return (ops.Gelu(x, approximate=True), scale) if matches else None
    bounds = OPEN
    for _ in range(2):
        if clamp := as_clamp(gate.producer):
            gate, bounds = clamp[0], clamp[1].within(bounds)
    low, high = known_bounds(gate).within(bounds)
    if low != 0 or not 0 < high < math.inf or gate.producer is None:
        return None
    matches = _close(_polynomial_of(gate.producer, x), [high / 2, high / 6])
    return (ops.HardSwish(x), high * scale) if matches else None


@rule
def recognize_gated_activation(b: Builder, op: ops.Mul) -> Value | None:
    """x * (1 + erf(x / sqrt(2))) / 2  ->  gelu(x);  x * relu6(x + 3) / 6  ->  hard_swish(x)

    A factor that is left over is multiplied in afterwards, where it meets any that follows.
    """
    if op.x.constant or op.y.constant or op.x.dtype not in WIDE_FLOATS:
        return None
    for side, gate in (op.x, op.y), (op.y, op.x):
        core, scale, shift = _peel(gate)
        if not isinstance(core.producer, _GATES):
            continue
        for x, weight, offset in dict.fromkeys([(side, 1.0, 0.0), _peel(side)]):
            if (
                not offset
                and has_type_of(x, op.output)
                and (found := _gated(core, scale, shift, x))
            ):
                result, factor = b.add(found[0]), found[1] * weight
                if not math.isclose(factor, 1, rel_tol=1e-6):
                    result = result * factor
                return b.activate(result, op.activation)
    return None


class _Slopes(NamedTuple):
    """A function of x that is x * above where x is positive, and x * below elsewhere."""

    above: Any
    below: Any

    def greater(self, other: _Slopes) -> _Slopes:
        return _Slopes(np.maximum(self.above, other.above), np.minimum(self.below, other.below))

    def times(self, factor: Any) -> _Slopes:
        return _Slopes(self.above * factor, self.below * factor)


_ZERO = _Slopes(0.0, 0.0)


def _slopes(value: Value, x: Value, depth: int = _DEEPEST) -> _Slopes | None:
    if value is x:
        return _Slopes(1.0, 1.0)
    op = value.producer
    if op is None or not depth:
        return _ZERO if value.uniform == 0 else None
    if not isinstance(op, ops.Arithmetic) or op.activation is Activation.NONE:
        return _unclamped_slopes(op, x, depth - 1)
    slopes = _unclamped_slopes(op, x, depth - 1) if op.activation is Activation.RELU else None
    return slopes and slopes.greater(_ZERO)


def _unclamped_slopes(op: Op, x: Value, depth: int) -> _Slopes | None:
    if isinstance(op, ops.Mul | ops.Div | ops.Neg):
        linear = as_linear(op)
        return linear and (p := _slopes(linear.x, x, depth)) and p.times(linear.scale)
    if isinstance(op, ops.Relu | ops.Abs):
        p = _slopes(op.x, x, depth)
        return p and p.greater(_ZERO if isinstance(op, ops.Relu) else p.times(-1))
    if not isinstance(op, ops.Add | ops.Sub | ops.Extremum | ops.Select | ops.SelectV2):
        return None
    if (p := _slopes(op.x, x, depth)) is None or (q := _slopes(op.y, x, depth)) is None:
        return None
    if isinstance(op, ops.Maximum):
        return p.greater(q)
    if isinstance(op, ops.Minimum):
        return p.times(-1).greater(q.times(-1)).times(-1)
    if isinstance(op, ops.Arithmetic):
        q = q if isinstance(op, ops.Add) else q.times(-1)
        return _Slopes(p.above + q.above, p.below + q.below)
    test = op.operands[0].producer
    if not isinstance(test, ops.Comparison) or test.commutative:
        return None
    if test.x is not x or test.y.uniform != 0:
        return None
    if isinstance(test, ops.Less | ops.LessEqual):
        p, q = q, p
    return _Slopes(p.above, q.below)


@rule
def recognize_leaky_activation(
    b: Builder, op: ops.Add | ops.Sub | ops.Maximum | ops.Select | ops.SelectV2
) -> Value | None:
    """relu(x) - a * relu(-x), max(x, a * x) and their kin  ->  prelu(x, a), or leaky_relu(x)"""
    if op.x.constant or op.y.constant:
        return None
    for x in op.x, op.y:
        if isinstance(op, ops.Arithmetic):
            clamp = as_clamp(x.producer)
            if clamp is None or clamp[1] != Bounds(0, math.inf):
                continue
            x = clamp[0]
        if x.dtype not in WIDE_FLOATS or not has_type_of(x, op.output):
            continue
        slopes = _unclamped_slopes(op, x, _DEEPEST)
        if slopes is None or np.any(slopes.above != 1):
            continue
        below = np.asarray(slopes.below)
        if (below == below.flat[0]).all():
            result = b.add(ops.LeakyRelu(x, float(below.flat[0])))
        elif fits_in(below.shape, x.shape):
            result = b.add(ops.Prelu(x, b.constant(below, x.dtype)), x.type)
        else:
            continue
        return b.activate(result, ops.fused_activation(op))
    return None


RULES = [recognize_gated_activation, recognize_leaky_activation]
