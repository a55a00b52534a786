"""Gives a model the static shapes, and the narrow indices, that its target needs."""

from __future__ import annotations

from collections.abc import Sequence

from tucano import ops
from tucano.errors import UnsupportedError, listing
from tucano.ir import DType, Graph, Model, Note, Op, Symbol, TensorType, Value
from tucano.rewrite.open_inputs import input_flags, open_inputs
from tucano.targets.litert import LiteRT
from tucano.targets.target import Target


class _Specializer(ops.Builder):
    """Also carries the better known shapes into loops and branches."""

    def copy(self, op: Op, inputs: Sequence[Value | None]) -> list[Value]:
        self.stand_in_for(op)
        xs = [value for value in inputs if value is not None]
        if isinstance(op, ops.While):
            test, body = op.cond_subgraph, op.body_subgraph
            return self.while_loop(
                lambda *v: self.inline(test, v)[0], lambda *v: self.inline(body, v), xs
            )
        if isinstance(op, ops.If):
            first, second = op.then_subgraph, op.else_subgraph
            return self.cond(
                xs[0], lambda: self.inline(first, xs[1:]), lambda: self.inline(second, xs[1:])
            )
        if isinstance(op, ops.StableHloComposite):
            return self.inline(op.decomposition_subgraph, xs)
        return super().copy(op, inputs)


def make_static(model: Model, target: LiteRT) -> bool:
    """Returns whether anything changed."""
    changed = fix_batch(model, target) | _narrow_index_outputs(model, target)
    return _narrow_index_inputs(model, target) or changed


def fix_batch(model: Model, target: LiteRT) -> bool:
    """Make an open batch 1. Returns whether there was one."""
    graphs = model.entries()
    if len(graphs) > 1 and target.has_static_arena:
        keys = listing(str(signature.key) for signature in model.signatures)
        raise UnsupportedError(f"{target.name} runs only one of {keys}", "Choose with --signature.")
    if not model.first_open_value():
        return False
    _require_only_batch_open(model, target)
    fixed = {graph: _with_batch_of_one(model, graph) for graph in graphs}
    for graph in graphs:
        graph.release()
    model.signatures = [entry._replace(graph=fixed[entry.graph]) for entry in model.signatures]
    return any(x.type.static_shape is None for graph in graphs for x in graph.inputs)


def _one_sample(type: TensorType) -> TensorType:
    shape = type.shape
    return type.with_shape((1, *shape[1:])) if shape and isinstance(shape[0], Symbol) else type


def _require_only_batch_open(model: Model, target: Target) -> None:
    types = {key: _one_sample(type) for key, type in open_inputs(model).items()}
    if types := {key: type for key, type in types.items() if type.static_shape is None}:
        key = next(iter(types))
        cause = f"{target.name} needs static shapes, but the input {key!r} is {types[key]}"
        raise UnsupportedError(cause, f"Fix it with {input_flags(types)}")


def _with_batch_of_one(model: Model, old: Graph) -> Graph:
    graph = Graph(old.name)
    for value in old.inputs:
        if value.type.static_shape is None:
            model.notes.append(Note("notice", f"the batch of {value.name!r} is fixed at 1"))
        graph.add_input(_one_sample(value.type), value.name)
    with _Specializer(graph, model.notes) as b:
        graph.set_outputs(b.inline(old, graph.inputs), old.output_names)
    graph.remove_dead_ops()
    return graph


def _narrow_index_outputs(model: Model, target: Target) -> bool:
    """ARG_MAX gives int64 in TensorFlow by default, which a target may have no way to make."""
    graph, changed = model.main, False
    for position, value in enumerate(graph.outputs):
        op = value.producer
        if (
            isinstance(op, ops.ArgMax | ops.ArgMin)
            and value.dtype is DType.INT64
            and target.objection(op)
        ):
            b = ops.Builder(graph)
            b.stand_in_for(op)
            graph.end.set_input(position, b.add(op.replaced(output_type=DType.INT32)))
            name = model.signatures[0].output_keys[position]
            message = f"{target.name} has no int64 indices: the output {name!r} becomes int32"
            model.notes.append(Note("warning", message))
            changed = True
    if changed:
        graph.remove_dead_ops()
    return changed


def _narrow_index_inputs(model: Model, target: LiteRT) -> bool:
    """PyTorch's token ids are int64, from which a target may have no way to make an index."""
    if not target.has_static_arena:
        return False
    graph, changed = model.main, False
    for x, name in zip(graph.inputs, model.signatures[0].input_keys, strict=True):
        if x.dtype is DType.INT64 and _needs_narrowing(x, target):
            uses, x.type = list(x.uses), x.type.with_dtype(DType.INT32)
            b = ops.Builder(graph)
            b.move_before(next(iter(graph)))
            wide = b.cast(x, DType.INT64)
            for user, position in uses:
                user.set_input(position, wide)
            message = f"{target.name} has no int64 indices: the input {name!r} becomes int32"
            model.notes.append(Note("warning", message))
            changed = True
    if changed:
        from tucano.passes.legalize.dtypes.narrowing import narrow_integers

        narrow_integers(model)
        graph.remove_dead_ops()
    return changed


def _needs_narrowing(start: Value, target: Target) -> bool:
    """Whether it, or an int64 made of it, is cast or used as an index where the target cannot."""
    values, seen = [start], {start}
    for value in values:
        for op, position in value.uses:
            is_read = isinstance(op, ops.Cast) or position in op.index_positions
            if is_read and target.objection(op):
                return True
            values += [y for y in op.outputs if y.dtype is DType.INT64 and y not in seen]
            seen.update(op.outputs)
    return False
