"""Finds the ops whose rank is too high."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Op, Value
from tucano.ir.semantics import Semantics
from tucano.ops import Builder
from tucano.rewrite import Rule
from tucano.targets.kernels import kernel_of, working_rank
from tucano.targets.litert import LiteRT

# The versions of these declare rank 5, so that a runtime that lacks it says so when loading.
_VERSIONED = ops.Sub, ops.Div, ops.Extremum, ops.Pad, ops.PadV2, ops.Slice, ops.StridedSlice
_LOWEST_LIMIT = 4
_UNLIMITED = 1 << 30


def rank_rule(target: LiteRT, semantics: Semantics) -> Rule:
    """The rule that lowers a rank to what the target runs, and to a portable one where it can."""

    def keep_to_the_kernels_rank(b: Builder, op: Op) -> Value | list[Value] | None:
        if (kernel := kernel_of(op)) is None or (rank := working_rank(op)) <= _LOWEST_LIMIT:
            return None
        most = wanted = target.greatest_rank(op) or _UNLIMITED
        if semantics.framework_results:
            wanted = min(most, kernel.portable_rank or most)
        if rank <= wanted or (rank == 5 <= most and isinstance(op, _VERSIONED)):
            return None
        if rank <= most and any(x.type.shape is None for x in (*op.operands, op.output)):
            return None
        from tucano.passes.legalize.ranks.lowering import Limits, lower_rank

        return lower_rank(b, op, Limits(wanted, most, target.is_delegated(type(op))))

    return Rule(keep_to_the_kernels_rank, (Op,), quantized=not target.is_current)
