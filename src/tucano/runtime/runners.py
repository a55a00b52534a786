"""Runs a model that has been read: in the NumPy evaluator, or in a real runtime."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from tucano.errors import VerificationError
from tucano.evaluate import Evaluator
from tucano.ir import Array, Model, Signature, Value
from tucano.runtime import compiled, litert
from tucano.runtime.remote import Remote

_LONGEST_REASON = 160


class Runner:
    """NumPy on the model as it was read, before any optimization."""

    def __init__(self, path: Path, model: Model, reason: str = "") -> None:
        """`reason` tells the user why no real runtime is used."""
        self.path = path
        self.model = model
        self.engine = "the NumPy evaluator" + (f" ({reason})" if reason else "")
        self._evaluator = Evaluator()

    def run(self, signature: Signature, inputs: Sequence[Array]) -> list[Array]:
        """One call, with arrays in the signature's order. State carries over to the next."""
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
        """End any process that it has started."""


class RemoteRunner(Runner):
    """A real runtime. `session(*arguments)` is made in a process of its own."""

    def __init__(
        self, path: Path, model: Model, engine: str, session: type, *arguments: object
    ) -> None:
        super().__init__(path, model)
        self.engine = engine
        self._start = partial(Remote, engine, session, *arguments)
        self._remote = self._start()

    def restart(self) -> None:
        self._remote.close()
        self._remote = self._start()

    def close(self) -> None:
        self._remote.close()


class LiteRunner(RemoteRunner):
    """The LiteRT interpreter."""

    def __init__(
        self,
        path: Path,
        model: Model,
        *,
        by_key: bool,
        xnnpack: bool = True,
        keep_tensors: bool = False,
    ) -> None:
        """Unless it is to call signatures `by_key`, it feeds the main graph by position."""
        self._by_key = by_key
        engine = litert.NAME if xnnpack else f"{litert.NAME} without XNNPACK"
        super().__init__(path, model, engine, litert.LiteSession, str(path), xnnpack, keep_tensors)

    def without_xnnpack(self, *, keep_tensors: bool = False) -> LiteRunner:
        """Another interpreter for the same model, on the builtin kernels alone."""
        return LiteRunner(
            self.path, self.model, by_key=self._by_key, xnnpack=False, keep_tensors=keep_tensors
        )

    def run(self, signature: Signature, inputs: Sequence[Array]) -> list[Array]:
        if self._by_key:
            key, feeds = signature.key, dict(zip(signature.input_keys, inputs, strict=True))
        else:  # tensor names may repeat
            key, feeds = None, {str(i): array for i, array in enumerate(inputs)}
        return list(self._remote.call("run", key, feeds, signature.output_keys))

    def trace(
        self, signature: Signature, inputs: Sequence[Array], wanted: set[Value]
    ) -> dict[Value, Array]:
        if signature.graph is not self.model.main:  # the interpreter shows only that one
            return super().trace(signature, inputs, wanted)
        with closing(self.without_xnnpack(keep_tensors=True)) as plain:
            plain.run(signature, inputs)
            found = plain._remote.call("tensors", {value.name for value in wanted})
        return {value: found[value.name] for value in wanted if value.name in found}


class CompiledRunner(RemoteRunner):
    """LiteRT's CompiledModel, on the CPU."""

    def __init__(self, path: Path, model: Model) -> None:
        super().__init__(path, model, compiled.NAME, compiled.CompiledSession, str(path))

    def run(self, signature: Signature, inputs: Sequence[Array]) -> list[Array]:
        return self._call("run", signature, inputs)

    def output_shapes(self, signature: Signature, inputs: Sequence[Array]) -> list[tuple[int, ...]]:
        """What it takes them to be before the call."""
        return self._call("output_shapes", signature, inputs)

    def _call(self, method: str, signature: Signature, inputs: Sequence[Array]) -> list[Any]:
        keys = signature.input_keys if signature.key is not None else map(str, range(len(inputs)))
        feeds = dict(zip(keys, inputs, strict=True))
        return list(self._remote.call(method, signature.key, feeds, signature.output_keys))


class GpuRunner(CompiledRunner):
    """LiteRT's CompiledModel, on the GPU accelerator. Raises `NoGpuError` if that cannot start."""

    def __init__(self, path: Path, model: Model, *, float32: bool) -> None:
        engine = f"the GPU in {'float32' if float32 else 'float16'}"
        RemoteRunner.__init__(self, path, model, engine, compiled.GpuSession, str(path), float32)


class _WithFallback(Runner):
    """TensorFlow, or the evaluator if that fails at once: its CPU kernels lack channels-first."""

    def __init__(self, preferred: Runner) -> None:
        super().__init__(preferred.path, preferred.model)
        self._chosen = self._preferred = preferred
        self._tried = False
        self.engine = preferred.engine

    def run(self, signature: Signature, inputs: Sequence[Array]) -> list[Array]:
        tried, self._tried = self._tried, True
        try:
            return self._chosen.run(signature, inputs)
        except VerificationError as error:
            if tried:
                raise
            self._chosen = Runner(self.path, self.model, error.cause[:_LONGEST_REASON])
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


def with_fallback(path: Path, model: Model, start: Callable[[], Runner]) -> Runner:
    """A framework's runner, or the evaluator if `start` or the first call raises."""
    try:
        return _WithFallback(start())
    except VerificationError as error:
        return Runner(path, model, error.cause[:_LONGEST_REASON])


class WrappingRunner(Runner):
    """The base of those that run the `inner` runner's model with another interface."""

    def __init__(self, model: Model, inner: Runner) -> None:
        super().__init__(inner.path, model)
        self.engine = inner.engine
        self._inner = inner

    def _run_inner(self, signature: Signature, inputs: Sequence[Array]) -> list[Array]:
        index = self.model.signatures.index(signature)
        results = self._inner.run(self._inner.model.signatures[index], inputs)
        self.engine = self._inner.engine  # it may have fallen back
        return results

    def restart(self) -> None:
        self._inner.restart()

    def close(self) -> None:
        self._inner.close()
