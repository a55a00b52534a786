"""A model: its entry graphs, what travels with them, and a record of what was done to it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from tucano.ir.dtypes import DType
from tucano.ir.graph import Graph
from tucano.ir.op import Op
from tucano.ir.semantics import FRAMEWORK_SEMANTICS
from tucano.ir.value import Value

NoteKind: TypeAlias = Literal["warning", "notice", "rewritten", "decomposed", "skipped"]


class Note(NamedTuple):
    """Warnings and notices are printed; the other kinds appear only in the report."""

    kind: NoteKind
    message: str
    node: str = ""


class Signature(NamedTuple):
    """An entry point. The keys follow the order of the graph's inputs and outputs.

    `key` is None for the main graph of a .tflite that has no signatures.
    """

    key: str | None
    graph: Graph
    input_keys: list[str]
    output_keys: list[str]


class MemoryPlan(NamedTuple):
    """Where tensors lie in Micro's arena. Without `offsets`, Micro places them as it loads."""

    offsets: Mapping[Value, int]
    # How many tensors the file has, for each of which Micro keeps a record.
    tensor_count: int


class Model:
    """What a front end gives, the passes change in place, and a back end writes."""

    def __init__(self, signatures: list[Signature] | None = None) -> None:
        # The first one is the main graph.
        self.signatures = signatures or []
        # The keys that `drop_twins` has taken out, each with the key that now stands for it.
        self.dropped_twins: dict[str, str] = {}
        self.semantics = FRAMEWORK_SEMANTICS
        self.description = ""
        # A .tflite's metadata entries, and the files in the archive appended to it.
        self.metadata: dict[str, bytes] = {}
        self.associated_files: dict[str, bytes] = {}
        self.notes: list[Note] = []
        # Whether an OpHint asks for fused recurrent ops.
        self.has_recurrent_hint = False
        # The files beside a .tflite that hold its weights.
        self.weight_files: set[Path] = set()
        # Holds only until the model is changed again, so it is the last thing that a pass sets.
        self.memory_plan: MemoryPlan | None = None
        # What Micro's tools have done to a .tflite, and writing it anew would undo.
        self.has_memory_plan = False
        self.is_compressed = False
        # Why a .tflite would break if it were written anew, as one compiled for an NPU would.
        self.bound_by = ""

    @property
    def main(self) -> Graph:
        """The graph of the first signature."""
        return self.signatures[0].graph

    def entries(self) -> list[Graph]:
        """The graphs of the signatures, each once."""
        return list(dict.fromkeys(signature.graph for signature in self.signatures))

    def twins(self) -> dict[str, str]:
        """For each key, the first one with the same graph, inputs and outputs."""
        first: dict[object, str] = {}
        return {
            key: first.setdefault((graph, *inputs, None, *outputs), key)
            for key, graph, inputs, outputs in self.signatures
            if key is not None
        }

    def drop_twins(self) -> dict[str, str]:
        """Leave one key of each set of twins. Returns what `add_twins` takes to undo that."""
        twins = self.twins()
        self.dropped_twins = {key: first for key, first in twins.items() if key != first}
        self.signatures = [s for s in self.signatures if s.key not in self.dropped_twins]
        return twins

    def add_twins(self, twins: Mapping[str, str]) -> None:
        """Have these keys in this order, each with the signature of the key that it maps to."""
        by_key = {signature.key: signature for signature in self.signatures}
        self.signatures = [by_key[None]] if None in by_key else []
        for key, first in twins.items():
            _, graph, inputs, outputs = by_key[first]
            self.signatures.append(Signature(key, graph, list(inputs), list(outputs)))
        self.dropped_twins = {}

    def graphs(self) -> list[Graph]:
        """Every graph once: the entries, then the nested ones, outer before inner."""
        entries = [signature.graph for signature in self.signatures]
        return list(dict.fromkeys([*entries, *(g for entry in entries for g in entry.walk())]))

    def ops(self) -> Iterator[Op]:
        """The ops of every graph. They may be erased meanwhile."""
        for graph in self.graphs():
            yield from graph

    def first_open_value(self) -> Value | None:
        """The first tensor whose shape only the run knows."""
        for graph in self.graphs():
            for value in (*graph.inputs, *(result for op in graph for result in op.outputs)):
                if value.type.static_shape is None and value.dtype is not DType.RESOURCE:
                    return value
        return None


def verify_in_tests(model: Model) -> None:
    """Call this after each pass. It runs `ir.verify` if TUCANO_VERIFY_IR is set, as tests do."""
    if os.environ.get("TUCANO_VERIFY_IR"):
        from tucano.ir.verify import verify

        verify(model)
