"""TensorFlow on the CPU, which GraphDefs and SavedModels are written for."""

from __future__ import annotations

import math
import re
from itertools import pairwise

from tucano import ops
from tucano.decompose.operands import loose_scalars
from tucano.ir import DType, Op
from tucano.ops.opaque import OpaqueBuiltin
from tucano.targets.target import Target, miscomputes, objects_to

# It has every other class, as one node or as the few that the export makes.
_LACKING = (
    ops.Dilate, ops.EmbeddingLookup, ops.EmbeddingLookupSparse, ops.Gelu, ops.HardSwish,
    ops.L2Normalization, ops.L2Pool2D, ops.Prelu, ops.ReduceWindow, ops.Relu0To1, ops.ReluN1To1,
    ops.StableHloAdd, ops.StableHloComposite, ops.StableHloGather, ops.StableHloMaximum,
    ops.StableHloMinimum, ops.StableHloMultiply, ops.StableHloPad, ops.StableHloReduceWindow,
    ops.StableHloRngBitGenerator, ops.StableHloScatter, ops.MediaPipeOp, OpaqueBuiltin,
)  # fmt: skip
# It still defines these ops, and no longer runs them.
_RETIRED = re.compile(r"AdjustContrast|QuantizeAndDequantize|Batch(Cholesky|I?FFT|Matrix|Svd)\w*")
# Its kernels broadcast over this many runs of axes.
_MOST_BROADCAST_RUNS = 5


class TensorFlow(Target):
    """Many of its ops want a stricter form than LiteRT's kernels take."""

    name = "TensorFlow"
    prefers_layers = False
    has_tensorflow_ops = True

    def has(self, kind: type[Op]) -> bool:
        return not issubclass(kind, _LACKING)

    def runs_node(self, op: str) -> bool:
        return not _RETIRED.fullmatch(op)

    @objects_to
    def scalars(self, op: Op) -> str | None:
        return "needs scalars, not other tensors of one element" if loose_scalars(op) else None

    @objects_to
    def fused_activation(self, op: ops.Arithmetic | ops.Pool) -> str | None:
        return None if op.activation is ops.Activation.NONE else "has no fused activation"

    @objects_to
    def deep_broadcast(self, op: ops.Binary | ops.SelectV2) -> str | None:
        rank = len(op.output.type.shape or ())
        if rank <= _MOST_BROADCAST_RUNS:
            return None
        shapes = [(1,) * (rank - x.rank) + x.shape for x in op.operands]
        axes = [sizes for sizes in zip(*shapes, strict=True) if set(sizes) != {1}]
        patterns = [[size == 1 for size in sizes] for sizes in axes]
        runs = 1 + sum(first != second for first, second in pairwise(patterns))
        return "broadcasts over too many runs of axes" if runs > _MOST_BROADCAST_RUNS else None

    @objects_to
    def logical_and(self, op: ops.StableHloAnd) -> str | None:
        return "takes only integers" if op.x.dtype is DType.BOOL else None

    @objects_to
    def softmax(self, op: ops.Softmax) -> str | None:
        return None if op.beta == 1 else "has no beta"

    @objects_to
    def selection_of_one_element(self, op: ops.Select) -> str | None:
        shapes = {x.type.static_shape for x in op.operands}
        is_single = all(shape is not None and math.prod(shape) == 1 for shape in shapes)
        return "needs equal ranks" if is_single and len(shapes) > 1 else None

    @miscomputes
    def adjoint(self, op: ops.BatchMatMul) -> str | None:
        conjugates = op.x.dtype.is_complex and (op.adj_x or op.adj_y)
        return "conjugates what it transposes" if conjugates else None

    @objects_to
    def repeated_axes(self, op: ops.Reduction) -> str | None:
        if op.axes.type.static_shape in ((), (1,)) or op.x.type.shape is None:
            return None
        if op.reduced is None:
            are_distinct = isinstance(op.axes.producer, ops.Unique | ops.Range)
        else:
            are_distinct = op.axes.shape == (len(op.reduced),)
        return None if are_distinct else "needs a vector of distinct axes"

    @objects_to
    def reshape(self, op: ops.Reshape) -> str | None:
        is_vector = op.shape.type.shape is None or op.shape.rank == 1
        return None if is_vector else "needs a vector for its shape"

    @objects_to
    def negative_axes(self, op: ops.Transpose) -> str | None:
        return "takes no negative axes" if min(op.permutation.ints or [0]) < 0 else None

    @objects_to
    def concatenation(self, op: ops.Concatenation) -> str | None:
        return "needs two inputs" if len(op.xs) == 1 else None

    @objects_to
    def slice_offset(self, op: ops.StridedSlice) -> str | None:
        return "has no offsets" if op.offset else None

    @objects_to
    def padded_addend(self, op: ops.Pad) -> str | None:
        """oneDNN takes a Pad that is added to a convolution for its input, but not a PadV2."""
        is_added = any(isinstance(user, ops.Add | ops.AddN) for user in op.output.users)
        return "crashes with oneDNN if it is added to" if is_added and op.x.dtype.is_float else None

    @objects_to
    def moved_types(self, op: ops.ResizeNearestNeighbor | ops.BatchShuffle) -> str | None:
        dtype = op.x.dtype
        is_lacking = dtype.is_complex or dtype in (DType.BOOL, DType.UINT32, DType.UINT64)
        return f"has no kernel for {dtype}" if is_lacking else None

    @objects_to
    def resize_flags(self, op: ops.ResizeNearestNeighbor) -> str | None:
        has_both = op.align_corners and op.half_pixel_centers
        return "has either aligned corners or half-pixel centres" if has_both else None

    @objects_to
    def block_size(self, op: ops.BlockShuffle) -> str | None:
        return "needs blocks of two or more" if op.block_size == 1 else None

    @miscomputes
    def suppression(self, op: ops.Suppression) -> str | None:
        _, iou, _, *sigmas = op.operands[2:]
        if any(sigma.uniform != 0 for sigma in sigmas):
            return "has no hard threshold once it is soft"
        return None if (iou.uniform or 0) > 0 else "cannot suppress at no overlap"
