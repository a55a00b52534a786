"""What TFLite Micro's reference kernels run."""

from __future__ import annotations

from typing import ClassVar

from tucano import ops
from tucano.ir import DType, Model, Note, Op, Quantization, Value
from tucano.ir.traits import FixedOutput
from tucano.ops.affine import Affine
from tucano.ops.binary import Binary
from tucano.ops.opaque import OpaqueBuiltin
from tucano.ops.reduce import Reduction
from tucano.ops.versions import is_hybrid, rank_of
from tucano.targets.kernels import Kernel, kernel_of, type_name
from tucano.targets.litert import LiteRT
from tucano.targets.micro_resolver import resolver_lines
from tucano.targets.requirements import has_short_bounds
from tucano.targets.speeds import MICROCONTROLLER
from tucano.targets.target import Target, miscomputes, objects_to

_MOST_CONCATENATED = 10
# The kernel's scratch array has room for no more.
_MOST_REDUCED_AXES = 2
# Kernels copy a shape into an array of this size, unchecked.
_GREATEST_RANK = 6

# The operators, by the types of their main operand.
_OPERATORS: dict[str, tuple[type[Op], ...]] = {
    "f32": (
        ops.AddN, ops.Ceil, ops.Cos, ops.Cumsum, ops.Exp, ops.Floor, ops.FloorDiv, ops.FloorMod,
        ops.L2Pool2D, ops.Log, ops.Neg, ops.Round, ops.Sin, ops.Sqrt, ops.Square,
        ops.DetectionPostProcess,
    ),
    "f32 q8": (
        ops.Elu, ops.EmbeddingLookup, ops.HardSwish, ops.L2Normalization, ops.LogSoftmax, ops.Prelu,
        ops.ReduceMax, ops.ReduceMin, ops.ResizeBilinear, ops.Svdf,
    ),
    "f32 q8 q16": (
        ops.Abs, ops.AveragePool2D, ops.BatchMatMul, ops.Conv2D, ops.DepthwiseConv2D,
        ops.FullyConnected, ops.LeakyRelu, ops.Logistic, ops.MaxPool2D, ops.Mean, ops.Relu,
        ops.Relu6, ops.Rsqrt, ops.Softmax, ops.Sum, ops.Tanh, ops.TransposeConv, ops.SequenceLstm,
    ),
    "f32 i8 q8": (
        ops.ArgMax, ops.ArgMin, ops.BatchToSpace, ops.DepthToSpace, ops.Gather, ops.GatherNd,
        ops.MirrorPad, ops.SpaceToBatch, ops.SpaceToDepth,
    ),
    "f32 i8 i16 q8 q16": (ops.ExpandDims, ops.ResizeNearestNeighbor, ops.SelectV2, ops.Transpose),
    "f32 i32 q8": (ops.Div, ops.SquaredDifference),
    "f32 i32 q8 q16": (ops.Add, ops.Mul, ops.Sub),
    "f32 i8 i32 q8": (ops.Fill,),
    "f32 i32 i64": (ops.ZerosLike,),
    "f32 i32 i64 q8": (ops.Greater, ops.GreaterEqual, ops.Less, ops.LessEqual),
    "f32 i32 i64 bool q8": (ops.Equal, ops.NotEqual),
    "f32 i8 i16 i32 q8 q16": (
        ops.DynamicUpdateSlice, ops.Pad, ops.PadV2, ops.Split, ops.SplitV, ops.Unpack,
    ),
    "f32 i8 i16 i32 bool q8 q16": (ops.Slice, ops.StridedSlice),
    "f32 i8 i16 i32 i64 q8 q16": (ops.Maximum, ops.Minimum, ops.Pack),
    "f32 i8 i16 i32 i64 bool q8 q16": (ops.Concatenation,),
    "f32 i8 i16 i32 u32 bool": (ops.Cast,),
    "f32 i8 u8 i16 i32 i64 bool q8 qu8 q16": (
        ops.BroadcastTo, ops.Reshape, ops.Reverse, ops.ShapeOf, ops.Squeeze,
    ),
    "f32 q8 qu8 q16": (ops.Quantize,),
    "q8 qu8 q16": (ops.Dequantize,),
    "i32 i64": (ops.BroadcastArgs,),
    "bool": (ops.LogicalAnd, ops.LogicalNot, ops.LogicalOr, ops.ReduceAll),
}  # fmt: skip
_KERNELS = {kind: Kernel(types) for types, kinds in _OPERATORS.items() for kind in kinds}
_UNTYPED = ops.AssignVariable, ops.CallOnce, ops.If, ops.ReadVariable, ops.VarHandle, ops.While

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
_PER_CHANNEL = ops.FullyConnected, ops.Conv2D, ops.DepthwiseConv2D, ops.TransposeConv


