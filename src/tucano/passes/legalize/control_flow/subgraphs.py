"""Gives loops and branches the form in which the kernels of WHILE and IF are right."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Graph, Model, Symbol, Value
from tucano.lib.hidden_shapes import hides_shape, with_hidden_shape
from tucano.ops import Builder
from tucano.targets.litert import LiteRT


def repair_control_flow(model: Model, target: LiteRT) -> bool:
    """Returns whether any loop, branch or composite needed it."""
    changed = False
    for op in model.ops():
        if isinstance(op, ops.If | ops.While | ops.StableHloComposite):
            changed |= _repair(op)
    return changed


def _repair(op: ops.If | ops.While | ops.StableHloComposite) -> bool:
    """The copies that this adds would not survive the optimizer."""
    if isinstance(op, ops.StableHloComposite):
        return _copy_outputs(op.decomposition_subgraph, False)
    if isinstance(op, ops.If):
        return _copy_outputs(op.then_subgraph, False) | _copy_outputs(op.else_subgraph, False)
    copied = _copy_outputs(op.body_subgraph, is_loop=True)
    return copied | _scalar_condition(op.cond_subgraph) | _mark_growth(op)


def _reshape_output(graph: Graph, position: int) -> None:
    b, x = Builder(graph), graph.outputs[position]
    graph.end.set_input(position, b.add(ops.Reshape(x, b.shape_of(x)), x.type, folding=False))


def _copy_outputs(graph: Graph, is_loop: bool) -> bool:
    """A loop's inputs share memory with its results, and a branch writes each tensor only once."""
    inputs = {value: position for position, value in enumerate(graph.inputs)}
    seen: set[Value] = set()
    changed = False
    for position, x in enumerate(graph.outputs):
        is_string = x.dtype is DType.STRING
        if is_string and x.constant is not None:
            unsafe = True
        elif is_loop:
            # Only a body that makes strings has its results allocated as strings need.
            unsafe = inputs.get(x, position) != position or (
                is_string and not _makes_strings(graph)
            )
        else:
            unsafe = x in seen and x.producer is not None
        seen.add(x)
        if unsafe and x.dtype is not DType.RESOURCE:
            _reshape_output(graph, position)
            changed = True
    return changed


def _makes_strings(graph: Graph) -> bool:
    return any(y.dtype is DType.STRING for op in graph for y in op.outputs)


def _scalar_condition(graph: Graph) -> bool:
    (condition,) = graph.outputs
    if condition.type.shape in ((), (1,)):
        return False
    graph.end.set_input(0, Builder(graph).reshape(condition, []))
    return True


def _mark_growth(op: ops.While) -> bool:
    """The kernel overlooks a change of shape if the first size goes from 0 to 1, or back."""
    body = op.body_subgraph
    for position, (x, before, after) in enumerate(
        zip(op.xs, body.inputs, body.outputs, strict=True)
    ):
        if not (x.type.shape and before.type.shape and after.type.shape):
            continue
        first, change = x.shape[0], after.shape[0] - before.shape[0]
        # An open size that is not seen to change is most likely the batch.
        evident = isinstance(change, int) or isinstance(after.shape[0], int) or _resizes(after)
        if change != 0 and (first in (0, 1) or (isinstance(first, Symbol) and evident)):
            if hides_shape(after.producer):
                return False
            body.end.set_input(position, with_hidden_shape(Builder(body), after))
            return True
    return False


def _resizes(y: Value) -> bool:
    op = y.producer
    cuts_or_joins = isinstance(op, ops.Slice | ops.StridedSlice | ops.Concatenation | ops.Padder)
    return bool(op and cuts_or_joins and (op.data.type.shape or ())[:1] != y.shape[:1])
