"""Cuts a model that is already in the IR: other inputs, outputs and shapes, or fewer signatures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tucano.errors import UsageError, suggestion
from tucano.ir import Effect, Graph, Model, Op, Signature, Value
from tucano.ir.dims import open_dims
from tucano.ir.literals import constant_tensor
from tucano.ops import Builder, Conv2D


def cut_model(
    model: Model,
    signatures: Sequence[str],
    inputs: Mapping[str, Sequence[int] | None],
    outputs: Sequence[str],
    constants: Mapping[str, Any],
) -> None:
    """Names are signature keys or tensor names. Each applies to the signatures that have it."""
    by_key = {signature.key or "serving_default": signature for signature in model.signatures}
    for key in signatures:
        if key not in by_key:
            raise UsageError(f"there is no signature {key!r}", suggestion(key, by_key))
    chosen = [by_key[key] for key in signatures] or model.signatures
    if inputs or outputs or constants:
        tables = [_named_values(signature) for signature in chosen]
        known = [name for table in tables for name in table]
        for name in (*inputs, *outputs, *constants):
            if all(_find(table, name) is None for table in tables):
                raise UsageError(f"there is no tensor {name!r}", suggestion(name, known))
        chosen = [
            _cut(model, signature, table, inputs, outputs, constants)
            for signature, table in zip(chosen, tables, strict=True)
        ]
    model.signatures = chosen


def _named_values(signature: Signature) -> dict[str, Value]:
    graph = signature.graph
    table = {value.label: value for op in graph for value in op.outputs[::-1]}
    table |= zip(graph.output_names, graph.outputs, strict=True)
    table |= zip(signature.output_keys, graph.outputs, strict=True)
    table |= {value.name: value for value in graph.inputs}
    return table | dict(zip(signature.input_keys, graph.inputs, strict=True))


def _find(table: dict[str, Value], name: str) -> Value | None:
    return table.get(name) or table.get(name.removesuffix(":0")) or table.get(f"{name}:0")


def _cut(
    model: Model,
    signature: Signature,
    table: dict[str, Value],
    inputs: Mapping[str, Sequence[int] | None],
    outputs: Sequence[str],
    constants: Mapping[str, Any],
) -> Signature:
    old, graph = signature.graph, Graph(signature.graph.name)
    keys = dict(zip(old.inputs, signature.input_keys, strict=True))
    bound = {v: text for name, text in constants.items() if (v := _find(table, name))}
    named = {v: (name, shape) for name, shape in inputs.items() if (v := _find(table, name))}
    entries = named | {v: (v.name, None) for v in old.inputs if v not in named and v not in bound}
    results = {name: v for name in outputs if (v := _find(table, name))}
    was_cut = bool(results) or any(value not in keys for value in named)

    copies = {}
    for value, (name, shape) in entries.items():
        if shape is not None and value.type.shape is not None and len(shape) != value.rank:
            cause = f"{name!r} is {value.type}, so it cannot have the shape {list(shape)}"
            raise UsageError(cause, f"Give {value.rank} sizes.")
        type = value.type if shape is None else value.type.with_shape(open_dims(shape))
        copies[value] = graph.add_input(type, value.name if value in keys else name)
    with Builder(graph, model.notes) as b:
        for value, given in bound.items():
            copies[value] = b.constant(constant_tensor(value.label, given, value.type))
        needed = _needed(old, list(results.values()) or old.outputs, copies)
        for op in old:
            if op in needed:
                b.origins = op.origins
                made = b.copy(op, [value and copies.get(value, value) for value in op.inputs])
                _require_same_channels(op, made[0].producer if made else None)
                for value, copy in zip(op.outputs, made, strict=True):
                    copies.setdefault(value, copy)
    values = [copies.get(value, value) for value in results.values() or old.outputs]
    graph.set_outputs(values, list(results) or old.output_names)
    old.set_outputs([])
    for op in old:
        old.erase(op)

    kept = [v for v in entries if v in named or copies[v].uses or not was_cut]
    graph.inputs = [copies[value] for value in kept]
    input_keys = [keys.get(value, entries[value][0]) for value in kept]
    return Signature(signature.key, graph, input_keys, list(results) or signature.output_keys)


def _require_same_channels(old: Op, new: Op | None) -> None:
    """With a multiple of its channels, a convolution would silently become a grouped one."""
    if isinstance(old, Conv2D) and isinstance(new, Conv2D):
        before, after = old.x.dims(4)[3], new.x.dims(4)[3]
        if isinstance(before, int) and isinstance(after, int) and before != after:
            cause = f"this convolution takes {before} channels, not {after}"
            raise UsageError(cause, "Check the input shapes.", node=old.label)


def _needed(graph: Graph, outputs: list[Value], given: Mapping[Value, Value]) -> set[Op]:
    wanted, needed = set(outputs), set()
    for op in reversed(graph):
        if op.effect is Effect.WRITES or any(v in wanted and v not in given for v in op.outputs):
            needed.add(op)
            wanted.update(op.operands)
    return needed
