"""Fused recurrent layers. `evaluate` updates the arrays of their state operands in place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tucano.errors import InvalidModelError
from tucano.ir import Array, Dim, Effect, Op, TensorType, Value
from tucano.ir.traits import Recurrent
from tucano.ops.enums import Activation, LstmKernel
from tucano.ops.kinds import Hybridizable
from tucano.ops.state import StateTensor
from tucano.ops.unary import sigmoid
from tucano.ops.versions import highest, hybrid_version, is_hybrid

T = TypeVar("T")


class LstmCell(NamedTuple, Generic[T]):
    """An LSTM's operands after `x`, as values or arrays. Absent ones are None.

    Gates are in the order input, forget, cell, output; peepholes skip the cell. Without input
    gate weights, that gate is one minus the forget gate.
    """

    weights: Sequence[T]
    recurrent_weights: Sequence[T]
    peepholes: Sequence[T]
    biases: Sequence[T]
    projection: T
    projection_bias: T
    h: T
    c: T
    norms: Sequence[T]

    @staticmethod
    def of(operands: Sequence[Any]) -> LstmCell[Any]:
        o = [*operands, *[None] * (23 - len(operands))]
        return LstmCell(o[0:4], o[4:8], o[8:11], o[11:15], o[15], o[16], o[17], o[18], o[19:23])

    def flat(self) -> list[T]:
        gates = *self.weights, *self.recurrent_weights, *self.peepholes, *self.biases
        return [*gates, self.projection, self.projection_bias, self.h, self.c, *self.norms]


class Cell(Op, Hybridizable):
    """An op whose `StateTensor` operands remember what it has seen."""

    folds = False
    quantization = Recurrent()

    @property
    def states(self) -> list[Value]:
        return [value for value in self.operands if isinstance(value.producer, StateTensor)]

    @property
    def is_persistent(self) -> bool:
        """Whether any state outlasts an invocation."""
        producers = (value.producer for value in self.operands)
        return any(isinstance(op, StateTensor) and op.persistent for op in producers)

    @property
    def has_lasting_state(self) -> bool:
        """Whether one call of the model sees what the call before left."""
        sources = (value.producer for value in self.operands)
        return any(isinstance(source, StateTensor) and source.persistent for source in sources)

    @property
    def effect(self) -> Effect:
        return Effect.READS if self.states else Effect.NONE


def _over_time(
    step: Callable[[Array], Array], x: Array, time_major: bool, backward: bool = False
) -> Any:
    direction = -1 if backward else 1
    rows = (x if time_major else x.swapaxes(0, 1))[::direction]
    return np.stack([step(row).copy() for row in rows][::direction], 0 if time_major else 1)


def _sequence_type(x: Value, units: Dim) -> TensorType:
    return x.type.with_shape((*x.shape[:-1], units))


def _size(what: str, x: Value | None, axis: int = -1) -> Dim:
    """Of an operand that must be there, with that axis."""
    if x is None or not -x.rank <= axis < x.rank:
        raise InvalidModelError(f"a recurrent layer's {what} cannot be {x.type if x else 'absent'}")
    return x.shape[axis]


def _units(cell: LstmCell[Any]) -> Dim:
    _size("weights", cell.weights[1])
    return _size("state", cell.h)


class LstmBase(Cell):
    """What the LSTM ops share. `cell` gives the parameters by name."""

    x: Value
    # As `LstmCell.flat()` gives them.
    parameters: list[Value | None]
    activation: Activation = Activation.TANH
    cell_clip: float = 0.0
    proj_clip: float = 0.0
    asymmetric_quantize_inputs: bool = False
    # The types of the tensors that only carry an integer kernel's inner scales.
    intermediates: tuple[TensorType, ...] = ()

    @property
    def cell(self) -> LstmCell[Any]:
        return LstmCell.of(self.parameters)

    def infer(self) -> TensorType | list[TensorType]:
        return _sequence_type(self.x, _units(self.cell))

    def _step(self, cell: LstmCell[Any], x: Array) -> Array:
        def gate(i: int, peephole: Array | None, c: Array) -> Any:
            recurrent = cell.recurrent_weights[i]
            driven = x @ cell.weights[i].T
            fed_back = cell.h * recurrent if recurrent.ndim == 1 else cell.h @ recurrent.T
            if self.x.type.quantization and cell.norms[i] is None:
                # The integer kernel holds each partial sum in Q3.12.
                z = np.clip(np.clip(driven + cell.biases[i], -8, 8) + fed_back, -8, 8)
                return z if peephole is None else z + peephole * c
            z = driven + fed_back
            z = z if peephole is None else z + peephole * c
            if cell.norms[i] is not None:
                z = (z - z.mean(-1, keepdims=True)) / np.sqrt(z.var(-1, keepdims=True) + 1e-8)
                z = z * cell.norms[i]
            return z + cell.biases[i]

        forget_gate = sigmoid(gate(1, cell.peepholes[1], cell.c))
        if cell.weights[0] is None:
            input_gate = 1 - forget_gate
        else:
            input_gate = sigmoid(gate(0, cell.peepholes[0], cell.c))
        c = forget_gate * cell.c + input_gate * self.activation.apply(gate(2, None, cell.c))
        c = np.clip(c, -self.cell_clip, self.cell_clip) if self.cell_clip > 0 else c
        h = sigmoid(gate(3, cell.peepholes[2], c)) * self.activation.apply(c)
        if cell.projection is not None:
            h = h @ cell.projection.T
            h = h if cell.projection_bias is None else h + cell.projection_bias
            h = np.clip(h, -self.proj_clip, self.proj_clip) if self.proj_clip > 0 else h
        cell.h[...], cell.c[...] = h, c
        return np.asarray(h)

    def _hybrid_version(self, first: int) -> int:
        return hybrid_version(self.x, self.cell.weights[1], self.asymmetric_quantize_inputs, first)


class Lstm(LstmBase, builtin="LSTM", options="LSTMOptions"):
    """One step.

    The BASIC kernel has no state tensors. Its parameters are h, weights, bias and c; its gates
    are input, cell, forget, output; it gives h, c and two scratch results.
    """

    kernel_type: LstmKernel = LstmKernel.FULL

    def infer(self) -> TensorType | list[TensorType]:
        if self.kernel_type is LstmKernel.FULL:
            return super().infer()
        if len(self.operands) != 5:
            raise InvalidModelError(f"a basic LSTM takes 5 operands, not {len(self.operands)}")
        x, h, weights, _, c = self.operands
        rows, columns = weights.dims(2)
        joined, gates = _sequence_type(x, columns), _sequence_type(c, rows)
        return [h.type, c.type, joined, gates]

    def evaluate(self, x: Array, *parameters: Any) -> Any:
        if self.kernel_type is LstmKernel.FULL:
            return self._step(LstmCell.of(parameters), x)
        h, weights, bias, c = parameters
        joined = np.concatenate([x, h], -1)
        gates = joined @ weights.T + bias
        input_gate, candidate, forget_gate, output_gate = np.split(gates, 4, -1)
        c = sigmoid(input_gate) * np.tanh(candidate) + sigmoid(forget_gate) * c
        return [sigmoid(output_gate) * np.tanh(c), c, joined, gates]

    def version(self) -> int:
        return 2 if self.kernel_type is LstmKernel.BASIC else self._hybrid_version(3)


class SequenceLstm(
    LstmBase, builtin="UNIDIRECTIONAL_SEQUENCE_LSTM", options="UnidirectionalSequenceLSTMOptions"
):
    """Runs over [batch, time, depth], or time first if `time_major`. Gives every step's output."""

    time_major: bool = False
    diagonal_recurrent_tensors: bool = False

    def evaluate(self, x: Array, *parameters: Any) -> Any:
        cell = LstmCell.of(parameters)
        return _over_time(partial(self._step, cell), x, self.time_major)

    def version(self) -> int:
        return max(self._hybrid_version(2), highest((4, self.diagonal_recurrent_tensors)))


