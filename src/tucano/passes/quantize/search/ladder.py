"""The wider precisions that the target has for an op, and what each does to the op's error."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Op
from tucano.passes.quantize.blockwise import takes_blocks
from tucano.passes.quantize.dynamic_range import has_hybrid_kernel
from tucano.passes.quantize.operands import FEWEST_WEIGHTS, float_operands, stored, weights_of
from tucano.passes.quantize.plan import FLOAT, SCHEMES, WEIGHT_ONLY, Plan, Precision
from tucano.passes.quantize.search.costs import constant_elements
from tucano.targets.litert import LiteRT

_HYBRID, _HALF, _INT16 = SCHEMES["dynamic"], SCHEMES["float16"], SCHEMES["int16x8"]
# Of the noise's power from a range for all samples, what a range for each leaves.
_LEFT_BY_HYBRID = 0.3


def width(precision: Precision) -> tuple[int, int]:
    """Sorts precisions from the narrowest."""
    input_bits = 12 if precision.quantizes_as_it_runs else precision.activations.bits
    return precision.weights.bits, input_bits


def in_effect(op: Op, precision: Precision) -> Precision:
    """What an op with float activations really gets: its weights may not suit what is asked."""
    if precision.is_integer:
        return precision
    if constant_elements(op) < (FEWEST_WEIGHTS if precision.is_hybrid else 1):
        return FLOAT
    is_too_odd = precision.weights is DType.INT4 and not takes_blocks(op)
    return precision._replace(weights=DType.INT8) if is_too_odd else precision


def wider_precisions(
    op: Op, precision: Precision, plan: Plan, target: LiteRT, *, leaves_npu: bool
) -> list[Precision]:
    """The narrowest first. Unless it `leaves_npu`, an op stays on that."""
    if precision == FLOAT or isinstance(op, ops.FakeQuant):
        return []
    rungs = [_INT16] if _takes_int16(op, precision, plan, target) else []
    if not plan.integer_only and (leaves_npu or not target.npu):
        rungs += [*_forms_of_weights(op, target), FLOAT]
    wider = [rung for rung in rungs if width(rung) > width(in_effect(op, precision))]
    per_channel = precision.per_channel
    return [x._replace(per_channel=per_channel) if x.weights.is_integer else x for x in wider]


def _takes_int16(op: Op, precision: Precision, plan: Plan, target: LiteRT) -> bool:
    """On a phone 16 bits are far slower than floats, so they serve only where floats are barred."""
    if precision.activations is not DType.INT8 or not plan.shuns_floats(target):
        return False
    if target.objection_to_precision(DType.INT16, DType.INT8):
        return False
    if plan.integer_only and not target.requantizes(DType.INT8, DType.INT16):
        return False
    is_spelled_out = isinstance(op, ops.HardSwish)
    return is_spelled_out or (
        target.has_integer_kernel(op, DType.INT16) and not isinstance(op, ops.Cell)
    )


def _forms_of_weights(op: Op, target: LiteRT) -> list[Precision]:
    if constant_elements(op) < FEWEST_WEIGHTS or not target.dequantizes_weights:
        return []
    is_table = isinstance(op, ops.Gather | ops.GatherNd) and stored(op.x) in float_operands(op)
    is_layer = weights_of(op) is not None
    is_hybrid = has_hybrid_kernel(op, _HYBRID, target)
    forms = [_HYBRID] if is_table or (is_hybrid and (is_layer or isinstance(op, ops.Cell))) else []
    # The GPU reads a hybrid layer's weights without rounding its input.
    forms += [WEIGHT_ONLY] if is_layer and not (target.prefers_gpu and is_hybrid) else []
    return [*forms, _HALF] if target.is_current or target.prefers_gpu else forms


def input_noise_left(op: Op, precision: Precision) -> float:
    """How much noise rounding its input has in this precision, next to that in 8 bits."""
    if precision.is_integer:
        return 1.0 if precision.activations.bits == 8 else 1e-3
    is_rounded = precision.quantizes_as_it_runs and not isinstance(op, ops.Mover)
    return _LEFT_BY_HYBRID if is_rounded else 0.0


def weight_noise_left(before: Precision, after: Precision) -> float:
    """Each bit is 6 dB."""
    return float(4.0 ** (before.weights.bits - after.weights.bits))
