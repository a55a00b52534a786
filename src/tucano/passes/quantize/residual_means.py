"""Takes a layer norm's mean out of the weights that make its input, so that it is an RMS norm.

Subtracting the mean rounds a tensor once more while its quiet rows are still small, which costs
them 3 dB. In a transformer that normalizes ahead of each block, one stream of sums feeds all norms.
"""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import Array, DerivedTensor, DType, Graph, Op, Value, constant
from tucano.passes.optimize.matching import is_unclamped
from tucano.passes.quantize.norms import mean_taken_off
from tucano.passes.quantize.plan import Plan

# Pruned or clustered weights repeat more often, and have to stay as they are.
_LEAST_DISTINCT_SHARE = 0.75
_CHECKED_WEIGHTS = 256


def centre_in_weights(graph: Graph, plan: Plan) -> None:
    """For each stream that only norms read, and that only layers and constants write to."""
    seen: set[Value] = set()
    for op in list(graph):
        if _is_centring(op) and op.data not in seen:
            stream = _stream_around(op.data)
            seen.update(stream)
            if all(_is_centred_anyway(x, plan) and _can_centre(x) for x in stream):
                _centre(stream)
    graph.remove_dead_ops()


def _is_centring(op: Op) -> bool:
    mean = mean_taken_off(op)
    if not (isinstance(mean, ops.Mean) and mean.keep_dims and is_unclamped(op)):
        return False
    return mean.x.dtype is DType.FLOAT32 and mean.reduced == (mean.x.rank - 1,)


def _keeps_rows(op: Op | None) -> bool:
    """Whether a row of its result has a mean of zero if those of its operands do."""
    if not isinstance(op, ops.Add | ops.Reshape) or not is_unclamped(op):
        return False
    values = [op.output, *(op.operands if isinstance(op, ops.Add) else [op.x])]
    widths = {(x.type.shape or [None])[-1] for x in values}
    return len(widths) == 1 and isinstance(widths.pop(), int)


def _stream_around(start: Value) -> list[Value]:
    stream, known = [start], {start}
    for value in stream:
        for op in filter(_keeps_rows, [value.producer, *value.users]):
            assert op is not None
            linked = {x for x in (*op.operands, op.output) if x.dtype is value.dtype} - known
            stream += [x for x in (*op.operands, op.output) if x in linked and x.constant is None]
            known |= linked
    return list(dict.fromkeys(stream))


def _is_centred_anyway(value: Value, plan: Plan) -> bool:
    def is_blind(op: Op) -> bool:
        if plan[op] != plan.default:
            return False  # the user has named it
        if isinstance(op, ops.Mean):
            return all(_is_centring(user) and user.data is value for user in op.output.users)
        return isinstance(op, ops.ShapeOf) or _keeps_rows(op) or _is_centring(op)

    return all(map(is_blind, value.users))


def _weights_of(op: Op | None) -> tuple[Value, int] | None:
    """Those of a layer, and their axis for its outputs."""
    if isinstance(op, ops.FullyConnected) and is_unclamped(op):
        return (op.weights, 0) if op.bias is None or op.bias.constant is not None else None
    if isinstance(op, ops.BatchMatMul):
        return op.y, -2 if op.adj_y else -1
    if isinstance(op, ops.Gather) and op.axis == 0 and len(op.x.type.shape or ()) > 1:
        return op.x, -1
    return None


def _can_centre(value: Value) -> bool:
    if _keeps_rows(value.producer):
        return True
    if (found := _weights_of(value.producer)) is None or found[0].constant is None:
        return False
    weights, tensor = found[0], found[0].constant
    if weights.dtype is not DType.FLOAT32 or weights.is_sparse or not weights.has_one_use:
        return False
    array = tensor.numpy()
    some = array.flat[:: max(array.size // _CHECKED_WEIGHTS, 1)]
    is_distinct = len(np.unique(some)) > _LEAST_DISTINCT_SHARE * len(some)
    return is_distinct and bool(np.isfinite(array).all())


def _centre(stream: list[Value]) -> None:
    for value in stream:
        op = value.producer
        assert op is not None
        weights, axis = _weights_of(op) or (None, -1)
        for position, x in enumerate(op.inputs):
            if x is not None and x.constant is not None and x.dtype is DType.FLOAT32:
                op.set_input(position, _centred(x, axis if x is weights else -1))
        for user in list(filter(_is_centring, value.users)):
            user.output.replace_uses(value)


def _centred(x: Value, axis: int) -> Value:
    assert x.constant is not None

    def centre(array: Array) -> Array:
        return np.asarray(array - array.mean(axis, keepdims=True))

    return constant(DerivedTensor(x.dtype, x.constant.shape, centre, [x.constant]), name=x.name)
