"""Each form that the accelerator gets wrong, and a neighbour that must be left as it is."""

import numpy as np
import pytest

from tests.support.arrays import assert_close, random_array
from tests.support.compiled import check_compiled, gpu_fault, needs_gpu
from tests.support.lite import run_tflite, to_tflite
from tests.support.models import build_model, evaluate
from tests.support.rules import also_used, conv, dense, depthwise, integers, weights
from tests.support.stages import legalize_fully
from tucano import ops
from tucano.ir import DType, Quantization, TensorType
from tucano.ops import Activation, Padding
from tucano.passes.legalize.gpu import CURES, avoid_gpu_faults, convolutions, merges, segments
from tucano.targets.gpu import GPU, Gpu
from tucano.targets.litert import LiteRT

IMAGE = (1, 4, 4, 4)
MARGINS = [(0, 0), (1, 1), (1, 1), (0, 0)]
QUANTIZATION = Quantization(1 / 32, 3)
FLAGS = np.array([[1, 0, 1, 0], [0, 1, 1, 0], [1, 1, 0, 1]], bool)
CASES = []


def case(title, function, *inputs, fires=True):
    """`inputs` are arrays, shapes of floats, or quantized types."""
    name = f"{title}-{'fires' if fires else 'holds'}"
    CASES.append(pytest.param((title, function, inputs, fires), id=name))


def holds(title, function, *inputs):
    case(title, function, *inputs, fires=False)


def stored(b, *shape):
    return b.constant(weights(*shape))


def half(b, *shape):
    return b.add(ops.Dequantize(b.constant(weights(*shape).astype(np.float16))))


def steps(b, *shape):
    """Weights of int8, with a scale for each row."""
    scales = Quantization(np.linspace(0.004, 0.008, shape[0]))
    return b.constant(random_array(shape, "int8", low=-100, high=100), quantization=scales)


def quantized(*shape):
    return TensorType(DType.INT8, shape, QUANTIZATION)


def positive(*shape):
    return random_array(shape, low=0.5, high=3)


def requantized(b, op, scale=0.5):
    return b.add(op, op.infer().with_dtype(DType.INT8, Quantization(scale)))


def pointwise(b, x, units, depth, stride):
    layer = ops.Conv2D(x, steps(b, units, 1, 1, depth), stride_h=stride, stride_w=stride)
    return requantized(b, layer) if x.type.quantization else b.add(layer)


def transposed(b, x, size, stride, length):
    shape = b.vector([1, length, length, 3])
    filters = stored(b, 3, size, size, x.shape[3])
    return b.add(ops.TransposeConv(shape, filters, x, None, Padding.SAME, stride, stride))


def prelu(b, x, *shape):
    return b.add(ops.Prelu(x, stored(b, *shape)))


def leaky(b, x, alpha=0.5):
    return b.add(ops.LeakyRelu(x, alpha))


def one_hot(b, indices):
    return b.add(ops.OneHot(indices, b.constant(5), b.constant(2.0), b.constant(-1.0)))


def arg_max(b, x, dtype):
    return b.add(ops.ArgMax(x, b.constant(-1), dtype))


def update(b, x, row, begin):
    return b.add(ops.DynamicUpdateSlice(x, row, begin))


def indices(*values):
    return np.array(values, np.int32)


# Element-wise ops.

title = "align constant for gpu"
for shapes in [
    ((4, 2, 64), (4, 1, 64)), ((3, 3), (3, 3)), ((3,), (3,)), ((), (2, 3)), ((2, 3), (1, 1, 1, 3)),
]:  # fmt: skip
    case(title, lambda b, x, s=shapes[1]: stored(b, *s) - x, shapes[0])
case(title, lambda b, x: x * half(b, 2, 3, 5), (2, 3, 5))
holds(title, lambda b, x: x - stored(b, 4, 3), (2, 4, 3))
holds(title, lambda b, x: x - stored(b, 1, 4, 1, 64), (1, 4, 2, 64))

