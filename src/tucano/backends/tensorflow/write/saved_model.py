"""A SavedModel as TensorFlow 2 lays it out: a function for each signature, weights in variables.

`tf.saved_model.load` follows the object graph. Servers and sessions run the top-level graph.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tucano.backends.tensorflow.export import prepare
from tucano.backends.tensorflow.export.emitter import (
    Edge,
    Emitter,
    Library,
    Shared,
    shape_attribute,
)
from tucano.backends.tensorflow.export.names import loadable_keys, parameter_name
from tucano.backends.tensorflow.export.resources import Resource, Resources, Table, Variable
from tucano.backends.tensorflow.write.messages import (
    VERSIONS,
    all_nodes,
    check_size,
    count_ops,
    fill_library,
    fill_node,
)
from tucano.backends.tensorflow.write.object_graph import ObjectGraph
from tucano.backends.tensorflow.write.weights import Weights
from tucano.formats.tensorflow.attributes import FunctionName
from tucano.formats.tensorflow.checkpoint_writer import write_checkpoint
from tucano.formats.tensorflow.schema.saved_model_pb2 import (
    SavedModel,
    SaverDef,
    TensorInfo,
    VariableDef,
)
from tucano.formats.tensorflow.tensors import dtype_to_proto, shape_to_proto
from tucano.ir import ArrayTensor, DType, Model, Signature, Tensor, TensorType, Value

_OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_INIT_SIGNATURE = "__saved_model_init_op"
_TEXT = TensorType(DType.STRING, ())


def write_saved_model(
    model: Model, path: Path, *, fake_quant: bool, allow_custom_ops: bool
) -> Mapping[str, int]:
    """Returns how often each op occurs in the signatures."""
    resources = prepare(
        model, fake_quant=fake_quant, allow_custom_ops=allow_custom_ops, trainable=True
    )
    writer = _Writer(resources, Weights(model))
    signatures = sorted(model.signatures, key=lambda s: s.key is None)  # given keys are kept
    keys = loadable_keys([s.key or "serving_default" for s in signatures], inputs=False)
    for key, signature in zip(keys, signatures, strict=True):
        writer.add_signature(key, signature)
    counts = count_ops(all_nodes([], writer.library.functions))
    writer.write(path)
    return counts


def _strings(strings: Any) -> Tensor:
    return ArrayTensor(np.array(strings, object))


def _sorted_keys(signature: Signature, keys: Sequence[str], *, inputs: bool) -> dict[str, int]:
    """Each key with its position in the graph, in the order in which functions have them."""
    if signature.key is None:
        keys = [re.sub(r"\W", "_", key, flags=re.ASCII) for key in keys]
    positions = {key: i for i, key in enumerate(loadable_keys(keys, inputs=inputs))}
    return {key: positions[key] for key in sorted(positions, key=parameter_name if inputs else str)}


def _describe(info: TensorInfo, edge: Edge) -> None:
    info.name = f"{edge.port[0]}:{edge.port[1]}"
    info.dtype = dtype_to_proto(edge.type.dtype)
    info.tensor_shape.CopyFrom(shape_to_proto(edge.type.shape))


class _Writer:
    def __init__(self, resources: Resources, weights: Weights) -> None:
        self.library = Library(resources, differentiable=True)
        self._weights = weights
        self._top = Emitter(self.library, self._declare)
        self._proto = SavedModel(saved_model_schema_version=1)
        self._meta = self._proto.meta_graphs.add()
        self._meta.meta_info_def.tags.append("serve")
        self._meta.meta_info_def.stripped_default_attrs = True
        self._objects = ObjectGraph(self._meta.object_graph_def)
        # By their keys in the checkpoint.
        self._variables: dict[str, Variable] = {}
        self._table_initializers: list[str] = []

    def add_signature(self, key: str, signature: Signature) -> None:
        top, graph, captures = self._top, signature.graph, list[Resource]()

        def provide(body: Emitter, shared: Shared) -> Edge:
            if not isinstance(shared, Value):
                captures.append(shared)
                return body.capture(shared)
            handle = body.shared(self._weights.variable(shared))
            name = body.names.fresh(f"{handle.port[0]}/read")
            return body.add(name, "ReadVariableOp", [handle], [shared.type])[0]

        self._weights.start_signature()
        body = Emitter(self.library, provide)
        inputs = _sorted_keys(signature, signature.input_keys, inputs=True)
        outputs = _sorted_keys(signature, signature.output_keys, inputs=False)
        given = {i: body.parameter(name, graph.inputs[i].type) for name, i in inputs.items()}
        results = body.emit(graph, [given[i] for i in range(len(given))])
        function = body.function("signature", [results[i] for i in outputs.values()])

        input_types = {name: graph.inputs[i].type for name, i in inputs.items()}
        output_types = {name: graph.outputs[i].type for name, i in outputs.items()}
        definition, operands = self._meta.signature_def[key], []
        definition.method_name = "tensorflow/serving/predict"
        for name, type in input_types.items():
            node, shape = top.names.fresh(f"{key}_{name}"), {"shape": shape_attribute(type)}
            operands += top.add(node, "Placeholder", [], [type], shape)
            _describe(definition.inputs[name], operands[-1])
        operands += map(top.shared, captures)
        _, results = self._call(function, operands, list(output_types.values()))
        for name, result in zip(outputs, results, strict=True):
            _describe(definition.outputs[name], result)
        self._objects.add_signature(key, function.name, input_types, output_types, captures)

    def write(self, path: Path) -> None:
        top, functions, graph = self._top, self.library.functions, self._meta.graph_def
        objects = _strings(self._objects.serialized_for_checkpoint())
        self._add_saver(objects)
        initializer = top.names.fresh("NoOp")
        top.add(initializer, "NoOp", [], [], controls=self._table_initializers)
        self._meta.signature_def[_INIT_SIGNATURE].outputs[_INIT_SIGNATURE].name = initializer

        check_size(all_nodes(top.nodes, functions), "Only float constants can be kept apart.")
        graph.versions.CopyFrom(VERSIONS)
        for node in top.nodes:
            fill_node(graph.node.add(), node)
        fill_library(graph.library, top.nodes, functions)
        (path / "variables").mkdir(parents=True, exist_ok=True)
        tensors = {key: variable.contents for key, variable in self._variables.items()}
        write_checkpoint(path / "variables" / "variables", {**tensors, _OBJECT_GRAPH_KEY: objects})
        (path / "saved_model.pb").write_bytes(self._proto.SerializeToString(deterministic=True))

    def _call(
        self, function: FunctionName, operands: Sequence[Edge], types: Sequence[TensorType]
    ) -> tuple[str, list[Edge]]:
        name = self._top.names.fresh(op := "StatefulPartitionedCall")
        return name, self._top.add(name, op, operands, types, {"f": function})

    def _declare(self, top: Emitter, shared: Shared) -> Edge:
        assert not isinstance(shared, Value)
        handle = top.handle(shared)
        if isinstance(shared, Variable):
            self._variables[self._objects.add_variable(shared, handle.port[0])] = shared
        else:
            self._add_table(shared, handle)
        return handle

    def _add_table(self, table: Table, handle: Edge) -> None:
        create, fill, destroy = (Emitter(self.library, Emitter.capture) for _ in range(3))
        inner = fill.shared(table)
        if table.contents is not None:
            keys, values = (fill.constant("contents", tensor) for tensor in table.contents)
            fill.last_effect = [name := fill.names.fresh("import")]
            fill.add(name, "LookupTableImportV2", [inner, keys, values], [])
        destroy.shared(table)
        functions = (
            create.function("create_table", [create.handle(table)]),
            fill.function("fill_table", []),
            destroy.function("destroy_table", []),
        )
        self._objects.add_table(table, *(function.name for function in functions))
        self._table_initializers.append(self._call(functions[1], [handle], [])[0])

    def _add_saver(self, objects: Tensor) -> None:
        """The nodes through which a session restores and saves, and the variables' collections."""
        top, variables = self._top, self._variables

        def add(wish: str, op: str, *rest: Any, **keywords: Any) -> tuple[str, list[Edge]]:
            name = top.names.fresh(wish)
            return name, top.add(name, op, *rest, **keywords)

        _, (file,) = add("saver_filename", "Placeholder", [], [_TEXT], {"shape": ()})
        keys = [key.encode() for key in (*variables, _OBJECT_GRAPH_KEY)]
        names = top.constant("save/tensor_names", _strings(keys))
        slices = top.constant("save/shape_and_slices", _strings([b""] * len(keys)))
        types = [*(variable.type for variable in variables.values()), _TEXT]
        restore, restored = add("save/RestoreV2", "RestoreV2", [file, names, slices], types)
        assignments, reads = [], []
        for variable, value in zip(variables.values(), restored, strict=False):
            handle = top.shared(variable)
            name = handle.port[0]
            assignments.append(add(f"{name}/Assign", "AssignVariableOp", [handle, value], [])[0])
            reads += add(f"{name}/Read", "ReadVariableOp", [handle], [variable.type])[1]
            definition = VariableDef(
                variable_name=f"{name}:0",
                initializer_name=assignments[-1],
                snapshot_name=f"{reads[-1].port[0]}:0",
                is_resource=True,
                trainable=variable.trainable,
            ).SerializeToString()
            for collection in ("variables", "trainable_variables")[: 1 + variable.trainable]:
                self._meta.collection_def[collection].bytes_list.value.append(definition)
        saved = [file, names, slices, *reads, top.constant("save/object_graph", objects)]
        save, _ = add("save/SaveV2", "SaveV2", saved, [])
        saver = SaverDef(
            filename_tensor_name=f"{file.port[0]}:0",
            save_tensor_name=add("save/done", "Identity", [file], [_TEXT], controls=[save])[0]
            + ":0",
            restore_op_name=add(
                "save/restore_all", "NoOp", [], [], controls=assignments or [restore]
            )[0],
            version=SaverDef.V2,
        )
        self._meta.saver_def.CopyFrom(saver)
