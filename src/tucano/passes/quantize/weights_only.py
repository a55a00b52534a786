"""Dynamic range, and the steps that it shares with float16: both leave activations in float."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.files import progress
from tucano.ir import DerivedTensor, DType, Graph, Model, Note, Op, Value, constant
from tucano.ir.traits import Weighted
from tucano.passes.quantize.channel_scales import ChannelScales
from tucano.passes.quantize.parameters import symmetric_weights
from tucano.passes.quantize.settings import Settings
from tucano.targets.litert import LiteRT

# Smaller weights save less than their scales, or the op that expands them, would cost.
_FEWEST_FOR_INT8 = 1024
# Their scales are applied in float, so all that they must not be is zero.
_LEAST_PEAK = 1e-24
# Depthwise weights stay float while that adds no more than this share to the weights.
_DEPTHWISE_ALLOWANCE = 0.06


def float_constants(op: Op, fewest: int) -> Iterator[tuple[int, Value]]:
    for position, value in enumerate(op.inputs):
        if (
            value
            and value.constant
            and value.dtype is DType.FLOAT32
            and value.constant.size >= fewest
        ):
            yield position, value


def dequantized(graph: Graph, stored: Value, before: Op) -> Value:
    op = ops.Dequantize(stored)
    op.origins = before.origins
    graph.insert(op, [op.infer()], before)
    return op.output


def fold_fake_quant(model: Model) -> None:
    """Weights that were trained on a grid are stored as they were used."""
    for op in model.ops():
        if isinstance(op, ops.FakeQuant) and op.x.constant and op.graph:
            tensor = DerivedTensor(op.x.dtype, op.x.constant.shape, op.evaluate, [op.x.constant])
            op.output.replace_uses(constant(tensor, name=op.x.name))
            op.graph.erase(op)


class DynamicRange:
    """int8 weights for hybrid kernels, which quantize the activations as they run."""

    def __init__(self, model: Model, settings: Settings, target: LiteRT) -> None:
        if target.has_static_arena:
            raise UnsupportedError("Micro has no hybrid kernels", "Use --quantize int8.")
        self._model, self._settings, self._target = model, settings, target
        self._int8 = cache(partial(symmetric_weights, least_peak=_LEAST_PEAK))
        self._channel_scales = ChannelScales()

    def apply(self) -> None:
        fold_fake_quant(self._model)
        kept = self._settings.kept_in_float(self._model)
        todo = [op for op in self._model.ops() if op not in kept and not op.is_quantized]
        sizes = {op: sum(v.constant.size for v in op.operands if v.constant) for op in todo}
        depthwise = sum(size for op, size in sizes.items() if isinstance(op, ops.DepthwiseConv2D))
        self._store_depthwise = 3 * depthwise > _DEPTHWISE_ALLOWANCE * sum(sizes.values())
        for op in progress([op for op in todo if sizes[op] >= _FEWEST_FOR_INT8], "quantizing"):
            self._quantize(op)

    def _quantize(self, op: Op) -> None:
        trait, graph = op.quantization, op.graph
        assert graph is not None
        large = dict(float_constants(op, _FEWEST_FOR_INT8))
        if isinstance(op, ops.Gather | ops.GatherNd) and 0 in large:
            self._quantize_table(op, graph)
        elif isinstance(op, ops.LstmBase | ops.RnnBase) and large:
            self._quantize_cell(op, set(large))
        elif isinstance(trait, Weighted):
            position = op.operand_names.index(trait.weights)
            if position in large:
                self._quantize_weights(op, graph, position, trait.axis)
        elif isinstance(op, ops.Conv3D | ops.Conv3DTranspose) and 1 in large:
            op.set_input(1, dequantized(graph, self._int8(op.weights, op.layout.output_axis), op))

    def _has_hybrid(self, op: Op) -> bool:
        return self._target.has_hybrid(type(op))

    def _quantize_weights(self, op: Op, graph: Graph, position: int, axis: int | None) -> None:
        # XNNPACK takes no hybrid depthwise op, and the fallback is several times slower than float.
        slow = isinstance(op, ops.DepthwiseConv2D)
        if slow and not self._store_depthwise:
            return
        grouped = isinstance(op, ops.Affine) and op.is_grouped
        hybrid = not slow and self._has_hybrid(op) and not grouped
        # A release whose DEQUANTIZE has only one scale gets the others from a fallback.
        per_channel = self._settings.per_channel and axis is not None
        if (
            per_channel
            and hybrid
            and not self._settings.has_per_channel(self._target, op, hybrid=True)
        ):
            per_channel = False
            message = f"the target has one scale for all the weights of a hybrid {op.name}"
            self._model.notes.append(Note("warning", f"{message}; accuracy may drop", op.label))
        if not per_channel and isinstance(op, ops.Affine):
            op = self._channel_scales.separate(op)
        weights = op.inputs[position]
        assert weights is not None
        stored = self._int8(weights, axis if per_channel else None)
        op.set_input(position, stored if hybrid else dequantized(graph, stored, op))
        if hybrid and isinstance(op, ops.FullyConnected | ops.BatchMatMul):
            op.asymmetric_quantize_inputs = True

    def _quantize_table(self, op: ops.Gather | ops.GatherNd, graph: Graph) -> None:
        """Only the rows that are looked up are expanded."""
        table = self._int8(op.x, None)
        lookup = op.replaced(x=table)
        lookup.origins = op.origins
        graph.insert(lookup, [table.type.with_shape(op.output.type.shape)], op)
        rows = dequantized(graph, lookup.output, op)
        rows.name = op.output.name
        op.output.replace_uses(rows)
        graph.erase(op)

    def _quantize_cell(self, op: ops.LstmBase | ops.RnnBase, large: set[int]) -> None:
        """A hybrid kernel wants all its matrices in int8, or none. Errors add up over the steps."""
        matrices = {
            i: v for i, v in enumerate(op.inputs) if i and v and v.rank == 2 and v not in op.states
        }
        if isinstance(op, ops.BidirectionalSequenceRnn) and op.time_major:
            # That kernel runs the sequence once for each step, and never resets the state.
            message = f"a time-major {op.name} stays in float: its hybrid kernel is wrong"
            self._model.notes.append(Note("notice", message, op.label))
            return
        peepholes = isinstance(op, ops.LstmBase) and any(op.cell.peepholes)
        if op.states and not peepholes and self._has_hybrid(op) and large >= matrices.keys():
            for position, value in matrices.items():
                op.set_input(position, self._int8(value, None))
            op.asymmetric_quantize_inputs = True
