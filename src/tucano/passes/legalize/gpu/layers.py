"""Works round the accelerator's faults in dense layers, products and other work along axes."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Activation, Builder
from tucano.passes.legalize.cures import cures
from tucano.passes.legalize.gpu.workarounds import (
    at_rank,
    copied,
    on_cpu,
    with_wide_indices,
)
from tucano.rewrite.axes import add_like
from tucano.rewrite.exactness import tests_finiteness
from tucano.targets.gpu import Gpu


@cures(Gpu.dense_input, quantized=True)
def flatten_dense_input_for_gpu(b: Builder, op: ops.FullyConnected) -> Value | None:
    rows = b.reshape(op.x, [-1, b.dim(op.weights, 1)])
    if rows is op.x:
        return None
    (result,) = add_like(b, op.replaced(x=rows, keep_num_dims=False), op)
    return b.reshape(result, [-1]) if op.keep_num_dims else result


@cures(Gpu.bias)
def add_computed_bias_apart_for_gpu(b: Builder, op: ops.Affine) -> Value:
    assert op.bias is not None
    product = b.add(op.replaced(bias=None, activation=Activation.NONE), op.output.type)
    return b.add(ops.Add(product, op.bias, op.activation), op.output.type)


@cures(Gpu.repeated_factor, quantized=True)
def copy_repeated_factor_for_gpu(b: Builder, op: ops.BatchMatMul) -> Value:
    return b.add(op.replaced(y=copied(b, op.y)), op.output.type)


@cures(Gpu.softmax_of_vector, quantized=True)
def give_softmax_a_batch_for_gpu(b: Builder, op: ops.Softmax) -> Value:
    return at_rank(b, op, 2)


@cures(Gpu.masked_logits)
def clamp_masked_logits_for_gpu(b: Builder, op: ops.Softmax) -> Value:
    """The least finite number weighs as little as minus infinity."""
    if any(map(tests_finiteness, b.graph)):  # it may look for the NaN of a row that is all masked
        return on_cpu(b, op)
    return b.add(op.replaced(x=b.maximum(op.x, -DType.FLOAT32.largest)), op.output.type)


@cures(Gpu.arg_max, quantized=True)
def keep_arg_max_from_gpu(b: Builder, op: ops.ArgMax) -> list[Value]:
    return with_wide_indices(b, op, "axis")


@cures(Gpu.top_k, quantized=True)
def keep_top_k_from_gpu(b: Builder, op: ops.TopK) -> list[Value]:
    fits_int16 = op.k.uniform <= DType.INT16.limits[1]
    count = b.cast(op.k, DType.INT16) if fits_int16 else copied(b, op.k)
    return b.add_all(op.replaced(k=count), [y.type for y in op.outputs])


@cures(Gpu.cumsum_options)
def keep_cumsum_from_gpu(b: Builder, op: ops.Cumsum) -> Value:
    return b.add(op.replaced(axis=copied(b, op.axis)), op.output.type)


@cures(Gpu.negative_cumsum_axis)
def normalize_cumsum_axis_for_gpu(b: Builder, op: ops.Cumsum) -> Value:
    axis = normalize_axis(op.axis.uniform, op.x.rank)
    return b.add(op.replaced(axis=b.constant(axis)), op.output.type)


CURES = [
    flatten_dense_input_for_gpu,
    add_computed_bias_apart_for_gpu,
    copy_repeated_factor_for_gpu,
    give_softmax_a_batch_for_gpu,
    clamp_masked_logits_for_gpu,
    keep_arg_max_from_gpu,
    keep_top_k_from_gpu,
    keep_cumsum_from_gpu,
    normalize_cumsum_axis_for_gpu,
]
