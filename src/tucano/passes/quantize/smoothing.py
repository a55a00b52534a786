"""Centres and evens out the channels of a dense layer's input, so that all use its 8 bits.

layer(x, w, bias)  ->  layer((x - mean) * gains, w / gains, bias + w @ mean)
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.ir import Array, DerivedTensor, DType, Op, Tensor, Value, constant
from tucano.passes.optimize.matching import Linear, as_linear, is_unclamped
from tucano.passes.quantize.blockwise import has_steps
from tucano.passes.quantize.layer_inputs import row_shape
from tucano.passes.quantize.layer_noise import Rounding, some_rows

_ROWS, _WEIGHT_ROWS = 256, 64
# How much of the channels' differences moves from the input into the weights.
_STRENGTHS = 0.5, 0.75
# What the layer has to gain, in dB: for any change at all, and for each op that is added.
_WORTH_A_CHANGE_DB, _WORTH_AN_OP_DB = 1.0, 1.0
# A layer that is this far above its noise is left alone.
_AMPLE_DB = 42.0
# A channel that is quiet in the samples may not be so later. It counts as this share of the median.
_QUIETEST = 0.25
_LEAST_GAIN, _MOST_GAIN = 2.0**-14, 2.0**6


class Smoothing(NamedTuple):
    """One number for each channel. A part that is left out is None."""

    mean: Array | None = None
    gains: Array | None = None

    def of_input(self, rows: Array) -> Array:
        rows = rows if self.mean is None else rows - self.mean
        return rows if self.gains is None else rows * self.gains

    def of_weights(self, weights: Array) -> Array:
        return weights if self.gains is None else weights / self.gains


class NormEnd(NamedTuple):
    """The scale and the shift that end a normalization, and that only dense layers read."""

    scaling: ops.Mul
    shifting: ops.Add | None


def norm_ahead(x: Value, layers: Sequence[ops.FullyConnected]) -> NormEnd | None:
    """The ops that could take up a smoothing of these layers' input."""
    if len(x.uses) != len(layers) or x.shape[-1] != layers[0].weights.shape[1]:
        return None
    while isinstance(view := x.producer, ops.View) and view.data.has_one_use:
        if (view.data.type.shape or ())[-1:] != x.shape[-1:]:
            return None
        x = view.data
    shifting = x.producer if isinstance(x.producer, ops.Add) else None
    if shifting is not None:
        if (shift := _by_channel(shifting)) is None or not shift.x.has_one_use:
            return None
        x = shift.x
    scaling = x.producer
    return (
        NormEnd(scaling, shifting)
        if isinstance(scaling, ops.Mul) and _by_channel(scaling)
        else None
    )


def _by_channel(op: ops.Add | ops.Mul) -> Linear | None:
    if not is_unclamped(op) or (linear := as_linear(op)) is None:
        return None
    array = linear.shift if linear.scale is None else linear.scale
    assert array is not None
    has_channels = (linear.x.type.shape or ())[-1:] == (op.output.type.shape or (None,))[-1:]
    return linear if has_channels and array.shape[-1:] == (array.size,) else None


