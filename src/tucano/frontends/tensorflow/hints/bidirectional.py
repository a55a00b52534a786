"""Once the graph is whole: joins hinted layers into bidirectional ops, and spares transposes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations
from typing import TypeAlias

from tucano import ops
from tucano.frontends.tensorflow.hints.recurrent import is_small_batch
from tucano.ir import Op, Value
from tucano.ops import Builder

Fused: TypeAlias = ops.SequenceLstm | ops.SequenceRnn
_CELL_WEIGHTS = 17
_AUXILIARY = 9
_SWAP = [1, 0, 2]


def arrange_layers(layers: Sequence[Op], *, bidirectional: bool) -> None:
    """The layers are those that hints gave, in the order of their graphs."""
    arranged: list[Op] = [op for op in layers if op.graph is not None and op.output.uses]
    fused = [op for op in arranged if isinstance(op, Fused)] if bidirectional else []
    for forward, backward in permutations(fused, 2):
        if _is_pair(forward, backward):
            earlier = min(forward, backward, key=arranged.index)
            arranged[arranged.index(earlier)] = _join(forward, backward, earlier)
    for op in arranged:
        _take_untransposed(op)


def _take_untransposed(op: Op) -> None:
    """The builtins take batch-major input too. The next layer then finds its own transposed."""
    source, graph, time_major = op.data.producer, op.graph, op.attributes["time_major"]
    if graph is None or not isinstance(source, ops.Transpose) or source.order != _SWAP:
        return
    if time_major and not is_small_batch(op.data.shape[1]):
        return
    with Builder(graph) as b:
        b.move_before(op)
        b.origins = op.origins
        results = b.add_all(op.replaced(x=source.x, time_major=not time_major))
        for old, new in zip(op.outputs, results, strict=True):
            old.replace_uses(b.transpose(new, _SWAP))
    graph.erase(op)


def _is_pair(forward: Fused, backward: Fused) -> bool:
    if forward.graph is None or forward.graph is not backward.graph:
        return False
    if type(forward) is not type(backward) or forward.attributes != backward.attributes:
        return False
    # The kernel holds the backward weights to the forward layer's sizes.
    ahead, back = ([x and x.type for x in layer.inputs[1:]] for layer in (forward, backward))
    if ahead != back:
        return False
    axis = _time_axis(forward)
    first, second = forward.x.producer, backward.x.producer
    if isinstance(first, ops.Pack) and isinstance(second, ops.Pack):
        return first.axis == second.axis == axis and first.xs == second.xs[::-1]
    return _reversed_from(backward.x, axis) is forward.x


def _time_axis(layer: Fused) -> int:
    return 0 if layer.time_major else 1


def _reversed_from(value: Value, axis: int) -> Value | None:
    op = value.producer
    return op.x if isinstance(op, ops.Reverse) and op.axes.ints in ([axis], [axis - 3]) else None


def _join(forward: Fused, backward: Fused, earlier: Op) -> Op:
    graph, axis = forward.graph, _time_axis(forward)
    assert graph is not None
    with Builder(graph) as b:
        b.move_before(earlier)
        b.origins = (*backward.origins, *forward.origins)
        source = forward.x.producer
        x = b.stack(source.xs, axis) if isinstance(source, ops.Pack) else forward.x
        both = _bidirectional(b, x, forward, backward)
        ahead, back = b.add_all(both)
        forward.output.replace_uses(ahead)
        _replace_by_reverse(b, backward.output, back, axis)
        graph.erase(forward)
        graph.erase(backward)
        _join_steps(b, ahead, back)
    return both


def _bidirectional(b: Builder, x: Value, forward: Fused, backward: Fused) -> Op:
    def states(layer: Fused) -> list[Value]:
        return [b.add(ops.StateTensor(state.type, persistent=False)) for state in layer.states]

    operands: list[Value | None]
    options = forward.attributes
    if isinstance(forward, ops.SequenceRnn):
        operands = [
            *forward.inputs[1:4],
            *states(forward),
            *backward.inputs[1:4],
            *states(backward),
        ]
        return ops.BidirectionalSequenceRnn.create([x, *operands], options)
    operands = [w for layer in (forward, backward) for w in layer.inputs[1 : 1 + _CELL_WEIGHTS]]
    operands += [*states(forward), *states(backward), *[None] * _AUXILIARY]
    del options["diagonal_recurrent_tensors"]
    return ops.BidirectionalSequenceLstm.create([x, *operands], options)


def _replace_by_reverse(b: Builder, old: Value, new: Value, axis: int) -> None:
    """Most users only turn the backward results round again."""
    for user in dict.fromkeys(old.users):
        if isinstance(user, ops.Unpack) and user.axis == axis:
            for row, same in zip(user.outputs, b.unstack(new, axis)[::-1], strict=True):
                row.replace_uses(same)
        elif isinstance(user, ops.Reverse) and _reversed_from(user.output, axis):
            user.output.replace_uses(new)
    old.replace_uses(b.reverse(new, axis))


def _join_steps(b: Builder, ahead: Value, back: Value) -> None:
    """One concatenation of both sequences, in place of one for each step."""
    first, second = (
        next((op for op in y.users if isinstance(op, ops.Unpack)), None) for y in (ahead, back)
    )
    if first is None or second is None or not first.axis == second.axis < 2:
        return
    joins = [
        (step, op)
        for step, pair in enumerate(zip(first.outputs, second.outputs, strict=True))
        for op in pair[0].users
        if isinstance(op, ops.Concatenation) and op.axis in (1, -1) and tuple(op.xs) == pair
    ]
    if len(joins) > 1:
        b.move_before(second.next)
        rows = b.unstack(b.concat([ahead, back], 2), first.axis)
        for step, op in joins:
            op.output.replace_uses(rows[step])
