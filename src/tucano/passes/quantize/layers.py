"""The integer weights and biases of dense layers, convolutions and LSTMs."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from tucano import ops
from tucano.ir import Array, DerivedTensor, DType, Op, Quantization, TensorType, Value, constant
from tucano.passes.quantize import parameters
from tucano.passes.quantize.operands import stored
from tucano.passes.quantize.plan import Precision
from tucano.targets.litert import LiteRT
from tucano.targets.xnnpack import INT4_BIAS_ROOM


class LayerSpec(NamedTuple):
    """What a layer's weights depend on besides themselves."""

    precision: Precision
    input_scale: float
    # What equalization multiplies each channel of the input and of the output by.
    input_gains: Array | None = None
    output_gains: Array | None = None
    # Of each input channel, for correcting the bias.
    input_mean: Array | None = None
    # The mean error that rounding has left in each of them.
    input_error: Array | None = None
    # Beyond this, the result saturates.
    output_range: parameters.Range = (-math.inf, math.inf)


def float_array(value: Value) -> Array:
    """A constant's data, after its FakeQuant if it has one."""
    source = stored(value)
    assert source is not None and source.constant is not None
    data = source.constant.numpy()
    return data if value.producer is None else np.asarray(value.producer.evaluate(data))


def _per_input_channel(op: ops.Affine, factors: Array) -> Array:
    """Spread along the weights' last axis, which holds the inputs in every 2-D layout."""
    if isinstance(op, ops.DepthwiseConv2D):
        return factors.repeat(op.depth_multiplier)
    return factors


def _gain_factors(op: ops.Affine, before: Array | None, after: Array | None) -> list[Array]:
    """What the weights are multiplied by, for gains on the layer's input and on its output."""
    factors = []
    if before is not None:
        factors.append(1 / _per_input_channel(op, before))
    if after is not None:
        factors.append(after.reshape([-1] + [1] * (op.weights.rank - 1 - op.layout.output_axis)))
    return factors


def with_gains(op: ops.Affine, before: Array | None, after: Array | None) -> dict[str, Value]:
    """The operands that change, for a layer that stays in float."""
    source, factors = op.weights.constant, _gain_factors(op, before, after)
    assert source is not None
    scaled = DerivedTensor(
        source.dtype, source.shape, partial(reduce, np.multiply, factors), [source]
    )
    operands = {"weights": constant(scaled, name=op.weights.name)}
    if op.bias and after is not None:
        operands["bias"] = constant(float_array(op.bias) * after, name=op.bias.name)
    return operands


def weights_fake_quant(op: Op) -> ops.FakeQuant | None:
    """The one that a layer's stored weights were trained with."""
    fake = op.weights.producer if isinstance(op, ops.Affine) else None
    return fake if isinstance(fake, ops.FakeQuant) and fake.x.constant is not None else None


def is_trained_in_four_bits(op: Op) -> bool:
    """Or in fewer."""
    return (fake := weights_fake_quant(op)) is not None and fake.num_bits <= 4


def trained_quantization(weights: Value, dtype: DType, axis: int | None) -> Quantization | None:
    """The parameters of training, if the kernel can use them as they are."""
    fake = weights.producer
    if not isinstance(fake, ops.FakeQuant) or fake.num_bits > 8:
        return None
    quantization = fake.parameters()
    if not quantization.scale.any() or not (quantization.per_tensor or fake.axis == axis):
        return None
    # A channel that training has switched off is zeros at any scale.
    scales = np.where(quantization.scale == 0, quantization.scale.max(), quantization.scale)
    if not (scales > 0).all():
        return None
    zeros = np.where(quantization.scale == 0, 1 << fake.num_bits - 1, quantization.zero_point)
    quantization = Quantization(scales, zeros, quantization.axis)
    if dtype is DType.UINT8:
        return quantization
    first, last = (step - quantization.zero_point for step in fake.steps)
    fits = first.min() >= DType.INT8.limits[0] and last.max() <= DType.INT8.limits[1]
    return Quantization(quantization.scale, 0, quantization.axis) if fits else None


def quantize_weights(weights: Value, axis: int | None, spec: LayerSpec) -> Value:
    """Weights that have no bias and take no gains."""
    return _Weights(weights, axis, spec).constant()


class _Weights:
    def __init__(
        self, weights: Value, axis: int | None, spec: LayerSpec, factors: list[Array] | None = None
    ) -> None:
        self._value, self._factors = weights, factors or []
        self.dtype = spec.precision.weights
        self._source = stored(weights)
        assert self._source is not None and self._source.constant is not None
        self._tensor = self._source.constant
        array = self.floats()
        axis = axis if spec.precision.per_channel else None
        quantization = trained_quantization(weights, self.dtype, axis)
        self.is_trained = quantization is not None
        # The kernels for 8-bit activations assume that no weight is -128.
        self._narrow = spec.precision.activations is not DType.INT16
        if quantization is None and self.dtype is DType.UINT8:
            parameters.finite(array, self._source.name)
            span = float(array.min()), float(array.max())
            quantization = parameters.for_range(span, self.dtype)
        if quantization is None:
            scales = parameters.symmetric_scales(array, axis, weights.label)
            quantization = Quantization(scales, 0, axis or 0)
        self.quantization = quantization

    def coarsen(self, least: Array) -> None:
        """Make each channel's scale at least this large."""
        old = self.quantization
        scales = np.maximum(old.scale, least.max(initial=0) if old.per_tensor else least)
        self.quantization = Quantization(scales, old.zero_point, old.axis)

    def _prepare(self, array: Array) -> Array:
        if self._value.producer is not None:
            array = self._value.producer.evaluate(array)
        for factor in self._factors:
            array = array * factor
        return array

    def floats(self) -> Array:
        return self._prepare(self._tensor.numpy())

    def constant(self) -> Value:
        return parameters.lazy_weights(
            self._tensor,
            self.quantization,
            self.dtype,
            self._value.label,
            self._prepare,
            self._narrow,
        )


