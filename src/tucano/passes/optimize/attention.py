"""What PyTorch adds to an attention, so that a row which is all masked gives zeros."""

from __future__ import annotations

import math

import numpy as np

from tucano import ops
from tucano.ir import DType, Op, Value
from tucano.ops import Builder
from tucano.passes.optimize.matching import (
    as_linear,
    fits_in,
    is_unclamped,
    magnitude,
    rebuilt,
    small_array,
    with_number,
)
from tucano.rewrite import rule

_LOOK_BACK = 8
# A larger shift may be a mask, which with another one adds up to -inf.
_LARGEST_SHIFT = 1e30
# From finite operands of any usual size, these give finite results.
_HARMLESS = (
    ops.Mover, ops.Add, ops.Sub, ops.Mul, ops.Neg, ops.Clamp, ops.Tanh, ops.Logistic, ops.Mean,
    ops.Square, ops.Sin, ops.Cos, ops.SelectV2, ops.BatchMatMul, ops.Cast, ops.FakeQuant,
)  # fmt: skip


def _adds_no_nan(op: Op) -> bool:
    if isinstance(op, ops.Sqrt | ops.Rsqrt):
        return _is_positive(op.x)
    return _is_positive(op.y) if isinstance(op, ops.Div) else isinstance(op, _HARMLESS)


def _is_positive(value: Value) -> bool:
    """As a norm with its epsilon is, or the size by which scores are divided."""
    op = value.producer
    if value.constant is not None:
        return (value.uniform or 0) > 0
    if isinstance(op, ops.Sqrt | ops.Cast | ops.View | ops.BroadcastTo):
        return _is_positive(op.x)
    pair = with_number(op) if isinstance(op, ops.Add | ops.Maximum) else None
    return pair is not None and pair[1] > 0


def _is_finite_from_layers(product: ops.BatchMatMul) -> bool:
    """Whether no op between the layers or inputs and the product makes a NaN, as x / |x| can."""
    values, seen = list(product.operands), set(product.operands)
    for value in values:
        op = value.producer
        if op is None or value.constant is not None or isinstance(op, ops.Affine):
            continue
        if not _adds_no_nan(op):
            return False
        values += [x for x in op.operands if x.dtype.is_float and x not in seen]
        seen.update(op.operands)
    return True


def _is_score(value: Value) -> bool:
    """Whether it is a finite matrix product, at most scaled, shifted or rearranged."""
    for _ in range(_LOOK_BACK):
        op = value.producer
        if isinstance(op, ops.View | ops.Transpose | ops.Tanh):
            value = op.x
        elif linear := as_linear(op):
            if linear.shift is not None and magnitude(linear.shift) > _LARGEST_SHIFT:
                return False
            value = linear.x
        else:
            return isinstance(op, ops.BatchMatMul) and _is_finite_from_layers(op)
    return False


def _is_finite(mask: Value, reach: int = _LOOK_BACK) -> bool:
    """Whether it only chooses among finite constants."""
    if mask.constant is not None:
        array = small_array(mask) if mask.uniform is None else mask.uniform
        return array is not None and bool(np.isfinite(array).all())
    op = mask.producer
    if not reach or not isinstance(op, ops.Mover | ops.SelectV2):
        return False
    return all(_is_finite(x, reach - 1) for x in op.operands if x.dtype is mask.dtype)


def _hides_by_condition(op: ops.SelectV2) -> bool:
    is_whole = op.x.dtype is DType.FLOAT32 and op.condition.type.shape == op.output.type.shape
    return is_whole and (op.x.uniform, op.y.uniform) == (0, -math.inf)


def _without_empty_rows(b: Builder, mask: Value) -> tuple[Value, Value]:
    """A mask under which no row gives NaN, and whether each row has an element that counts."""
    op = mask.producer
    if isinstance(op, ops.BroadcastTo) and op.x.type.shape:
        inner, is_seen = _without_empty_rows(b, op.x)
        return rebuilt(b, op, x=inner), is_seen
    if isinstance(op, ops.SelectV2) and _hides_by_condition(op):
        lowest = b.constant(-mask.dtype.largest)
        return b.select(op.condition, 0, lowest), b.any(op.condition, -1, True)
    is_seen = b.max(mask, -1, True) > -math.inf
    return b.select(is_seen, mask, 0), is_seen


def _without_empty_selections(b: Builder, softmax: ops.Softmax, op: ops.SelectV2) -> Value | None:
    """The same for scores that a selection replaces, as masked_fill does."""
    keeps_first = op.x.constant is None
    scores, filler = (op.x, op.y) if keeps_first else (op.y, op.x)
    if not _is_score(scores) or not op.condition.type.shape or scores.dtype is not DType.FLOAT32:
        return None
    if _is_finite(filler):
        return softmax.output
    if filler.uniform != -math.inf or not fits_in(filler.type.shape, scores.type.shape):
        return None
    kept = op.condition if keeps_first else ~op.condition
    shares = b.add(softmax.replaced(x=b.select(kept, scores, -scores.dtype.largest)))
    return shares * b.cast(b.any(kept, -1, True), shares.dtype)


@rule
def drop_nan_test_of_softmax(b: Builder, op: ops.SelectV2) -> Value | None:
    """select(p != p, 0, p) for p = softmax(scores + mask)  ->  p, times 0 where all is masked

    What inputs and layers give is taken to be finite. The test would keep the attention out of
    every delegate.
    """
    test = op.condition.producer
    shares, filler = (op.x, op.y) if isinstance(test, ops.Equal) else (op.y, op.x)
    softmax = shares.producer
    if not (isinstance(test, ops.Equal | ops.NotEqual) and isinstance(softmax, ops.Softmax)):
        return None
    if test.inputs != [shares, shares] or filler.uniform != 0 or softmax.beta <= 0:
        return None
    if not fits_in(filler.type.shape, shares.type.shape):
        return None
    if _is_score(softmax.x):
        return shares
    total = softmax.x.producer
    if isinstance(total, ops.SelectV2):
        return _without_empty_selections(b, softmax, total)
    if not isinstance(total, ops.Add) or not is_unclamped(total):
        return None
    scores, mask = (total.x, total.y) if _is_score(total.x) else (total.y, total.x)
    if not _is_score(scores) or not mask.type.shape:
        return None
    if _is_finite(mask):
        return shares
    mask, is_seen = _without_empty_rows(b, mask)
    if is_seen.uniform:
        return shares
    return b.add(softmax.replaced(x=scores + mask)) * b.cast(is_seen, shares.dtype)


RULES = [drop_nan_test_of_softmax]
