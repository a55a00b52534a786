"""Gives a v2 SavedModel that has no signatures one for each call that was traced in only one way.

TensorFlow's own signatures are placeholders and a call in the top-level graph. So are these.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from tucano.errors import InvalidModelError, UnsupportedError, listing
from tucano.formats.tensorflow.graph import parse_port
from tucano.formats.tensorflow.program import Program, SignatureDef
from tucano.formats.tensorflow.schema.graph_pb2 import NodeDef
from tucano.formats.tensorflow.schema.saved_model_pb2 import (
    MetaGraphDef,
    SavedObject,
    SavedObjectGraph,
    StructuredValue,
    TensorSpecProto,
)
from tucano.formats.wire import COPY_AGAIN

_CALL = "__call__"


class _Trace(NamedTuple):
    attribute: str
    number: int
    function: str


class _TopLevel:
    """Adds nodes to the top-level graph, each under a name that is free."""

    def __init__(self, meta_graph: MetaGraphDef) -> None:
        self._nodes = meta_graph.graph_def.node
        self._taken = {node.name for node in self._nodes}

    def add(self, name: str, op: str) -> NodeDef:
        names = (f"{name}_{number}" if number else name for number in count())
        self._taken.add(free := next(x for x in names if x not in self._taken))
        return self._nodes.add(name=free, op=op)


def add_traced_calls(program: Program, meta_graph: MetaGraphDef) -> None:
    """If there is no such call, `program.untraced` says why."""
    try:
        traces = _chosen_traces(meta_graph.object_graph_def)
        for trace in traces:
            key = trace.attribute if len(traces) > 1 else "serving_default"
            program.signatures[key] = _add_call(program, meta_graph, key, trace.function)
            program.traces[key] = trace.attribute, trace.number
    except UnsupportedError as error:
        program.signatures, program.traces, program.untraced = {}, {}, error.cause
    except (LookupError, ValueError) as error:
        raise InvalidModelError("the graph of its objects is damaged", COPY_AGAIN) from error


def _chosen_traces(objects: SavedObjectGraph) -> list[_Trace]:
    root = objects.nodes[0]
    held = {"": root} | {child.local_name: objects.nodes[child.node_id] for child in root.children}
    traced = {
        name: traces
        for name, saved in sorted(held.items())
        if (name == _CALL or name[:1] != "_") and (traces := _traces(objects, name, saved))
    }
    if not traced:
        raise UnsupportedError("none of the saved object's own functions was traced for inference")
    traced = {_CALL: traced[_CALL]} if _CALL in traced else traced
    if several := [name for name, traces in traced.items() if len(traces) > 1]:
        raise UnsupportedError(f"{listing(several)} was traced for several kinds of arguments")
    return [trace for (trace,) in traced.values()]


def _traces(objects: SavedObjectGraph, attribute: str, saved: SavedObject) -> list[_Trace]:
    """Those that are not for training, and differ in more than the names of their arguments."""
    bare = saved.bare_concrete_function.concrete_function_name
    distinct: dict[bytes, _Trace] = {}
    for number, name in enumerate([bare] if bare else saved.function.concrete_functions):
        arguments = StructuredValue()
        arguments.CopyFrom(objects.concrete_functions[name].canonicalized_input_signature)
        for leaf in _leaves(arguments):
            if leaf.HasField("tensor_spec_value"):
                leaf.tensor_spec_value.name = ""
        if not _is_training(saved, arguments):
            pattern = arguments.SerializeToString(deterministic=True)
            distinct.setdefault(pattern, _Trace(attribute, number, name))
    return list(distinct.values())


def _is_training(saved: SavedObject, arguments: StructuredValue) -> bool:
    spec = saved.function.function_spec
    declared = {pair.key: pair.value for pair in spec.fullargspec.named_tuple_value.values}
    names = [name.string_value for name in _items(declared.get("args", StructuredValue()))]
    positional, named = _items(arguments)
    given = dict(zip(names[1:] if spec.is_method else names, _items(positional), strict=False))
    flag = given.get("training") or named.dict_value.fields.get("training")
    return flag is not None and flag.bool_value


def _items(value: StructuredValue) -> Sequence[StructuredValue]:
    """In the order in which TensorFlow flattens them."""
    fields, pairs = value.dict_value.fields, value.named_tuple_value.values
    named = [*(fields[key] for key in sorted(fields)), *(pair.value for pair in pairs)]
    return [*value.list_value.values, *value.tuple_value.values, *named]


def _leaves(value: StructuredValue) -> Iterator[StructuredValue]:
    if not (items := _items(value)):
        yield value
    for item in items:
        yield from _leaves(item)


def _tensor_specs(value: StructuredValue) -> list[TensorSpecProto]:
    leaves = list(_leaves(value))
    if any(
        x.WhichOneof("kind") in ("type_spec_value", "bounded_tensor_spec_value") for x in leaves
    ):
        raise UnsupportedError("its traced call takes or gives more than plain tensors")
    return [leaf.tensor_spec_value for leaf in leaves if leaf.HasField("tensor_spec_value")]


def _output_keys(results: StructuredValue) -> list[str]:
    names = sorted(results.dict_value.fields) or [p.key for p in results.named_tuple_value.values]
    if names and all(item.HasField("tensor_spec_value") for item in _items(results)):
        return names
    return [f"output_{index}" for index in range(len(_tensor_specs(results)))]


def _add_call(program: Program, meta_graph: MetaGraphDef, key: str, name: str) -> SignatureDef:
    concrete = meta_graph.object_graph_def.concrete_functions[name]
    declared = program.library.functions[name].signature
    specs = _tensor_specs(concrete.canonicalized_input_signature)
    if len(specs) + len(concrete.bound_inputs) != len(declared.input_arg):
        raise UnsupportedError("its traced call takes more than plain tensors")
    top, inputs = _TopLevel(meta_graph), {}
    for spec, argument in zip(specs, declared.input_arg, strict=False):
        is_named = spec.name and [other.name for other in specs].count(spec.name) == 1
        input_key = spec.name if is_named else argument.name
        placeholder = top.add(f"{key}_{input_key}", "Placeholder")
        placeholder.attr["dtype"].type = spec.dtype
        placeholder.attr["shape"].shape.CopyFrom(spec.shape)
        inputs[input_key] = placeholder.name, 0
    captures = _captured(meta_graph, top, concrete.bound_inputs)
    call = top.add(f"{key}_call", "StatefulPartitionedCall")
    call.input.extend([*(node for node, _ in inputs.values()), *captures])
    call.attr["f"].func.name = name
    call.attr["Tin"].list.type.extend(argument.type for argument in declared.input_arg)
    call.attr["Tout"].list.type.extend(argument.type for argument in declared.output_arg)
    if not (keys := _output_keys(concrete.output_signature)):
        raise UnsupportedError("its traced call returns no tensor")
    return SignatureDef(inputs, {output: (call.name, i) for i, output in enumerate(keys)})


def _captured(meta_graph: MetaGraphDef, top: _TopLevel, numbers: Sequence[int]) -> list[str]:
    """The top-level tensor of each object. A table is known by the call that fills it."""
    objects, known = meta_graph.object_graph_def, dict[int, str]()
    for node in meta_graph.graph_def.node:
        if "f" in node.attr and (name := node.attr["f"].func.name) in objects.concrete_functions:
            operands = [text for text in node.input if text[:1] != "^"]
            bound = objects.concrete_functions[name].bound_inputs
            known.update(zip(bound[::-1], operands[::-1], strict=False))
    for number in numbers:
        if number not in known:
            known[number] = _tensor_of(meta_graph, top, objects.nodes[number])
    return [known[number] for number in numbers]


def _tensor_of(meta_graph: MetaGraphDef, top: _TopLevel, saved: SavedObject) -> str:
    match saved.WhichOneof("kind"):
        case "constant":
            return saved.constant.operation
        case "asset":
            asset = meta_graph.asset_file_def[saved.asset.asset_file_def_index]
            return parse_port(asset.tensor_info.name)[0]
        case "variable":
            handle = top.add(f"captured/{saved.variable.name}", "VarHandleOp")
            handle.attr["dtype"].type = saved.variable.dtype
            handle.attr["shape"].shape.CopyFrom(saved.variable.shape)
            return handle.name
    raise UnsupportedError("its traced call uses a resource that nothing initializes")
