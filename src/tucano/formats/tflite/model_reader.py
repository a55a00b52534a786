"""Reads a .tflite as it is stored: its subgraphs, signatures, metadata and appended files."""

from __future__ import annotations

import mmap
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.formats.tflite import schema
from tucano.formats.tflite.archive import read_archive
from tucano.formats.tflite.operator_reader import OperatorReader, StoredOperator
from tucano.formats.tflite.tensor_reader import StoredTensor, TensorReader
from tucano.formats.tflite.unpacker import Unpacker

if TYPE_CHECKING:
    from tucano.formats.tflite.compression import Lookup

_COMPRESSION = "COMPRESSION_METADATA"


class StoredSubgraph(NamedTuple):
    """`inputs` and `outputs` are indices into `tensors`."""

    name: str
    tensors: list[StoredTensor]
    operators: list[StoredOperator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class StoredSignature(NamedTuple):
    """Each input and output is a key and the index of a tensor."""

    key: str
    subgraph: int
    inputs: list[tuple[str, int]]
    outputs: list[tuple[str, int]]


class StoredModel:
    """A file's tables. Large constants stay in the file, and are mapped when they are needed."""

    def __init__(self, path: Path) -> None:
        self.description = ""
        self.subgraphs: list[StoredSubgraph] = []
        self.signatures: list[StoredSignature] = []
        self.metadata: dict[str, bytes] = {}
        self.associated_files: dict[str, bytes] = {}
        # The files beside it that hold its weights.
        self.weight_files: set[Path] = set()
        # Whether Micro's tools have compressed any weights.
        self.is_compressed = False
        try:
            with open(path, "rb") as file:
                if file.read(8)[4:] != schema.IDENTIFIER:
                    raise InvalidModelError("this is not a .tflite: it lacks the mark TFL3")
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    self._read_tables(Unpacker(data), path)
                    metadata = self.metadata.get(schema.TASK_METADATA)
                    self.associated_files = read_archive(path, data, metadata)
        except OSError as error:
            raise InvalidModelError(f"cannot be read: {error.strerror or error}") from error

    def _read_tables(self, file: Unpacker, path: Path) -> None:
        root = file.root(schema.MODEL)
        if (version := root.get("version", 0)) != schema.VERSION:
            raise UnsupportedError(f"it has schema version {version}, and not {schema.VERSION}")
        self.description = file.text(root.get("description"))
        tensors, operators = TensorReader(file, path, root), OperatorReader(file, root)
        lookups: dict[int, dict[int, Lookup]] = {}
        for name, index in _named_indices(file, root.get("metadata")):
            if name == _COMPRESSION:
                from tucano.formats.tflite.compression import read_lookups

                lookups = dict(enumerate(read_lookups(tensors.buffer(index))))
            else:
                self.metadata[name] = tensors.buffer(index)
        for index, graph in enumerate(file.tables(schema.SUBGRAPH, root.get("subgraphs"))):
            listed = operators.read_all(graph.get("operators"))
            encoded = {i for op in listed if op.name == schema.DECODE for i in op.inputs}
            self.is_compressed |= bool(encoded or lookups.get(index))
            subgraph = StoredSubgraph(
                file.text(graph.get("name")),
                tensors.read_all(graph.get("tensors"), encoded, lookups.get(index, {})),
                listed,
                file.numbers(graph.get("inputs")),
                file.numbers(graph.get("outputs")),
            )
            self.subgraphs.append(subgraph)
        self.weight_files = tensors.weight_files
        self.signatures = [
            StoredSignature(
                file.text(table.get("key")),
                table.get("subgraph_index", 0),
                _named_indices(file, table.get("inputs")),
                _named_indices(file, table.get("outputs")),
            )
            for table in file.tables(schema.SIGNATURE, root.get("signature_defs"))
        ]


def _named_indices(file: Unpacker, position: int | None) -> list[tuple[str, int]]:
    entries = file.tables(schema.NAMED_INDEX, position)
    return [(file.text(entry.get("name")), entry.get("index", 0)) for entry in entries]
