"""Where a `TimeDistributed` cannot take its steps as one larger batch.

Keras 3 calls the inner layer once for each step, and so did standalone Keras with a fixed batch.
That shows only if an example's result depends on the others.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from tucano import ops
from tucano.frontends.keras.architecture import Layer, leaves, mapped
from tucano.frontends.keras.calls import Call, Masked
from tucano.ir import Op, Value
from tucano.ir.dims import normalize_axis
from tucano.lib.sizes import static_size

_MAY_MIX_EXAMPLES = ("Lambda", "BatchNormalization", "MelSpectrogram", "Dropout", "AlphaDropout")


def differs_by_step(c: Call, inner: Layer, inputs: list[Value], results: Sequence[Masked]) -> bool:
    """`results` are those for all steps at once."""
    by_step = c.keras_3 or (c.tracer.standalone and isinstance(inputs[0].shape[0], int))
    # A recurrent layer, say, moves the batch too, but keeps its examples apart.
    suspects = {x.name for x in inner.walk() if x.is_op or x.kind in _MAY_MIX_EXAMPLES}
    built = (op for op in _ops_between(inputs, results) if suspects.intersection(op.origins))
    return by_step and any(map(_mixes_examples, built))


def _ops_between(inputs: list[Value], results: Sequence[Masked]) -> Iterator[Op]:
    seen, pending = {x.producer for x in inputs} | {None}, [y.value for y in results]
    while pending:
        if (op := pending.pop().producer) and op not in seen:
            seen.add(op)
            pending += op.operands
            yield op


def _mixes_examples(op: Op) -> bool:
    if isinstance(op, ops.Random):  # one draw for the whole batch
        return op.output.shape[:1] in ((), (1,))
    if isinstance(op, ops.Cast):  # the batch's size as a number
        return op.output.dtype.is_float and op.x.ints is None and op.x.rank == 0
    # A vector of integers is a shape.
    data = [x for x in op.operands if x.constant is None and (x.dtype.is_float or x.rank > 1)]
    if not data:
        return False
    match op:
        case ops.Reduction():
            return 0 in (op.reduced or ())
        case ops.ArgReduction() | ops.Cumsum() | ops.Split() | ops.SplitV():
            return _has_batch(op.axis.ints, op.x)
        case ops.Reverse():
            return _has_batch(op.axes.ints, op.x)
        case ops.Gather() | ops.Unpack():
            return op.x in data and _has_batch([op.axis], op.x)
        case ops.Concatenation() | ops.Pack():
            return _has_batch([op.axis], op.output)
        case ops.StridedSlice():
            return (op.symbolic_key or [None])[0] not in (slice(None, None, 1), slice(0, None, 1))
        case ops.Slice():
            return op.output.shape[0] != op.x.shape[0]
        case ops.Transpose():
            return (op.order or [])[:1] != [0]
        case ops.Softmax() | ops.LogSoftmax() | ops.TopK():
            return op.x.rank == 1
        case ops.FullyConnected():
            return op.weights in data
        case ops.BatchMatMul():
            return op.y in data and op.y.rank == 2
    return False


def _has_batch(axes: Sequence[int] | None, x: Value) -> bool:
    return any(normalize_axis(axis, x.rank) == 0 for axis in axes or ())


def step_by_step(c: Call, inner: Layer, inputs: Any, mask: Value | None) -> list[Masked]:
    """`mask` is one within each step, if there is any."""
    b, made = c.b, []
    what = "the number of steps, in each of which the layer mixes the batch"
    for step in range(static_size(next(leaves(inputs)), 1, what)):
        made.append(c.run(inner, mapped(partial(_step_of, step, mask), inputs)))
    outputs = zip(*made, strict=True)
    return [Masked(b.stack([y.value for y in steps], 1)) for steps in outputs]


def _step_of(step: int, mask: Value | None, x: Value) -> Masked:
    return Masked(x[:, step], mask and mask[:, step])
