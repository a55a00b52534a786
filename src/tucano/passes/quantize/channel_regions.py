"""Follows channels from the layers that make them to the layers that read them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.ir import Array, Graph, Op, Value
from tucano.ir.dims import normalize_axis
from tucano.passes.quantize.gates import is_gate
from tucano.passes.quantize.operands import float_operands, is_float32

# A positive factor passes through these.
_HOMOGENEOUS = ops.Activation.NONE, ops.Activation.RELU


class Region(NamedTuple):
    """Values whose channels can be multiplied by gains, which the layers around them undo."""

    # For each value, the number that each of its channels has in the region.
    channels: dict[Value, Array]
    size: int
    # For the region of a factor: the product, which the other operand's region has to even out.
    product: Value | None = None

    @property
    def writers(self) -> list[ops.Affine]:
        return [v.producer for v in self.channels if isinstance(v.producer, ops.Affine)]

    @property
    def users(self) -> list[Op]:
        return list(dict.fromkeys(user for value in self.channels for user in value.users))

    @property
    def readers(self) -> list[ops.Affine]:
        return [op for op in self.users if isinstance(op, ops.Affine)]


def input_channels(layer: Op) -> int | None:
    """The size of the operand's last axis, if that is the axis that the weights run along."""
    assert isinstance(layer, ops.Affine)
    last = _depth(layer.x)
    flattens = isinstance(layer, ops.FullyConnected) and last != layer.weights.shape[1]
    return None if flattens else last


def regions(graph: Graph, passes: Callable[[Op], bool]) -> Iterator[Region]:
    """`passes` tells which of the gates may have gains at their inputs.

    A product may lie in the regions of both its operands, as that of a squeeze-excite block does.
    It then has the product of their gains. The regions of the factors come first.
    """
    seen: set[Value] = set()
    layers = list(filter(_is_plain_layer, graph))
    for op in layers:
        if chain := _factor_chain(op.output):
            numbers = np.arange(_depth(op.output) or 0)
            yield Region(dict.fromkeys(chain, numbers), len(numbers), chain[-1])
    for op in layers:
        if op.output not in seen:
            values = _connected(op.output, passes)
            seen.update(values)
            if all(_is_made(v, passes) and _is_undone(v, passes) for v in values):
                yield _numbered(graph, values, passes)


def _factor_chain(start: Value) -> list[Value]:
    """From a layer's result to the product that it is the factor of, if only layers read that."""

    def passes(op: Op) -> bool:
        return False

    chain = [start]
    while _is_made(start, passes) and chain[-1].has_one_use:
        (user,) = chain[-1].users
        if not isinstance(user, ops.Mul) or not (carried := _carried(user, passes)):
            break
        chain.append(user.output)
        if carried != chain[-2:-1]:
            are_layers = all(isinstance(op, ops.Affine) for op in user.output.users)
            is_fit = _depth(start) == _depth(user.output) and _is_undone(user.output, passes)
            return chain if are_layers and is_fit else []
        if len([x for x in user.operands if x.constant is None]) > 1:
            break
    return []


def _depth(value: Value) -> int | None:
    last = (value.type.shape or (None,))[-1]
    return last if isinstance(last, int) and last else None


def _is_plain_layer(op: Op | None) -> bool:
    """Shared weights would have to be stored once for each set of gains."""
    return (
        isinstance(op, ops.Affine)
        and is_float32(op.x)
        and op.weights.constant is not None
        and op.weights.has_one_use
        and (op.bias is None or op.bias.constant is not None)
        and not op.is_grouped
    )


