"""The state of one model: its variables and tables, and the files that their values come from."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, TypeVar, cast

from tucano.errors import InvalidModelError
from tucano.files import require_inside
from tucano.formats.tensorflow.graph import Body
from tucano.frontends.tensorflow.lower.registry import Handle
from tucano.ir import Graph, Model
from tucano.ops import Builder, CallOnce, Hashtable, VarHandle

if TYPE_CHECKING:
    from tucano.formats.tensorflow.checkpoint import Checkpoint
    from tucano.formats.tensorflow.program import Program

# The name that asks for a resource that is shared with no other node.
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"


class Resource(Handle):
    """A variable or a table. It belongs to the model, so any graph may use it."""

    def __init__(self, resources: Resources, name: str) -> None:
        self.resources = resources
        self.name = name
        # What gives it a first value that cannot be known, such as an op without a lowering.
        self.unknown_writer = ""

    @property
    def identity(self) -> str | int:
        """What its ops in the IR know it by."""
        return self.name

    def note_first_value(self, b: Builder) -> None:
        if self.resources.initializing and b.graph is not self.resources.scratch:
            self.unknown_writer = "a loop or a branch"

    def initialize(self, b: Builder) -> None:
        """Add the ops that give it its first value at run time."""
        raise NotImplementedError

    def check(self) -> None:
        """Complain, once everything is traced, if it is used without having a value."""


R = TypeVar("R", bound=Resource)


class Resources:
    """`trace` lowers a body into a graph. It is how the restore op and the initializers are run."""

    def __init__(self, program: Program, trace: Callable[[Body, Graph], object]) -> None:
        self.program = program
        self._trace = trace
        self._by_name: dict[tuple[type[Resource], str], Resource] = {}
        self._restored = False
        # The graph that initializers are being traced into, to be thrown away.
        self.scratch: Graph | None = None
        # Whether something that has been traced rests on a belief that proved wrong since.
        self.stale = False

    def find(self, kind: type[R], node: str, container: str, shared_name: str) -> R:
        """The resource that a node declares, which is made when it is first asked for."""
        # With an object graph, each node is an object of its own, whatever it is called.
        by_node = self.program.has_object_graph
        name = node if by_node or shared_name in ("", _ANONYMOUS) else shared_name
        name = f"{container}/{name}" if container else name
        if (kind, name) not in self._by_name:
            self._by_name[kind, name] = kind(self, name)
        return cast("R", self._by_name[kind, name])

    def __len__(self) -> int:
        return len(self._by_name)

    @property
    def initializing(self) -> bool:
        """While true, an assignment gives a first value and adds no op."""
        return self.scratch is not None

    def run_initializers(self, nodes: Sequence[str]) -> None:
        outer, self.scratch = self.scratch, Graph()
        try:
            self._trace(Body("", self.program.nodes, [], [], nodes), self.scratch)
        finally:
            self.scratch = outer

    def restore(self) -> None:
        """Do what loading the model does in TensorFlow, unless that has been done."""
        if not self._restored:
            self._restored = True
            for nodes in ([self.program.restore_op], self.program.init_ops):
                if any(nodes):
                    self.run_initializers(nodes)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        from tucano.formats.tensorflow.checkpoint import Checkpoint

        if self.program.checkpoint is None:
            remedy = "Convert the .meta file or the SavedModel, or freeze the graph."
            raise InvalidModelError("the graph reads a checkpoint, but has none", remedy)
        return Checkpoint(self.program.checkpoint, self.program.library.file)

    @cached_property
    def checkpoint_entries(self) -> dict[str, tuple[bytes, bytes]]:
        """The key and the slice of each variable's node that needs no restore op to find them."""
        program = self.program
        if program.has_object_graph:
            from tucano.formats.tensorflow.object_graph import checkpoint_keys

            keys = checkpoint_keys(program, self.checkpoint)
            return {node: (key, b"") for node, key in keys.items()}
        is_saved = program.kind == "SavedModel" and os.path.exists(f"{program.checkpoint}.index")
        if program.restore_op or not is_saved:
            return {}
        from tucano.formats.tensorflow.named_variables import entries_by_name

        return entries_by_name(program, self.checkpoint)

    def asset(self, path: str) -> Path:
        """The file of the model's assets that a path in the graph means. No other file is read."""
        folder = self.program.assets_folder
        declared = path in self.program.assets.values()
        name = PurePosixPath(path) if declared else PureWindowsPath(path).name
        if folder is not None and "\0" not in path:
            file = Path(os.path.normpath(folder / name))
            if not file.is_relative_to(os.path.normpath(folder)):
                cause = f"the asset {path!r} leads outside the model"
                raise InvalidModelError(cause, "Put the file itself in the model's assets folder.")
            require_inside(file, self.program.library.file or folder)
            if file.is_file():
                self.program.asset_files.add(file)
                return file
        remedy = f"Put it at assets/{name}, beside the graph's file."
        raise InvalidModelError(f"the asset {path!r} is missing", remedy)

    def add_initializer(self, model: Model) -> None:
        """Make each signature that uses state start with the one graph that initializes it."""
        for resource in list(self._by_name.values()):
            resource.check()
        known = {resource.identity: resource for resource in self._by_name.values()}
        used = {signature.graph: _used_by(signature.graph) for signature in model.signatures}
        graph = Graph("initialize")
        with Builder(graph, model.notes) as b:
            for identity in dict.fromkeys(identity for some in used.values() for identity in some):
                b.origins = (known[identity].name,)
                known[identity].initialize(b)
        if any(graph):
            for entry in filter(used.get, used):
                entry.insert(CallOnce(graph), [], before=next(iter(entry)))


def _used_by(entry: Graph) -> list[str | int]:
    return [
        op.shared_name if isinstance(op, VarHandle) else op.table_id
        for graph in entry.walk()
        for op in graph
        if isinstance(op, VarHandle | Hashtable)
    ]
