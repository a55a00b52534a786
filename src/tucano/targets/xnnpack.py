"""XNNPACK, the delegate that LiteRT applies by default. It leaves what it objects to."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Op, Value
from tucano.targets.target import Target, objects_to

_TAKEN = (
    ops.Conv2D, ops.DepthwiseConv2D, ops.TransposeConv, ops.FullyConnected, ops.BatchMatMul,
    ops.AveragePool2D, ops.MaxPool2D, ops.Arithmetic, ops.Extremum, ops.SquaredDifference,
    ops.Prelu, ops.Abs, ops.Neg, ops.Square, ops.Sqrt, ops.Rsqrt, ops.Exp, ops.Log, ops.Sin,
    ops.Cos, ops.Floor, ops.Ceil, ops.Round, ops.Relu, ops.Relu6, ops.ReluN1To1, ops.LeakyRelu,
    ops.Elu, ops.Logistic, ops.Tanh, ops.HardSwish, ops.Gelu, ops.Softmax, ops.Mean, ops.Sum,
    ops.ReduceMax, ops.ReduceMin, ops.Reshape, ops.ExpandDims, ops.Transpose, ops.Concatenation,
    ops.Split, ops.Slice, ops.StridedSlice, ops.Pad, ops.ResizeBilinear, ops.BlockShuffle,
    ops.Recoding, ops.VarHandle, ops.ReadVariable, ops.AssignVariable,
)  # fmt: skip
# It takes these at any rank, and then fails to start above its own limit.
_TAKEN_AT_ANY_RANK = (
    ops.Sum, ops.Mean, ops.ReduceMax, ops.ReduceMin, ops.Softmax, ops.Concatenation, ops.Split,
    ops.FullyConnected,
)  # fmt: skip
_HIGHEST_RANK = 6
_MOST_JOINED = 5


def _is_static(value: Value) -> bool:
    while isinstance(value.producer, ops.Dequantize | ops.Densify):
        value = value.producer.x
    return value.constant is not None


class Xnnpack(Target):
    name = "XNNPACK"
    # Whether a variable may change its size from one assignment to the next.
    resizes_variables = False

    def has(self, kind: type[Op]) -> bool:
        return issubclass(kind, _TAKEN)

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
            has_type = has_eight_bits or value.dtype in (DType.FLOAT32, DType.RESOURCE)
            if not (has_type or _is_static(value)):
                return f"it takes no {value.dtype} that is computed at run time"
            if len(value.type.shape or ()) > _HIGHEST_RANK:
                return f"a rank is above {_HIGHEST_RANK}"
        return None

    @objects_to
    def computed_weights(self, op: ops.Convolution) -> str | None:
        return None if _is_static(op.weights) else "the weights are not constant"

    @objects_to
    def hybrid_depthwise(self, op: ops.DepthwiseConv2D) -> str | None:
        is_hybrid = op.x.dtype.is_float and op.weights.dtype.is_integer
        return "it has no hybrid depthwise convolution" if is_hybrid else None

    @objects_to
    def concatenation(self, op: ops.Concatenation) -> str | None:
        return f"it joins at most {_MOST_JOINED} tensors" if len(op.xs) > _MOST_JOINED else None

    @objects_to
    def softmax(self, op: ops.Softmax) -> str | None:
        return "beta is not 1" if op.beta != 1 else None

    @objects_to
    def strided_slice(self, op: ops.StridedSlice) -> str | None:
        is_masked = op.shrink_axis_mask or op.ellipsis_mask or op.new_axis_mask
        return "it takes only plain slices" if is_masked or op.strides.uniform != 1 else None


XNNPACK = Xnnpack()
