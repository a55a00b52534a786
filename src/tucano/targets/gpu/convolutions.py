"""The accelerator's faults in convolutions."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType
from tucano.ops import Padding
from tucano.targets.gpu.tensors import (
    is_stored,
)
from tucano.targets.target import Target, miscomputes


def leading_margins(op: ops.TransposeConv, image: tuple[int, ...]) -> list[int]:
    """The rows above and the columns to the left that the op's padding gives to such an image."""
    return [before for before, _ in op.window().pads(image[1:3])]


class ConvolutionFaults(Target):
    @miscomputes
    def pointwise_filter(self, op: ops.Conv2D) -> str | None:
        if op.weights.dtype not in (DType.INT8, DType.INT4) or op.weights.dims(4)[1:3] != (1, 1):
            return None
        if op.strides == (1, 1) and not op.is_grouped:
            return None
        return "it ignores the strides and groups of a 1x1 filter of signed integers"

    @miscomputes
    def computed_groups(self, op: ops.Conv2D) -> str | None:
        is_wrong = not is_stored(op.weights) and op.is_grouped
        return "it ignores the groups of a filter that is computed" if is_wrong else None

    @miscomputes
    def depth_multiplier(self, op: ops.DepthwiseConv2D) -> str | None:
        if op.depth_multiplier <= 1:
            return None
        if not is_stored(op.weights):
            return "it crashes on a depth multiplier with computed weights"
        is_wrong = op.weights.shape[1:3] == (1, 1) and op.x.dims(4)[3] != 1
        return "a depth multiplier is wrong in a 1x1 filter" if is_wrong else None

    @miscomputes
    def transposed_padding(self, op: ops.TransposeConv) -> str | None:
        x, weights, result = (v.type.static_shape for v in (op.x, op.weights, op.output))
        if op.padding is not Padding.SAME or not (x and weights and result):
            return None
        if leading_margins(op, result) == leading_margins(op, x):
            return None
        return "it works SAME padding out from the sizes of the input, not of the result"
