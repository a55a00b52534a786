"""Constant scales and shifts, folded into the weights and bias of the layer before or after.

Any result may be quantized later, so a fold that would cost accuracy then is never made.
"""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from tucano import ops
from tucano.ir import Array, Op, Return, Value
from tucano.ops import Activation, Builder, Padding
from tucano.passes.optimize import noise, trained_weights
from tucano.passes.optimize.matching import (
    along_rows,
    as_linear,
    has_type_of,
    is_moderate,
    is_plain_constant,
    is_unclamped,
    magnitude,
    rebuilt,
    sole_producer,
    with_number,
)
from tucano.rewrite import Skip, rule

# Terms up to this size may cancel: what float32 then loses is about 1e-5.
_LARGEST_CANCELLING = 256
# Moving a shift across weights reads all of them.
_MOST_WEIGHTS_READ = 1 << 24
# A second copy of this many weights costs less than an operator.
_FEW_WEIGHTS = 32
_LONGEST_WAY = 4
_LONGEST_CHAIN = 12
# A larger shift, such as a mask, would take most of a summand's integer range.
_LARGEST_SHIFT_OF_SUMMAND = 16
_CUTS = ops.Slice | ops.StridedSlice | ops.Split | ops.SplitV | ops.Unpack
_REARRANGES = ops.View | _CUTS | ops.Transpose | ops.Concatenation
_PASSES_FACTORS = ops.View | ops.Transpose | ops.BlockShuffle | ops.BatchMatMul


def _obstacle_to_scaling(
    weights: Value, stored: Value, scale: Array, is_last: bool = False
) -> Skip | None:
    """`stored` is the weights before any FakeQuant."""
    tensor = stored.constant
    if tensor is None or not is_plain_constant(stored):
        return Skip("the weights are computed, quantized or compressed")
    if len(weights.uses) > 1 and tensor.size > _FEW_WEIGHTS:
        return Skip("other layers share the weights")
    if not is_moderate(scale):
        return Skip("the scale is so extreme that weights would suffer")
    # Inside a network a tiny factor marks a dead channel. At its end, it is a result's unit.
    if noise.leaves_float16(tensor, scale, each_channel=is_last):
        return Skip("the weights would leave the range of float16")
    return None


def _is_result(value: Value) -> bool:
    """Whether the graph returns it, after no more than some arithmetic and rearranging."""
    values = [value]
    for value in itertools.islice(values, _LONGEST_CHAIN):
        for user in value.users:
            if isinstance(user, Return):
                return True
            if is_unclamped(user) and (isinstance(user, _REARRANGES) or as_linear(user)):
                values += user.outputs
    return False


def _has_plain_bias(layer: ops.Affine) -> bool:
    return layer.bias is None or is_plain_constant(layer.bias)


def _bias(layer: ops.Affine) -> Array | None:
    array = None if layer.bias is None else layer.bias.array
    return None if array is None else array.astype(np.float64).reshape(-1)


def _times(b: Builder, weights: Value, scale: Array) -> Value:
    return b.add(ops.Mul(weights, b.constant(scale, weights.dtype)), weights.type)


def _scaled_weights(b: Builder, layer: ops.Affine, factors: Array, is_last: bool) -> Value | Skip:
    """With a factor for each output channel."""
    fake, axis = layer.weights.producer, layer.layout.output_axis
    if not (isinstance(fake, ops.FakeQuant) and trained_weights.takes_factors(fake, axis)):
        obstacle = _obstacle_to_scaling(layer.weights, layer.weights, factors, is_last)
        return obstacle or _times(b, layer.weights, factors)
    obstacle = _obstacle_to_scaling(layer.weights, fake.x, factors, is_last)
    return obstacle or trained_weights.scaled(b, fake, factors, axis)


def _per_channel(array: Array, layer: ops.Affine) -> Array | None:
    channels = layer.channels
    if not isinstance(channels, int) or not channels:
        return None
    return along_rows(array, layer.output.type.shape, channels)


