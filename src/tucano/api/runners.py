"""Runs a source in the best engine there is for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

from tucano.api.sources import Source
from tucano.errors import VerificationError, context
from tucano.evaluate import Evaluator
from tucano.ir import Array, Signature, Value
from tucano.ops import DetectionPostProcess
from tucano.runtime import Remote, compiled, litert, tensorflow

# A model is data: TensorFlow is not given one that could reach outside itself.
_OUTREACHING_OPS = frozenset(
    ["PyFunc", "PyFuncStateless", "EagerPyFunc", "WriteFile", "ReadFile", "MatchingFiles", "Rpc"]
)


class Runner:
    """NumPy on the model as it was read, before any optimization."""

    def __init__(self, source: Source, reason: str = "") -> None:
        self.source = source
        self.engine = "the NumPy evaluator" + (f" ({reason})" if reason else "")
        self._evaluator = Evaluator()

    def run(self, signature: Signature, inputs: Sequence[Array]) -> list[Array]:
        return self._evaluator.run(signature.graph, inputs)

    def trace(
        self, signature: Signature, inputs: Sequence[Array], wanted: set[Value]
    ) -> dict[Value, Array]:
        """What these inner values hold during a first call."""
        found = {}

        def keep(value: Value, array: Array) -> None:
            if value in wanted:
                found[value] = array

        Evaluator(keep).run(signature.graph, inputs)
        return found

    def restart(self) -> None:
        """Go back to the model's initial state, after a crash too."""
        self._evaluator = Evaluator()

    def close(self) -> None:
        pass


class _RemoteRunner(Runner):
    def __init__(self, source: Source, engine: str, kind: type, *arguments: object) -> None:
        self.source = source
        self.engine = engine
        self._start = partial(Remote, engine, kind, *arguments)
        self._remote = self._start()

    def restart(self) -> None:
        self._remote.close()
        self._remote = self._start()

    def close(self) -> None:
        self._remote.close()


class LiteRunner(_RemoteRunner):
    """The LiteRT interpreter."""

    def __init__(self, source: Source, xnnpack: bool = True, keep_tensors: bool = False) -> None:
        engine = litert.NAME if xnnpack else f"{litert.NAME} without XNNPACK"
        path = str(source.path)
        super().__init__(source, engine, litert.LiteSession, path, xnnpack, keep_tensors)

    def run(self, signature: Signature, inputs: Sequence[Array]) -> list[Array]:
        alone = len(self.source.model.signatures) == 1 and not self.source.options.signatures
        feeds = dict(zip(signature.input_keys, inputs, strict=True))
        if alone:  # tensor names may repeat
            feeds = {str(i): array for i, array in enumerate(inputs)}
        key = None if alone else signature.key
        return list(self._remote.call("run", key, feeds, signature.output_keys))

    def trace(
        self, signature: Signature, inputs: Sequence[Array], wanted: set[Value]
    ) -> dict[Value, Array]:
        if signature.graph is not self.source.model.main:  # the interpreter shows only that one
            return Runner(self.source).trace(signature, inputs, wanted)
        with closing(LiteRunner(self.source, xnnpack=False, keep_tensors=True)) as plain:
            plain.run(signature, inputs)
            found = plain._remote.call("tensors", {value.name for value in wanted})
        return {value: found[value.name] for value in wanted if value.name in found}


class CompiledRunner(_RemoteRunner):
    """LiteRT's CompiledModel, on the CPU."""

    def __init__(self, source: Source) -> None:
        super().__init__(source, compiled.NAME, compiled.CompiledSession, str(source.path))

    def run(self, signature: Signature, inputs: Sequence[Array]) -> list[Array]:
        return self._call("run", signature, inputs)

    def output_shapes(self, signature: Signature, inputs: Sequence[Array]) -> list[tuple[int, ...]]:
        """What it takes them to be before the call."""
        return self._call("output_shapes", signature, inputs)

    def _call(self, method: str, signature: Signature, inputs: Sequence[Array]) -> list[Any]:
        keys = signature.input_keys if signature.key is not None else map(str, range(len(inputs)))
        feeds = dict(zip(keys, inputs, strict=True))
        return list(self._remote.call(method, signature.key, feeds, signature.output_keys))


