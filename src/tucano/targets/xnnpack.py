"""Why XNNPACK would leave an op to the built-in kernels."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Op, Value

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
_HIGHEST_RANK = 6
_MOST_JOINED = 5


def _is_static(value: Value) -> bool:
    while isinstance(value.producer, ops.Dequantize | ops.Densify):
        value = value.producer.x
    return value.constant is not None


def xnnpack_objection(op: Op) -> str | None:
    if not isinstance(op, _TAKEN):
        return "it has no such operator"
    for value in (*op.operands, *op.outputs):
        eight_bits = value.type.quantization is not None and value.dtype.bits == 8
        if not (eight_bits or value.dtype in (DType.FLOAT32, DType.RESOURCE) or _is_static(value)):
            return f"it takes no {value.dtype} that is computed at run time"
        if len(value.type.shape or ()) > _HIGHEST_RANK:
            return f"a rank is above {_HIGHEST_RANK}"
    if isinstance(op, ops.Convolution) and not _is_static(op.weights):
        return "the weights are not constant"
    if isinstance(op, ops.DepthwiseConv2D) and op.x.dtype.is_float and op.weights.dtype.is_integer:
        return "it has no hybrid depthwise convolution"
    if isinstance(op, ops.Concatenation) and len(op.inputs) > _MOST_JOINED:
        return f"it joins at most {_MOST_JOINED} tensors"
    if isinstance(op, ops.Softmax) and op.beta != 1:
        return "beta is not 1"
    if isinstance(op, ops.StridedSlice):
        masked = op.shrink_axis_mask or op.ellipsis_mask or op.new_axis_mask
        return "it takes only plain slices" if masked or op.strides.uniform != 1 else None
    return None
