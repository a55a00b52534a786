"""Integer ops that stand in for one whose own kernel is missing or unsafe.

They are chosen as the model is built, when an op's precision and its samples are known.
"""

from __future__ import annotations

import math

import numpy as np

from tucano import ops
from tucano.ir import DType, Op, Quantization, TensorType, Value
from tucano.ops import Builder
from tucano.passes.quantize import parameters
from tucano.passes.quantize.fixed_point import at_least, beside, computed, quantization_of, step_of
from tucano.passes.quantize.operands import is_float32
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.ranges import Ranges
from tucano.passes.quantize.statistics import Statistics
from tucano.targets.litert import LiteRT

_LONGEST_TABLE = 4096
# Of the greatest to the least. For more, the table of RSQRT in int16 is coarser than DIV.
_WIDEST_DIVISORS = 32
# Beyond this, adding a mask in float32 leaves too little of the scores to matter.
_ABSORBING = 1e7


class Substitutes:
    """Each method takes an op of the float model, and its operands as they are quantized."""

    def __init__(self, plan: Plan, target: LiteRT, ranges: Ranges) -> None:
        self._plan, self._target = plan, target
        self._statistics, self._saturation = ranges.statistics, ranges.saturation

    def result(self, b: Builder, op: Op, twin: Op, type: TensorType) -> Value | None:
        """None if the op's own kernel will do. `twin` is the op on those operands."""
        seen = self._statistics.get(op.y) if isinstance(op, ops.Div) else None
        if isinstance(twin, ops.Div) and seen and (least := least_divisor(seen)):
            is_even = seen.extremes()[1] < _WIDEST_DIVISORS * least
            if is_even or not self._target.has_integer_kernel(op, type.dtype):
                assert type.quantization is not None
                return _divide_by_roots(b, twin, least, type.quantization)
        # A root in float needs its epsilon, as far as the legalizer can tell.
        in_float = [x for x in op.outputs[0].users if not self._plan[x].is_integer]
        if isinstance(twin, ops.Add) and all(isinstance(x, ops.Softmax) for x in in_float):
            return _unchanged_term(twin, type)
        return None

    def operands(self, b: Builder, op: Op, inputs: list[Value | None]) -> list[Value | None]:
        """Those on which its kernel does what the float op would."""
        if isinstance(op, ops.Sqrt | ops.Rsqrt):
            seen = self._statistics.get(op.x)
            if seen and seen.extremes()[0] < 0:  # the kernel would stop, where a NaN is dropped
                return [x and at_least(b, x, 0) for x in inputs]
        if isinstance(op, ops.Div) and least_divisor(self._statistics.get(op.y)):
            x, y = inputs
            return [x, y and at_least(b, y, step_of(y))]  # and on a zero
        if self._keeps_scores_in_masked_rows(op):
            masks = [i for i, x in enumerate(op.operands) if self._saturation.is_mask(x)]
            if len(masks) == 1 and (mask := inputs[masks[0]]) and mask.type.shape:
                kind = ops.ReduceMin if isinstance(op, ops.Sub) and masks[0] else ops.ReduceMax
                inputs[masks[0]] = _lift_masked_rows(b, mask, kind, self._target)
        return inputs

    def _keeps_scores_in_masked_rows(self, op: Op) -> bool:
        """Whether it adds a mask like -1e4 to logits, of which whole rows were seen masked."""
        if not isinstance(op, ops.Add | ops.Sub) or op.output not in self._statistics:
            return False
        is_for_softmax = all(isinstance(user, ops.Softmax) for user in op.output.users)
        return is_for_softmax and self._statistics[op.output].highest_masked_peak > -_ABSORBING


def counts_of(value: Value) -> Value | None:
    """The integers that a float is a cast of."""
    op = value.producer
    is_cast = isinstance(op, ops.Cast) and is_float32(value) and op.x.dtype.is_integer
    return op.data if op and is_cast else None


def cast_by_looking_up(b: Builder, counts: Value, type: TensorType) -> Value:
    """Plain integers as quantized ones. A CAST would ignore the scale, and wrap round."""
    quantization = type.quantization
    assert quantization is not None
    low, high = parameters.range_of(quantization, type.dtype)
    first, last = (round(float(end)) for end in np.clip([low, high], -(2**30), 2**30 - 1))
    stride = math.ceil((last - first + 1) / min(_LONGEST_TABLE, 4 << type.dtype.bits))
    if counts.dtype.bits < 32 or counts.dtype is DType.UINT32:
        counts = b.cast(counts, DType.INT32 if counts.dtype.bits < 32 else DType.INT64)
    index = b.cast(b.clip(counts, first, last), DType.INT32)
    if first or stride > 1:
        index = index + (stride // 2 - first)
    if stride > 1:
        index = index / stride
    entries = np.arange(first, last + stride, stride, dtype=np.float64)
    table = parameters.quantized_constant(entries, quantization, type.dtype, "")
    return b.add(ops.Gather(table, index, 0, 0), type)


def least_divisor(statistics: Statistics | None) -> float | None:
    """The least positive value of a tensor that is never negative."""
    if statistics is None or (low := statistics.extremes()[0]) < 0:
        return None
    least = low or min(float(x[x > 0].min(initial=math.inf)) for x in statistics.rows)
    return least if math.isfinite(least) else None


def _divide_by_roots(b: Builder, op: ops.Div, least: float, result: Quantization) -> Value:
    """x * rsqrt(y) * rsqrt(y) for quantized operands. DIV stops on a `y` that rounds to zero."""
    # Unseen divisors may be smaller.
    largest = max(least / 2, step_of(op.y)) ** -0.5
    root = computed(b, ops.Rsqrt(at_least(b, op.y, 0)), (0, largest))
    inverse = computed(b, ops.Mul(root, root), (0, largest**2))
    return computed(b, ops.Mul(op.x, inverse, op.activation), result)


def _lift_masked_rows(b: Builder, mask: Value, kind: type[ops.Reduction], target: LiteRT) -> Value:
    """Take from each row of a mask what all of it has, which a softmax does not see."""
    quantization = quantization_of(mask)
    extreme = kind(mask, b.vector([mask.rank - 1]), keep_dims=True)
    if mask.array is not None:
        reals = quantization.dequantize(mask.array)
        return beside(mask, reals - extreme.evaluate(reals, np.array([-1])))
    if mask.dtype is DType.INT16 and not target.has_integer_kernel(extreme, mask.dtype):
        # Nor does the softmax see how coarsely that is known.
        narrow = parameters.converted(quantization, mask.dtype, DType.INT8)
        coarse = b.add(ops.Quantize(mask), mask.type.with_dtype(DType.INT8, narrow))
        found = computed(b, extreme.replaced(x=coarse), narrow)
        common = b.add(ops.Quantize(found), found.type.with_dtype(mask.dtype, quantization))
    else:
        common = computed(b, extreme, quantization)
    return computed(b, ops.Sub(mask, common), quantization)


def _unchanged_term(op: ops.Add, result: TensorType) -> Value | None:
    """The operand to which it adds a constant of under half a step, such as an epsilon."""
    x, term = (op.x, op.y) if op.y.constant is not None else (op.y, op.x)
    if op.activation is not ops.Activation.NONE or term.array is None or x.type != result:
        return None
    size = np.abs(quantization_of(term).dequantize(term.array)).max(initial=0)
    return x if size < step_of(x) / 2 else None
