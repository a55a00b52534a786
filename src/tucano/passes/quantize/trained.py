"""What follows from the ranges that weights were trained with."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DerivedTensor, DType, Model, Note, Op, constant
from tucano.passes.quantize.plan import Plan
from tucano.targets.litert import LiteRT

# With one scale, the usual channel may get steps this many times coarser than it was trained with.
_MOST_COARSENING = 4


def _trained(op: Op) -> ops.FakeQuant | None:
    fake = op.weights.producer if isinstance(op, ops.Affine) else None
    return fake if isinstance(fake, ops.FakeQuant) and fake.x.constant is not None else None


def has_four_bits(model: Model) -> bool:
    """Whether a layer of the float model was trained with weights of four bits or fewer."""
    return any((fake := _trained(op)) and fake.num_bits <= 4 for op in model.ops())


def lost_scales(model: Model, plan: Plan, target: LiteRT) -> list[Note]:
    """A warning if layers get one scale for channels that training, or a batch norm, set apart."""
    losing = []
    for op in model.ops():
        if (fake := _trained(op)) and plan[op].is_integer:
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
        weights, (least, most) = op.weights, DType.INT4.limits
        tensor, array = weights.constant, weights.array if weights.dtype is DType.INT8 else None
        if tensor is None or array is None or not least <= array.min() <= array.max() <= most:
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
