"""Runs a channels-first model on channels-last arrays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tucano.ir import Array, Model, Signature
from tucano.rewrite.channels_last import Moves
from tucano.runtime.runners import Runner, WrappingRunner


class TransposingRunner(WrappingRunner):
    """`model` is that of the `inner` runner after the `moves`, one for each signature."""

    def __init__(self, model: Model, inner: Runner, moves: Sequence[Moves]) -> None:
        super().__init__(model, inner)
        self._moves = moves

    def run(self, signature: Signature, inputs: Sequence[Array]) -> list[Array]:
        moves, arrays = self._moves[self.model.signatures.index(signature)], list(inputs)
        for position, axis in moves.inputs.items():
            arrays[position] = np.moveaxis(arrays[position], -1, axis).copy()
        results = self._run_inner(signature, arrays)
        for position, axis in moves.outputs.items():
            results[position] = np.moveaxis(results[position], axis, -1).copy()
        return results
