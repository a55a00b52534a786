"""Works round operands that kernels insist on, and results in which they differ from TensorFlow."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Value
from tucano.ops import Builder
from tucano.rewrite import rule


@rule
def add_required_bias(b: Builder, conv: ops.Conv2D | ops.DepthwiseConv2D) -> Value | None:
    if conv.bias is not None:
        return None
    channels = b.dim(conv.weights, conv.layout.output_axis)
    return b.add(conv.replaced(bias=b.fill([channels], 0, conv.x.dtype)))


RULES = [add_required_bias]
