"""The accelerator's faults in arithmetic, comparisons and activations."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import DType, Shape, Value
from tucano.ops import Activation, Builder
from tucano.passes.legalize.gpu.workarounds import (
    AXES,
    GPU_RANK,
    at_rank,
    copied,
    is_real,
    is_stored,
    may_take,
    stored_array,
    with_rank,
)
from tucano.rewrite import rule
from tucano.rewrite.bounds import bounds
from tucano.rewrite.operands import with_operands

_NEVER_NEGATIVE = (
    ops.Abs, ops.Square, ops.SquaredDifference, ops.Sqrt, ops.Exp, ops.Logistic, ops.Softmax,
    ops.Relu, ops.Relu6,
)  # fmt: skip


def _is_misplaced(shape: Shape, axes: str, rank: int) -> bool:
    """Whether an axis that matters is not where a result of this rank has it."""
    wanted = AXES[rank][rank - len(shape) :]
    places = zip(shape, axes[len(axes) - len(shape) :], wanted, strict=True)
    return any(size != 1 and axis != place for size, axis, place in places)


@rule(quantized=True)
def align_constant_for_gpu(b: Builder, op: ops.Binary) -> Value | None:
    """A float constant gets the last of the accelerator's axes, whichever the other operand has."""
    if is_stored(op.x) == is_stored(op.y) or isinstance(op, ops.Prelu) or not may_take(op):
        return None
    position = int(is_stored(op.y))
    stored, x, shape = op.operands[position], op.operands[1 - position], op.output.shape
    rank = len(shape)
    if not is_real(stored):
        return _aligned_integers(b, op, position)
    misplaced = _is_misplaced(x.shape, AXES[x.rank], rank)
    if misplaced or _is_misplaced(stored.shape, AXES[GPU_RANK], rank):
        return at_rank(b, op, min(rank + 1, GPU_RANK), [1 - position])
    if rank == GPU_RANK and shape[0] != 1 and (x.rank < rank or x.shape[0] == 1):
        # The result would have a batch that its operand lacks.
        return b.add(with_operands(op, {position: copied(b, stored)}), op.output.type)
    return None


def _aligned_integers(b: Builder, op: ops.Binary, position: int) -> Value | None:
    """A single integer passes through float32. Several keep their own axes, and come second."""
    stored, x = op.operands[position], op.operands[1 - position]
    is_single = all(size == 1 for size in stored.shape)
    if stored.dtype is DType.INT32 and is_single:
        fits = abs(stored.uniform) <= DType.FLOAT32.exact_integers
        if fits and not _is_misplaced(x.shape, AXES[x.rank], op.output.rank):
            return None
    elif stored.dtype is DType.INT32 and x.rank == op.output.rank:
        if position == 1 or op.commutative:
            raised = with_operands(op, {position: with_rank(b, stored, x.rank)})
            return None if stored.rank == x.rank else b.add(raised, op.output.type)
    elif stored.dtype is DType.BOOL:
        return None  # the accelerator leaves it
    return b.add(with_operands(op, {position: copied(b, stored)}), op.output.type)


@rule(quantized=True)
def align_quantized_operands_for_gpu(b: Builder, op: ops.Binary) -> Value | None:
    """The accelerator mistakes the scale of an operand to which it has to add axes."""
    if not op.x.type.quantization or isinstance(op, ops.Prelu) or not may_take(op):
        return None
    if is_stored(op.x) or is_stored(op.y) or op.x.rank == op.y.rank:
        return None
    return at_rank(b, op, op.output.rank, [0, 1])


@rule(quantized=True)
def align_condition_for_gpu(b: Builder, op: ops.SelectV2) -> Value | None:
    """The accelerator broadcasts its own axes of a condition, and not the tensor's."""
    if not may_take(op) or not _is_misplaced(
        op.condition.shape, AXES[op.condition.rank], op.output.rank
    ):
        return None
    if any(x.shape not in (op.output.shape, (), (1,)) for x in (op.x, op.y)):
        return None  # it leaves a selection that broadcasts its values
    return at_rank(b, op, op.output.rank)


@rule
def wrap_integers_on_cpu(b: Builder, op: ops.Cast) -> Value | None:
    """The accelerator does not wrap an integer round to fit a type of 8 or 16 bits."""
    dtype = op.out_data_type
    if not (op.x.dtype.is_integer and dtype.is_integer and dtype.bits < 32 and may_take(op)):
        return None
    (low, high), (least, most) = bounds(op.x), dtype.limits
    return None if least <= low and high <= most else b.cast(b.cast(op.x, DType.INT64), dtype)


