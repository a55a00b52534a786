"""Moves strings by moving their positions, which the kernel of GATHER then looks up."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.ir import DType, Op, Value
from tucano.ops import Builder
from tucano.rewrite.operands import data_operands, with_operands

# These fill in what is not an element of an operand.
_PADDING = ops.Pad, ops.SpaceToBatch, ops.MatrixDiag


def move_strings(b: Builder, op: Op) -> Value | list[Value] | None:
    x = op.data
    match op:
        case ops.ZerosLike():
            return b.fill(b.shape_of(x), b.constant(b"", DType.STRING))
        case ops.Unique():
            firsts = b.cast(b.equal(b.expand_dims(x, 1), x), DType.INT32)
            at, inverse = b.add_all(op.replaced(x=b.add(ops.ArgMax(firsts, b.constant(1)))))
            return [b.gather(x, at), inverse]
        case ops.Select() | ops.SelectV2() if not op.condition.shape and x.shape == op.y.shape:
            return b.cond(op.condition, lambda: [x], lambda: [op.y])
    if not isinstance(op, ops.Mover):
        return None
    sources = {i: _source(b, value) for i, value in data_operands(op).items()}
    pools = list(dict.fromkeys(pool for pool, _ in sources.values()))
    if isinstance(op, _PADDING):
        pools.insert(0, b.constant([b""], DType.STRING))
    if len(pools) > 1 and any(pool.constant is None for pool in pools):
        raise UnsupportedError("no kernel joins strings that are computed with other strings")
    starts = dict(zip(pools, np.cumsum([0, *(p.shape[0] for p in pools[:-1])]), strict=True))
    moved = {i: at + int(starts[pool]) if starts[pool] else at for i, (pool, at) in sources.items()}
    joined = b.concat(pools)
    return [b.gather(joined, at) for at in b.add_all(with_operands(op, moved))]


def _source(b: Builder, x: Value) -> tuple[Value, Value]:
    """A vector of strings, and where in it each element of `x` is."""
    if isinstance(gather := x.producer, ops.Gather) and gather.x.rank == 1:
        return gather.x, b.cast(gather.indices, DType.INT32)
    flat = b.reshape(x, [-1])
    return flat, b.reshape(b.range(b.dim(flat, 0)), b.shape_of(x))
