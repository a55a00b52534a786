"""The ways round a fault that the rules share."""

from __future__ import annotations

from collections.abc import Iterable

from tucano import ops
from tucano.ir import Array, DType, Graph, Op, Shape, Value
from tucano.ops import Builder
from tucano.rewrite import rule
from tucano.rewrite.axes import add_like
from tucano.rewrite.operands import whole_slice, with_operands

# The accelerator leaves tensors of a higher rank to the CPU.
GPU_RANK = 4
# It holds channels in groups of this many, and fills the last group up.
CHANNEL_GROUP = 4
_DTYPES = {dtype for dtype in DType if dtype.kind in "fiub" and dtype.bits <= 32}

# It holds each tensor as batch, height, width and channels. A tensor of each rank gets these axes.
AXES = ("", "B", "BC", "BWC", "BHWC")


def held_shape(x: Value) -> Shape:
    """The batch, height, width and channels as which the accelerator holds it."""
    sizes = dict(zip(AXES[x.rank], x.shape, strict=True))
    return tuple(sizes.get(axis, 1) for axis in AXES[GPU_RANK])


def is_stored(x: Value) -> bool:
    """Whether the accelerator sees a constant. It looks through a DEQUANTIZE of float16."""
    if isinstance(x.producer, ops.Dequantize) and x.producer.x.dtype is DType.FLOAT16:
        x = x.producer.x
    return x.constant is not None


def stored_array(x: Value) -> Array | None:
    """The real values of a constant, which may be behind a DEQUANTIZE."""
    source = x.producer.x if isinstance(x.producer, ops.Dequantize) else x
    array, quantization = source.array, source.type.quantization
    return array if array is None or quantization is None else quantization.dequantize(array)


def is_real(x: Value) -> bool:
    """Whether the accelerator holds it as floats."""
    return x.dtype.is_float or x.type.quantization is not None


def may_take(op: Op) -> bool:
    """Whether the ranks and types of an op's tensors are those of the accelerator."""
    for x in (*op.operands, *op.outputs):
        dtype, shape, quantization = x.type
        if shape is None or len(shape) > GPU_RANK or dtype not in _DTYPES:
            return False
        if quantization is not None and dtype is DType.INT16:
            return False
    return True


def copied(b: Builder, x: Value) -> Value:
    """The same elements in a tensor of their own, which is computed even if `x` is a constant."""
    if x.type.static_shape is None and x.constant is None:
        return whole_slice(b, x)
    return b.add(ops.Reshape(x, b.shape_of(x)), x.type, folding=False)


def with_rank(b: Builder, x: Value, rank: int) -> Value:
    """With leading axes of size one added or dropped."""
    if x.rank > rank:
        return b.squeeze(x, *range(x.rank - rank))
    return b.expand_dims(x, *[0] * (rank - x.rank))


def at_rank(b: Builder, op: Op, rank: int, positions: Iterable[int] = (0,)) -> Value:
    """The result of an op that is run with leading axes added to these operands."""
    raised = {i: with_rank(b, x, rank) for i in positions if (x := op.inputs[i]) is not None}
    (result,) = add_like(b, with_operands(op, raised), op)
    return with_rank(b, result, op.output.rank)


def with_wide_indices(b: Builder, op: Op, name: str) -> list[Value]:
    """The op's results from the CPU: the accelerator takes no int64 operand."""
    wide = {name: b.cast(op.operand(name), DType.INT64)}
    return b.add_all(op.replaced(**wide), [y.type for y in op.outputs])


@rule(quantized=True)
def merge_views(b: Builder, op: ops.Reshape) -> Value | None:
    """A detour often starts or ends beside another reshape."""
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
        for op in (copy, copy.x.producer) if copy.shape.constant is not None else ():
            if op is not None:
                graph.move_to_start(op)


@rule(quantized=True)
def broadcast_leading_ones(b: Builder, op: ops.Binary) -> Value | None:
    """A detour need not drop the axes that it added, where broadcasting would add them again."""
    for position, (x, other) in enumerate([(op.x, op.y), (op.y, op.x)]):
        view = x.producer
        if not isinstance(view, ops.Reshape) or is_stored(other) or not may_take(op):
            continue
        if x.type.quantization or view.x.type.shape != (1, *x.shape) or other.rank <= x.rank:
            continue
        if not isinstance(op, ops.Prelu) and not is_stored(view.x):
            return b.add(with_operands(op, {position: view.x}), op.output.type)
    return None