class Micro(LiteRT):
    """It ignores operator versions."""

    name = "TFLite Micro"
    option = "micro"
    delegates: ClassVar[tuple[Target, ...]] = ()
    prefers_loops = False
    has_bidirectional_layers = False
    static_shapes = True
    has_static_arena = True
    most_concatenated = _MOST_CONCATENATED
    greatest_tensor_rank = _GREATEST_RANK
    has_lstm_variants = False
    dense_scales_are_dear = True
    speeds = MICROCONTROLLER

    def has(self, kind: type[Op]) -> bool:
        if kind.builtin or kind.custom:
            return kind in _KERNELS or kind in _UNTYPED
        return super().has(kind)

    def has_hybrid(self, kind: type[Op]) -> bool:
        return False

    def objection_to_precision(self, activations: DType, weights: DType) -> str | None:
        if activations is DType.UINT8:
            return f"{self.name} has no uint8 kernels"
        mixes = activations.is_float and weights.is_integer
        return f"{self.name} has no hybrid kernels" if mixes else None

    def has_integer_kernel(self, op: Op, dtype: DType) -> bool:
        kernel = _KERNELS.get(type(op))
        is_listed = kernel is None or dtype in kernel.quantized
        return is_listed and super().has_integer_kernel(op, dtype)

    def wants_int8_for_uint8(self, kind: type[Op]) -> bool:
        return kind in _KERNELS and DType.INT8 in _KERNELS[kind].quantized

    def requantizes(self, source: DType, result: DType) -> bool:
        return {source, result} != {DType.UINT8, DType.INT16}

    def has_per_channel(self, kind: type[Op], *, hybrid: bool) -> bool:
        return not hybrid and kind in _PER_CHANNEL

    def objection_to_quantizing(self, op: Op) -> str | None:
        return None if _is_rescaling_relu6(op) else self.objection(op)  # a QUANTIZE cures that

    def model_objections(self, model: Model) -> list[tuple[str, str]]:
        if (value := model.first_open_value()) is None:
            return []
        source = value.producer.name if value.producer else "an input or a loop"
        return [(f"{source} gives {value.type}, and shapes must be static", value.label)]

    def cautions(self, model: Model) -> list[Note]:
        dense = [op for op in model.ops() if isinstance(op, ops.FullyConnected)]
        dear = [op for op in dense if _is_per_channel(op.weights)]
        if not (dear and self.dense_scales_are_dear):
            return []
        message = (
            "a dense layer has a scale per channel, which takes room in the arena and gives wrong "
            "numbers on ESP-NN and on Micro from before 2024; for those, quantize the float "
            "model with --per-tensor-dense"
        )
        return [Note("warning", message, op.label) for op in dear]

    def instructions(self, model: Model) -> list[str]:
        return ["\n  ".join(["register these ops:", *resolver_lines(model)])]

    @objects_to
    def kernel(self, op: Op) -> str | None:
        if not self.has(type(op)) or isinstance(op, OpaqueBuiltin):
            return "has no kernel"
        if (kernel := _KERNELS.get(type(op))) and not kernel.runs(op.data.type):
            return f"has no kernel for {type_name(op.data)}"
        return None

    @objects_to
    def flex(self, op: ops.TfOp | ops.CustomOp) -> str | None:
        return "needs TensorFlow itself" if op.is_flex else None

    @objects_to
    def computed_operands(self, op: Op) -> str | None:
        operands = dict(zip(op.operand_names, op.operands, strict=False))
        for name in _CONSTANT_OPERANDS.get(type(op), ()):
            if (tensor := operands[name].constant) is None:
                return f"needs a constant for its {name}"
            if tensor.size == 0:
                return f"takes no empty {name}"
        return None

    @miscomputes
    def index_types(self, op: Op) -> str | None:
        for position in () if isinstance(op, _ANY_INDEX_TYPE) else op.index_positions:
            if (index := op.inputs[position]) and index.dtype is not DType.INT32:
                return f"needs int32 for its {op.operand_names[position]}"
        return None

    @miscomputes
    def empty_result(self, op: Op) -> str | None:
        # The shape [0] passes for a scalar of the oldest files.
        is_empty = any(0 in (y.type.shape or ()) and y.rank > 1 for y in op.outputs)
        return "cannot give an empty tensor" if is_empty and (op.builtin or op.custom) else None

    @miscomputes
    def quantization(self, op: Op) -> str | None:
        """The kernels take these for granted, and most of them do not check."""
        if not (op.is_quantized and kernel_of(op)):
            return None
        x, y, fixed = op.data, op.output, op.quantization
        computes = isinstance(op, ops.Arithmetic | ops.BatchMatMul | ops.Prelu | ops.Cell)
        if (computes or isinstance(op, Affine)) and x.type.quantization and y.dtype is not x.dtype:
            return f"cannot go from {x.dtype} to {y.dtype}"
        if computes and any(map(_is_per_channel, op.operands)):
            return "has no scales per channel"
        if isinstance(fixed, FixedOutput) and y.dtype is DType.INT8:
            assumed = Quantization(fixed.scale, fixed.zero_point)
            return None if y.type.quantization == assumed else "ignores its result's scale"
        return None

    @miscomputes
    def rank(self, op: Op) -> str | None:
        limit = _rank_limit(op)
        if limit is not None and max(map(rank_of, (*op.operands, op.output))) > limit:
            return f"is limited to rank {limit}"
        return None

    @miscomputes
    def integer_activation(self, op: ops.Add) -> str | None:
        is_ignored = op.x.dtype is DType.INT32 and op.activation.bounds != (None, None)
        return "ignores a fused activation on int32" if is_ignored else None

    @miscomputes
    def narrow_bias(self, op: ops.DepthwiseConv2D | ops.TransposeConv) -> str | None:
        is_narrow = op.x.dtype is DType.INT16 and op.bias and op.bias.dtype is DType.INT32
        return "on int16 needs an int64 bias" if is_narrow else None

    @objects_to
    def absent_bias(self, op: ops.Svdf) -> str | None:
        return "needs a bias" if op.bias is None else None

    @objects_to
    def negative_axes(self, op: ops.Transpose) -> str | None:
        return "takes no negative axes" if min(op.permutation.ints or [0]) < 0 else None

    @objects_to
    def quantized_detection(self, op: ops.DetectionPostProcess) -> str | None:
        return "takes only floats" if op.is_quantized else None

    @miscomputes
    def classes_per_detection(self, op: ops.DetectionPostProcess) -> str | None:
        if op.max_classes_per_detection > 1 and not op.use_regular_nms:
            return "misplaces its results with several classes for each detection"
        return None

    @objects_to
    def weights(self, op: Affine | ops.Svdf) -> str | None:
        return _objection_to_weights(op, op.weights)

    @objects_to
    def matrix_product(self, op: ops.BatchMatMul) -> str | None:
        if reason := _objection_to_weights(op, op.y):
            return reason
        return None if op.x.dtype is op.y.dtype else "needs one type for both operands"

    @objects_to
    def lstm(self, op: ops.SequenceLstm) -> str | None:
        cell = op.cell
        if reason := _objection_to_weights(op, cell.weights[1]):
            return reason
        if cell.weights[0] is None or any([*cell.peepholes, cell.projection, *cell.norms]):
            return "has no coupled gates, peepholes, projection or layer norm"
        if op.activation is not ops.Activation.TANH or op.diagonal_recurrent_tensors:
            return "has only the standard cell"
        return "needs all 24 inputs" if len(op.parameters) < len(cell.flat()) else None

    @objects_to
    def hybrid_lookup(self, op: ops.EmbeddingLookup) -> str | None:
        return None if op.x.dtype is op.output.dtype else "has no hybrid kernel"

    @objects_to
    def concatenation(self, op: ops.Concatenation) -> str | None:
        is_too_long = len(op.xs) > _MOST_CONCATENATED
        return f"takes at most {_MOST_CONCATENATED} inputs" if is_too_long else None

    @miscomputes
    def strided_slice(self, op: ops.StridedSlice) -> str | None:
        if op.ellipsis_mask or op.new_axis_mask or op.offset:
            return "has no ellipsis, new axes or offsets"
        return "needs bounds for every axis" if has_short_bounds(op) else None

    @miscomputes
    def reduced_axes(self, op: Reduction) -> str | None:
        has_too_many = len(op.axes.elements or ()) > _MOST_REDUCED_AXES
        return f"takes at most {_MOST_REDUCED_AXES} axes" if has_too_many else None

    @objects_to
    def wide_result(self, op: ops.ArgMax | ops.ArgMin | ops.ShapeOf) -> str | None:
        return None if op.output.dtype is DType.INT32 else "gives only int32"

    @objects_to
    def cast(self, op: ops.Cast) -> str | None:
        is_given = op.out_data_type in _KERNELS[ops.Cast].plain
        return None if is_given else f"cannot give {op.out_data_type}"

    @miscomputes
    def padded_batches(self, op: ops.SpaceToBatch) -> str | None:
        return "pads with the wrong value" if op.margins.uniform != 0 else None

    @miscomputes
    def rescaling_relu6(self, op: ops.Relu6) -> str | None:
        return "ignores its result's scale" if _is_rescaling_relu6(op) else None

    @objects_to
    def conversion(self, op: ops.Quantize | ops.Dequantize) -> str | None:
        if _is_per_channel(op.x) or _is_per_channel(op.output):
            return "has no scales per channel"
        dtypes = {op.x.dtype, op.output.dtype}
        if isinstance(op, ops.Quantize) and (
            op.output.dtype.bits < 8
            or (DType.UINT8 in dtypes and DType.INT8 not in dtypes)
            or dtypes == {DType.FLOAT32, DType.INT32}
        ):
            return f"cannot go from {op.x.dtype} to {op.output.dtype}"
        return None


