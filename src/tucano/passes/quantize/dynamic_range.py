"""Stores weights as integers for hybrid kernels, which quantize the activations as they run."""

from __future__ import annotations

from collections.abc import Container, Mapping
from functools import cache, partial

from tucano import ops
from tucano.files import progress
from tucano.ir import DType, Model, Note, Op, Value
from tucano.ir.traits import Weighted
from tucano.passes.quantize.channel_scales import ChannelScales
from tucano.passes.quantize.layer_noise import Rounding, evenly_weighted_db
from tucano.passes.quantize.operands import FEWEST_WEIGHTS, dequantized, float_constants
from tucano.passes.quantize.parameters import symmetric_weights
from tucano.passes.quantize.plan import Precision
from tucano.passes.quantize.tables import look_up_in, table_of
from tucano.targets.litert import LiteRT

# Their scales are applied in float, so all that they must not be is zero.
_LEAST_PEAK = 1e-24
# Weights whose hybrid kernel is slow stay float while that adds no more than this share to all.
_FLOAT_ALLOWANCE = 0.06
# A table that one scale leaves this far above its noise saves the 12 bytes of one for each row.
_AMPLE_TABLE_DB = 28.0


class DynamicRange:
    """Gives these ops 8 bits, if their weights are still floats.

    Where the target has no hybrid kernel worth using, the weights are expanded on loading.
    """

    def __init__(
        self, model: Model, precisions: Mapping[Op, Precision], target: LiteRT, tied: Container[Op]
    ) -> None:
        """The `tied` layers keep their weights' values, since a lookup is to read them too."""
        self._model, self._precisions, self._target, self._tied = model, precisions, target, tied
        self._int8 = cache(partial(symmetric_weights, least_peak=_LEAST_PEAK))
        self._channel_scales = ChannelScales()
        self._replaced: dict[Value, Value] = {}

    def apply(self) -> dict[Value, Value]:
        """Returns the new value for each result that was replaced."""
        sizes = {
            op: sum(value.constant.size for value in op.operands if value.constant)
            for op in self._precisions
            if not op.is_quantized
        }
        large = [op for op, size in sizes.items() if size >= FEWEST_WEIGHTS]
        slow = {op for op in sizes if self._target.is_slow_as_hybrid(type(op))}
        extra_bytes = 3 * sum(sizes[op] for op in slow)
        if extra_bytes <= _FLOAT_ALLOWANCE * sum(sizes.values()):
            large = [op for op in large if op not in slow]
        for op in progress(large, "quantizing"):
            self._quantize(op)
        return self._replaced

    def _quantize(self, op: Op) -> None:
        trait = op.quantization
        large = dict(float_constants(op, FEWEST_WEIGHTS))
        if isinstance(op, ops.Gather) and (table := table_of(op)) and _needs_row_scales(table):
            if rows := look_up_in(op, self._int8(table, 0), self._target):
                self._replaced[op.output] = rows
        elif isinstance(op, ops.Gather | ops.GatherNd) and 0 in large:
            self._quantize_table(op)
        elif isinstance(op, ops.LstmBase | ops.RnnBase) and large:
            self._quantize_cell(op, set(large))
        elif isinstance(trait, Weighted):
            position = op.operand_names.index(trait.weights)
            if position in large:
                self._quantize_weights(op, trait, position)
        elif isinstance(op, ops.Conv3D | ops.Conv3DTranspose) and 1 in large:
            op.set_input(1, dequantized(self._int8(op.weights, op.layout.output_axis), op))

    def _quantize_weights(self, op: Op, trait: Weighted, position: int) -> None:
        precision, target = self._precisions[op], self._target
        is_hybrid = has_hybrid_kernel(op, precision, target)
        # A release whose DEQUANTIZE has only one scale gets the others from a fallback.
        per_channel = precision.per_channel and trait.axis is not None
        if per_channel and is_hybrid and not precision.has_per_channel(op, target):
            per_channel = False
            message = f"the target has one scale for all the weights of a hybrid {op.name}"
            self._model.notes.append(Note("warning", f"{message}; accuracy may drop", op.label))
        if not per_channel and isinstance(op, ops.Affine) and op not in self._tied:
            steps = self._channel_scales.separate(op)
            self._replaced[op.output] = steps[-1].output
            op = steps[0]
        stored = self._int8(op.operand(trait.weights), trait.axis if per_channel else None)
        op.set_input(position, stored if is_hybrid else dequantized(stored, op))
        if is_hybrid and isinstance(op, ops.FullyConnected | ops.BatchMatMul):
            op.asymmetric_quantize_inputs = True

    def _quantize_table(self, op: ops.Gather | ops.GatherNd) -> None:
        """Only the rows that are looked up are expanded."""
        assert op.graph is not None
        table = self._int8(op.x, None)
        lookup = op.replaced(x=table)
        lookup.origins = op.origins
        op.graph.insert(lookup, [table.type.with_shape(op.output.type.shape)], op)
        rows = self._replaced[op.output] = dequantized(lookup.output, op)
        rows.name = op.output.name
        op.output.replace_uses(rows)
        op.graph.erase(op)

    def _quantize_cell(self, op: ops.LstmBase | ops.RnnBase, large: set[int]) -> None:
        """A hybrid kernel wants all its matrices in int8, or none. Errors add up over the steps."""
        if form := self._target.miscomputes_hybrid(op):
            message = f"a {form} {op.name} stays in float: its hybrid kernel is wrong"
            self._model.notes.append(Note("notice", message, op.label))
            return
        matrices = {
            i: v for i, v in enumerate(op.inputs) if i and v and v.rank == 2 and v not in op.states
        }
        if op.states and self._target.runs_hybrid(op) and large >= matrices.keys():
            for position, value in matrices.items():
                op.set_input(position, self._int8(value, None))
            op.asymmetric_quantize_inputs = True


def has_hybrid_kernel(op: Op, precision: Precision, target: LiteRT) -> bool:
    """Whether the op is to read its integer weights as they are stored."""
    is_fast = not target.is_slow_as_hybrid(type(op))
    return precision.quantizes_as_it_runs and target.runs_hybrid(op) and is_fast


def _needs_row_scales(table: Value) -> bool:
    array = table.array
    assert array is not None
    shared, own = (Rounding(DType.INT8, per_channel=each) for each in (False, True))
    ratio = evenly_weighted_db(array, shared)
    return ratio < _AMPLE_TABLE_DB and evenly_weighted_db(array, own) > ratio + 3
