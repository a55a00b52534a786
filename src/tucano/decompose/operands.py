"""The same op, on operands in their strictest form."""

from __future__ import annotations

from tucano import ops
from tucano.decompose.table import decomposition
from tucano.ir import Op, Value
from tucano.ops import Builder

_SCALARS: dict[type[Op], tuple[str, ...]] = {
    ops.ArgReduction: ("axis",),
    ops.Cumsum: ("axis",),
    ops.Fill: ("x",),
    ops.HashtableFind: ("default",),
    ops.If: ("condition",),
    ops.Mfcc: ("sample_rate",),
    ops.Multinomial: ("count",),
    ops.OneHot: ("depth", "x", "off"),
    ops.PadV2: ("filler",),
    ops.Range: ("start", "limit", "delta"),
    ops.SparseToDense: ("default",),
    ops.Split: ("axis",),
    ops.SplitV: ("axis",),
    ops.TopK: ("k",),
    ops.UnsortedSegment: ("count",),
}


def loose_scalars(op: Op) -> dict[str, Value]:
    """By name, the operands that stand for one number and have another shape."""
    operands = dict(zip(op.operand_names, op.inputs, strict=False))
    names = next((names for kind, names in _SCALARS.items() if isinstance(op, kind)), ())
    return {name: x for name in names if (x := operands[name]) and x.type.shape != ()}


@decomposition(of=_SCALARS)
def scalar_operands(b: Builder, op: Op) -> list[Value] | None:
    if not (changes := {name: b.reshape(x, []) for name, x in loose_scalars(op).items()}):
        return None
    return b.add_all(op.replaced(**changes), [y.type for y in op.outputs])


@decomposition
def vector_shape(b: Builder, op: ops.Reshape) -> Value | None:
    if op.shape.type.shape is None or op.shape.rank == 1:
        return None
    return b.add(op.replaced(shape=b.reshape(op.shape, [-1])), op.output.type)


@decomposition(last_resort=True)
def tile_operands(b: Builder, op: ops.Binary | ops.SelectV2) -> Value | None:
    """So that none is broadcast."""
    if any(x.type.shape is None for x in op.operands):
        return None
    rank = op.output.rank
    operands = [b.expand_dims(x, *[0] * (rank - x.rank)) for x in op.operands]
    sizes = [
        next((b.dim(x, axis) for x in operands if x.shape[axis] != 1), 1) for axis in range(rank)
    ]
    tiled = [
        b.tile(x, [size if own == 1 else 1 for own, size in zip(x.shape, sizes, strict=True)])
        for x in operands
    ]
    return b.add(op.create(tiled, op.attributes), op.output.type)
