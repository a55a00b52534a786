"""Gives loops and branches the form in which the kernels of WHILE and IF are right."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Graph, Model
from tucano.lib.hidden_shapes import with_hidden_shape
from tucano.ops import Builder
from tucano.targets.control_flow_faults import overlooked_growth, unsafe_results
from tucano.targets.kernel_faults import KERNELS, Kernels
from tucano.targets.litert import LiteRT


def repair_control_flow(model: Model, target: LiteRT) -> bool:
    """Returns whether any loop, branch or composite needed it. The optimizer would undo it."""
    changed = False
    for op in model.ops():
        if isinstance(op, ops.If | ops.While | ops.StableHloComposite):
            for graph, position in unsafe_results(op):
                _copy_output(graph, position)
                changed = True
            if isinstance(op, ops.While):
                changed |= _make_condition_scalar(op)
                changed |= _mark_growth(op)
    return changed


def _copy_output(graph: Graph, position: int) -> None:
    b, x = Builder(graph), graph.outputs[position]
    graph.end.set_input(position, b.add(ops.Reshape(x, b.shape_of(x)), x.type, folding=False))


def _make_condition_scalar(loop: ops.While) -> bool:
    if not KERNELS.finds(Kernels.loop_condition, loop):
        return False
    graph = loop.cond_subgraph
    graph.end.set_input(0, Builder(graph).reshape(graph.outputs[0], []))
    return True


def _mark_growth(loop: ops.While) -> bool:
    """With one shape that it cannot foresee, the kernel looks at them all on each trip."""
    if (position := overlooked_growth(loop)) is None:
        return False
    body = loop.body_subgraph
    body.end.set_input(position, with_hidden_shape(Builder(body), body.outputs[position]))
    return True