def _saturated(bias: Array, op: ops.Affine, quantization: Quantization, spec: LayerSpec) -> Array:
    """The bias, no larger than it takes to saturate the result for any input, as a mask does."""
    terms = math.prod(op.weights.type.static_shape or ()) // max(len(bias), 1)
    largest_weight = 255 if spec.precision.weights is DType.UINT8 else 128
    largest_input = 2**15 if spec.precision.activations is DType.INT16 else 255
    step = quantization.scale.astype(np.float64) * spec.input_scale
    reach = terms * largest_weight * largest_input * step
    low, high = spec.output_range
    return np.asarray(np.clip(bias, low - reach, high + reach))


def _mean_errors(op: ops.Affine, weights: _Weights, mean: Array, error: Array | None) -> Array:
    """What rounding adds to each channel of the result, for an input's mean and its mean error."""
    axis, whole, floats = op.layout.output_axis, weights.quantization, weights.floats()
    others = tuple(a for a in range(floats.ndim) if a != axis)
    shifts = []
    for band in parameters.bands(floats) if axis == 0 else [slice(None)]:
        own = (
            whole
            if whole.per_tensor
            else Quantization(whole.scale[band], whole.zero_point[band], axis)
        )
        rounded = own.dequantize(parameters.round_weights(floats[band], own, weights.dtype))
        shift = (rounded - floats[band]) * _per_input_channel(op, mean.astype(np.float32))
        if error is not None:
            shift += rounded * _per_input_channel(op, error)
        shifts.append(shift.sum(others))
    return np.concatenate(shifts)


def quantize_layer(op: ops.Affine, spec: LayerSpec) -> tuple[Value, Value | None]:
    """The weights and the bias."""
    axis = op.layout.output_axis
    bias = np.zeros(op.channels) if op.bias is None else float_array(op.bias).astype(np.float64)  # type: ignore[arg-type]
    if spec.output_gains is not None:
        bias = bias * spec.output_gains
    factors = _gain_factors(op, spec.input_gains, spec.output_gains)
    weights = _Weights(op.weights, axis, spec, factors)

    bias = _saturated(parameters.finite(bias, op.label), op, weights.quantization, spec)
    # Coarser weights are the lesser evil where the bias would overflow its accumulator.
    dtype = DType.INT64 if spec.precision.activations is DType.INT16 else DType.INT32
    room = 2.0**38 if dtype is DType.INT64 else 2.0**30
    if dtype is DType.INT32 and isinstance(op, ops.FullyConnected) and is_trained_in_four_bits(op):
        room = INT4_BIAS_ROOM
    least = np.abs(bias) / (spec.input_scale * room)
    weights.coarsen(least)
    quantization = weights.quantization

    if spec.input_mean is not None and not weights.is_trained:
        bias = bias - _mean_errors(op, weights, spec.input_mean, spec.input_error)
    elif op.bias is None and isinstance(op, ops.FullyConnected | ops.TransposeConv):
        return weights.constant(), None
    bias_quantization = Quantization(quantization.scale.astype(np.float64) * spec.input_scale)
    name = op.bias.label if op.bias else ""
    return weights.constant(), parameters.quantized_constant(bias, bias_quantization, dtype, name)


def int16_attributes(op: Op, target: LiteRT) -> dict[str, Any]:
    """The options that an op needs once its activations are int16."""
    if isinstance(op, ops.Add | ops.Sub):
        return {"pot_scale_int16": False}
    if isinstance(op, ops.BiasTyped) and target.reads_bias_type:
        return {"quantized_bias_type": DType.INT64}
    return {}


def cell_state_type(state: Value, peak: float, target: LiteRT) -> TensorType:
    """Symmetric int16 with a power of two as its scale, and room for twice the peak seen."""
    bound = min(2.0 ** math.ceil(math.log2(max(2 * peak, 1))), target.largest_cell_state)
    return state.type.with_dtype(DType.INT16, Quantization(bound / 32768))


def quantize_cell(cell: ops.LstmCell[Value], input_scale: float) -> ops.LstmCell[Value]:
    weights, recurrent = (
        [w and parameters.symmetric_weights(w, None) for w in matrices]
        for matrices in (cell.weights, cell.recurrent_weights)
    )
    biases = []
    for bias, w in zip(cell.biases, weights, strict=True):
        if bias and w.type.quantization:
            product = Quantization(w.type.quantization.scale * input_scale)
            bias = parameters.quantized_constant(float_array(bias), product, DType.INT32, bias.name)
        biases.append(bias)
    return cell._replace(weights=weights, recurrent_weights=recurrent, biases=biases)


def lstm_intermediates(output: Quantization, target: LiteRT) -> tuple[TensorType, ...]:
    """The four gates before their activations, then the hidden state."""
    gate = TensorType(DType.INT16, (0,), Quantization(target.lstm_gate_scale))
    return (*[gate] * 4, TensorType(DType.INT8, (0,), output))