title = "raise constant for gpu"
case(title, lambda b, x: x + b.constant(indices(1, 2, 3)), integers(2, 3))
case(title, lambda b, x: x & b.constant(FLAGS[0]), FLAGS[::-1].copy())
holds(title, lambda b, x: x & b.constant(FLAGS), FLAGS[::-1].copy())
holds(title, lambda b, x: x + b.constant(integers(1, 3)), integers(2, 3))

title = "copy constant for gpu"
case(title, lambda b, x: stored(b, 2, 1, 1, 3) - x, (1, 5, 4, 3))
case(title, lambda b, x: b.constant(integers(2, 3) + 7) - x, integers(2, 3))
case(title, lambda b, x: x & b.constant(FLAGS), FLAGS[0])
case(title, lambda b, x: x + (2**24 + 1), integers(2, 3))
holds(title, lambda b, x: x + 7, integers(2, 3))

title = "align quantized operands for gpu"
case(title, lambda b, x, y: requantized(b, ops.Add(x, y), 0.1), quantized(1, 3), quantized(3))
holds(title, lambda b, x, y: requantized(b, ops.Add(x, y), 0.1), quantized(2, 3), quantized(1, 3))

title = "align condition for gpu"
case(title, lambda b, c, x: b.select(c, x, 0), random_array((3, 5), "bool"), (2, 4, 3, 5))
holds(title, lambda b, c, x: b.select(c, x, 0), random_array((2, 1, 3, 5), "bool"), (2, 4, 3, 5))

title = "add pair for gpu"
case(title, lambda b, x: b.add(ops.AddN([stored(b, 2, 4), x])), (2, 4))
holds(title, lambda b, x, y: b.add(ops.AddN([x, y])), (2, 4), (2, 4))

title = "clamp integers apart for gpu"
case(title, lambda b, x: b.add(ops.Add(x, x * 2, Activation.RELU6)), integers(2, 4))
holds(title, lambda b, x: b.add(ops.Add(x, x * 2, Activation.RELU6)), (2, 4))

title = "wrap integers on cpu"
case(title, lambda b, x: b.cast(x * 9, DType.UINT8), integers(2, 4))
holds(title, lambda b, x: b.cast(x % 200, DType.UINT8), integers(2, 4))

title = "use prelu for gpu"
case(title, lambda b, x: leaky(b, x, 1.5), (2, 6))
case(title, lambda b, x: leaky(b, x, -0.5), (6,))
holds(title, leaky, (2, 6))

title = "keep prelu from gpu"
case(title, lambda b, x: prelu(b, x, 3, 5, 6), (2, 3, 5, 6))
holds(title, lambda b, x: prelu(b, x, 1, 1, 6), (2, 3, 5, 6))

title = "take power of magnitude for gpu"
for exponent in 4, 5, -1, 0:
    case(title, lambda b, x, n=exponent: b.pow(x, n), (2, 6))
case(title, lambda b, x, n: b.pow(x, b.floor(n)), (2, 6), (2, 6))
case(title, lambda b, x, n: b.relu(b.pow(x, n)), (2, 6), positive(2, 6))
holds(title, lambda b, x: b.pow(x, 3), (2, 6))
holds(title, lambda b, x: b.pow(x, 1.5), positive(2, 6))

title = "keep nan from gpu"
case(title, lambda b, x, n: b.relu(b.reshape(b.pow(x, n), [2, 6])), (1, 1, 1, 2, 6), positive(2, 6))
holds(title, lambda b, x: b.relu(b.pow(x, 2)), (2, 6))

title = "keep atan2 from gpu"
case(title, lambda b, y, x: b.atan2(b.relu(y), b.relu(x)), (4, 6), (4, 6))
holds(title, lambda b, y, x: b.atan2(y, x), (1, 1, 1, 4, 6), (1, 1, 1, 4, 6))

title = "keep long shift from gpu"
case(title, lambda b, x, n: b.add(ops.RightShift(x, n)), integers(2, 6), integers(1, 6))
holds(title, lambda b, x: b.add(ops.RightShift(x, b.constant(3))), integers(2, 6))

