"""Finds the float64 ops for which float32 is too short, such as a difference of timestamps."""

from __future__ import annotations

from itertools import islice

import numpy as np

from tucano import ops
from tucano.ir import Array, DType, Effect, Model, Op, Value
from tucano.rewrite.bounds import bounds
from tucano.rewrite.exactness import is_short, is_step, noisy_values
from tucano.rewrite.flow import Flow
from tucano.rewrite.operands import data_operands
from tucano.targets.kernels import kernel_of

# What float32 loses when a shift of this size cancels is about 1e-5.
_LARGEST_SHIFT = 256
# Images are scaled to sides of up to this length, as in width * 640 / height.
_LARGEST_GAIN_OF_SIZE = 4096
_MOST_READ = 1 << 16
_MOST_FOLLOWED = 200
ORDERED = (
    ops.ReduceMax, ops.ReduceMin, ops.ArgReduction, ops.TopK, ops.Unique, ops.MaxPool2D,
    ops.UnsortedSegmentMax, ops.UnsortedSegmentMin,
)  # fmt: skip
_SCATTERED_SUMS = ops.SegmentSum, ops.UnsortedSegmentSum, ops.ScatterNd
_ROUNDING = (
    ops.Arithmetic, ops.AddN, ops.Square, ops.SquaredDifference, ops.Sqrt, ops.FloorDiv,
    ops.FloorMod, ops.Sum, ops.Mean, ops.Cumsum, ops.Range,
)  # fmt: skip
_KEEPING = (
    ops.Mover, *ORDERED, ops.Neg, ops.Abs, ops.Extremum, ops.Clamp, ops.Floor, ops.Ceil, ops.Round,
    ops.Cast, ops.Bitcast, ops.Sign, ops.ReadVariable, ops.If, ops.While,
)  # fmt: skip
_KEEPING_SIGNS = (
    ops.Mover, ops.Mul, ops.Div, ops.Cast, ops.Extremum, ops.ReduceMax, ops.ReduceMin, ops.Floor,
    ops.Ceil, ops.Round,
)  # fmt: skip
FILTERS = ops.FullyConnected, ops.Conv2D, ops.DepthwiseConv2D


def sensitive_part(model: Model, *, counts_rounding: bool) -> tuple[list[Op], set[Value]]:
    """The sensitive ops that more bits reach than float32 has, and the values that they need.

    What comes from a learned layer, or from a function that only float32 has, is noisy anyway.
    Unless `counts_rounding`, only the model's data count, and not the bits that arithmetic adds.
    """
    flow = Flow(model)
    sensitive = [op for op in model.ops() if _is_sensitive(op)]
    region = flow.before((x for op in sensitive for x in op.operands), _is_wide)
    narrowed = [value for value in region if _is_wide(value) and not _is_followed(value.producer)]
    noisy = noisy_values(flow, region, narrowed, settles=lambda _: False)
    clean = {value for value in region - noisy if _is_wide(value)}
    long = [value for value in clean if _exceeds_float32(value, flow, counts_rounding)]
    reached = flow.after(long, clean, lambda _: 1)
    roots = [op for op in sensitive if reached & {*op.operands} and not noisy & {*op.operands}]
    return roots, flow.before((x for op in roots for x in op.operands), clean.__contains__) & clean


def _is_wide(value: Value) -> bool:
    return value.dtype is DType.FLOAT64


def _small_array(value: Value) -> Array | None:
    return value.array if value.constant and value.constant.size <= _MOST_READ else None


def _is_followed(op: Op | None) -> bool:
    """Whether its result can have the precision of its operands."""
    if isinstance(op, ops.Pow):
        return op.y.uniform in (2, 0.5) and op.output.type == op.x.type
    if isinstance(op, FILTERS):
        return _is_plain_filter(op)
    if isinstance(op, ops.AveragePool2D):
        return _has_fixed_image(op)
    if isinstance(op, _SCATTERED_SUMS):
        return all(x.type.shape is not None for x in op.operands)
    return op is None or isinstance(op, (*_ROUNDING, *_KEEPING))


def _is_plain_filter(op: ops.Affine) -> bool:
    """Whether it only adds and subtracts a few neighbours, or small multiples of them."""
    weights = _small_array(op.weights)
    is_fixed = isinstance(op, ops.FullyConnected) or _has_fixed_image(op)
    return is_fixed and weights is not None and is_short(weights)


def _has_fixed_image(op: Op) -> bool:
    return all(isinstance(size, int) for size in op.data.dims(4)[1:])