def _carried(op: Op | None, passes: Callable[[Op], bool]) -> list[Value]:
    """The operands whose channels may be scaled before the op as well as after it."""
    if op is None or not op.outputs or not all(map(_depth, op.outputs)):
        return []
    if isinstance(op, ops.Pool | ops.Arithmetic) and op.activation not in _HOMOGENEOUS:
        return []
    operands = float_operands(op)
    if isinstance(op, ops.Concatenation | ops.Split | ops.SplitV):
        return operands if all(map(_depth, operands)) else []
    alike = [x for x in operands if _depth(x) == _depth(op.outputs[0])]
    if isinstance(op, ops.Mul):
        return [] if op.x is op.y else sorted(alike, key=_is_factor(op))[:1]
    if isinstance(op, ops.Mean | ops.ReduceMax):
        keeps = op.reduced is not None and bool(alike) and op.x.rank - 1 not in op.reduced
    elif isinstance(op, ops.Pad):
        keeps = True
    elif isinstance(op, ops.HardSwish):
        keeps = passes(op)
    else:
        keeps = isinstance(op, _SCALING)
    return alike if keeps and alike == operands else []


_SCALING = (
    ops.Add, ops.Sub, ops.MaxPool2D, ops.AveragePool2D, ops.Reshape, ops.Relu, ops.LeakyRelu,
    ops.Resize,
)  # fmt: skip


def _is_factor(op: ops.Mul) -> Callable[[Value], tuple[bool, bool]]:
    """A key by which the signal sorts ahead of the gate or the constant that scales it."""
    return lambda x: (
        x.constant is not None or isinstance(x.producer, ops.Logistic | ops.Tanh),
        x.type.shape != op.output.type.shape,
    )


def _connected(start: Value, passes: Callable[[Op], bool]) -> dict[Value, None]:
    found, pending = {start: None}, [start]
    while pending:
        value = pending.pop()
        for op in value.producer, *value.users:
            carried = _carried(op, passes)
            if op and carried and (value in carried or value in op.outputs):
                new = [v for v in dict.fromkeys((*carried, *op.outputs)) if v not in found]
                found |= dict.fromkeys(new)
                pending += new
    return found


def _is_made(value: Value, passes: Callable[[Op], bool]) -> bool:
    """Whether its producer can apply gains, or pass them on."""
    source = value.producer
    if not isinstance(source, ops.Affine):
        return bool(_carried(source, passes))
    # Gains are one or more, and keep a channel under the clamp of a RELU6 unless it reached that.
    is_scalable = source.activation in (*_HOMOGENEOUS, ops.Activation.RELU6)
    return is_scalable and _is_plain_layer(source) and _depth(value) is not None


def _is_undone(value: Value, passes: Callable[[Op], bool]) -> bool:
    """Whether each user can undo gains, or pass them on."""

    def takes_gains(user: Op) -> bool:
        if isinstance(user, ops.Affine):
            return _is_plain_layer(user) and input_channels(user) is not None
        return value in _carried(user, passes) or (is_gate(user) and passes(user))

    return all(map(takes_gains, value.users))


def _numbered(graph: Graph, values: dict[Value, None], passes: Callable[[Op], bool]) -> Region:
    numbers: dict[Value, Array] = {}
    same: list[int] = []  # for each number, a lower one that it was added to, or itself
    makers = {value.producer for value in values}
    for op in filter(makers.__contains__, graph):
        if isinstance(op, ops.Affine):
            numbers[op.output] = np.arange(_depth(op.output) or 0) + len(same)
            same += numbers[op.output].tolist()
            continue
        parts = [numbers[x] for x in _carried(op, passes)]
        if _is_along_channels(op):
            ends = np.cumsum([_depth(y) or 0 for y in op.outputs])
            pieces = np.split(np.concatenate(parts), ends[:-1])
            numbers |= zip(op.outputs, pieces, strict=True)
            continue
        numbers |= dict.fromkeys(op.outputs, parts[0])
        for added in zip(*(part.tolist() for part in parts), strict=True):
            roots = [_root(same, number) for number in added]
            for root in roots:
                same[root] = min(roots)
    distinct, final = np.unique([_root(same, n) for n in range(len(same))], return_inverse=True)
    return Region({value: final[own] for value, own in numbers.items()}, len(distinct))


def _is_along_channels(op: Op) -> bool:
    if isinstance(op, ops.Concatenation):
        return normalize_axis(op.axis, op.output.rank) == op.output.rank - 1
    return isinstance(op, ops.Split | ops.SplitV) and _depth(op.x) != _depth(op.outputs[0])


def _root(same: list[int], number: int) -> int:
    while same[number] != number:
        number = same[number]
    return number
