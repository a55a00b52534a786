"""Reads a .tflite: its signatures, its metadata and the archive appended to it."""

from __future__ import annotations

import mmap
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError, context
from tucano.formats.tflite import schema
from tucano.formats.tflite.operator_reader import OperatorReader
from tucano.formats.tflite.tensor_reader import TensorReader
from tucano.formats.tflite.unpacker import Fields, Unpacker, damaged, pick
from tucano.frontends.tflite.graph_reader import GraphReader, StoredGraph
from tucano.ir import Graph, Model, Note, Signature
from tucano.ir.semantics import KERNEL_SEMANTICS
from tucano.lib.hidden_shapes import defers_shape_checks

if TYPE_CHECKING:
    from tucano.formats.tflite.compression import Lookup

# The writer makes these anew, or has no need of them.
_REGENERATED = ("min_runtime_version", "buffer_location", "model_control_dependencies")
# This plans Micro's arena by tensor numbers, which do not survive.
_MEMORY_PLAN = "OfflineMemoryAllocation"
_COMPRESSION = "COMPRESSION_METADATA"
# These run code that addresses the memory, or the file, by offsets.
_COMPILED = {"ethos-u": "an Ethos-U", "DISPATCH_OP": "an NPU"}
_ARCHIVE_ENTRY = b"PK\x03\x04"
_ARCHIVE_END = b"PK\x05\x06"
_SHORTEST_ARCHIVE_END = 22
_LONGEST_ARCHIVE_END = _SHORTEST_ARCHIVE_END + 0xFFFF
_LONGEST_SEARCH = 8 << 20
_LARGEST_ARCHIVE = 1 << 30


def read_tflite(path: Path) -> Model:
    path = Path(path).absolute()
    with context(file=path):
        try:
            with open(path, "rb") as file:
                if file.read(8)[4:] != schema.IDENTIFIER:
                    raise InvalidModelError("this is not a .tflite: it lacks the mark TFL3")
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    model = _read_flatbuffer(Unpacker(data), path)
                    if _has_archive(model, data[-_LONGEST_ARCHIVE_END:]):
                        model.associated_files = _read_archive(path)
                    elif "TFLITE_METADATA" in model.metadata:
                        _refuse_cut_archive(model, data)
        except OSError as error:
            raise InvalidModelError(f"cannot be read: {error.strerror or error}") from error
    model.semantics = KERNEL_SEMANTICS._replace(lazy_shape_checks=defers_shape_checks(model))
    return model


def _read_flatbuffer(file: Unpacker, path: Path) -> Model:
    root, model = file.root(schema.MODEL), Model()
    if (version := root.get("version", 0)) != schema.VERSION:
        raise UnsupportedError(f"it has schema version {version}, and not {schema.VERSION}")
    model.description = file.text(root.get("description"))
    tensors, operators = TensorReader(file, path, root), OperatorReader(file, root)
    lookups: dict[int, dict[int, Lookup]] = {}
    for entry in file.tables(schema.NAMED_INDEX, root.get("metadata")):
        if (name := file.text(entry.get("name"))) == _COMPRESSION:
            from tucano.formats.tflite.compression import read_lookups

            lookups = dict(enumerate(read_lookups(tensors.buffer(entry.get("index", 0)))))
        elif name == _MEMORY_PLAN:
            model.has_memory_plan = True
        elif name not in _REGENERATED:
            model.metadata[name] = tensors.buffer(entry.get("index", 0))

    stored = []
    for index, graph in enumerate(file.tables(schema.SUBGRAPH, root.get("subgraphs"))):
        listed = operators.read_all(graph.get("operators"))
        encoded = {
            i for operator in listed if operator.name == schema.DECODE for i in operator.inputs
        }
        model.is_compressed |= bool(encoded or lookups.get(index))
        stored.append(
            StoredGraph(
                file.text(graph.get("name")),
                tensors.read_all(graph.get("tensors"), encoded, lookups.get(index, {})),
                listed,
                file.numbers(graph.get("inputs")),
                file.numbers(graph.get("outputs")),
            )
        )
    model.weight_files = tensors.weight_files
    reader = GraphReader(stored, model.description)
    tables = file.tables(schema.SIGNATURE, root.get("signature_defs"))
    indices = dict.fromkeys([0, *(table.get("subgraph_index", 0) for table in tables)])
    graphs = {index: reader.read(index) for index in indices}
    for table in sorted(tables, key=lambda table: table.get("subgraph_index", 0) != 0):
        index = table.get("subgraph_index", 0)
        model.signatures.append(_signature(file, table, stored[index], graphs[index]))
    if not model.signatures or model.main is not graphs[0]:
        names = [value.name for value in graphs[0].inputs]
        model.signatures.insert(0, Signature(None, graphs[0], names, list(graphs[0].output_names)))
    if unreached := len(stored) - len(reader.reached):
        model.notes.append(Note("notice", f"dropped {unreached} subgraph(s) that nothing runs"))
    model.bound_by = _binding(model, reader, unreached)
    return model


