"""Keeps the runtime from checking shapes in code that will not run.

IF prepares both branches, and WHILE its body, with the shapes at hand, so that a branch that needs
four rows fails for three although its condition is false. Preparing stops at a tensor whose shape
the runtime cannot foresee, and goes on when that tensor has been computed.
"""

from __future__ import annotations

from tucano import ops
from tucano.ir import Graph, Model, Op, Symbol, Value, scratch_graph
from tucano.ir.dims import product
from tucano.lib.hidden_shapes import hides_shape, with_hidden_shape
from tucano.ops import Builder
from tucano.passes.legalize.open_sizes import OpenSizes
from tucano.targets.litert import LiteRT

_TAKE_ANY_SIZE = (
    ops.ShapeOf, ops.Reduction, ops.Gather, ops.GatherNd, ops.StridedSlice, ops.Where, ops.Pad,
    ops.PadV2, ops.Tile, ops.Unique, ops.UnsortedSegment, ops.Suppression, ops.AssignVariable,
    ops.If,
)  # fmt: skip


def defer_shape_checks(model: Model, target: LiteRT) -> bool:
    """Returns whether any check had to wait."""
    if not model.semantics.lazy_shape_checks:
        return False
    guarded = [op for op in model.ops() if isinstance(op, ops.If | ops.While)]
    if not guarded:
        return False
    sizes, changed = OpenSizes(model), False
    for op in guarded:
        if isinstance(op, ops.If):
            for branch in op.subgraphs:
                changed |= _defer(branch, sizes, is_loop=False)
        elif not _is_entered(op):
            changed |= _defer(op.body_subgraph, sizes, is_loop=True)
    return changed


def _is_entered(loop: ops.While) -> bool:
    with scratch_graph() as scratch:
        arguments = [x if x.constant is not None else scratch.add_input(x.type) for x in loop.xs]
        (condition,) = Builder(scratch).inline(loop.cond_subgraph, arguments)
    return bool(condition.uniform)


def _defer(graph: Graph, sizes: OpenSizes, is_loop: bool) -> bool:
    b, changed = Builder(graph), False
    deferred: set[Value] = set()
    for op in graph:
        waits = hides_shape(op) or not deferred.isdisjoint(op.inputs)
        if not waits and _may_not_fit(op, sizes, is_loop):
            # Any operand will do, and a list is much larger than what is written to it.
            x = op.update if isinstance(op, ops.DynamicUpdateSlice) else _first_open(op)
            b.move_before(op)
            b.stand_in_for(op)
            op.set_input(op.inputs.index(x), with_hidden_shape(b, x))
            waits = changed = True
        if waits:
            deferred.update(op.outputs)
    return changed


def _first_open(op: Op) -> Value:
    return next(x for x in op.operands if Symbol in map(type, x.type.shape or ()))


def _may_not_fit(op: Op, sizes: OpenSizes, is_loop: bool) -> bool:
    """Whether the op demands something of an open size. One that it merely passes on is safe."""
    taken = {d for x in op.operands for d in x.type.shape or () if isinstance(d, Symbol)}
    if not taken or isinstance(op, _TAKE_ANY_SIZE):
        return False
    shapes = [x.type.shape or () for x in op.operands]
    if isinstance(op, ops.While):
        return any(_may_not_fit(inner, sizes, True) for inner in op.body_subgraph)
    if isinstance(op, ops.DynamicUpdateSlice):
        return any(
            isinstance(room, Symbol) and room != size and (not is_loop or sizes.may_be_zero(room))
            for room, size in zip(*shapes[:2], strict=False)
            if not (is_loop and isinstance(size, Symbol))
        )
    given = [y.type.shape or () for y in op.outputs]
    if isinstance(op, ops.Reshape):
        return product(shapes[0]) != product(given[0])
    if isinstance(op, ops.Concatenation):
        taken -= {shape[op.axis] for shape in shapes if shape}
    kept = {size for shape in given for size in shape}
    if is_loop and (op.elementwise or isinstance(op, ops.Concatenation | ops.Pack | ops.Select)):
        # The states of a loop often have symbols of their own for one and the same batch.
        return bool(taken) and Symbol not in map(type, kept)
    return not taken <= kept
