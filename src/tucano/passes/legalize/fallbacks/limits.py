"""Keeps an op within the ranks and the number of inputs that the target has room for."""

from __future__ import annotations

import math

from tucano import ops
from tucano.ir import Op, Value
from tucano.ops import Builder
from tucano.ops.versions import rank_of
from tucano.passes.legalize.fallbacks.fallback import quantized_fallback
from tucano.rewrite.rule import Outcome
from tucano.targets.kernels import kernel_of
from tucano.targets.litert import LiteRT

# Every kernel of every target takes this rank.
_COMMON_RANK = 4


def _at_the_common_rank(b: Builder, op: Op) -> Outcome:
    from tucano.passes.legalize.ranks.lowering import Limits, lower_rank

    return lower_rank(b, op, Limits(_COMMON_RANK, _COMMON_RANK))


@quantized_fallback
def merge_batch_axes(b: Builder, op: ops.BatchMatMul, target: LiteRT) -> Outcome:
    if not target.has(ops.BatchMatMul) or rank_of(op.output) <= _COMMON_RANK:
        return None
    return _at_the_common_rank(b, op)


@quantized_fallback
def merge_axes_above_the_greatest_rank(b: Builder, op: Op, target: LiteRT) -> Outcome:
    if not (target.greatest_tensor_rank and kernel_of(op) and target.has(type(op))):
        return None
    shape = op.output.type.static_shape
    if shape is None or len(shape) <= target.greatest_tensor_rank:
        return None
    if op.elementwise and all(x.type.shape == shape for x in op.operands):
        flat = op.create([b.reshape(x, [-1]) for x in op.operands], op.attributes)
        return b.reshape(b.add(flat, op.output.type.with_shape([math.prod(shape)])), shape)
    return _at_the_common_rank(b, op)


@quantized_fallback
def concatenate_in_stages(b: Builder, op: ops.Concatenation, target: LiteRT) -> Value | None:
    if (most := target.most_concatenated) is None or len(op.xs) <= most:
        return None
    groups = [op.xs[start : start + most] for start in range(0, len(op.xs), most)]
    return b.concat([b.concat(group, op.axis) for group in groups], op.axis)
