"""TensorFlow on the CPU, which GraphDefs and SavedModels are written for."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Op
from tucano.targets.target import Target

_LITE_ONLY = (
    ops.Gelu, ops.HardSwish, ops.Prelu, ops.L2Normalization, ops.L2Pool2D, ops.ReluN1To1,
    ops.Relu0To1,
)  # fmt: skip


class TensorFlow(Target):
    name = "TensorFlow"
    prefers_layers = False
    has_tensorflow_ops = True

    def reason_to_avoid(self, op: Op) -> str | None:
        return "TensorFlow has no such op" if type(op) in _LITE_ONLY else None
