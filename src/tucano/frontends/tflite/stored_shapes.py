"""How far to believe the shapes and types in a file.

The runtime computes shapes for itself, so a stored one may be wrong without anyone noticing.
Old converters had no way to mark a size as open, and wrote 1 or whatever they last saw.
"""

from __future__ import annotations

from tucano import ops
from tucano.formats.tflite.tensor_reader import StoredTensor
from tucano.ir import DType, Op, Shape, Symbol, TensorType
from tucano.ir.dims import fresh_dims
from tucano.ops.foreign import Foreign

_DATA_DEPENDENT = (ops.Where, ops.Unique, ops.While, ops.If)
# These kernels set their first result's type themselves, whatever the file says.
SETS_RESULT_TYPE = {
    ops.Add, ops.AddN, ops.BitwiseXor, ops.Bucketize, ops.Ceil, ops.Div, ops.DynamicUpdateSlice,
    ops.Equal, ops.Exp, ops.ExpandDims, ops.FakeQuant, ops.Fill, ops.Floor, ops.FloorDiv,
    ops.FloorMod, ops.Gather, ops.GatherNd, ops.Greater, ops.GreaterEqual, ops.Less, ops.LessEqual,
    ops.LogicalAnd, ops.LogicalOr, ops.MatrixDiag, ops.MatrixSetDiag, ops.Maximum, ops.Minimum,
    ops.Neg, ops.NotEqual, ops.OneHot, ops.Pow, ops.Prelu, ops.Range, ops.Rank, ops.ResizeBilinear,
    ops.ResizeNearestNeighbor, ops.RightShift, ops.Round, ops.ScatterNd, ops.Select, ops.SelectV2,
    ops.SparseToDense, ops.SquaredDifference, ops.Sub, ops.TopK, ops.Where, ops.ZerosLike,
}  # fmt: skip


def retyped(claim: TensorType, dtype: DType, tensor: StoredTensor) -> TensorType:
    """A result of one of those kernels, with its stored scale if it has 8 or 16 bits."""
    if claim.dtype is dtype:
        return claim
    takes_scale = dtype.is_integer and dtype.bits <= 16
    return claim.with_dtype(
        dtype, (claim.quantization or tensor.unused_quantization) if takes_scale else None
    )


def input_shape(tensor: StoredTensor, marks_ranks: bool) -> Shape | None:
    """An empty shape is a scalar, unless the file marks its scalars."""
    unranked = not tensor.sizes and not tensor.has_rank and marks_ranks
    return None if unranked else tensor.shape


def believed_shape(tensor: StoredTensor, op: Op, marks_open_sizes: bool) -> Shape | None:
    """What is safe to assume of a result, where inference does not know it."""
    if not tensor.sizes:
        return () if tensor.has_rank else None
    if isinstance(op, _DATA_DEPENDENT):
        return fresh_dims(len(tensor.sizes))
    if tensor.signature:
        return tensor.shape
    if any(value.type.static_shape is None for value in op.operands):
        # Tools that open an input's size afterwards leave the other tensors as they were.
        return fresh_dims(len(tensor.sizes))
    if marks_open_sizes:
        return tensor.shape
    if not isinstance(op, Foreign):
        return fresh_dims(len(tensor.sizes))
    # A 1 may stand for anything, unless it is the batch of the operand.
    first = op.operands[0].shape if op.operands else ()
    batched = len(first) == len(tensor.sizes) > 1 and first[0] == 1
    return tuple(
        Symbol() if size == 1 and (axis or not batched) else size
        for axis, size in enumerate(tensor.shape)
    )


def widened_loop_shapes(
    shapes: list[Shape | None], results: list[Shape | None], varying: set[tuple[int, int]]
) -> list[Shape | None]:
    """Shapes that also cover a loop body's results. `varying` collects the opened dimensions."""
    settled: list[Shape | None] = []
    for i, (shape, result) in enumerate(zip(shapes, results, strict=True)):
        if shape is None or result is None or len(shape) != len(result):
            settled.append(None)
            continue
        changed = {(i, axis) for axis, dim in enumerate(shape) if dim != result[axis]} - varying
        settled.append(tuple(Symbol() if (i, a) in changed else d for a, d in enumerate(shape)))
        varying |= changed
    return settled
