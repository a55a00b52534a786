"""Ops that multiply by weights: dense layers, matrix products and convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from tucano.errors import InvalidModelError
from tucano.ir import Array, Dim, DType, Index, Op, TensorType, Value
from tucano.ir.dims import broadcast, fresh_dims, product, same_dim
from tucano.ir.traits import Weighted
from tucano.ops import layout
from tucano.ops.enums import Activation, Padding, WeightsFormat
from tucano.ops.kinds import Activated, BiasTyped, Hybridizable
from tucano.ops.shape import shape_from
from tucano.ops.versions import dtype_version, has_scale_per_channel, highest, is_hybrid
from tucano.ops.windows import Window


class _AffineFields(Activated):
    """Subclasses declare these as fields, each in its own order."""

    x: Value
    weights: Value
    bias: Value | None


class _ConvolutionFields:
    padding: Padding
    stride_h: int
    stride_w: int


class Affine(Op, _AffineFields):
    """activation(x * weights + bias), with the output channels last."""

    layout: ClassVar[layout.WeightLayout]

    @property
    def channels(self) -> Dim:
        return self.weights.dims(len(self.layout.tflite))[self.layout.output_axis]

    @property
    def is_grouped(self) -> bool:
        """Whether it is a Conv2D in which each filter sees only some of the input channels."""
        return False

    @property
    def is_shuffled(self) -> bool:
        """Whether its weights are stored in the blocked order of an old uint8 kernel."""
        return False

    def _finish(self, y: Array, bias: Array | None) -> Array:
        return self.activation.clamp(y if bias is None else y + bias)


class FullyConnected(
    Affine, BiasTyped, Hybridizable, builtin="FULLY_CONNECTED", options="FullyConnectedOptions"
):
    """`x` is flattened to rows as long as those of the weights, unless `keep_num_dims`."""

    x: Value
    weights: Value
    bias: Value | None = None
    activation: Activation = Activation.NONE
    keep_num_dims: bool = False
    weights_format: WeightsFormat = WeightsFormat.DEFAULT
    asymmetric_quantize_inputs: bool = False
    quantized_bias_type: DType = DType.FLOAT32

    layout = layout.DENSE
    quantization = Weighted(axis=0)

    @property
    def is_shuffled(self) -> bool:
        return self.weights_format is not WeightsFormat.DEFAULT

    def infer(self) -> TensorType:
        units, depth = self.weights.dims(2)
        if self.keep_num_dims:
            same_dim(product(self.x.shape[-1:]), depth, "the inner sizes of a matrix product")
            return self.x.type.with_shape((*self.x.shape[:-1], units))
        shape = self.x.type.shape or fresh_dims(2)
        if len(shape) == 2 and (shape[1] == depth or not isinstance(depth, int) or not depth):
            return self.x.type.with_shape((shape[0], units))
        if depth == 0:
            raise InvalidModelError(f"{self.x.type} and weights of {self.weights.type} do not fit")
        same_dim(product(shape) % depth, 0, f"{self.x.type} and weights of {self.weights.type}")
        return self.x.type.with_shape((product(shape) // depth, units))

    def evaluate(self, x: Array, weights: Array, bias: Array | None) -> Any:
        if self.is_shuffled:
            raise NotImplementedError
        whole_rows = self.keep_num_dims or x.shape[1:] == weights.shape[1:]
        return self._finish(
            (x if whole_rows else x.reshape(-1, weights.shape[1])) @ weights.T, bias
        )

    def version(self) -> int:
        x, weights = self.x.dtype, self.weights.dtype
        hybrid = is_hybrid(self.x, self.weights)
        return highest(
            (2, self.is_shuffled),
            (3, hybrid),
            (4, x is DType.INT8),
            (5, self.keep_num_dims),
            (7, x is DType.INT16),
            (8, self.weights.is_sparse),
            (9, hybrid and self.asymmetric_quantize_inputs),
            (10, weights is DType.INT4),
            (11, x is DType.INT16 and self.quantized_bias_type is not DType.FLOAT32),
            (12, hybrid and has_scale_per_channel(self.weights, 0)),
            (13, x is DType.INT16 and weights is DType.INT4),
            (14, weights is DType.INT2),
        )


class BatchMatMul(Op, Hybridizable, builtin="BATCH_MATMUL", options="BatchMatMulOptions"):
    """`adj_x` and `adj_y` transpose; they do not conjugate."""

    x: Value
    y: Value
    adj_x: bool = False
    adj_y: bool = False
    asymmetric_quantize_inputs: bool = False

    quantization = Weighted(axis=None, weights="y")

    def infer(self) -> TensorType:
        x, y = self.x.shape, self.y.shape
        if min(len(x), len(y)) < 2:
            raise InvalidModelError(f"{self.x.type} and {self.y.type} are not both matrices")
        rows, inner = (x[-1], x[-2]) if self.adj_x else x[-2:]
        depth, columns = (y[-1], y[-2]) if self.adj_y else y[-2:]
        same_dim(inner, depth, "the inner sizes of a matrix product")
        return self.x.type.with_shape((*broadcast(x[:-2], y[:-2]), rows, columns))

    def evaluate(self, x: Array, y: Array) -> Any:
        x, y = x.swapaxes(-1, -2) if self.adj_x else x, y.swapaxes(-1, -2) if self.adj_y else y
        return x @ y

    def version(self) -> int:
        asymmetric = is_hybrid(self.x, self.y) and self.asymmetric_quantize_inputs
        return max(dtype_version(self.x, int8=2, int16=3), highest((4, asymmetric)))


class Convolution(Affine, _ConvolutionFields):
    """What convolutions of any rank and direction share."""

    @property
    def strides(self) -> tuple[int, ...]:
        return self.stride_h, self.stride_w

    @property
    def dilations(self) -> tuple[int, ...]:
        return 1, 1

    def window(self, weights_shape: Sequence[Dim] | None = None) -> Window:
        order = self.layout.tflite
        shape = weights_shape or self.weights.dims(len(order))
        sizes = [size for size, axis in zip(shape, order, strict=True) if axis in "DHW"]
        return Window(sizes, self.strides, self.dilations, self.padding)

    def infer(self) -> TensorType:
        batch, *sizes, depth = self.x.dims(len(self.layout.tflite))
        order, weights = self.layout.tflite, self.weights.dims(len(self.layout.tflite))
        whole, part = (depth, weights[order.index("I")]) if "I" in order else (weights[3], depth)
        if isinstance(whole, int) and isinstance(part, int) and (not part or whole % part):
            cause = f"{self.x.type} has the wrong channels for weights of {list(weights)}"
            raise InvalidModelError(cause, "Check the input shapes.")
        return self.x.type.with_shape((batch, *self.window().output_sizes(sizes), self.channels))

    def _slide(self, x: Array, filters: Array, window: Window) -> Array:
        """Convolve with filters of [*spatial, channels of a group, outputs]."""
        depth, groups = filters.shape[-2], x.shape[-1] // filters.shape[-2]
        sizes = window.output_sizes(x.shape[1:-1])
        padded, total = window.pad(x), np.zeros((), x.dtype)
        for tap, part in window.taps(x.shape[1:-1]):
            if depth == 1:
                term = padded[part].repeat(filters.shape[-1] // groups, -1) * filters[tap][0]
            else:
                rows = padded[part].reshape(-1, groups, depth).swapaxes(0, 1)
                by_group = filters[tap].reshape(depth, groups, -1).swapaxes(0, 1)
                term = (rows @ by_group).swapaxes(0, 1)
            total = total + term.reshape(len(x), *sizes, filters.shape[-1])
        return total


class Conv2D(Convolution, BiasTyped, builtin="CONV_2D", options="Conv2DOptions"):
    """Grouped if the weights have fewer input channels than `x`."""

    x: Value
    weights: Value
    bias: Value | None = None
    padding: Padding = Padding.VALID
    stride_h: int = 1
    stride_w: int = 1
    dilation_h_factor: int = 1
    dilation_w_factor: int = 1
    activation: Activation = Activation.NONE
    quantized_bias_type: DType = DType.FLOAT32

    layout = layout.CONV
    quantization = Weighted(axis=0)

    @property
    def dilations(self) -> tuple[int, ...]:
        return self.dilation_h_factor, self.dilation_w_factor

    @property
    def is_grouped(self) -> bool:
        depth, part = self.x.dims(4)[3], self.weights.dims(4)[3]
        return isinstance(depth, int) and isinstance(part, int) and depth != part

    def evaluate(self, x: Array, weights: Array, bias: Array | None) -> Any:
        filters = weights.transpose(self.layout.to_tensorflow)
        return self._finish(self._slide(x, filters, self.window(weights.shape)), bias)

    def version(self) -> int:
        x, hybrid = self.x.dtype, is_hybrid(self.x, self.weights)
        return highest(
            (2, hybrid),
            (3, x is DType.INT8),
            (4, x is DType.INT16),
            (5, hybrid and has_scale_per_channel(self.weights, 0)),
            (6, self.is_grouped),
            (7, self.weights.dtype is DType.INT4),
            (8, x is DType.INT16 and self.quantized_bias_type is not DType.FLOAT32),
        )


class DepthwiseConv2D(Convolution, builtin="DEPTHWISE_CONV_2D", options="DepthwiseConv2DOptions"):
    """Filters each channel by itself, with weights of [1, height, width, channels * multiplier]."""

    x: Value
    weights: Value
    bias: Value | None = None
    padding: Padding = Padding.VALID
    stride_h: int = 1
    stride_w: int = 1
    dilation_h_factor: int = 1
    dilation_w_factor: int = 1
    activation: Activation = Activation.NONE

    layout = layout.DEPTHWISE
    quantization = Weighted(axis=3)

    @property
    def dilations(self) -> tuple[int, ...]:
        return self.dilation_h_factor, self.dilation_w_factor

    @property
    def depth_multiplier(self) -> int:
        """0 if only the run knows it. Kernels since 2.1 derive it from the shapes."""
        multiplier = self.channels // self.x.dims(4)[3]
        return multiplier if isinstance(multiplier, int) else 0

    def evaluate(self, x: Array, weights: Array, bias: Array | None) -> Any:
        filters = weights[0, :, :, None]
        return self._finish(self._slide(x, filters, self.window(weights.shape)), bias)

    def version(self) -> int:
        hybrid = is_hybrid(self.x, self.weights)
        return highest(
            (2, self.dilations != (1, 1)),
            (3, self.x.dtype is DType.INT8),
            (4, hybrid),
            (5, self.x.dtype is DType.INT16),
            (6, hybrid and has_scale_per_channel(self.weights, 3)),
            (7, self.weights.dtype is DType.INT4),
        )


class Conv3D(Convolution, builtin="CONV_3D", options="Conv3DOptions"):
    """Over NDHWC, with weights of [depth, height, width, inputs, outputs]."""

    x: Value
    weights: Value
    bias: Value | None = None
    padding: Padding = Padding.VALID
    stride_d: int = 1
    stride_h: int = 1
    stride_w: int = 1
    dilation_d_factor: int = 1
    dilation_h_factor: int = 1
    dilation_w_factor: int = 1
    activation: Activation = Activation.NONE

    layout = layout.CONV_3D

    @property
    def strides(self) -> tuple[int, ...]:
        return self.stride_d, self.stride_h, self.stride_w

    @property
    def dilations(self) -> tuple[int, ...]:
        return self.dilation_d_factor, self.dilation_h_factor, self.dilation_w_factor

    def evaluate(self, x: Array, weights: Array, bias: Array | None) -> Any:
        return self._finish(self._slide(x, weights, self.window(weights.shape)), bias)


class TransposedConvolution(Convolution):
    """The gradient of a convolution whose input has `output_shape`."""

    output_shape: Index
    weights: Value
    x: Value
    bias: Value | None = None
    padding: Padding = Padding.VALID
    stride_h: int = 1
    stride_w: int = 1
    activation: Activation = Activation.NONE

    def infer(self) -> TensorType:
        rank = len(self.layout.tflite)
        shape = shape_from(self.output_shape) or fresh_dims(rank)
        same_dim(len(shape), rank, "the ranks of a transposed convolution")
        batch = same_dim(self.x.dims(rank)[0], shape[0], "the batch sizes")
        return self.x.type.with_shape((batch, *shape[1:-1], same_dim(self.channels, shape[-1])))

    def evaluate(self, shape: Array, weights: Array, x: Array, bias: Array | None) -> Any:
        window, sizes = self.window(weights.shape), shape.tolist()[1:-1]
        filters = weights.transpose(self.layout.to_tensorflow)
        padded = window.pad(np.zeros(shape.tolist(), x.dtype))
        for tap, part in window.taps(sizes):
            padded[part] += x @ filters[tap].T
        pads = zip(window.pads(sizes), sizes, strict=True)
        inner = (slice(before, before + size) for (before, _), size in pads)
        return self._finish(padded[(slice(None), *inner)], bias)


class TransposeConv(
    TransposedConvolution, BiasTyped, builtin="TRANSPOSE_CONV", options="TransposeConvOptions"
):
    """Over NHWC, with weights of [outputs, height, width, inputs]."""

    quantized_bias_type: DType = DType.FLOAT32

    layout = layout.TRANSPOSED_CONV
    quantization = Weighted(axis=0)

    def version(self) -> int:
        return highest(
            (2, self.weights.dtype is DType.INT8),
            (3, self.bias),
            (4, self.activation),
            (5, self.x.dtype is DType.INT16 and self.quantized_bias_type is not DType.FLOAT32),
        )


class Conv3DTranspose(TransposedConvolution, builtin="CONV_3D_TRANSPOSE", options="Conv3DOptions"):
    """Over NDHWC, with weights of [depth, height, width, outputs, inputs]."""

    stride_d: int = 1
    dilation_d_factor: int = 1
    dilation_h_factor: int = 1
    dilation_w_factor: int = 1

    layout = layout.TRANSPOSED_CONV_3D

    @property
    def strides(self) -> tuple[int, ...]:
        return self.stride_d, self.stride_h, self.stride_w

    @property
    def dilations(self) -> tuple[int, ...]:
        return self.dilation_d_factor, self.dilation_h_factor, self.dilation_w_factor