def _is_sensitive(op: Op) -> bool:
    """Whether the bits that float32 lacks can make up much of its result."""
    if not op.inputs or op.graph_names or kernel_of(op) is None or not _is_wide(op.data):
        return False
    if isinstance(op, ops.Add | ops.Sub | ops.SquaredDifference):
        return _may_cancel(op)
    if isinstance(op, FILTERS):
        return _is_plain_filter(op) and bool((np.asarray(op.weights.array) < 0).any())
    if isinstance(op, ops.AddN | ops.Sum | ops.Mean | ops.Cumsum):
        return any(map(_is_negated, op.operands))
    if isinstance(op, ops.Atan2 | ops.Where):
        return False
    return is_step(op) or isinstance(op, ops.Sin | ops.Cos) or _divides_integers(op)


def _may_cancel(op: ops.Binary) -> bool:
    shift = op.x if op.x.constant is not None else op.y
    if shift.constant is None:
        return not isinstance(op, ops.Add) or any(map(_is_negated, op.operands))
    gain = max((_gain(user) for user in op.output.users), default=1)
    array = _small_array(shift)
    return array is not None and bool((np.abs(array) * max(gain, 1) > _LARGEST_SHIFT).any())


def _is_negated(x: Value) -> bool:
    """Whether some of its elements were negated, and at most moved, scaled or rounded since."""
    values = [x]
    for value in islice(values, _MOST_FOLLOWED):
        op = value.producer
        if isinstance(op, ops.Neg):
            return True
        if isinstance(op, ops.Mul | ops.Div):
            factors = [factor for factor in map(_small_array, op.operands) if factor is not None]
            if any((factor < 0).any() for factor in factors):
                return True
            if not factors:
                continue
        if op is not None and isinstance(op, _KEEPING_SIGNS):
            values += [source for source in data_operands(op).values() if source not in values]
    return False


def _gain(op: Op) -> float:
    """By how much a product with a constant enlarges an error."""
    if isinstance(op, ops.Mul | ops.Div):
        factors = [op.y] if isinstance(op, ops.Div) else op.operands
        for factor in factors:
            if (array := _small_array(factor)) is not None and array.size and array.all():
                sizes = np.abs(array)
                return float(sizes.max() if isinstance(op, ops.Mul) else 1 / sizes.min())
    return 1


def _divides_integers(op: Op) -> bool:
    """Whether it is the true division of large integers."""
    cast = op.data.producer if isinstance(op, ops.Div) else None
    return isinstance(cast, ops.Cast) and cast.x.dtype.bits == 64 and _is_large(cast.x)


def _is_large(x: Value) -> bool:
    """Whether it holds integers that float32 may round. Sizes and positions count as small."""
    if not x.dtype.is_integer:
        return False
    return _may_be_large(x) and not _counts_elements(x)


def _counts_elements(x: Value) -> bool:
    """Whether it is computed from nothing but sizes, positions and moderate constants."""
    values = [x]
    for value in values:
        op = value.producer
        if isinstance(op, ops.ShapeOf | ops.ArgReduction | ops.Where):
            continue
        if (array := _small_array(value)) is not None and array.dtype.kind in "iuf":
            if (np.abs(array, dtype=np.float64) > DType.FLOAT32.exact_integers).any():
                return False
        elif op is None or not _keeps_sizes(op) or len(values) > _MOST_FOLLOWED:
            return False
        else:
            values += [source for source in data_operands(op).values() if source not in values]
    return True


def _keeps_sizes(op: Op) -> bool:
    """Whether it makes sizes of sizes, unlike one that turns a count into microseconds."""
    if op.graph_names or op.effect is not Effect.NONE or isinstance(op, ops.Exp | ops.Bitcast):
        return False
    return _gain(op) <= _LARGEST_GAIN_OF_SIZE


def _may_be_large(x: Value) -> bool:
    return max(map(abs, bounds(x))) > DType.FLOAT32.exact_integers


def _exceeds_float32(value: Value, flow: Flow, counts_rounding: bool) -> bool:
    """Whether more bits than float32 has come in here."""
    op = value.producer
    if value in flow.passed:
        return False
    if value.constant is not None:
        with np.errstate(over="ignore"):
            array = _small_array(value)
            return counts_rounding and (array is None or bool((array.astype("f") != array).any()))
    if isinstance(op, ops.Cast):
        return _is_large(op.x)
    if isinstance(op, ops.Div) and all(map(is_small_and_whole, op.operands)):
        # As in int(size / 2). One rounding moves such a result past no whole number or half.
        return counts_rounding and not all(map(_makes_whole, value.users))
    is_data = op is None or isinstance(op, ops.Bitcast)
    return is_data or (counts_rounding and not isinstance(op, _KEEPING))


def is_small_and_whole(x: Value) -> bool:
    """Whether the floats are whole numbers that float32 holds too."""
    if isinstance(cast := x.producer, ops.Cast):
        return cast.x.dtype.is_integer and not _is_large(cast.x)
    return (
        x.uniform is not None
        and x.uniform % 1 == 0
        and abs(x.uniform) <= DType.FLOAT32.exact_integers
    )


def _makes_whole(op: Op) -> bool:
    return isinstance(op, ops.Floor | ops.Ceil | ops.Round | ops.Cast) and is_step(op)
