"""Finds out what each op's error does to the outputs.

The probe is the float model with two more inputs for each op: `result * keep + extra`. With every
`keep` at 0 and the quantized model's tensors as `extra`, each op computes exactly on the operands
that it had there, which gives its own error. With every `keep` at 1, those errors are put in one
at a time. So the errors are the real kernels', and a clipped mask, which changes nothing, has no
effect.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tucano import ops
from tucano.ir import Array, DType, Graph, Model, Signature, TensorType, Value
from tucano.ir.clone import Cloner
from tucano.ops import Builder
from tucano.passes.quantize.instrumentation import Instrumented
from tucano.passes.quantize.observer import Session
from tucano.passes.quantize.samples import SampleFile
from tucano.passes.quantize.search.bench import Reading, Scores, Shown, side_by_side
from tucano.passes.quantize.search.noise import Contest, Yardstick, energy, powers

_KEEP = TensorType(DType.FLOAT32, ())
_ON, _OFF = np.ones((), np.float32), np.zeros((), np.float32)
# Of an error's power over its tensor's: below this it is float32's own.
_EXACT = 1e-11
# Clipping by more than this cannot be undone in float32, and only happens to masks.
_HUGE = 1e6
# An error whose power has changed by less is taken to have kept its shape.
_SAME_ERROR = 1.5
# A group of ops with a smaller share of the effect is not looked into.
_NEGLIGIBLE = 0.01
_PARTS = 4


class ProbeBuilder(Cloner):
    """`sites` are results in the signature's own graph. Those in `wild` may not be finite."""

    def __init__(self, signature: Signature, sites: Sequence[Value], wild: set[Value]) -> None:
        super().__init__()
        self._signature, self._sites, self._wild = signature, sites, wild
        # What each op gave, before its two inputs had their say.
        self.results: dict[Value, Value] = {}

    def build(self) -> Model:
        graph = self.clone_graph(self._signature.graph)
        keys = [str(position) for position in range(len(graph.inputs))]
        return Model([Signature(None, graph, keys, list(graph.output_names))])

    def fill(self, twin: Graph, graph: Graph) -> None:
        if graph is not self._signature.graph:
            return super().fill(twin, graph)
        for value in graph.inputs:
            self.copies[value] = twin.add_input(value.type, value.name)
        controls = {x: (twin.add_input(_KEEP), twin.add_input(x.type)) for x in self._sites}
        with Builder(twin) as b:
            for op in graph:
                if not isinstance(op, ops.AssignVariable):  # every run starts from the same state
                    self.clone_op(twin, op, [value and self.copy_of(value) for value in op.inputs])
                for value in filter(controls.__contains__, op.outputs):
                    keep, extra = controls[value]
                    result = self.results[value] = self.copies[value]
                    if value in self._wild:
                        kept = b.add(ops.SelectV2(keep > 0.5, result, b.constant(0.0)), value.type)
                    else:
                        kept = b.add(ops.Mul(result, keep), value.type)
                    self.copies[value] = b.add(ops.Add(kept, extra), value.type)
        twin.set_outputs([self.copy_of(value) for value in graph.outputs], graph.output_names)
        return None


class ProbeFile(NamedTuple):
    """A probe's outputs are the results at its sites, and then the tensors that it is judged by."""

    instrumented: Instrumented
    # By the float model's numbers.
    sites: Sequence[int]
    judged: Sequence[int]
    # The sites that read a variable. They always give what the candidate read.
    states: frozenset[int]


class Finding(NamedTuple):
    """What the error at one site does, in one sample."""

    # For each criterion, the power of the noise that it causes.
    effect: Array
    # The error's own power, and the share of it that is the rounding of the result.
    power: float
    rounding: float


# The noise of the whole candidate, and what each site has to do with it.
Findings: TypeAlias = tuple[Array, dict[int, Finding]]


class Prober:
    """It lives in the interpreter's process. A criterion is a number, and `among_classes`."""

    def __init__(
        self,
        reference: Session,
        samples: SampleFile,
        files: Mapping[int, ProbeFile],
        scores: Sequence[Scores],
        yardstick: Yardstick,
    ) -> None:
        self._reference, self._samples = reference, samples
        self._files, self._scores, self._yardstick = files, scores, yardstick
        self._sessions = {signature: Session(x.instrumented) for signature, x in files.items()}
        self._known: dict[tuple[int, int], Finding] = {}

    def start(self, shown: Shown, indices: Sequence[int]) -> None:
        """Load a candidate, for as many calls of `examine`."""
        self._pairs = side_by_side(self._reference, shown, self._samples, indices)
        self._readings = {reading.original: reading for reading in shown.readings.values()}

    def examine(self, criteria: Sequence[tuple[int, bool]], runs: int) -> Findings | None:
        """Of the next sample, in about so many runs. None if the model does not repeat itself."""
        index, wanted, got = next(self._pairs)
        sample = self._samples[index]
        file, session = self._files[sample.signature], self._sessions[sample.signature]
        place = {site: len(sample.inputs) + 2 * i for i, site in enumerate(file.sites)}
        judged = range(len(file.sites), len(file.sites) + len(file.judged))
        shown = {site for site in place if site in got and got[site].shape == wanted[site].shape}

        def settings(forced: set[int]) -> list[Array]:
            pairs = [
                (_OFF, got[x]) if x in forced else (_ON, np.zeros_like(wanted[x])) for x in place
            ]
            return [*sample.inputs, *(array for pair in pairs for array in pair)]

        def run(changes: Mapping[int, Array]) -> dict[int, Array]:
            session.clear_cells()
            found = zip(file.judged, session.rerun(changes, judged), strict=True)
            return self._yardstick.comparable(dict(found))

        results = session.run(sample._replace(signature=0, inputs=settings(shown)))
        errors, sizes = {}, {}
        for position, site in enumerate(file.sites):
            if site in shown and site not in file.states:
                arrays = wanted[site], results[position], got[site]
                error, power, rounding = _own_error(*arrays, self._readings[site])
                if power:
                    errors[site], sizes[site] = error, (power, rounding)
        clean = run(dict(enumerate(settings(shown & file.states))))
        gauge = _Gauge(self._scores, self._yardstick, clean, criteria)
        if gauge(run({})).any():
            return None
        undone: dict[int, Array] = {}

        def effect_of(group: Sequence[int]) -> Array:
            found = gauge(run(undone | {place[site] + 1: errors[site] for site in group}))
            undone.clear()
            undone.update((place[site] + 1, np.zeros_like(errors[site])) for site in group)
            return found

        effects = {}
        for site, (power, _) in sizes.items():
            known = self._known.get((index, site))
            if known and 1 / _SAME_ERROR < power / known.power < _SAME_ERROR:
                effects[site] = known.effect * (power / known.power)
        ends = self._yardstick.comparable({n: got[n] for n in clean if n in got})
        whole = np.maximum(gauge(clean | ends), 1e-300)
        alone, shared = _bisect([x for x in errors if x not in effects], effect_of, whole, runs)
        self._known |= {(index, x): Finding(effect, *sizes[x]) for x, effect in alone.items()}
        # Alone, an error can do more harm than all together, which clip each other's.
        effects = {x: np.minimum(each, whole) for x, each in (effects | alone | shared).items()}
        return whole, {x: Finding(effect, *sizes[x]) for x, effect in effects.items()}