@rule
def add_pair_for_gpu(b: Builder, op: ops.AddN) -> Value | None:
    """The accelerator takes a sum of two for an ADD, with the faults of that."""
    return op.xs[0] + op.xs[1] if len(op.xs) == 2 and any(map(is_stored, op.xs)) else None


@rule
def clamp_integers_apart_for_gpu(b: Builder, op: ops.Arithmetic) -> Value | None:
    """A fused activation gives garbage on integers."""
    if op.activation is Activation.NONE or is_real(op.x) or not may_take(op):
        return None
    low, high = op.activation.bounds
    result = b.add(op.replaced(activation=Activation.NONE))
    result = result if low is None else b.maximum(result, low)
    return result if high is None else b.minimum(result, high)


@rule(quantized=True)
def use_prelu_for_gpu(b: Builder, op: ops.LeakyRelu) -> Value | None:
    """The accelerator takes the greater of x and alpha * x."""
    if 0 <= op.alpha <= 1 or not may_take(op):
        return None
    if op.x.dtype is not DType.FLOAT32:
        return at_rank(b, op, GPU_RANK + 1)
    channels = [size for size in op.x.shape[-1:] if isinstance(size, int)]
    return b.add(ops.Prelu(op.x, b.constant(np.full(channels, op.alpha, np.float32))))


@rule(quantized=True)
def keep_prelu_from_gpu(b: Builder, op: ops.Prelu) -> Value | None:
    """A slope for each pixel fails to load if there is a batch."""
    if op.x.type.shape is None or op.x.rank != GPU_RANK or op.x.shape[0] == 1 or not may_take(op):
        return None
    if not is_stored(op.y) or op.y.shape not in (op.x.shape[1:], (1, *op.x.shape[1:])):
        return None
    if all(size == 1 for size in op.y.shape[:-1]):
        return None
    return at_rank(b, op, GPU_RANK + 1)


@rule
def take_power_of_magnitude_for_gpu(b: Builder, op: ops.Pow) -> Value | None:
    """On the accelerator a negative base gives NaN, but for squares and cubes, and 0 ** 0 is 0."""
    if not op.x.dtype.is_float or not may_take(op):
        return None
    x, bases, exponents = op.x, stored_array(op.x), stored_array(op.y)
    if bases is not None and (bases > 0).all():
        return None
    if exponents is not None and exponents.all():
        if (exponents % 1).all() or isinstance(x.producer, _NEVER_NEGATIVE):
            return None
        if exponents.size == 1 and exponents.item() in (2, 3):
            return None
        if not (exponents % 2).any():
            return b.pow(b.abs(x), op.y)
        if (exponents % 2 == 1).all():
            power = b.pow(b.abs(x), op.y)
            return b.select(x < 0, -power, power)
    return at_rank(b, op, GPU_RANK + 1, [int(is_stored(x))])


@rule
def keep_nan_from_gpu(b: Builder, op: ops.Clamp) -> Value | None:
    """A power that is left to the CPU may be NaN, which the accelerator clamps to a number."""
    view = op.x.producer
    if not isinstance(view, ops.Reshape) or not isinstance(view.x.producer, ops.Pow):
        return None
    if not may_take(op) or view.x.type.shape is None or view.x.rank <= GPU_RANK:
        return None
    return b.add(view.replaced(x=b.add(op.replaced(x=view.x))), op.output.type)


@rule
def keep_long_shift_from_gpu(b: Builder, op: ops.RightShift) -> Value | None:
    """The kernel clamps the count to the width of the type, and the accelerator does not."""
    low, high = bounds(op.y)
    if not may_take(op) or (low >= 0 and high < op.x.dtype.bits):
        return None
    return at_rank(b, op, GPU_RANK + 1, [int(is_stored(op.x))])


@rule
def keep_atan2_from_gpu(b: Builder, op: ops.Atan2) -> Value | None:
    """The accelerator gives an angle where both operands are zero."""
    return at_rank(b, op, GPU_RANK + 1, [0, 1]) if may_take(op) else None


RULES = [
    wrap_integers_on_cpu,
    add_pair_for_gpu,
    clamp_integers_apart_for_gpu,
    use_prelu_for_gpu,
    keep_prelu_from_gpu,
    take_power_of_magnitude_for_gpu,
    keep_atan2_from_gpu,
    keep_nan_from_gpu,
    keep_long_shift_from_gpu,
    align_constant_for_gpu,
    align_quantized_operands_for_gpu,
    align_condition_for_gpu,
]