title = "clear channel padding for gpu"
case(title, lambda b, x: dense(b, b.log(x)), positive(2, 13))
case(title, lambda b, x: conv(b, (x - 1) / b.constant(positive(3))), (1, 4, 4, 3))
case(title, lambda b, x, y: b.mean(x / y, -1), (2, 3), positive(2, 3))
case(title, lambda b, x: b.sum(b.exp(x - b.max(x, -1, True)), -1), weights(2, 5) - 200)
case(title, lambda b, x: conv(b, depthwise(b, b.rsqrt(x)), (1, 1)), positive(1, 4, 4, 3))
case(title, lambda b, x, y: dense(b, b.concat([x, b.log(y)], 1)), (2, 4), positive(2, 3))
holds(title, lambda b, x: dense(b, b.log(x)), positive(2, 12))
holds(title, lambda b, x: dense(b, b.log(x + 1e-6)), positive(2, 13))
holds(title, lambda b, x: b.sum(b.log(x), 0), positive(2, 13))

# Layers.

title = "flatten dense input for gpu"
case(title, lambda b, x: b.add(ops.FullyConnected(x, stored(b, 10, 128))), (1, 2, 2, 32))
case(title, dense, (6,))
case(title, lambda b, x: requantized(b, ops.FullyConnected(x, steps(b, 5, 4))), quantized(2, 3, 4))
holds(title, lambda b, x: b.add(ops.FullyConnected(x, stored(b, 10, 32))), (2, 3, 2, 32))

title = "add computed bias apart for gpu"
case(title, lambda b, x, bias: dense(b, x, bias=bias, activation=Activation.RELU), (2, 6), (4,))
case(title, lambda b, x, w: b.add(ops.FullyConnected(x, w, stored(b, 4))), (2, 6), (4, 6))
holds(title, lambda b, x: dense(b, x, bias=half(b, 4)), (2, 6))

title = "copy repeated factor for gpu"
case(title, lambda b, x: b.matmul(x, x, adj_y=True), (1, 3, 6))
holds(title, lambda b, x: b.matmul(x, b.tanh(x), adj_y=True), (1, 3, 6))

title = "give softmax a batch for gpu"
case(title, lambda b, x: b.add(ops.Softmax(x)), (6,))
holds(title, lambda b, x: b.add(ops.Softmax(x)), (1, 6))

title = "keep arg max from gpu"
case(title, lambda b, x: arg_max(b, x, DType.INT32), -positive(3, 6))
holds(title, lambda b, x: arg_max(b, x, DType.INT64), -positive(3, 6))

title = "keep top k from gpu"
case(title, lambda b, x: b.add_all(ops.TopK(x, b.constant(2))), -positive(3, 6))
holds(title, lambda b, x: b.add_all(ops.TopK(x, b.constant(2))), integers(3, 6))

title = "keep cumsum from gpu"
for axis, flags in (0, ()), (1, (True, False)), (1, (False, True)):
    case(title, lambda b, x, a=axis, f=flags: b.add(ops.Cumsum(x, b.constant(a), *f)), (3, 6))
holds(title, lambda b, x: b.add(ops.Cumsum(x, b.constant(1))), (3, 6))

title = "normalize cumsum axis for gpu"
case(title, lambda b, x: b.add(ops.Cumsum(x, b.constant(-1))), (3, 6))
holds(title, lambda b, x: b.add(ops.Cumsum(x, b.constant(1))), (3, 6))

# Convolutions.

title = "subsample integers for gpu"
case(title, lambda b, x: pointwise(b, x, 72, 64, 2), quantized(1, 5, 6, 64))
holds(title, lambda b, x: pointwise(b, x, 72, 64, 1), quantized(1, 5, 6, 64))

title = "subsample floats for gpu"
case(title, lambda b, x: pointwise(b, x, 72, 64, 2), (1, 5, 6, 64))
holds(title, lambda b, x: pointwise(b, x, 72, 64, 1), (1, 5, 6, 64))

title = "widen pointwise filter for gpu"
case(title, lambda b, x: pointwise(b, x, 8, 4, 2), quantized(1, 5, 6, 4))
case(title, lambda b, x: pointwise(b, x, 8, 4, 1), quantized(1, 5, 6, 8))
holds(title, lambda b, x: conv(b, x, (1, 1), stride_h=2, stride_w=2), (1, 5, 6, 4))

