"""`tucano.verify`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from tucano.api.differences import Difference, difference, first_difference
from tucano.api.runners import Runner, runners
from tucano.api.running import input_arrays
from tucano.api.seeding import concrete_shape, seeded_input
from tucano.api.sources import Source, import_options, model_file, read_source
from tucano.errors import TucanoError, UsageError, VerificationError, context, listing
from tucano.ir import Array, DType, Model, Signature
from tucano.ops import FakeQuant, Multinomial, Random
from tucano.runtime.arrays import fit, plain_name, real_values
from tucano.tf.options import ImportOptions

FLOAT_TOLERANCE = 1e-4
HALF_TOLERANCE = 1e-2
QUANTIZED_TOLERANCE = 0.1
_CALLS = 2
_LINES_IN_ERROR = 10


@dataclass(frozen=True, kw_only=True)
class Verification:
    """The worst difference of each output over two calls, and what ran each model."""

    reference: str
    candidate: str
    differences: list[Difference]
    # Where the models part, if they do and that can be told.
    first_difference: str | None = None

    @property
    def passed(self) -> bool:
        return all(difference.passed for difference in self.differences)

    def lines(self) -> list[str]:
        lines = [f"compared   {self.candidate} with {self.reference}"]
        lines += [f"{'same' if d.passed else 'DIFFERENT':<11}{d}" for d in self.differences]
        return lines + [f"first at   {self.first_difference}"] * bool(self.first_difference)


def verify(
    reference: object,
    candidate: object,
    *,
    data: Any = None,
    tolerance: float | None = None,
    inputs: Mapping[str, Sequence[int | None] | None] | Sequence[str] | None = None,
    outputs: Sequence[str] = (),
    constants: Mapping[str, Any] | None = None,
    signatures: Sequence[str] = (),
    tags: Sequence[str] | None = None,
    composites: Sequence[Any] = (),
) -> Verification:
    """Run two models twice on `data`, or on seeded inputs. The other arguments cut `reference`."""
    options = import_options(inputs, outputs, constants, signatures, tags, composites)
    with model_file(reference) as first, model_file(candidate) as second:
        sources = read_source(first, options), read_source(second, ImportOptions())
        return _compare(*sources, data, tolerance)


def verify_conversion(
    source: Source, model: Model, result: Path, format: str, data: Any, tolerance: float | None
) -> Verification:
    """Raises if the result differs. `source.model` has been rewritten, so it is read again."""
    options = source.options._replace(
        keep={}, for_tensorflow=False, flex=False, for_quantization=False
    )
    with TemporaryDirectory() as folder:
        if format == "c_array":
            from tucano.tflite import write_tflite

            with open(result := Path(folder, "model.tflite"), "w+b") as file:
                write_tflite(model, file)
        try:
            sources = read_source(source.path, options), read_source(result, ImportOptions())
            verification = _compare(*sources, data, tolerance)
        except TucanoError as error:
            error.file = None if error.file == result else error.file  # a temporary path
            raise
    if not verification.passed:
        failed = [d for d in verification.differences if not d.passed][:_LINES_IN_ERROR]
        lines = replace(verification, differences=failed).lines()
        cause = "\n".join(["the result differs from the source, so it was not written", *lines])
        if any(isinstance(op, Random | Multinomial) for op in model.ops()):
            raise VerificationError(
                cause, "The model draws random numbers: bind its dropout rate with --const."
            )
        raise VerificationError(cause, "Give real inputs with --data, or another --tolerance.")
    return verification


def _default_tolerance(*models: Model) -> float:
    ops = [op for model in models for op in model.ops()]
    if any(op.is_quantized or isinstance(op, FakeQuant) for op in ops):
        return QUANTIZED_TOLERANCE
    dtypes = {value.dtype for op in ops for value in op.operands}
    return HALF_TOLERANCE if dtypes & {DType.FLOAT16, DType.BFLOAT16} else FLOAT_TOLERANCE


def _compare(first: Source, second: Source, data: Any, tolerance: float | None) -> Verification:
    if tolerance is None:
        tolerance = _default_tolerance(first.model, second.model)
    elif not tolerance >= 0:
        raise UsageError(f"the tolerance cannot be {tolerance}", "Give a share such as 0.001.")
    others = {signature.key: signature for signature in second.model.signatures}
    pairs = [(s, others[s.key]) for s in first.model.signatures if s.key in others]
    pairs = pairs or [(first.model.signatures[0], second.model.signatures[0])]
    differences, parting = [], None
    with runners(first, second) as both:
        for pair in pairs[: None if data is None else 1]:
            found, inputs = _compare_signatures(both, pair, data, tolerance)
            prefix = f"{pair[0].key}/" if len(pairs) > 1 else ""
            differences += [replace(d, name=prefix + d.name) for d in found]
            if parting is None and not all(d.passed for d in found):
                try:
                    parting = first_difference(both, pair, inputs, tolerance)
                except TucanoError as error:
                    parting = f"unknown: {error.cause}"
    return Verification(
        reference=both[0].engine,
        candidate=both[1].engine,
        differences=differences,
        first_difference=parting,
    )


def _compare_signatures(
    both: Sequence[Runner], pair: Sequence[Signature], data: Any, tolerance: float
) -> tuple[list[Difference], list[list[Array]]]:
    """Each output's worst difference, and both models' inputs in the call that gave the worst."""
    sides = [
        _Side(runner, signature, other)
        for runner, signature, other in zip(both, pair, pair[::-1], strict=True)
    ]
    input_order = _matching(sides[0].inputs, sides[1].inputs, "inputs")
    output_order = _matching(sides[0].outputs, sides[1].outputs, "outputs")
    ours = [pair[0].graph.inputs[i] for i in sides[0].inputs.values()]
    theirs = [pair[1].graph.inputs[i].type for i in input_order]
    rng = np.random.default_rng(0)
    calls = []
    for call in range(_CALLS):
        if data is None:
            real = [seeded_input(rng, *each, call) for each in zip(ours, theirs, strict=True)]
        else:
            arrays = input_arrays(data, pair[0]._replace(input_keys=list(sides[0].inputs)))
            real = [real_values(x, value.type) for x, value in zip(arrays, ours, strict=True)]
        wanted = sides[0].call(dict(zip(sides[0].inputs.values(), real, strict=True)))
        found = sides[1].call(dict(zip(input_order, real, strict=True)))
        differences = [
            difference(name, wanted[i], found[j], tolerance)
            for (name, i), j in zip(sides[0].outputs.items(), output_order, strict=True)
        ]
        calls.append((differences, [side.last_inputs for side in sides]))

    def badness(d: Difference) -> tuple[bool, float]:
        return not d.passed, d.error

    worst = [max(each, key=badness) for each in zip(*(c[0] for c in calls), strict=True)]
    return worst, next((c[1] for c in calls if not all(d.passed for d in c[0])), calls[0][1])


class _Side:
    """One model of a comparison. State that an export made explicit is fed back, not compared."""

    def __init__(self, runner: Runner, signature: Signature, other: Signature) -> None:
        self._runner, self._signature = runner, signature
        self.inputs = {key: i for i, key in enumerate(signature.input_keys)}
        self.outputs = {key: i for i, key in enumerate(signature.output_keys)}
        own = [k for k in self.inputs if f"next_{k}" in self.outputs and k not in other.input_keys]
        self._loops = {self.inputs.pop(key): self.outputs.pop(f"next_{key}") for key in own}
        types = {i: signature.graph.inputs[i].type for i in self._loops}
        self._state = {
            i: np.zeros(concrete_shape(t, "state"), t.dtype.numpy) for i, t in types.items()
        }
        self.last_inputs: list[Array] = []

    def call(self, real: Mapping[int, Array]) -> list[Array]:
        graph, given = self._signature.graph, {**real, **self._state}
        with context(file=self._runner.source.path):
            self.last_inputs = [fit(given[i], v.type, v.name) for i, v in enumerate(graph.inputs)]
            results = self._runner.run(self._signature, self.last_inputs)
        self._state = {i: results[j] for i, j in self._loops.items()}
        return [real_values(x, value.type) for x, value in zip(results, graph.outputs, strict=True)]


def _matching(ours: Mapping[str, int], theirs: Mapping[str, int], what: str) -> list[int]:
    """The other model's position for each of ours: by name if all names match, else in order."""
    if len(ours) != len(theirs):
        cause = f"the models have different {what}: {listing(ours)}; and {listing(theirs)}"
        raise UsageError(cause, "Cut the first with --input and --output.")
    plain = {plain_name(name): i for name, i in theirs.items()}
    by_name = [theirs.get(name, plain.get(plain_name(name), -1)) for name in ours]
    return by_name if sorted(by_name) == sorted(theirs.values()) else list(theirs.values())
