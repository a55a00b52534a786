"""The dropout of a recurrent layer that is called with `training=True`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tucano.frontends.keras.annotations import conformed
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.layers.noise import dropout_mask, dropped
from tucano.ir import Value

_GATES = {"SimpleRNN": 1, "GRU": 3, "LSTM": 4}


class Masks(NamedTuple):
    """The factors of a cell's input and state, the same at every step: none, one, or one a gate."""

    inputs: Sequence[Value] = ()
    states: Sequence[Value] = ()


def _rates(c: Call) -> list[float]:
    options = ("dropout", "recurrent_dropout")
    return [conformed(name, c.layer.config.get(name) or 0, float) for name in options]


def _drops_each_step(c: Call) -> bool:
    """Where cuDNN could run the layer, Keras 2 drops from the whole sequence, even on a CPU."""
    config, kind = c.layer.config, c.layer.kind
    return (
        not (c.keras_3 or c.tracer.standalone)
        and (kind == "LSTM" or (kind == "GRU" and bool(config.get("reset_after"))))
        and (config.get("activation"), config.get("recurrent_activation")) == ("tanh", "sigmoid")
        and not (config.get("recurrent_dropout") or config.get("unroll"))
        and bool(config.get("use_bias"))
    )


def with_dropped_steps(c: Call, sequence: Value) -> Value:
    """The sequence, with the dropout that `dropout_masks` leaves out."""
    return dropped(c, sequence, _rates(c)[0]) if _drops_each_step(c) else sequence


def dropout_masks(c: Call, x: Value, kernel: Value, recurrent: Value) -> Masks:
    """Newly drawn for each example of `x`."""
    rates = _rates(c)
    if not (any(rates) and c.training) or _drops_each_step(c):
        return Masks()
    gates = _GATES[c.layer.kind.removesuffix("Cell")]
    # Keras 3 does not save its choice. It takes the gates one by one if states are dropped.
    by_gate = c.layer.config.get("implementation", 1 if rates[1] else 2) == 1
    if gates > 1 and rates[1] and (c.tracer.overrides_training or not by_gate):
        c.tracer.refuse_training(c.layer, ", and releases differ in how they drop its states")
    masks = []
    for weights, rate in zip((kernel, recurrent), rates, strict=True):
        shape, count = [c.b.dim(x, 0), c.b.dim(weights, 0)], gates if by_gate else 1
        masks.append([dropout_mask(c, shape, rate, c.dtype) for _ in range(count if rate else 0)])
    return Masks(*masks)
