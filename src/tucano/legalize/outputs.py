"""Makes each output arrive in CompiledModel, which gives it a buffer before the first call.

A tensor that a kernel sizes while it runs does not use that buffer. Nor does one that is also an
input, or another output.
"""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Graph, Model, Op, TensorType, Value
from tucano.ir.dims import plain_dims
from tucano.legalize.operands import index_positions
from tucano.legalize.trips import sizes_after_loops
from tucano.ops import Builder

# The results of these have a size that none of their indices changes.
_SIZED_BY_SHAPES = (
    ops.Gather, ops.GatherNd, ops.EmbeddingLookup, ops.DynamicUpdateSlice, ops.Cumsum,
    ops.ReverseSequence, ops.Reverse,
)  # fmt: skip
_INDICES_OF_ELEMENTS = {ops.OneHot: 0, ops.ScatterNd: 0, ops.SparseToDense: 0}


def deliver_outputs(model: Model) -> bool:
    """Put a RESHAPE behind each output that would not arrive. Returns whether any needed one."""
    changed = False
    for graph in dict.fromkeys(signature.graph for signature in model.signatures):
        b, seen = Builder(graph), set(graph.inputs)
        for position, (y, fixed) in enumerate(
            zip(graph.outputs, sizes_after_loops(graph), strict=True)
        ):
            if y.constant is not None or y.dtype in (DType.STRING, DType.RESOURCE):
                continue
            type = y.type if fixed is None else y.type.with_shape(fixed)
            if y in seen or type != y.type or _would_be_lost(y, graph):
                b.origins = y.producer.origins if y.producer else ()
                sizes = _constant_shape(type)
                shape = b.shape_of(y) if sizes is None else b.vector(sizes)
                graph.end.set_input(position, b.add(ops.Reshape(y, shape), type))
                changed = True
            seen.add(y)
    return changed


def _constant_shape(type: TensorType) -> list[int] | None:
    """As RESHAPE takes it, if it can."""
    if type.shape is None:
        return None
    sizes = plain_dims(type.shape)
    return sizes if sizes.count(-1) <= (0 not in sizes) else None


def _would_be_lost(y: Value, graph: Graph) -> bool:
    """Whether it is sized while running, although the inputs' shapes tell its own."""
    assert y.producer is not None
    if y.type.static_shape is None:
        given = {size for x in graph.inputs for size in x.type.shape or ()}
        follows_inputs = all(isinstance(size, int) or size in given for size in y.type.shape or ())
        # Other kernels size a result early where its shape comes from that of an input.
        if not (y.producer.graph_names and follows_inputs and _constant_shape(y.type)):
            return False
    return _is_sized_while_running(y.producer)


def _is_sized_while_running(op: Op) -> bool:
    if op.graph_names:
        return any(map(_has_such_tensors, op.subgraphs)) or _resizes(op)
    if isinstance(op, ops.Slice) and op.output.type.static_shape:
        return False  # it keeps the shape in the file
    if isinstance(op, ops.Range):
        return any(x.constant is None for x in op.operands)
    if isinstance(op, _SIZED_BY_SHAPES):
        return False
    sizing = set(index_positions(op)) - {_INDICES_OF_ELEMENTS.get(type(op))}
    is_computed = any(x and x.constant is None for x in map(op.inputs.__getitem__, sizing))
    return is_computed or isinstance(op, ops.Where | ops.Unique)


def _has_such_tensors(graph: Graph) -> bool:
    return any(map(_is_sized_while_running, graph))


def _resizes(op: Op) -> bool:
    """Whether a loop's body changes a shape, or the branches of an IF differ in one."""
    if isinstance(op, ops.While):
        pairs = zip(op.body_subgraph.inputs, op.body_subgraph.outputs, strict=True)
    else:
        pairs = zip(op.subgraphs[0].outputs, op.subgraphs[-1].outputs, strict=True)
    return any(x.type.shape != y.type.shape for x, y in pairs)
