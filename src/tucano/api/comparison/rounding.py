"""Measures how far rounding alone moves a model's outputs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tucano import ops
from tucano.api.comparison.differences import flat, magnitude
from tucano.evaluate import Evaluator
from tucano.ir import Array, Graph, Op

_REPLAYS = 2
_JUMPING = (
    ops.Rounding, ops.FloorMod, ops.Atan2, ops.FakeQuant,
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


def fake_quant_noise(
    graph: Graph, calls: Sequence[Sequence[Array]], *, clamps: bool
) -> list[float]:
    """For each output, the root mean square of what FakeQuant ops change in it.

    If their `clamps` stay, that is the effect of their rounding alone.
    """
    both = [[e.run(graph, inputs) for inputs in calls] for e in (Evaluator(), _Unrounded(clamps))]
    noise = []
    for i, value in enumerate(graph.outputs):
        rounded, smooth = (flat([results[i] for results in each]) for each in both)
        if value.dtype.kind not in "fc" or rounded.shape != smooth.shape:
            noise.append(math.inf)
            continue
        with np.errstate(invalid="ignore"):
            errors = np.abs(rounded - smooth)
        errors = errors[np.isfinite(errors)]
        noise.append(math.sqrt(np.sum(errors**2) / max(errors.size, 1)))
    return noise


class _Unrounded(Evaluator):
    def __init__(self, clamps: bool) -> None:
        super().__init__()
        self._clamps = clamps

    def _compute(self, op: Op, inputs: list[Any]) -> list[Any]:
        if not isinstance(op, ops.FakeQuant):
            return super()._compute(op, inputs)
        (x,) = inputs
        if not self._clamps:
            return [x]
        low, high = (op.evaluate(np.full_like(x, end)) for end in (-math.inf, math.inf))
        return [np.asarray(np.clip(x, low, high), x.dtype)]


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