def _signature(file: Unpacker, table: Fields, stored: StoredGraph, graph: Graph) -> Signature:
    key = file.text(table.get("key"))

    def keys(side: str, indices: tuple[int, ...]) -> list[str]:
        by_tensor = defaultdict(list)
        for entry in file.tables(schema.NAMED_INDEX, table.get(side)):
            by_tensor[entry.get("index", 0)].append(file.text(entry.get("name")))
        found = [
            by_tensor[i].pop(0) if by_tensor[i] else pick(stored.tensors, i, "tensor").name
            for i in indices
        ]
        for index, names in by_tensor.items():
            if names and (side == "inputs" or index not in indices):
                raise damaged(f"{names[0]!r} of signature {key!r} is not among its {side}")
            for name in names:
                # One tensor under several keys.
                value = graph.outputs[indices.index(index)]
                graph.set_outputs([*graph.outputs, value], [*graph.output_names, name])
                found.append(name)
        return found

    return Signature(key, graph, keys("inputs", stored.inputs), keys("outputs", stored.outputs))


def _binding(model: Model, reader: GraphReader, unreached: int) -> str:
    """Why the model cannot be written anew, if it cannot."""
    codes = [op.code for op in model.ops() if isinstance(op, ops.CustomOp)]
    if compiled := next((_COMPILED[code] for code in codes if code in _COMPILED), None):
        return f"it is compiled for {compiled}"
    if reader.scratch_user:
        return f"the custom operator {reader.scratch_user!r} works in tensors of its own"
    if unreached and (own := [code for code in codes if not code.startswith("Flex")]):
        return f"the custom operator {own[0]!r} may run subgraphs by their numbers"
    return ""


def _has_archive(model: Model, tail: bytes) -> bool:
    """Weights may hold the mark by chance, but hardly followed by the length of all the rest."""
    if (start := tail.rfind(_ARCHIVE_END)) < 0:
        return False
    end = start + _SHORTEST_ARCHIVE_END
    comment = int.from_bytes(tail[end - 2 : end], "little")
    return end + comment == len(tail) or "TFLITE_METADATA" in model.metadata


def _refuse_cut_archive(model: Model, data: mmap.mmap) -> None:
    """An archive's directory is at its end, so a truncated one looks like none at all."""
    start = data.rfind(_ARCHIVE_ENTRY, max(len(data) - _LONGEST_SEARCH, 0))
    header = data[start : start + 30] if start >= 0 else b""
    name = data[start + 30 : start + 30 + int.from_bytes(header[26:28], "little")]
    if name and name in model.metadata["TFLITE_METADATA"]:
        raise damaged("the archive at its end is truncated")


def _read_archive(path: Path) -> dict[str, bytes]:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) <= _LARGEST_ARCHIVE:
                return {name: archive.read(name) for name in archive.namelist()}
    except Exception as error:  # each decompressor has errors of its own
        raise damaged(f"the appended archive cannot be read ({error})") from error
    raise UnsupportedError("the files appended to it hold more than 1 GB")
