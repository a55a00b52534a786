"""Finds the parts of an output that its larger ones hide, such as scores beside boxes in pixels.

One range for the whole can erase such a part, while the whole stays far above its noise.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tucano import ops
from tucano.ir import Array, Op, Value
from tucano.passes.quantize.operands import float_operands
from tucano.passes.quantize.search.judged import NAME_OF_SCORES, linear_head
from tucano.passes.quantize.statistics import Statistics

# Shares of the output's range. A faint part spans less than the one, a dead one the other.
FAINT, _DEAD = 1 / 32, 1e-10
# Of its own size: what a constant may vary by in float32.
_CONSTANT = 1e-5
# A layer's columns are quantities of their own if they are few, and are seen in enough rows.
_MOST_COLUMNS, _FEWEST_ROWS = 64, 8
# Of its power. Where a layer's input varies less, steady columns are all that the model gives.
_LEAST_VARIANCE = 0.01


def layout_ops(value: Value) -> list[Op]:
    """The ops that join and arrange a tensor's parts, the last one first."""
    op = value.producer
    if isinstance(op, ops.Concatenation | ops.Pack):
        return [op, *(each for part in op.xs for each in layout_ops(part))]
    return [op, *layout_ops(op.x)] if isinstance(op, ops.View | ops.Transpose) else []


def faint_parts(
    name: str, output: Value, statistics: Mapping[Value, Statistics]
) -> dict[Value, Array]:
    """For each such part: one over its deviation, by channel, and zero where that is not faint."""
    if (whole := statistics.get(output)) is None:
        return {}
    span = max(float(whole.high.max()), 0) - min(float(whole.low.min()), 0)
    layout = layout_ops(output)
    parts = [x for op in layout for x in float_operands(op) if x.producer not in layout] or [output]
    found = {}
    for part in filter(statistics.__contains__, parts if np.isfinite(span) else ()):
        # A class that never competes may well be steady.
        has_columns = not NAME_OF_SCORES.search(name) and _has_columns(part, statistics)
        own, axis = statistics[part], 0 if has_columns else None
        if axis is None and len(parts) == 1:
            continue
        spread = np.ptp([own.low, own.high], axis).astype(np.float64)
        deviation = own.kept.std(axis, np.float64)
        least = np.maximum(_DEAD * span, _CONSTANT * np.abs([own.low, own.high]).max(axis))
        is_faint = (least < spread) & (spread < FAINT * span) & (deviation > 0)
        if is_faint.any():
            found[part] = is_faint / np.where(is_faint, deviation, 1)
    return found


def _has_columns(part: Value, statistics: Mapping[Value, Statistics]) -> bool:
    own, head = statistics[part], linear_head(part)
    if head is None or head.data not in statistics:
        return False
    rows = statistics[head.data].kept.astype(np.float64)
    is_lively = rows.var(0).sum() > _LEAST_VARIANCE * np.square(rows).mean(0).sum()
    return bool(is_lively) and own.low.size <= _MOST_COLUMNS and own.count >= _FEWEST_ROWS


def emphasis(output: Value, parts: Mapping[Value, Array]) -> Array | None:
    """The factors of `faint_parts`, flat, as they repeat over the output."""
    if not parts:
        return None
    found = parts[output] if output in parts else _arranged(output, parts)
    return None if found is None else np.ravel(found).astype(np.float32)


def _arranged(value: Value, parts: Mapping[Value, Array]) -> Array | None:
    """None if a size is open, other than the batch's."""
    sizes, op = value.type.shape, value.producer
    if sizes is None or not all(isinstance(size, int) for size in sizes[1:]):
        return None
    shape = [size if isinstance(size, int) else 1 for size in sizes]
    if not layout_ops(value):
        return np.broadcast_to(parts.get(value, 0.0), shape)
    assert op is not None
    sources = op.xs if isinstance(op, ops.Concatenation | ops.Pack) else [op.data]
    arrays = [array for x in sources if (array := _arranged(x, parts)) is not None]
    if len(arrays) < len(sources) or sum(array.size for array in arrays) != np.prod(shape):
        return None
    if isinstance(op, ops.Concatenation):
        return np.concatenate(arrays, op.axis)
    if isinstance(op, ops.Pack):
        return np.stack(arrays, op.axis)
    if isinstance(op, ops.Transpose):
        return None if op.order is None else arrays[0].transpose(op.order)
    return arrays[0].reshape(shape)
