"""The types and ranks that the builtin kernels of today's LiteRT run."""

from __future__ import annotations

from functools import cache

from tucano import ops
from tucano.ir import DType, Op, TensorType, Value
from tucano.ops.versions import rank_of

_PLAIN = {
    "f16": DType.FLOAT16, "f32": DType.FLOAT32, "f64": DType.FLOAT64, "c64": DType.COMPLEX64,
    "i8": DType.INT8, "i16": DType.INT16, "i32": DType.INT32, "i64": DType.INT64,
    "u8": DType.UINT8, "u16": DType.UINT16, "u32": DType.UINT32, "u64": DType.UINT64,
    "c128": DType.COMPLEX128, "bool": DType.BOOL, "str": DType.STRING,
}  # fmt: skip
_QUANTIZED = {"q8": DType.INT8, "qu8": DType.UINT8, "q16": DType.INT16}
_COMMON_TYPES = "f16 f32 i8 u8 i16 i32 i64 bool q8 qu8 q16"
_UP_TO_64_BITS = f"{_COMMON_TYPES} f64 u16 u32 u64 c64"
_ANY_TYPE = f"{_UP_TO_64_BITS} c128 str"
_NEVER_CAST = {
    DType.UINT64, DType.COMPLEX128, DType.FLOAT8_E4M3FN, DType.FLOAT8_E5M2, DType.STRING,
}  # fmt: skip


class Kernel:
    """The types of the main operand that the stock kernel runs, and its greatest ranks.

    `q8`, `qu8` and `q16` have a scale; `i8`, `u8` and `i16` are plain integers. `max_rank` is
    today's limit, `portable_rank` that of the older 2.x releases.
    """

    __slots__ = ("max_rank", "plain", "portable_rank", "quantized")

    def __init__(self, types: str, max_rank: int | None = None, portable_rank: int | None = None):
        names = types.split()
        self.plain = frozenset(_PLAIN[name] for name in names if name not in _QUANTIZED)
        self.quantized = frozenset(_QUANTIZED[name] for name in names if name in _QUANTIZED)
        self.max_rank = max_rank
        self.portable_rank = portable_rank or max_rank

    def runs(self, type: TensorType) -> bool:
        """Whether it takes a main operand of this type, whatever its rank."""
        return type.dtype in (self.quantized if type.quantization else self.plain)


