"""Embedding tables. One that is also a dense layer's weights is *tied*, and is stored once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from tucano import ops
from tucano.ir import DType, Model, Op, Quantization, TensorType, Value, constant
from tucano.ops import Builder
from tucano.passes.quantize.operands import FEWEST_WEIGHTS, is_float32
from tucano.targets.litert import LiteRT

Lookup: TypeAlias = ops.Gather | ops.EmbeddingLookup


def table_of(op: Op) -> Value | None:
    """The stored float matrix of which the op takes whole rows."""
    takes_rows = isinstance(op, ops.Gather) and op.axis in (0, -2) and not op.batch_dims
    if not (takes_rows or isinstance(op, ops.EmbeddingLookup)):
        return None
    table = op.data
    if table.constant is None or not is_float32(table) or _ids(op).type.shape is None:
        return None
    return table if table.rank == 2 and table.constant.size >= FEWEST_WEIGHTS else None


def is_tied(layer: Op) -> bool:
    """Whether it is a dense layer whose weights are an embedding table too."""
    weights = layer.weights if isinstance(layer, ops.FullyConnected) else None
    return weights is not None and any(table_of(user) is weights for user in weights.users)


def tie_equal_weights(model: Model, *, among_layers: bool) -> None:
    """Make one value of equal tables, and of dense layers' weights that equal them.

    An exporter may write a tied table twice, and a .tflite has a tensor in each subgraph. Layers
    that are to be fitted to samples need this `among_layers` too, or each would get its own result.
    """
    matrices = dict.fromkeys(filter(None, map(table_of, model.ops())))
    types = {table.type for table in matrices}
    for op in model.ops():
        if isinstance(op, ops.FullyConnected) and (tensor := op.weights.constant) is not None:
            is_large = is_float32(op.weights) and tensor.size >= FEWEST_WEIGHTS
            if is_large and (among_layers or op.weights.type in types):
                matrices[op.weights] = None
    counts = Counter(matrix.type for matrix in matrices)
    alike: dict[tuple[TensorType, bytes], list[Value]] = {}
    for matrix in matrices:
        if counts[matrix.type] > 1 and matrix.constant is not None:
            known = alike.setdefault((matrix.type, matrix.constant.numpy()[-1].tobytes()), [])
            if same := next((other for other in known if _are_equal(other, matrix)), None):
                matrix.replace_uses(same)
            else:
                known.append(matrix)


def _are_equal(first: Value, second: Value) -> bool:
    assert first.constant is not None and second.constant is not None
    return all(map(np.array_equal, first.constant.numpy(), second.constant.numpy()))


def look_up_in(op: Op, table: Value, target: LiteRT) -> Value | None:
    """Replace a lookup by one that gives the same type from this stored form of its table.

    Returns the new result. None, and no change, if the target objects to an op that it takes.
    """
    assert op.graph is not None
    graph, before, wanted = op.graph, op.previous, op.output.type
    with Builder(graph) as b:
        b.move_before(op)
        b.stand_in_for(op)
        if wanted.quantization and table.dtype.bits == 8:
            rows = _integer_rows(b, table, _ids(op), wanted)
        else:
            rows = _converted(b, _float_rows(b, table, _ids(op), target), wanted)
    added = []
    while (before := before.next) is not op:
        added.append(before)
    if wanted.quantization and any(map(target.objection_to_quantizing, added)):
        for step in reversed(added):
            graph.erase(step)
        return None
    rows.name = op.output.name
    op.output.replace_uses(rows)
    graph.erase(op)
    return rows


def _ids(op: Op) -> Value:
    return op.operand("ids" if isinstance(op, ops.EmbeddingLookup) else "indices")


def _gathered(b: Builder, table: Value, ids: Value) -> Value:
    return b.add(ops.Gather(table, ids), folding=False)


def _converted(b: Builder, x: Value, type: TensorType) -> Value:
    if (x.dtype, x.type.quantization) == (type.dtype, type.quantization):
        return x
    return b.add(ops.Quantize(x), x.type.with_dtype(type.dtype, type.quantization))


def _float_rows(b: Builder, table: Value, ids: Value, target: LiteRT) -> Value:
    quantization = table.type.quantization
    if table.dtype is DType.FLOAT16:
        return _gathered(b, b.add(ops.Dequantize(table), folding=False), ids)
    if quantization is None:
        return _gathered(b, table, ids)
    if quantization.per_tensor:
        return b.add(ops.Dequantize(_gathered(b, table, ids)))
    if not (quantization.block_size or target.has_per_channel(ops.EmbeddingLookup, hybrid=True)):
        codes = b.add(ops.Dequantize(_gathered(b, _codes(table), ids)))
        return codes * _gathered(b, constant(quantization.scale[:, None]), ids)
    flat = b.cast(b.reshape(ids, [-1]) if ids.rank != 1 else ids, DType.INT32)
    rows = b.add(ops.EmbeddingLookup(flat, table), folding=False)
    return rows if ids.rank == 1 else b.reshape(rows, [*b.dims(ids), *b.dims(table)[1:]])


def _codes(table: Value) -> Value:
    """The same bytes, read as whole numbers."""
    return constant(table.constant, name=table.name, quantization=Quantization(1.0))


def _integer_rows(b: Builder, table: Value, ids: Value, wanted: TensorType) -> Value:
    """No integer lookup takes a scale for each row, so the scales are looked up too."""
    quantization = table.type.quantization
    assert quantization is not None
    if quantization.per_tensor:
        return _converted(b, _gathered(b, table, ids), wanted)
    # Rounding a scale so moves no element by more than a quarter of the largest row's step.
    low, high = DType.INT8.limits
    unit = Quantization(quantization.scale.max() / (high - low), low)
    scales = unit.quantize(quantization.scale[:, None], DType.INT8)
    factors = [_gathered(b, x, ids) for x in (_codes(table), constant(scales, quantization=unit))]
    if wanted.dtype is DType.INT16:
        wide = Quantization(2.0**-8), Quantization(unit.scale * 2.0**-7)
        types = [wanted.with_dtype(DType.INT16, each) for each in wide]
        factors = [_converted(b, *pair) for pair in zip(factors, types, strict=True)]
    return b.add(ops.Mul(factors[0], factors[1]), wanted)


def stored_weights(layer: Op) -> Value:
    """The constant that a dense layer has its weights from."""
    weights = layer.operand("weights")
    return weights.producer.x if isinstance(weights.producer, ops.Dequantize) else weights


def copies_of_ties(sources: Mapping[Op, Op]) -> dict[Op, list[Op]]:
    """For each lookup in a tied table its layers, among ops that map to those of a float model."""
    layers: dict[Value, list[Op]] = {}
    for op, source in sources.items():
        if isinstance(source, ops.FullyConnected) and isinstance(op, ops.FullyConnected):
            layers.setdefault(source.weights, []).append(op)
    tables = {op: table_of(source) for op, source in sources.items() if isinstance(op, Lookup)}
    return {op: layers[table] for op, table in tables.items() if table and table in layers}
