"""All that a new target takes."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Op
from tucano.targets.litert import LiteRT
from tucano.targets.target import miscomputes, objects_to

_LACKING = (
    ops.Gelu, ops.HardSwish, ops.Neg, ops.StableHloAdd, ops.SequenceRnn, ops.ReduceAll,
    ops.ReduceAny,
)  # fmt: skip


class Toy(LiteRT):
    name = "the toy"
    option = "toy"

    def has(self, kind: type[Op]) -> bool:
        return kind not in _LACKING and super().has(kind)

    @objects_to
    def concatenation(self, op: ops.Concatenation) -> str | None:
        return "takes only two inputs" if len(op.xs) > 2 else None

    @objects_to
    def selection(self, op: ops.Select | ops.SelectV2) -> str | None:
        return "takes no integers" if op.x.dtype.is_integer else None

    @objects_to
    def fused_activation(self, op: ops.Affine) -> str | None:
        return None if op.activation is ops.Activation.NONE else "has no fused activation"

    @miscomputes
    def softmax(self, op: ops.Softmax) -> str | None:
        return "ignores its beta" if op.beta != 1 else None

    @miscomputes
    def slopes(self, op: ops.Prelu) -> str | None:
        return "has only one slope" if op.y.uniform is None else None
