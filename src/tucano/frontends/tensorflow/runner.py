"""Runs a GraphDef or a SavedModel in TensorFlow itself."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec

from tucano.errors import VerificationError
from tucano.formats.tensorflow.program import Program
from tucano.frontends.options import ImportOptions
from tucano.frontends.source import Source
from tucano.frontends.tensorflow.implements import has_dummy_detection
from tucano.frontends.tensorflow.importer import resolve_cuts
from tucano.ir import Array, Signature, Value
from tucano.ops import DetectionPostProcess
from tucano.runtime import tensorflow
from tucano.runtime.runners import RemoteRunner

# A model is data: TensorFlow is not given one that could reach outside itself.
_OUTREACHING_OPS = frozenset(
    ["PyFunc", "PyFuncStateless", "EagerPyFunc", "WriteFile", "ReadFile", "MatchingFiles", "Rpc"]
)


def require_tensorflow(options: ImportOptions) -> None:
    """Raises a `VerificationError` unless TensorFlow can run a model that is read in this way."""
    if find_spec("tensorflow") is None:
        raise VerificationError("TensorFlow is not installed")
    if options.composites:
        raise VerificationError("TensorFlow does not know the Composites")


def _require_runnable(source: Source, program: Program) -> None:
    has_detection = any(isinstance(op, DetectionPostProcess) for op in source.model.ops())
    if has_detection and has_dummy_detection(program.library):
        cause = "the source cannot be the reference: its TFLite_Detection_PostProcess is a dummy"
        raise VerificationError(cause)
    require_tensorflow(source.options)
    if program.kind == "MetaGraph":
        raise VerificationError("the source is not frozen")
    if reaching := _OUTREACHING_OPS.intersection(source.operators):
        raise VerificationError(f"the source has a {min(reaching)} node")


class TracedRunner(RemoteRunner):
    """For a SavedModel whose signatures stand in for traced functions."""

    def __init__(self, source: Source, program: Program) -> None:
        _require_runnable(source, program)
        self._program = program
        for key, _, inputs, outputs in source.model.signatures:
            whole = program.signatures.get(key or "")
            if not whole or (set(inputs), set(outputs)) != (set(whole.inputs), set(whole.outputs)):
                raise VerificationError("TensorFlow cannot be fed inside a function")
        session = tensorflow.TracedSession, str(program.path)
        super().__init__(source.path, source.model, tensorflow.NAME, *session)

    def run(self, signature: Signature, inputs: Sequence[Array]) -> list[Array]:
        key = signature.key or ""
        whole = self._program.signatures[key]
        given = dict(zip(signature.input_keys, inputs, strict=True))
        flat = self._remote.call(
            "run", *self._program.traces[key], [given[k] for k in whole.inputs]
        )
        results = dict(zip(whole.outputs, flat, strict=True))
        return [results[output] for output in signature.output_keys]


class GraphRunner(RemoteRunner):
    """A session of TensorFlow's, fed and fetched where the source is cut."""

    def __init__(self, source: Source, program: Program) -> None:
        _require_runnable(source, program)
        self._program = program
        self._cuts = {cut.key: cut for cut in resolve_cuts(program, source.options)}
        if any(cut.nodes is not program.nodes for cut in self._cuts.values()):
            raise VerificationError("TensorFlow cannot be fed inside a function")
        graph: str | bytes = str(program.path)
        if program.kind != "SavedModel":
            graph = program.library.whole_graph().SerializeToString()
        session = tensorflow.GraphSession, graph, list(program.tags)
        super().__init__(source.path, source.model, tensorflow.NAME, *session)

    def run(self, signature: Signature, inputs: Sequence[Array]) -> list[Array]:
        ports = self._cuts[signature.key or ""].body.outputs
        return self._fetch(signature, inputs, [f"{name}:{index}" for name, index in ports])

    def _fetch(
        self, signature: Signature, inputs: Sequence[Array], names: list[str]
    ) -> list[Array]:
        cut = self._cuts[signature.key or ""]
        ports = {given.key: given.port for given in cut.inputs}
        feeds = {ports[key]: x for key, x in zip(signature.input_keys, inputs, strict=True)}
        feeds |= {port: tensor.numpy() for port, tensor in cut.constants.items()}
        named = {f"{name}:{index}": array for (name, index), array in feeds.items()}
        return list(self._remote.call("run", named, names))

    def trace(
        self, signature: Signature, inputs: Sequence[Array], wanted: set[Value]
    ) -> dict[Value, Array]:
        """TensorFlow shows the top-level nodes; the evaluator stands in inside functions."""
        found = super().trace(signature, inputs, wanted)
        nodes = self._program.nodes
        outer = [
            v for v in found if v.label in nodes and v.producer and len(v.producer.outputs) == 1
        ]
        try:
            arrays = self._fetch(signature, inputs, [f"{value.label}:0" for value in outer])
        except VerificationError:  # nodes in a v1 branch cannot be fetched
            return found
        return found | dict(zip(outer, arrays, strict=True))
