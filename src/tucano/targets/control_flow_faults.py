"""What the kernels that run a subgraph get wrong."""

from __future__ import annotations

from collections.abc import Iterator

from tucano import ops
from tucano.ir import DType, Graph, Symbol, Value
from tucano.lib.hidden_shapes import hides_shape
from tucano.targets.target import Target, miscomputes, objects_to


class ControlFlowFaults(Target):
    @objects_to
    def loop_condition(self, op: ops.While) -> str | None:
        (condition,) = op.cond_subgraph.outputs
        return None if condition.type.shape in ((), (1,)) else "its condition is no scalar"

    @miscomputes
    def shared_result(self, op: ops.If | ops.While | ops.StableHloComposite) -> str | None:
        is_wrong = any(unsafe_results(op))
        return "a result of its subgraph needs a tensor of its own" if is_wrong else None

    @miscomputes
    def growing_loop_variable(self, op: ops.While) -> str | None:
        if overlooked_growth(op) is None:
            return None
        return "it overlooks a change of shape if the first size goes from 0 to 1, or back"


def unsafe_results(op: ops.If | ops.While | ops.StableHloComposite) -> Iterator[tuple[Graph, int]]:
    """The outputs of its subgraphs that would not arrive, by position."""
    is_loop = isinstance(op, ops.While)
    for graph in [op.body_subgraph] if isinstance(op, ops.While) else op.subgraphs:
        for position in _unsafe_positions(graph, is_loop):
            yield graph, position


def _unsafe_positions(graph: Graph, is_loop: bool) -> Iterator[int]:
    """A loop's inputs share memory with its results, and a branch writes each tensor only once."""
    inputs = {value: position for position, value in enumerate(graph.inputs)}
    seen: set[Value] = set()
    for position, x in enumerate(graph.outputs):
        is_string = x.dtype is DType.STRING
        if is_string and x.constant is not None:
            unsafe = True
        elif is_loop:
            is_moved = inputs.get(x, position) != position
            # Only a body that makes strings has its results allocated as strings need.
            unsafe = is_moved or (is_string and not _makes_strings(graph))
        else:
            unsafe = x in seen and x.producer is not None
        seen.add(x)
        if unsafe and x.dtype is not DType.RESOURCE:
            yield position


def _makes_strings(graph: Graph) -> bool:
    return any(y.dtype is DType.STRING for op in graph for y in op.outputs)


def overlooked_growth(op: ops.While) -> int | None:
    """The position of a variable whose change of shape the kernel may overlook."""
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
            return None if hides_shape(after.producer) else position
    return None


def _resizes(y: Value) -> bool:
    op = y.producer
    cuts_or_joins = isinstance(op, ops.Slice | ops.StridedSlice | ops.Concatenation | ops.Padder)
    return bool(op and cuts_or_joins and (op.data.type.shape or ())[:1] != y.shape[:1])