# A class without a row has that of its base.
_KERNELS: dict[type, Kernel] = {
    # affine
    ops.Affine: Kernel("f32 q8 qu8 q16"),
    ops.BatchMatMul: Kernel("f32 q8 q16", 5),
    ops.Conv3D: Kernel("f32"),
    ops.Conv3DTranspose: Kernel("f32"),
    # binary
    ops.Add: Kernel("f16 f32 i16 i32 i64 q8 qu8 q16", 8, 4),
    ops.Sub: Kernel("f32 i32 i64 q8 qu8 q16", 8, 4),
    ops.Mul: Kernel("f16 f32 i16 i32 u32 i64 c64 q8 qu8 q16", 8, 4),
    ops.Div: Kernel("f32 i32 q16", 8, 5),
    ops.FloorDiv: Kernel("f32 i8 i16 i32", 8, 4),
    ops.FloorMod: Kernel("f32 i8 i16 i32 i64", 8, 4),
    ops.Pow: Kernel("f32 i32", 8, 4),
    ops.SquaredDifference: Kernel("f32 i32 q8", 8, 4),
    ops.Extremum: Kernel("f16 f32 i8 u8 i16 i32 i64 q8 qu8 q16", 8, 4),
    ops.Atan2: Kernel("f16 f32 f64"),
    ops.Prelu: Kernel("f32 q8 qu8", portable_rank=4),
    ops.BitwiseXor: Kernel("i8 u8 i16 u16 i32 u32", 8, 4),
    ops.RightShift: Kernel("i8 u8 i16 u16 i32 u32", 8, 4),
    ops.LogicalAnd: Kernel("bool", 8, 4),
    ops.LogicalOr: Kernel("bool", 8, 4),
    ops.Comparison: Kernel("f16 f32 i16 i32 i64 q8 qu8 q16", 8, 4),
    ops.Equal: Kernel("f16 f32 i16 i32 i64 bool str q8 qu8 q16", 8, 4),
    ops.NotEqual: Kernel("f16 f32 i32 i64 bool str q8 qu8", 8, 4),
    ops.AddN: Kernel("f32 i32"),
    ops.SelectV2: Kernel(_UP_TO_64_BITS, 8, 4),
    ops.Select: Kernel(_UP_TO_64_BITS, 8, 4),
    # detection
    ops.Suppression: Kernel("f32"),
    ops.DetectionPostProcess: Kernel("f32 qu8"),
    # indexing
    ops.Gather: Kernel(f"{_COMMON_TYPES} str"),
    ops.GatherNd: Kernel(f"{_COMMON_TYPES} str"),
    ops.EmbeddingLookup: Kernel("f16 f32 f64 i8 u8 i16 u16 i32 u32 i64 u64 bool c64 c128 q8"),
    ops.ScatterNd: Kernel("f32 i8 u8 i32 i64 bool"),
    ops.SparseToDense: Kernel("f32 i8 u8 i32 i64", 4),
    ops.OneHot: Kernel("f32 i8 u8 i32 i64 bool"),
    ops.Where: Kernel("f32 i8 u8 i32 u32 i64 bool"),
    ops.Unique: Kernel("f32 i8 u8 i16 i32 i64"),
    ops.Bucketize: Kernel("f32 f64 i32 i64"),
    ops.SegmentSum: Kernel("f32 i32"),
    ops.UnsortedSegment: Kernel("f32 i32"),
    ops.MatrixSetDiag: Kernel("f32 i8 u8 i16 i32 i64"),
    ops.MatrixDiag: Kernel("f32 i8 u8 i16 i32 i64"),
    # joining
    ops.Concatenation: Kernel(f"{_COMMON_TYPES} u32"),
    ops.Pack: Kernel("f32 i8 u8 i16 i32 u32 i64 q8 qu8 q16"),
    ops.Unpack: Kernel("f16 f32 i8 u8 i16 i32 bool q8 qu8 q16"),
    ops.Split: Kernel("f32 i8 u8 i16 i32 i64 q8 qu8 q16"),
    ops.SplitV: Kernel("f32 i8 u8 i16 i32 i64 q8 qu8 q16"),
    ops.Tile: Kernel(f"{_UP_TO_64_BITS} str"),
    ops.Reverse: Kernel(_COMMON_TYPES, 8),
    ops.ReverseSequence: Kernel("f32 u8 i16 i32 i64"),
    ops.Padder: Kernel(_COMMON_TYPES, 5, 4),
    ops.MirrorPad: Kernel(_UP_TO_64_BITS),
    # normalization
    ops.Softmax: Kernel("f16 f32 q8 qu8 q16"),
    ops.LogSoftmax: Kernel("f32 q8 qu8"),
    ops.L2Normalization: Kernel("f32 q8 qu8", portable_rank=4),
    ops.LocalResponseNormalization: Kernel("f32"),
    # quantized
    ops.FakeQuant: Kernel("f32"),
    # recurrent
    ops.Cell: Kernel("f32"),
    ops.SequenceLstm: Kernel("f32 q8"),
    ops.Svdf: Kernel("f32 q8"),
    # reduce
    ops.Sum: Kernel("f32 i32 i64 q8 qu8 q16"),
    ops.ReduceProd: Kernel("f32 i32 i64"),
    ops.Mean: Kernel("f32 i32 i64 q8 qu8 q16"),
    ops.ReduceMax: Kernel("f32 i8 u8 i16 i32 i64 q8 qu8 q16"),
    ops.ReduceMin: Kernel("f32 i8 u8 i16 i32 i64 q8 qu8 q16"),
    ops.ReduceAny: Kernel("bool"),
    ops.ReduceAll: Kernel("bool"),
    ops.ArgReduction: Kernel("f32 i8 u8 i32 bool q8 qu8"),
    ops.Cumsum: Kernel("f32 i32 i64"),
    ops.TopK: Kernel("f32 i8 u8 i16 i32 i64 q8 qu8 q16"),
    # shape
    ops.ShapeOf: Kernel(_ANY_TYPE),
    ops.Rank: Kernel(_ANY_TYPE),
    ops.Reshape: Kernel(_ANY_TYPE),
    ops.Squeeze: Kernel(_ANY_TYPE, 8),
    ops.ExpandDims: Kernel(_ANY_TYPE),
    ops.Transpose: Kernel(_UP_TO_64_BITS, 8, 4),
    ops.Bitcast: Kernel("f16 f32 f64 i8 u8 i16 u16 i32 u32 i64 u64 bool c64 c128"),
    ops.BroadcastTo: Kernel(f"{_UP_TO_64_BITS} c128", portable_rank=8),
    ops.BroadcastArgs: Kernel("i32 i64"),
    ops.Fill: Kernel(f"{_UP_TO_64_BITS} str"),
    ops.Range: Kernel("f32 i32 i64"),
    # signal
    ops.FromComplex: Kernel("c64 c128"),
    ops.Rfft2D: Kernel("f32"),
    ops.AudioSpectrogram: Kernel("f32"),
    ops.Mfcc: Kernel("f32"),
    # slicing
    ops.Slice: Kernel(f"{_UP_TO_64_BITS} str", portable_rank=4),
    ops.StridedSlice: Kernel(f"{_UP_TO_64_BITS} str", portable_rank=4),
    ops.DynamicUpdateSlice: Kernel(f"{_UP_TO_64_BITS} c128", 8),
    # spatial
    ops.Pool: Kernel("f32 q8 qu8 q16"),
    ops.L2Pool2D: Kernel("f32"),
    ops.ResizeBilinear: Kernel("f32 q8 qu8 q16"),
    ops.ResizeNearestNeighbor: Kernel("f16 f32 i8 u8 i16 u16 i32 u32 bool q8 qu8 q16"),
    ops.BlockShuffle: Kernel("f32 i8 u8 i32 i64 q8 qu8"),
    ops.BatchShuffle: Kernel(_UP_TO_64_BITS, 4),
    # state
    ops.Multinomial: Kernel("f32"),
    # unary
    ops.Abs: Kernel("f32 i16 i32 q8 q16"),
    ops.Neg: Kernel("f16 f32 i8 i16 i32 i64"),
    ops.Sign: Kernel("f32 f64 i32"),
    ops.Square: Kernel("f32"),
    ops.Sqrt: Kernel("f32 q8 q16"),
    ops.Rsqrt: Kernel("f32 q8 q16"),
    ops.Exp: Kernel("f32 q8 q16"),
    ops.Log: Kernel("f32 q8 q16"),
    ops.Sin: Kernel("f16 f32"),
    ops.Cos: Kernel("f16 f32"),
    ops.Floor: Kernel("f16 f32"),
    ops.Ceil: Kernel("f32"),
    ops.Round: Kernel("f16 f32"),
    ops.LogicalNot: Kernel("bool"),
    ops.ZerosLike: Kernel("f32 i32 i64"),
    ops.Clamp: Kernel("f32 q8 qu8"),
    ops.Relu: Kernel("f32 q8 qu8 q16"),
    ops.Relu6: Kernel("f32 q8 qu8 q16"),
    ops.LeakyRelu: Kernel("f32 q8 qu8 q16"),
    ops.Elu: Kernel("f32 q8"),
    ops.Logistic: Kernel("f16 f32 q8 qu8 q16"),
    ops.Tanh: Kernel("f16 f32 q8 qu8 q16"),
    ops.HardSwish: Kernel("f32 q8 qu8"),
    ops.Gelu: Kernel("f16 f32 q8 qu8 q16"),
    ops.Cast: Kernel("f16 f32 f64 i8 u8 i16 u16 i32 u32 i64 bool c64"),
}


