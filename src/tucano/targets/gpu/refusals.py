"""What the accelerator is known to leave to the CPU. It leaves more than this."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Op, Value
from tucano.ops.versions import rank_of
from tucano.targets.gpu.tensors import (
    is_single,
    objection_to_tensors,
    stored_position,
)
from tucano.targets.target import Target, objects_to

_LACKING = (
    ops.While, ops.If, ops.L2Normalization, ops.FakeQuant, ops.GatherNd, ops.Relu0To1,
    ops.ReverseSequence, ops.Conv3D, ops.VarHandle, ops.ReadVariable, ops.AssignVariable,
    ops.Random, ops.Multinomial, ops.Suppression, ops.Foreign,
)  # fmt: skip
_SIZED_WHILE_RUNNING = "its result is sized while running, which keeps the whole model off the GPU"


def _is_surely_broadcast(x: Value, result: Value) -> bool:
    shape, full = x.type.shape, result.type.shape
    if shape is None or full is None or shape in ((), (1,)):
        return False
    if len(shape) < len(full):
        return True
    sizes = zip(shape, full, strict=True)
    return any(size == 1 and isinstance(whole, int) and whole != 1 for size, whole in sizes)


class Refusals(Target):
    def has(self, kind: type[Op]) -> bool:
        return not issubclass(kind, _LACKING)

    @objects_to
    def computed_bounds(self, op: ops.StridedSlice | ops.Range) -> str | None:
        given = op.operands if isinstance(op, ops.Range) else [op.begin, op.end, op.strides]
        return _SIZED_WHILE_RUNNING if any(x.constant is None for x in given) else None

    @objects_to
    def computed_segment_ids(self, op: ops.UnsortedSegment) -> str | None:
        return _SIZED_WHILE_RUNNING if op.ids.constant is None else None

    @objects_to
    def tensors(self, op: Op) -> str | None:
        return objection_to_tensors(op)

    @objects_to
    def bool_constant(self, op: ops.Binary) -> str | None:
        if op.x.dtype is not DType.BOOL or (position := stored_position(op)) is None:
            return None
        return "it takes no single bool as a constant" if is_single(op.operands[position]) else None

    @objects_to
    def broadcast_selection(self, op: ops.SelectV2) -> str | None:
        is_left = any(_is_surely_broadcast(x, op.output) for x in (op.x, op.y))
        return "it does not broadcast the values of a selection" if is_left else None

    @objects_to
    def computed_axis(self, op: ops.ArgMax | ops.Cumsum) -> str | None:
        return "its axis is computed" if op.axis.constant is None else None

    @objects_to
    def top_k_count(self, op: ops.TopK) -> str | None:
        is_plain = op.k.constant is not None and op.k.dtype is DType.INT32
        return None if is_plain else "its count is no constant of int32"

    @objects_to
    def gather_indices(self, op: ops.Gather) -> str | None:
        return "its indices are not a vector" if rank_of(op.indices) != 1 else None

    @objects_to
    def shrinking_slice(self, op: ops.StridedSlice) -> str | None:
        return "it drops no axis in a slice" if op.shrink_axis_mask else None

    @objects_to
    def padding_form(self, op: ops.Padder) -> str | None:
        if op.paddings.constant is None:
            return "its paddings are computed"
        return "it pads nothing below rank 3" if rank_of(op.x) < 3 else None
