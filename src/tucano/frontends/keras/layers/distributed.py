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
    may_mix = any(layer.is_op or layer.kind in _MAY_MIX_EXAMPLES for layer in inner.walk())
    return by_step and may_mix and any(map(_mixes_examples, _ops_between(inputs, results)))


def _ops_between(inputs: list[Value], results: Sequence[Masked]) -> Iterator[Op]:
    seen, pending = {x.producer for x in inputs} | {None}, [y.value for y in results]
    while pending:
        if (op := pending.pop().producer) and op not in seen:
            seen.add(op)
            pending += op.operands
            yield op


def _mixes_examples(op: Op) -> bool:
    match op:
        case ops.Reduction():  # a vector of integers is a shape
            return 0 in (op.reduced or ()) and (op.x.dtype.is_float or op.x.rank > 1)
        case ops.ArgReduction() | ops.Cumsum():
            return any(normalize_axis(axis, op.x.rank) == 0 for axis in op.axis.ints or ())
        case ops.Random():  # one draw for the whole batch
            return op.output.shape[:1] in ((), (1,))
    return False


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
