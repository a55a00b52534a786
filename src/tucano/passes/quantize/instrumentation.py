"""A copy of a model whose outputs are the tensors that we want to see."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeAlias

from tucano import ops
from tucano.ir import DType, Graph, Model, Signature, Symbol, TensorType, Value
from tucano.ir.clone import Cloner
from tucano.ir.semantics import KERNEL_SEMANTICS
from tucano.ops import Builder
from tucano.passes.legalize import finalize, legalize
from tucano.passes.quantize.operands import entry_graphs
from tucano.targets.litert import LiteRT
from tucano.targets.xnnpack import XNNPACK

# Writes a model to a file as a .tflite.
Writer: TypeAlias = Callable[[Model, BinaryIO], None]

_LOG = TensorType(DType.FLOAT32, (Symbol(),))


class Instrumented(NamedTuple):
    """A file, and for each signature the numbers of the values that it gives, in order."""

    path: str
    outputs: list[list[int]]
    input_types: list[list[TensorType]]
    # Values inside loops and branches. Each comes flat, in floats: a zero, then all it ever held.
    logged: frozenset[int]

    @property
    def suits_xnnpack(self) -> bool:
        """The logs are variables that grow."""
        return XNNPACK.resizes_variables or not self.logged


def write_instrumented(
    model: Model, values: Sequence[Value], path: Path, write: Writer
) -> Instrumented:
    """Write a copy that gives these values, numbered by their position, instead of its outputs."""
    instrumenter = _Instrumenter(model, values)
    instrumented = Model()
    for number, signature in enumerate(model.signatures):
        graph = instrumenter.clone_graph(signature.graph)
        keys = [str(position) for position in range(len(graph.inputs))]
        instrumented.signatures.append(Signature(str(number), graph, keys, graph.output_names))
    instrumented.semantics, target = KERNEL_SEMANTICS, LiteRT(custom_ops=True)
    legalize(instrumented, target)
    finalize(instrumented, target)
    with open(path, "w+b") as file:
        write(instrumented, file)
    outputs = [[int(key) for key in signature.output_keys] for signature in instrumented.signatures]
    types = [[value.type for value in s.graph.inputs] for s in instrumented.signatures]
    return Instrumented(str(path), outputs, types, frozenset(instrumenter.logged))


class _Instrumenter(Cloner):
    """The interpreter shows nothing of a subgraph, so values there are appended to variables."""

    def __init__(self, model: Model, values: Sequence[Value]) -> None:
        super().__init__()
        self._numbers = {value: number for number, value in enumerate(values)}
        self._entries = entry_graphs(model)
        self.logged = {n for value, n in self._numbers.items() if value.graph not in self._entries}

    def _below(self, entry: Graph) -> dict[Value, int]:
        graphs = set(entry.walk())
        return {value: n for value, n in self._numbers.items() if value.graph in graphs}

    @staticmethod
    def _handle(b: Builder, number: int) -> Value:
        return b.add(ops.VarHandle(str(number), "calibration"))

    def _log(self, b: Builder, values: Sequence[Value]) -> None:
        for value in values:
            if (number := self._numbers.get(value)) in self.logged:
                assert number is not None
                handle = self._handle(b, number)
                copy = self.copies[value]
                flat = b.reshape(
                    b.add(ops.Dequantize(copy)) if copy.type.quantization else copy, [-1]
                )
                log = b.concat([b.add(ops.ReadVariable(handle, _LOG)), flat])
                b.add_all(ops.AssignVariable(handle, log))

    def fill(self, twin: Graph, graph: Graph) -> None:
        super().fill(twin, graph)
        b, copied_ops = Builder(twin), list(twin)
        b.move_before(twin.end.next)
        self._log(b, graph.inputs)
        if graph in self._entries:
            for number in sorted(self.logged.intersection(self._below(graph).values())):
                b.add_all(ops.AssignVariable(self._handle(b, number), b.constant([0.0])))
        for op, copied in zip(graph, copied_ops, strict=True):
            b.move_before(copied.next)
            b.stand_in_for(op)
            self._log(b, op.outputs)
        if graph in self._entries:
            self._show(b, self._below(graph))

    def _show(self, b: Builder, below: dict[Value, int]) -> None:
        outputs = [
            b.add(ops.ReadVariable(self._handle(b, n), _LOG))
            if n in self.logged
            else self.copies[v]
            for v, n in below.items()
        ]
        b.graph.set_outputs(outputs, [str(number) for number in below.values()])
