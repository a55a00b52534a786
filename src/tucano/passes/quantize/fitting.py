"""Fits dense layers to the samples. What it finds serves every model that is built from them."""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.ir import Array, DerivedTensor, DType, Model, Op, Tensor, Value, constant
from tucano.passes.quantize import blockwise, compensation, smoothing
from tucano.passes.quantize.instrumentation import Writer
from tucano.passes.quantize.layer_inputs import LayerInputs, dense_readers, is_plain_dense
from tucano.passes.quantize.layer_noise import Rounding
from tucano.passes.quantize.parameters import bands
from tucano.passes.quantize.plan import Plan, Precision
from tucano.passes.quantize.samples import SampleFile
from tucano.passes.quantize.smoothing import Parameters, Smoothing

_MOST_ROWS = 4096
# Smoothing needs a number for each channel, and compensation one for each pair of them.
_SAMPLES_FOR_SMOOTHING, _SAMPLES_FOR_COMPENSATION = 64, 256


class _Rounded(NamedTuple):
    """Weights in blocks, and for each layer of them the mean of its results' errors."""

    weights: Value
    shifts: Mapping[Op, Array]


class Fitting:
    """For a float model, and the samples at these `indices`. Its files go into `folder`.

    The model is run only if a layer needs that.
    """

    def __init__(
        self,
        model: Model,
        plan: Plan,
        samples: SampleFile,
        indices: Sequence[int],
        folder: Path,
        write: Writer,
    ) -> None:
        self._model, self._plan = model, plan
        is_narrow = any(precision.weights is DType.INT4 for precision in plan.precisions)
        self._weights = DType.INT4 if is_narrow else DType.INT8
        most = _SAMPLES_FOR_COMPENSATION if is_narrow else _SAMPLES_FOR_SMOOTHING
        self._inputs = LayerInputs(model, samples, samples.some_of(indices, most), folder, write)
        self._smoothings: dict[Value, Smoothing | None] = {}
        self._parameters: dict[Op, Parameters] = {}
        self._rounded: dict[Tensor, _Rounded | None] = {}
        self._tables: dict[Tensor, Value | None] = {}
        self._spool: _Spool | None = None

    def smooth(self) -> None:
        """Smooth the inputs that come from a norm, which takes it up. The results stay the same."""
        plan = self._plan
        if plan.default.is_hybrid:
            self._inputs.record()  # while no other interpreter holds the model
        for x in dict.fromkeys(op.data for op in self._model.ops() if is_plain_dense(op)):
            layers = dense_readers(x)
            precision = plan[layers[0]]
            is_rounded = precision.is_hybrid or precision.activations.bits == 8
            if not is_rounded or (norm := smoothing.norm_ahead(x, layers)) is None:
                continue
            if (rows := self._inputs.rows(layers[0])) is None:
                continue
            if found := smoothing.best_smoothing(rows, layers, _rounding(precision), norm):
                self._inputs.follow(layers[0], found.of_input)
                for layer in layers:
                    smoothing.smoothed_parameters(layer, found).give_to(layer)
                added = smoothing.fold_into_norm(norm, found)
                if added and plan.asked(added) != plan.asked(norm.scaling):
                    plan[added] = plan.asked(norm.scaling)

    def smooth_hybrids(self, hybrids: Mapping[Op, Op]) -> None:
        """Smooth with ops of their own what no norm has. Each layer maps to the float model's."""
        by_input: dict[tuple[Value, Value], list[ops.FullyConnected]] = {}
        for layer, source in hybrids.items():
            if isinstance(layer, ops.FullyConnected) and _is_true_copy(layer, source):
                by_input.setdefault((layer.x, source.data), []).append(layer)
        for (_, x), layers in by_input.items():
            if found := self._smoothing(x):
                smoothing.insert_ahead(layers, found)
                for layer in layers:
                    self._parameters[hybrids[layer]].give_to(layer)

    def _smoothing(self, x: Value) -> Smoothing | None:
        if x not in self._smoothings:
            layers = dense_readers(x)
            rows = self._inputs.rows(layers[0])
            rounding = _rounding(Precision(DType.FLOAT32, self._weights))
            found = None if rows is None else smoothing.best_smoothing(rows, layers, rounding, None)
            self._smoothings[x] = found
            if found is not None:
                self._inputs.follow(layers[0], found.of_input)
                self._parameters |= {op: smoothing.smoothed_parameters(op, found) for op in layers}
        return self._smoothings[x]

    def in_blocks(self, layers: Mapping[ops.FullyConnected, Op]) -> Value | None:
        """The layers' common weights in 4 bits, if they fit. This corrects the layers' biases."""
        weights = next(iter(layers)).weights
        assert weights.constant is not None
        if weights.constant not in self._rounded:
            known = [source for op, source in layers.items() if self._has_rows(op, source)]
            self._rounded[weights.constant] = self._round(weights, known)
        if (rounded := self._rounded[weights.constant]) is None:
            return None
        for layer, source in layers.items():
            if source in rounded.shifts:
                bias = Parameters.of(layer).bias
                layer.set_input(2, constant(smoothing.shifted_bias(bias, rounded.shifts[source])))
        return rounded.weights.unshared()

    def _has_rows(self, layer: ops.FullyConnected, source: Op) -> bool:
        """Whether the layer gets the input that was recorded for its source, and smoothed since."""
        smoothed = self._parameters.get(source)
        return smoothed == Parameters.of(layer) if smoothed else _is_true_copy(layer, source)

    def nearest(self, table: Value) -> Value | None:
        """A table in 4 bits. Its rows are looked up one by one, so none makes up for another."""
        assert table.constant is not None
        if table.constant not in self._tables:
            self._tables[table.constant] = blockwise.nearest_weights(table, signed=True)
        return (stored := self._tables[table.constant]) and stored.unshared()

    def _round(self, weights: Value, sources: Sequence[Op]) -> _Rounded | None:
        means, parts = {}, []
        for source in sources:
            if (seen := self._inputs.rows(source)) is not None:
                means[source] = seen.mean(0)
                seen -= means[source]
                parts.append(seen[:: -(-len(seen) * len(sources) // _MOST_ROWS)].copy())
        if not parts:
            nearest = blockwise.nearest_weights(weights)
            return _Rounded(nearest, {}) if nearest else None
        readers = {user for source in means for user in source.operand("weights").users}
        inputs = compensation.Inputs(np.concatenate(parts), not readers <= means.keys())
        array = weights.array
        del parts, seen
        assert array is not None
        quantization = blockwise.best_scales(array, weights.name, inputs.importance())
        if quantization is None:
            return None
        codes = compensation.compensated_codes(array, quantization, inputs, self._largest_layer())
        # The bias takes up what the errors do to the mean of the input.
        centres, shifts = np.stack(list(means.values()), 1), []
        for band in bands(array):
            scales = quantization.scale[band].repeat(quantization.block_size, 1)
            shifts.append((array[band] - codes[band] * scales) @ centres)
        self._spool = self._spool or _Spool()
        stored = constant(self._spool.add(codes), name=weights.name, quantization=quantization)
        return _Rounded(stored, dict(zip(means, np.concatenate(shifts).T, strict=True)))

    def _largest_layer(self) -> int:
        return max(x.constant.size for op in self._model.ops() for x in op.operands if x.constant)


def _is_true_copy(layer: ops.FullyConnected, source: Op) -> bool:
    """It is none if gains for the channels have been folded into it."""
    if not isinstance(source, ops.FullyConnected) or not is_plain_dense(source):
        return False
    return is_plain_dense(layer) and Parameters.of(source) == Parameters.of(layer)


def _rounding(precision: Precision) -> Rounding:
    return Rounding(
        precision.weights,
        has_row_ranges=precision.is_hybrid,
        corrects_bias=precision.is_integer or precision.weights is DType.INT4,
    )


class _Spool:
    """Rounded weights on disk, for as long as a tensor of them lives."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, codes: Array) -> Tensor:
        start, size = self._file.seek(0, 2), codes.size
        self._file.write(codes.data)

        def read() -> Array:
            self._file.seek(start)
            return np.frombuffer(self._file.read(size), np.int8)

        return DerivedTensor(DType.INT4, codes.shape, read)
