"""FakeQuant, whose TensorFlow forms know only one range, or one for each index of the last axis."""

from __future__ import annotations

from tucano.backends.tensorflow.export.nodes import node, pinned
from tucano.decompose.fake_quant import rounded_weights
from tucano.ir import Value
from tucano.ops import Builder, FakeQuant
from tucano.rewrite import rule


@rule
def fake_quant_node(b: Builder, op: FakeQuant) -> Value:
    steps = {"num_bits": op.num_bits, "narrow_range": op.narrow_range}
    if op.axis is None and op.min < op.max:  # type: ignore[operator]
        return node(
            b, "FakeQuantWithMinMaxArgs", [op.x], op.x.type, min=op.min, max=op.max, **steps
        )
    ranges = pinned(b, op.min), pinned(b, op.max)
    if op.axis is None:
        return node(b, "FakeQuantWithMinMaxVars", [op.x, *ranges], op.x.type, **steps)
    order = list(range(op.x.rank))
    order[op.axis], order[-1] = order[-1], order[op.axis]
    x = _swapped(b, op.x, order)
    rounded = node(b, "FakeQuantWithMinMaxVarsPerChannel", [x, *ranges], x.type, **steps)
    return _swapped(b, rounded, order)


def _swapped(b: Builder, x: Value, order: list[int]) -> Value:
    """A node, so that it is not folded: weights stay stored in the order in which they are used."""
    if order == sorted(order):
        return x
    type = x.type.with_shape(x.shape[axis] for axis in order)
    return node(b, "Transpose", [x, b.vector(order)], type)


@rule
def without_fake_quant(b: Builder, op: FakeQuant) -> Value:
    """Weights keep their rounded values, and activations their clamp."""
    if (weights := rounded_weights(b, op)) is not None:
        return weights
    parameters = op.parameters()
    shape = () if op.axis is None else [-1] + [1] * (op.x.rank - 1 - op.axis)
    low, high = (
        ((step - parameters.zero_point) * parameters.scale).reshape(shape) for step in op.steps
    )
    return b.clip(op.x, pinned(b, low), pinned(b, high))
