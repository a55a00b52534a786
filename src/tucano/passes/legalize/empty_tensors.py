"""Gives a row of zeros to the kernels that fail on a tensor that is empty at run time."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from tucano import ops
from tucano.ir import Graph, Model, Op, Symbol, Value
from tucano.ops import Builder
from tucano.passes.legalize.open_sizes import OpenSizes
from tucano.rewrite.operands import with_operands
from tucano.targets.kernel_faults import Kernels
from tucano.targets.litert import LiteRT
from tucano.targets.xnnpack import Xnnpack


def pad_empty_tensors(model: Model, target: LiteRT) -> bool:
    """Returns whether any tensor needed it."""
    sizes = OpenSizes(model)
    if not sizes.found and not sizes.fed:
        return False
    changed = False
    for graph in model.graphs():
        changed |= _RowPadder(graph, sizes, target).add()
    return changed


class _RowPadder:
    def __init__(self, graph: Graph, sizes: OpenSizes, target: LiteRT) -> None:
        self._graph, self._sizes, self._b = graph, sizes, Builder(graph)
        self._target = target
        # For a batch, its twin that is never empty, and a tensor whose first size is the true one.
        # A run of layers thus takes one PAD and one SLICE.
        self._twins: dict[Value, tuple[Value, Value]] = {}

    def add(self) -> bool:
        changed = False
        with self._b as b:
            for op in self._graph:
                b.move_before(op)
                b.stand_in_for(op)
                if result := self._replacement(op):
                    op.output.replace_uses(result)
                    changed = True
        if changed:
            self._graph.remove_dead_ops()
        return changed

    def _replacement(self, op: Op) -> Value | None:
        if any(x.type.shape is None for x in (*op.operands, *op.outputs)):
            return None
        finds = self._target.any_engine_finds
        if isinstance(op, ops.BatchMatMul) and finds(Xnnpack.empty_matrices, op):
            return self._product(op)
        if isinstance(op, ops.ReverseSequence) and finds(Kernels.no_sequences, op):
            return self._reversal(op)
        if finds(Xnnpack.empty_batch, op) and op.data.shape[0] in self._sizes.found:
            return self._layer(op)
        if self._twins and (op.elementwise or isinstance(op, ops.Concatenation)):
            return self._between_layers(op)
        return None

    def _product(self, op: ops.BatchMatMul) -> Value | None:
        x, y, rank = op.x, op.y, op.output.rank
        rows, inner = (x.rank - 1, x.rank - 2) if op.adj_x else (x.rank - 2, x.rank - 1)
        depth, columns = (y.rank - 1, y.rank - 2) if op.adj_y else (y.rank - 2, y.rank - 1)
        doubtful = self._sizes.may_be_zero
        x_axes, y_axes, true = [], [], {}
        summed = x.shape[inner], y.shape[depth]
        if any(map(doubtful, summed)) and all(isinstance(size, Symbol) for size in summed):
            x_axes, y_axes = [inner], [depth]
        if doubtful(x.shape[rows]):
            x_axes.append(rows)
            true[rank - 2] = x, rows
        if doubtful(y.shape[columns]):
            y_axes.append(columns)
            true[rank - 1] = y, columns
        if not x_axes and not y_axes:
            return None
        padded = {0: self._padded(x, x_axes), 1: self._padded(y, y_axes)}
        return self._cropped(op, self._run(op, padded, true), true)

    def _reversal(self, op: ops.ReverseSequence) -> Value | None:
        axis = op.batch_dim % op.x.rank
        if op.x.shape[axis] not in self._sizes.found:
            return None
        padded = {0: self._padded(op.x, [axis]), 1: self._padded(op.lengths, [0])}
        return self._cropped(op, self._run(op, padded, [axis]), {axis: (op.x, axis)})

    def _layer(self, op: Op) -> Value:
        x = op.data
        if x not in self._twins:
            self._twins[x] = self._padded(x, [0]), x
        twin, origin = self._twins[x]
        padded = {op.operand_names.index("x"): twin}
        if isinstance(op, ops.TransposedConvolution):
            padded[0] = self._b.maximum(op.output_shape, 1)
        return self._batch(op, padded, origin)

    def _between_layers(self, op: Op) -> Value | None:
        """Integers are left out, since they may not be divided by the zeros of the padding."""
        y = op.output
        if self._twins.keys().isdisjoint(op.inputs) or not (y.dtype.is_float or op.is_quantized):
            return None
        batches = {i: x for i, x in enumerate(op.operands) if x.rank == y.rank and x.shape[0] != 1}
        if not batches or not all(
            x in self._twins and x.shape[0] == y.shape[0] for x in batches.values()
        ):
            return None
        origin = self._twins[batches[min(batches)]][1]
        return self._batch(op, {i: self._twins[x][0] for i, x in batches.items()}, origin)

    def _batch(self, op: Op, padded: Mapping[int, Value], origin: Value) -> Value:
        twin = self._run(op, padded, [0])
        result = self._cropped(op, twin, {0: (origin, 0)})
        self._twins[result] = twin, origin
        return result

    def _padded(self, x: Value, axes: Collection[int]) -> Value:
        b = self._b
        lacking = {
            axis: b.add(ops.Sub(b.scalar(1), b.scalar(b.dim(x, axis)), ops.Activation.RELU))
            for axis in axes
        }
        return b.pad(x, [(0, lacking.get(axis, 0)) for axis in range(x.rank)])

    def _run(self, op: Op, padded: Mapping[int, Value], grown: Collection[int]) -> Value:
        shape = [Symbol() if axis in grown else size for axis, size in enumerate(op.output.shape)]
        return self._b.add(with_operands(op, padded), op.output.type.with_shape(shape))

    def _cropped(self, op: Op, y: Value, true: Mapping[int, tuple[Value, int]]) -> Value:
        """`true` names, for each axis that grew, the axis of a tensor that has its true size."""
        b = self._b
        if not true:
            return y
        sizes = [b.dim(*true[axis]) if axis in true else -1 for axis in range(y.rank)]
        return b.add(ops.Slice(y, b.vector([0] * y.rank), b.vector(sizes)), op.output.type)
