"""Recognises one step of an LSTM or of a simple RNN, and builds the fused op for many."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.ir import DType, TensorType, Value
from tucano.ops import Activation, Builder
from tucano.ops.recurrent import LstmCell
from tucano.passes.optimize.loops.forms import Form, form_of, is_dense, is_linear, origin, width
from tucano.passes.optimize.loops.rows import Steps, is_zero
from tucano.targets.target import Target

_ACTIVATIONS = {ops.Tanh: Activation.TANH, ops.Relu: Activation.RELU, ops.Relu6: Activation.RELU6}
_CELL_GATE = 2
# From here on, the time-major kernel gains more than two transposes cost.
_LARGE_BATCH = 8
OPEN_BATCH = "the batch size is open, and the fused op cannot be resized; fix it with --input"


class Step(NamedTuple):
    """An RNN has one gate. An LSTM has input, forget, cell and output gates.

    Where the cell state starts at zero, `previous_c` and the forget gate are None.
    """

    h: Value
    activation: Activation
    gates: Sequence[Form | None]
    c: Value | None = None
    previous_c: Value | None = None
    clip: float = 0.0
    projection: ops.FullyConnected | None = None

    @property
    def sources(self) -> list[Value]:
        """What the gates multiply by weights: the inputs and the previous h."""
        return list(dict.fromkeys(x for gate in self.gates if gate for x in gate.products))

    @property
    def layer(self) -> str:
        return "RNN" if self.c is None else "LSTM"


class Fusion(NamedTuple):
    """Which recurrent layers become one op: if that is `wanted`, those that the target runs."""

    target: Target
    wanted: bool

    def objection(self, step: Step) -> str | None:
        if not self.wanted:
            return "CompiledModel cannot load the fused op; --fuse-recurrent asks for it"
        peepholes = any(gate and gate.scaled for gate in step.gates)
        plain = not (peepholes or step.projection) and step.activation is Activation.TANH
        if step.c is None:
            runs = self.target.has(ops.SequenceRnn)
        else:
            runs = self.target.has(ops.SequenceLstm) and (plain or self.target.has_lstm_variants)
        return None if runs else f"the target runtime lacks such an {step.layer}"


def _activated(value: Value) -> tuple[Activation, Value] | None:
    """A cell's nonlinearity and its operand, which for a fused one is the value itself."""
    op = value.producer
    if isinstance(op, ops.Tanh | ops.Relu | ops.Relu6) and not _fused(op.x):
        return _ACTIVATIONS[type(op)], op.x
    if isinstance(op, ops.Affine | ops.Add | ops.Mul) and op.activation in (
        Activation.RELU,
        Activation.RELU6,
    ):
        return op.activation, value
    return None


def _fused(value: Value) -> bool:
    return ops.fused_activation(value.producer) is not Activation.NONE


def _gated(value: Value) -> Iterator[tuple[Value, Value]]:
    """Each way to read a product as sigmoid(z) * other."""
    if isinstance(op := value.producer, ops.Mul) and op.x.type == op.y.type:
        for gate, other in (op.x, op.y), (op.y, op.x):
            if isinstance(sigmoid := gate.producer, ops.Logistic) and not _fused(sigmoid.x):
                yield sigmoid.x, other


def _unclipped(c: Value) -> tuple[Value, float]:
    bounds, inner = {}, c
    while isinstance(op := inner.producer, ops.Maximum | ops.Minimum) and type(op) not in bounds:
        bounds[type(op)], inner = op.y.uniform, op.x
    high = bounds.get(ops.Minimum)
    if high and high > 0 and bounds.get(ops.Maximum) == -high and not _fused(inner):
        return inner, high
    return c, 0.0


def _updates(c: Value) -> Iterator[tuple[Value, Value | None, Value | None]]:
    """Each way to read c as admitted + sigmoid(forget) * previous."""
    if not isinstance(op := c.producer, ops.Add):
        yield c, None, None
    elif not (_fused(op.x) or _fused(op.y)):
        for admitted, kept in (op.x, op.y), (op.y, op.x):
            for forget, previous in _gated(kept):
                zero = is_zero(previous)
                yield (admitted, None, None) if zero else (admitted, forget, origin(previous))


def _lstm_steps(h: Value, product: Value) -> Iterator[Step]:
    for emit, squashed in _gated(product):
        if (outer := _activated(squashed)) is None:
            continue
        activation, c = outer
        if c is squashed and not c.has_one_use:
            continue  # what is carried on would be the activated state
        unclipped, clip = _unclipped(c)
        for admitted, forget, previous in _updates(unclipped):
            for admit, candidate in _gated(admitted):
                if (inner := _activated(candidate)) is None or inner[0] is not activation:
                    continue
                sums = [admit, forget, inner[1], emit]
                gates = [None if z is None else form_of(z) for z in sums]
                if gates.count(None) == sums.count(None):
                    yield Step(h, activation, gates, c, previous, clip)


