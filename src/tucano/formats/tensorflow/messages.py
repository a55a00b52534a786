"""Tells a GraphDef, MetaGraph or SavedModel file by its content, and parses it."""

from __future__ import annotations

import mmap
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from tucano.errors import InvalidModelError
from tucano.formats.tensorflow.schema.graph_pb2 import GraphDef, NodeDef
from tucano.formats.tensorflow.sstable import TABLE_MAGIC
from tucano.formats.tensorflow.tensors import LEFT_IN_FILE, STRING_LEFT_IN_FILE
from tucano.formats.wire import (
    COPY_AGAIN,
    Routes,
    delimited,
    fields,
    read_varint,
    refuse_lfs_pointer,
    varint,
    without_contents,
)

if TYPE_CHECKING:
    from tucano.formats.tensorflow.schema.saved_model_pb2 import MetaGraphDef, SavedModel

    ModelMessage: TypeAlias = GraphDef | MetaGraphDef | SavedModel

_LONGEST_DETAIL = 200
# The field numbers that lead from each message to the tensors and strings of its nodes.
_TENSOR: Routes = {4: lambda span: delimited(4, span) + b"\x18" + varint(LEFT_IN_FILE)}
_NODE: Routes = {5: {2: {2: lambda span: delimited(2, STRING_LEFT_IN_FILE + span), 8: _TENSOR}}}
_GRAPH: Routes = {1: _NODE, 2: {1: {3: _NODE}}}
_ROUTES: dict[str, Routes] = {
    "GraphDef": _GRAPH,
    "MetaGraphDef": {2: _GRAPH},
    "SavedModel": {2: {2: _GRAPH}},
}

_TEXT_START = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n\x00-\x08]*+)*+([a-z_]+)\s*[:{<]")
_KIND_OF_FIRST_WORD = {
    **dict.fromkeys([b"node", b"library", b"versions", b"version"], "GraphDef"),
    **dict.fromkeys([b"meta_info_def", b"graph_def"], "MetaGraphDef"),
    **dict.fromkeys([b"saved_model_schema_version", b"meta_graphs"], "SavedModel"),
}
_NOT_A_MODEL = (
    "Give a SavedModel, a GraphDef, a .meta file, a Keras, ONNX or JAX model, or a .tflite."
)


def read_message(path: Path) -> ModelMessage:
    """Large constants are left in the file, for `tensor_from_proto` to map."""
    try:
        with path.open("rb") as file:
            if not path.stat().st_size:
                raise InvalidModelError("the file is empty", COPY_AGAIN)
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return _parse(data, path)
    except OSError as error:
        raise InvalidModelError(f"cannot be read: {error.strerror}", "Check the path.") from error


def _parse(data: Any, path: Path) -> ModelMessage:
    start = _TEXT_START.match(data[: 1 << 16])
    if start and start[1] in _KIND_OF_FIRST_WORD:
        return _parse_text(data[:], _empty(_KIND_OF_FIRST_WORD[start[1]]))
    _refuse_checkpoint(data, path)
    # A TF1 Hub module leaves out the schema's version, with which any other SavedModel starts.
    is_module = path.name == "saved_model.pb" and data[:1] == b"\x12"
    kind = "SavedModel" if is_module else _binary_kind(data)
    try:
        slim = without_contents(data, 0, len(data), _ROUTES[kind])
        return _empty(kind).FromString(slim)
    except (DecodeError, IndexError, UnicodeDecodeError) as error:
        raise InvalidModelError(f"this {kind} is cut short or damaged", COPY_AGAIN) from error


def _empty(kind: str) -> ModelMessage:
    if kind == "GraphDef":
        return GraphDef()
    from tucano.formats.tensorflow.schema.saved_model_pb2 import MetaGraphDef, SavedModel

    return SavedModel() if kind == "SavedModel" else MetaGraphDef()


def _parse_text(data: bytes, message: ModelMessage) -> ModelMessage:
    try:
        text = data.decode("utf-8-sig")
        text = text.replace("[type.googleapis.com/tensorflow.", "[type.googleapis.com/tucano.")
        return text_format.Parse(text, message)
    except (text_format.ParseError, ValueError, RecursionError) as error:
        detail = str(error).replace('"tucano.', '"')
        if len(detail) > _LONGEST_DETAIL:  # it quotes the line, between the place and the cause
            detail = f"{detail[: _LONGEST_DETAIL // 2]} ... {detail[-_LONGEST_DETAIL // 2 :]}"
        remedy = "Mend it there. If that is the file's end, copy or download it again."
        raise InvalidModelError(f"the text cannot be parsed: {detail}", remedy) from error


def _refuse_checkpoint(data: Any, path: Path) -> None:
    if (
        data[-len(TABLE_MAGIC) :] == TABLE_MAGIC
        or data[:21] == b"model_checkpoint_path"
        or re.search(r"\.data-\d+-of-\d+$", path.name)
    ):
        remedy = "Convert its .meta file, or export a SavedModel."
        raise InvalidModelError("this is part of a checkpoint, which has no graph", remedy)


def _binary_kind(data: Any) -> str:
    refuse_lfs_pointer(data[:64])
    if data[:3] == b"\x08\x01\x12":
        return "SavedModel"
    if data[:1] not in (b"\x0a", b"\x12"):
        raise InvalidModelError("this is not a model in any known format", _NOT_A_MODEL)
    # A graph starts with a node, which has an op where a MetaGraph has its list of definitions.
    try:
        _, start = read_varint(data, 1)
        for number, _, first, _ in fields(data, start, len(data), 0):
            if number != 1:
                is_node = data[0] == 0x0A and number == NodeDef.OP_FIELD_NUMBER
                return "GraphDef" if is_node and data[first] > 0x20 else "MetaGraphDef"
    except IndexError:
        pass
    return "GraphDef"
