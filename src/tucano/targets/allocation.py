"""When the interpreter gives a tensor its memory, and where it lets two tensors share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterator

from tucano import ops
from tucano.ir import Graph, Op, Value
from tucano.ir.dims import product
from tucano.ir.liveness import Liveness

# The results of these have a size that none of their indices changes.
_SIZED_BY_SHAPES = (
    ops.Gather, ops.GatherNd, ops.EmbeddingLookup, ops.DynamicUpdateSlice, ops.Cumsum,
    ops.ReverseSequence, ops.Reverse,
)  # fmt: skip
# The first operand of these says where elements go, and sizes nothing.
_PLACE_ELEMENTS = ops.OneHot, ops.ScatterNd, ops.SparseToDense
# Given constants or shapes, these compute their results while the interpreter allocates.
_COMPUTED_EARLY = (
    ops.BroadcastArgs, ops.Concatenation, ops.Gather, ops.Mul, ops.Range, ops.ReduceProd,
    ops.Reshape, ops.StridedSlice, ops.Tile,
)  # fmt: skip
_VIEWS = ops.View, ops.Bitcast
_OVERWRITING = ops.Arithmetic, ops.Softmax, ops.DynamicUpdateSlice


def is_sized_while_running(op: Op, known: Container[Value] = ()) -> bool:
    """Whether its results are dynamic tensors, which get their size only when the kernel runs.

    The `known` values count as constants.
    """
    if op.graph_names:
        return any(map(has_dynamic_tensors, op.subgraphs)) or _resizes(op)
    if isinstance(op, ops.Slice) and op.output.type.static_shape:
        return False  # it keeps the shape in the file
    if isinstance(op, ops.Range):
        return any(x.constant is None and x not in known for x in op.operands)
    if isinstance(op, _SIZED_BY_SHAPES):
        return False
    positions = set(op.index_positions)
    if isinstance(op, _PLACE_ELEMENTS):
        positions.discard(0)
    sizing = [op.inputs[position] for position in positions]
    is_computed = any(x and x.constant is None and x not in known for x in sizing)
    return is_computed or isinstance(op, ops.Where | ops.Unique | ops.SegmentSum)


def has_dynamic_tensors(graph: Graph) -> bool:
    """Whether any of its ops is sized while running."""
    return any(map(is_sized_while_running, graph))


def ops_sized_while_running(graph: Graph) -> Iterator[Op]:
    """Those that are so by themselves, and not for the sake of a subgraph.

    Today's kernels compute some arithmetic on shapes before the first call, which spares others.
    """
    known: set[Value] = set()
    for op in graph:
        has_known_operands = all(x.constant is not None or x in known for x in op.operands)
        if isinstance(op, ops.ShapeOf | ops.Rank) or (
            isinstance(op, _COMPUTED_EARLY) and has_known_operands
        ):
            known.update(op.outputs)
        elif isinstance(op, ops.While | ops.If):
            yield from [op] if _resizes(op) else []
        elif op.builtin and not op.graph_names and is_sized_while_running(op, known):
            yield op


def _resizes(op: Op) -> bool:
    """Whether a loop's body changes a shape, or the branches of an IF differ in one."""
    if isinstance(op, ops.While):
        pairs = zip(op.body_subgraph.inputs, op.body_subgraph.outputs, strict=True)
    else:
        pairs = zip(op.subgraphs[0].outputs, op.subgraphs[-1].outputs, strict=True)
    return any(x.type.shape != y.type.shape for x, y in pairs)


def overwritten_operands(
    graph: Graph, may_overtake: Callable[[Op], object]
) -> Iterator[tuple[Op, int]]:
    """Each op that would overwrite an operand whose memory is still needed, with its position.

    A reshape shares its operand's memory, and so does arithmetic on an operand that has no other
    use. The planner counts the uses of both ends of such a chain, but not of the links between
    them. An operand that is replaced before the next is asked for counts as mended.

    A delegate regroups the ops, so one that it leaves `may_overtake` any that it does not wait for.
    """
    if not any(isinstance(op, _VIEWS) for op in graph):
        return
    liveness = Liveness(graph)
    roots: dict[Value, Value] = {}
    # For a value that shares memory: when the earlier links of its chain are last read.
    needed_until: dict[Value, int] = {}
    # And the other ops that read those links.
    readers: dict[Value, set[Op]] = {}
    # Of several views of one value, any may be read at any later time.
    views = Counter(op.x for op in graph if isinstance(op, _VIEWS))
    for op in graph:
        if isinstance(op, _VIEWS) and op.x.producer is not None:
            roots[op.output] = roots.get(op.x, op.x)
            last_read = liveness.end if views[op.x] > 1 else liveness.lifetimes[op.x].last
            needed_until[op.output] = max(needed_until.get(op.x, 0), last_read)
            readers[op.output] = readers.get(op.x, set()) | (set(op.x.users) - {op})
        elif isinstance(op, _OVERWRITING) and graph.end not in op.output.users:
            reusable = op.operands if isinstance(op, ops.Arithmetic) else op.operands[:1]
            for position, value in enumerate(reusable):
                root = roots.get(value, value)
                if not (_may_be_overwritten(value, op) and root.has_one_use):
                    continue
                if needed_until.get(value, 0) > liveness.steps[op] or (
                    readers.get(value) and may_overtake(op) and not _waits_for(op, readers[value])
                ):
                    yield op, position
                    root = op.operands[position]
                roots.setdefault(op.output, root)


def _waits_for(op: Op, others: set[Op]) -> bool:
    """Whether it needs a result of each."""
    missing, reached, seen = set(others), [op], {op}
    for user in reached:
        producers = {x.producer for x in user.operands if x.producer is not None} - seen
        seen |= producers
        reached += producers
        missing -= producers
        if not missing:
            return True
    return False


def _may_be_overwritten(value: Value, op: Op) -> bool:
    shapes = value.type.static_shape, op.output.type.static_shape
    if value.producer is None or not value.has_one_use or not value.type.shape:
        return False
    return shapes[0] is None or shapes[1] is None or product(shapes[0]) == product(shapes[1])
