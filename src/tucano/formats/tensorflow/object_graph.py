"""Which checkpoint key each variable of a v2 SavedModel has, according to its object graph.

The restore op cannot always tell: for Keras 3 it restores copies that no signature uses.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from google.protobuf.message import DecodeError

from tucano.errors import InvalidModelError
from tucano.formats.tensorflow.attributes import FunctionName
from tucano.formats.tensorflow.checkpoint import Checkpoint
from tucano.formats.tensorflow.program import Program
from tucano.formats.tensorflow.schema.checkpoint_pb2 import TrackableObjectGraph
from tucano.formats.wire import COPY_AGAIN

OBJECT_GRAPH_KEY = b"_CHECKPOINTABLE_OBJECT_GRAPH"
_LIST_ENTRY = re.compile(r"/\d+/\.ATTRIBUTES/")


def stored_objects(
    checkpoint: Checkpoint, cause: str, remedy: str
) -> Sequence[TrackableObjectGraph.TrackableObject]:
    """Of a checkpoint that has `OBJECT_GRAPH_KEY`. Damaged ones are refused in these words."""
    try:
        stored = checkpoint.tensor(OBJECT_GRAPH_KEY).numpy().item()
        return TrackableObjectGraph.FromString(stored).nodes
    except (DecodeError, TypeError, ValueError) as error:
        raise InvalidModelError(cause, remedy) from error


def checkpoint_keys(program: Program, checkpoint: Checkpoint) -> dict[str, bytes]:
    """By node name, for the variables that the signatures capture."""
    if program.meta_graph is None or OBJECT_GRAPH_KEY not in checkpoint:
        return {}
    objects = stored_objects(checkpoint, "the checkpoint's object graph is damaged", COPY_AGAIN)
    functions = program.meta_graph.object_graph_def.concrete_functions
    keys = {}
    for node in program.nodes.values():
        called = node.attributes.get("f") if node.op == "StatefulPartitionedCall" else None
        if isinstance(called, FunctionName) and called.name in functions:
            # The captures are the last operands.
            captures = functions[called.name].bound_inputs[::-1]
            for (name, _), number in zip(node.inputs[::-1], captures, strict=False):
                for attribute in objects[number].attributes if 0 <= number < len(objects) else ():
                    if attribute.name == "VARIABLE_VALUE":
                        keys[name] = attribute.checkpoint_key.encode()
                        if _LIST_ENTRY.search(attribute.checkpoint_key):
                            checkpoint.names[keys[name]] = attribute.full_name
    return keys
