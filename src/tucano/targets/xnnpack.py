"""XNNPACK, the delegate that LiteRT applies by default. It leaves what it refuses."""

from __future__ import annotations

import math

from tucano import ops
from tucano.ir import DType, Op, Value
from tucano.ops.versions import is_hybrid, rank_of
from tucano.rewrite.bounds import has_epsilon
from tucano.rewrite.exactness import is_power_of_two
from tucano.targets.target import Target, deviates, miscomputes, objects_to

_TAKEN_ON_8_BITS = (
    ops.Conv2D, ops.DepthwiseConv2D, ops.TransposeConv, ops.FullyConnected, ops.BatchMatMul,
    ops.MaxPool2D, ops.Add, ops.Sub, ops.Mul, ops.LeakyRelu, ops.Elu, ops.Logistic, ops.Tanh,
    ops.Mean, ops.Sum, ops.ReduceMax, ops.ReduceMin, ops.Reshape, ops.Transpose, ops.Concatenation,
    ops.Split, ops.Slice, ops.StridedSlice, ops.Pad, ops.ResizeBilinear, ops.BlockShuffle,
    ops.Recoding, ops.VarHandle, ops.ReadVariable, ops.AssignVariable,
)  # fmt: skip
_TAKEN_ON_FLOATS = (
    *_TAKEN_ON_8_BITS, ops.AveragePool2D, ops.Div, ops.Extremum,
    ops.SquaredDifference, ops.Prelu, ops.Abs, ops.Neg, ops.Square, ops.Sqrt, ops.Rsqrt, ops.Exp,
    ops.Log, ops.Sin, ops.Cos, ops.Floor, ops.Ceil, ops.Round, ops.Relu, ops.Relu6, ops.ReluN1To1,
    ops.HardSwish, ops.Gelu, ops.Softmax,
)  # fmt: skip
_PLAIN_DTYPES = DType.FLOAT32, DType.FLOAT16, DType.RESOURCE
# It takes these at any rank, and then fails to start above its own limit.
_TAKEN_AT_ANY_RANK = (
    ops.Sum, ops.Mean, ops.ReduceMax, ops.ReduceMin, ops.Softmax, ops.Concatenation, ops.Split,
    ops.FullyConnected,
)  # fmt: skip
_HIGHEST_RANK = 6


def _is_static(value: Value) -> bool:
    while isinstance(value.producer, ops.Dequantize | ops.Densify):
        value = value.producer.x
    return value.constant is not None


def _is_above_highest_rank(op: Op) -> bool:
    return any(rank_of(value) > _HIGHEST_RANK for value in (*op.operands, *op.outputs))


def zero_ends(op: ops.StridedSlice) -> list[int]:
    """The entries that stop at 0 with a stride of 1, and so select nothing."""
    if op.offset:
        return []
    unused = op.end_mask | op.ellipsis_mask | op.new_axis_mask | op.shrink_axis_mask
    entries = enumerate(zip(op.end.ints or (), op.strides.ints or (), strict=False))
    return [i for i, (end, stride) in entries if end == 0 and stride == 1 and not unused >> i & 1]


def averaged_count(op: ops.Mean) -> int | None:
    """How many elements go into each mean, if that is fixed."""
    if op.reduced is None:
        return None
    sizes = [op.x.shape[axis] for axis in op.reduced]
    fixed = [size for size in sizes if isinstance(size, int)]
    return math.prod(fixed) if fixed == sizes else None