def _output_changes(
    b: Builder, layer: ops.Affine, scale: Array | None, shift: Array | None, is_last: bool = False
) -> dict[str, Any] | Skip:
    """The weights and bias with which the layer gives its result times `scale` plus `shift`."""
    if not _has_plain_bias(layer):
        return Skip("the bias is computed or compressed")
    bias, changes = _bias(layer), {}
    if scale is not None:
        trailing = len(layer.layout.tflite) - 1 - layer.layout.output_axis
        factors = scale.reshape(-1, *[1] * trailing)
        if isinstance(weights := _scaled_weights(b, layer, factors, is_last), Skip):
            return weights
        changes["weights"] = weights
        bias = None if bias is None else bias * scale
    if shift is not None:
        total = shift if bias is None else bias + shift
        if magnitude(shift) > _LARGEST_CANCELLING * max(magnitude(total), 1):
            return Skip("the bias and the shift nearly cancel")
        bias = total
    if bias is not None:
        changes["bias"] = b.constant(np.array(bias), layer.x.dtype)
    return changes


@rule
def fold_into_layer_before(b: Builder, op: ops.Arithmetic | ops.Neg) -> Value | Skip | None:
    """conv(x, w, bias) * s + t  ->  conv(x, w * s, bias * s + t)"""
    x = op.y if isinstance(op, ops.Arithmetic) and op.x.constant is not None else op.x
    layer = x.producer
    if not isinstance(layer, ops.Affine) or layer.is_quantized or not (linear := as_linear(op)):
        return None
    scale, shift = (None if part is None else _per_channel(part, layer) for part in linear[1:])
    if (scale is None, shift is None) != (linear.scale is None, linear.shift is None):
        return Skip("the constant varies along more than the channels")
    if not x.has_one_use:
        return Skip(f"the result of {layer.name} has other users")
    after = op.activation if isinstance(op, ops.Arithmetic) else Activation.NONE
    if not is_unclamped(layer):
        passes_relu = shift is None and scale is not None and (scale > 0).all()
        if not (passes_relu and layer.activation is Activation.RELU and is_unclamped(op)):
            return None
        after = Activation.RELU
    elif after is not Activation.NONE and isinstance(layer, ops.Conv3DTranspose):
        return None
    is_last = is_unclamped(op) and _is_result(op.output)
    if isinstance(changes := _output_changes(b, layer, scale, shift, is_last), Skip):
        return changes
    return rebuilt(b, layer, activation=after, **changes)


@rule
def fold_shift_into_summand(b: Builder, op: ops.Add) -> Value | Skip | None:
    """dense(x) + dense(h) + c  ->  dense(x) with c in its bias, + dense(h)"""
    x = op.y if op.x.constant is not None else op.x
    total = x.producer
    if not isinstance(total, ops.Add) or not x.has_one_use or not is_unclamped(total):
        return None
    # The sum of a layer and just anything may cancel, and leave only the constant.
    if not all(isinstance(term.producer, ops.Affine) for term in total.operands):
        return None
    if (linear := as_linear(op)) is None or linear.shift is None or total.x is total.y:
        return None
    if magnitude(linear.shift) > _LARGEST_SHIFT_OF_SUMMAND:
        return Skip("the shift would use up the range of a quantized summand")
    for name, term in ("x", total.x), ("y", total.y):
        layer = sole_producer(term)
        if not isinstance(layer, ops.Affine) or not is_unclamped(layer):
            continue
        if (shift := _per_channel(linear.shift, layer)) is not None:
            if isinstance(changes := _output_changes(b, layer, None, shift), Skip):
                return changes
            shifted = {name: rebuilt(b, layer, **changes)}
            return rebuilt(b, total, activation=op.activation, **shifted)
    return None


@rule
def use_stored_bias(b: Builder, op: ops.Add) -> Value | None:
    """A vector that is stored with a range or in fewer bits can be a missing bias as it is."""
    for x, bias in (op.x, op.y), (op.y, op.x):
        stored = bias.producer
        if isinstance(stored, ops.FakeQuant | ops.Dequantize) and stored.x.constant is not None:
            layer = sole_producer(x)
            if not isinstance(layer, ops.Affine) or layer.bias is not None:
                continue
            if is_unclamped(layer) and bias.type.shape == (layer.channels,):
                return b.activate(rebuilt(b, layer, bias=bias), op.activation)
    return None