def best_smoothing(
    rows: Array, layers: Sequence[ops.FullyConnected], rounding: Rounding, norm: NormEnd | None
) -> Smoothing | None:
    """For layers that all get these rows. None if nothing gains enough for the ops that it adds."""
    weights = np.concatenate([some_rows(_tensor(op).numpy(), _WEIGHT_ROWS) for op in layers])
    if not np.isfinite(weights).all():
        return None
    # The extremes set a range that all rows share, and a draw would miss them.
    extremes = [] if rounding.has_row_ranges else [rows.argmin(), rows.argmax()]
    drawn = np.concatenate([some_rows(rows, _ROWS), rows[[n // rows.shape[1] for n in extremes]]])
    before = rounding.noise(drawn, weights)
    if not before > (drawn @ weights.T).var(0).mean() * 10 ** (-_AMPLE_DB / 10):
        return None
    # Weights that others read too would have to be stored twice.
    may_scale = all(op.weights.has_one_use for op in layers)
    if rounding.weights is DType.INT4 and has_steps(weights):
        may_scale = False  # they would lose the steps on which they are exact
    best, least = None, before * 10 ** (-_WORTH_A_CHANGE_DB / 10)
    for smoothing in _choices(rows, weights if may_scale else None):
        added = (smoothing.mean is not None and not (norm and norm.shifting)) + (
            smoothing.gains is not None and not norm
        )
        noise = rounding.noise(smoothing.of_input(drawn), smoothing.of_weights(weights))
        if (cost := noise * 10 ** (added * _WORTH_AN_OP_DB / 10)) < least:
            best, least = smoothing, cost
    return best


def _choices(rows: Array, weights: Array | None) -> Iterator[Smoothing]:
    mean = rows.mean(0, dtype=np.float64).astype(np.float32)
    yield Smoothing(mean)
    if weights is None:
        return
    columns = np.sqrt(np.square(weights).mean(0))
    columns = np.maximum(columns, columns.max() * _LEAST_GAIN)
    low, high, variance = rows.min(0), rows.max(0), rows.var(0).astype(np.float64)
    for centre in None, mean:
        offset = 0 if centre is None else centre
        peaks = np.maximum(high - offset, offset - low)
        sizes = np.sqrt(peaks * np.sqrt(variance + np.square(mean - offset)))
        if not (sizes.any() and np.isfinite(sizes).all() and columns.all()):
            continue
        usual = np.median(sizes[sizes > 0])
        sizes = np.where(sizes > 0, np.maximum(sizes, usual * _QUIETEST), usual)
        for strength in _STRENGTHS:
            gains = columns ** (1 - strength) / sizes**strength
            gains = np.clip(gains / np.median(gains), _LEAST_GAIN, _MOST_GAIN)
            yield Smoothing(centre, gains.astype(np.float32))


def _tensor(layer: ops.FullyConnected) -> Tensor:
    assert layer.weights.constant is not None
    return layer.weights.constant


class Parameters(NamedTuple):
    """A dense layer's weights and bias."""

    weights: Tensor
    bias: Tensor | None

    @classmethod
    def of(cls, layer: ops.FullyConnected) -> Parameters:
        return cls(_tensor(layer), layer.bias.constant if layer.bias else None)

    def give_to(self, layer: ops.FullyConnected) -> None:
        for position, tensor in enumerate(self, 1):
            old = layer.inputs[position]
            if tensor is not None and tensor is not (old and old.constant):
                layer.set_input(position, constant(tensor, name=old.name if old else ""))


def smoothed_parameters(layer: ops.FullyConnected, smoothing: Smoothing) -> Parameters:
    """Those with which the layer gives the same results for its smoothed input."""
    weights, bias = Parameters.of(layer)
    if smoothing.mean is not None:
        bias = shifted_bias(bias, weights.numpy() @ smoothing.mean)
    if smoothing.gains is not None:
        weights = DerivedTensor(DType.FLOAT32, weights.shape, smoothing.of_weights, [weights])
    return Parameters(weights, bias)


def shifted_bias(bias: Tensor | None, shift: Array) -> Tensor | None:
    return constant(shift if bias is None else bias.numpy() + shift, DType.FLOAT32).constant


def fold_into_norm(norm: NormEnd, smoothing: Smoothing) -> Op | None:
    """Have the norm give the smoothed input. Returns the shift, if one had to be added."""
    gains = np.float32(1) if smoothing.gains is None else smoothing.gains
    _change_constant(norm.scaling, lambda scale: scale * gains)
    if norm.shifting is not None:
        _change_constant(norm.shifting, smoothing.of_input)
    elif smoothing.mean is not None:
        x = norm.scaling.output
        uses = list(x.uses)
        shifted = _after(x, ops.Add(x, constant(-smoothing.mean * gains)), norm.scaling)
        for user, position in uses:
            user.set_input(position, shifted)
        return shifted.producer
    return None


def insert_ahead(layers: Sequence[ops.FullyConnected], smoothing: Smoothing) -> None:
    """Smooth the input with ops of their own. The layers are in the order in which they run."""
    first, x = layers[0], layers[0].x
    shape = row_shape(first)
    assert shape is not None
    if smoothing.mean is not None:
        x = _after(x, ops.Sub(x, constant(smoothing.mean.reshape(shape))), first.previous)
    if smoothing.gains is not None:
        x = _after(x, ops.Mul(x, constant(smoothing.gains.reshape(shape))), first.previous)
    for layer in layers:
        layer.set_input(0, x)


def _after(x: Value, op: Op, previous: Op) -> Value:
    assert x.graph is not None
    source = x.producer
    op.origins = source.origins if source else (x.label,)
    op.formula = source.formula if source else None
    x.graph.insert(op, [x.type], previous.next)
    return op.output


def _change_constant(op: Op, change: Callable[[Array], Array]) -> None:
    position, old = next((i, v) for i, v in enumerate(op.operands) if v.constant is not None)
    assert old.array is not None
    op.set_input(position, constant(change(old.array), DType.FLOAT32, name=old.name))
