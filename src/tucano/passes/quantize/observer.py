"""Runs instrumented models and condenses what they give. It lives in the interpreter's process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tucano.errors import UsageError
from tucano.ir import Array, constant
from tucano.ops import LstmCell, SequenceLstm
from tucano.passes.quantize.instrumentation import Instrumented
from tucano.passes.quantize.samples import Sample, SampleFile
from tucano.passes.quantize.statistics import Statistics
from tucano.runtime.arrays import fit
from tucano.runtime.litert import LiteSession, require

# The most that is held of the float model's results, to spare running it again.
_KEPT_BYTES = 1 << 24


class Watch(NamedTuple):
    """How to look at one value."""

    label: str
    channels: int
    feeds_softmax: bool = False
    # For each fused LSTM that it feeds: the attributes, the arrays, and whether the state persists.
    cells: Sequence[tuple[dict[str, Any], LstmCell[Any], bool]] = ()
    # Elsewhere a NaN is no fault, since a selection may drop it.
    is_output: bool = False


class Session:
    """An interpreter that gives the values of an instrumented model by their numbers."""

    def __init__(self, instrumented: Instrumented) -> None:
        self._instrumented = instrumented
        require("--calibration", "Without it, --quantize takes dynamic, float16 and int4.")
        self._lite = LiteSession(instrumented.path, xnnpack=instrumented.suits_xnnpack)

    def run(self, sample: Sample, borrow: bool = False) -> dict[int, Array]:
        numbers, logged = self._instrumented.outputs[sample.signature], self._instrumented.logged
        key = str(sample.signature) if sample.signature else None
        types = self._instrumented.input_types[sample.signature]
        feeds = {str(i): fit(x, types[i], str(i)) for i, x in enumerate(sample.inputs)}
        arrays = self._lite.run(key, feeds, list(map(str, numbers)), borrow)
        return {n: x[1:] if n in logged else x for n, x in zip(numbers, arrays, strict=True)}

    def rerun(self, changes: Mapping[int, Array], numbers: Sequence[int]) -> list[Array]:
        """Run the first signature again with some inputs changed, and give only these values."""
        positions = list(map(self._instrumented.outputs[0].index, numbers))
        found = zip(numbers, self._lite.rerun(changes, positions), strict=True)
        return [x[1:] if n in self._instrumented.logged else x for n, x in found]

    def clear_cells(self) -> None:
        """Put the states of fused recurrent ops back to zero."""
        self._lite.clear_cells()

    def renewed(self) -> Session:
        """Another of the same model, in its first state."""
        return Session(self._instrumented)


class Reference(Session):
    """The float model. Of the first samples that it sees, it keeps the values of these numbers."""

    def __init__(self, instrumented: Instrumented, numbers: Sequence[int]) -> None:
        super().__init__(instrumented)
        self._numbers, self._room = numbers, _KEPT_BYTES
        self.kept: dict[int, dict[int, Array]] = {}

    def keep(self, index: int, found: Mapping[int, Array]) -> None:
        arrays = {n: found[n] for n in self._numbers if n in found}
        self._room -= sum(array.nbytes for array in arrays.values())
        if self._room >= 0:
            self.kept[index] = {n: np.array(array) for n, array in arrays.items()}


class Observer:
    """Values with a higher number than any of the `watches` are only shown."""

    def __init__(
        self,
        instrumented: Instrumented,
        watches: Sequence[Watch],
        samples: SampleFile,
        compared: Sequence[int],
    ) -> None:
        self._watches, self._samples = watches, samples
        self._session = Reference(instrumented, compared)
        self._statistics = [Statistics(watch.channels, len(samples)) for watch in watches]
        self._cell_peaks = [[0.0] * len(watch.cells) for watch in watches]
        self._rng = np.random.default_rng(0)
        self._guests: dict[type, Any] = {}

    def observe(self, index: int) -> None:
        sample, first_nan = self._samples[index], None
        found = self._session.run(sample, borrow=True)
        self._session.keep(index, found)
        for number, array in found.items():
            if number >= len(self._watches):
                continue
            watch, statistics = self._watches[number], self._statistics[number]
            statistics.add(array.reshape(-1, watch.channels), self._rng)
            if watch.feeds_softmax:
                # What a subgraph logs is flat.
                statistics.add_peaks(array if array.ndim > 1 else array.reshape(-1, watch.channels))
            if statistics.has_nan and np.isnan(array).any():
                first_nan = first_nan or watch.label
                if watch.is_output:
                    cause = f"calibration sample {sample.name} gives NaN"
                    raise UsageError(cause, "Leave the sample out.", node=first_nan)
            for i, cell in enumerate(watch.cells):
                self._cell_peaks[number][i] = max(
                    self._cell_peaks[number][i], _cell_peak(array, *cell)
                )

    def results(self) -> tuple[list[Statistics], list[list[float]]]:
        return self._statistics, self._cell_peaks

    def attach(self, kind: type, *arguments: object) -> None:
        """Make an object here, from the float model's session, the samples and these arguments."""
        self._guests[kind] = kind(self._session, self._samples, *arguments)

    def ask(self, kind: type, method: str, *arguments: object) -> Any:
        """Call an object that was attached."""
        return getattr(self._guests[kind], method)(*arguments)


def _cell_peak(x: Array, attributes: dict[str, Any], cell: LstmCell[Any], persists: bool) -> float:
    """The interpreter shows only the last cell state, so the steps are taken again here."""
    op, peak = SequenceLstm.create([constant(x)], attributes), 0.0
    if not persists:
        cell.h[...] = cell.c[...] = 0
    time_axis = 0 if op.time_major else 1
    for step in np.split(x, x.shape[time_axis], time_axis):
        op.evaluate(step, *cell.flat())
        peak = max(peak, float(np.abs(cell.c).max()))
    return peak