class _GraphRunner(_RemoteRunner):
    def __init__(self, source: Source) -> None:
        from tucano.frontends.tensorflow.importer import resolve_cuts

        program = source.program
        assert program is not None
        self._program = program
        self._cuts = {cut.key: cut for cut in resolve_cuts(program, source.options)}
        if any(cut.nodes is not program.nodes for cut in self._cuts.values()):
            raise VerificationError("TensorFlow cannot be fed inside a function")
        model: Any = str(program.path)
        if program.kind != "SavedModel":
            model = program.library.whole_graph().SerializeToString()
        super().__init__(
            source, tensorflow.NAME, tensorflow.GraphSession, model, list(program.tags)
        )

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


class _KerasRunner(_RemoteRunner):
    def __init__(self, source: Source) -> None:
        from tucano.frontends.keras.reference import as_reference

        keras_2, obstacle = as_reference(source.path, source.model)
        if obstacle:
            raise VerificationError(obstacle)
        super().__init__(source, "Keras", tensorflow.KerasSession, str(source.path), keras_2)

    def run(self, signature: Signature, inputs: Sequence[Array]) -> list[Array]:
        return list(self._remote.call("run", list(inputs)))


class _WithFallback(Runner):
    """TensorFlow, or the evaluator if that fails at once: its CPU kernels lack channels-first."""

    def __init__(self, source: Source, preferred: Runner) -> None:
        super().__init__(source)
        self._chosen, self._preferred, self._tried = preferred, preferred, False
        self.engine = preferred.engine

    def run(self, signature: Signature, inputs: Sequence[Array]) -> list[Array]:
        tried, self._tried = self._tried, True
        try:
            return self._chosen.run(signature, inputs)
        except VerificationError as error:
            if tried:
                raise
            self._chosen = Runner(self.source, error.cause[:160])
            self.engine = self._chosen.engine
            return self._chosen.run(signature, inputs)

    def trace(
        self, signature: Signature, inputs: Sequence[Array], wanted: set[Value]
    ) -> dict[Value, Array]:
        return self._chosen.trace(signature, inputs, wanted)

    def restart(self) -> None:
        self._chosen.restart()

    def close(self) -> None:
        self._preferred.close()


def _why_not_tensorflow(source: Source) -> str:
    options = source.options
    if source.program and any(isinstance(op, DetectionPostProcess) for op in source.model.ops()):
        from tucano.frontends.tensorflow.implements import has_dummy_detection

        if has_dummy_detection(source.program.library):
            return "the source cannot be the reference: its TFLite_Detection_PostProcess is a dummy"
    if find_spec("tensorflow") is None:
        return "TensorFlow is not installed"
    if options.composites:
        return "TensorFlow does not know the Composites"
    if source.program is None:
        return "Keras cannot run a cut model" if options.outputs or options.constants else ""
    if source.program.kind == "MetaGraph":
        return "the source is not frozen"
    reaching = _OUTREACHING_OPS.intersection(source.operators)
    return f"the source has a {min(reaching)} node" if reaching else ""


def _open(source: Source) -> Runner:
    options = source.options
    if source.format == "tflite":
        if source.model.is_compressed:
            return Runner(source, "LiteRT does not read weights that are compressed for Micro")
        if options.outputs or options.constants or options.composites or options.inputs:
            return Runner(source, "the model is cut or expanded")
        return LiteRunner(source)
    if reason := _why_not_tensorflow(source):
        return Runner(source, reason)
    try:
        kind = _KerasRunner if source.format == "keras" else _GraphRunner
        return _WithFallback(source, kind(source))
    except VerificationError as error:
        return Runner(source, error.cause[:160])


@contextmanager
def runners(*sources: Source) -> Iterator[list[Runner]]:
    with ExitStack() as stack:
        opened = []
        for source in sources:
            with context(file=source.path):
                opened.append(stack.enter_context(closing(_open(source))))
        yield opened
