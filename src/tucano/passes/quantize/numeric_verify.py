"""Makes a debug model: each quantized tensor meets its float reference in a NumericVerify op."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.formats.tflite.custom_options import NUMERIC_VERIFY, flexbuffer_map
from tucano.ir import Array, DType, Effect, Graph, Model, Op, Value
from tucano.ops import Builder
from tucano.passes.quantize.candidates import Candidate
from tucano.passes.quantize.gates import closing_point


def add_numeric_verify(model: Model, candidate: Candidate, *, whole_model: bool) -> None:
    """Give the candidate's main graph a twin of each op of the float `model`.

    A twin reads the quantized operands, so that it shows what one layer loses. With `whole_model`
    it reads the other twins, and shows all that is lost up to there.
    """
    graph = candidate.model.main
    with Builder(graph) as b:
        twins = _Twins(b, graph, candidate, whole_model)
        for op in model.main:
            twins.add(op)
    graph.remove_dead_ops()


class _Twins:
    def __init__(self, b: Builder, graph: Graph, candidate: Candidate, whole_model: bool) -> None:
        self._b, self._graph, self._candidate, self._whole_model = b, graph, candidate, whole_model
        self._references: dict[Value, Value] = {}
        self._real: dict[Value, Value] = {}

    def add(self, op: Op) -> None:
        if (
            op.effect is not Effect.NONE
            or op.subgraphs
            or isinstance(op, ops.Cell | ops.StateTensor)
        ):
            return  # running it twice would change its state
        self._b.origins = (f"{op.label}/float",)
        inputs = [x and self._operand(x) for x in op.inputs]
        if inputs.count(None) > op.inputs.count(None):
            return
        twin = op.copy(inputs)
        twin.origins = self._b.origins
        self._graph.insert(twin, [y.type for y in op.outputs])
        for value, reference in zip(op.outputs, twin.outputs, strict=True):
            self._references[value] = reference
            copy = self._copy(value)
            if copy is not None and copy.type.quantization and value.dtype is DType.FLOAT32:
                self._verify(op, value, copy)

    def _copy(self, value: Value) -> Value | None:
        copy = self._candidate.copies.get(value)
        return copy if copy is not None and copy.graph is self._graph else None

    def _operand(self, value: Value) -> Value | None:
        if value.constant is not None:
            return value.unshared()
        copy = self._copy(value)
        if copy is None or (self._whole_model and value in self._references):
            return self._references.get(value)
        if value not in self._real:
            if copy.type.quantization and not value.type.quantization:
                copy = self._b.add(ops.Dequantize(copy), value.type)
            gains = self._gains(value)
            self._real[value] = copy if gains is None else copy / gains
        return self._real[value]

    def _gains(self, value: Value) -> Value | None:
        gains = self._candidate.method.gains.get(value)
        return None if gains is None else self._b.constant(gains.astype(np.float32))

    def _floor(self, value: Value, copy: Value) -> Array | None:
        """Where the copy saturates on purpose, ahead of a gate or for a mask. That is no error."""
        assert copy.type.quantization is not None
        ranges = self._candidate.ranges.get(copy.dtype)
        is_mask = ranges is not None and ranges.saturation.is_mask(value)
        harmless = np.inf if is_mask else closing_point(value, copy.dtype.bits)
        if harmless == -np.inf:
            return None
        least, most = copy.type.quantization.dequantize(np.array(copy.dtype.limits))
        gains = self._candidate.method.gains.get(value, 1.0)
        return np.asarray(np.minimum(np.minimum(least / gains, most / gains), harmless))

    def _verify(self, op: Op, value: Value, copy: Value) -> None:
        b, reference = self._b, self._references[value]
        if (floor := self._floor(value, copy)) is not None:
            reference = b.maximum(reference, b.constant(floor.astype(np.float32)))
        if (gains := self._gains(value)) is not None:
            reference = reference * gains
        # The kernel ignores `node`, which holds the whole name that --keep-float takes.
        options = flexbuffer_map({"log_if_failed": False, "tolerance": 5.0, "node": op.label})
        check = ops.CustomOp([copy, reference], (value.type,), NUMERIC_VERIFY, options)
        b.add(check).name = f"{NUMERIC_VERIFY}/{op.label}:{len(self._references)}"