def _way_to_layer(value: Value, length: int) -> list[tuple[Op, int]] | None:
    """The ops that a factor passes on its way up to a layer, each with the operand to follow."""
    op = sole_producer(value)
    if isinstance(op, ops.Affine):
        return [(op, 0)] if is_unclamped(op) and op.weights.constant is not None else None
    if not length or not isinstance(op, _PASSES_FACTORS):
        return None
    for position in (0, 1) if isinstance(op, ops.BatchMatMul) else (0,):
        operand = op.operands[position]
        if operand.has_one_use and (way := _way_to_layer(operand, length - 1)):
            return [*way, (op, position)]
    return None


@rule
def fold_number_into_distant_layer(b: Builder, op: ops.Arithmetic) -> Value | Skip | None:
    """The scale of attention scores, for one, goes into the weights that make the queries."""
    x = op.y if op.x.constant is not None else op.x
    if not isinstance(x.producer, _PASSES_FACTORS) or not x.has_one_use or not is_unclamped(op):
        return None
    way = _way_to_layer(x, _LONGEST_WAY) if with_number(op) else None
    if way is None or (linear := as_linear(op)) is None:
        return None
    layer = way[0][0]
    if not isinstance(layer, ops.Affine) or not isinstance(channels := layer.channels, int):
        return None
    if linear.shift is not None and any(isinstance(step, ops.BatchMatMul) for step, _ in way):
        return None
    scale, shift = (None if c is None else np.full(channels, c.flat[0]) for c in linear[1:])
    if isinstance(changes := _output_changes(b, layer, scale, shift), Skip):
        return changes
    result = rebuilt(b, layer, **changes)
    for step, position in way[1:]:
        result = rebuilt(b, step, **{step.operand_names[position]: result})
    return result


