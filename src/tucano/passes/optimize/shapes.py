"""Sizes are read off the first tensor that has them, which frees later ops to fuse or to go."""

from __future__ import annotations

from collections.abc import Hashable

from tucano import ops
from tucano.ir import Dim, Graph, Op, Symbol, Value
from tucano.ops import Builder
from tucano.passes.optimize.guard import Guard
from tucano.passes.optimize.matching import is_size


def read_shapes_early(graph: Graph, guard: Guard) -> bool:
    """Returns whether it changed anything."""
    if not any(isinstance(op, ops.ShapeOf | ops.ZerosLike) for op in graph):
        return False
    holders: dict[Hashable, Value] = {}
    # The first SHAPE that has each symbol.
    shapes: dict[Dim, Value] = {}
    changed = False

    def offer(value: Value) -> None:
        if value.type.shape is not None and value.dtype.kind in "biuf":
            holders.setdefault(value.type, value)
            holders.setdefault(value.type.shape, value)

    for value in graph.inputs:
        offer(value)
    for op in graph:
        if isinstance(op, ops.ShapeOf | ops.ZerosLike):
            holder = holders.get(op.x.type.shape if isinstance(op, ops.ShapeOf) else op.x.type)
            if holder is not None and holder is not op.x:
                op.set_input(0, holder)
                changed = True
        if isinstance(op, ops.ShapeOf):
            for dim in op.x.type.shape or ():
                shapes.setdefault(dim, op.output)
        elif guard.target.has(ops.StridedSlice) and _cut_from_shape(graph, op, shapes):
            changed = True
            continue
        for value in op.outputs:
            if value.uses:
                offer(value)
    if changed:
        graph.remove_dead_ops()
    return changed


def _cut_from_shape(graph: Graph, op: Op, shapes: dict[Dim, Value]) -> bool:
    """Replace shape arithmetic that only yields a run of an earlier shape by one slice of it."""
    if len(op.outputs) != 1 or (partial := op.output.partial) is None or partial.ndim > 1:
        return False
    wanted = list(partial.flat)
    symbol = next((size for size in wanted if isinstance(size, Symbol)), None)
    shape = None if symbol is None or not is_size(symbol) else shapes.get(symbol)
    if shape is None or shape in op.inputs or shape.dtype is not op.output.dtype:
        return False
    sizes, count = shape.elements or [], len(wanted)
    start = next((i for i in range(len(sizes)) if sizes[i : i + count] == wanted), None)
    if start is None:
        return False
    b = Builder(graph)
    b.move_before(op)
    b.stand_in_for(op)
    op.output.replace_uses(b.index(shape, slice(start, start + count) if partial.ndim else start))
    return True
