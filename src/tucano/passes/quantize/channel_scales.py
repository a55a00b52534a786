"""Takes uneven channel scales out of weights that get just one, as a folded batch norm leaves."""

from __future__ import annotations

from functools import cache

import numpy as np

from tucano import ops
from tucano.ir import Array, DerivedTensor, DType, Formula, Model, Op, Value, constant
from tucano.ops import Activation, Builder
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.tables import is_tied
from tucano.targets.litert import LiteRT

# How many times coarser than its own the shared step may be for the average channel. Weights
# that nothing was folded into are mostly below two.
_MOST_COARSENING = 2.0
_SMALLEST_SHARE = 2.0**-40


class ChannelScales:
    """layer(x, w, bias)  ->  layer(x, w / s) * s + bias, where s evens out the channels of w."""

    def __init__(self) -> None:
        self._evened = cache(_evened)

    def separate(self, layer: ops.Affine) -> list[Op]:
        """The ops that now stand for the layer, its product first. If it is even, just itself."""
        found = self._evened(layer.weights, layer.layout.output_axis)
        if found is None or layer.x.constant is not None:
            return [layer]
        weights, scales = found
        even = layer.replaced(weights=weights, bias=None, activation=Activation.NONE)
        assert layer.graph is not None
        with Builder(layer.graph) as b:
            b.move_before(layer)
            b.origins, b.formula = layer.origins, layer.formula or Formula()
            if isinstance(layer, ops.Conv2D | ops.DepthwiseConv2D):  # their kernels need a bias
                even = even.replaced(bias=b.constant(np.zeros_like(scales)))
            product, factors = b.add(even, layer.output.type), b.constant(scales)
            if layer.bias is None:
                steps: list[Op] = [even, ops.Mul(product, factors, layer.activation)]
            else:
                scaled = ops.Mul(product, factors)
                steps = [even, scaled, ops.Add(b.add(scaled), layer.bias, layer.activation)]
            result = b.add(steps[-1], layer.output.type)
        result.name = layer.output.name
        layer.output.replace_uses(result)
        layer.graph.erase(layer)
        return steps


def separate_for_int16(model: Model, plan: Plan, target: LiteRT) -> None:
    """In 8 bits this gains nothing: the factors would be as coarse as the weights were."""
    if plan.integer_only and not target.adds_integers(DType.INT16):
        return
    scales = ChannelScales()
    for op in list(model.ops()):
        precision = plan[op]
        if not isinstance(op, ops.Affine) or precision.activations is not DType.INT16:
            continue
        has_kernel = target.has_integer_kernel(op, DType.INT16) and not op.is_quantized
        if has_kernel and not precision.has_per_channel(op, target) and not is_tied(op):
            layer, *restoring = scales.separate(op)
            plan[layer] = precision
            for step in restoring:
                if step.name not in plan.kinds:
                    plan[step] = precision


def _evened(weights: Value, axis: int) -> tuple[Value, Array] | None:
    """Weights whose channels all have the same peak, and the factors that restore them."""
    tensor = weights.constant
    if tensor is None or tensor.dtype is not DType.FLOAT32 or not tensor.size:
        return None
    others = tuple(a for a in range(weights.rank) if a != axis)
    peaks = np.abs(tensor.numpy()).max(others, keepdims=True)
    if not 0 < (largest := peaks.max()) < np.inf:
        return None
    scales = np.where(peaks > _SMALLEST_SHARE * largest, peaks / largest, np.float32(1))
    if np.mean(scales**-2.0) <= _MOST_COARSENING**2:
        return None
    even = DerivedTensor(DType.FLOAT32, tensor.shape, lambda array: array / scales, [tensor])
    return constant(even, name=weights.name), scales.reshape(-1)
