"""Recurrent layers and their wrappers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD, conformed, misfit
from tucano.frontends.keras.architecture import Layer, leaves, mapped
from tucano.frontends.keras.arguments import Steps, require_rank
from tucano.frontends.keras.calls import Call, Masked, compute_dtype
from tucano.frontends.keras.layers.cells import (
    CELL_OPTIONS,
    CELL_SLOTS,
    Cell,
    cell_of_layer,
    lstm_update,
    make_cell,
    make_cudnn_cell,
    slots_of_inner_cell,
)
from tucano.frontends.keras.layers.convolution import convolve
from tucano.frontends.keras.layers.distributed import differs_by_step, step_by_step
from tucano.frontends.keras.layers.recurrent_dropout import with_dropped_steps
from tucano.frontends.keras.layers.sequences import scan
from tucano.frontends.keras.registry import find_recipe, in_ranks, layer
from tucano.ir import DType, Value
from tucano.ops import Builder, Size

_OPTIONS = [
    *CELL_OPTIONS,
    *["return_state", "go_backwards", "stateful", "unroll", "zero_output_for_mask", "time_major"],
]
_CONVOLUTION_OPTIONS = [
    "filters",
    "kernel_size",
    "strides",
    "padding",
    "data_format",
    "dilation_rate",
]
# From this release on, no mask leaves a recurrent layer or its wrappers.
_ENDS_MASKS = (3, 16)
_MERGES: dict[str, Callable[[Builder, Value, Value], Value]] = {
    "concat": lambda b, x, y: b.concat([x, y], x.rank - 1),
    "sum": lambda b, x, y: x + y,
    "mul": lambda b, x, y: x * y,
    "ave": lambda b, x, y: (x + y) * 0.5,
}


def _separated(sequences: Any, initial_state: Any) -> tuple[Value, list[Value]]:
    """Keras 2 lists the states after the sequence."""
    x, *states = _tensors("sequences", sequences)
    initial = [state for state in leaves(initial_state) if state is not None]
    return x, states or conformed("initial_state", initial, list[Value])


def _tensors(name: str, structure: Any) -> list[Value]:
    """Those of an argument, which must have one at least."""
    tensors: list[Value] = conformed(name, list(leaves(structure)), list[Value])
    if not tensors:
        raise misfit(f"its {name!r} has no tensor")
    return tensors


def _applied(c: Call, passed: Any, initial_state: Any) -> Value | None:
    """Keras 3 hands a layer its input's mask only if there is no other tensor in the call."""
    if c.keras_3 and any(leaves(initial_state)) and not any(leaves(passed)):
        return None
    return c.mask("sequences", passed)


def _run(
    c: Call, x: Value, states: Sequence[Value], mask: Value | None, paired: bool = False
) -> list[Value]:
    """The output and the last states. `paired` is for one direction of a Bidirectional."""
    b, config = c.b, c.layer.config
    whole, time_major = bool(config["return_sequences"]), bool(config.get("time_major"))
    if time_major:
        x, mask = b.move_axis(x, 0, 1), mask and b.move_axis(mask, 0, 1)
    x, is_first = c.real(x), config.get("data_format") == "channels_first"
    if c.layer.kind.startswith("Conv"):
        x, cell = _convolutional(c, b.move_axis(x, 2, -1) if is_first else x)
        states = [b.move_axis(state, 1, -1) if is_first else state for state in states]
    elif c.layer.kind.startswith("CuDNN"):
        cell = make_cudnn_cell(c)
    elif c.layer.kind == "RNN":
        cell = cell_of_layer(c, x)
    else:
        x, cell = with_dropped_steps(c, x), make_cell(c, x, "cell/")
    if c.tracer.reverses_stacks and cell.output and (states or config.get("return_state")):
        cause = "Keras before 2.2.3 ordered the states of stacked cells differently"
        raise UnsupportedError(cause, EXPORT_INSTEAD)
    zeroes = (
        whole and not c.tracer.standalone if paired else bool(config.get("zero_output_for_mask"))
    )
    y, *last = scan(c, cell, x, states, mask, zeroes_masked=zeroes, in_place=paired)
    if is_first:
        y, last = (
            b.move_axis(y, -1, 2 if whole else 1),
            [b.move_axis(state, -1, 1) for state in last],
        )
    y = b.move_axis(y, 0, 1) if time_major and whole else y
    return [y, *last] if config.get("return_state") else [y]


def _convolutional(c: Call, x: Value) -> tuple[Value, Cell]:
    """The input's share of the gates at all steps, and the cell that takes that."""
    if c.layer.config.get("dropout") or c.layer.config.get("recurrent_dropout"):
        c.tracer.refuse_training(c.layer)
    b, recurrent = c.b, c.weight("cell/recurrent_kernel")
    steps = b.dims(x)[:2]
    window = c.option("strides", Steps), c.option("padding", str), c.option("dilation_rate", Steps)
    shares = c.biased(convolve(c, _merged(b, x), c.weight("cell/kernel"), *window), "cell/bias")

    def step(share: Value, states: Sequence[Value]) -> tuple[Value, list[Value]]:
        return lstm_update(c, share + convolve(c, states[0], recurrent, 1, "same"), states[1])

    shape = [*b.dims(shares)[1:-1], b.dim(recurrent, -2)]
    return _unmerged(b, shares, steps), Cell(step, [shape, shape])


