"""Runs a Keras file in Keras itself."""

from __future__ import annotations

from collections.abc import Sequence

from tucano.errors import VerificationError
from tucano.frontends.keras.reference import as_reference
from tucano.frontends.source import Source
from tucano.frontends.tensorflow.runner import require_tensorflow
from tucano.ir import Array, Signature
from tucano.runtime.runners import RemoteRunner
from tucano.runtime.tensorflow import KerasSession


class KerasRunner(RemoteRunner):
    """Raises a `VerificationError` if Keras would not run what was read from the file."""

    def __init__(self, source: Source, recovered_padding: bool) -> None:
        path, model, options = source.path, source.model, source.options
        require_tensorflow(options)
        if options.outputs or options.constants:
            raise VerificationError("Keras cannot run a cut model")
        keras_2, obstacle, *apart = as_reference(path, options.weights, model, recovered_padding)
        if obstacle:
            raise VerificationError(obstacle)
        super().__init__(path, model, "Keras", KerasSession, str(path), keras_2, *apart)

    def run(self, signature: Signature, inputs: Sequence[Array]) -> list[Array]:
        return list(self._remote.call("run", list(inputs)))
