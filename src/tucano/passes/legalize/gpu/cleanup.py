"""Removes what the workarounds add in excess."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Graph, Value
from tucano.ops import Builder
from tucano.rewrite import rule
from tucano.rewrite.operands import with_operands
from tucano.targets.gpu.tensors import can_hold, is_stored


@rule(quantized=True)
def merge_views(b: Builder, op: ops.Reshape) -> Value | None:
    """A workaround often starts or ends beside another reshape."""
    inner = op.x.producer
    if not isinstance(inner, ops.Reshape) or None in (op.shape.constant, inner.shape.constant):
        return None
    if is_stored(inner.x) or inner.x.type == inner.output.type or op.x.type == op.output.type:
        return None  # a copy is there for a reason
    if inner.x.type != op.output.type:
        return b.add(op.replaced(x=inner.x), op.output.type)
    shared = any(inner.x in user.inputs for user in op.output.users)
    return None if shared else inner.x


def hoist_copies_of_constants(graph: Graph) -> None:
    """They run on the CPU. At the start, they do not cut the accelerator's stretch in two."""
    copies = [op for op in graph if isinstance(op, ops.Reshape) and is_stored(op.x)]
    for copy in copies:
        if copy.shape.constant is not None:
            graph.move_to_start(copy)
            if copy.x.producer is not None:
                graph.move_to_start(copy.x.producer)


@rule(quantized=True)
def broadcast_leading_ones(b: Builder, op: ops.Binary) -> Value | None:
    """Added axes need not be dropped where broadcasting would add them again."""
    for position, (x, other) in enumerate([(op.x, op.y), (op.y, op.x)]):
        view = x.producer
        if not isinstance(view, ops.Reshape) or is_stored(other) or not can_hold(op):
            continue
        if x.type.quantization or view.x.type.shape != (1, *x.shape) or other.rank <= x.rank:
            continue
        if not isinstance(op, ops.Prelu) and not is_stored(view.x):
            return b.add(with_operands(op, {position: view.x}), op.output.type)
    return None