def _merged(b: Builder, x: Value) -> Value:
    require_rank("a sequence", x, 2)
    batch, length, *rest = b.dims(x)
    return b.reshape(x, [batch * length, *rest])


def _unmerged(b: Builder, x: Value, steps: Sequence[Size]) -> Value:
    return b.reshape(x, [*steps, *b.dims(x)[1:]])


@layer("SimpleRNN", "LSTM", "GRU", slots=slots_of_inner_cell, ignores=_OPTIONS)
@layer(*in_ranks("ConvLSTM#D"), slots=slots_of_inner_cell, ignores=_OPTIONS + _CONVOLUTION_OPTIONS)
@layer("CuDNNLSTM", "CuDNNGRU", slots=CELL_SLOTS, ignores=_OPTIONS)
@layer("RNN", ignores=_OPTIONS)
def recurrent(
    c: Call, sequences: Any, initial_state: Any = None, mask: Any = None, *, return_sequences: bool
) -> list[Any]:
    y, *states = _run(c, *_separated(sequences, initial_state), _applied(c, mask, initial_state))
    mask = c.onward_mask("sequences", mask)
    return [Masked(y, mask if return_sequences and c.version < _ENDS_MASKS else None), *states]


@layer("Bidirectional")
def bidirectional(
    c: Call,
    sequences: Any,
    initial_state: Any = None,
    mask: Any = None,
    constants: None = None,
    *,
    merge_mode: Literal["concat", "sum", "mul", "ave"] | None,
) -> list[Any]:
    x, states = _separated(sequences, initial_state)
    applied, half, runs = _applied(c, mask, initial_state), len(states) // 2, []
    mask = c.onward_mask("sequences", mask)
    directions = c.part("forward_layer"), c.part("backward_layer")
    for inner, own in zip(directions, (states[:half], states[half:]), strict=True):
        if inner.composite:
            runs.append(_replaced_direction(c, inner, [Masked(x, applied), *map(Masked, own)]))
            continue
        if (recipe := find_recipe(inner)) is None or recipe.build is not recurrent:
            raise UnsupportedError(f"it wraps a custom {inner.kind}", EXPORT_INSTEAD)
        c.tracer.check(inner, recipe)
        runs.append(_run(Call(c.tracer, inner, {}), x, own, applied, paired=True))
    (ahead, *ahead_states), (back, *back_states) = runs
    if c.keras_3:
        ahead, back = c.real(ahead), c.real(back)
    config = directions[0].config
    if config["return_sequences"] and config.get("go_backwards"):
        # Keras turns the second layer's outputs round, whichever way that went.
        ahead, back = (c.b.reverse(y, int(not config.get("time_major"))) for y in (ahead, back))
    outputs = [ahead, back] if merge_mode is None else [_MERGES[merge_mode](c.b, ahead, back)]
    passes = config["return_sequences"] and c.version < _ENDS_MASKS
    return [*(Masked(y, mask if passes else None) for y in outputs), *ahead_states, *back_states]


def _replaced_direction(c: Call, inner: Layer, inputs: list[Masked]) -> list[Value]:
    """Its Composite gives the outputs in the order in which they are made, as the layer would."""
    y, *states = (result.value for result in c.run(inner, inputs))
    if inner.config["return_sequences"] and inner.config.get("go_backwards"):
        y = c.b.reverse(y, int(not inner.config.get("time_major")))
    return [y, *states]


@layer("TimeDistributed")
def time_distributed(c: Call, inputs: Any, mask: Any = None) -> list[Masked]:
    b, inner, tensors = c.b, c.part("layer"), _tensors("inputs", inputs)
    onward, mask = c.onward_mask("inputs", mask), c.mask("inputs", mask)
    if any(x.config.get("stateful") for x in inner.walk()):
        raise UnsupportedError("it wraps a stateful layer", EXPORT_INSTEAD)
    if inner.kind == "Dense" and not inner.composite:  # which takes any rank
        results = [Masked(c.run(inner, Masked(conformed("inputs", inputs, Value)))[0].value)]
    else:
        steps = b.dims(tensors[0])[:2]
        # A mask of whole steps means nothing within one, except to a softmax.
        within = _merged(b, mask) if mask and mask.rank > 2 else None
        if mask and not within and c.keras_3 and inner.kind == "Softmax":
            within = b.reshape(mask, [-1, *[1] * (tensors[0].rank - 2)])
        made = c.run(inner, mapped(lambda x: Masked(_merged(b, x), within), inputs))
        results = [
            Masked(_unmerged(b, y.value, steps), y.mask and _unmerged(b, y.mask, steps))
            for y in made
        ]
        if differs_by_step(c, inner, [*tensors, *filter(None, [mask])], made):
            results = step_by_step(c, inner, inputs, mask if mask and mask.rank > 2 else None)
    if c.keras_3 and compute_dtype(c.layer) is DType.FLOAT64 and not inner.is_model:
        # Keras bypasses the inner layer's cast, so the wider floats prevail.
        results = [Masked(c.real(y.value)) if y.dtype.is_float else y for y in results]
    if c.keras_3 or c.version < (2, 2):
        return [Masked(y.value, onward if c.version < _ENDS_MASKS else None) for y in results]
    of_steps = mask and (b.any(mask, range(2, mask.rank)) if mask.rank > 2 else onward)
    return [Masked(y.value, y.mask or of_steps) for y in results]
