"""The ops that are one TensorFlow node, once the rules have run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.formats.tensorflow.equivalents import DIRECT, REDUCTIONS
from tucano.ir import Op, Value, constant


class Call(NamedTuple):
    """`attributes` lacks those that the types of the inputs and results imply."""

    op: str
    inputs: Sequence[Value]
    attributes: dict[str, Any]


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


_SEEDS = _same("seed", "seed2")
_RESIZE, _BLOCK = _same("align_corners", "half_pixel_centers"), _same("block_size")
_SPLIT = {"num_split": "num_splits"}

# Importing these takes more than the table of direct lowerings, but exporting them does not.
_SAME_NAME = (
    ops.AddN, ops.ArgMax, ops.ArgMin, ops.Bitcast, ops.Cast, ops.Equal, ops.ExpandDims,
    ops.GatherNd, ops.MatrixDiag, ops.MatrixSetDiag, ops.NotEqual, ops.Rank, ops.Reshape, ops.Round,
    ops.ScatterNd, ops.SegmentSum, ops.Select, ops.SquaredDifference, ops.Transpose, ops.Unique,
    ops.ZerosLike,
)  # fmt: skip

# The node's op, and for each of its attributes the field that holds it. Operands keep their order.
_TABLE: dict[type[Op], tuple[str, dict[str, str]]] = {
    **{kind: (name, {}) for name, kind in DIRECT.items()},
    **{kind: (name, _same("keep_dims")) for name, kind in REDUCTIONS.items()},
    **{kind: (kind.__name__, {}) for kind in _SAME_NAME},
    ops.AssignVariable: ("AssignVariableOp", {}),
    ops.AudioSpectrogram: ("AudioSpectrogram", _same(*ops.AudioSpectrogram.attribute_names)),
    ops.BatchMatMul: ("BatchMatMulV2", _same("adj_x", "adj_y")),
    ops.BatchToSpace: ("BatchToSpaceND", {}),
    ops.Bucketize: ("Bucketize", _same("boundaries")),
    ops.Cumsum: ("Cumsum", _same("exclusive", "reverse")),
    ops.DepthToSpace: ("DepthToSpace", _BLOCK),
    ops.HashtableFind: ("LookupTableFindV2", {}),
    ops.HashtableImport: ("LookupTableImportV2", {}),
    ops.LeakyRelu: ("LeakyRelu", _same("alpha")),
    ops.LocalResponseNormalization: (
        "LRN",
        {"depth_radius": "radius", **_same("bias", "alpha", "beta")},
    ),
    ops.Mfcc: ("Mfcc", _same(*ops.Mfcc.attribute_names)),
    ops.Multinomial: ("Multinomial", _SEEDS),
    ops.OneHot: ("OneHot", _same("axis")),
    ops.Pack: ("Pack", _same("axis")),
    ops.RandomStandardNormal: ("RandomStandardNormal", _SEEDS),
    ops.RandomUniform: ("RandomUniform", _SEEDS),
    ops.ReadVariable: ("ReadVariableOp", {}),
    ops.ResizeBilinear: ("ResizeBilinear", _RESIZE),
    ops.ResizeNearestNeighbor: ("ResizeNearestNeighbor", _RESIZE),
    ops.ReverseSequence: ("ReverseSequence", _same("seq_dim", "batch_dim")),
    ops.ShapeOf: ("Shape", {}),
    ops.SpaceToBatch: ("SpaceToBatchND", {}),
    ops.SpaceToDepth: ("SpaceToDepth", _BLOCK),
    ops.Split: ("Split", _SPLIT),
    ops.SplitV: ("SplitV", _SPLIT),
    ops.Squeeze: ("Squeeze", _same("squeeze_dims")),
    ops.StableHloAnd: ("BitwiseAnd", {}),
    ops.StableHloShiftLeft: ("LeftShift", {}),
    ops.TopK: ("TopKV2", {}),
    ops.Unpack: ("Unpack", _same("num", "axis")),
}


def as_call(op: Op) -> Call:
    match op:
        case ops.TfOp():
            return Call(op.op, op.operands, op.attrs)
        case ops.Div() if not op.x.dtype.is_integer:
            return Call("RealDiv", op.operands, {})
        case ops.Concatenation():
            return Call("ConcatV2", [*op.xs, constant(op.axis)], {})
        case ops.Gather():
            return Call(
                "GatherV2", [*op.operands, constant(op.axis)], {"batch_dims": op.batch_dims}
            )
        case ops.MirrorPad():
            return Call("MirrorPad", op.operands, {"mode": op.mode.name})
        case ops.SparseToDense():  # the kernel takes indices in any order
            return Call("SparseToDense", op.operands, {"validate_indices": False})
        case ops.MaxPool2D() | ops.AveragePool2D():
            window = {
                "ksize": [1, op.filter_height, op.filter_width, 1],
                "strides": [1, op.stride_h, op.stride_w, 1],
                "padding": op.padding.name,
            }
            return Call("MaxPool" if isinstance(op, ops.MaxPool2D) else "AvgPool", [op.x], window)
    if (row := _TABLE.get(type(op))) is not None:
        return Call(row[0], op.operands, {key: getattr(op, field) for key, field in row[1].items()})
    cause = f"{op.name} has no equivalent among TensorFlow's ops"
    raise UnsupportedError(cause, "Cut the model before it with --output.", node=op.label)