def _is_rescaling_relu6(op: Op) -> bool:
    return isinstance(op, ops.Relu6) and op.x.type.quantization != op.output.type.quantization


def _is_per_channel(value: Value) -> bool:
    return value.type.quantization is not None and not value.type.quantization.per_tensor


def _rank_limit(op: Op) -> int | None:
    if type(op) in _GREATEST_RANKS:
        return _GREATEST_RANKS[type(op)]
    shapes_differ = len({value.type.shape for value in op.operands}) > 1
    if shapes_differ and isinstance(op, Binary | ops.SelectV2 | Reduction):
        return _GREATEST_BROADCAST_OR_REDUCED_RANK
    return _GREATEST_RANK if kernel_of(op) and not isinstance(op, _ANY_RANK) else None


def _objection_to_weights(op: Op, weights: Value) -> str | None:
    quantization = weights.type.quantization
    if is_hybrid(op.data, weights):
        return "has no hybrid kernel"
    if weights.is_sparse or (isinstance(op, Affine) and op.is_shuffled):
        return "needs plain dense weights"
    if quantization is not None and quantization.block_size:
        return "has no blockwise weights"
    if weights.dtype.bits >= 8:
        return None
    is_dense = isinstance(op, ops.FullyConnected) and quantization and quantization.per_tensor
    has_kernel = is_dense or isinstance(op, ops.Conv2D | ops.DepthwiseConv2D)
    if has_kernel and (op.data.dtype, weights.dtype) == (DType.INT8, DType.INT4):
        return None
    return f"takes no {weights.dtype} weights here"
