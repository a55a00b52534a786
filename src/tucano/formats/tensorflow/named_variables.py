"""Which checkpoint entry each variable has where no saver tells, as in a TF1 Hub module."""

from __future__ import annotations

from google.protobuf.message import DecodeError

from tucano.errors import InvalidModelError
from tucano.formats.tensorflow.checkpoint import Checkpoint
from tucano.formats.tensorflow.graph import parse_port
from tucano.formats.tensorflow.program import Program
from tucano.formats.tensorflow.schema.saved_model_pb2 import SaveSliceInfoDef, VariableDef
from tucano.formats.wire import COPY_AGAIN

_VARIABLE_OPS = "Variable", "VariableV2", "VarHandleOp"


def entries_by_name(program: Program, checkpoint: Checkpoint) -> dict[str, tuple[bytes, bytes]]:
    """By node name: the key, and for a part of a partitioned variable the slice."""
    assert program.meta_graph is not None
    stored = program.meta_graph.collection_def.get("variables")
    try:
        listed = [VariableDef.FromString(x) for x in (stored.bytes_list.value if stored else ())]
    except DecodeError as error:
        raise InvalidModelError("the list of variables is damaged", COPY_AGAIN) from error
    entries = {}
    for variable in listed:
        node, part = parse_port(variable.variable_name)[0], variable.save_slice_info_def
        entries[node] = (part.full_name or node).encode(), _slice(part)
    for node in program.nodes.keys() - entries.keys():
        if program.nodes[node].op in _VARIABLE_OPS and node.encode() in checkpoint:
            entries[node] = node.encode(), b""
    return entries


def _slice(part: SaveSliceInfoDef) -> bytes:
    extents = zip(part.var_offset, part.var_shape, strict=False)
    spans = ":".join(f"{start},{length}" for start, length in extents)
    return " ".join([*map(str, part.full_shape), spans]).encode()
