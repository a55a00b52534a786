"""A TensorFlow model as it was read: its nodes, signatures, and what gives its state a value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from tucano.errors import context
from tucano.formats.tensorflow.graph import Node, Port
from tucano.formats.tensorflow.library import Library
from tucano.ir import ArrayTensor

if TYPE_CHECKING:
    from tucano.formats.tensorflow.schema.saved_model_pb2 import MetaGraphDef


class SignatureDef(NamedTuple):
    """The ports by key, in the order of the keys."""

    inputs: dict[str, Port]
    outputs: dict[str, Port]


class Program:
    """What `loading.load` gives for a GraphDef, a MetaGraph or a SavedModel."""

    def __init__(
        self,
        kind: Literal["GraphDef", "MetaGraph", "SavedModel"],
        library: Library,
        path: Path | None = None,
    ) -> None:
        self.kind = kind
        self.library = library
        # As the user gave it; for a SavedModel, the folder.
        self.path = path
        self.meta_graph: MetaGraphDef | None = None
        self.tags: Sequence[str] = ()
        # `serving_default` comes first.
        self.signatures: dict[str, SignatureDef] = {}
        # For a signature that stands in for a traced function: the attribute that holds that
        # function, and the number of the trace.
        self.traces: dict[str, tuple[str, int]] = {}
        # Why there is no such signature, where TensorFlow 2 saved none.
        self.untraced = ""
        # The prefix of the checkpoint's files, and the node that restores it.
        self.checkpoint: Path | None = None
        self.restore_op = ""
        # The nodes that run once after that.
        self.init_ops: Sequence[str] = ()
        # The nodes that are fed the path of a file in `assets_folder`.
        self.assets: dict[str, str] = {}
        self.assets_folder: Path | None = None
        # Those of its files that have been read.
        self.asset_files: set[Path] = set()

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """The top-level graph, in the file's order, with the assets' names filled in."""
        with context(file=self.path):
            nodes = self.library.top_level_nodes()
        for node, filename in self.assets.items():
            path = ArrayTensor(np.array(filename.encode(), object))
            nodes[node] = Node(node, "Const", attributes={"dtype": path.dtype, "value": path})
        return nodes

    @property
    def producer(self) -> int:
        """The version of the graph's format."""
        return self.library.graph.versions.producer

    @property
    def has_object_graph(self) -> bool:
        """Whether it is a SavedModel of TensorFlow 2."""
        return self.meta_graph is not None and self.meta_graph.HasField("object_graph_def")

    @cached_property
    def op_counts(self) -> Counter[str]:
        """The ops of the whole file, with each function counted once."""
        return Counter(node.op for node in self.library.all_nodes())