@cache
def kernel_for(kind: type) -> Kernel | None:
    """The kernel of an op class. None if it has no builtin, or one that no type limits."""
    return next((_KERNELS[base] for base in kind.__mro__ if base in _KERNELS), None)


def kernel_of(op: Op) -> Kernel | None:
    """The kernel of the op's class."""
    kind: type = type(op)
    return kernel_for(kind)


def runs(kind: type, type: TensorType) -> bool:
    """Whether the class has a kernel that takes a main operand of this type."""
    kernel = kernel_for(kind)
    return kernel is not None and kernel.runs(type)


def lacking_dtype(op: Op) -> DType | None:
    """The type that keeps the op's kernel from running it, if one does."""
    if (kernel := kernel_of(op)) is None or type(op) is ops.Bitcast:
        return None
    if type(op) is ops.Cast:
        return next((d for d in (op.x.dtype, op.out_data_type) if d in _NEVER_CAST), None)
    return None if kernel.runs(op.data.type) or _takes_packed_rows(op) else op.data.dtype


def _takes_packed_rows(op: Op) -> bool:
    """Whether it looks up 4-bit weights. The kernels misread a row that ends inside a byte."""
    if not isinstance(op, ops.EmbeddingLookup | ops.Gather) or op.x.dtype is not DType.INT4:
        return False
    table, takes_rows = op.x.constant, isinstance(op, ops.EmbeddingLookup) or op.axis == 0
    is_matrix = table is not None and len(table.shape) == 2 and table.shape[1] % 2 == 0
    return is_matrix and takes_rows and op.x.type.quantization is not None


def working_rank(op: Op) -> int:
    """The rank that a kernel's limit applies to."""
    return max(rank_of(op.data), rank_of(op.output))


def broadcast_rank(op: Op) -> int:
    """The highest rank among an op's tensors, or 0 if its kernel can take them as flat."""
    shapes = {value.type.shape for value in op.operands}
    if len(shapes) == 1 and isinstance(op, ops.Binary) and not isinstance(op, ops.Prelu):
        return 0
    return max(len(shape or ()) for shape in (*shapes, op.output.type.shape))


def exceeded_limit(op: Op) -> str | None:
    """Which limit of its kernel the op is beyond, if any."""
    if (kernel := kernel_of(op)) is None:
        return None
    if (dtype := lacking_dtype(op)) is not None:
        quantized = "quantized " if op.data.type.quantization else ""
        # An op that comes after an unknown one has an unknown type too.
        return None if dtype is DType.UNKNOWN else f"no kernel runs it on {quantized}{dtype}"
    if kernel.max_rank and (rank := working_rank(op)) > kernel.max_rank:
        return f"no kernel runs it at rank {rank}"
    if isinstance(op, ops.Rfft2D) and any(n & (n - 1) for n in op.lengths.ints or ()):
        return f"the kernel's lengths are powers of two, not {op.lengths.ints}"
    return None


def type_name(value: Value) -> str:
    """The type of its elements, as messages call it."""
    return f"quantized {value.dtype}" if value.type.quantization else str(value.dtype)
