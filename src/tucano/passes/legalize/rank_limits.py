"""Finds the ops whose rank is too high."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Op, Value
from tucano.ops import Builder
from tucano.ops.versions import rank_of
from tucano.passes.legalize.target import Target
from tucano.rewrite import Rule

# XNNPACK takes these at any rank, and then fails to start above its own limit.
_OVERREACHED = (
    ops.Sum, ops.Mean, ops.ReduceMax, ops.ReduceMin, ops.Softmax, ops.Concatenation, ops.Split,
    ops.FullyConnected,
)  # fmt: skip
# The versions of these declare rank 5, so that a runtime that lacks it says so when loading.
_VERSIONED = ops.Sub, ops.Div, ops.Extremum, ops.Pad, ops.PadV2, ops.Slice, ops.StridedSlice
_XNNPACK_RANK = 6
_LOWEST_LIMIT = 4
_UNLIMITED = 1 << 30


def working_rank(op: Op) -> int:
    return max(rank_of(op.data), rank_of(op.output))


def rank_rule(target: Target, from_tflite: bool) -> Rule:
    def keep_to_the_kernels_rank(b: Builder, op: Op) -> Value | list[Value] | None:
        if (kernel := op.kernel) is None or (rank := working_rank(op)) <= _LOWEST_LIMIT:
            return None
        most = (kernel.portable_rank if target.runtime else kernel.max_rank) or _UNLIMITED
        if isinstance(op, _OVERREACHED) and op.data.dtype is DType.FLOAT32:
            most = min(most, _XNNPACK_RANK)
        wanted = most if from_tflite else min(most, kernel.portable_rank or most)
        if rank <= wanted or (rank == 5 <= most and isinstance(op, _VERSIONED)):
            return None
        if rank <= most and any(x.type.shape is None for x in (*op.operands, op.output)):
            return None
        from tucano.passes.legalize.ranks import Limits, lower_rank

        return lower_rank(b, op, Limits(wanted, most))

    return Rule(keep_to_the_kernels_rank, (Op,), quantized=target.runtime is not None)
