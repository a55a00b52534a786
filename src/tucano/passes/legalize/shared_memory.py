"""LiteRT's memory planner lets some ops overwrite a tensor that is still needed.

A reshape shares its operand's memory, and so does arithmetic on an operand that has no other use.
The planner counts the uses of both ends of such a chain, but not of the links between them.
"""

from __future__ import annotations

from tucano import ops
from tucano.ir import Graph, Model, Op, Value
from tucano.ir.dims import product
from tucano.ops import Builder
from tucano.rewrite.operands import whole_slice
from tucano.targets.litert import LiteRT

_VIEWS = ops.View, ops.Bitcast
_OVERWRITING = ops.Arithmetic, ops.Softmax, ops.DynamicUpdateSlice


def protect_shared_memory(model: Model, target: LiteRT) -> bool:
    """Give such an op a copy to overwrite. Returns whether any needed one."""
    if target.has_static_arena:  # its planner lets no two tensors share
        return False
    changed = [_protect(graph) for graph in model.graphs()]
    return any(changed)


def _protect(graph: Graph) -> bool:
    order = {op: index for index, op in enumerate([*graph, graph.end])}
    roots: dict[Value, Value] = {}
    # For a value that shares memory: when the earlier links of its chain are last read.
    needed_until: dict[Value, int] = {}
    last_reads: dict[Value, int] = {}
    changed = False

    def last_read(value: Value) -> int:
        if value not in last_reads:
            # A reshape's result may be read at any later time.
            users = value.users
            viewed = len(users) > 1 and sum(isinstance(user, _VIEWS) for user in users) > 1
            last_reads[value] = len(order) if viewed else max(order[user] for user in users)
        return last_reads[value]

    for op in graph:
        if isinstance(op, _VIEWS) and op.x.producer is not None:
            roots[op.output] = roots.get(op.x, op.x)
            needed_until[op.output] = max(needed_until.get(op.x, 0), last_read(op.x))
        elif isinstance(op, _OVERWRITING) and graph.end not in op.output.users:
            for position, value in enumerate(op.operands[: 1 + isinstance(op, ops.Arithmetic)]):
                root = roots.get(value, value)
                if not (_may_be_overwritten(value, op) and root.has_one_use):
                    continue
                if needed_until.get(value, 0) > order[op]:
                    op.set_input(position, root := _copy(graph, op, value))
                    changed = True
                roots.setdefault(op.output, root)
    return changed


def _may_be_overwritten(value: Value, op: Op) -> bool:
    shapes = value.type.static_shape, op.output.type.static_shape
    if value.producer is None or not value.has_one_use or not value.type.shape:
        return False
    return shapes[0] is None or shapes[1] is None or product(shapes[0]) == product(shapes[1])


def _copy(graph: Graph, before: Op, value: Value) -> Value:
    b = Builder(graph)
    b.move_before(before)
    b.origins = before.origins
    return whole_slice(b, value)