title = "split computed groups for gpu"
case(title, lambda b, x, w: b.add(ops.Conv2D(x, w, stored(b, 6))), IMAGE, (6, 2, 2, 2))
case(title, lambda b, x: b.add(ops.Conv2D(x, b.add(ops.Dequantize(steps(b, 6, 2, 2, 2))))), IMAGE)
holds(title, lambda b, x: conv(b, x, groups=2), IMAGE)

title = "repeat channels for gpu"
case(title, lambda b, x: b.add(ops.DepthwiseConv2D(x, stored(b, 1, 1, 1, 6))), (1, 5, 5, 3))
case(title, lambda b, x, w: b.add(ops.DepthwiseConv2D(x, w)), (1, 5, 5, 3), (1, 2, 2, 6))
holds(title, lambda b, x: b.add(ops.DepthwiseConv2D(x, stored(b, 1, 2, 2, 6))), (1, 5, 5, 3))

title = "crop transposed convolution for gpu"
case(title, lambda b, x: transposed(b, x, 3, 2, 7), IMAGE)
case(title, lambda b, x: transposed(b, x, 3, 2, 10), (1, 5, 5, 2))
case(title, lambda b, x: transposed(b, x, 3, 3, 12), IMAGE)
holds(title, lambda b, x: transposed(b, x, 3, 2, 8), IMAGE)

# Moving elements.

title = "keep padding from gpu"
case(title, lambda b, x: b.pad(x, MARGINS), integers(*IMAGE))
case(title, lambda b, x: b.pad(x, MARGINS, -np.inf), IMAGE)
case(title, lambda b, x: b.pad(x, [(0, 1), *MARGINS[1:]]), IMAGE)
holds(title, lambda b, x: b.pad(x, MARGINS), IMAGE)

title = "pad images for gpu"
case(title, lambda b, x: b.pad(x, [(0, 0), (2, 0), (0, 0)]), (2, 3, 6))
holds(title, lambda b, x: b.pad(x, [(0, 0), (2, 0), (0, 0)]), (1, 3, 6))

title = "reverse channels for gpu"
case(title, lambda b, x: b.reverse(x, -1), (1, 4, 4, 3))
case(title, lambda b, x: b.reverse(x, 1, 2), (2, 3, 6))
holds(title, lambda b, x: b.reverse(x, -1), IMAGE)

title = "keep update from gpu"
case(title, update, (3, 2, 4), (1, 2, 4), indices(2, 0, 0))
holds(title, lambda b, x, row: update(b, x, row, b.vector([2, 0, 0])), (3, 2, 4), (1, 2, 4))

title = "keep batched gather from gpu"
case(title, lambda b, x, at: b.gather(x, at, 1, 1), (3, 6), indices(5, 0, 2))
holds(title, lambda b, x, at: b.gather(x, at, 1), (3, 6), indices(5, 0, 2))

title = "gather blocks for gpu"
case(title, lambda b, at: b.add(ops.EmbeddingLookup(at, stored(b, 5, 3, 8))), indices(4, 0))
holds(title, lambda b, at: b.add(ops.EmbeddingLookup(at, stored(b, 5, 8))), indices(4, 0))


def looked_up(b, at, scales):
    table = b.constant(random_array((5, 8), "int8"), quantization=Quantization(scales))
    return b.add(ops.EmbeddingLookup(at, table))


title = "give each row a scale for gpu"
case(title, lambda b, at: looked_up(b, at, 0.01), indices(4, 0))
holds(title, lambda b, at: looked_up(b, at, np.linspace(0.004, 0.008, 5)), indices(4, 0))


def looked_up_in_4_bits(b, at, quantization):
    codes = random_array((5, 64), "int8", low=-8, high=7)
    return b.add(ops.EmbeddingLookup(at, b.constant(codes, DType.INT4, quantization=quantization)))