def _both_directions(results: list[Array], merge: bool) -> Any:
    return np.concatenate(results, -1) if merge else results


def _both_types(x: Value, units: list[Dim], merge: bool) -> list[TensorType]:
    return [_sequence_type(x, count) for count in ([sum(units)] if merge else units)]


def _with_auxiliary(
    x: Array, auxiliary: Array | None, weights: Sequence[Any], extra: Sequence[Any], backward: bool
) -> tuple[Array, Sequence[Any]]:
    """One direction's input and weights. An auxiliary input without weights runs backward."""
    if auxiliary is None or extra[-1] is None:
        return auxiliary if backward and auxiliary is not None else x, weights
    pairs = zip(weights, extra, strict=True)
    joined = [None if w is None else np.concatenate([w, more], -1) for w, more in pairs]
    return np.concatenate([x, auxiliary], -1), joined


class BidirectionalSequenceLstm(
    LstmBase, builtin="BIDIRECTIONAL_SEQUENCE_LSTM", options="BidirectionalSequenceLSTMOptions"
):
    """47 parameters: both cells without states, the states, an auxiliary input and its weights."""

    time_major: bool = True
    merge_outputs: bool = False

    @staticmethod
    def cells(parameters: Sequence[Any]) -> list[LstmCell[Any]]:
        p = parameters
        return [LstmCell.of([*p[0:17], *p[34:36]]), LstmCell.of([*p[17:34], *p[36:38]])]

    def infer(self) -> list[TensorType]:
        units = [_units(cell) for cell in self.cells(self.parameters)]
        return _both_types(self.x, units, self.merge_outputs)

    def evaluate(self, x: Array, *parameters: Any) -> Any:
        results = []
        for i, cell in enumerate(self.cells(parameters)):
            extra = parameters[39 + 4 * i : 43 + 4 * i]
            rows, weights = _with_auxiliary(x, parameters[38], cell.weights, extra, i == 1)
            step = partial(self._step, cell._replace(weights=weights))
            results.append(_over_time(step, rows, self.time_major, backward=i == 1))
        return _both_directions(results, self.merge_outputs)

    def version(self) -> int:
        return self._hybrid_version(2)