def _own_error(
    clean: Array, exact: Array, got: Array, reading: Reading
) -> tuple[Array, float, float]:
    """The error, its power, and the share that rounding has in it apart from saturation.

    The op `got` its result where the `exact` one was due, and the float model has `clean`. It is
    that which is rounded here: what an earlier op has crushed to zero would round without error.
    """
    with np.errstate(all="ignore"):
        error, rounded = _difference(got, exact), reading.rounded(exact)
        if reading.quantization is None:
            power = energy(error)
            return error, power if power > _EXACT * powers(exact, exact)[0] else 0.0, 0.0
        rounding = _difference(rounded, exact)
        inside = np.abs(rounded - exact) * reading.gains <= reading.quantization.scale.max()
        whole, of_rounding = energy(error[inside]), energy(rounding[inside])
        # An error inside the op moves some results by a whole step, which overstates it.
        rest = error - rounding
        rest *= math.sqrt(min(max(whole - of_rounding, 0) / (energy(rest[inside]) or 1), 1))
        error = _difference(reading.rounded(clean), clean) + rest
    return error, energy(error), min(of_rounding / whole, 1) if whole else 1.0


def _difference(got: Array, exact: Array) -> Array:
    error = np.where(np.isfinite(exact), got - exact, 0)
    if not np.abs(error).max(initial=0) < _HUGE:
        is_mask = (exact < -_HUGE) & (got > exact / 2)
        error = np.where(is_mask, 0, np.nan_to_num(error, nan=_HUGE))
    return np.asarray(error, np.float32)


class _Gauge:
    """Gives the power of the noise for each criterion."""

    def __init__(
        self,
        outputs: Sequence[Scores],
        yardstick: Yardstick,
        clean: Mapping[int, Array],
        criteria: Sequence[tuple[int, bool]],
    ) -> None:
        self._yardstick, self._clean, self._criteria = yardstick, clean, criteria
        self._contests: dict[int, tuple[int, Contest]] = {
            scores.number: (scores.decisive, scores.contest(clean))
            for scores in outputs
            if (scores.number, True) in criteria and np.size(clean.get(scores.decisive, ()))
        }

    def __call__(self, found: Mapping[int, Array]) -> Array:
        return np.array([self._noise(found, *criterion) for criterion in self._criteria])

    def _noise(self, found: Mapping[int, Array], number: int, among_classes: bool) -> float:
        if number not in found:
            return 0.0
        if not among_classes:
            return self._yardstick.powers(number, self._clean[number], found[number])[1]
        if number not in self._contests:
            return 0.0
        decisive, contest = self._contests[number]
        gained = contest.catching_up(found[decisive])
        # The winner's own error is in every gap, and counts as one among the others.
        gained = np.pad(gained, [(0, 0), (1, 0)])
        return energy(gained - gained.mean(1, keepdims=True))


def _bisect(
    sites: Sequence[int], effect_of: Callable[[Sequence[int]], Array], total: Array, runs: int
) -> tuple[dict[int, Array], dict[int, Array]]:
    """The effects that were measured alone, and even shares of the groups that matter little."""
    if len(sites) <= runs // 2:
        return {site: effect_of([site]) for site in sites}, {}
    groups = [(list(part), effect_of(part)) for part in _parts(sites, 2 * _PARTS)]
    heap = [(-(effect / total).max(), group, effect) for group, effect in groups]
    heapq.heapify(heap)
    alone: dict[int, Array] = {}
    shared: dict[int, Array] = {}
    runs -= len(groups)
    while heap:
        share, group, effect = heapq.heappop(heap)
        if len(group) == 1:
            alone[group[0]] = effect
        elif runs <= 0 or -share < _NEGLIGIBLE:
            shared |= dict.fromkeys(group, effect / len(group))
        else:
            for part in _parts(group, len(group) if len(group) < 2 * _PARTS else _PARTS):
                found, runs = effect_of(part), runs - 1
                heapq.heappush(heap, (-(found / total).max(), part, found))
    return alone, shared


def _parts(sites: Sequence[int], count: int) -> list[list[int]]:
    return [part.tolist() for part in np.array_split(np.array(sites), count) if len(part)]