title = "scale blocks after lookup for gpu"
BLOCKS = Quantization(np.arange(1, 11).reshape(5, 2) / 64, 0, 1, 32)
case(title, lambda b, at: looked_up_in_4_bits(b, at, BLOCKS), indices(4, 0))
holds(
    title, lambda b, at: looked_up_in_4_bits(b, at, Quantization(BLOCKS.scale[:, 0])), indices(4, 0)
)


def in_int16(b, x, kind):
    def coded(op):
        return b.add(op, TensorType(DType.INT16, x.shape, Quantization(2.0**-11)))

    y = coded(ops.Quantize(x))
    return b.add(ops.Dequantize(coded(kind(y, coded(ops.Quantize(-x * x))))))


title = "keep int16 from gpu"
case(title, lambda b, x: in_int16(b, x, ops.Add), positive(2, 4))
holds(title, lambda b, x: in_int16(b, x, ops.Maximum), positive(2, 4))

title = "keep one hot from gpu"
case(title, one_hot, integers(2, 3, 6) % 5)
case(title, one_hot, np.array(3, np.int32))
holds(title, one_hot, integers(3, 6) % 5)

title = "slice used parts for gpu"
case(title, lambda b, x: b.split(x, 3, 1)[1], quantized(2, 6, 8))
case(title, lambda b, x: b.split(x, [1, 4, 3], -1)[1], quantized(2, 6, 8))
case(title, lambda b, x: b.unstack(x, 1)[::2], quantized(2, 3, 4, 8))
holds(title, lambda b, x: b.split(x, 2, 1), quantized(2, 6, 8))
holds(title, lambda b, x: b.split(x, 2, 1)[1], (2, 6, 8))


def sliced(b, x, *bounds):
    return b.add(ops.StridedSlice(x, *map(b.vector, bounds)))


title = "bound every axis for gpu"
case(title, lambda b, x: sliced(b, x, [0, 1], [2, 3], [1, 1]), (2, 3, 4))
case(title, lambda b, x: sliced(b, x, [1], [4], [2]), quantized(4, 3, 2, 4))
holds(title, lambda b, x: sliced(b, x, [0, 1], [2, 3], [1, 1]), (2, 3))

title = "shift stored range for gpu"
case(title, lambda b, at: b.gather(stored(b, 9, 4), b.range(at + 3, at)), np.array(2, np.int32))
holds(title, lambda b, x: x + b.cast(b.range(5, 2), DType.FLOAT32), (2, 3))

title = "give stored integers a batch for gpu"
case(title, lambda b, x: x * b.add(ops.Dequantize(steps(b, 6, 4))), (6, 4))
case(title, lambda b, x: b.matmul(x, b.add(ops.Dequantize(steps(b, 2, 4, 6)))), (2, 3, 4))
holds(title, lambda b, x: x * b.add(ops.Dequantize(steps(b, 2, 3, 6, 4))), (2, 3, 6, 4))


def segmented(kind):
    return lambda b, x, ids: b.tanh(b.add(kind(x, ids, b.constant(4))))


def last_writers(b, x, ids):
    rows = b.add(ops.UnsortedSegmentMax(b.range(5), ids, b.constant(4)))
    return [rows, b.tanh(b.gather(x, b.maximum(rows, 0)))]


title = "size segments early for gpu"
IDS = indices(3, 0, -1, 3, 1)
for kind in ops.UnsortedSegment.__subclasses__():
    case(title, segmented(kind), (5, 6), IDS)
    case(title, segmented(kind), (2, 2, 3), indices(2, -1, 2, 0).reshape(2, 2))
case(title, lambda b, x, ids: segmented(ops.UnsortedSegmentSum)(b, x, ids % 4), (5, 6), IDS)
case(title, last_writers, (5, 6), IDS)
holds(title, lambda b, x: segmented(ops.UnsortedSegmentSum)(b, x, b.constant(IDS)), (5, 6))


def softmax(b, x):
    return b.add(ops.Softmax(x))


def zero_for_nan(b, x):
    return b.select(b.equal(x, x), x, 0)


