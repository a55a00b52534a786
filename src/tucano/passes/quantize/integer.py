"""Builds the integer model: each op on the tensors of its precision, with conversions between."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, partial
from itertools import zip_longest

from tucano import ops
from tucano.ir import DType, Graph, Model, Op, TensorType, Value
from tucano.ir.traits import FixedOutput, SameScale
from tucano.ops import Builder
from tucano.passes.quantize import comparisons, gates, layers, parameters, substitutes
from tucano.passes.quantize.channel_regions import input_channels
from tucano.passes.quantize.conversions import ConvertingCloner
from tucano.passes.quantize.norms import InverseDeviation, norm_of
from tucano.passes.quantize.operands import (
    entry_graphs,
    float_results,
    is_float32,
    stored,
    weights_of,
)
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.ranges import Ranges
from tucano.passes.quantize.rounding_bias import RoundingBias
from tucano.passes.quantize.state import CARRIERS, integer_state, state_type, variable_of
from tucano.passes.quantize.statistics import Statistics
from tucano.targets.litert import LiteRT


class IntegerBuilder(ConvertingCloner):
    """Ops with float activations are copied with float weights, whatever their precision."""

    def __init__(
        self,
        model: Model,
        plan: Plan,
        target: LiteRT,
        ranges: Mapping[DType, Ranges],
        cell_peaks: Mapping[Op, float],
        corrections: Mapping[Value, Statistics],
    ) -> None:
        """Biases are corrected for the layers whose inputs have statistics in `corrections`."""
        super().__init__(plan, target, ranges)
        self._model = model
        self._cell_peaks, self._corrections = cell_peaks, corrections
        first = next(iter(ranges.values()))
        self._gains, self._saturation = first.gains, first.saturation
        self._substitutes = substitutes.Substitutes(plan, target, first)
        self._rounding_bias = cache(partial(RoundingBias, statistics=corrections))
        self._entries, self._state_type = entry_graphs(model), state_type(plan)
        self._state = {v for values in integer_state(model, plan) for v in values if not stored(v)}
        self._reads = {
            variable_of(op): op.output for op in model.ops() if isinstance(op, ops.ReadVariable)
        }
        # The values outside that a subgraph's outputs become.
        self._partners: dict[Graph, list[Value]] = {}
        # The op of the float model that each computing op stands for.
        self.sources: dict[Op, Op] = {}

    def build(self) -> Model:
        """The new model, with none of the old one's notes."""
        model = self.clone_model(self._model)
        model.notes = []
        for graph in model.graphs():
            graph.remove_dead_ops()
        self.sources = {copy: op for copy, op in self.sources.items() if copy.graph}
        for copy in self.copies.values():
            if copy.producer and copy.producer.graph is None:
                copy.graph = None
        return model

    def _carried_type(self, value: Value) -> TensorType:
        return self._integer_type(value, self._state_type) if value in self._state else value.type

    def _io_type(self, value: Value, dtype: DType) -> TensorType:
        # A detector's classes and count must stay exact, and apps read them as floats.
        is_detected = isinstance(value.producer, ops.DetectionPostProcess)
        if is_detected or dtype.is_float or not is_float32(value):
            return value.type
        inner = next(other for other in self._ranges if other.bits == dtype.bits)
        quantization = parameters.recoded(self._quantization(value, inner), inner, dtype)
        return value.type.with_dtype(dtype, quantization)

    def fill(self, twin: Graph, graph: Graph) -> None:
        with Builder(twin) as b:
            self._add_inputs(b, graph)
            for op in graph:
                b.stand_in_for(op)
                self._copy_op(b, op)
            self._set_outputs(b, graph)

    def _add_inputs(self, b: Builder, graph: Graph) -> None:
        for value in graph.inputs:
            if graph in self._entries:
                type = self._io_type(value, self._plan.input_type)
            else:
                type = self._carried_type(value)
            self.copies[value] = b.graph.add_input(type, value.name)

    def _set_outputs(self, b: Builder, graph: Graph) -> None:
        if graph in self._entries:
            types = [self._io_type(value, self._plan.output_type) for value in graph.outputs]
        else:
            types = [self._carried_type(v) for v in self._partners.get(graph, graph.outputs)]
        outputs = [self._as(b, *pair) for pair in zip(graph.outputs, types, strict=True)]
        b.graph.set_outputs(outputs, graph.output_names)

    def _copy_op(self, b: Builder, op: Op) -> None:
        precision = self._plan[op]
        if isinstance(op, ops.FakeQuant) and stored(op.output):
            return  # each user stores it in its own type
        if isinstance(op, ops.ShapeOf | ops.Rank):
            self.clone_op(b.graph, op, [self.copy_of(stored(op.x) or op.x)])
        elif isinstance(op, CARRIERS):
            self._copy_carrier(b, op)
        elif isinstance(op, ops.FakeQuant) and precision.is_integer:
            type = self._integer_type(op.output, precision.activations)
            self.copies[op.output] = self._as(b, op.x, type)
        else:
            before = b.graph.end.previous
            if isinstance(op, ops.Comparison) and is_float32(op.x):
                self._copy_comparison(b, op, precision.activations)
            elif self._is_spelled_out(op):
                self._copy_gate(b, op, precision.activations)
            elif not precision.is_integer:
                self._copy_float(b, op)
            elif isinstance(op, ops.SequenceLstm):
                self._copy_lstm(b, op, precision.activations)
            else:
                self._copy_integer(b, op, self._plan.kernel_type(op, self._target))
            while (before := before.next) is not b.graph.end:
                is_own = before.origins == op.origins and not isinstance(before, ops.Recoding)
                if before.next is b.graph.end or (is_own and before.is_quantized):
                    self.sources[before] = op

    def _copy_float(self, b: Builder, op: Op) -> None:
        inputs = [self._as_it_was(b, value) for value in op.inputs]
        if isinstance(op, ops.Affine) and (op.x in self._gains or op.output in self._gains):
            scaled = layers.with_gains(op, self._gains.get(op.x), self._gains.get(op.output))
            inputs = [scaled.get(n, x) for n, x in zip(op.operand_names, inputs, strict=False)]
        self.clone_op(b.graph, op, inputs)

    def _is_spelled_out(self, op: Op) -> bool:
        if not gates.is_gate(op):
            return False
        dtype = self._plan[op].activations
        if op.data in self._gains or dtype.is_float:
            return op.data in self._gains
        if dtype is DType.INT16:
            return isinstance(op, ops.HardSwish)  # it has no such kernel
        return gates.splits_delegate(op, self._target) and self._ranges[dtype].is_measured(op.data)

    def _copy_gate(self, b: Builder, op: Op, dtype: DType) -> None:
        x, gains = op.data, self._gains.get(op.data)
        if dtype.is_integer:
            copy = self._as(b, x, self._integer_type(x, dtype))
            result = gates.on_integers(b, op, copy, gains, self._integer_type(op.output, dtype))
        else:
            result = gates.in_float(b, op, self._as(b, x, x.type), self._gains[x])
        result.name, self.copies[op.output] = op.output.name, result

    def _copy_carrier(self, b: Builder, op: Op) -> None:
        """What crosses into a subgraph or a variable gets the type of its partner there."""
        partners = op.subgraphs[0].inputs if op.graph_names else []
        if isinstance(op, ops.AssignVariable):
            partners = [self._reads.get(variable_of(op), op.x)]
        own = len(op.operands) - len(partners)
        wanted = [value.type for value in op.operands[:own]]
        wanted += map(self._carried_type, partners)
        inputs = [self._as(b, *pair) for pair in zip(op.operands, wanted, strict=True)]
        for graph in [op.body_subgraph] if isinstance(op, ops.While) else op.subgraphs:
            self._partners[graph] = list(op.outputs)
        types = [self._carried_type(value) for value in op.outputs]
        changes = {"type": types[0]} if isinstance(op, ops.ReadVariable) else {}
        self.clone_op(b.graph, op, inputs, types, **changes)

    def _copy_comparison(self, b: Builder, op: ops.Comparison, dtype: DType) -> None:
        def convert(x: Value) -> Value:
            return self._as(b, x, self._integer_type(x, dtype) if dtype.is_integer else x.type)

        threshold = self._saturation.threshold_of_mask(op) if dtype.is_integer else None
        if threshold is not None:
            self.copies[op.output] = comparisons.at_threshold(b, op, convert(op.x), threshold)
            return
        inputs = [convert(op.x), convert(op.y)]
        for i, (own, other) in enumerate([(op.x, op.y), (op.y, op.x)]):
            if isinstance(op, ops.Equal | ops.NotEqual) and other.constant is None:
                held = inputs[1 - i] if dtype.is_integer else self.copy_of(stored(other) or other)
                if rounded := comparisons.rounded_like(own, held):
                    inputs[i] = rounded if dtype.is_integer else comparisons.as_float(b, rounded)
        self.clone_op(
            b.graph, op, comparisons.comparable(b, *inputs) if dtype.is_integer else inputs
        )

    def _copy_integer(self, b: Builder, op: Op, dtype: DType) -> None:
        trait = op.quantization
        types = [self._integer_type(value, dtype) for value in op.outputs]
        if root := self._finer_root(b, op, dtype):
            root.name, self.copies[op.output] = op.output.name, root
            return
        if isinstance(trait, FixedOutput):
            types = [op.output.type.with_dtype(dtype, parameters.fixed(trait, dtype))]
        sharing = float_results(op) if isinstance(trait, SameScale) else []
        stored_operands = self._layer_operands(op, dtype) if weights_of(op) else {}
        inputs = []
        for name, value in zip_longest(op.operand_names[: len(op.inputs)], op.inputs):
            if name in stored_operands or value is None:
                inputs.append(stored_operands.get(name))
            else:
                type = self._integer_type(sharing[0] if sharing else value, dtype)
                inputs.append(self._as(b, value, type))
        changes = layers.int16_attributes(op, self._target) if dtype is DType.INT16 else {}
        if result := self._substitutes.result(b, op, op.copy(inputs), types[0]):
            result.name, self.copies[op.output] = result.name or op.output.name, result
        else:
            self.clone_op(b.graph, op, self._substitutes.operands(b, op, inputs), types, **changes)

    def _finer_root(self, b: Builder, op: Op, dtype: DType) -> Value | None:
        """A norm's RSQRT, built anew from the norm's input. The plain steps to it then die."""
        ranges, norm = self._ranges.get(dtype), norm_of(op)
        if ranges is None or norm is None or dtype is DType.UINT8 or norm.x in self._gains:
            return None
        steps = [*norm.steps, norm.product]
        if not all(self._plan[x].is_integer and ranges.is_measured(x.output) for x in steps):
            return None
        x = self._as(b, norm.x, self._integer_type(norm.x, dtype))
        root = InverseDeviation(norm, x, ranges.statistics, self._target)
        # A root of 16 bits would gain little from a variance of 8.
        is_wider = any(self._plan[step].activations.bits < dtype.bits for step in norm.steps)
        if not (root.is_needed or is_wider):
            return None
        return root.build(b, self._quantization(op.output, dtype))

    def _layer_operands(self, op: Op, dtype: DType) -> dict[str, Value | None]:
        x, gains, precision = op.data, self._gains, self._plan[op]
        precision = precision._replace(per_channel=precision.has_per_channel(op, self._target))
        layer = layers.LayerSpec(precision, self._quantization(x, dtype).scale.item())
        if not isinstance(op, ops.Affine):
            assert isinstance(op, ops.BatchMatMul)
            return {"y": layers.quantize_weights(op.y, None, layer)}
        layer = layer._replace(
            input_gains=gains.get(x),
            output_gains=gains.get(op.output),
            output_range=parameters.range_of(self._quantization(op.output, dtype), dtype),
        )
        is_uniform = not isinstance(op, ops.TransposeConv) and not op.is_grouped
        if x in self._corrections and is_uniform and input_channels(op):
            layer = layer._replace(input_mean=self._corrections[x].mean * gains.get(x, 1.0))
            if dtype.bits == 8 and op.weights.has_one_use:  # else they may share a bias too
                error = self._rounding_bias(self._ranges[dtype]).of(x) * gains.get(x, 1.0)
                layer = layer._replace(input_error=error)
        weights, bias = layers.quantize_layer(op, layer)
        return {"weights": weights, "bias": bias}

    def _copy_lstm(self, b: Builder, op: ops.SequenceLstm, dtype: DType) -> None:
        x, cell = self._as(b, op.x, self._integer_type(op.x, dtype)), op.cell
        hidden = self._quantization(op.output, dtype)
        peak = self._cell_peaks.get(op, op.cell_clip or self._target.largest_cell_state)
        h = b.add(cell.h.producer.replaced(type=cell.h.type.with_dtype(dtype, hidden)))
        c = b.add(cell.c.producer.replaced(type=layers.cell_state_type(cell.c, peak, self._target)))
        input_scale = self._quantization(op.x, dtype).scale.item()
        cell = layers.quantize_cell(cell, input_scale)._replace(h=h, c=c)
        output = op.output.type.with_dtype(dtype, hidden)
        intermediates = layers.lstm_intermediates(hidden, self._target)
        self.clone_op(b.graph, op, [x, *cell.flat()], [output], intermediates=intermediates)
