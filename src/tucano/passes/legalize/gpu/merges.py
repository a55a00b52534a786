"""Keeps apart the ops that the accelerator would merge wrongly."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Model, Op, Value
from tucano.ops import Builder
from tucano.passes.legalize.cures import Cure, cures
from tucano.passes.legalize.gpu.workarounds import (
    as_prelu,
    copied,
)
from tucano.rewrite.operands import with_operands
from tucano.targets.gpu import Gpu
from tucano.targets.gpu.merges import scaled_or_shifted, wrongly_padded_operand


def _fenced(b: Builder, op: Op, x: Value) -> Value:
    """The op behind a subtraction of zero, which changes no bit and which nothing merges with."""
    fence = x - 0
    changes = {position: fence for position, operand in enumerate(op.inputs) if operand is x}
    return b.add(with_operands(op, changes), op.output.type)


@cures(Gpu.scale_after_layer)
def fence_scale_after_layer_for_gpu(b: Builder, op: ops.Add | ops.Mul) -> Value | None:
    x = scaled_or_shifted(op)
    return x and _fenced(b, op, x)


@cures(Gpu.scale_before_layer, quantized=True)
def fence_scale_before_layer_for_gpu(b: Builder, op: ops.Affine | ops.BatchMatMul) -> Value:
    return _fenced(b, op, op.x)


@cures(Gpu.merged_padding, quantized=True)
def fence_padding_for_gpu(b: Builder, op: ops.Affine | ops.Pool | ops.Add) -> Value | None:
    x = wrongly_padded_operand(op)
    return x and _fenced(b, op, x)


@cures(Gpu.sum_before_extreme)
def fence_sum_before_extreme_for_gpu(b: Builder, op: ops.ReduceMax | ops.ReduceMin) -> Value:
    return _fenced(b, op, op.x)


@cures(Gpu.rejoined_parts)
def copy_rejoined_part_for_gpu(b: Builder, op: ops.Concatenation | ops.Pack) -> Value:
    return b.add(op.replaced(xs=[copied(b, op.xs[0]), *op.xs[1:]]), op.output.type)


@cures(Gpu.leaky_beside_prelu)
def use_prelu_beside_prelu_for_gpu(b: Builder, op: ops.LeakyRelu) -> Value | None:
    has_fixed_channels = op.x.rank > 0 and isinstance(op.x.shape[-1], int)
    return as_prelu(b, op) if has_fixed_channels else None


def cures_for(model: Model) -> list[Cure]:
    """The check on merged padding looks back from nearly every op, so it waits for a PAD."""
    if {ops.Pad, ops.PadV2} & {type(op) for op in model.ops()}:
        return CURES
    return [cure for cure in CURES if cure is not fence_padding_for_gpu]


CURES = [
    fence_scale_after_layer_for_gpu,
    fence_scale_before_layer_for_gpu,
    fence_padding_for_gpu,
    fence_sum_before_extreme_for_gpu,
    copy_rejoined_part_for_gpu,
    use_prelu_beside_prelu_for_gpu,
]