title = "clamp masked logits for gpu"
MASK = np.where(np.tri(3, 8, 5, bool), -np.inf, 0).astype(np.float32)[:2]
case(title, lambda b, x: softmax(b, x + b.constant(MASK)), (2, 8))
case(title, lambda b, x: softmax(b, b.select(b.constant(MASK < 0), -np.inf, x)), (2, 8))
case(title, lambda b, x, y, mask: softmax(b, b.matmul(x, y) + mask), (2, 3), (3, 8), MASK)
case(title, lambda b, x, kept: softmax(b, x + b.log(kept)), (2, 8), np.exp(MASK))
case(title, lambda b, x: zero_for_nan(b, softmax(b, b.select(x < 9, -np.inf, x))), (2, 8))
holds(title, lambda b, x: softmax(b, x + b.constant(np.maximum(MASK, -1e9))), (2, 8))
holds(title, lambda b, x: softmax(b, dense(b, x)), (2, 8))

title = "copy operands for gpu"
case(title, lambda b, x: b.stack([x, x], 1), (3, 6))
case(title, lambda b, x: b.select(x > 0, x, half(b, 3, 6)), (3, 6))
holds(title, lambda b, x: b.stack([x, stored(b, 3, 6)], 1), (3, 6))

title = "drop empty parts for gpu"
case(title, lambda b, x: b.concat([x, stored(b, 0, 4)]), (2, 4))
holds(title, lambda b, x: b.concat([x, stored(b, 1, 4)]), (2, 4))

title = "keep bitcast from gpu"
case(title, lambda b, x: b.add(ops.Bitcast(x, DType.UINT8)), ())
case(title, lambda b, x: b.add(ops.Bitcast(x, DType.INT32)) + 1, (2, 4))
holds(title, lambda b, x: b.add(ops.Bitcast(x, DType.INT32)), (2, 4))

title = "gather computed index for gpu"
case(title, lambda b, x, i: b.tanh(x[1:, i]), (3, 4, 5), np.int32(-2))
holds(title, lambda b, x: x[1:, 2], (3, 4, 5))

# What the accelerator merges.

title = "fence scale after layer for gpu"
case(title, also_used(lambda b, keep, x: keep(dense(b, x)) * 2), (2, 6))
case(title, lambda b, x: dense(b, x, 1) + stored(b, 5), (2, 6))
case(title, lambda b, x: [(y := conv(b, x)) + 2, b.add(ops.L2Normalization(y))], IMAGE)
holds(title, lambda b, x: (y := conv(b, x)) * b.sigmoid(y * 1.7), IMAGE)

title = "fence scale before layer for gpu"
case(title, also_used(lambda b, keep, x: dense(b, keep(x + 2))), (2, 6))
case(title, lambda b, x: conv(b, x * stored(b, 4), groups=2), IMAGE)
case(title, lambda b, x: conv(b, x * stored(b, 4)), (1, 4, 4, 1))
holds(title, lambda b, x: conv(b, x * stored(b, 4)), IMAGE)

title = "fence padding for gpu"
case(title, lambda b, x: b.add(ops.MaxPool2D(b.pad(x, MARGINS), 3, 3)), -positive(*IMAGE))
case(title, lambda b, x: b.add(ops.AveragePool2D(b.pad(x, MARGINS), 3, 3)), IMAGE)
case(title, lambda b, x: b.add(ops.AveragePool2D(b.pad(x, MARGINS), 2, 2)), IMAGE)
case(title, lambda b, x: conv(b, b.pad(b.pad(x, MARGINS, 2), MARGINS)), IMAGE)
case(title, also_used(lambda b, keep, x: conv(b, keep(b.pad(x, MARGINS)))), IMAGE)
case(title, lambda b, x, y: b.pad(x, [(0, 0)] * 3 + [(0, 4)], 2) + y, IMAGE, (1, 4, 4, 8))
holds(title, lambda b, x: b.add(ops.MaxPool2D(b.pad(b.relu(x), MARGINS), 3, 3)), IMAGE)
holds(title, lambda b, x: conv(b, b.pad(x, MARGINS)), IMAGE)

title = "fence sum before extreme for gpu"
case(title, lambda b, x, y: b.max(x + y, 1), -positive(*IMAGE) - 9, positive(*IMAGE))
holds(title, lambda b, x, y: b.max(x - y, 1), IMAGE, IMAGE)

