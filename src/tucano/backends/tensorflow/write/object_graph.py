"""The objects that `tf.saved_model.load` rebuilds, and their twins in the checkpoint."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tucano.backends.tensorflow.export.names import parameter_name
from tucano.backends.tensorflow.export.resources import Resource, Table, Variable
from tucano.formats.tensorflow.schema.checkpoint_pb2 import TrackableObjectGraph
from tucano.formats.tensorflow.schema.graph_pb2 import VersionDef
from tucano.formats.tensorflow.schema.saved_model_pb2 import (
    SavedObject,
    SavedObjectGraph,
    StructuredValue,
    TensorSpecProto,
)
from tucano.formats.tensorflow.tensors import dtype_to_proto, shape_to_proto
from tucano.ir import TensorType


class ObjectGraph:
    """A root with `variables`, `trainable_variables` and `signatures`, and `tables` if any."""

    def __init__(self, proto: SavedObjectGraph) -> None:
        self._proto = proto
        self._checkpoint = TrackableObjectGraph()
        self._ids: dict[Resource, int] = {}
        self._root = self._user_object("_generic_user_object")
        self._lists: dict[str, int] = {}
        for name in ("variables", "trainable_variables"):
            self._list(name)
        self._signatures = self._user_object("signature_map")
        self._link(self._root, "signatures", self._signatures)

    def serialized_for_checkpoint(self) -> bytes:
        return self._checkpoint.SerializeToString(deterministic=True)

    def add_variable(self, variable: Variable, name: str) -> str:
        """Returns its key in the checkpoint."""
        node, proto = self._add()
        self._ids[variable] = node
        proto.variable.name, proto.variable.trainable = name, variable.trainable
        proto.variable.dtype = dtype_to_proto(variable.type.dtype)
        proto.variable.shape.CopyFrom(shape_to_proto(variable.type.shape))
        key = f"variables/{self._append('variables', node)}/.ATTRIBUTES/VARIABLE_VALUE"
        if variable.trainable:
            self._append("trainable_variables", node)
        attributes = self._checkpoint.nodes[node].attributes
        attributes.add(name="VARIABLE_VALUE", full_name=name, checkpoint_key=key)
        return key

    def add_table(self, table: Table, create: str, initialize: str, destroy: str) -> None:
        """The arguments name functions. The last two take the table."""
        node, proto = self._add()
        self._ids[table] = node
        proto.resource.SetInParent()
        self._append("tables", node)
        handle = StructuredValue(tensor_spec_value=TensorSpecProto(dtype="DT_RESOURCE"))
        handle.tensor_spec_value.shape.SetInParent()
        self._link(node, "_create_resource", self._function(create, {}, handle, []))
        for role, function in (("_initialize", initialize), ("_destroy_resource", destroy)):
            nothing = StructuredValue()
            nothing.none_value.SetInParent()
            self._link(node, role, self._function(function, {}, nothing, [table]))

    def add_signature(
        self,
        key: str,
        function: str,
        inputs: Mapping[str, TensorType],
        outputs: Mapping[str, TensorType],
        captures: Sequence[Resource],
    ) -> None:
        """The function takes the inputs and then the captures. Both sides are sorted by key."""
        self._link(
            self._signatures, key, self._function(function, inputs, _specs(outputs), captures)
        )

    def _function(
        self,
        name: str,
        inputs: Mapping[str, TensorType],
        outputs: StructuredValue,
        captures: Sequence[Resource],
    ) -> int:
        node, proto = self._add()
        bare = proto.bare_concrete_function
        bare.concrete_function_name = name
        bare.argument_keywords.extend(map(parameter_name, inputs))
        bare.allowed_positional_arguments = int(len(inputs) == 1)
        concrete = self._proto.concrete_functions[name]
        concrete.bound_inputs.extend(self._ids[resource] for resource in captures)
        arguments = concrete.canonicalized_input_signature.tuple_value.values
        arguments.add().tuple_value.SetInParent()
        arguments.append(_specs(inputs))
        concrete.output_signature.CopyFrom(outputs)
        return node

    def _add(self) -> tuple[int, SavedObject]:
        self._checkpoint.nodes.add()
        return len(self._proto.nodes), self._proto.nodes.add()

    def _user_object(self, identifier: str) -> int:
        node, proto = self._add()
        proto.user_object.identifier = identifier
        proto.user_object.version.CopyFrom(VersionDef(producer=1, min_consumer=1))
        return node

    def _link(self, parent: int, name: str, child: int) -> None:
        self._proto.nodes[parent].children.add(node_id=child, local_name=name)
        self._checkpoint.nodes[parent].children.add(node_id=child, local_name=name)

    def _list(self, name: str) -> int:
        if name not in self._lists:
            self._lists[name] = self._user_object("trackable_list_wrapper")
            self._link(self._root, name, self._lists[name])
        return self._lists[name]

    def _append(self, name: str, child: int) -> int:
        index = len(self._proto.nodes[self._list(name)].children)
        self._link(self._list(name), str(index), child)
        return index


def _specs(types: Mapping[str, TensorType]) -> StructuredValue:
    value = StructuredValue()
    value.dict_value.SetInParent()
    for key, type in types.items():
        dtype, shape = dtype_to_proto(type.dtype), shape_to_proto(type.shape)
        spec = TensorSpecProto(name=key, dtype=dtype, shape=shape)
        value.dict_value.fields[key].tensor_spec_value.CopyFrom(spec)
    return value
