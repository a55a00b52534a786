"""Dense layers and convolutions, with their weights back in TensorFlow's axis order."""

from __future__ import annotations

from collections.abc import Sequence

from tucano import ops
from tucano.backends.tensorflow.export.nodes import node
from tucano.decompose.activations import clamped
from tucano.ir import TensorType, Value
from tucano.lib.axes import dilate
from tucano.ops import Builder
from tucano.rewrite import rule


def _finish(b: Builder, op: ops.Affine, y: Value) -> Value:
    if op.bias is not None:
        vectors = op.bias.type.shape == (op.channels,) and len(y.type.shape or ()) > 1
        plain = vectors and not _is_grouped(y)
        y = node(b, "BiasAdd", [y, op.bias], y.type) if plain else y + op.bias
    return clamped(b, y, op.activation)


def _is_grouped(y: Value) -> bool:
    """Grappler would fuse such a convolution with a BiasAdd, into a kernel that has no groups."""
    if not isinstance(y.producer, ops.TfOp) or y.producer.op != "Conv2D":
        return False
    x, filters = y.producer.operands
    channels = x.dims(4)[3]
    return isinstance(channels, int) and channels != filters.dims(4)[2]


def _is_stored(weights: Value) -> bool:
    producer = weights.producer
    return (producer.x if isinstance(producer, ops.FakeQuant) else weights).constant is not None


@rule
def fully_connected(b: Builder, op: ops.FullyConnected) -> Value:
    x, (units, depth) = op.x, op.weights.dims(2)
    stored = _is_stored(op.weights)
    weights = b.transpose(op.weights, [1, 0]) if stored else op.weights
    if op.keep_num_dims and (x.type.shape is None or x.rank > 2):
        y = node(b, "BatchMatMulV2", [x, weights], op.output.type, adj_y=not stored)
        return _finish(b, op, y)
    if x.type.shape is None or x.shape[1:] != (depth,):
        x = b.reshape(x, [-1, b.dim(op.weights, 1)])
    type = x.type.with_shape((x.dims(2)[0], units))
    y = _finish(b, op, node(b, "MatMul", [x, weights], type, transpose_b=not stored))
    return b.reshape(y, [-1]) if op.keep_num_dims and op.x.rank == 1 else y


def _spatial(sizes: Sequence[int]) -> list[int]:
    return [1, *sizes, 1]


def _convolve(
    b: Builder,
    op: ops.Convolution,
    name: str,
    inputs: list[Value],
    type: TensorType,
    **more: object,
) -> Value:
    attrs = {"strides": _spatial(op.strides), "padding": op.padding.name, **more}
    return node(b, name, inputs, type, **attrs)


def _dilations(op: ops.Convolution) -> dict[str, list[int]]:
    return {"dilations": _spatial(op.dilations)} if max(op.dilations) > 1 else {}


@rule
def conv_2d(b: Builder, op: ops.Conv2D) -> Value:
    filters = b.transpose(op.weights, op.layout.to_tensorflow)
    return _finish(
        b, op, _convolve(b, op, "Conv2D", [op.x, filters], op.output.type, **_dilations(op))
    )


@rule
def depthwise_conv_2d(b: Builder, op: ops.DepthwiseConv2D) -> Value:
    """TensorFlow's CPU kernel has no dilation, and wants equal strides."""
    if op.dilations == (1, 1) and op.stride_h == op.stride_w:
        inputs = [op.x, _depthwise_filters(b, op)]
        return _finish(b, op, _convolve(b, op, "DepthwiseConv2dNative", inputs, op.output.type))
    if (y := _in_phases(b, op)) is not None:
        return y
    inputs = [op.x, b.transpose(op.weights, [1, 2, 0, 3])]  # a group for each channel
    return _finish(b, op, _convolve(b, op, "Conv2D", inputs, op.output.type, **_dilations(op)))


@rule
def differentiable_dilation(b: Builder, op: ops.Conv2D) -> Value | None:
    """TensorFlow has no gradient for a dilated convolution on the CPU."""
    return _in_phases(b, op)


def _depthwise_filters(b: Builder, op: ops.DepthwiseConv2D) -> Value:
    _, height, width, channels = b.dims(op.weights)
    depth = b.dim(op.x, 3) if op.x.type.shape else b.shape_of(op.x)[3]
    shape = [height, width, depth, channels // depth]
    fake = op.weights.producer
    if not (isinstance(fake, ops.FakeQuant) and _is_stored(op.weights) and isinstance(depth, int)):
        return b.reshape(op.weights, shape)
    stored = b.reshape(fake.x, shape)
    if fake.axis is None:
        return b.add(fake.replaced(x=stored))
    # The ranges run along two of TensorFlow's axes at once.
    flat = node(b, "Reshape", [stored, b.vector(b.dims(fake.x))], fake.x.type)
    return b.reshape(b.add(fake.replaced(x=flat)), shape)


def _in_phases(b: Builder, op: ops.Conv2D | ops.DepthwiseConv2D) -> Value | None:
    """A dilated convolution without a stride is a plain one over each phase of the image."""
    sizes = [size for size in op.x.dims(4)[1:3] if isinstance(size, int)]
    known = len(sizes) == 2 and op.weights.type.static_shape
    if op.dilations == (1, 1) or op.strides != (1, 1) or not known:
        return None
    paddings, crops = [], []
    for size, pads, rate in zip(sizes, op.window().pads(sizes), op.dilations, strict=True):
        surplus = -(size + sum(pads)) % rate
        paddings.append([pads[0], pads[1] + surplus])
        crops.append([0, surplus])
    block = b.vector(op.dilations)
    phases = b.add(ops.SpaceToBatch(op.x, block, b.constant(paddings)))
    y = b.add(type(op)(phases, op.weights))
    return _finish(b, op, b.add(ops.BatchToSpace(y, block, b.constant(crops))))


def _spread_filters(b: Builder, op: ops.Convolution) -> Value:
    """TensorFlow's 3-D kernels have no dilation on the CPU, so zeros go between the weights."""
    filters = b.transpose(op.weights, op.layout.to_tensorflow)
    return dilate(b, filters, [*op.dilations, 1, 1], b.constant(0, filters.dtype))


@rule
def conv_3d(b: Builder, op: ops.Conv3D) -> Value:
    return _finish(
        b, op, _convolve(b, op, "Conv3D", [op.x, _spread_filters(b, op)], op.output.type)
    )


@rule
def transposed_convolution(b: Builder, op: ops.TransposedConvolution) -> Value:
    name = "Conv2DBackpropInput" if len(op.strides) == 2 else "Conv3DBackpropInputV2"
    inputs = [b.vector(op.output_shape), _spread_filters(b, op), op.x]
    return _finish(b, op, _convolve(b, op, name, inputs, op.output.type))


TRAINING_RULES = [differentiable_dilation]
RULES = [
    fully_connected,
    conv_2d,
    depthwise_conv_2d,
    conv_3d,
    transposed_convolution,
]