title = "fence combined part for gpu"
case(title, lambda b, x: b.tanh((parts := b.split(x, 2, 1))[0]) * parts[1], (1, 16))
holds(title, lambda b, x: (parts := b.split(x, 2, 1))[0] * b.tanh(parts[1]), (1, 16))

title = "copy rejoined part for gpu"
case(title, lambda b, x: b.concat(b.split(x, 2, 1), 2), IMAGE)
case(title, lambda b, x: b.stack(b.unstack(x, 1)[::-1], 1), (2, 3, 4))
holds(title, lambda b, x: b.concat([*b.split(x, 2, 1), x], 1), IMAGE)

title = "use prelu beside prelu for gpu"
case(title, lambda b, x: leaky(b, b.sin(prelu(b, conv(b, x), 4))), IMAGE)
holds(title, lambda b, x: leaky(b, conv(b, prelu(b, x, 4))), IMAGE)


def _array(like, seed):
    if isinstance(like, TensorType):
        return random_array(like.shape, "int8", seed, -100, 100)
    return random_array(like, seed=seed) if isinstance(like, tuple) else like


def _built(case):
    """The model, and its inputs."""
    _, function, inputs, _ = case
    arrays = [_array(like, seed) for seed, like in enumerate(inputs)]
    types = (
        like if isinstance(like, TensorType) else a for like, a in zip(inputs, arrays, strict=True)
    )
    return build_model(function, *types), arrays


def _mended(case):
    """The model without its faults, its inputs, and the outputs that it had before."""
    model, arrays = _built(case)
    expected = run_tflite(to_tflite(model), arrays)
    avoid_gpu_faults(model, LiteRT())
    return model, arrays, expected


def _is_hybrid(model):
    return any(op.is_quantized and op.data.dtype.is_float for op in model.ops())


@pytest.mark.parametrize("case", CASES)
def test_the_kernels_give_the_same_values(case):
    title, _, _, fires = case
    model, arrays, expected = _mended(case)
    assert (title in {note.message for note in model.notes}) == fires
    tolerance = 0.02 if _is_hybrid(model) else 1e-6
    assert_close(run_tflite(to_tflite(model), arrays), expected, tolerance)
    if not any(op.is_quantized for op in model.ops()):
        assert_close(evaluate(model, arrays), expected)


@needs_gpu
@pytest.mark.parametrize("case", CASES)
def test_the_accelerator_does_too(case):
    model, arrays, expected = _mended(case)
    tolerance = 0.02 if _is_hybrid(model) else 1e-4
    steps = int(any(y.type.quantization for y in model.main.outputs))
    check_compiled(
        to_tflite(model), [arrays], [expected], gpu=True, tolerance=tolerance, steps=steps
    )


ALL_CURES = [
    *CURES, *convolutions.ROUNDING_CURES, *merges.CURES, segments.size_segments_early_for_gpu,
]  # fmt: skip
CHECKS = {cure.rule.title: cure.checks for cure in ALL_CURES}
CHECKS["clear channel padding for gpu"] = (Gpu.spoiled_padding,)


@pytest.mark.parametrize("case", CASES)
def test_a_check_fires_before_and_no_fault_is_left_after(case):
    title, _, _, fires = case
    model, _ = _built(case)
    found = [GPU.finds(check, op) for op in model.ops() for check in CHECKS[title]]
    assert any(found) == fires
    if fires and all(check.kind == "fault" for check in CHECKS[title]):
        assert any(map(gpu_fault, model.ops()))
    legalize_fully(model)
    assert not list(filter(None, map(gpu_fault, model.ops())))


def test_each_fault_has_a_cure():
    cured = {check for checks in CHECKS.values() for check in checks}
    assert {check for check in GPU.checks if check.kind == "fault"} <= cured


def test_each_rule_fires_and_holds():
    seen = {(title, fires) for title, _, _, fires in (case.values[0] for case in CASES)}
    assert seen == {(title, fires) for title in CHECKS for fires in (False, True)}
