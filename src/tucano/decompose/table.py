"""The table of decompositions, and the decorator that enters one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias, TypeVar, overload

from tucano import ops
from tucano.ir import Op, Value
from tucano.ops import Builder
from tucano.ops.opaque import OpaqueBuiltin
from tucano.rewrite.rule import annotated_classes

Results: TypeAlias = Value | Sequence[Value] | None
F = TypeVar("F", bound=Callable[[Builder, Any], Results])

# The classes that each module has decompositions for, so that it loads only when an op needs it.
# An op's decompositions are tried in this order, and then in the order of their module.
INDEX: dict[str, tuple[type[Op], ...]] = {
    "operands": (
        ops.ArgReduction, ops.Binary, ops.Cumsum, ops.Fill, ops.HashtableFind, ops.If, ops.Mfcc,
        ops.Multinomial, ops.OneHot, ops.PadV2, ops.Range, ops.Reshape, ops.SelectV2,
        ops.SparseToDense, ops.Split, ops.SplitV, ops.TopK, ops.UnsortedSegment,
    ),
    "activations": (
        ops.Arithmetic, ops.Clamp, ops.Gelu, ops.HardSwish, ops.L2Normalization, ops.Pool,
        ops.Prelu, ops.Relu6, ops.Softmax,
    ),
    "arithmetic": (
        ops.Abs, ops.AddN, ops.Bucketize, ops.Cast, ops.FloorDiv, ops.FloorMod, ops.Neg, ops.OneHot,
        ops.Pow, ops.Sign, ops.Where,
    ),
    "bits": (ops.Bitcast, ops.BitwiseXor, ops.RightShift),
    "control_flow": (OpaqueBuiltin, ops.StableHloComposite),
    "detection": (ops.Suppression,),
    "fake_quant": (ops.FakeQuant,),
    "indexing": (
        ops.DynamicUpdateSlice, ops.EmbeddingLookup, ops.EmbeddingLookupSparse, ops.Gather,
        ops.StridedSlice,
    ),
    "integers": (ops.Arithmetic, ops.Pow),
    "layers": (
        ops.Affine, ops.BatchMatMul, ops.Conv2D, ops.Conv3D, ops.Conv3DTranspose,
        ops.DepthwiseConv2D, ops.FullyConnected, ops.TransposeConv,
    ),
    "mediapipe": (ops.MediaPipeOp,),
    "movement": (
        ops.BlockShuffle, ops.BroadcastArgs, ops.BroadcastTo, ops.Concatenation, ops.ExpandDims,
        ops.Fill, ops.Gather, ops.GatherNd, ops.MirrorPad, ops.Pad, ops.Padder, ops.Reverse,
        ops.Tile, ops.Transpose,
    ),
    "recurrent": (ops.Lstm, ops.LstmBase, ops.RnnBase, ops.SequenceLstm, ops.Svdf),
    "reductions": (
        ops.Cumsum, ops.ReduceAll, ops.ReduceAny, ops.ReduceProd, ops.Reduction,
        ops.UnsortedSegment, ops.UnsortedSegmentMax,
    ),
    "selection": (ops.Select, ops.SelectV2),
    "spatial": (
        ops.BatchShuffle, ops.BlockShuffle, ops.L2Pool2D, ops.ResizeNearestNeighbor,
        ops.SpaceToBatch,
    ),
    "special_functions": (ops.Erf, ops.Erfc, ops.Softplus),
    "stablehlo": (
        ops.Dilate, ops.ReduceWindow, ops.StableHloElementwise, ops.StableHloGather,
        ops.StableHloPad, ops.StableHloReduceWindow, ops.StableHloRngBitGenerator,
        ops.StableHloScatter,
    ),
}  # fmt: skip
CLASSES = tuple({kind for classes in INDEX.values() for kind in classes})


class Decomposition(NamedTuple):
    """An entry of the table. `decomposition` describes the fields."""

    function: Callable[[Builder, Any], Results]
    classes: tuple[type[Op], ...]
    needs: Sequence[type[Op]]
    quantized: bool
    last_resort: bool


_by_module: defaultdict[str, list[Decomposition]] = defaultdict(list)


@overload
def decomposition(function: F, /) -> F: ...
@overload
def decomposition(
    *,
    of: Iterable[type[Op]] = (),
    needs: Sequence[type[Op]] = (),
    quantized: bool = False,
    last_resort: bool = False,
) -> Callable[[F], F]: ...
def decomposition(
    function: F | None = None,
    /,
    *,
    of: Iterable[type[Op]] = (),
    needs: Sequence[type[Op]] = (),
    quantized: bool = False,
    last_resort: bool = False,
) -> Any:
    """Enter a function that builds an op's results from other ops, or from a plainer form of it.

    It is for the classes that its second parameter is annotated with, or for those in `of`, and
    returns None for an op that it would not get right. It sees an op with a quantized operand or
    result only if `quantized` is set.

    It serves only a target that has the classes which it `needs`; any other op that it builds may
    be decomposed in turn. A `last_resort` is dear: for a target that has the op and objects only
    to this use of it, a change of type or rank is tried first.
    """
    if function is None:
        return partial(
            decomposition, of=of, needs=needs, quantized=quantized, last_resort=last_resort
        )
    classes = tuple(of) or annotated_classes(function)
    entry = Decomposition(function, classes, needs, quantized, last_resort)
    _by_module[function.__module__].append(entry)
    return function


def entries_in(module: str) -> list[Decomposition]:
    """The decompositions of one of this package's modules, which is loaded for it."""
    return _by_module[import_module(f"{__package__}.{module}").__name__]


def decompositions_of(op: Op) -> list[Decomposition]:
    """Those that may apply to it, the preferred one first."""
    kind: type = type(op)
    return [entry for entry in _entries_for(kind) if entry.quantized or not op.is_quantized]


@cache
def _entries_for(kind: type) -> list[Decomposition]:
    modules = [module for module, classes in INDEX.items() if issubclass(kind, classes)]
    entries = [entry for module in modules for entry in entries_in(module)]
    return [entry for entry in entries if issubclass(kind, entry.classes)]
