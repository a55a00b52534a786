"""Builds the integer model: each selected op on quantized tensors, with conversions between."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from tucano import ops
from tucano.errors import UsageError
from tucano.ir import DType, Graph, Op, Quantization, TensorType, Value
from tucano.ir.clone import Cloner
from tucano.ir.traits import FixedOutput, SameScale
from tucano.ops import Builder
from tucano.passes.quantize import layers, parameters
from tucano.passes.quantize.calibration import Variant
from tucano.passes.quantize.equalization import input_channels
from tucano.passes.quantize.ranges import Ranges
from tucano.passes.quantize.selection import (
    Selection,
    is_real,
    real_results,
    stored,
    variable_of,
    weights_of,
)
from tucano.passes.quantize.statistics import Statistics
from tucano.targets.litert import LiteRT

_VERSION_WITH_BIAS_TYPE = 8


class IntegerBuilder(Cloner):
    def __init__(
        self,
        selection: Selection,
        ranges: Ranges,
        target: LiteRT,
        cell_peaks: Mapping[Op, float],
        corrections: Mapping[Value, Statistics],
    ) -> None:
        """Biases are corrected for the layers whose inputs have statistics in `corrections`."""
        super().__init__()
        self._selection, self._ranges, self._target = selection, ranges, target
        self._cell_peaks, self._corrections = cell_peaks, corrections
        self._settings, self._dtype = selection.settings, ranges.dtype
        self._forms: dict[tuple[Value, DType, Quantization | None], Value] = {}
        self._linked = {v for link in selection.links() for v in link if not stored(v)}
        self._reads = {
            variable_of(op): op.output
            for op in selection.model.ops()
            if isinstance(op, ops.ReadVariable)
        }
        # The values outside that a subgraph's outputs become.
        self._partners: dict[Graph, list[Value]] = {}
        # The op of the float model that each integer op stands for.
        self.sources: dict[Op, Op] = {}

    def build(self) -> Variant:
        model = self.clone_model(self._selection.model)
        for graph in model.graphs():
            graph.remove_dead_ops()
        return Variant(model, self.copies, self._ranges.gains)

    def _grid(self, value: Value) -> Quantization:
        if (grid := self._ranges.of(value)) is None:
            remedy = "Give samples with --calibration, or --default-range MIN,MAX."
            raise UsageError("the range of this tensor is unknown", remedy, node=value.label)
        return grid

    def _as(
        self, b: Builder, value: Value, dtype: DType, grid: Quantization | None = None
    ) -> Value:
        """A real value of the float model, in the given encoding."""
        key = value, dtype, grid
        if key not in self._forms:
            self._forms[key] = self._convert(b, value, value.type.with_dtype(dtype, grid))
        return self._forms[key]

    def _convert(self, b: Builder, value: Value, type: TensorType) -> Value:
        grid = type.quantization
        if stored(value) and grid:
            return parameters.quantized_constant(
                layers.real_array(value), grid, type.dtype, value.label
            )
        if stored(value):
            return (
                self.copy_of(value)
                if value.constant
                else b.constant(layers.real_array(value), name=value.label)
            )
        copy = self.copies[value]
        if isinstance(copy.producer, ops.Dequantize) and grid and copy.producer.x.type.quantization:
            copy = copy.producer.x
        if (copy.dtype, copy.type.quantization) == (type.dtype, grid):
            return copy
        if grid and copy.dtype.is_float and self._ranges.overflows(value, grid):
            copy = b.clip(copy, *parameters.range_of(grid, type.dtype))
        op = ops.Quantize(copy) if grid else ops.Dequantize(copy)
        op.origins = (f"{value.label}/{type.dtype}",)
        return b.add(op, type)

    def _quantized(self, b: Builder, value: Value) -> Value:
        return self._as(b, value, self._dtype, self._grid(value))

    def _as_it_was(self, b: Builder, value: Value | None) -> Value | None:
        if value is not None and is_real(value):
            return self._as(b, value, DType.FLOAT32)
        return value and self.copy_of(value)

    def _carried(self, b: Builder, value: Value, partner: Value) -> Value:
        """A value that crosses into a subgraph or a variable, encoded like its partner there."""
        if partner in self._linked:
            return self._as(b, value, self._dtype, self._grid(partner))
        return self._as_it_was(b, value) or value

    def _type_of(self, value: Value, quantized: bool) -> TensorType:
        quantized = quantized and is_real(value)
        return value.type.with_dtype(self._dtype, self._grid(value)) if quantized else value.type

    def _io_encoding(self, value: Value, dtype: DType) -> tuple[DType, Quantization | None]:
        # A detector's classes and count must stay exact, and apps read them as floats.
        detected = isinstance(value.producer, ops.DetectionPostProcess)
        if detected or not (dtype.is_integer and is_real(value)):
            return value.dtype, value.type.quantization
        return dtype, parameters.recoded(self._grid(value), self._dtype, dtype)

    def fill(self, twin: Graph, graph: Graph) -> None:
        with Builder(twin) as b:
            self._add_inputs(b, graph)
            for op in graph:
                b.stand_in_for(op)
                self._copy_op(b, op)
            self._set_outputs(b, graph)

    def _add_inputs(self, b: Builder, graph: Graph) -> None:
        for value in graph.inputs:
            type = self._type_of(value, value in self._linked)
            if graph in self._selection.entries:
                type = type.with_dtype(*self._io_encoding(value, self._settings.io_types[0]))
            self.copies[value] = b.graph.add_input(type, value.name)

    def _set_outputs(self, b: Builder, graph: Graph) -> None:
        if graph in self._selection.entries:
            dtype = self._settings.io_types[1]
            outputs = [
                self._as(b, v, *self._io_encoding(v, dtype)) if is_real(v) else self.copy_of(v)
                for v in graph.outputs
            ]
        else:
            partners = self._partners.get(graph, graph.outputs)
            outputs = [
                self._carried(b, *pair) for pair in zip(graph.outputs, partners, strict=True)
            ]
        b.graph.set_outputs(outputs, graph.output_names)

    def _copy_op(self, b: Builder, op: Op) -> None:
        if isinstance(op, ops.FakeQuant) and stored(op.output):
            return  # each user stores it in its own encoding
        if isinstance(op, ops.ShapeOf | ops.Rank):
            self.clone_op(b.graph, op, [self.copy_of(stored(op.x) or op.x)])
        elif isinstance(
            op, ops.While | ops.If | ops.StableHloComposite | ops.AssignVariable | ops.ReadVariable
        ):
            self._copy_carrier(b, op)
        elif op not in self._selection.integer:
            self.clone_op(b.graph, op, [self._as_it_was(b, value) for value in op.inputs])
        elif isinstance(op, ops.FakeQuant):
            self.copies[op.output] = self._as(b, op.x, self._dtype, self._grid(op.output))
        else:
            self._copy_integer(b, op)
            self.sources[b.graph.end.previous] = op

    def _copy_carrier(self, b: Builder, op: Any) -> None:
        inputs, changes = list(op.inputs), {}
        partners = op.subgraphs[0].inputs if op.graph_names else []
        if isinstance(op, ops.AssignVariable):
            partners = [self._reads.get(variable_of(op), op.x)]
        own = len(inputs) - len(partners)
        inputs[:own] = [self._as_it_was(b, value) for value in inputs[:own]]
        inputs[own:] = [
            self._carried(b, *pair) for pair in zip(inputs[own:], partners, strict=True)
        ]
        for graph in op.subgraphs[isinstance(op, ops.While) :]:
            self._partners[graph] = list(op.outputs)
        types = [self._type_of(value, value in self._linked) for value in op.outputs]
        if isinstance(op, ops.ReadVariable):
            changes["type"] = types[0]
        self.clone_op(b.graph, op, inputs, types, **changes)

    def _copy_integer(self, b: Builder, op: Op) -> None:
        trait, changes = op.quantization, self._attribute_changes(op)
        types = [self._type_of(value, quantized=True) for value in op.outputs]
        if isinstance(trait, FixedOutput):
            types = [op.output.type.with_dtype(self._dtype, parameters.fixed(trait, self._dtype))]
        if isinstance(op, ops.SequenceLstm):
            self._copy_lstm(b, op, types[0])
            return
        shared = (
            self._grid(results[0])
            if isinstance(trait, SameScale) and (results := real_results(op))
            else None
        )
        special = self._layer_operands(b, op) if weights_of(op) else {}
        inputs = [
            special[name]
            if name in special
            else self._as(b, v, self._dtype, shared or self._grid(v))
            if v and is_real(v)
            else self._as_it_was(b, v)
            for name, v in zip_longest(op.operand_names[: len(op.inputs)], op.inputs)
        ]
        self.clone_op(b.graph, op, inputs, types, **changes)

    def _attribute_changes(self, op: Op) -> dict[str, Any]:
        if self._dtype is not DType.INT16:
            return {}
        if isinstance(op, ops.Add | ops.Sub):
            return {"pot_scale_int16": False}
        if isinstance(op, ops.BiasTyped) and self._knows_bias_types():
            return {"quantized_bias_type": DType.INT64}
        return {}

    def _knows_bias_types(self) -> bool:
        """Older releases take an int64 bias without being told."""
        return self._target.has_version("CONV_2D", _VERSION_WITH_BIAS_TYPE)

    def _layer_operands(self, b: Builder, op: Op) -> dict[str, Value | None]:
        x, gains = op.data, self._ranges.gains
        per_channel = self._settings.has_per_channel(self._target, op, hybrid=False)
        context = layers.Context(self._grid(x).scale.item(), self._dtype, per_channel)
        if not isinstance(op, ops.Affine):
            assert isinstance(op, ops.BatchMatMul)
            return {"y": layers.quantize_weights(op.y, None, context)}
        context = context._replace(
            input_gains=gains.get(x),
            output_gains=gains.get(op.output),
            output_range=parameters.range_of(self._grid(op.output), self._dtype),
        )
        uniform = not isinstance(op, ops.TransposeConv) and not op.is_grouped
        if x in self._corrections and uniform and input_channels(op):
            context = context._replace(input_mean=self._corrections[x].mean * gains.get(x, 1.0))
        return dict(zip(("weights", "bias"), layers.quantize_layer(op, context), strict=True))

    def _copy_lstm(self, b: Builder, op: ops.SequenceLstm, output: TensorType) -> None:
        x, cell, grid = self._quantized(b, op.x), op.cell, self._grid(op.output)
        peak = self._cell_peaks.get(op, op.cell_clip or layers.LARGEST_CELL_STATE)
        types = cell.h.type.with_dtype(self._dtype, grid), layers.cell_state_type(cell.c, peak)
        h, c = (
            b.add(state.producer.replaced(type=type))
            for state, type in zip((cell.h, cell.c), types, strict=True)
        )
        cell = layers.quantize_cell(cell, self._grid(op.x).scale.item())._replace(h=h, c=c)
        self.clone_op(
            b.graph, op, [x, *cell.flat()], [output], intermediates=layers.lstm_intermediates(grid)
        )
