"""Narrows sizes, axes and indices to the types that kernels read."""

from __future__ import annotations

from tucano.ir import DType, Op, Value
from tucano.ops import Builder
from tucano.rewrite import Rule
from tucano.rewrite.bounds import bounds
from tucano.rewrite.operands import with_operands
from tucano.targets.litert import LiteRT


def saturated(b: Builder, x: Value) -> Value:
    """As int32. What does not fit stays too large for any tensor, rather than wrapping round."""
    (low, high), (least, most) = bounds(x), DType.INT32.limits
    x = b.minimum(x, most) if high > most else x
    return b.cast(b.maximum(x, least) if low < least else x, DType.INT32)


def index_rule(target: LiteRT) -> Rule:
    """The rule that makes int32 of the indices which the target would not read."""

    def narrow_indices(b: Builder, op: Op) -> list[Value] | None:
        if not (positions := op.index_positions):
            return None
        indices = {i: x for i in positions if (x := op.inputs[i]) is not None}
        dtypes = {x.dtype for x in indices.values()}
        if dtypes <= {DType.INT32} or not all(dtype.is_integer for dtype in dtypes):
            return None
        is_read = len(dtypes) == 1 and target.reads_indices(op, dtypes.pop())
        if is_read and any(x.constant is None for x in indices.values()):
            return None
        narrow = with_operands(op, {i: saturated(b, x) for i, x in indices.items()})
        return b.add_all(narrow, [y.type for y in op.outputs])

    return Rule(narrow_indices, (Op,), quantized=False)
