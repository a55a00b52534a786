"""Keeps weights as small as they are stored, in forms that the accelerator takes."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import DerivedTensor, DType, Model, Quantization, Value
from tucano.ops import Builder
from tucano.passes.legalize.cures import cures
from tucano.passes.legalize.gpu.blockwise_tables import (
    look_up_codes_of_blocks_for_gpu,
    scale_blocks_after_lookup_for_gpu,
)
from tucano.rewrite import apply_rules, rule
from tucano.targets.gpu import Gpu
from tucano.targets.gpu.stored_weights import has_expanded_integers, narrow_source
from tucano.targets.litert import LiteRT


def fit_stored_weights(model: Model, target: LiteRT) -> bool:
    """Returns whether it changed anything."""
    if not target.prefers_gpu:
        return False
    rules = [look_up_before_expanding_for_gpu, convolve_with_expanded_integers_for_gpu]
    rules.append(look_up_codes_of_blocks_for_gpu)
    changed = apply_rules(model, rules, folding=False)
    # Unless the accelerator takes a whole graph it leaves these, and each would end a stretch.
    for graph in model.graphs():
        for op in reversed([op for op in graph if op.outputs and _is_stored_as_float16(op.output)]):
            graph.move_to_start(op)
    return changed


def _is_stored_as_float16(x: Value) -> bool:
    return (stored := narrow_source(x)) is not None and stored.dtype is DType.FLOAT16


@rule
def look_up_before_expanding_for_gpu(
    b: Builder, op: ops.Gather | ops.EmbeddingLookup
) -> Value | None:
    if (table := narrow_source(op.x)) is None:
        return None
    quantization = table.type.quantization
    if quantization is not None and not (quantization.per_tensor and table.dtype.bits == 8):
        return None
    lookup = op.replaced(x=table) if isinstance(op, ops.Gather) else ops.Gather(table, op.ids)
    rows = b.add(lookup, table.type.with_shape(op.output.type.shape), folding=False)
    return b.add(ops.Dequantize(rows)) if quantization else b.cast(rows, DType.FLOAT32)


@rule
def convolve_with_expanded_integers_for_gpu(b: Builder, op: ops.FullyConnected) -> Value | None:
    """A hybrid layer would load too, but on the CPU it would quantize its input."""
    stored = narrow_source(op.weights)
    if stored is None or not has_expanded_integers(op) or not op.output.type.static_shape:
        return None
    tensor, quantization = stored.constant, stored.type.quantization
    assert tensor is not None and quantization is not None
    if quantization.block_size or quantization.axis or stored.dtype.bits != 8:
        floats = DerivedTensor(DType.FLOAT32, tensor.shape, quantization.dequantize, [tensor])
        return b.add(op.replaced(weights=b.constant(floats, name=stored.name)))
    units, depth = tensor.shape
    shape = units, 1, 1, depth
    filters = DerivedTensor(stored.dtype, shape, lambda array: array.reshape(shape), [tensor])
    weights = b.add(
        ops.Dequantize(b.constant(filters, name=stored.name, quantization=quantization))
    )
    pixels = b.reshape(op.x, [1, 1, -1, depth])
    result = b.add(ops.Conv2D(pixels, weights, op.bias, activation=op.activation))
    return b.reshape(result, b.dims(op.output))


@cures(Gpu.table_scale, quantized=True)
def give_each_row_a_scale_for_gpu(b: Builder, op: ops.EmbeddingLookup) -> Value | None:
    tensor, one = op.x.constant, op.x.type.quantization
    if tensor is None or one is None:
        return None
    each = Quantization(np.repeat(one.scale, tensor.shape[0]), one.zero_point)
    table = b.constant(tensor, name=op.x.name, quantization=each)
    return b.add(op.replaced(x=table), op.output.type)


CURES = [scale_blocks_after_lookup_for_gpu, give_each_row_a_scale_for_gpu]
