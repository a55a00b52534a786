"""Computes float16, bfloat16 and float64 in float32. Inputs and outputs keep their types."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TypeAlias

from tucano import ops
from tucano.ir import DType, Graph, Model, Note, Op, Value
from tucano.ops import Builder
from tucano.rewrite import Rule, apply_rules
from tucano.rewrite.exactness import exact_values, is_step
from tucano.rewrite.flow import Flow
from tucano.rewrite.operands import data_operands, recoded
from tucano.targets.kernels import kernel_of, lacking_dtype

_Recoder: TypeAlias = Callable[[Builder, Value, DType], Value]

OTHER_FLOATS = frozenset([DType.FLOAT16, DType.BFLOAT16, DType.FLOAT64])
_HALVES = DType.FLOAT16, DType.BFLOAT16
_EXACT = (ops.Mover, ops.ShapeOf, ops.Rank)


def note_float32(notes: list[Note], dtype: DType) -> None:
    effect = "less precisely" if dtype is DType.FLOAT64 else "without its rounding"
    if (note := Note("notice", f"{dtype} is computed in float32, {effect}")) not in notes:
        notes.append(note)


def compute_in_float32(model: Model, *, keep_half: bool, portable: bool) -> bool:
    """`keep_half` leaves float16 to the kernels that have it; `portable` leaves nothing."""
    promotion = _Promotion(keep_half, portable)
    if not any(map(promotion.is_needed, model.ops())):
        return False
    if not (keep_half or portable):
        promotion.round_ahead_of_steps(model)
    passed = PassedFloats(OTHER_FLOATS, DType.FLOAT32, Builder.cast, promotion.restore)
    for op in list(model.ops()):
        if isinstance(op, ops.If | ops.While):
            passed.retype(op)
    return apply_rules(model, [Rule(promotion.compute_in_float32, (Op,), quantized=False)])


def _is_from_bits(x: Value) -> bool:
    """Whether it is a float64 that was computed exactly, for a kernel that has the type."""
    while isinstance(x.producer, ops.BroadcastTo):
        x = x.producer.x
    return x.dtype is DType.FLOAT64 and isinstance(x.producer, ops.Bitcast)


class _Promotion:
    def __init__(self, keep_half: bool, portable: bool) -> None:
        self._keep_half, self._portable = keep_half, portable
        # The casts that only restore a type. Unlike the model's own, they need not round.
        self._restoring: set[Op | None] = set()
        # The ops whose results must be rounded to 16 bits, as in the source.
        self._rounding: set[Op | None] = set()

    def round_ahead_of_steps(self, model: Model) -> None:
        exact = exact_values(Flow(model), filter(is_step, model.ops()))
        self._rounding = {value.producer for value in exact if value.dtype in _HALVES}

    def is_needed(self, op: Op) -> bool:
        if isinstance(op, ops.Erf | ops.Erfc | ops.Softplus):
            return op.x.dtype in OTHER_FLOATS
        if kernel_of(op) is None or isinstance(op, ops.Cast | ops.Bitcast):
            return False
        if (dtype := op.data.dtype) not in OTHER_FLOATS:
            return False
        if lacking_dtype(op) or (self._portable and not any(map(_is_from_bits, op.operands))):
            return True
        if dtype is DType.FLOAT16 and not (self._keep_half or isinstance(op, _EXACT)):
            return True
        return any(x.producer in self._restoring for x in data_operands(op).values())

    def compute_in_float32(self, b: Builder, op: Op) -> Value | list[Value] | None:
        if isinstance(op, ops.Cast) and isinstance(source := op.x.producer, ops.Cast):
            is_lossless = source.x.dtype is DType.FLOAT32 and op.x.dtype is DType.FLOAT64
            if is_lossless or source in self._restoring:
                return b.cast(source.x, op.out_data_type)
        if not self.is_needed(op):
            return None
        dtype, exact = op.data.dtype, isinstance(op, _EXACT)
        if dtype is DType.FLOAT64 or not exact:
            note_float32(b.notes, dtype)

        def encode(x: Value) -> Value:
            source = x.producer
            if isinstance(source, ops.StateTensor):
                return b.add(source.replaced(type=x.type.with_dtype(DType.FLOAT32)))
            is_idle = source in self._restoring or not (exact or source in self._rounding)
            if isinstance(source, ops.Cast) and is_idle:
                x = source.x
            return b.cast(x, DType.FLOAT32)

        def decode(y: Value) -> Value:
            if isinstance(op, ops.UnsortedSegmentMax | ops.UnsortedSegmentMin) and dtype.bits < 32:
                y = b.clip(y, -dtype.largest, dtype.largest)  # what an empty segment holds
            if exact or op not in self._rounding:
                return self.restore(b, y, dtype)
            rounded = b.cast(y, dtype)
            self._rounding.add(rounded.producer)
            return rounded

        return recoded(b, op, encode, decode)

    def restore(self, b: Builder, y: Value, dtype: DType) -> Value:
        restored = b.cast(y, dtype)
        if restored.producer is not None:
            self._restoring.add(restored.producer)
        return restored


class PassedFloats:
    """Passes floats into and out of loops and branches in another type."""

    def __init__(
        self, dtypes: Collection[DType], carrier: DType, encode: _Recoder, decode: _Recoder
    ) -> None:
        self._dtypes, self._carrier = dtypes, carrier
        self._encode, self._decode = encode, decode
        self._retyped: set[Graph] = set()

    def retype(self, op: Op) -> None:
        self._convert_operands(op)
        assert op.graph is not None
        self._convert_results(op.graph, list(op.outputs), op.next)
        for graph in {*op.subgraphs} - self._retyped:
            self._retyped.add(graph)
            self._convert_operands(graph.end)
            self._convert_results(graph, graph.inputs, graph.end.next)

    def _convert_operands(self, op: Op) -> None:
        assert op.graph is not None
        b = Builder(op.graph)
        b.move_before(op)
        for position, x in enumerate(op.operands):
            if x.dtype in self._dtypes:
                op.set_input(position, self._encode(b, x, self._carrier))

    def _convert_results(self, graph: Graph, values: list[Value], before: Op) -> None:
        b = Builder(graph)
        b.move_before(before)
        for value in values:
            if (dtype := value.dtype) in self._dtypes:
                uses, value.type = list(value.uses), value.type.with_dtype(self._carrier)
                restored = self._decode(b, value, dtype)
                for user, position in uses:
                    user.set_input(position, restored)
