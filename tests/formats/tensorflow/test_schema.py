import pytest
from google.protobuf import descriptor_pool
from tensorflow.compiler.xla import xla_data_pb2  # noqa: F401
from tensorflow.core.framework import variable_pb2  # noqa: F401
from tensorflow.core.protobuf import saved_model_pb2 as _  # noqa: F401
from tensorflow.core.protobuf import tensor_bundle_pb2  # noqa: F401

from tucano.formats.tensorflow.schema import checkpoint_pb2, graph_pb2, saved_model_pb2, xla_pb2

FILES = [module.DESCRIPTOR for module in (graph_pb2, checkpoint_pb2, saved_model_pb2, xla_pb2)]


def theirs(descriptor):
    return descriptor.full_name.replace("tucano.xla.", "xla.").replace("tucano.", "tensorflow.")


def fields(message):
    return {
        field.name: (
            field.number,
            field.type,
            field.is_repeated,
            field.containing_oneof and field.containing_oneof.name,
            (kind := field.message_type or field.enum_type) and theirs(kind),
        )
        for field in message.fields
    }


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_messages_are_tensorflows(file):
    pool = descriptor_pool.Default()
    messages, enums = [*file.message_types_by_name.values()], [*file.enum_types_by_name.values()]
    for message in messages:
        assert fields(message) == fields(pool.FindMessageTypeByName(theirs(message)))
        messages += message.nested_types
        enums += message.enum_types
    for enum in enums:
        original = pool.FindEnumTypeByName(theirs(enum))
        assert {v.name: v.number for v in enum.values} == {
            v.name: v.number for v in original.values
        }
