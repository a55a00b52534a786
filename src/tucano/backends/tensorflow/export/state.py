"""Makes the hidden state of recurrent ops explicit, so that a caller can stream."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

from tucano import ops
from tucano.backends.tensorflow.export.nodes import building_before, replace
from tucano.backends.tensorflow.export.real_values import RealValues
from tucano.errors import UnsupportedError
from tucano.ir import Graph, Model, Signature, Value
from tucano.ops.recurrent import Cell


class State(Value):
    """An input for recurrent state. Where TensorFlow allows it, it defaults to zero."""

    __slots__ = ()


def expose_state(model: Model, real: RealValues) -> None:
    """Entry graphs take `state_<i>` and give `next_state_<i>`."""
    for graph in model.graphs():
        latest = _decompose_cells(model, graph, real)
        signatures = [s for s in model.signatures if s.graph is graph]
        for op in graph:
            if isinstance(op, ops.StateTensor):
                final = latest.get(op.output, op.output)
                with building_before(model, graph, op) as b:
                    if not op.persistent:
                        first = b.full_like(op.output, 0)
                    elif signatures:
                        first = _as_input(graph, signatures, op.output, final)
                    else:
                        cause = "runtimes differ on how long recurrent state in a subgraph lasts"
                        raise UnsupportedError(cause, "Convert the original model instead.")
                op.output.name = first.name
                replace(op, [first])


def _decompose_cells(model: Model, graph: Graph, real: RealValues) -> dict[Value, Value]:
    """Returns the last value of each state. Whatever reads a state after its op sees the update."""
    latest: dict[Value, Value] = {}
    for op in [*graph, graph.end]:
        given = list(op.inputs)
        for position, value in enumerate(given):
            if value in latest:
                op.set_input(position, latest[value])
        if isinstance(op, Cell):
            from tucano.backends.tensorflow.export.recurrent import Rounding, cell_nodes

            states = dict(zip(op.inputs, given, strict=True))
            stored = {v: real.states[s] for v, s in states.items() if v and s in real.states}
            with building_before(model, graph, op) as b:
                results, updates = cell_nodes(b, op, Rounding(real, stored))
            for value, update in updates.items():
                if (state := states[value]) and isinstance(state.producer, ops.StateTensor):
                    latest[state] = update
            replace(op, results)
    return latest


def _free_names(signatures: list[Signature]) -> Iterator[str]:
    taken = {key for s in signatures for key in (*s.input_keys, *s.output_keys)}
    return (name for i in count() if not taken & {name := f"state_{i}", f"next_{name}"})


def _as_input(graph: Graph, signatures: list[Signature], state: Value, final: Value) -> Value:
    name = next(_free_names(signatures))
    graph.inputs.append(first := State(state.type, name, graph=graph))
    graph.set_outputs([*graph.outputs, final], [*graph.output_names, f"next_{name}"])
    for signature in signatures:
        signature.input_keys.append(name)
        signature.output_keys.append(f"next_{name}")
    return first
