"""Ops that do nothing, and operands that change nothing."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Value
from tucano.ops import Builder
from tucano.passes.optimize.matching import (
    fits_in,
    has_type_of,
    only_moves,
    reshaped,
    split_constant,
    with_number,
)
from tucano.rewrite import rule

# The right operand that leaves the left one as it is.
_NEUTRAL = {
    ops.Add: 0, ops.Sub: 0, ops.Mul: 1, ops.Div: 1, ops.Pow: 1,
    ops.LogicalAnd: True, ops.LogicalOr: False,
    ops.Maximum: float("-inf"), ops.Minimum: float("inf"),
}  # fmt: skip


@rule(quantized=True)
def drop_move_to_the_same_shape(
    b: Builder,
    op: ops.Reshape
    | ops.Squeeze
    | ops.BroadcastTo
    | ops.Tile
    | ops.Padder
    | ops.Slice
    | ops.Split
    | ops.SplitV
    | ops.BlockShuffle,
) -> Value | None:
    """These ops change the shape whenever they change anything."""
    x = op.data
    return x if has_type_of(x, op.output) and len(op.outputs) == 1 else None


@rule
def drop_neutral_operand(b: Builder, op: ops.Binary) -> Value | None:
    """x + 0, x * 1 and their kin  ->  x"""
    if (pair := split_constant(op)) is None or type(op) not in _NEUTRAL:
        return None
    x, c = pair
    if c.uniform != _NEUTRAL[type(op)] or not (op.commutative or x is op.x):
        return None
    if not fits_in(c.type.shape, x.type.shape):
        return None
    return b.activate(x, op.activation) if isinstance(op, ops.Arithmetic) else x


@rule
def drop_single_operand(b: Builder, op: ops.AddN | ops.Concatenation) -> Value | None:
    return op.data if len(op.inputs) == 1 else None


@rule
def drop_repeated_operand(
    b: Builder, op: ops.Extremum | ops.LogicalAnd | ops.LogicalOr
) -> Value | None:
    return op.x if op.x is op.y else None


@rule
def drop_known_selection(b: Builder, op: ops.Select | ops.SelectV2) -> Value | None:
    condition = op.condition.uniform
    if condition is None and op.x is not op.y:
        return None
    chosen = op.x if condition else op.y
    if isinstance(op, ops.Select):
        return chosen
    return chosen if all(fits_in(v.type.shape, chosen.type.shape) for v in op.operands) else None


@rule
def drop_reduction_of_single_elements(b: Builder, op: ops.Reduction) -> Value | None:
    if op.axes.type.shape == (0,):
        return op.x
    if (axes := op.reduced) is None or any(op.x.shape[axis] != 1 for axis in axes):
        return None
    return reshaped(b, op.x, op.output.shape)


@rule(quantized=True)
def drop_reversal_of_single_elements(b: Builder, op: ops.Reverse) -> Value | None:
    if (axes := op.axes.ints) is None or (shape := op.x.type.shape) is None:
        return None
    single = all(-len(shape) <= axis < len(shape) and shape[axis] == 1 for axis in axes)
    return op.x if single and only_moves(op) else None


@rule
def drop_resize_to_the_same_size(b: Builder, op: ops.Resize) -> Value | None:
    return op.x if has_type_of(op.x, op.output) else None


@rule
def drop_pool_of_one_pixel(b: Builder, op: ops.MaxPool2D | ops.AveragePool2D) -> Value | None:
    if op.filter_height == op.filter_width == op.stride_h == op.stride_w == 1:
        return b.activate(op.x, op.activation)
    return None


@rule
def drop_double_negation(b: Builder, op: ops.Neg | ops.LogicalNot) -> Value | None:
    inner = op.x.producer
    return inner.data if inner is not None and type(inner) is type(op) else None


@rule
def drop_lossless_cast(b: Builder, op: ops.Cast) -> Value | None:
    """A cast to the same type goes, and so does a first cast that loses nothing."""
    if op.x.dtype is op.out_data_type:
        return op.x
    inner = op.x.producer
    if not isinstance(inner, ops.Cast) or inner.is_quantized:
        return None
    source, middle, target = inner.x.dtype, op.x.dtype, op.out_data_type
    # An integer that does not fit wraps around, but a float saturates.
    changes_overflow = source.is_integer and middle.is_float and target.is_integer
    if not _holds(middle, source) or (changes_overflow and not _holds(target, source)):
        return None
    return b.cast(inner.x, target)


def _holds(wide: DType, narrow: DType) -> bool:
    """Whether every value of `narrow` is one of `wide`."""
    if narrow is DType.BOOL:
        return wide.is_integer or wide.is_float
    if narrow.is_integer and wide.is_integer:
        return wide.limits[0] <= narrow.limits[0] and narrow.limits[1] <= wide.limits[1]
    is_number = narrow.is_integer or narrow.is_float
    return is_number and wide in (DType.FLOAT32, DType.FLOAT64) and narrow.bits < wide.bits


@rule
def drop_dropout_that_keeps_everything(
    b: Builder, op: ops.Floor | ops.GreaterEqual
) -> Value | None:
    """floor(1 + uniform) and uniform >= 0 are always one."""
    noise, inner = op.x, op.x.producer
    if isinstance(op, ops.Floor):
        if not isinstance(inner, ops.Add) or (pair := with_number(inner)) is None or pair[1] != 1:
            return None
        noise = pair[0]
    elif not isinstance(noise.producer, ops.RandomUniform) or with_number(op) != (noise, 0):
        return None
    if not isinstance(source := noise.producer, ops.RandomUniform):
        return None
    return b.fill(source.data, 1, op.output.dtype)


RULES = [
    drop_move_to_the_same_shape,
    drop_neutral_operand,
    drop_single_operand,
    drop_repeated_operand,
    drop_known_selection,
    drop_reduction_of_single_elements,
    drop_reversal_of_single_elements,
    drop_resize_to_the_same_size,
    drop_pool_of_one_pixel,
    drop_double_negation,
    drop_lossless_cast,
    drop_dropout_that_keeps_everything,
]
