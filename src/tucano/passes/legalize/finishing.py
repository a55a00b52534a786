"""The last changes, which folding and the optimizer would undo."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Graph, Model, Note, Op, SplatTensor, Symbol, Value
from tucano.ops import Builder
from tucano.passes.legalize.control import repair_control_flow

_LARGEST_STORED_SPLAT = 1 << 18
# Kernels, or XNNPACK, want the operands of these to be constants.
_WEIGHTED = ops.Affine, ops.Cell, ops.Prelu, ops.Recoding, ops.Foreign


def finish(model: Model, *, fills: bool) -> bool:
    changed = False
    for graph in model.graphs():
        filled: dict[Value, Value] = {}
        for op in (*graph, graph.end):
            if isinstance(op, ops.If | ops.While | ops.StableHloComposite):
                changed |= repair_control_flow(op)
            for position, x in enumerate(op.inputs if fills else ()):
                if x and type(x.constant) is SplatTensor and _is_worth_filling(x, op):
                    filled[x] = filled.get(x) or _fill(graph, x.constant, op)
                    op.set_input(position, filled[x])
                    changed = True
    return changed


def _is_worth_filling(x: Value, user: Op) -> bool:
    large = x.constant is not None and x.constant.nbytes > _LARGEST_STORED_SPLAT
    fillable = not x.type.quantization and ops.Fill.kernel.runs(x.type)
    return large and fillable and not isinstance(user, _WEIGHTED)


def _fill(graph: Graph, splat: SplatTensor, user: Op) -> Value:
    b = Builder(graph)
    b.move_before(user)
    b.origins = user.origins
    fill = ops.Fill(b.vector(splat.shape), b.constant(splat.element, splat.dtype))
    return b.add(fill, folding=False)


def settle_input_ranks(model: Model) -> None:
    """A .tflite stores an input of unknown rank as a scalar, unless a user shows its rank."""
    for signature in model.signatures:
        for x, key in zip(signature.graph.inputs, signature.input_keys, strict=True):
            if x.type.shape is not None:
                continue
            ranks = (_demanded_rank(user) for user in x.users if user.kernel and user.data is x)
            if rank := next(filter(None, ranks), None):
                x.type = x.type.with_shape(Symbol() for _ in range(rank))
                continue
            message = (
                f"the input {key!r} has an unknown rank, so it is stored as a scalar that must be "
                f"resized before each run; --input {key}=SHAPE avoids that"
            )
            if (note := Note("warning", message)) not in model.notes:
                model.notes.append(note)


def _demanded_rank(op: Op) -> int | None:
    keeps_rank = (
        ops.Convolution, ops.Pool, ops.Resize, ops.BlockShuffle, ops.Transpose, ops.Padder,
        ops.Slice, ops.Tile, ops.Concatenation,
    )  # fmt: skip
    return len(op.output.type.shape or ()) if isinstance(op, keeps_rank) else None