def match_step(h: Value) -> Step | None:
    """The step of which this is the new h."""
    op = h.producer
    if not width(h):
        return None
    if (activated := _activated(h)) is not None:
        form = form_of(activated[1])
        return Step(h, activated[0], [form]) if form and form.products and not form.scaled else None
    projection = op if isinstance(op, ops.FullyConnected) and is_dense(op) else None
    product = projection.x if projection else h
    if not is_linear(op) or not is_linear(product.producer):
        return None
    for step in _lstm_steps(h, product):
        watched = [step.previous_c, step.previous_c, None, step.c]
        pairs = zip(step.gates, watched, strict=True)
        if all(gate is None or gate.scaled.keys() <= {c} for gate, c in pairs):
            return step._replace(projection=projection)
    return None


def _block(gate: Form, source: Value, b: Builder) -> Value:
    if source in gate.products:
        return gate.products[source].value(b)
    return b.constant(np.zeros((len(gate.bias), width(source)), np.float32))


def same_cell(step: Step, other: Step, sources: dict[Value, Value]) -> bool:
    """Whether `step` applies the weights of `other`, whose operands `sources` gives for its own.

    A step from a zero state lacks whatever would multiply that state.
    """
    if (step.activation, step.clip, step.layer) != (other.activation, other.clip, other.layer):
        return False
    if step.h.type != other.h.type or not _same_projection(step.projection, other.projection):
        return False
    for number, (gate, model) in enumerate(zip(step.gates, other.gates, strict=True)):
        if gate is None or model is None:
            continue
        for mine, theirs in sources.items():
            block, wanted = gate.products.get(mine), model.products.get(theirs)
            if not (block.equals(wanted) if block and wanted else block is wanted):
                return False
        peepholes = [*gate.scaled.values()], [*model.scaled.values()]
        sees_c = step.previous_c is not None or number > _CELL_GATE
        if gate.bias.shape != model.bias.shape or (sees_c and not np.array_equal(*peepholes)):
            return False
        # Sums of the same constants may have been folded in another order.
        if not np.allclose(gate.bias, model.bias, rtol=1e-6, atol=1e-7):
            return False
    return True


def _same_projection(x: ops.FullyConnected | None, y: ops.FullyConnected | None) -> bool:
    if x is None or y is None or len(x.operands) != len(y.operands):
        return x is y
    pairs = zip(x.operands[1:], y.operands[1:], strict=True)
    return all(np.array_equal(np.asarray(v.array), np.asarray(w.array)) for v, w in pairs)


def fuse(b: Builder, step: Step, previous_h: Value, inputs: dict[Value, Steps]) -> Steps:
    """Every h of a layer that starts from zero. `inputs` has a sequence for each other source."""
    sequences = [steps.untransposed() for steps in inputs.values()]
    batch = step.h.shape[0]
    axis = 0 if isinstance(batch, int) and batch >= _LARGE_BATCH else min(sequences[0].axis, 1)
    x = b.concat([steps.along(b, axis) for steps in sequences], 2)
    gates = [gate for gate in step.gates if gate is not None]
    weights = [b.concat([_block(gate, source, b) for source in inputs], 1) for gate in gates]
    recurrent = [_block(gate, previous_h, b) for gate in gates]
    biases = [b.constant(gate.bias) for gate in gates]

    def state(units: int) -> Value:
        type = TensorType(DType.FLOAT32, (step.h.shape[0], units))
        return b.add(ops.StateTensor(type, persistent=False))

    h, activation, time_major = state(width(step.h)), step.activation, axis == 0
    if step.c is None:
        cell = weights[0], recurrent[0], biases[0], h
        return Steps(b.add(ops.SequenceRnn(x, *cell, activation, time_major=time_major)), axis)
    zero = np.zeros(width(step.c), np.float32)
    watching = [gate for number, gate in enumerate(gates) if number != _CELL_GATE]
    peepholes: list[Value | None] = [None] * len(watching)
    if any(gate.scaled for gate in watching):
        peepholes = [b.constant(sum(gate.scaled.values(), zero)) for gate in watching]
    dense = step.projection
    matrix, bias = (dense.weights, dense.bias) if dense else (None, None)
    parameters = LstmCell[Value | None](
        weights, recurrent, peepholes, biases, matrix, bias, h, state(len(zero)), [None] * 4
    )
    op = ops.SequenceLstm(x, parameters.flat(), activation, step.clip, time_major=time_major)
    return Steps(b.add(op), axis)
