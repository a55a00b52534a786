"""What TFLite Micro's reference kernels run, and how an application registers them."""

from __future__ import annotations

import json
from collections.abc import Iterator

from tucano import ops
from tucano.ir import DType, Model, Op, Quantization, Value
from tucano.ir.traits import FixedOutput, Kernel
from tucano.ops.affine import Affine
from tucano.ops.binary import Binary
from tucano.ops.reduce import Reduction
from tucano.ops.versions import is_hybrid, rank_of
from tucano.passes.legalize.operands import index_positions
from tucano.targets.releases import builtin_name
from tucano.targets.requirements import has_short_bounds
from tucano.targets.runtime import Runtime

MOST_CONCATENATED = 10
# The kernel's scratch array has room for no more.
MOST_REDUCED_AXES = 2
# Kernels copy a shape into an array of this size, unchecked.
GREATEST_RANK = 6

# The operators, by the types of their main operand.
_OPERATORS = {
    "f32": "ADD_N CEIL COS CUMSUM EXP FLOOR FLOOR_DIV FLOOR_MOD L2_POOL_2D LOG NEG ROUND SIN SQRT"
    " SQUARE TFLite_Detection_PostProcess",
    "f32 q8": "ELU EMBEDDING_LOOKUP HARD_SWISH L2_NORMALIZATION LOG_SOFTMAX PRELU REDUCE_MAX"
    " REDUCE_MIN RESIZE_BILINEAR SVDF",
    "f32 q8 q16": "ABS AVERAGE_POOL_2D BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED"
    " LEAKY_RELU LOGISTIC MAX_POOL_2D MEAN RELU RELU6 RSQRT SOFTMAX SUM TANH TRANSPOSE_CONV"
    " UNIDIRECTIONAL_SEQUENCE_LSTM",
    "f32 i8 q8": "ARG_MAX ARG_MIN BATCH_TO_SPACE_ND DEPTH_TO_SPACE GATHER GATHER_ND MIRROR_PAD"
    " SPACE_TO_BATCH_ND SPACE_TO_DEPTH",
    "f32 i8 i16 q8 q16": "EXPAND_DIMS RESIZE_NEAREST_NEIGHBOR SELECT_V2 TRANSPOSE",
    "f32 i32 q8": "DIV SQUARED_DIFFERENCE",
    "f32 i32 q8 q16": "ADD MUL SUB",
    "f32 i8 i32 q8": "FILL",
    "f32 i32 i64": "ZEROS_LIKE",
    "f32 i32 i64 q8": "GREATER GREATER_EQUAL LESS LESS_EQUAL",
    "f32 i32 i64 bool q8": "EQUAL NOT_EQUAL",
    "f32 i8 i16 i32 q8 q16": "DYNAMIC_UPDATE_SLICE PAD PADV2 SPLIT SPLIT_V UNPACK",
    "f32 i8 i16 i32 bool q8 q16": "SLICE STRIDED_SLICE",
    "f32 i8 i16 i32 i64 q8 q16": "MAXIMUM MINIMUM PACK",
    "f32 i8 i16 i32 i64 bool q8 q16": "CONCATENATION",
    "f32 i8 i16 i32 u32 bool": "CAST",
    "f32 i8 u8 i16 i32 i64 bool q8 qu8 q16": "BROADCAST_TO RESHAPE REVERSE_V2 SHAPE SQUEEZE",
    "f32 q8 qu8 q16": "QUANTIZE",
    "q8 qu8 q16": "DEQUANTIZE",
    "i32 i64": "BROADCAST_ARGS",
    "bool": "LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL",
}
_KERNELS = {name: Kernel(types) for types, names in _OPERATORS.items() for name in names.split()}
_UNTYPED = ("ASSIGN_VARIABLE", "CALL_ONCE", "IF", "READ_VARIABLE", "VAR_HANDLE", "WHILE")

_CONSTANT_OPERANDS: dict[type[Op], tuple[str, ...]] = {
    ops.BroadcastTo: ("shape",),
    ops.ExpandDims: ("axis",),
    ops.Fill: ("shape",),
    ops.Pad: ("paddings",),
    ops.PadV2: ("paddings",),
    ops.ResizeBilinear: ("size",),
    ops.ResizeNearestNeighbor: ("size",),
    ops.Reverse: ("axes",),
    ops.Split: ("axis",),
    ops.SplitV: ("axis",),
    ops.StridedSlice: ("begin", "end", "strides"),
    ops.Transpose: ("permutation",),
}
_GREATEST_RANKS: dict[type[Op], int] = {
    **dict.fromkeys([ops.StridedSlice, ops.L2Normalization, ops.Prelu], 4),
    **dict.fromkeys([ops.BroadcastTo, ops.Pad, ops.PadV2, ops.Slice, ops.Transpose], 5),
}
_ANY_RANK = (
    ops.Gather, ops.GatherNd, ops.MirrorPad, ops.Pack, ops.Reshape, ops.ShapeOf, ops.Split,
    ops.SplitV, ops.Squeeze, ops.Unpack,
)  # fmt: skip
# Any other kernel takes the bytes of its sizes, axes and indices for int32.
_ANY_INDEX_TYPE = (
    ops.BroadcastTo, ops.DynamicUpdateSlice, ops.Fill, ops.MirrorPad, ops.Reshape, ops.Slice,
)  # fmt: skip
_GREATEST_BROADCAST_OR_REDUCED_RANK = 5

