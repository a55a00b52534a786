"""Measures how far rounding alone moves a model's outputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tucano import ops
from tucano.api.differences import flat, magnitude
from tucano.evaluate import Evaluator
from tucano.ir import Array, Graph, Op

_REPLAYS = 2
_JUMPING = (
    ops.Floor, ops.Ceil, ops.Round, ops.Sign, ops.FloorDiv, ops.FloorMod, ops.Atan2, ops.FakeQuant,
    ops.Range, ops.DetectionPostProcess,
)  # fmt: skip


def rounding_noise(graph: Graph, calls: Sequence[Sequence[Array]], epsilon: float) -> list[float]:
    """For each output, the most that it moves when every operand is off by up to `epsilon`.

    That tells a small output from one that is what remains of a cancellation.
    """
    plain = _Recording()
    exact = [plain.run(graph, inputs) for inputs in calls]
    noise = [0.0] * len(graph.outputs)
    for seed in range(_REPLAYS):
        jittered = _Jittered(iter(plain.jumps), epsilon, np.random.default_rng(seed))
        for inputs, wanted in zip(calls, exact, strict=True):
            for i, (want, got) in enumerate(zip(wanted, jittered.run(graph, inputs), strict=True)):
                if graph.outputs[i].dtype.kind in "fc":
                    with np.errstate(invalid="ignore"):
                        noise[i] = max(noise[i], magnitude(flat([want]) - flat([got])))
    return noise


def _jumps(op: Op) -> bool:
    return isinstance(op, _JUMPING) or any(value.dtype.kind not in "fc" for value in op.outputs)


class _Recording(Evaluator):
    def __init__(self) -> None:
        super().__init__()
        self.jumps: list[list[Any]] = []

    def _compute(self, op: Op, inputs: list[Any]) -> list[Any]:
        results = super()._compute(op, inputs)
        if _jumps(op):
            self.jumps.append(results)
        return results


class _Jittered(Evaluator):
    """Floors and comparisons keep their recorded results: that one of them flips is no excuse."""

    def __init__(
        self, jumps: Iterator[list[Any]], epsilon: float, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self._jumps, self._epsilon, self._rng = jumps, epsilon, rng

    def _compute(self, op: Op, inputs: list[Any]) -> list[Any]:
        if _jumps(op):
            return next(self._jumps)
        for i, value in enumerate(op.inputs):
            if value and value.constant is None and value.dtype.kind in "fc":
                factors = 1 + self._epsilon * self._rng.uniform(-1, 1, np.shape(inputs[i]))
                inputs[i] = np.asarray(inputs[i] * factors).astype(value.dtype.numpy)
        return super()._compute(op, inputs)
