"""What follows from the ranges that weights were trained with."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

import numpy as np

from tucano import ops
from tucano.ir import Array, DerivedTensor, DType, Model, Note, Op, Quantization, Value, constant
from tucano.passes.quantize.layers import (
    float_array,
    is_trained_in_four_bits,
    trained_quantization,
    weights_fake_quant,
)
from tucano.passes.quantize.plan import Plan, Precision
from tucano.targets.litert import LiteRT

# With one scale, the usual channel may get steps this many times coarser than it was trained with.
_MOST_COARSENING = 4


def has_four_bits(model: Model) -> bool:
    """Whether a layer of the float model was trained with weights of four bits or fewer."""
    return any(map(is_trained_in_four_bits, model.ops()))


def store_hybrids_as_trained(precisions: Mapping[Op, Precision], target: LiteRT) -> set[Op]:
    """Give hybrid dense layers the 4-bit integers of their training. Returns those layers."""
    stored, done = cache(_four_bit_rows), set[Op]()
    for op, precision in precisions.items():
        is_hybrid = precision.quantizes_as_it_runs and precision.per_channel
        if not (isinstance(op, ops.FullyConnected) and is_hybrid and target.is_current):
            continue
        if is_trained_in_four_bits(op) and (rows := stored(op.weights)):
            op.set_input(1, rows)
            op.asymmetric_quantize_inputs = True
            done.add(op)
    return done


def _four_bit_rows(weights: Value) -> Value | None:
    """With a scale for each row. XNNPACK takes no row that ends inside a byte."""
    quantization, (units, depth) = trained_quantization(weights, DType.INT8, 0), weights.shape
    if quantization is None or not isinstance(units, int) or depth % 2:
        return None
    steps = quantization.quantize(float_array(weights), DType.INT8)
    if not _fits_four_bits(steps):
        return None
    by_row = Quantization(np.broadcast_to(quantization.scale, units))
    return constant(steps, DType.INT4, name=weights.label, quantization=by_row)


def _fits_four_bits(steps: Array) -> bool:
    least, most = DType.INT4.limits
    return bool(least <= steps.min(initial=0) and steps.max(initial=0) <= most)


def lost_scales(model: Model, plan: Plan, target: LiteRT) -> list[Note]:
    """A warning if layers get one scale for channels that training, or a batch norm, set apart."""
    losing = []
    for op in model.ops():
        if (fake := weights_fake_quant(op)) and plan[op].is_integer:
            scales = sorted(fake.parameters().scale)
            is_uneven = scales[-1] > _MOST_COARSENING * scales[len(scales) // 2]
            if is_uneven and not plan[op].has_per_channel(op, target):
                losing.append(op)
    message = f"{len(losing)} layers were trained with a scale for each channel, and get only one"
    return [Note("warning", f"{message}; accuracy may drop", op.label) for op in losing[:1]]


def pack_four_bits(model: Model, target: LiteRT) -> None:
    """Store as int4 the int8 weights that fit it, where the kernels compute the same with that."""
    packed, left = {}, []
    for op in model.ops():
        if not (isinstance(op, ops.Affine) and op.x.type.quantization):
            continue
        weights = op.weights
        tensor, array = weights.constant, weights.array if weights.dtype is DType.INT8 else None
        if tensor is None or array is None or not _fits_four_bits(array):
            continue
        if weights not in packed:
            narrow = DerivedTensor(DType.INT4, tensor.shape, lambda array: array, [tensor])
            quantization = weights.type.quantization
            packed[weights] = constant(narrow, name=weights.name, quantization=quantization)
        position = op.operand_names.index("weights")
        op.set_input(position, packed[weights])
        if not target.has_int4_weights(op):
            op.set_input(position, weights)
            left.append(op)
    if left:
        message = f"in 8 bits, the weights of {len(left)} layers: they have no kernel for 4"
        model.notes.append(Note("notice", message, left[0].label))