# Where the resolver's method is not the operator's name in camel case.
_METHODS = {
    "BATCH_MATMUL": "BatchMatMul",
    "CUMSUM": "CumSum",
    "ethos-u": "EthosU",
    "PADV2": "PadV2",
    "TFLM_DECODE": "Decode",
    "TFLite_Detection_PostProcess": "DetectionPostprocess",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
}


def type_name(value: Value) -> str:
    return f"quantized {value.dtype}" if value.type.quantization else str(value.dtype)


class Micro(Runtime):
    """It ignores operator versions."""

    name = "TFLite Micro"

    def problem(self, op: Op) -> str | None:
        if isinstance(op, ops.TfOp | ops.CustomOp):
            flex = op.encoding == "flex" if isinstance(op, ops.TfOp) else op.code.startswith("Flex")
            return f"{op.name} needs TensorFlow itself" if flex else None
        if not (name := op.custom or builtin_name(op)) or isinstance(op, ops.StateTensor):
            return None
        if not self.has_version(name, 1):
            return f"{name} has no kernel"
        if name in _KERNELS and not _KERNELS[name].runs(op.data.type):
            return f"{name} has no kernel for {type_name(op.data)}"
        return next((f"{name} {limit}" for limit in _limits(op)), None)

    def has_version(self, builtin: str, version: int) -> bool:
        return builtin in _KERNELS or builtin in _UNTYPED

    def has(self, cls: type[Op]) -> bool:
        return self.has_version(cls.custom, 1) if cls.custom else super().has(cls)

    def has_hybrid(self, cls: type[Op], per_channel: bool = False) -> bool:
        return False


def runs_type(op: Op, dtype: DType, quantized: bool = False) -> bool:
    kernel = _KERNELS.get(op.name)
    return kernel is not None and dtype in (kernel.quantized if quantized else kernel.plain)


def _limits(op: Op) -> Iterator[str]:
    """What the op does that its kernel does not."""
    for name in _CONSTANT_OPERANDS.get(type(op), ()):
        if getattr(op, name).constant is None:
            yield f"needs a constant for its {name}"
        elif getattr(op, name).constant.size == 0:
            yield f"takes no empty {name}"
    for position in wide_indices(op):
        yield f"needs int32 for its {op.operand_names[position]}"
    # The shape [0] passes for a scalar of the oldest files.
    if any(0 in (y.type.shape or ()) and y.rank > 1 for y in op.outputs):
        yield "cannot give an empty tensor"
    if op.is_quantized and op.kernel:
        yield from _quantization_limits(op)
    rank = _GREATEST_RANKS.get(type(op))
    if rank is None and isinstance(op, Binary | ops.SelectV2 | Reduction):
        alike = len({value.type.shape for value in op.operands}) == 1
        rank = None if alike else _GREATEST_BROADCAST_OR_REDUCED_RANK
    if rank is None and op.kernel and not isinstance(op, _ANY_RANK):
        rank = GREATEST_RANK
    if rank is not None and max(map(rank_of, (*op.operands, op.output))) > rank:
        yield f"is limited to rank {rank}"
    match op:
        case ops.Add() if op.x.dtype is DType.INT32 and op.activation.bounds != (None, None):
            yield "ignores a fused activation on int32"
        case ops.DepthwiseConv2D() | ops.TransposeConv() if has_narrow_bias(op):
            yield "on int16 needs an int64 bias"
        case ops.Svdf() if op.bias is None:
            yield "needs a bias"
        case ops.Transpose() if min(op.permutation.ints or [0]) < 0:
            yield "takes no negative axes"
        case ops.DetectionPostProcess() if op.is_quantized:
            yield "takes only floats"
        case ops.DetectionPostProcess() if (
            op.max_classes_per_detection > 1 and not op.use_regular_nms
        ):
            yield "misplaces its results with several classes for each detection"
        case Affine() | ops.Svdf():
            yield from _weight_limits(op, op.weights)
        case ops.BatchMatMul():
            yield from _weight_limits(op, op.y)
            if op.x.dtype is not op.y.dtype:
                yield "needs one type for both operands"
        case ops.SequenceLstm():
            yield from _lstm_limits(op)
        case ops.EmbeddingLookup() if op.x.dtype is not op.output.dtype:
            yield "has no hybrid kernel"
        case ops.Concatenation() if len(op.inputs) > MOST_CONCATENATED:
            yield f"takes at most {MOST_CONCATENATED} inputs"
        case ops.StridedSlice() if op.ellipsis_mask or op.new_axis_mask or op.offset:
            yield "has no ellipsis, new axes or offsets"
        case ops.StridedSlice() if has_short_bounds(op):
            yield "needs bounds for every axis"
        case Reduction() if len(op.axes.elements or ()) > MOST_REDUCED_AXES:
            yield f"takes at most {MOST_REDUCED_AXES} axes"
        case ops.ArgMax() | ops.ArgMin() | ops.ShapeOf() if op.output.dtype is not DType.INT32:
            yield "gives only int32"
        case ops.Cast() if not runs_type(op, op.out_data_type):
            yield f"cannot give {op.out_data_type}"
        case ops.SpaceToBatch() if op.margins.uniform != 0:
            yield "pads with the wrong value"
        case ops.Relu6() if is_rescaling_relu6(op):
            yield "ignores its result's scale"
        case ops.Quantize() | ops.Dequantize():
            yield from _conversion_limits(op)