def _spread_over_weights(layer: ops.Affine, array: Array, x: Value) -> Array | None:
    """A constant that applies to `x`, shaped so that each weight meets the entry of its input."""
    shape, order = layer.weights.type.static_shape, layer.layout.tflite
    if shape is None or 0 in shape:
        return None
    depth = shape[1] if isinstance(layer, ops.FullyConnected) else layer.x.dims(len(order))[-1]
    if not isinstance(depth, int) or (row := along_rows(array, x.type.shape, depth)) is None:
        return None
    if "I" not in order:
        return row.repeat(shape[-1] // depth)
    if (part := shape[order.index("I")]) == depth:
        return row.reshape(-1, *[1] * (len(order) - 1 - order.index("I")))
    if not isinstance(layer, ops.Conv2D):
        return None
    return row.reshape(-1, 1, 1, part).repeat(shape[0] * part // depth, 0)


def _sees_no_padding(layer: ops.Affine) -> bool:
    if not isinstance(layer, ops.Convolution):
        return True
    if isinstance(layer, ops.TransposedConvolution):
        return False
    return layer.padding is Padding.VALID or all(size == 1 for size in layer.window().sizes)


def _shifted_bias(layer: ops.Affine, shift: Array) -> Array | Skip:
    tensor = layer.weights.constant
    if not _sees_no_padding(layer):
        return Skip("the padding would be shifted too")
    if tensor is None or not is_plain_constant(layer.weights) or not _has_plain_bias(layer):
        return Skip("the weights or the bias are computed, quantized or compressed")
    if tensor.size > _MOST_WEIGHTS_READ:
        return Skip("the weights are too large to be read for it")
    terms = tensor.numpy() * shift.astype(tensor.dtype.numpy)
    inputs = tuple(axis for axis in range(terms.ndim) if axis != layer.layout.output_axis)
    change = terms.sum(inputs)
    largest = max(magnitude(np.abs(terms, out=terms).sum(inputs)), magnitude(shift))
    if not largest <= _LARGEST_CANCELLING:
        return Skip("the shift is so large that precision would be lost")
    return np.asarray(change if (bias := _bias(layer)) is None else bias + change)


def _feeds_only_layers(value: Value) -> bool:
    return len(value.uses) <= 8 and all(
        isinstance(user, ops.Affine)
        and user.operand_names[position] == "x"
        and is_plain_constant(user.weights)
        for user, position in value.uses
    )


class _Step(NamedTuple):
    """One op on the way to a layer: x * scale + shift, with both spread over the weights."""

    x: Value
    scale: Array
    shift: Array
    # The ops between this one and the layer that only reshape, the last first.
    views: tuple[ops.View, ...]
    # Whether other ops need its result, or a later one, so that folding it would save nothing.
    is_shared: bool


def _steps_before(layer: ops.Affine) -> list[_Step]:
    """The arithmetic with constants that leads to the layer, the last first."""
    steps: list[_Step] = []
    views: tuple[ops.View, ...] = ()
    value, is_shared = layer.x, False
    for _ in range(_LONGEST_CHAIN):
        op = value.producer
        if op is None or op.is_quantized:
            break
        is_shared |= value is not layer.x and not value.has_one_use
        if isinstance(op, ops.View):
            value, views = op.x, (*views, op)
            continue
        linear = as_linear(op) if is_unclamped(op) else None
        if linear is None or not has_type_of(linear.x, value):
            break
        scale, shift = (
            np.array(neutral) if part is None else _spread_over_weights(layer, part, value)
            for part, neutral in ((linear.scale, 1.0), (linear.shift, 0.0))
        )
        if scale is None or shift is None:
            break
        steps.append(_Step(value := linear.x, scale, shift, views, is_shared))
    return steps


def _joined(steps: list[_Step]) -> _Step:
    """The one step that does what these do."""
    scale, shift = np.array(1.0), np.array(0.0)
    for step in steps:
        scale, shift = np.asarray(scale * step.scale), np.asarray(shift + scale * step.shift)
    return steps[-1]._replace(scale=scale, shift=shift)


def _is_extreme(steps: list[_Step]) -> bool:
    """Whether a value on the way may overflow or lose digits, which may be its purpose."""
    tails = (_joined(steps[:count]) for count in range(1, len(steps) + 1))
    return any(not is_moderate(t.scale) or magnitude(t.shift) > _LARGEST_CANCELLING for t in tails)


def _is_noisy(layer: ops.Affine, step: _Step, folded: Array | float = 1.0) -> bool:
    """Whether the step would cost accuracy, in a layer that has taken the scale `folded` before."""
    tensor, deviation = layer.weights.constant, 1.0
    if step.shift.any() and tensor is not None and tensor.size <= _MOST_WEIGHTS_READ:
        weights = tensor.numpy() * np.asarray(folded, tensor.dtype.numpy)
        deviation = noise.input_deviation(weights, tensor.shape[layer.layout.output_axis])
    return not noise.layer_noise_gain(step.scale, step.shift, deviation) <= noise.MOST_NOISE_GAIN


def _input_changes(b: Builder, layer: ops.Affine, step: _Step) -> dict[str, Any] | Skip:
    """The weights and bias with which the layer does the step too."""
    changes = {}
    if step.shift.any():
        if isinstance(bias := _shifted_bias(layer, step.shift), Skip):
            return bias
        changes["bias"] = b.constant(bias, step.x.dtype)
    if (step.scale != 1).any():
        if obstacle := _obstacle_to_scaling(layer.weights, layer.weights, step.scale):
            return obstacle
        changes["weights"] = _times(b, layer.weights, step.scale)
    return changes


@rule
def fold_into_layer_after(b: Builder, layer: ops.Affine) -> Value | Skip | None:
    """conv(x * s + t, w, bias)  ->  conv(x, w * s, bias + conv(t, w))

    A chain of such ops is judged as a whole, since folds that are each harmless can add up.
    """
    if not (steps := _steps_before(layer)) or steps[0].is_shared:
        return None
    if not _feeds_only_layers(layer.x):
        return Skip("other ops need the layer's input too")
    outcome, noisy = None, []
    for count in range(len(steps), 0, -1):
        step = _joined(steps[:count])
        if _is_noisy(layer, step):
            outcome = Skip("uneven scales or a large shift would cost accuracy if it is quantized")
            noisy.append(count)
            continue
        if step.is_shared:
            continue
        if _is_extreme(steps[:count]):
            outcome = Skip("a scale or a shift is so extreme that precision would be lost")
            continue
        # What is left of a harmful chain must not look harmless to the new layer.
        if not all(_is_noisy(layer, _joined(steps[count:end]), step.scale) for end in noisy):
            continue
        if isinstance(changes := _input_changes(b, layer, step), Skip):
            outcome = changes
            continue
        x = step.x
        for view in reversed(step.views):
            x = rebuilt(b, view, x=x)
        return rebuilt(b, layer, x=x, **changes)
    return outcome


RULES = [
    fold_into_layer_before,
    fold_shift_into_summand,
    use_stored_bias,
    fold_number_into_distant_layer,
    fold_into_layer_after,
]