class RnnBase(Cell):
    """h = activation(x * weights + h * recurrent_weights + bias)."""

    x: Value
    weights: Value
    recurrent_weights: Value
    bias: Value
    h: Value
    activation: Activation = Activation.TANH
    asymmetric_quantize_inputs: bool = False

    def infer(self) -> TensorType | list[TensorType]:
        return _sequence_type(self.x, _size("state", self.h))

    def _stepper(
        self, weights: Array, recurrent: Array, bias: Array, h: Array
    ) -> Callable[[Array], Array]:
        def step(x: Array) -> Array:
            h[...] = self.activation.apply(x @ weights.T + h @ recurrent.T + bias)
            return h

        return step

    def version(self) -> int:
        return hybrid_version(self.x, self.weights, self.asymmetric_quantize_inputs, 2)


class Rnn(RnnBase, builtin="RNN", options="RNNOptions"):
    """One step."""

    def evaluate(self, x: Array, *cell: Array) -> Any:
        return self._stepper(*cell)(x).copy()


class SequenceRnn(RnnBase, builtin="UNIDIRECTIONAL_SEQUENCE_RNN", options="SequenceRNNOptions"):
    """Runs over [batch, time, depth], or time first if `time_major`. Gives every step's output."""

    time_major: bool = False

    def evaluate(self, x: Array, *cell: Array) -> Any:
        return _over_time(self._stepper(*cell), x, self.time_major)


class BidirectionalSequenceRnn(
    RnnBase, builtin="BIDIRECTIONAL_SEQUENCE_RNN", options="BidirectionalSequenceRNNOptions"
):
    """Two cells, one of which runs backward. `merge_outputs` joins their results into one."""

    backward_weights: Value | None = None
    backward_recurrent_weights: Value | None = None
    backward_bias: Value | None = None
    backward_h: Value | None = None
    auxiliary: Value | None = None
    auxiliary_weights: Value | None = None
    backward_auxiliary_weights: Value | None = None
    time_major: bool = False
    merge_outputs: bool = False

    def infer(self) -> list[TensorType]:
        units = [_size("state", h) for h in (self.h, self.backward_h)]
        return _both_types(self.x, units, self.merge_outputs)

    def evaluate(self, x: Array, *p: Any) -> Any:
        results = []
        # In batch-major order the kernel ignores an auxiliary input that has no weights.
        auxiliary = p[8] if self.time_major or p[9] is not None else None
        for i in (0, 1):
            rows, weights = _with_auxiliary(x, auxiliary, [p[4 * i]], [p[9 + i]], i == 1)
            step = self._stepper(weights[0], *p[4 * i + 1 : 4 * i + 4])
            results.append(_over_time(step, rows, self.time_major, backward=i == 1))
        return _both_directions(results, self.merge_outputs)


class Svdf(Cell, builtin="SVDF", options="SVDFOptions"):
    """`memory` holds each filter's latest responses, oldest first."""

    x: Value
    weights: Value
    time_weights: Value
    bias: Value | None
    memory: Value
    rank: int = 1
    activation: Activation = Activation.NONE
    asymmetric_quantize_inputs: bool = False

    def infer(self) -> TensorType:
        return _sequence_type(self.x, _size("weights", self.weights, 0) // max(self.rank, 1))

    def evaluate(
        self, x: Array, weights: Array, time: Array, bias: Array | None, memory: Array
    ) -> Any:
        old = memory.reshape(len(x), *time.shape)
        new = np.concatenate([old[..., 1:], (x @ weights.T)[..., None]], -1)
        memory[...] = new.reshape(memory.shape)
        y = (new * time).reshape(len(x), len(time) // self.rank, -1).sum(-1)
        y = y if bias is None else y + bias
        return y if self.x.type.quantization else self.activation.apply(y)  # as the kernel does

    def version(self) -> int:
        hybrid = is_hybrid(self.x, self.weights)
        asymmetric = hybrid and self.asymmetric_quantize_inputs
        return highest((2, hybrid), (3, self.x.dtype.is_integer), (4, asymmetric))
