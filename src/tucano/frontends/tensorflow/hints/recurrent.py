"""The recurrent builtins that hints name. A hint's input indices are those of the builtin."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from tucano import ops
from tucano.frontends.tensorflow.hints import LSTM, RNN
from tucano.ir import DType, TensorType, Value
from tucano.ops import Builder

# The LSTM's operands. A group of four is for the input, forget, cell and output gates.
_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES = (1, 2, 3, 4), (5, 6, 7, 8), (12, 13, 14, 15)
_INPUT_PEEPHOLE = 9
_PEEPHOLES = {_INPUT_PEEPHOLE, 10, 11}
_PROJECTION, _PROJECTION_BIAS = 16, 17
_INPUT_GATE = {_INPUT_WEIGHTS[0], _RECURRENT_WEIGHTS[0], _BIASES[0]}
# Each operand's shape in units (n), input depth (d) and output depth (p).
_SHAPES = {
    LSTM: {
        **dict.fromkeys(_INPUT_WEIGHTS, "nd"),
        **dict.fromkeys(_RECURRENT_WEIGHTS, "np"),
        **dict.fromkeys([*_PEEPHOLES, *_BIASES], "n"),
        _PROJECTION: "pn",
        _PROJECTION_BIAS: "p",
    },
    RNN: {1: "nd", 2: "nn", 3: "n"},
}
_STATES = {LSTM: {18: "p", 19: "n"}, RNN: {4: "n"}}
_LSTM_OPERANDS = 24
# From here on, the time-major kernel gains more than two transposes cost.
_LARGE_BATCH = 8


class MismatchError(Exception):
    """Why a region is not the builtin that its hint names."""


class Layer(NamedTuple):
    name: str
    weights: Mapping[int, Value]
    sizes: Mapping[str, int]
    cell_clip: float = 0.0
    proj_clip: float = 0.0


def layer_of(
    name: str,
    inputs: Mapping[int, Sequence[Value]],
    outputs: Mapping[int, Sequence[Value]],
    *,
    from_zero: bool = False,
) -> Layer:
    """The builtin that the values at a hint's marks describe. Clips are read off the outputs."""
    weights = {i: xs[0] for i, xs in inputs.items() if i and i not in _STATES[name]}
    wanted = _lstm_weights(weights.keys()) if name == LSTM else set(_SHAPES[RNN])
    if odd := wanted ^ weights.keys():
        lack = "it lacks" if min(odd) in wanted else "the fused op has no use for"
        raise MismatchError(f"{lack} input {min(odd)}")
    sizes: dict[str, int] = {}
    for index, weight in weights.items():
        if weight.constant is None or weight.dtype is not DType.FLOAT32:
            raise MismatchError(f"its input {index} is not a float32 constant")
        letters, shape = _SHAPES[name][index], weight.constant.shape
        pairs = zip(letters, shape, strict=False)
        if len(shape) != len(letters) or any(sizes.setdefault(k, n) != n for k, n in pairs):
            raise MismatchError(f"its input {index} cannot have the shape {list(shape)}")
    if _PROJECTION not in weights and sizes.setdefault("p", sizes["n"]) != sizes["n"]:
        raise MismatchError(f"it lacks input {_PROJECTION}")
    if from_zero and any(inputs[i][0].uniform != 0 for i in _STATES[name] if i in inputs):
        raise MismatchError("its initial state is not zero, and the fused op takes none")
    if name == RNN:
        return Layer(name, weights, sizes)
    cell_clip, proj_clip = (_clip(outputs[i][0]) if i in outputs else 0.0 for i in (1, 2))
    return Layer(name, weights, sizes, cell_clip, proj_clip if _PROJECTION in weights else 0.0)


def _lstm_weights(given: Set[int]) -> set[int]:
    """The operands of the LSTM that has each optional part of which anything is given."""
    wanted = {*_INPUT_WEIGHTS, *_RECURRENT_WEIGHTS, *_BIASES}
    if given & _PEEPHOLES:
        wanted |= _PEEPHOLES
    if not given & _INPUT_GATE:
        wanted -= {*_INPUT_GATE, _INPUT_PEEPHOLE}
    if _PROJECTION in given:
        wanted |= given & {_PROJECTION, _PROJECTION_BIAS}
    return wanted


def _clip(value: Value) -> float:
    bounds = {}
    while isinstance(op := value.producer, ops.Maximum | ops.Minimum) and type(op) not in bounds:
        bounds[type(op)], value = op.y.uniform, op.x
    high = bounds.get(ops.Minimum)
    return float(high) if high and high > 0 and bounds.get(ops.Maximum) == -high else 0.0


def add_layer(b: Builder, layer: Layer, x: Value, axis: int) -> Value:
    """Every h for a sequence whose time is on this axis. Each invocation starts from zero."""
    if x.dtype is not DType.FLOAT32 or x.shape[2] != layer.sizes["d"]:
        raise MismatchError(f"its weights do not fit an input of {x.type}")
    batch = x.shape[1 - axis]
    operands: dict[int, Value] = dict(layer.weights)
    for index, letter in _STATES[layer.name].items():
        type = TensorType(DType.FLOAT32, (batch, layer.sizes[letter]))
        operands[index] = b.add(ops.StateTensor(type, persistent=False))
    if layer.name == RNN:
        weights, recurrent, bias, h = (operands[i] for i in range(1, 5))
        return b.add(ops.SequenceRnn(x, weights, recurrent, bias, h, time_major=axis == 0))
    parameters = [operands.get(i) for i in range(1, _LSTM_OPERANDS)]
    clips = layer.cell_clip, layer.proj_clip
    return b.add(ops.SequenceLstm(x, parameters, ops.Activation.TANH, *clips, time_major=axis == 0))


def is_small_batch(batch: object) -> bool:
    return isinstance(batch, int) and batch < _LARGE_BATCH


def sequence_of(b: Builder, steps: Sequence[Value]) -> tuple[Value, int]:
    """The steps as one tensor, and its axis of time. If they were cut out of one, it is that."""
    op = steps[0].producer
    if isinstance(op, ops.Unpack) and (axis := op.axis % 3) < 2:
        if list(op.outputs) == list(steps):
            return op.x, axis
        if list(op.outputs) == list(steps)[::-1]:
            return b.reverse(op.x, axis), axis
    axis = 1 if is_small_batch(steps[0].shape[0]) else 0
    return b.stack(steps, axis), axis
