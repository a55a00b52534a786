"""Columns of a [batch, units] tensor as a sum of matrix products, however the graph spells it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.ir import Array, DType, Op, Value
from tucano.ops import Activation, Builder
from tucano.passes.optimize.loops.rows import block_of, is_zero

# No cell takes more ops than this for one gate.
_MOST_VISITS = 24


class Block(NamedTuple):
    """Part of a constant matrix."""

    weights: Value
    rows: range
    columns: range

    def value(self, b: Builder) -> Value:
        begin = [self.rows.start, self.columns.start]
        return b.slice(self.weights, begin, [len(self.rows), len(self.columns)])

    def _array(self) -> Array:
        rows, columns = (slice(part.start, part.stop) for part in (self.rows, self.columns))
        return np.asarray(self.weights.array)[rows, columns]

    def equals(self, other: Block) -> bool:
        if self[1:] == other[1:] and self.weights.constant is other.weights.constant:
            return True
        return np.array_equal(self._array(), other._array())


class Form:
    """The sum of `bias`, of source @ block.T in `products` and of source * factor in `scaled`."""

    def __init__(self, units: int) -> None:
        self.products: dict[Value, Block] = {}
        self.scaled: dict[Value, Array] = {}
        self.bias: Array = np.zeros(units, np.float32)


def width(value: Value) -> int:
    """The columns of a plain float matrix, or 0 for anything else."""
    shape = value.type.shape or ()
    plain = value.dtype is DType.FLOAT32 and not value.type.quantization and len(shape) == 2
    return shape[1] if plain and isinstance(shape[1], int) else 0


def is_linear(op: Op | None) -> bool:
    """Whether it could have a fused activation, and has none."""
    return isinstance(op, ops.Activated) and op.activation is Activation.NONE


def is_dense(op: Op | None) -> bool:
    """Whether it multiplies a matrix by constant float weights."""
    return (
        isinstance(op, ops.FullyConnected)
        and all(value.constant is not None for value in op.operands[1:])
        and not op.weights.is_sparse
        and not op.is_quantized
        and width(op.x) == width(op.weights) > 0
    )


def _columns_of(value: Value) -> tuple[Value, int] | None:
    """The matrix of which this is some columns, and the first of them."""
    op = value.producer
    if not isinstance(op, ops.Split | ops.SplitV | ops.Slice | ops.StridedSlice) or not width(op.x):
        return None
    if (block := block_of(value)) is None:
        return None
    x, (top, left), sizes = block
    whole = top == 0 and sizes[0] == x.shape[0] and tuple(sizes) == value.type.shape
    return (x, left) if whole and isinstance(left, int) else None


def _side_by_side(value: Value) -> list[tuple[Value, int]] | None:
    """The matrices that were joined into this one, each with its first column."""
    match value.producer:
        case ops.Concatenation(axis=1 | -1) as op if all(map(width, op.xs)):
            return [(x, sum(map(width, op.xs[:i]))) for i, x in enumerate(op.xs)]
        case ops.Pad() as op if (amounts := op.paddings.ints) and amounts[:2] == [0, 0]:
            return [(op.x, amounts[2])]
    return None


def origin(value: Value) -> Value:
    """The same matrix from before it was joined with others and cut out again."""
    if (cut := _columns_of(value)) is not None:
        for piece, start in _side_by_side(cut[0]) or ():
            if start == cut[1] and piece.type == value.type:
                return piece
    return value


def pieces(value: Value) -> list[tuple[Value, range]]:
    """The operand of a dense layer as the matrices that are not zero, with their columns."""
    found, pending = [], [(value, 0)]
    while pending:
        piece, start = pending.pop()
        if (parts := _side_by_side(piece := origin(piece))) is not None:
            pending += [(part, start + offset) for part, offset in reversed(parts)]
        elif not is_zero(piece):
            found.append((piece, range(start, start + width(piece))))
    return found


def _per_column(value: Value, count: int, columns: range) -> Array | None:
    """What a constant adds to these of so many columns, if that is the same in every row."""
    if value.constant is None or value.type.quantization or value.rank > 2:
        return None
    array = np.atleast_2d(value.constant.numpy())
    if not array.size or (array != array[0]).any():
        return None
    return np.broadcast_to(array[0], count)[columns.start : columns.stop]


def form_of(value: Value) -> Form | None:
    """The form of a value, before any activation that is fused into its producer."""
    if not (units := width(value)):
        return None
    form, pending = Form(units), [(value, range(units))]
    for visit in range(_MOST_VISITS):
        if not pending:
            return form
        term, columns = pending.pop()
        op = term.producer
        if visit and ops.fused_activation(op):
            return None
        if isinstance(op, ops.FullyConnected) and is_dense(op):
            for source, part in pieces(op.x):
                if source in form.products or source.shape[0] != value.shape[0]:
                    return None
                form.products[source] = Block(op.weights, columns, part)
            summands = [op.bias] if op.bias else []
        elif isinstance(op, ops.Add | ops.AddN):
            summands = op.operands
        elif isinstance(op, ops.Mul):
            x, factor = (op.x, op.y) if op.y.constant else (op.y, op.x)
            scale = _per_column(factor, width(term), columns)
            if scale is None or x.type != value.type or origin(x) in form.scaled:
                return None
            form.scaled[origin(x)], summands = scale, []
        elif (cut := _columns_of(term)) is not None:
            pending.append((cut[0], range(columns.start + cut[1], columns.stop + cut[1])))
            summands = []
        else:
            return None
        for summand in summands:
            if (shift := _per_column(summand, width(term), columns)) is not None:
                form.bias = form.bias + shift
            elif width(summand) == width(term):
                pending.append((summand, columns))
            else:
                return None
    return None