def wide_indices(op: Op) -> list[int]:
    """The positions of the operands that must become int32."""
    positions = () if isinstance(op, _ANY_INDEX_TYPE) else index_positions(op)
    return [i for i in positions if (x := op.inputs[i]) and x.dtype is not DType.INT32]


def has_narrow_bias(op: Affine) -> bool:
    return op.x.dtype is DType.INT16 and op.bias is not None and op.bias.dtype is DType.INT32


def _quantization_limits(op: Op) -> Iterator[str]:
    """The kernels take these for granted, and most of them do not check."""
    x, y, fixed = op.data, op.output, op.quantization
    computes = isinstance(op, ops.Arithmetic | ops.BatchMatMul | ops.Prelu | ops.Cell)
    if (computes or isinstance(op, Affine)) and x.type.quantization and y.dtype is not x.dtype:
        yield f"cannot go from {x.dtype} to {y.dtype}"
    grids = [value.type.quantization for value in op.operands]
    if computes and any(grid and not grid.per_tensor for grid in grids):
        yield "has no scales per channel"
    if isinstance(fixed, FixedOutput) and y.dtype is DType.INT8:
        assumed = Quantization(fixed.scale, fixed.zero_point)
        if y.type.quantization != assumed:
            yield "ignores its result's scale"


def is_rescaling_relu6(op: Op) -> bool:
    return isinstance(op, ops.Relu6) and op.x.type.quantization != op.output.type.quantization


def _weight_limits(op: Op, weights: Value) -> Iterator[str]:
    grid = weights.type.quantization
    if is_hybrid(op.data, weights):
        yield "has no hybrid kernel"
    if getattr(weights.constant, "is_sparse", False) or getattr(op, "weights_format", 0):
        yield "needs plain dense weights"
    if grid is not None and grid.block_size:
        yield "has no blockwise weights"
    if weights.dtype.bits < 8:
        dense = isinstance(op, ops.FullyConnected) and grid is not None and grid.per_tensor
        has_kernel = dense or isinstance(op, ops.Conv2D | ops.DepthwiseConv2D)
        if not has_kernel or (op.data.dtype, weights.dtype) != (DType.INT8, DType.INT4):
            yield f"takes no {weights.dtype} weights here"


def _lstm_limits(op: ops.SequenceLstm) -> Iterator[str]:
    cell = op.cell
    yield from _weight_limits(op, cell.weights[1])
    if cell.weights[0] is None or any([*cell.peepholes, cell.projection, *cell.norms]):
        yield "has no coupled gates, peepholes, projection or layer norm"
    if op.activation is not ops.Activation.TANH or op.diagonal_recurrent_tensors:
        yield "has only the standard cell"
    if len(op.parameters) < len(cell.flat()):
        yield "needs all 24 inputs"


def _conversion_limits(op: ops.Quantize | ops.Dequantize) -> Iterator[str]:
    sides = op.x, op.output
    if any(v.type.quantization and not v.type.quantization.per_tensor for v in sides):
        yield "has no scales per channel"
    dtypes = {value.dtype for value in sides}
    if isinstance(op, ops.Quantize) and (
        op.output.dtype.bits < 8
        or (DType.UINT8 in dtypes and DType.INT8 not in dtypes)
        or dtypes == {DType.FLOAT32, DType.INT32}
    ):
        yield f"cannot go from {op.x.dtype} to {op.output.dtype}"


def resolver_lines(model: Model) -> list[str]:
    """C++ that declares a resolver with just the model's operators."""
    calls = set()
    for op in model.ops():
        if name := op.custom or builtin_name(op):
            calls.add(f"resolver.Add{_METHODS.get(name) or name.title().replace('_', '')}();")
        elif op.name in _METHODS:
            calls.add(f"resolver.Add{_METHODS[op.name]}();")
        elif not isinstance(op, ops.StateTensor):
            calls.add(f"resolver.AddCustom({json.dumps(op.name)}, /* your registration */);")
    return [f"tflite::MicroMutableOpResolver<{max(len(calls), 1)}> resolver;", *sorted(calls)]