class Xnnpack(Target):
    """What it refuses is measured in LiteRT 2.4.1 on x86-64.

    Other builds may take more, so its faults and deviations are stated without regard to that.
    """

    name = "XNNPACK"
    wants_constants = ops.Affine, ops.Prelu, ops.Recoding
    # The most operands of a concatenation, and the most parts of a split.
    most_joined = 5
    most_parts = 4
    # Whether a variable may change its size from one assignment to the next.
    resizes_variables = False

    def has(self, kind: type[Op]) -> bool:
        return issubclass(kind, _TAKEN_ON_FLOATS)

    def has_hybrid(self, kind: type[Op]) -> bool:
        """Whether an op that it takes may have int8 weights with float activations."""
        return not issubclass(kind, ops.DepthwiseConv2D)

    def greatest_rank(self, op: Op) -> int | None:
        """The rank above which it would fail on the op, rather than leave it to the kernel."""
        is_taken = isinstance(op, _TAKEN_AT_ANY_RANK) and op.data.dtype is DType.FLOAT32
        return _HIGHEST_RANK if is_taken else None

    @objects_to
    def operator(self, op: Op) -> str | None:
        return None if self.has(type(op)) else "it has no such operator"

    @objects_to
    def tensors(self, op: Op) -> str | None:
        for value in (*op.operands, *op.outputs):
            has_eight_bits = value.type.quantization is not None and value.dtype.bits == 8
            has_type = has_eight_bits or value.dtype in _PLAIN_DTYPES
            if not (has_type or _is_static(value)):
                return f"it takes no {value.dtype} that is computed at run time"
        return None

    @objects_to
    def rank(self, op: Op) -> str | None:
        is_left = _is_above_highest_rank(op) and self.greatest_rank(op) is None
        return f"a rank is above {_HIGHEST_RANK}" if is_left else None

    @objects_to
    def quantized_operator(self, op: Op) -> str | None:
        is_on_integers = any(y.type.quantization for y in op.outputs)
        if is_on_integers and not isinstance(op, _TAKEN_ON_8_BITS):
            return "it takes this operator only on floats"
        return None

    @objects_to
    def computed_weights(self, op: ops.Affine | ops.Prelu) -> str | None:
        weights = [op.y] if isinstance(op, ops.Prelu) else [op.weights, op.bias]
        is_static = all(x is None or _is_static(x) for x in weights)
        return None if is_static else "the weights are not constant"

    @objects_to
    def hybrid(self, op: ops.Affine) -> str | None:
        is_left = is_hybrid(op.x, op.weights) and not self.has_hybrid(type(op))
        return "it has no hybrid form of this operator" if is_left else None

    @objects_to
    def wide_strides(self, op: ops.Pool) -> str | None:
        skips = op.stride_h > op.filter_height or op.stride_w > op.filter_width
        return "a stride is longer than the window" if skips else None

    @objects_to
    def wide_transposed_strides(self, op: ops.TransposeConv) -> str | None:
        pairs = zip(op.strides, op.weights.dims(4)[1:3], strict=True)
        skips = any(isinstance(size, int) and stride > size for stride, size in pairs)
        is_left = skips and op.padding is ops.Padding.SAME
        return "a stride is longer than the filter" if is_left else None

    @objects_to
    def asymmetric_factor(self, op: ops.BatchMatMul) -> str | None:
        quantization = op.y.type.quantization
        is_left = quantization is not None and quantization.zero_point.any()
        return "its second factor has a zero point" if is_left else None

    @objects_to
    def no_axes(self, op: ops.Reduction) -> str | None:
        return "it reduces no axis" if op.axes.type.shape == (0,) else None

    @objects_to
    def scalar(self, op: ops.Transpose | ops.Pad | ops.Slice) -> str | None:
        return "its operand is a scalar" if op.x.type.shape == () else None

    @objects_to
    def concatenation(self, op: ops.Concatenation) -> str | None:
        is_taken = 2 <= len(op.xs) <= self.most_joined
        return None if is_taken else f"it joins from 2 to {self.most_joined} tensors"

    @objects_to
    def split(self, op: ops.Split) -> str | None:
        is_taken = 2 <= op.num_splits <= self.most_parts
        return None if is_taken else f"it splits into 2 to {self.most_parts} parts"

    @objects_to
    def softmax(self, op: ops.Softmax) -> str | None:
        return "beta is not 1" if op.beta != 1 else None

    @objects_to
    def strided_slice(self, op: ops.StridedSlice) -> str | None:
        is_masked = op.shrink_axis_mask or op.ellipsis_mask or op.new_axis_mask
        if is_masked or op.strides.uniform != 1:
            return "it takes only plain slices"
        return "it needs bounds for every axis" if op.begin.type.shape != (rank_of(op.x),) else None

    @miscomputes
    def unchecked_rank(self, op: Op) -> str | None:
        fails = self.greatest_rank(op) is not None and _is_above_highest_rank(op)
        return f"it takes a rank above {_HIGHEST_RANK}, and then fails to start" if fails else None

    @miscomputes
    def end_of_zero(self, op: ops.StridedSlice) -> str | None:
        return "it reads an end of 0 as no end" if zero_ends(op) else None

    @deviates
    def growing_variable(self, op: ops.ReadVariable) -> str | None:
        may_grow = op.type.dtype is DType.FLOAT32 and op.type.static_shape is None
        is_wrong = may_grow and not self.resizes_variables
        return "it holds on to a variable's first size" if is_wrong else None

    @deviates
    def empty_batch(self, op: ops.Convolution | ops.Pool | ops.BlockShuffle) -> str:
        return "it leaves the result's shape unset for a batch of zero"

    @deviates
    def empty_matrices(self, op: ops.BatchMatMul) -> str:
        return "it refuses a product of empty matrices"

    @deviates
    def reciprocal_root_of_zero(self, op: ops.Rsqrt) -> str | None:
        return None if has_epsilon(op.x) else "it gives NaN at zero"

    @deviates
    def inexact_root(self, op: ops.Sqrt | ops.Rsqrt) -> str:
        return "its root of 49 is 7.0000005"

    @deviates
    def inexact_logarithm(self, op: ops.Log) -> str:
        return "its log(2 ** n) is not n * log(2), as TensorFlow's is"

    @deviates
    def inexact_mean(self, op: ops.Mean) -> str | None:
        count = averaged_count(op)
        if count is not None and is_power_of_two(count):
            return None
        return "it multiplies by the count's reciprocal, so that its mean of seven threes is not 3"

    @deviates
    def inexact_average(self, op: ops.AveragePool2D) -> str | None:
        size = op.filter_height * op.filter_width
        is_exact = op.padding is ops.Padding.VALID and is_power_of_two(size)
        return None if is_exact else "it multiplies by the reciprocal of the window's size"

    @deviates
    def negated_zero(self, op: ops.Neg) -> str:
        return "it subtracts from zero, so that it never gives -0"

    @deviates
    def lost_nan(self, op: ops.Log | ops.Exp) -> str:
        return "it passes on neither NaN nor infinity"


XNNPACK = Xnnpack()
